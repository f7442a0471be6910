"""The one rule that says how each variant stands to the baseline. docs/method.md explains it.

A failed request is not a wrong answer, but failures need not be random: a server may refuse just
the hard cases of one variant. So a decision stands only if no missing answer could change it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from toolkit.experiments import tables
from toolkit.experiments.statistics import (
    ALPHA,
    Difference,
    chance_difference,
    corrected,
    paired_difference,
)

# Edits that change no meaning move the chance by up to this: see tests/benchmarks/idle_edits.py.
MARGIN = 0.03
# A gap below this is not worth the cases that it would take to find.
SMALL_GAP = 0.05
# With a larger share of its requests failed, a variant's answers do not stand for all its cases.
MOST_FAILED = 0.1


def decide(gap: Difference) -> str:
    """Judge a difference whose p-value and interval are already corrected."""
    if gap.p_value >= ALPHA or not gap.cases:
        return "same" if max(-gap.low, gap.high) <= SMALL_GAP else "unsure"
    if round(abs(gap.estimate), 9) < MARGIN:
        return "same"
    return "better" if gap.estimate > 0 else "worse"


def _read_cases(trials: pd.DataFrame) -> "pd.Series[bool]":
    """Tell for each case whether all its answers came with token probabilities."""
    answered = trials[trials["correct"].notna()]
    return answered["chance"].notna().groupby(answered["case"]).all()


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the trials show about each variant after the first.

    Attributes:
        measure: "chance" or "accuracy", whichever decides.
        copies: The variants that make just the baseline's requests, and so share its answers.
    """

    trials: pd.DataFrame
    labels: Sequence[str]
    measure: str
    copies: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        trials: pd.DataFrame,
        labels: Sequence[str],
        one_model: bool,
        copies: Sequence[str] = (),
    ) -> "Evidence":
        # A model that is surer of itself has a higher chance, without choosing any better.
        is_read = one_model and _read_cases(trials).mean() >= 0.5
        return cls(trials, labels, "chance" if is_read else "accuracy", copies)

    @cached_property
    def scores(self) -> pd.DataFrame:
        return tables.by_case(self.trials, self.trials["correct"], self.labels)

    @cached_property
    def chances(self) -> pd.DataFrame:
        """Each case's chance of a right choice. A case that was generated counts as its score."""
        is_read = self.trials["case"].isin((read := _read_cases(self.trials)).index[read])
        values = self.trials["chance"].where(is_read, self.trials["correct"].astype(float))
        return tables.by_case(self.trials, values, self.labels)

    @cached_property
    def accuracy_gaps(self) -> dict[str, Difference]:
        return corrected(paired_difference, tables.changes(self.scores))

    @cached_property
    def gaps(self) -> dict[str, Difference]:
        """The differences in the measure that decides."""
        if self.measure == "accuracy":
            return self.accuracy_gaps
        return corrected(chance_difference, tables.changes(self.chances))

    @cached_property
    def disputed(self) -> list[str]:
        """The variants whose accuracy speaks against what their chance shows."""
        return [
            label for label, gap in self.gaps.items() if disputes(self.accuracy_gaps[label], gap)
        ]

    @cached_property
    def often_failed(self) -> set[str]:
        shares = self.trials["correct"].isna().groupby(self.trials["variant"]).mean()
        return set(shares.index[shares > MOST_FAILED])

    @cached_property
    def unjudged(self) -> list[str]:
        """The variants that failed requests, their own or the baseline's, leave in doubt."""
        failed = set(self.trials.loc[self.trials["correct"].isna(), "variant"])
        extremes = [self.if_failures_favour(side) for side in (True, False) if failed]
        doubts = []
        for label in self.gaps:
            pair = {label, self.labels[0]}
            could_change = any(each._seen[label] != self._seen[label] for each in extremes)
            if pair & self.often_failed or (pair & failed and could_change):
                doubts.append(label)
        return doubts

    @cached_property
    def decisions(self) -> dict[str, str]:
        doubts = dict.fromkeys(self.unjudged, "unsure")
        return {self.labels[0]: "baseline", **self._seen, **doubts}

    @cached_property
    def _seen(self) -> dict[str, str]:
        seen = {label: decide(gap) for label, gap in self.gaps.items()}
        return seen | dict.fromkeys(self.disputed, "unsure") | dict.fromkeys(self.copies, "same")

    def if_failures_favour(self, variants: bool) -> "Evidence":
        """Give the evidence if every failure hid a point for the variants, or for the baseline."""
        trials, baseline = self.trials, self.labels[0]
        # A case that neither side answered favours neither.
        unanswered = self.scores.isna().mul(self.scores[baseline].isna(), axis=0)
        unanswered[baseline] = False
        left_out = unanswered.stack().reindex(pd.MultiIndex.from_frame(trials[["case", "variant"]]))
        trials = trials[~left_out.to_numpy(bool)]
        correct = trials["correct"].fillna((trials["variant"] != baseline) == variants)
        chance = trials["chance"].mask(trials["correct"].isna(), correct.astype(float))
        return replace(self, trials=trials.assign(correct=correct, chance=chance))


def disputes(accuracy: Difference, deciding: Difference) -> bool:
    """Whether accuracy clearly shows something else, or moves far the other way."""
    decision, by_accuracy = decide(deciding), decide(accuracy)
    if by_accuracy in ("better", "worse"):
        along = deciding.estimate if by_accuracy == "better" else -deciding.estimate
        return decision != by_accuracy and not (decision == "unsure" and along >= SMALL_GAP)
    against = {"better": -accuracy.estimate, "worse": accuracy.estimate}.get(decision, 0)
    return round(against, 9) >= SMALL_GAP
