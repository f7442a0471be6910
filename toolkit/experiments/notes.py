"""What to know before trusting a result's verdict."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from toolkit.experiments.cases import DRAFTED
from toolkit.util.language import counted, tr

if TYPE_CHECKING:
    from toolkit.experiments.comparison import Comparison


def notes(result: "Comparison") -> Iterator[str]:
    trials = result.trials
    sources, total = trials["source"].value_counts(), len(trials)
    if sources.get("scripted"):
        yield tr("The answers are scripted: no real model was asked.")
    if replayed := sources.get("replayed"):
        yield tr(
            "Replayed from recordings: {number} of {answers}.",
            number=f"{replayed:,}",
            answers=counted(total, "answer"),
        )
    if authors := drafters(result):
        yield tr(
            "{number} of {cases} were drafted by {model}. A drafted label can be wrong, and real "
            "users write differently: read the cases, and add real ones.",
            number=f"{len(authors):,}",
            cases=counted(len(result.cases), "case"),
            model=", ".join(dict.fromkeys(authors))[:200],
        )
    if failures := trials["error"].dropna().tolist():
        yield tr(
            "{number} of {requests} failed and are not scored. Run again to retry them. The "
            "first: {error}",
            number=f"{len(failures):,}",
            requests=counted(total, "request"),
            error=failures[0][:300],
        )
    if overlooked := ((trials["extra_calls"] > 0) & trials["correct"]).sum():
        yield tr(
            "Replies that count as right by their first call, but make more calls: {number}. See "
            "trials['called'].",
            number=f"{overlooked:,}",
        )
    if names := result.untested:
        rest = tr(" and {number} more (see .untested)", number=f"{len(names) - 10:,}")
        listed = ", ".join(names[:10]) + rest * (len(names) > 10)
        yield tr("No case expects {tools}, so a miss there cannot show.", tools=listed)
    for label, cases in result.quoted.groupby("variant", sort=False)["case"]:
        yield tr(
            "The descriptions of {variant} quote {cases} (see .quoted), which flatters them. "
            "Check on unseen cases, from split_cases.",
            variant=repr(label),
            cases=counted(cases.nunique(), "case"),
        )


def drafters(result: "Comparison") -> list[str]:
    """Give the model's name for each case that came from `draft_cases`."""
    sources = map(str, result.cases.get("source", ()))
    return [source.removeprefix(DRAFTED) for source in sources if source.startswith(DRAFTED)]
