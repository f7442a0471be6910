"""`improve` searches for better descriptions on some cases, and judges them once on the others.

Each round edits the worst tools at once, and scores them all in one pass over the tuning cases.
Each case's change is then credited to the edit that caused it. That costs a fraction of the
requests that trying one edit at a time does. Tools compete for every query, so the edits that
gained are scored again without the others, which stay only if they are then missed.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from toolkit.core.model import ChatModel, as_model
from toolkit.core.tools import BaseTool
from toolkit.experiments.cases import split_cases, to_frame
from toolkit.experiments.compare import compare
from toolkit.experiments.comparison import Comparison
from toolkit.experiments.design import read_suite
from toolkit.experiments.errors import ExperimentError, Stopped
from toolkit.experiments.judging import names_in
from toolkit.experiments.options import Options, require_count
from toolkit.experiments.progress import Progress, reporter
from toolkit.experiments.proposing import (
    answered,
    case_values,
    extended,
    merged,
    propose,
    sentence,
    worst_confusions,
)
from toolkit.experiments.saving import Proposal, search_frame
from toolkit.experiments.verdict import CURRENT, IMPROVED
from toolkit.experiments.writer import Writer, in_stage
from toolkit.util.language import counted, tr
from toolkit.util.text import rough_tokens

MAX_ROUNDS = 50
# With more edits in a round, it is less clear which of them moved a case.
MOST_EDITS = 8
# What an edit must gain on the tuning cases, in cases. A chance counts as that part of a case.
LEAST_GAIN = 0.5

# For each tool, the topics that invite calls (True), and those that turn calls away (False).
_Added = Mapping[str, Mapping[bool, list[str]]]


def improve(
    tools: Any,
    cases: Any,
    *,
    model: ChatModel | str | None = None,
    writer: ChatModel | str | None = None,
    held_out: float = 0.4,
    rounds: int = 2,
    seed: int = 0,
    progress: bool | Callable[[Progress], object] = True,
    **options: Any,
) -> Comparison:
    """Give a comparison of "current" and "improved" on held-out cases that the search never saw.

    `.tools_of("improved")` gives the tools, and `.search` every proposal. Your own text is kept
    whole: an edit adds a sentence. Answers are recorded, so running again goes on after a stop.

    Args:
        model: The model that chooses among the tools. None is the default model.
        writer: The model that proposes edits. None is `model`.
        held_out: The share of the cases that is set aside first.
        rounds: How often to propose an edit for each of the worst tools.
        seed: Decides which cases are held out, and how the writer is asked.
        options: Keywords of `compare`, such as `system_prompt`, `budget` and `stop`.
    """
    require_count("rounds", rounds)
    if rounds > MAX_ROUNDS:
        raise ExperimentError(f"rounds is {rounds:,}, and the limit is {MAX_ROUNDS}.")
    settings = Options(seed=seed, **options)
    suite = read_suite(tools, cases)
    if any(case.tools for case in suite.cases):
        raise ExperimentError(
            "These cases bring their own tools, so there is no one description to improve. Give "
            "the tools, and cases with no 'tools' column."
        )
    tuning, unseen = split_cases(to_frame(suite.cases), held_out, seed)
    chooser = as_model(model)
    with reporter(progress) as report:
        author = Writer(chooser if writer is None else writer, seed, report, settings.stop)
        search = _Search(suite.tools, tuning, author, {**options, "model": chooser, "seed": seed})
        search.run(rounds)
        result = search.compare({CURRENT: {}, IMPROVED: search.kept}, unseen, tr("Held-out cases"))
    table = search_frame(search.rows)
    notes = [
        tr(
            "The search tried {edits} on {cases}, and never saw these. See .search.",
            edits=counted(len(table), "edit"),
            cases=counted(len(tuning), "other case"),
        )
    ]
    if search.kept and not any(case.expected is None for case in suite.cases):
        notes.append(
            tr("Every case needs a tool, so it cannot show if the edits invite needless calls.")
        )
    if "hosted" in (chooser.kind, author.model.kind) and search.requests:
        spent = counted(search.requests, "request"), counted(search.tokens, "token")
        notes.append(tr("Spent in all: {requests}, {tokens}.", requests=spent[0], tokens=spent[1]))
    keys = sorted({*search.recording_keys, *author.recording_keys})
    notes += result.run_notes if search.kept else []
    return replace(result, search=table, run_notes=notes, recording_keys=keys)


class _Search:
    def __init__(
        self, tools: list[BaseTool], cases: pd.DataFrame, writer: Writer, options: dict[str, Any]
    ) -> None:
        self.cases, self.queries = cases, list(cases["query"])
        self.tools = {tool.name: tool for tool in tools}
        self.writer, self.options = writer, options
        self.kept: _Added = {}
        self.rows: list[dict[str, Any]] = []
        self.recording_keys: list[str] = []
        self._requests = self._tokens = 0

    @property
    def requests(self) -> int:
        return self._requests + self.writer.requests

    @property
    def tokens(self) -> int:
        return self._tokens + self.writer.tokens

    def run(self, rounds: int) -> None:
        best, label = self.compare({CURRENT: {}}, self.cases, tr("Tuning cases")), CURRENT
        for number in range(1, rounds + 1):
            stage = tr("Round {number} of {rounds}", number=number, rounds=rounds)
            if edits := self._propose(best, label, number, stage):
                best, label = self._try(edits, number, stage) or (best, label)

    def compare(self, variants: Mapping[str, _Added], cases: Any, stage: str) -> Comparison:
        changes = {
            label: {name: self._description(name, added) for name in added}
            for label, added in variants.items()
        }
        options = {**self.options, "budget": self._budget_left()}
        report = in_stage(self.writer.report, stage)
        result = compare(list(self.tools.values()), changes, cases, progress=report, **options)
        if result.evidence.often_failed and IMPROVED not in variants:
            errors = result.trials["error"].dropna()
            raise Stopped(
                f"{len(errors):,} of {len(result.trials):,} requests failed, so the edits cannot "
                f"be judged. Run it again to retry them. The first: {errors.iloc[0][:300]}"
            )
        asked = result.trials[~result.trials["variant"].isin(result.copies)]
        live = asked[asked["source"] != "replayed"]
        self._requests += len(live)
        self._tokens += int(live[["input_tokens", "output_tokens"]].sum().sum())
        self.recording_keys += result.recording_keys
        return result

    def _budget_left(self) -> int | None:
        if (budget := self.options.get("budget")) is not None and self.tokens >= budget:
            raise Stopped(
                f"The budget of {budget:,} tokens is spent. Run it again to go on from the "
                "recorded answers."
            )
        return None if budget is None else int(budget) - self.tokens

    def _description(self, name: str, added: _Added) -> str:
        own = added.get(name, {})
        sentences = (sentence(kind, own.get(kind, []), self.queries) for kind in (True, False))
        return extended(self.tools[name].description, *sentences)

    def _propose(self, best: Comparison, label: str, number: int, stage: str) -> _Added:
        """Give the new edits, and add a row for each proposal."""
        failures: dict[str, int] = defaultdict(int)
        for row in self.rows:
            failures[row["tool"]] += not row["kept"]
        # Among many tools, those that no edit has helped give their turn to the others.
        worst = sorted(
            worst_confusions(best, label, set(failures)), key=lambda each: failures[each.tool]
        )
        confusions = worst[:MOST_EDITS]
        self._budget_left()
        proposed = propose(best, label, confusions, self.writer, number - 1, stage, self.tools)
        edits: dict[str, Mapping[bool, list[str]]] = {}
        for (name, invites, expected, chosen), topics in zip(confusions, proposed, strict=True):
            own = self.kept.get(name, {})
            edit = {name: {**own, invites: merged(topics, own.get(invites, []))}}
            before, after = (self._description(name, each) for each in (self.kept, edit))
            is_old = any((row["tool"], row["after"]) == (name, after) for row in self.rows)
            outcome = "nothing new" * (after == before or is_old)
            tokens = rough_tokens(after) - rough_tokens(before)
            values = number, name, expected, chosen, before, after, tokens, None, False, outcome
            self.rows.append(dict(zip(Proposal.model_fields, values, strict=True)))
            edits |= {} if outcome else edit
        return edits

    def _least(self, name: str, edit: Mapping[bool, list[str]]) -> float:
        """A wrong "Do not call it for" does more harm than a needless topic, so it needs more."""
        return LEAST_GAIN * (1 if edit.get(False) == self.kept.get(name, {}).get(False) else 2)

    def _try(self, edits: _Added, number: int, stage: str) -> tuple[Comparison, str] | None:
        """Keep the edits that earn their place, and give the result that has them."""

        def score(some: _Added) -> Comparison:
            variants = {"before": self.kept, "after": {**self.kept, **some}}
            return self.compare(variants, self.cases, stage)

        result, chosen = score(edits), edits
        gains = _credit(result, edits)
        earned = {name: x for name, x in edits.items() if gains[name] >= self._least(name, x)}
        if earned and len(earned) < len(edits):
            # An edit that gains nothing may still hold its tool's cases against an edited rival.
            fewer = score(earned)
            if _gain(result) - _gain(fewer) < LEAST_GAIN:
                result, chosen = fewer, earned
        holds = bool(earned) and _gain(result) >= LEAST_GAIN * len(earned)
        holds = holds and round(_change(result.scores).sum(), 9) >= 0
        for row in self.rows:
            if row["round"] == number and (name := row["tool"]) in edits:
                is_kept = holds and name in chosen
                if name in earned:
                    row["outcome"] = "kept" if is_kept else "no gain in all"
                else:
                    row["outcome"] = "needed by the rest" if is_kept else "too little gain"
                row |= {"gain": gains[name], "kept": is_kept}
        if not holds:
            return None
        self.kept = {**self.kept, **chosen}
        return result, "after"


def _gain(result: Comparison) -> float:
    return float(_change(case_values(result)).sum())


def _change(scores: pd.DataFrame) -> "pd.Series[float]":
    return (scores["after"] - scores["before"]).dropna()


def _credit(result: Comparison, edited: _Added) -> dict[str, float]:
    """Give each edit what its tool's cases gained, less what it took from other tools' cases."""
    before, after = ({x.case: x for x in answered(result, label)} for label in ("before", "after"))
    gains = dict.fromkeys(edited, 0.0)
    for case, change in _change(case_values(result)).items():
        wanted = names_in(after[case].wanted)
        # The wrong tool that took this case, or that gave it up.
        rivals = [x for x in names_in((after if change < 0 else before)[case].got) if x in edited]
        own = [name for name in wanted if name in edited]
        rivals = [name for name in rivals if name not in wanted]
        causes = (rivals or own) if change < 0 else (own or rivals)
        for name in causes:
            gains[name] += change / len(causes)
    return {name: round(gain, 3) for name, gain in gains.items()}
