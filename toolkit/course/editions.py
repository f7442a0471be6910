"""Keeps the Chinese lessons in step with the English ones, which are the source.

A Chinese lesson has the same cells under the same ids. Its code is copied, and only its prose is
its own. Each cell of prose notes which English text it translates, so a stale one can be found.
"""

import copy
import hashlib

from nbformat import NotebookNode


def in_step(english: NotebookNode, chinese: NotebookNode | None) -> NotebookNode:
    """Give the English lesson with the Chinese prose. A new cell stays English until translated."""
    translated = {cell.id: cell for cell in chinese.cells} if chinese else {}
    result = copy.deepcopy(english)
    for cell in result.cells:
        if cell.cell_type == "markdown" and (own := translated.get(cell.id)):
            stamp = own.metadata.get("translation", {})
            # Editing a translation, or deleting its stamp, says that it fits the English again.
            if stamp.get("own") != _hash(own.source):
                stamp = {"of": _hash(cell.source), "own": _hash(own.source)}
            cell.source, cell.metadata["translation"] = own.source, stamp
    return result


def is_current(english: NotebookNode, chinese: NotebookNode) -> bool:
    """Whether a cell of prose was translated from this English text."""
    return bool(chinese.metadata.get("translation", {}).get("of") == _hash(english.source))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
