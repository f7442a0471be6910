"""The tables of a result, each worked out from the trials alone."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from toolkit.experiments.cases import NO_TOOL
from toolkit.experiments.judging import FAILED, OUTCOMES, RIGHT
from toolkit.experiments.statistics import Difference, wilson

INVENTED, UNREADABLE = "(invented)", "(unreadable)"


def by_case(trials: pd.DataFrame, values: "pd.Series[Any]", labels: Sequence[str]) -> pd.DataFrame:
    """Give the mean of the trials' values for each case and variant. Repeats become one number."""
    means = values.astype(float).groupby([trials["case"], trials["variant"]]).mean()
    return means.unstack().reindex(columns=list(labels))


def changes(scores: pd.DataFrame) -> dict[str, "pd.Series[float]"]:
    """Give each variant's change from the baseline, in the cases that both answered."""
    baseline, *others = scores.columns
    return {label: (scores[label] - scores[baseline]).dropna() for label in others}


def summary(
    trials: pd.DataFrame, scores: pd.DataFrame, gaps: Mapping[str, Difference]
) -> pd.DataFrame:
    errors = trials.loc[trials["outcome"] == FAILED, "variant"].value_counts()
    rows = []
    for label in scores.columns:
        cases, accuracy = int(scores[label].count()), scores[label].mean()
        gap = gaps[label][1:5] if label in gaps else [math.nan] * 4
        rows.append((cases, accuracy, *wilson(accuracy, cases), *gap, errors.get(label, 0)))
    names = [
        "n",
        "accuracy",
        "ci_low",
        "ci_high",
        "diff",
        "diff_low",
        "diff_high",
        "p_value",
        "errors",
    ]
    return pd.DataFrame(rows, pd.Index(scores.columns, name="variant"), names)


def call_summary(trials: pd.DataFrame) -> pd.DataFrame:
    """Give the share of valid calls, the extra calls and the mean prompt, where they are known."""
    groups = trials.groupby("variant")
    sums = groups[["valid_calls", "invalid_calls", "extra_calls"]].sum(min_count=1)
    valid, invalid = sums["valid_calls"].astype(float), sums["invalid_calls"].astype(float)
    columns = {
        "valid": valid / (valid + invalid),
        "extra_calls": sums["extra_calls"],
        "prompt_tokens": groups["input_tokens"].mean().round().astype("Int64"),
    }
    return pd.DataFrame(columns).dropna(axis=1, how="all")


def chance_summary(chances: pd.DataFrame, gaps: Mapping[str, Difference]) -> pd.DataFrame:
    names = ["chance_diff", "chance_low", "chance_high", "chance_p"]
    table = pd.DataFrame([gap[1:5] for gap in gaps.values()], list(gaps), names, float)
    return chances.mean().to_frame("chance").join(table)


def labelled(trials: pd.DataFrame) -> pd.DataFrame:
    """Give the answered trials with `wanted` and `got`: their confusion row and column."""
    answered = trials[trials["outcome"] != FAILED]
    wanted = answered["expected"].where(answered["expected"].notna(), NO_TOOL)
    got = answered["chosen"].where(answered["chosen"].notna(), NO_TOOL)
    got = got.mask(answered["outcome"] == "invented tool", INVENTED)
    got = got.mask(answered["outcome"] == "unreadable", UNREADABLE)
    # Any accepted tool, and needed calls in any order, belong on the diagonal.
    got = got.mask(answered["outcome"].isin([RIGHT, "bad arguments"]), wanted)
    return answered.assign(wanted=wanted, got=got)


def in_order(labels: Any, tool_names: Sequence[str]) -> list[str]:
    """Sort labels as the tools are listed, with those that are not tools last."""
    rank = {name: place for place, name in enumerate(tool_names)}
    rank |= {
        name: len(rank) + place for place, name in enumerate((NO_TOOL, INVENTED, UNREADABLE), 1)
    }
    return sorted(set(labels), key=lambda label: (rank.get(label, len(tool_names)), label))


def confusion(answered: pd.DataFrame, variant: str, tool_names: Sequence[str]) -> pd.DataFrame:
    """Count expected against chosen. Every variant gets the same rows and columns."""
    rows = in_order(answered["wanted"], tool_names)
    columns = in_order([*rows, *answered["got"].unique()], tool_names)
    own = answered[answered["variant"] == variant]
    table = own.groupby(["wanted", "got"]).size().unstack(fill_value=0)
    table = table.reindex(index=rows, columns=columns, fill_value=0).astype(int)
    return table.rename_axis(index="expected", columns="chosen")


def outcomes(trials: pd.DataFrame, labels: Sequence[str]) -> pd.DataFrame:
    table = trials.groupby(["variant", "outcome"]).size().unstack(fill_value=0)
    return table.reindex(index=list(labels), columns=list(OUTCOMES), fill_value=0)


def per_tool(cases: pd.DataFrame, scores: pd.DataFrame, tool_names: Sequence[str]) -> pd.DataFrame:
    wanted = cases["expected"].where(cases["expected"].notna(), NO_TOOL)
    return scores.groupby(wanted).mean().reindex(in_order(wanted, tool_names))


def collapses(cases: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """List the tools that lose half of their cases and at least three, or all of their two."""
    wanted, rows = cases["expected"].where(cases["expected"].notna(), NO_TOOL), []
    baseline, *others = scores.columns
    for label in others:
        groups = scores[[baseline, label]].dropna().groupby(wanted)
        means, counts = groups.mean(), groups.size()
        fall = (means[baseline] - means[label]).round(9)
        is_steep = (fall >= 0.5) & ((fall * counts).round(6) >= 3) | (fall == 1) & (counts == 2)
        rows += [(label, name, counts[name], *means.loc[name]) for name in means.index[is_steep]]
    table = pd.DataFrame(rows, columns=["variant", "tool", "cases", "before", "after"])
    gained = (table["after"] - table["before"]) * table["cases"]
    return table.loc[gained.sort_values(kind="stable").index].reset_index(drop=True)


def flips(answered: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """List the cases that a variant gets right more often, or less often, than the baseline."""
    baseline, *others = scores.columns
    changes = scores[others].sub(scores[baseline], axis=0).fillna(0)
    flipped = answered[answered["case"].isin(changes.index[changes.ne(0).any(axis=1)])]
    # With repeats, show a right answer on the better side and a wrong one on the worse side.
    examples = {
        (trial["variant"], trial["case"], trial["outcome"] == RIGHT): trial
        for trial in flipped[["variant", "case", "query", "expected", "chosen", "outcome"]].to_dict(
            "records"
        )
    }
    rows = []
    for label in others:
        for case, change in changes[label][changes[label] != 0].items():
            before, after = examples[baseline, case, change < 0], examples[label, case, change > 0]
            about = label, case, after["query"], after["expected"]
            rows.append(
                (*about, _choice(before), _choice(after), "fixed" if change > 0 else "broke")
            )
    names = ["variant", "case", "query", "expected", "before", "after", "change"]
    return pd.DataFrame(rows, columns=names, dtype=object).astype({"case": "int64"})


def _choice(trial: Mapping[Any, Any]) -> str:
    if trial["outcome"] in ("invented tool", "bad arguments", "wrong order", "unreadable"):
        return f"{trial['chosen'] or ''} ({trial['outcome']})".strip()
    return str(trial["chosen"] or NO_TOOL)
