"""Chooses the form of an export by the end of its file's name."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from toolkit.experiments.errors import ExperimentError
from toolkit.experiments.files.exporting import write_csv, write_file, write_workbook
from toolkit.experiments.gate import Gate
from toolkit.experiments.reports.markdown import markdown
from toolkit.experiments.reports.page import page
from toolkit.experiments.reports.sheets import flat_trials, sheets

if TYPE_CHECKING:
    from toolkit.experiments.comparison import Comparison

_SUFFIXES = (".html", ".md", ".xlsx", ".csv", ".tsv")


def suffix_of(path: str | os.PathLike[str]) -> str:
    if (suffix := Path(path).suffix.lower()) not in _SUFFIXES:
        raise ExperimentError(
            f"Cannot export to {Path(path).name}. Use one of: {', '.join(_SUFFIXES)}."
        )
    return suffix


def export(result: "Comparison", path: str | os.PathLike[str], gate: Gate | None = None) -> None:
    match suffix_of(path):
        case ".html":
            write_file(path, page(result, gate).encode())
        case ".md":
            write_file(path, markdown(result, gate).encode())
        case ".xlsx":
            write_workbook(sheets(result), path)
        case _:
            write_csv(flat_trials(result), path)
