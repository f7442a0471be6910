"""Says what a comparison decided, and by which measure, in plain words."""

import math
from typing import TYPE_CHECKING

from toolkit.experiments.cases import NO_TOOL
from toolkit.experiments.decisions import MARGIN, SMALL_GAP
from toolkit.experiments.rounding import p_text, percent, points, signed
from toolkit.experiments.statistics import ALPHA, cases_needed, cases_needed_by_chance
from toolkit.util.language import counted, sentences_joined, tr

if TYPE_CHECKING:
    from toolkit.experiments.comparison import Comparison

# A verdict and its view name this many collapsed tools, and count the rest.
MOST_COLLAPSES = 3
# The variants of `improve`.
CURRENT, IMPROVED = "current", "improved"


def verdict(result: "Comparison") -> str:
    return sentences_joined([_advice(result), _finding(result) + tr("."), _collapses(result)])


def _advice(result: "Comparison") -> str:
    """Say what to do with the edits of `improve`."""
    if result.search is None or list(result.variants) != [CURRENT, IMPROVED]:
        return ""
    decision = result.evidence.decisions[IMPROVED]
    if result.edits.empty or decision in ("same", "worse"):
        return tr("Nothing better was found; keep yours.")
    if decision == "better":
        return tr("The edits hold on the held-out cases.")
    return tr("The edits are not proven; keep yours until more cases decide.")


def _finding(result: "Comparison") -> str:
    baseline, unjudged, gaps = result.baseline, result.unjudged, result.evidence.gaps
    if not gaps or (result.search is not None and result.edits.empty):
        return _score(result)
    failures = _failures(result, [baseline, *unjudged])
    if not any(gap.cases for gap in gaps.values()):
        return tr(
            "No case was answered under both {baseline} and another variant: {failures}",
            baseline=repr(baseline),
            failures=failures,
        )
    judged = result.summary["decision"].drop([baseline, *unjudged])
    doubt = tr(
        "{variants} cannot be compared with {baseline}, because {failures}",
        variants=_listed(unjudged),
        baseline=repr(baseline),
        failures=failures,
    )
    if judged.empty:
        return doubt
    better, worse, same, unsure = (
        judged.index[judged == decision].tolist()
        for decision in ("better", "worse", "same", "unsure")
    )
    disputed = [label for label in unsure if label in result.evidence.disputed]
    if better or worse:
        label = result.best if better else _furthest(result, worse)
        parts = [_decided(result, label, is_better=bool(better))]
        rest = {
            tr("also better"): better,
            tr("worse") if better else tr("also worse"): worse,
            tr("the same"): same,
            tr("no clear difference"): unsure,
        }
        for kind, labels in rest.items():
            if others := [other for other in labels if other != label]:
                parts.append(kind + tr(": ") + _listed(others))
    elif disputed:
        reason = tr("accuracy and chance disagree, so read the cases in .flips")
        parts = [_seen(result, _furthest(result, disputed), reason)]
    elif unsure:
        label = _furthest(result, unsure)
        parts = [_seen(result, label, _too_few(result, label))]
    else:
        parts = [_the_same(result, same)]
    return tr("; ").join([*parts, doubt] if unjudged else parts)


def _score(result: "Comparison") -> str:
    row = result.summary.iloc[0]
    score = tr(
        "The model is right on {accuracy} of {cases} (95% interval {low} to {high})",
        accuracy=percent(row["accuracy"]),
        cases=counted(row["n"], "case"),
        low=percent(row["ci_low"]),
        high=percent(row["ci_high"]),
    )
    failures = tr(", but {failures}", failures=_failures(result, [result.baseline]))
    return score + failures * bool(result.evidence.often_failed)


def _the_same(result: "Comparison", same: list[str]) -> str:
    if set(same) <= set(result.copies):
        return tr(
            "{variants} and {baseline} ask the same, and so score the same: {accuracy}",
            variants=_listed(same),
            baseline=repr(result.baseline),
            accuracy=percent(result.summary["accuracy"][result.baseline]),
        )
    label = _furthest(result, same)
    which = tr("every variant that can be judged") if result.unjudged else tr("every variant")
    reason = tr("{which} is within {gap} of the baseline", which=which, gap=points(SMALL_GAP))
    if result.evidence.gaps[label].p_value < ALPHA:
        reason = tr("a gap under {gap} is too small to matter", gap=points(MARGIN))
    return _seen(result, label, reason)


def _collapses(result: "Comparison") -> str:
    parts = [
        tr(
            "{tool_falls} from {before} to {after} under {variant} ({cases})",
            tool_falls=tr("the cases that need no tool fall")
            if row["tool"] == NO_TOOL
            else tr("{tool} falls", tool=row["tool"]),
            before=percent(row["before"]),
            after=percent(row["after"]),
            variant=repr(row["variant"]),
            cases=counted(row["cases"], "case"),
        )
        for row in result.collapses.head(MOST_COLLAPSES).to_dict("records")
    ]
    if (more := len(result.collapses) - MOST_COLLAPSES) > 0:
        parts.append(tr("and {number} more in .collapses", number=f"{more:,}"))
    return tr("Warning: {falls}.", falls=tr("; ").join(parts)) if parts else ""


def _listed(labels: list[str]) -> str:
    return ", ".join(map(repr, labels))


def _failures(result: "Comparison", labels: list[str]) -> str:
    requests = counted(len(result.trials) // len(result.variants), "request")
    errors = result.summary["errors"]
    return tr(" and ").join(
        tr(
            "{number} of {requests} failed under {variant}",
            number=f"{errors[label]:,}",
            requests=requests,
            variant=repr(label),
        )
        for label in labels
        if errors[label]
    )


def _furthest(result: "Comparison", labels: list[str]) -> str:
    return max(labels, key=lambda label: abs(result.evidence.gaps[label].estimate))


def _tests(result: "Comparison") -> int:
    """Count the comparisons that the p-values and intervals are corrected for."""
    return sum(gap.cases > 0 for gap in result.evidence.gaps.values())


def _decided(result: "Comparison", label: str, is_better: bool) -> str:
    facts = _facts(result, label)
    if is_better:
        start = tr("{variant} is better than {baseline}", **facts)
    else:
        start = tr("{variant} is worse than {baseline}", **facts)
    if result.measure == "chance":
        return start + tr(": its accuracy is {after} against {before}, {chance}", **facts)
    return start + tr(" by {gap} of accuracy {evidence}", **facts)


def _seen(result: "Comparison", label: str, reason: str) -> str:
    facts, gap = _facts(result, label), result.evidence.gaps[label].estimate
    if result.measure == "chance":
        seen = tr(
            "The accuracy of {variant} is {after} against {before} for {baseline}, {chance}",
            **facts,
        )
    elif gap > 0:
        seen = tr("{variant} scores {gap} above {baseline} in accuracy {evidence}", **facts)
    elif gap < 0:
        seen = tr("{variant} scores {gap} below {baseline} in accuracy {evidence}", **facts)
    else:
        seen = tr("{variant} scores the same as {baseline} in accuracy {evidence}", **facts)
    return seen + tr(": ") + reason


def _facts(result: "Comparison", label: str) -> dict[str, str]:
    """Give the pieces of the sentences about one variant."""
    gap, accuracy = result.evidence.gaps[label], result.summary["accuracy"]
    evidence = tr(
        "(95% interval {low} to {high}, {p_value}{correction}, {cases})",
        low=signed(gap.low),
        high=signed(gap.high),
        p_value=p_text(gap.p_value),
        correction=tr(", both after correction") * (_tests(result) > 1),
        cases=counted(gap.cases, "case"),
    )
    size = points(gap.estimate)
    side = tr("{gap} higher", gap=size) if gap.estimate > 0 else tr("{gap} lower", gap=size)
    chance = tr(
        "and its chance of a right choice, which decides, is {side} {evidence}",
        side=side if gap.estimate else tr("the same"),
        evidence=evidence,
    )
    return {
        "variant": repr(label),
        "baseline": repr(result.baseline),
        "before": percent(accuracy[result.baseline]),
        "after": percent(accuracy[label]),
        "gap": size,
        "evidence": evidence,
        "chance": chance,
    }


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
    return tr(
        "too few cases to tell; about {number} are needed to show a gap of {gap}",
        number=f"{math.ceil(needed / step) * step:,}",
        gap=points(target),
    )
