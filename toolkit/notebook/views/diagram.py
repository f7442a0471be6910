"""A run as a sequence diagram, with lanes for the user, the model and the tools."""

from collections.abc import Iterator, Sequence

from toolkit.core.calls import ToolCall
from toolkit.core.messages import AIMessage, Message, ToolMessage, Turn
from toolkit.core.support.results import arguments_text
from toolkit.notebook.views.markup import div, small, text
from toolkit.notebook.views.style import COLOURS
from toolkit.util.language import counted, tr
from toolkit.util.text import one_line

# A call, and its result once it has one.
Answered = tuple[ToolCall, ToolMessage | None]


def call_text(call: ToolCall, limit: int = 200) -> str:
    return f"{one_line(call['name'])}({one_line(arguments_text(call), limit)})"


MOST_ARROWS = 16

_ROUTES = {
    "question": ("User → Model", "info", ""),
    "answer": ("Model → User", "model", "tk-back"),
    "call": ("Model → Tools", "model", "tk-far"),
    "result": ("Tools → Model", "good", "tk-far tk-back"),
    "failure": ("Tools → Model", "bad", "tk-far tk-back"),
}


def diagram(turns: Sequence[Turn], current: Message | None = None) -> str:
    """Draw the first arrows, or those around the current message, with its own marked."""
    arrows = [arrow for turn in turns for arrow in _arrows(turn)]
    position = next((number for number, arrow in enumerate(arrows) if arrow[0] is current), 0)
    start = max(0, min(position - MOST_ARROWS // 2, len(arrows) - MOST_ARROWS))
    drawn = []
    for message, kind, label in arrows[start : start + MOST_ARROWS]:
        route, tone, classes = _ROUTES[kind]
        marked = " tk-now" * (message is current)
        # The route is in words too, for where the style sheet is dropped.
        words = f"<span><i>{' → '.join(map(tr, route.split(' → ')))}: </i>{text(label)}</span>"
        drawn.append(div(words, f"--c:{COLOURS[tone]}", classes + marked))
    lanes = div(
        f"<b>{tr('User')} </b><b>{tr('Model')} </b><b>{tr('Tools')}</b>" + "".join(drawn),
        kind="tk-lanes",
    )
    shown = tr(
        "{first} to {last} of {arrows}",
        first=start + 1,
        last=start + len(drawn),
        arrows=counted(len(arrows), "arrow"),
    )
    return lanes + div(small(shown * (len(arrows) > MOST_ARROWS)))


def _arrows(turn: Turn) -> Iterator[tuple[Message, str, str]]:
    message, calls = turn.message, turn.calls
    if message.role == "user" or (isinstance(message, AIMessage) and not calls):
        yield (
            message,
            "question" if message.role == "user" else "answer",
            one_line(message.content, 60),
        )
    for call, _ in calls:
        yield message, "call", call_text(call, 50)
    for result in turn.results.values():
        failed = result.status == "error"
        yield (
            result,
            "failure" if failed else "result",
            "✗ " * failed + one_line(result.content, 60),
        )
