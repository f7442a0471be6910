"""What a report says, apart from its format. Every string here is plain text."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from toolkit import __version__
from toolkit.experiments.cases import NO_TOOL
from toolkit.experiments.gate import Gate
from toolkit.experiments.judging import FAILED, RIGHT
from toolkit.experiments.rounding import p_text, percent, signed
from toolkit.util.text import as_json, one_line, plural, shared_length, word_changes

if TYPE_CHECKING:
    from toolkit.experiments.comparison import Comparison

_LONGEST_COMPARED, _CONTEXT, _LONGEST_CHANGE = 5000, 80, 600


class Bar(NamedTuple):
    share: float


class Badge(NamedTuple):
    """A word such as "better" or "failed"."""

    word: str


class Marked(NamedTuple):
    """The pieces that `word_changes` gives."""

    pieces: list[tuple[str, str]]


Cell = str | Bar | Badge | Marked


class Section(NamedTuple):
    """A table of the first few rows, of `total`, and a remark under it."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    remark: str = ""
    total: int = 0


class Report(NamedTuple):
    title: str
    verdict: str
    notes: list[str]
    summary: list[Section]
    details: list[Section]


def report(result: "Comparison", gate: Gate | None, most_rows: int) -> Report:
    is_compared = len(result.variants) > 1
    title = "Tool comparison" if is_compared else "Tool evaluation"
    summary = [_scores(result), _edits(result, most_rows)]
    if gate is not None:
        title = f"{title}: {gate.title.lower()}"
        rows = [(Badge(status), name, detail) for name, status, detail in gate.checks[:most_rows]]
        summary.insert(0, Section("Checks", ["Result", "Check", "Why"], rows, "", len(gate.checks)))
    details = [
        _by_tool(result, most_rows),
        _flips(result, most_rows),
        _mistakes(result, most_rows),
        Section("Model and settings", ["Setting", "Value"], list(settings(result))),
    ]
    summary, details = ([each for each in part if each.rows] for part in (summary, details))
    return Report(title, result.verdict, result.notes, summary, details)


def settings(result: "Comparison") -> Iterator[tuple[str, str]]:
    trials = result.trials
    yield "model", result.model_name
    yield "answered as", ", ".join(trials["model"][trials["outcome"] != FAILED].unique())
    yield "cases", f"{len(result.cases):,}"
    yield "read from", " and ".join(trials["method"].unique())
    if len(result.variants) > 1:
        yield "decided by", result.measure
    yield from ((name, str(each)) for name, each in result.settings.items() if each is not None)
    yield "toolkit-lab", __version__


def _scores(result: "Comparison") -> Section:
    summary, gaps = result.summary, result.evidence.gaps
    columns: dict[str, list[Cell]] = {
        "Variant": list(summary.index),
        "Accuracy": [Bar(share) if pd.notna(share) else "" for share in summary["accuracy"]],
        "95% interval": [
            f"{percent(low)} to {percent(high)}" if pd.notna(low) else ""
            for low, high in zip(summary["ci_low"], summary["ci_high"], strict=True)
        ],
    }
    for name, title, form in [
        ("chance", "Chance", percent),
        ("valid", "Valid calls", percent),
        ("extra_calls", "Extra calls", "{:,}".format),
        ("errors", "Failed requests", "{:,}".format),
        ("prompt_tokens", "Prompt tokens", "{:,}".format),
    ]:
        if name in summary and (form is percent or summary[name].any()):
            columns[title] = [form(each) if pd.notna(each) else "" for each in summary[name]]
    if gaps:
        changes = (
            f"{signed(gap.estimate)} ({signed(gap.low)} to {signed(gap.high)}), "
            + p_text(gap.p_value)
            if gap.cases and label not in result.copies
            else ""
            for label, gap in gaps.items()
        )
        columns[f"Change in {result.measure}, in points"] = ["", *changes]
        columns["Decision"] = list(map(Badge, summary["decision"]))
    remark = "Chance is the mean probability that the model gave to the right choice."
    rows = list(zip(*columns.values(), strict=True))
    return Section("Scores", list(columns), rows, remark * ("chance" in summary))


def _edits(result: "Comparison", most: int) -> Section:
    rows: list[list[Cell]] = []
    for label, tool, part, before, after, tokens in result.edits.head(most).to_numpy().tolist():
        part += " added" if before is None else " dropped" if after is None else ""
        rows.append([label, tool or "", part, _marked(before or "", after or ""), f"{tokens:+,}"])
    headers = ["Variant", "Tool", "Part", "Change", "Tokens"]
    return _by_variant(result, Section("What changed", headers, rows, "", len(result.edits)))


def _marked(before: str, after: str) -> Marked:
    """Show the changes whole if they are short, and only a little of what stays around them."""
    start = max(0, shared_length(before, after) - _CONTEXT)
    start *= max(len(before), len(after)) > _LONGEST_COMPARED
    old, new = (one_line(side[start:], _LONGEST_COMPARED) for side in (before, after))
    pieces = [("same", "…")] * bool(start)
    for kind, piece in word_changes(old, new):
        half = _CONTEXT if kind == "same" else _LONGEST_CHANGE // 2
        pieces.append(
            (kind, f"{piece[:half]} … {piece[-half:]}" if piece[2 * half + 3 :] else piece)
        )
    if all(kind == "same" for kind, _ in pieces):
        pieces.append(("same", " (only white space changed)"))
    return Marked(pieces)


def _by_variant(result: "Comparison", section: Section) -> Section:
    """Leave out the first column where it could name only one variant."""
    if len(result.variants) > 2:
        return section
    return section._replace(headers=section.headers[1:], rows=[row[1:] for row in section.rows])


def _by_tool(result: "Comparison", most: int) -> Section:
    labels = list(dict.fromkeys([result.baseline, result.best, next(reversed(result.variants))]))
    table: Any = result.per_tool[labels]
    counts = result.cases["expected"].fillna(NO_TOOL).value_counts()
    order = table[labels[-1]] - (table[labels[0]] if len(labels) > 1 else 0)
    rows = [
        [name, f"{counts[name]:,}", *(Bar(x) if pd.notna(x) else "" for x in table.loc[name])]
        for name in order.sort_values(kind="stable").index[:most]
    ]
    return Section("Accuracy for each tool", ["Expected", "Cases", *labels], rows, "", len(table))


def _flips(result: "Comparison", most: int) -> Section:
    """Broken cases come first, as they are the ones that get overlooked."""
    flips: Any = result.flips.sort_values("change", kind="stable")
    rows = [
        [x.variant, Badge(x.change), _query(result, x), x.expected or NO_TOOL, x.before, x.after]
        for x in flips.head(most).itertuples()
    ]
    headers = ["Variant", "Change", "Query", "Expected", "Before", "After"]
    broke = (flips["change"] == "broke").sum()
    title = f"Flipped cases: {broke:,} broke, {len(flips) - broke:,} fixed"
    return _by_variant(result, Section(title, headers, rows, "", len(flips)))


def _mistakes(result: "Comparison", most: int) -> Section:
    label, trials = next(reversed(result.variants)), result.trials
    wrong: Any = trials[(trials["variant"] == label) & (trials["outcome"] != RIGHT)]
    wrong = wrong.drop_duplicates("case")
    rows = [
        [
            _query(result, each),
            each.expected or NO_TOOL,
            each.called or "",
            each.outcome,
            _why(each),
        ]
        for each in wrong.head(most).itertuples()
    ]
    width = 4 + any(row[4] for row in rows)
    headers = ["Query", "Expected", "Called", "Outcome", "Detail"][:width]
    title = f"Not right under {label!r}: {plural(len(wrong), 'case')}"
    return Section(title, headers, [row[:width] for row in rows], "", len(wrong))


def _why(trial: Any) -> str:
    arguments = as_json(trial.arguments) if trial.outcome == "bad arguments" else ""
    return one_line(trial.error or trial.problem or arguments, 300)


def _query(result: "Comparison", row: Any) -> str:
    history = result.cases["history"][row.case] if "history" in result.cases else None
    earlier = f" (after {plural(len(history), 'message')})" if isinstance(history, list) else ""
    return one_line(row.query, 200) + earlier


def remark_of(section: Section) -> str:
    if section.total <= len(section.rows):
        return section.remark
    return f"The first {len(section.rows):,} of {section.total:,} rows. A workbook has them all."
