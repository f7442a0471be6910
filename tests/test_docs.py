"""Runs each page's Python blocks in order, checks what they print, and follows its links.

What a block prints must stand in a `text` block straight after it.
`python -m tests.test_docs` records the embedded model's answers for them anew.
"""

import re
import tempfile
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from toolkit import export_recordings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CHINESE = [ROOT / "README.zh.md", ROOT / "docs" / "langchain.zh.md"]
PAGES += CHINESE[:1]


BLOCKS = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


def snippets(page):
    return [code for code, _ in BLOCKS.findall(page.read_text("utf-8"))]


def printed(cell):
    return "".join(output.text for output in cell.outputs if output.get("name") == "stdout")


def run_cells(sources, folder):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    client = NotebookClient(notebook, timeout=1200, resources={"metadata": {"path": str(folder)}})
    return client.execute().cells


@pytest.mark.parametrize(
    "page", [page for page in PAGES if snippets(page)], ids=lambda page: page.name
)
def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLKIT_REPLAY", "only")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no-model"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    cells = run_cells(snippets(page), tmp_path)
    shown = [text.rstrip() for _, text in BLOCKS.findall(page.read_text("utf-8"))]
    assert all(cell.execution_count for cell in cells)
    assert [printed(cell).rstrip() for cell in cells] == shown


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page_and_ci_runs_its_test_command():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in readme] == []
    command = next(line for line in readme.splitlines() if '".[test]"' in line)
    assert command in (ROOT / ".ci" / "run").read_text("utf-8")


@pytest.mark.parametrize("page", CHINESE, ids=lambda page: page.name)
def test_a_chinese_page_has_the_rows_links_and_figures_of_the_english_one(page):
    def shape(path):
        text = path.read_text("utf-8")
        links = set(re.findall(r"\]\(([^)\s]+)\)", text.replace(".zh.md", ".md")))
        rows = [re.findall(r"\d+", line) for line in text.splitlines() if line.startswith("|")]
        return links - {"README.md", "langchain.md"}, list(map(sorted, rows))

    assert shape(page) == shape(page.with_name(page.name.replace(".zh", "")))


def record_pages():
    """Each page has its own kernel, which lists the recordings that it used."""
    start = "from toolkit.models.recordings import track; _used = (_block := track()).__enter__()"
    keys = set()
    for page in filter(snippets, PAGES):
        print(page.name, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            cells = run_cells([start, *snippets(page), "print(*_used)"], folder)
        keys.update("".join(output.text for output in cells[-1].outputs).split())
    export_recordings(target := ROOT / "data" / "recordings" / "docs.jsonl", sorted(keys))
    target.chmod(0o644)


if __name__ == "__main__":
    record_pages()
