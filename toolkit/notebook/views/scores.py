"""A comparison: the verdict, each variant's accuracy and interval, and the cases that flipped."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from toolkit.experiments.comparison import Comparison
from toolkit.experiments.edits import tokens_added
from toolkit.experiments.rounding import p_text, percent, signed
from toolkit.experiments.verdict import MOST_COLLAPSES
from toolkit.notebook.views.markup import (
    bar,
    chip,
    code,
    difference,
    div,
    fold,
    frame,
    heading,
    small,
    source_chip,
    table,
    text,
)
from toolkit.util.language import counted, tr, translatable

MOST_FLIPS = MOST_EDITS = 40
_BADGES = {
    "baseline": (translatable("baseline"), ""),
    "better": (translatable("▲ better"), "good"),
    "worse": (translatable("▼ worse"), "bad"),
    "same": (translatable("same"), ""),
    "unsure": (translatable("unsure"), ""),
}
_MORE: dict[str, tuple[str, Callable[[Any], str]]] = {
    "valid": (translatable("Valid calls"), percent),
    "prompt_tokens": (translatable("Prompt tokens"), "{:,}".format),
}


def scores_html(result: Comparison, unfolded: str | None = None, title: str = "") -> str:
    sources = sorted(set(result.trials["source"].dropna()) - {""})
    model = "" if sources == ["scripted"] else small(text(result.model_name))
    is_compared = len(result.summary) > 1
    by_chance = result.measure == "chance"
    headers = [tr("Variant"), tr("Accuracy"), tr("95% interval"), *[tr("Chance")] * by_chance]
    headers += [tr(header) for name, (header, _) in _MORE.items() if name in result.summary]
    change = tr("Change in chance, in points") if by_chance else tr("Change in accuracy, in points")
    headers += [change] * is_compared
    chance = tr(
        "Chance is the probability that the model gave to the right choice, averaged over the "
        "cases."
    )
    return frame(
        text(result.verdict, 2000),
        table(headers, (row[: len(headers)] for row in _score_rows(result)))
        + small(chance * by_chance),
        "" if result.search is None else edits_html(result, next(reversed(result.variants))),
        _flips(result, unfolded),
        "".join(div(small(f"ⓘ {text(note, 1000)}")) for note in result.notes),
        head=heading(
            title or (tr("Comparison") if is_compared else tr("Evaluation")),
            *map(source_chip, sources),
            model,
            right=small(counted(len(result.cases), "case")),
        ),
    )


def badge(decision: str) -> str:
    words, tone = _BADGES[decision]
    return chip(tr(words).replace(" ", "&nbsp;"), tone)


def edits_html(result: Comparison, label: str) -> str:
    """Show what a variant changes from the baseline, and what each change costs."""
    edits = result.edits[result.edits["variant"] == label]
    rows = [
        [
            code(row["tool"] or "")
            + div(small(text(row["part"]))) * (row["part"] != "description"),
            difference(row["before"] or "", row["after"] or ""),
            f"{row['tokens']:+,}",
        ]
        for row in edits.head(MOST_EDITS).to_dict("records")
    ]
    rest = tr("The rest are in {table}.", table=code(".edits")) * (len(edits) > MOST_EDITS)
    # The rows are estimates. Where the model counts its tokens, the total need not be.
    counts = result.summary.reindex(columns=["prompt_tokens"])["prompt_tokens"]
    added = counts[label] - counts[result.baseline]
    cost = tokens_added(int(added if pd.notna(added) else edits["tokens"].sum()))
    total = tr("In all, about {cost}.", cost=cost)
    headers = [tr("Tool"), tr("Edit"), tr("Tokens, roughly")]
    return table(headers, rows) + small(f"{total} {rest}".strip()) if rows else ""


def _score_rows(result: Comparison) -> Iterator[list[str]]:
    for label, row in result.summary.iterrows():
        name = f"<b>{text(label, 80)}</b>"
        fallen = result.collapses["tool"][result.collapses["variant"] == label]
        marks = [tr("{tool} collapses", tool=text(tool, 60)) for tool in fallen[:MOST_COLLAPSES]]
        marks += [counted(int(row["errors"]), "failed request")] if row["errors"] else []
        warnings = "".join(f" {chip(mark, 'bad')}" for mark in marks)
        if math.isnan(row["accuracy"]):
            yield [name, tr("not measured") + warnings, *[""] * 5]
            continue
        known = row.notna()
        interval = tr("{low} to {high}", low=percent(row["ci_low"]), high=percent(row["ci_high"]))
        yield [
            name,
            f"<b>{percent(row['accuracy'])}</b>{warnings}",
            small(interval) + bar(row["ci_low"], row["ci_high"], row["accuracy"]),
            *([percent(row["chance"])] if "chance" in row else []),
            *(
                form(row[key]) if known[key] else ""
                for key, (_, form) in _MORE.items()
                if key in row
            ),
            _change(result, str(label), row["decision"]),
        ]


def _change(result: Comparison, label: str, decision: str) -> str:
    if decision == "baseline":
        return small(tr("baseline"))
    if label in result.unjudged:
        return f"{badge(decision)} {small(tr('requests failed'))}"
    gap = result.evidence.gaps[label]
    change, low, high = (signed(each) if each else "0" for each in gap[1:4])
    facts = tr("{low} to {high}", low=low, high=high), text(p_text(gap.p_value, 3))
    details = ", ".join(fact.replace(" ", "&nbsp;") for fact in facts)
    dispute = tr(", but accuracy disagrees") * (label in result.evidence.disputed)
    return f"{badge(decision)} <b>{change}</b> {small(details + dispute)}"


def _flips(result: Comparison, unfolded: str | None) -> str:
    """One fold a variant. Broken cases come first, as they are the ones that get overlooked."""
    folds = []
    marks = {"fixed": chip(tr("✓ fixed"), "good"), "broke": chip(tr("✗ broke"), "bad")}
    for label, flips in result.flips.groupby("variant", sort=False, observed=True):
        fixed = int((flips["change"] == "fixed").sum())
        rows = [
            [
                marks[str(flip.change)],
                text(flip.query, 150),
                f"{code(flip.before, 80)} → {code(flip.after, 80)}",
            ]
            for flip in flips.sort_values("change", kind="stable").head(MOST_FLIPS).itertuples()
        ]
        rest = tr("The rest are in {table}.", table=code(".flips")) * (len(flips) > MOST_FLIPS)
        summary = tr(
            "{variant} fixed {cases} and broke {number}",
            variant=f"<b>{text(label, 80)}</b>",
            cases=counted(fixed, "case"),
            number=f"{len(flips) - fixed:,}",
        )
        headers = ["", tr("Query"), tr("Baseline's choice → this one's")]
        content = table(headers, rows) + div(small(rest))
        folds.append(fold(summary, content, is_open=label == unfolded))
    return "".join(folds)
