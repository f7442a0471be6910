"""A comparison: the verdict, each variant's accuracy and interval, and the cases that flipped."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from toolkit.core.tools import BaseTool
from toolkit.experiments.rounding import MOST_COLLAPSES, p_text, percent, signed
from toolkit.notebook.views.card import properties
from toolkit.notebook.views.markup import (
    bar,
    block,
    chip,
    code,
    div,
    fold,
    frame,
    heading,
    small,
    source_chip,
    table,
    text,
)
from toolkit.util.text import plural

if TYPE_CHECKING:
    from toolkit.experiments.comparison import Comparison

MOST_FLIPS = 40
CHANCE = (
    "Chance is the probability that the model gave to the right choice, averaged over the cases."
)
_BADGES = {"better": ("▲ ", "good"), "worse": ("▼ ", "bad")}
_MORE: dict[str, tuple[str, Callable[[Any], str]]] = {
    "valid": ("Valid calls", percent),
    "prompt_tokens": ("Prompt tokens", "{:,}".format),
}


def scores_html(result: "Comparison", unfolded: str | None = None) -> str:
    sources = sorted(set(result.trials["source"].dropna()) - {""})
    model = "" if sources == ["scripted"] else small(text(result.model_name))
    is_compared = len(result.summary) > 1
    by_chance = result.measure == "chance"
    headers = ["Variant", "Accuracy", "95% interval", *["Chance"] * by_chance]
    headers += [title for name, (title, _) in _MORE.items() if name in result.summary]
    headers += [f"Change in {result.measure}, in points"] * is_compared
    return frame(
        text(result.verdict, 2000),
        table(headers, (row[: len(headers)] for row in _score_rows(result)))
        + small(CHANCE * by_chance),
        _flips(result, unfolded),
        "".join(div(small(f"ⓘ {text(note, 1000)}")) for note in result.notes),
        head=heading(
            "Comparison" if is_compared else "Evaluation",
            *map(source_chip, sources),
            model,
            right=small(plural(len(result.cases), "case")),
        ),
    )


def _score_rows(result: "Comparison") -> Iterator[list[str]]:
    for label, row in result.summary.iterrows():
        name = f"<b>{text(label, 80)}</b>"
        fallen = result.collapses["tool"][result.collapses["variant"] == label]
        marks = [f"{text(tool, 60)} collapses" for tool in fallen[:MOST_COLLAPSES]]
        marks += [plural(int(row["errors"]), "failed request")] if row["errors"] else []
        warnings = "".join(f" {chip(mark, 'bad')}" for mark in marks)
        if math.isnan(row["accuracy"]):
            yield [name, f"not measured{warnings}", *[""] * 5]
            continue
        known = row.notna()
        interval = small(f"{percent(row['ci_low'])} to {percent(row['ci_high'])}")
        yield [
            name,
            f"<b>{percent(row['accuracy'])}</b>{warnings}",
            interval + bar(row["ci_low"], row["ci_high"], row["accuracy"]),
            *([percent(row["chance"])] if "chance" in row else []),
            *(
                form(row[key]) if known[key] else ""
                for key, (_, form) in _MORE.items()
                if key in row
            ),
            _change(result, str(label), row["decision"]),
        ]


def _change(result: "Comparison", label: str, decision: str) -> str:
    if decision == "baseline":
        return small("baseline")
    sign, tone = _BADGES.get(decision, ("", ""))
    badge = chip(f"{sign}{decision}".replace(" ", "&nbsp;"), tone)
    if label in result.unjudged:
        return f"{badge} {small('requests failed')}"
    gap = result.evidence.gaps[label]
    change, low, high = (signed(each) if each else "0" for each in gap[1:4])
    p_value = text(p_text(gap.p_value, 3)).replace(" ", "&nbsp;")
    dispute = ", but accuracy disagrees" * (label in result.evidence.disputed)
    return f"{badge} <b>{change}</b> {small(f'{low}&nbsp;to&nbsp;{high}, {p_value}{dispute}')}"


def _flips(result: "Comparison", unfolded: str | None) -> str:
    """One fold a variant. Broken cases come first, as they are the ones that get overlooked."""
    folds = []
    for label, flips in result.flips.groupby("variant", sort=False, observed=True):
        fixed = int((flips["change"] == "fixed").sum())
        rows = [
            [
                chip("✓ fixed", "good") if flip.change == "fixed" else chip("✗ broke", "bad"),
                text(flip.query, 150),
                f"{code(flip.before, 80)} → {code(flip.after, 80)}",
            ]
            for flip in flips.sort_values("change", kind="stable").head(MOST_FLIPS).itertuples()
        ]
        rest = div(small(f"The rest are in {code('.flips')}.")) if len(flips) > MOST_FLIPS else ""
        counts = f"fixed {plural(fixed, 'case')} and broke {len(flips) - fixed:,}"
        summary = f"<b>{text(label, 80)}</b> {counts}"
        folds.append(
            fold(
                summary,
                table(["", "Query", "Baseline's choice → this one's"], rows) + rest,
                is_open=label == unfolded,
            )
        )
    return "".join(folds)


def variant_code(result: "Comparison", label: str) -> str:
    """Write Python that turns the list `tools` into a variant."""
    lines, tools = ["changes = {"], result.named_tools(label)
    if len(tools) != len(result.tools) or not all(
        _is_reworded(original, tools.get(original.name)) for original in result.tools
    ):
        comment = "# This variant changes more than words. `result` is your comparison."
        return f"{comment}\ntools = (result.attempts or result).tools_of({label!r})"
    for original, tool in zip(result.tools, tools.values(), strict=True):
        if keywords := [f"        {key}={value!r}," for key, value in _differences(original, tool)]:
            lines += [f"    {original.name!r}: dict(", *keywords, "    ),"]
    return "\n".join(
        [*lines, "}", "tools = [tool.replace(**changes.get(tool.name, {})) for tool in tools]"]
    )


def variant_html(result: "Comparison", label: str) -> str:
    """Show a variant's code, with what was decided about it."""
    decision = result.evidence.decisions[label]
    words = {"same": "no real difference", "unsure": "not shown to be better"}
    badge = chip(words.get(decision, decision), _BADGES.get(decision, ("", ""))[1])
    title = f"Code for {text(label, 80)}"
    best = small(f"Best so far: {text(result.best, 80)}")
    if (prompt := result.variants[label].system_prompt) is not None:
        source = f"{variant_code(result, label)}\nsystem_prompt = {prompt!r}"
    else:
        source = variant_code(result, label) if result.variants[label] else ""
    if not source:
        body = "These are the tools as they are, so there is nothing to copy."
    else:
        body = div(block(source, 200_000), kind="tk-copy")
        body += small("Click the code to select it, then copy.")
    return frame(body, head=heading(title, badge, right=best))


def _is_reworded(original: BaseTool, tool: BaseTool | None) -> bool:
    """Whether `replace` can make the one from the other."""
    if tool is None:
        return False
    return original.replace(**dict(_differences(original, tool))).schema == tool.schema


def _differences(original: BaseTool, tool: BaseTool) -> Iterator[tuple[str, Any]]:
    for key in ("name", "description"):
        if getattr(original, key) != getattr(tool, key):
            yield key, getattr(tool, key)
    before = dict(properties(original))
    described = {
        name: schema.get("description", "")
        for name, schema in properties(tool)
        if name in before and schema.get("description") != before[name].get("description")
    }
    if described:
        yield "parameter_descriptions", described
