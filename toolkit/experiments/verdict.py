"""Says what a comparison decided, and by which measure, in plain words."""

import math
from typing import TYPE_CHECKING

from toolkit.experiments.cases import NO_TOOL
from toolkit.experiments.decisions import MARGIN, SMALL_GAP
from toolkit.experiments.rounding import MOST_COLLAPSES, p_text, percent, points, signed
from toolkit.experiments.statistics import ALPHA, cases_needed, cases_needed_by_chance
from toolkit.util.text import plural

if TYPE_CHECKING:
    from toolkit.experiments.comparison import Comparison


def verdict(result: "Comparison") -> str:
    return " ".join(filter(None, [f"{_finding(result)}.", _collapses(result)]))


def _finding(result: "Comparison") -> str:
    baseline, unjudged, gaps = result.baseline, result.unjudged, result.evidence.gaps
    if not gaps:
        row = result.summary.iloc[0]
        failures = f", but {_failures(result, [baseline])}" if result.evidence.often_failed else ""
        return (
            f"The model is right on {percent(row['accuracy'])} of {plural(row['n'], 'case')} "
            f"(95% interval {percent(row['ci_low'])} to {percent(row['ci_high'])}){failures}"
        )
    failures = _failures(result, [baseline, *unjudged])
    if not any(gap.cases for gap in gaps.values()):
        return f"No case was answered under both {baseline!r} and another variant: {failures}"
    judged = result.summary["decision"].drop([baseline, *unjudged])
    doubt = f"{_listed(unjudged)} cannot be compared with {baseline!r}, because {failures}"
    if judged.empty:
        return doubt
    better, worse, same, unsure = (
        judged.index[judged == decision].tolist()
        for decision in ("better", "worse", "same", "unsure")
    )
    disputed = [label for label in unsure if label in result.evidence.disputed]
    if better or worse:
        label = result.best if better else _furthest(result, worse)
        parts = [_decided(result, label, judged[label])]
        rest = {
            "also better": better,
            "worse" if better else "also worse": worse,
            "the same": same,
            "no clear difference": unsure,
        }
        for kind, labels in rest.items():
            if others := [other for other in labels if other != label]:
                parts.append(f"{kind}: {_listed(others)}")
    elif disputed:
        seen = _seen(result, _furthest(result, disputed))
        parts = [f"{seen}: accuracy and chance disagree, so read the cases in .flips"]
    elif unsure:
        label = _furthest(result, unsure)
        parts = [f"{_seen(result, label)}: {_too_few(result, label)}"]
    elif set(same) <= set(result.copies):
        score = percent(result.summary["accuracy"][baseline])
        parts = [f"{_listed(same)} and {baseline!r} ask the same, and so score the same: {score}"]
    else:
        label = _furthest(result, same)
        which = "every variant that can be judged" if unjudged else "every variant"
        reason = f"{which} is within {points(SMALL_GAP)} of the baseline"
        if gaps[label].p_value < ALPHA:
            reason = f"a gap under {points(MARGIN)} is too small to matter"
        parts = [f"{_seen(result, label)}: {reason}"]
    return "; ".join([*parts, doubt] if unjudged else parts)


def _collapses(result: "Comparison") -> str:
    table = result.collapses
    parts = [
        f"{'the cases that need no tool fall' if row.tool == NO_TOOL else f'{row.tool} falls'} "
        f"from {percent(row.before)} to {percent(row.after)} under {row.variant!r} "  # type: ignore[arg-type]
        f"({plural(row.cases, 'case')})"  # type: ignore[arg-type]
        for row in table.head(MOST_COLLAPSES).itertuples()
    ]
    if (more := len(table) - MOST_COLLAPSES) > 0:
        parts.append(f"and {more:,} more in .collapses")
    return f"Warning: {'; '.join(parts)}." if parts else ""


def _listed(labels: list[str]) -> str:
    return ", ".join(map(repr, labels))


def _failures(result: "Comparison", labels: list[str]) -> str:
    each, errors = len(result.trials) // len(result.variants), result.summary["errors"]
    return " and ".join(
        f"{errors[label]:,} of {plural(each, 'request')} failed under {label!r}"
        for label in labels
        if errors[label]
    )


def _furthest(result: "Comparison", labels: list[str]) -> str:
    return max(labels, key=lambda label: abs(result.evidence.gaps[label].estimate))


def _tests(result: "Comparison") -> int:
    """Count the comparisons that the p-values and intervals are corrected for."""
    return sum(gap.cases > 0 for gap in result.evidence.gaps.values())


def _decided(result: "Comparison", label: str, decision: str) -> str:
    start = f"{label!r} is {decision} than {result.baseline!r}"
    if result.measure == "chance":
        return f"{start}: its accuracy is {_accuracies(result, label)}, {_chance(result, label)}"
    gap = points(result.evidence.gaps[label].estimate)
    return f"{start} by {gap} of accuracy {_evidence(result, label)}"


def _seen(result: "Comparison", label: str) -> str:
    if result.measure == "chance":
        accuracies = f"{_accuracies(result, label)} for {result.baseline!r}"
        return f"The accuracy of {label!r} is {accuracies}, {_chance(result, label)}"
    gap = result.evidence.gaps[label].estimate
    side = f"{points(gap)} {'above' if gap > 0 else 'below'}" if gap else "the same as"
    return f"{label!r} scores {side} {result.baseline!r} in accuracy {_evidence(result, label)}"


def _accuracies(result: "Comparison", label: str) -> str:
    accuracy = result.summary["accuracy"]
    return f"{percent(accuracy[label])} against {percent(accuracy[result.baseline])}"


def _chance(result: "Comparison", label: str) -> str:
    gap = result.evidence.gaps[label].estimate
    side = f"{points(gap)} {'higher' if gap > 0 else 'lower'}" if gap else "the same"
    return f"and its chance of a right choice, which decides, is {side} {_evidence(result, label)}"


def _too_few(result: "Comparison", label: str) -> str:
    gap, tests = result.evidence.gaps[label], _tests(result)
    target = max(abs(gap.estimate), SMALL_GAP)
    if result.measure == "chance":
        needed = cases_needed_by_chance(target, max(gap.mean_square - gap.estimate**2, 0), tests)
    else:
        flips = gap.mean_square if target == abs(gap.estimate) else max(gap.mean_square, target)
        needed = cases_needed(target, flips, tests)
    needed = max(needed, gap.cases + 1)
    step = 10 ** max(0, len(str(needed)) - 2)
    return (
        f"too few cases to tell; about {math.ceil(needed / step) * step:,} are needed to "
        f"show a gap of {points(target)}"
    )


def _evidence(result: "Comparison", label: str) -> str:
    gap = result.evidence.gaps[label]
    correction = ", both after correction" if _tests(result) > 1 else ""
    limits = f"{signed(gap.low)} to {signed(gap.high)}"
    return (
        f"(95% interval {limits}, {p_text(gap.p_value)}{correction}, {plural(gap.cases, 'case')})"
    )
