"""Steps through a run, showing exactly what went to the model and what came back."""

from collections.abc import Mapping
from typing import Any

import ipywidgets as widgets

from toolkit.core.agent import Run
from toolkit.core.calls import ToolCall
from toolkit.core.messages import AIMessage, Exchange, ToolMessage, pair_calls
from toolkit.notebook.views.diagram import diagram
from toolkit.notebook.views.markup import (
    block,
    box,
    chip,
    div,
    fold,
    frame,
    heading,
    side_by_side,
    small,
    source_chip,
    text,
)
from toolkit.notebook.views.trace import call_box
from toolkit.notebook.widgets.parts import button, row, stretchy
from toolkit.util.language import counted, tr, translatable
from toolkit.util.text import as_json

MOST_CHARACTERS = 100_000
_USAGE = {
    "input_tokens": translatable("{number:,} tokens in"),
    "output_tokens": translatable("{number:,} tokens out"),
}

# A model's reply, or a result with the call that it answers.
Step = tuple[AIMessage, None] | tuple[ToolMessage, ToolCall]


def steps_of(run: Run) -> list[Step]:
    steps: list[Step] = []
    for turn in pair_calls(run.trace):
        if isinstance(turn.message, AIMessage):
            steps.append((turn.message, None))
            steps += [(result, call) for call, result in turn.calls if result]
    return steps


class Stepper:
    def __init__(self, run: Run) -> None:
        self.turns, self.steps = pair_calls(run.trace), steps_of(run)
        self.slider = widgets.IntSlider(1, 1, len(self.steps), readout=False, layout=stretchy(80))
        self.slider.observe(lambda _: self._show(), "value")
        self.back = button(tr("← Back"), lambda: self._move(-1))
        self.next = button(tr("Next →"), lambda: self._move(1), is_main=True)
        self.view = widgets.HTML()
        self.box = widgets.VBox([row(self.back, self.next, self.slider), self.view])
        self.box.add_class("tk-stepper")
        self._show()

    def _move(self, distance: int) -> None:
        self.slider.value += distance

    def _show(self) -> None:
        number = self.slider.value
        self.back.disabled, self.next.disabled = number == 1, number == len(self.steps)
        step = self.steps[number - 1]
        facts, cost, details = _reply(step[0]) if step[1] is None else _result(*step)
        title = tr("Step {number} of {total}", number=number, total=len(self.steps))
        self.view.value = frame(
            diagram(self.turns, step[0]), *details, head=heading(title, facts, right=small(cost))
        )


def _reply(reply: AIMessage) -> tuple[str, str, list[str]]:
    """Give what happened, what it cost, and the sections that show it."""
    action = (
        tr("asks for {calls}", calls=counted(len(reply.tool_calls), "call"))
        if reply.tool_calls
        else tr("answers")
    )
    usage = [
        tr(words, number=reply.usage[key]) for key, words in _USAGE.items() if key in reply.usage
    ]
    when = tr(" when recorded") if reply.source == "replayed" else ""
    cost = " · ".join([*usage, _duration(reply.seconds) + when])
    facts = tr(
        "The model {action} {source}", action=action, source=source_chip(reply.source or "given")
    )
    missing = small(tr("This message was given as history, so there is no request to show."))
    return facts, cost, [_exchange(exchange) for exchange in reply.exchanges] or [missing]


def _exchange(exchange: Exchange) -> str:
    purpose = exchange.purpose and div(
        f"{chip(tr('extra request'), 'warn')} {text(exchange.purpose)}"
    )
    sides = _side(tr("Request, as sent"), exchange.request), _side(tr("Raw reply"), exchange.reply)
    if isinstance(exchange.request, Mapping) and "prompt" in exchange.request:  # It has long lines.
        return purpose + "".join(side_by_side([side]) for side in sides)
    return purpose + side_by_side(sides)


def _result(result: ToolMessage, call: ToolCall) -> tuple[str, str, list[str]]:
    sent = {"role": "tool", "tool_call_id": result.tool_call_id, "content": result.content}
    sides = call_box(call, result), _side(tr("Added to the conversation"), sent)
    whole = result.traceback and fold(
        small(tr("Full traceback")), block(result.traceback, MOST_CHARACTERS)
    )
    return tr("Your code answers the call"), _duration(result.seconds), [side_by_side(sides), whole]


def _side(title: str, value: Any) -> str:
    shown, rest = as_json(value, 2), ""
    # The embedded model reads and writes plain text, which JSON would fill with backslashes.
    for key in ("prompt", "text"):
        if isinstance(value, dict) and isinstance(value.get(key), str):
            others = as_json({name: value[name] for name in value if name != key})
            shown, rest = value[key], small(text(others, MOST_CHARACTERS))
    return box(f"<b>{title}</b>", block(shown, MOST_CHARACTERS) + rest)


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"
