"""In the lab: a box for each tool's name, and one for its description."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import ipywidgets as widgets

from toolkit.core.tools import BaseTool
from toolkit.experiments.lab_file import Words
from toolkit.notebook.widgets.parts import Dropdown, row, set_visible, text_box
from toolkit.util.text import one_line

TOOLS_A_PAGE = 8


class Editor:
    """`edits` has what differs from the loaded tools, on any page. `on_edit` hears of changes."""

    def __init__(self, names: list[str], on_edit: Callable[[], None]) -> None:
        self.on_edit = on_edit
        self.tools: Mapping[str, BaseTool] = {}
        self.edits: Words = {}
        pages = [
            names[start : start + TOOLS_A_PAGE] for start in range(0, len(names), TOOLS_A_PAGE)
        ]
        options = [(one_line(f"{page[0]} … {page[-1]}"), tuple(page)) for page in pages]
        self.page = Dropdown(options or [("", ())], self._show)
        set_visible(self.page, len(pages) > 1)
        self.rows = widgets.VBox()
        self.names: dict[str, Any] = {}
        self.inputs: dict[str, Any] = {}

    def load(self, tools: Mapping[str, BaseTool], edits: Words) -> None:
        self.tools, self.edits = tools, {}
        for name in tools.keys() & edits.keys():
            for part, words in edits[name].items():
                self._set(name, part, words)
        self._show()

    def fill(self, name: str, description: str) -> None:
        """Write a description into its box, and turn to its page."""
        self.page.value = next(page for _, page in self.page.options if name in page)
        self.inputs[name].value, self.inputs[name].rows = description, _lines(description)

    def _show(self) -> None:
        shown = [name for name in self.page.value if name in self.tools]
        layout = {"flex": "0 0 170px", "width": "auto"}
        self.names = {
            name: self._bound(widgets.Text(continuous_update=False, layout=layout), name, "name")
            for name in shown
        }
        self.inputs = {name: self._bound(text_box(), name, "description") for name in shown}
        for box in self.inputs.values():
            box.rows = _lines(box.value)
        self.rows.children = [row(self.names[name], self.inputs[name]) for name in shown]

    def _bound(self, box: Any, name: str, part: Literal["name", "description"]) -> Any:
        def edited(change: dict[str, Any]) -> None:
            self._set(name, part, change["new"])
            self.on_edit()

        box.value = self.edits.get(name, {}).get(part, getattr(self.tools[name], part))
        box.observe(edited, "value")
        return box

    def _set(self, name: str, part: Literal["name", "description"], words: str) -> None:
        edit = {**self.edits.pop(name, {}), part: words.strip() if part == "name" else words}
        if edit[part] == getattr(self.tools[name], part):
            del edit[part]
        self.edits |= {name: edit} if edit else {}


def _lines(description: str) -> int:
    return min(6, 1 + len(description.encode(errors="replace")) // 90 + description.count("\n"))
