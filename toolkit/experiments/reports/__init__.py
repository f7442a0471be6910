"""What a comparison writes for others to read: a web page, Markdown, a workbook and JUnit."""
