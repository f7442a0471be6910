"""A run from top to bottom: who said what, and each call beside its result."""

import re
from collections.abc import Iterable, Sequence
from itertools import dropwhile
from pathlib import Path

from toolkit.core.agent import Run
from toolkit.core.calls import ToolCall
from toolkit.core.messages import AIMessage, ToolMessage, Turn, pair_calls
from toolkit.core.support.results import arguments_text, to_text
from toolkit.notebook.views.diagram import Answered, call_text, diagram
from toolkit.notebook.views.markup import (
    MOST_KEPT,
    block,
    box,
    chip,
    code,
    div,
    fold,
    frame,
    heading,
    long_text,
    side_by_side,
    small,
    source_chip,
    text,
)
from toolkit.notebook.views.numbers import unsupported
from toolkit.notebook.views.style import COLOURS
from toolkit.util.language import counted, tr, translatable
from toolkit.util.text import one_line

# A long run shows its two ends in full, and folds what is between them into a line a turn.
FIRST_TURNS, LAST_TURNS, MOST_FOLDED = 4, 10, 100
MOST_CALLS = 12
MOST_ANSWER = 20_000
# The turns of one view share this many boxes and characters, which keeps the saved file small.
CALL_BUDGET, TEXT_BUDGET = 30, 24_000

_SPEAKERS = {
    "system": translatable("System"),
    "user": translatable("User"),
    "assistant": translatable("Model"),
    "tool": translatable("Tool"),
}
_TONES = {"user": "info", "assistant": "model"}
_ENDINGS = {
    None: (translatable("… running"), ""),
    "answer": (translatable("✓ answered"), "good"),
    "return_direct": (translatable("✓ a tool's result is the answer"), "good"),
    "max_steps": (translatable("■ stopped at the step limit"), "warn"),
    "cut_off": (translatable("■ the reply was cut off"), "warn"),
    "call_as_text": (translatable("■ a call came back as text"), "warn"),
    "interrupted": (translatable("■ interrupted"), "warn"),
    "error": (translatable("✗ ended by an error"), "bad"),
}
_FRAME = re.compile(
    r'^[ |]*File "(.*)", line (\d+), in (.*)\n(?:[ |]{4,}(?!File ")(.*)\n)?', re.MULTILINE
)
_CAUSE = re.compile(r"\n\n((?:The above exception was the|During handling of the above) .*:)\n\n")
_STANDARD_LIBRARY, _TOOLKIT = Path(re.__file__).parents[1], Path(__file__).parents[2]


def trace_html(run: Run, *, partial: str = "", updates: Sequence[object] = ()) -> str:
    """Draw a run. While it is under way, `partial` and `updates` are what is not yet in it."""
    every = pair_calls(run.trace)
    first, between, last = _split(every)
    most_calls, kept = _room(first + last)
    replies = [turn.message for turn in every if isinstance(turn.message, AIMessage)]
    sources = sorted({reply.source for reply in replies if reply.source})
    models = sorted({reply.model for reply in replies if reply.source != "scripted"} - {""})
    is_mixed = len({reply.source for reply in replies}) > 1
    calls = counted(sum(len(reply.tool_calls) for reply in replies), "call")
    facts = [*map(source_chip, sources), small(text(" · ".join([*models, calls])))]

    def draw(turn: Turn) -> str:
        is_answer = turn is every[-1] and turn.message.role == "assistant" and not turn.calls
        doubt = _doubt(run) if is_answer else ""
        return _turn(turn, most_calls, MOST_ANSWER if is_answer else kept, is_mixed, doubt)

    ending, tone = _ENDINGS[run.stop_reason]
    diagram_fold = run.stop_reason and fold(small(tr("Sequence diagram")), diagram(every))
    return frame(
        _offered(replies),
        *map(draw, first),
        _folded(between),
        *map(draw, last),
        diagram_fold or _under_way(every, partial, updates),
        head=heading(tr("Trace"), *facts, right=chip(tr(ending), tone)),
    )


def trace_text(run: Run) -> str:
    first, between, last = _split(pair_calls(run.trace))
    gap = [f"… {counted(len(between), 'more turn')} …"] if between else []
    ending = tr(_ENDINGS[run.stop_reason][0])
    return "\n".join(
        [*_lines(first, 1000), *gap, *_lines(last, 1000), *filter(None, [_doubt(run)]), ending]
    )


def _offered(replies: list[AIMessage]) -> str:
    """A reply depends on every tool that was offered, and not only on those that it calls."""
    lists = list(dict.fromkeys(tuple(x.offered) for x in replies if x.offered is not None))
    names = [", ".join(each[:12]) + ", …" * (len(each) > 12) or tr("none") for each in lists[:3]]
    return small(
        text(tr("Tools offered: {names}", names=tr("; then ").join(names)), 800) * bool(lists)
    )


def _doubt(run: Run) -> str:
    numbers = unsupported(run.answer[:MOST_ANSWER], run.trace)
    listed = ", ".join(number[:20] for number in numbers[:8]) + (", …" if numbers[8:] else "")
    return tr("⚠ In no result, and not in the question: {listed}", listed=listed) if numbers else ""


def call_box(call: ToolCall, result: ToolMessage | None, kept: int = MOST_KEPT) -> str:
    arguments = arguments_text(call)
    shown = min(200, kept)
    asked = f"<code><b>{text(call['name'], 100)}</b>({text(arguments, shown)})</code>"
    if len(arguments) > shown:
        asked += fold(small(tr("Arguments")), block(arguments, kept))
    if result is None:
        return box(asked, small(tr("… waiting for the result")))
    return box(asked, _result(result, kept), "bad" if result.status == "error" else "good")


def _result(result: ToolMessage, kept: int) -> str:
    failed = result.status == "error"
    mark = chip(text(_failure(result)), "bad") if failed else chip("✓", "good")
    content = long_text(result.content, kept=kept) or small(tr("(empty)"))
    parts = [_updates(result.progress), f"{mark} {content}", _notes(result.notes)]
    if result.content == "null" and result.artifact is None and not failed:
        hint = tr(
            "The tool returned None. A model gets only what is returned, not what is printed."
        )
        parts.append(_notes([hint]))
    if frames := _own_frames(result.traceback):
        parts.append(fold(small(tr("Traceback")), block(frames, kept)))
    return "".join(parts)


def _failure(result: ToolMessage) -> str:
    return f"✗ {tr((result.error or 'error').replace('_', ' ').replace('json', 'JSON'))}"


def _split(every: list[Turn]) -> tuple[list[Turn], list[Turn], list[Turn]]:
    end = max(FIRST_TURNS, len(every) - LAST_TURNS)
    return every[:FIRST_TURNS], every[FIRST_TURNS:end], every[end:]


def _room(shown: list[Turn]) -> tuple[int, int]:
    """Give how many calls each turn may show, and how many characters each text may keep."""
    sizes = [len(turn.calls) for turn in shown]
    most_calls = MOST_CALLS
    while (boxes := sum(min(size, most_calls) for size in sizes)) > CALL_BUDGET:
        most_calls -= 1
    # A box has three texts: arguments, result and traceback.
    return most_calls, min(MOST_KEPT, TEXT_BUDGET // max(1, len(shown) + 3 * boxes))


def _counts(calls: list[Answered]) -> str:
    errors = sum(result is not None and result.status == "error" for _, result in calls)
    return f"{counted(len(calls), 'call')}, {counted(errors, 'error')}"


def _left_out(calls: list[Answered]) -> str:
    return tr("Not shown: {calls}.", calls=_counts(calls)) if calls else ""


def _row(role: str, content: str) -> str:
    speaker = text(tr(_SPEAKERS.get(role, role)))
    colour = f"color-mix(in srgb,{COLOURS[_TONES.get(role, '')]} 70%,currentColor)"
    name = f'<b style="min-width:62px;color:{colour}">{speaker}</b>'
    return div(f"{name} {div(content, 'flex:1 260px;min-width:0')}", "display:flex;flex-wrap:wrap")


def _turn(turn: Turn, most_calls: int, kept: int, with_source: bool, doubt: str) -> str:
    message = turn.message
    content = div(long_text(message.content, shown=max(2000, kept // 2), kept=kept))
    if not isinstance(message, AIMessage):
        return _row(message.role, content)
    calls = turn.calls
    thought = message.reasoning and fold(small(tr("Reasoning")), block(message.reasoning, kept))
    intent = small(
        tr("calls {number} tools at once", number=len(calls))
        if calls[1:]
        else tr("calls a tool") * len(calls)
    )
    source = source_chip(message.source or "given") + " " if with_source else ""
    boxes = side_by_side(call_box(call, result, kept) for call, result in calls[:most_calls])
    more = _left_out(calls[most_calls:])
    said = content or ("" if calls else small(tr("(an empty reply)")))
    parts = [
        thought,
        said,
        doubt and div(chip(text(doubt), "warn")),
        div(source + intent),
        boxes,
        small(more),
    ]
    purposes = [exchange.purpose for exchange in message.exchanges if exchange.purpose]
    notes = list(dict.fromkeys([*purposes, *message.notes]))
    return _row(message.role, "".join([*parts, _notes(notes)]))


def _notes(notes: Sequence[str]) -> str:
    return "".join(div(small(f"ⓘ {text(note, 300)}")) for note in notes[:5])


def _updates(updates: Sequence[object]) -> str:
    earlier = [f"{counted(len(updates) - 5, 'earlier update')}"] if updates[5:] else []
    latest = [text(to_text(update), 150) for update in updates[-5:]]
    return "".join(div(small(f"⋯ {line}")) for line in earlier + latest)


def _under_way(every: list[Turn], partial: str, updates: Sequence[object]) -> str:
    if every and any(result is None for _, result in every[-1].calls):
        return _row("tool", _updates(updates)) if updates else ""
    return _row(
        "assistant",
        f"{text(partial[-MOST_KEPT:], MOST_KEPT)}▍"
        if partial
        else small(tr("… waiting for the model")),
    )


def _folded(between: list[Turn]) -> str:
    if not between:
        return ""
    counts = _counts([pair for turn in between for pair in turn.calls])
    summary = f"{counted(len(between), 'more turn')}: {counts}"
    lines = _lines(between[:MOST_FOLDED], 60)
    is_cut = len(lines) > MOST_FOLDED or len(between) > MOST_FOLDED
    rest = div(small(tr("The rest is in {table}.", table=code("run.to_frame()")))) if is_cut else ""
    return fold(small(summary), block("\n".join(lines[:MOST_FOLDED]), 20_000) + rest)


def _lines(some: Iterable[Turn], limit: int) -> list[str]:
    lines = []
    for turn in some:
        message, calls = turn.message, turn.calls
        speaker = tr(_SPEAKERS.get(message.role, message.role))
        if isinstance(message, AIMessage) and message.source:
            speaker += f" ({tr(message.source)})"
        lines.append(f"{speaker}: {one_line(message.content, limit)}".rstrip())
        width = 30 + limit // (2 * len(calls) or 1)
        for call, result in calls[:MOST_CALLS]:
            outcome = "…" if result is None else one_line(result.content, width)
            mark = _failure(result) + ":" if result and result.status == "error" else "→"
            lines.append(f"  {call_text(call, width)} {mark} {outcome}")
        if calls[MOST_CALLS:]:
            lines.append(f"  {_left_out(calls[MOST_CALLS:])}")
    return lines


def _own_frames(traceback: str) -> str:
    """Keep the frames of the user's code, without folders: the rest differs between machines."""
    parts = _CAUSE.split(traceback)
    return "\n\n".join(part if at % 2 else _one_error(part) for at, part in enumerate(parts))


def _one_error(traceback: str) -> str:
    lines = []
    for path, number, function, source in _FRAME.findall(traceback):
        is_library = not {_STANDARD_LIBRARY, _TOOLKIT}.isdisjoint(Path(path).parents)
        # From Python 3.12 on, a comprehension has no frame of its own.
        if not is_library and not re.search(r"-packages|<frozen|comp>$", path + function):
            is_cell = re.search(r"ipykernel_\d+|ipython-input", path)
            place = "Cell" if is_cell else Path(path).name
            lines.append(f"{place}, line {number}, in {function}\n    {source}".rstrip())
    after_frames = traceback.rpartition(' File "')[2].splitlines()[' File "' in traceback :]
    error = dropwhile(lambda line: line.startswith(" "), after_frames)
    return "\n".join([*lines[-20:], *error])
