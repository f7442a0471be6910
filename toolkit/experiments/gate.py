"""Decides whether the last variant of a comparison may ship.

A check that missing answers could still fail is "unjudged", so the gate never passes by default.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Literal, NamedTuple

from toolkit.experiments import tables
from toolkit.experiments.cases import NO_TOOL
from toolkit.experiments.decisions import decide
from toolkit.experiments.errors import ExperimentError
from toolkit.experiments.rounding import percent
from toolkit.util.text import one_line, plural

if TYPE_CHECKING:
    from toolkit.experiments.comparison import Comparison

# Among a hundred tools, one that has only two cases can lose both by luck.
LEAST_CASES_TO_COLLAPSE = 3
_MOST_EXAMPLES = 5


class Check(NamedTuple):
    name: str
    status: Literal["passed", "failed", "unjudged"]
    detail: str


@dataclass(frozen=True, repr=False)
class Gate:
    """True if every check passed. `exit_code` is 0 then, 1 if one failed, and otherwise 2."""

    checks: list[Check]

    @property
    def exit_code(self) -> int:
        statuses = {check.status for check in self.checks}
        return 1 if "failed" in statuses else 2 if "unjudged" in statuses else 0

    @property
    def title(self) -> str:
        return ("Passed", "Regressed", "Could not be judged")[self.exit_code]

    def __bool__(self) -> bool:
        return not self.exit_code

    def __repr__(self) -> str:
        lines = (
            one_line(f"{status}: {name}. {detail}", 2000) for name, status, detail in self.checks
        )
        return "\n  ".join([self.title, *lines])


def check_minimum(min_accuracy: object) -> None:
    is_share = isinstance(min_accuracy, Real) and 0 <= float(min_accuracy) <= 1
    if min_accuracy is not None and not is_share:
        raise ExperimentError(
            f"The least accuracy is {min_accuracy!r}. Give a share from 0 to 1, such as 0.8."
        )


def gate(result: "Comparison", min_accuracy: float | None) -> Gate:
    check_minimum(min_accuracy)
    label = next(reversed(result.variants))
    checks = [_answered(result, label)]
    if label != result.baseline:
        checks += [_not_worse(result, label), *_collapses(result, label)]
    if min_accuracy is not None:
        checks.append(_accurate(result, label, min_accuracy))
    return Gate(checks)


def _answered(result: "Comparison", label: str) -> Check:
    pair = {label, result.baseline}
    errors = result.trials["error"][result.trials["variant"].isin(pair)]
    detail = f"{errors.count():,} of {plural(len(errors), 'request')} failed."
    is_poor = pair & result.evidence.often_failed
    return Check("The model answers", "unjudged" if is_poor else "passed", detail)


def _not_worse(result: "Comparison", label: str) -> Check:
    name, evidence = f"{label!r} is not worse than {result.baseline!r}", result.evidence
    decision = evidence.decisions[label]
    if label in result.unjudged:
        return Check(name, "unjudged", "The failed requests could change the decision.")
    if "worse" in map(decide, (evidence.gaps[label], evidence.accuracy_gaps[label])) and (
        decision == "unsure"
    ):
        return Check(name, "unjudged", "It is worse by only one of accuracy and chance.")
    status: Literal["passed", "failed"] = "failed" if decision == "worse" else "passed"
    return Check(name, status, f"The decision is {decision!r}.")


def _collapses(result: "Comparison", label: str) -> Iterator[Check]:
    seen, worst = (
        table[(table["variant"] == label) & (table["cases"] >= LEAST_CASES_TO_COLLAPSE)]
        for table in (
            result.collapses,
            tables.collapses(result.cases, result.evidence.if_failures_favour(False).scores),
        )
    )
    flips = result.flips
    broke = flips[(flips["variant"] == label) & (flips["change"] == "broke")]
    for row in seen.to_dict("records"):
        own = broke[broke["expected"].fillna(NO_TOOL) == row["tool"]].head(_MOST_EXAMPLES)
        examples = "; ".join(
            f"{each.query!r:.100} went to {each.after}" for each in own.itertuples()
        )
        fall = f"{percent(row['before'])} to {percent(row['after'])}"
        detail = f"It falls from {fall} on {plural(row['cases'], 'case')}: {examples}."
        yield Check(f"{row['tool']} does not collapse", "failed", detail)
    if seen.empty and len(worst):
        detail = f"The failed requests could hide one of {', '.join(worst['tool'][:10])}."
        yield Check("No tool collapses", "unjudged", detail)
    elif seen.empty:
        yield Check("No tool collapses", "passed", "None loses half of its cases and at least 3.")


def _accurate(result: "Comparison", label: str, least: float) -> Check:
    name = f"Accuracy is at least {100 * least:g}%"
    correct = result.trials["correct"][result.trials["variant"] == label]
    low, high = (correct.fillna(hoped).sum() / len(correct) for hoped in (False, True))
    detail = f"Right in {correct.sum():,} of {plural(len(correct), 'trial')} ({percent(low, 1)})."
    if low < least <= high:
        return Check(name, "unjudged", f"{detail} The failed requests could make up the rest.")
    return Check(name, "failed" if high < least else "passed", detail)
