"""Writes tables that open rightly in Excel, with no text read as a formula."""

import csv
import io
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from toolkit.experiments.errors import ExperimentError
from toolkit.util.files import write_whole

_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_EXCEL_CELL_CHARACTERS = 32_767


def write_workbook(sheets: Mapping[str, pd.DataFrame], path: str | os.PathLike[str]) -> None:
    """A frame's `attrs["formats"]` gives the number format of any column, by its place."""
    write_file(path, _workbook(sheets))


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a table without its index. Text that looks like a formula gets a leading apostrophe."""
    text = io.StringIO()
    separator = "\t" if Path(path).suffix.lower() == ".tsv" else ","
    writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_disarmed(cell) for cell in row] for row in _rows(frame))
    # Without the byte-order mark, Excel reads the file in the system's own encoding.
    write_file(path, text.getvalue().encode("utf-8-sig", errors="replace"))


def write_file(path: str | os.PathLike[str], content: bytes) -> None:
    try:
        write_whole(Path(path).expanduser(), [content])
    except OSError as error:
        raise ExperimentError(
            f"Cannot write {path}: {error.strerror}. Any earlier file is unchanged. Close it if "
            "it is open, or choose another place."
        ) from None


def is_formula(cell: Any) -> bool:
    return isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS)


def _disarmed(cell: Any) -> Any:
    return f"'{cell}" if is_formula(cell) else cell


def _rows(frame: pd.DataFrame) -> Iterator[list[Any]]:
    yield [str(name) for name in frame.columns]
    for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None):
        yield [_plain(cell) for cell in row]


def _plain(cell: Any) -> Any:
    if isinstance(cell, Mapping | list | tuple):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return cell


def _workbook(sheets: Mapping[str, pd.DataFrame]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    def text_cell(sheet: Any, text: str, font: Any = None) -> Any:
        text = ILLEGAL_CHARACTERS_RE.sub("\ufffd", text.encode(errors="replace").decode())
        cell = WriteOnlyCell(sheet, text[:_EXCEL_CELL_CHARACTERS])
        cell.data_type = "s"  # openpyxl would store "=1+1" as a formula.
        if font:
            cell.font = font
        return cell

    workbook = Workbook(write_only=True)
    for title, frame in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.freeze_panes = "A2"
        for number, column in enumerate(zip(*_rows(frame.head(100)), strict=True), 1):
            widest = max(
                len(cell.encode(errors="replace")) for cell in column if isinstance(cell, str)
            )
            sheet.column_dimensions[get_column_letter(number)].width = min(max(widest + 2, 10), 60)
        rows, formats = _rows(frame), frame.attrs.get("formats", {})
        sheet.append([text_cell(sheet, name, font=Font(bold=True)) for name in next(rows)])
        for row in rows:
            cells = [text_cell(sheet, cell) if isinstance(cell, str) else cell for cell in row]
            for place, number_format in formats.items():
                if isinstance(cells[place], float):
                    cells[place] = WriteOnlyCell(sheet, cells[place])
                    cells[place].number_format = number_format
            sheet.append(cells)
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()
