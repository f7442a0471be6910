"""The work behind the description lab: attempts, mended labels and the held-out check.

Each step makes the lab's own `Comparison` the new result, and writes the user's text to a small
file beside the notebook. Answers are not in that file. They come back from the recordings.
"""

import hashlib
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

import pandas as pd

from toolkit.core.model import ChatModel
from toolkit.core.tools import BaseTool
from toolkit.experiments.cases import Case, split_cases, to_frame
from toolkit.experiments.compare import estimate
from toolkit.experiments.comparison import Comparison
from toolkit.experiments.drafting import draft_cases
from toolkit.experiments.errors import ExperimentError
from toolkit.experiments.lab_file import Attempt, LabFile, Saved, Words
from toolkit.experiments.proposing import (
    confusion_of,
    extended,
    propose,
    sentence,
    worst_confusions,
)
from toolkit.experiments.variants import Changes
from toolkit.experiments.writer import Writer
from toolkit.util.language import counted, tr

# Where no cases were set aside, this many are drafted for each tool.
_DRAFTED_FOR_A_CHECK = 6


def set_aside(
    cases: pd.DataFrame, held_out: float | list[Case], seed: int, file: LabFile
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give the cases to tune on, and the held-out ones: a share of them, or other cases.

    An edit to the cases changes the split, so a case that was once tuned on is never held out.
    """
    if isinstance(held_out, float):
        unseen = split_cases(cases, held_out, seed)[1]
    else:
        unseen = to_frame(held_out)
    unseen = unseen[~unseen["query"].map(_fingerprint).isin(file.read().seen)]
    tuning = cases[~cases["query"].isin(unseen["query"])]
    if tuning.empty:
        raise ExperimentError("Every case is among the held-out ones. Give other cases to tune on.")
    return tuning, unseen


class Workbench:
    """`given` has the variants that the result came with. All others are attempts."""

    def __init__(
        self,
        result: Comparison,
        held_out: pd.DataFrame | None = None,
        writer: ChatModel | str | None = None,
    ) -> None:
        self.result, self.given, self.writer = result, dict(result.variants), writer or result.model
        self.held_out = held_out if held_out is not None and len(held_out) else None
        self.were_all_seen = held_out is not None and held_out.empty
        self.file = LabFile([tool.name for tool in result.tools], self.given)
        self._cases, self._notes, self._suggestions = result.cases, result.run_notes, count()
        self._own_notes = len(result.run_notes)
        self._suggested: dict[str, tuple[str, str]] = {}
        self._labels: Mapping[str, Any] = {}
        result.workbench = self

    @property
    def why_not_editable(self) -> str:
        if self.result.model is None:
            return tr("This result was loaded from a file, so it has no model to ask.")
        if self.result.sweep:
            return tr("A sweep varies something other than words, so there is nothing to edit.")
        if "tools" in self.result.cases:
            return tr("These cases bring their own tools, so there is no one description to edit.")
        return ""

    @property
    def unscored(self) -> list[str]:
        """The saved work that this result does not have yet."""
        saved = Saved() if self.why_not_editable else self.file.read()
        is_mended = self._mended(saved.labels).equals(self._mended(self._labels))
        waiting = [label for label in saved.attempts if label not in self.result.variants]
        return waiting + [tr("mended labels")] * (not is_mended)

    def restore(self) -> None:
        """Bring back the saved work, as far as recordings can score it."""
        if self.why_not_editable:
            return
        saved = self.file.read()
        variants, cases = self._variants(saved.attempts), self._mended(saved.labels)
        if (saved.attempts or saved.labels) and self._is_free(variants, cases):
            self._score(saved.attempts, saved.labels, progress=False)
            checked = self._checked(saved.attempts)
            unseen = self.held_out if len(checked) > 1 else None
            if unseen is not None and self._is_free(checked, unseen):
                self._check(checked, unseen, progress=False)

    def same_as(self, start: str, edits: Words) -> str | None:
        """Give the variant that has these words already. Space at either end does not count."""

        def words(label: str, tools: Iterable[BaseTool]) -> object:
            trimmed = [tool.replace(description=tool.description.strip()) for tool in tools]
            return self.result.system_prompt_of(label), [tool.schema for tool in trimmed]

        new = words(start, _reworded(self.result.named_tools(start), edits).values())
        known = self.result.variants
        return next((x for x in known if words(x, self.result.tools_of(x)) == new), None)

    def run(self, start: str, edits: Words, **control: Any) -> str:
        """Score a variant with these edits beside all the others, and give its label."""
        saved = self.file.read()
        attempts = dict(saved.attempts)
        if (label := self.same_as(start, edits)) is None:
            earlier = attempts.get(start) or Attempt(start=start, words={})
            words = {x: earlier.words.get(x, {}) | edits.get(x, {}) for x in earlier.words | edits}
            attempt = Attempt(start=earlier.start, words=words)
            taken = {**self.result.variants, **attempts}
            label = next((name for name, each in attempts.items() if each == attempt), None)
            label = label or next(f"try {n}" for n in count(1) if f"try {n}" not in taken)
            attempts[label] = attempt
        self._score(attempts, saved.labels, **control)
        with self.file.changing() as saved:
            saved.attempts |= attempts
            saved.seen = sorted({*saved.seen, *map(_fingerprint, self._cases["query"])})
        return label

    def remove(self, label: str, **control: Any) -> None:
        saved = self.file.read()
        kept = {x: each for x, each in saved.attempts.items() if x in self.result.variants}
        self._score({x: kept[x] for x in kept if x != label}, saved.labels, **control)
        with self.file.changing() as saved:
            saved.attempts.pop(label, None)
            saved.drafts.pop(label, None)

    def mend(self, case: int, expected: str | None, **control: Any) -> None:
        """Give a case another label, and score every variant again."""
        query, saved = self.result.cases["query"][case], self.file.read()
        first = self._cases["expected"][self._cases["query"] == query]
        if first.nunique(dropna=False) > 1:
            raise ExperimentError(tr("Several cases have this query. Mend it in their file."))
        label = {query: (first.iloc[0], expected)}
        self._score(saved.attempts, saved.labels | label, **control)
        with self.file.changing() as saved:
            saved.labels |= label

    def suggest(
        self, variant: str, cell: tuple[str, str] | None, typed: Words, **control: Any
    ) -> Words:
        """Propose an edit for one cell of the confusion table, or else for the worst.

        The sentence goes after what the user has `typed`, in place of the last one suggested.
        """
        result, tools = self.result, self.result.named_tools(variant)
        found = (
            [confusion_of(result, variant, *cell)] if cell else worst_confusions(result, variant)
        )
        if not found or found[0].tool not in tools or (cell and cell[0] == cell[1]):
            raise ExperimentError(tr("No description is at fault there. Choose a mistake."))
        writer = Writer(self.writer, result.settings["seed"], control["progress"], control["stop"])
        name, attempt = found[0].tool, next(self._suggestions)
        [topics] = propose(result, variant, found[:1], writer, attempt, tr("Suggest"), tools)
        if not (added := sentence(found[0].invites, topics, list(result.cases["query"]))):
            raise ExperimentError(tr("The writer gave nothing that can be used. Try it again."))
        words = typed.get(name, {}).get("description", tools[name].description)
        if (last := self._suggested.get(name)) and words == last[1]:
            words = last[0]
        self._suggested[name] = words, extended(words, added)
        return {name: {"description": self._suggested[name][1]}}

    def check(self, label: str, **control: Any) -> Comparison:
        """Compare a variant with the baseline on unseen cases.

        Every attempt that was ever checked is compared too, so that the correction counts them.
        """
        result = self.result
        if label == result.baseline:
            raise ExperimentError(tr("That is the baseline. Run an edit, and then check it."))
        if (cases := self.held_out) is None:
            tools = [
                x.replace(name=name) for name, x in result.named_tools(result.baseline).items()
            ]
            examples = result.cases[["query", "expected"]]
            options = {"model": self.writer, "examples": examples, **control}
            cases = draft_cases(tools, _DRAFTED_FOR_A_CHECK, **options)
        checked = self._checked(self.file.read().attempts) | {label: result.variants[label]}
        found = self._check(checked, cases, **control)
        with self.file.changing() as saved:
            if label in saved.attempts:
                saved.attempts[label].is_checked = True
        return found

    def _check(self, variants: Mapping[str, Changes], cases: Any, **control: Any) -> Comparison:
        found = self.result.rerun(variants, cases=cases, **control)
        self.result.held_out = found
        self._renew(self.result, self.result.run_notes[: self._own_notes])
        return found

    def _score(self, attempts: Mapping[str, Attempt], labels: Any, **control: Any) -> None:
        cases = self._mended(labels)
        new = self.result.rerun(self._variants(attempts), cases=cases, **control)
        notes = list(new.run_notes if self.result.search is None else self._notes)
        if mended := int(
            (cases["expected"].fillna("") != self._cases["expected"].fillna("")).sum()
        ):
            notes.append(
                tr(
                    "Labels mended in the lab: {number}. Their file is unchanged; "
                    "save_cases(result.cases, ...) writes them.",
                    number=mended,
                )
            )
        if attempts:
            notes.append(tr("Attempts are tuned on these cases, which flatters the best of them."))
        new.held_out, self._labels = self.result.held_out, labels
        self._renew(new, notes)

    def _renew(self, new: Comparison, notes: list[str]) -> None:
        self._own_notes = len(notes)
        if check := new.held_out:
            cases = counted(len(check.cases), "held-out case")
            notes = [*notes, tr("On {cases}: {verdict}", cases=cases, verdict=check.verdict)]
        new.run_notes = notes
        self.result.become(new)

    def _variants(self, attempts: Mapping[str, Attempt]) -> dict[str, Changes]:
        variants = dict(self.given)
        for label, attempt in attempts.items():
            start = self.given[attempt.start]
            tools = _reworded(self.result.named_tools(attempt.start), attempt.words)
            changed = {name: tools[name] for name in attempt.words if name in tools}
            variants[label] = Changes(start | changed, start.system_prompt)
        return variants

    def _checked(self, attempts: Mapping[str, Attempt]) -> dict[str, Changes]:
        kept = {self.result.baseline, *(x for x, each in attempts.items() if each.is_checked)}
        return {label: each for label, each in self.result.variants.items() if label in kept}

    def _mended(self, labels: Mapping[str, tuple[str | None, str | None]]) -> pd.DataFrame:
        """A label that has since been changed in the cases' own file stays as it is there."""
        expected = [
            labels[query][1] if query in labels and labels[query][0] == old else old
            for query, old in self._cases[["query", "expected"]].to_numpy()
        ]
        return self._cases.assign(expected=pd.Series(expected, self._cases.index, object))

    def _is_free(self, variants: Mapping[str, Changes], cases: pd.DataFrame) -> bool:
        result = self.result
        options = {**result.settings, "index": result.index, "model": result.model}
        is_scripted = result.model is not None and result.model.kind == "scripted"
        return is_scripted or not estimate(result.tools, variants, cases, **options).requests


def _reworded(tools: Mapping[str, BaseTool], edits: Words) -> dict[str, BaseTool]:
    return {name: tool.replace(**edits.get(name, {})) for name, tool in tools.items()}


def _fingerprint(query: str) -> str:
    return hashlib.sha256(query.encode(errors="replace")).hexdigest()[:12]
