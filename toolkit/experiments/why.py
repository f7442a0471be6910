"""Looks inside one choice: how likely each tool was, and which sentence made it so.

The embedded model's token probabilities say so directly. Any other model is asked
several times and its choices are counted, which is rougher, and says so.
"""

import re
from collections import Counter
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from toolkit.core.model import Want, as_model
from toolkit.core.tools import BaseTool
from toolkit.experiments.answers import Answer
from toolkit.experiments.cases import NO_TOOL, OTHER_CHOICE, Case
from toolkit.experiments.design import Arm, Menu, Trial
from toolkit.experiments.errors import ExperimentError, suggest
from toolkit.experiments.history import read_history
from toolkit.experiments.options import Options
from toolkit.experiments.rounding import percent, points, rounded
from toolkit.experiments.runner import run_trials
from toolkit.experiments.statistics import wilson
from toolkit.experiments.variants import read_tools
from toolkit.util.language import tr

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_SENTENCES = 100
# A change that means nothing moves one question's probabilities by about this much.
_NOISE = 0.05
_SENTENCE_END = re.compile(
    r"(?:(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!^\d)[.!?][\"')”]*\s+(?![a-z\s])|[。！？]+[”）]*\s*|\n\s*)",
    re.MULTILINE,
)


@dataclass(repr=False, eq=False, kw_only=True)
class Finding:
    """A table, a sentence that sums it up, and the `method` by which it was measured."""

    query: str
    table: pd.DataFrame
    verdict: str
    method: str
    recording_keys: list[str]

    def __repr__(self) -> str:
        table = self._shown().to_string(float_format=rounded)
        return f"{self.verdict}\n\n{table}\n\n{self.method}"

    def _shown(self) -> pd.DataFrame:
        return self.table.rename(columns={"share": "probability"})

    def _repr_html_(self) -> str:
        table = self._shown().to_html(float_format=rounded, border=0)
        body = f"<p><b>{escape(self.verdict)}</b></p>{table}<p>{escape(self.method)}</p>"
        # A "$" in its own element cannot pair up with another and be typeset as maths.
        body = body.replace("$", "<span>$</span>")
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


class Probabilities(Finding):
    """`table` has each tool's `share`, and for counted choices its 95% interval."""

    @property
    def shares(self) -> "pd.Series[float]":
        return self.table["share"]

    def plot(self) -> "Figure":
        from toolkit.experiments.plots.choices import plot_probabilities

        return plot_probabilities(self)


@dataclass(repr=False, eq=False, kw_only=True)
class SentenceEffects(Finding):
    """`table` has the tool's share `without` each sentence. `effect` is `share` less that."""

    tool: str
    share: float

    def plot(self) -> "Figure":
        from toolkit.experiments.plots.choices import plot_sentences

        return plot_sentences(self)


class _Measured(NamedTuple):
    tables: list[pd.DataFrame]
    about: dict[str, Any]
    written: str | None  # the choice for the first list, if it was read from probabilities


def probabilities(
    tools: Any, query: str, *, history: Any = None, repeats: int = 20, **options: Any
) -> Probabilities:
    """Give each tool's probability, with "(no tool)" and "(other)" as rows of their own.

    `history` has the earlier messages, and `repeats` is how often a model without token
    probabilities is asked. The other keywords are those of `compare`, such as `model`.
    """
    settings = Options(repeats=repeats, **options)
    [table], about, written = _measure([read_tools(tools)], query, history, settings)
    verdict = _chosen(table["share"], written)
    return Probabilities(table=table, verdict=verdict, **about)


def sentence_effects(
    tools: Any,
    query: str,
    tool: str | BaseTool,
    *,
    history: Any = None,
    repeats: int = 20,
    **options: Any,
) -> SentenceEffects:
    """Leave out each sentence of one tool's description in turn, and see what that does."""
    by_name = {each.name: each for each in read_tools(tools)}
    name = tool if isinstance(tool, str) else tool.name
    if name not in by_name:
        raise ExperimentError(f"There is no tool {name!r}. {suggest(name, by_name)}")
    parts = sentences(by_name[name].description)
    if not 1 <= len(parts) <= MAX_SENTENCES:
        raise ExperimentError(
            f"The description of {name} has {len(parts)} sentences. It needs 1 to {MAX_SENTENCES}."
        )
    shortened = ("".join(parts[:place] + parts[place + 1 :]).strip() for place in range(len(parts)))
    versions = [
        by_name,
        *({**by_name, name: by_name[name].replace(description=text)} for text in shortened),
    ]
    lists = [list(version.values()) for version in versions]
    measured, about, _ = _measure(lists, query, history, Options(repeats=repeats, **options))
    whole, *rest = (table.loc[name].to_dict() for table in measured)
    table = pd.DataFrame(rest).rename(columns={"share": "without"})
    table.insert(0, "sentence", [part.strip() for part in parts])
    table.insert(2, "effect", whole["share"] - table["without"])
    verdict = _strongest(name, whole, table)
    return SentenceEffects(table=table, verdict=verdict, tool=name, share=whole["share"], **about)


def sentences(text: str) -> list[str]:
    """Split a description into pieces that join up to it. A wrapped line is not a new sentence."""
    ends = [
        found.end()
        for found in _SENTENCE_END.finditer(text)
        if not found[0].startswith("\n")
        or "\n" in found[0][1:]
        or re.match(r"[-*•]|\d+[.)、]", text[found.end() : found.end() + 5])
    ]
    pieces = (text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True))
    return [piece for piece in pieces if piece.strip()]


def _chosen(shares: "pd.Series[float]", written: str | None) -> str:
    def named(choice: str) -> str:
        name = {NO_TOOL: tr("no tool"), OTHER_CHOICE: tr("a call that fits no tool")}.get(
            choice, choice
        )
        return f"{name} ({percent(shares[choice])})"

    first = written or str(shares.idxmax())
    rival = str(shares.drop(first).idxmax())
    choice = named(first)
    start = (
        tr("The model chooses {choice}", choice=choice)
        if written
        else tr("The likeliest choice is {choice}", choice=choice)
    )
    if shares[rival] > shares[first]:
        return tr(
            "{start}, although {rival} is likelier in total. It writes one token at a "
            "time, and takes the likeliest each time. A choice that can be written in "
            "many ways may have no single likely token.",
            start=start,
            rival=named(rival),
        )
    return (
        tr("{start}. Next is {rival}.", start=start, rival=named(rival))
        if shares[rival] >= 0.005
        else start + tr(".")
    )


def _strongest(name: str, whole: dict[Any, float], table: pd.DataFrame) -> str:
    row = table.iloc[int(table["effect"].abs().to_numpy().argmax())]
    share = percent(whole["share"])
    if (
        "ci_low" in whole
        and row["ci_low"] <= whole["ci_high"]
        and whole["ci_low"] <= row["ci_high"]
    ):
        return tr(
            "No sentence clearly moves the probability of {name} from {share} in so few repeats.",
            name=name,
            share=share,
        )
    if abs(row["effect"]) < _NOISE:
        return tr(
            "No sentence moves the probability of {name} from {share} by {noise}.",
            name=name,
            share=share,
            noise=points(_NOISE),
        )
    without, words = percent(row["without"]), row["sentence"]
    if row["effect"] > 0:
        return tr(
            "The probability of {name} falls from {share} to {without} without “{words}”",
            name=name,
            share=share,
            without=without,
            words=words,
        )
    return tr(
        "The probability of {name} rises from {share} to {without} without “{words}”",
        name=name,
        share=share,
        without=without,
        words=words,
    )


def _measure(lists: list[list[BaseTool]], query: str, history: Any, options: Options) -> _Measured:
    """Give the table of shares for each list of tools."""
    if not lists[0] or not isinstance(query, str) or not query.strip():
        raise ExperimentError("Give at least one tool, and the query as text.")
    model = as_model(options.model)
    exact = model.can_choose and options.method == "auto"
    repeats = 1 if exact else options.repeats
    menus = [Menu({tool.name: tool for tool in tools}) for tools in lists]
    earlier = read_history("The question", history, query) if history else None
    arm, case = Arm("", model), Case(query, None, history=earlier)
    want: Want = "choice" if exact else "reply"
    trials = [
        Trial(arm, case, menu, options.system_prompt, want, repeat)
        for menu in menus
        for repeat in range(repeats)
    ]
    run_trials(trials, options)
    answers = [trial.answer for trial in trials]
    groups = [answers[start : start + repeats] for start in range(0, len(answers), repeats)]
    tables = [_shares(group, menus[0].names) for group in groups]
    if exact:
        method = tr("From the token probabilities of {name}", name=model.name)
    else:
        method = tr(
            "Frequencies over {repeats} repeats of {name}, not token probabilities",
            repeats=repeats,
            name=model.name,
        )
    marks: list[str] = sorted(
        {
            tr(str(answer.source))
            for answer in answers
            if answer.source in {"replayed", "scripted"} - {model.name}
        }
    )
    if failed := sum(answer.error is not None for answer in answers):
        marks.append(tr("{failed} failed and left out", failed=failed))
    method += f" ({', '.join(marks)})" * bool(marks) + tr(".")
    keys = sorted({key for answer in answers for key in answer.recording_keys})
    is_greedy = exact and not getattr(model, "temperature", None)
    written = _label(answers[0], menus[0].names) if is_greedy else None
    return _Measured(tables, {"query": query, "method": method, "recording_keys": keys}, written)


def _shares(answers: list[Answer], names: tuple[str, ...]) -> pd.DataFrame:
    good = [answer for answer in answers if answer.error is None]
    if not good and answers[0].error:
        raise answers[0].error
    labels = pd.Index([*names, NO_TOOL, OTHER_CHOICE], name="choice")
    if choice := good[0].choice:
        shares = [
            *(choice.probabilities.get(name, 0.0) for name in names),
            choice.no_tool,
            choice.other,
        ]
        return pd.DataFrame({"share": shares}, labels)
    counts = Counter(_label(answer, names) for answer in good)
    shares = [counts[label] / len(good) for label in labels]
    rows = [(share, *wilson(share, len(good))) for share in shares]
    return pd.DataFrame(rows, labels, ["share", "ci_low", "ci_high"])


def _label(answer: Answer, names: tuple[str, ...]) -> str:
    if not answer.calls:
        return OTHER_CHOICE if answer.unreadable else NO_TOOL
    return answer.calls[0]["name"] if answer.calls[0]["name"] in names else OTHER_CHOICE
