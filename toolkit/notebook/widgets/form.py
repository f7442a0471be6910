"""The "try it" form. You write the call in the model's place, and it meets the same checks."""

import time
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
from IPython.core.getipython import get_ipython
from pydantic_core import from_json

from toolkit.core.calls import ToolCall
from toolkit.core.executor import ToolNode
from toolkit.core.messages import AIMessage, ToolMessage
from toolkit.core.tools import BaseTool
from toolkit.notebook.registry import registered
from toolkit.notebook.settings import kernel
from toolkit.notebook.views.card import card_html, need, properties, type_name
from toolkit.notebook.views.markup import code, frame, side_by_side, small, text
from toolkit.notebook.views.trace import call_box
from toolkit.notebook.widgets.parts import (
    Dropdown,
    button,
    failure,
    label,
    line_box,
    row,
    set_visible,
    text_box,
)
from toolkit.util.errors import ArgumentError
from toolkit.util.language import tr
from toolkit.util.text import as_json, one_line

# The same call within so many seconds of the last one's end is the other half of a double click.
_DOUBLE_CLICK = 0.5


class Field:
    """One parameter. A field that is left empty is left out of the call."""

    def __init__(
        self, name: str, schema: dict[str, Any], need: str, on_enter: Callable[[], None]
    ) -> None:
        options = [part for part in schema.get("anyOf", [schema]) if isinstance(part, dict)]
        self.takes_text = any("string" in str(option.get("type")) for option in options)
        if choices := _choices(options):
            listed = [(one_line(as_json(choice)), as_json(choice)) for choice in choices]
            self.input, self.takes_text = Dropdown([(f"({need})", ""), *listed]), False
        else:
            self.input = line_box(on_enter, placeholder=f"{type_name(schema)}, {need}")
        self.problem = label("", "1 1 100%").add_class("tk-problem")
        self.lines_button = button("¶", self._allow_lines)
        self.lines_button.tooltip = tr("Type several lines")
        set_visible(self.lines_button, self.takes_text)
        self.box = row(label(code(name), "0 0 130px"), self.input, self.lines_button, self.problem)
        self.show_problem("")

    def _allow_lines(self) -> None:
        self.input = text_box(self.input.value, placeholder=self.input.placeholder, rows=4)
        self.box.children = [self.box.children[0], self.input, self.problem]

    def value(self) -> Any:
        typed = self.input.value
        if self.takes_text:
            return "" if typed == '""' else typed
        try:
            return from_json(typed, allow_inf_nan=False)
        except ValueError:
            return typed  # the tool's own check says best what is wrong with it

    def show_problem(self, problem: str) -> None:
        self.problem.value = problem and f"✗ {text(problem)}"
        set_visible(self.problem, bool(problem))


class Form:
    def __init__(self, tool: BaseTool) -> None:
        self.tool, self._ended = tool, 0.0
        self._last_call: ToolCall | None = None
        self._homes = [
            (home, name)
            for home in _namespaces()
            for name, x in list(home.items())
            if x is tool and not name.startswith("_")
        ]
        self.fields = {
            name: Field(name, schema, need(tool, name), self.run)
            for name, schema in properties(tool)
        }
        self.run_button = button(
            tr("Approve and run") if tool.approval is True else tr("Try it"), self.run
        )
        self.result = widgets.HTML()
        without = tr("a model, context or store") if tool.signature.injected else tr("a model")
        note = label(
            small(
                tr("Runs without {without}, and shows what a model would be told.", without=without)
            )
        )
        rows = [field.box for field in self.fields.values()]
        self.box = widgets.VBox([*rows, row(self.run_button, note), self.result]).add_class(
            "tk-form"
        )

    def run(self) -> None:
        filled = {name: field.value() for name, field in self.fields.items() if field.input.value}
        call: ToolCall = {"name": self.tool.name, "args": filled, "id": "call_1"}
        is_double = call == self._last_call and time.monotonic() < self._ended + _DOUBLE_CLICK
        if is_double or self.run_button.disabled:
            return
        self.run_button.disabled, self._last_call = True, call
        self.result.value = _shown(call, None)
        if kernel():
            # JupyterLab delivers clicks on a side thread, which no interrupt can reach.
            kernel().io_loop.add_callback(self._answer_interruptibly, call)
        else:
            self._answer(call)

    def _answer_interruptibly(self, call: ToolCall) -> None:
        # Between cells a kernel ignores its stop button, unless it is told not to.
        kernel().pre_handler_hook()
        try:
            self._answer(call)
        finally:
            kernel().post_handler_hook()

    def _answer(self, call: ToolCall) -> None:
        newest = self._newest()
        # The press of the button is the approval. A tool's own rule still has its say.
        is_approved = newest.approval is True and self.tool.approval is True
        tool = newest.replace(approval=False) if is_approved else newest
        try:
            reply = AIMessage(tool_calls=[{**call, "name": tool.name}])
            (message, *_) = ToolNode([tool]).invoke([reply])["messages"]
            if newest is not self.tool:
                message.notes.append(
                    tr("This tool was redefined since this card. The new one ran.")
                )
            self._show(call, message)
        except (Exception, KeyboardInterrupt) as error:
            self.result.value = failure(error)
        finally:
            self._ended, self.run_button.disabled = time.monotonic(), False

    def _newest(self) -> BaseTool:
        """Give the tool of the same name that has taken this one's place, if any has."""
        found = (home.get(name) for home, name in self._homes)
        same = (x for x in found if isinstance(x, BaseTool) and x.name == self.tool.name)
        return next((each for each in same if each is not self.tool), self.tool)

    def _show(self, call: ToolCall, message: ToolMessage) -> None:
        problems = message.artifact.problems if isinstance(message.artifact, ArgumentError) else {}
        for name, field in self.fields.items():
            own = [words for place, words in problems.items() if place.split(".")[0] == name]
            field.show_problem("; ".join(own))
        self.result.value = _shown(call, message)


class ToolBrowser:
    """The card and the form of any one of several tools."""

    def __init__(self, tools: list[BaseTool]) -> None:
        self.tools = list(tools)
        options = [(one_line(tool.name), number) for number, tool in enumerate(tools)]
        self.choice = Dropdown(options, self._show)
        self.card, self.form = widgets.HTML(), widgets.VBox()
        self.box = widgets.VBox([row(self.choice), self.card, self.form])
        self._show()

    def _show(self) -> None:
        tool = self.tools[self.choice.value]
        self.card.value = card_html(tool, self.tools)
        self.form.children = [Form(tool).box] if tool.func else []


def _namespaces() -> list[dict[str, Any]]:
    """Give the places in which a notebook keeps its tools."""
    return [registered() or {}, getattr(get_ipython(), "user_ns", {})]


def _shown(call: ToolCall, message: ToolMessage | None) -> str:
    return frame(side_by_side([call_box(call, message)]), is_boxed=False)


def _choices(options: list[dict[str, Any]]) -> list[Any]:
    """List every value that these schemas allow, or none if they allow any number of them."""
    choices: list[Any] = []
    for option in options:
        if "enum" in option or "const" in option:
            choices += option.get("enum", [option.get("const")])
        elif option.get("type") in ("boolean", "null"):
            choices += [True, False] if option["type"] == "boolean" else [None]
        else:
            return []
    return choices
