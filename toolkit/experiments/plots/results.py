"""The plots of a Comparison. Each has the finding as its title."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from toolkit.experiments.cases import NO_TOOL
from toolkit.experiments.decisions import MARGIN
from toolkit.experiments.errors import ExperimentError
from toolkit.experiments.judging import OUTCOMES, RIGHT
from toolkit.experiments.plots import figures
from toolkit.experiments.plots.figures import (
    BLUE,
    GREY,
    RED,
    Figure,
    finish,
    fit,
    fit_each,
    new_figure,
    rows,
    values,
)
from toolkit.experiments.rounding import p_text, percent, signed
from toolkit.experiments.statistics import wilson
from toolkit.util.language import counted, tr, translatable

if TYPE_CHECKING:
    from toolkit.experiments.comparison import Comparison


# More than this cannot be read, so the plot keeps what matters most and says so.
_MOST_TOOLS, _MOST_PANELS = 15, 4
_COLOURS = (
    BLUE,
    figures.ORANGE,
    figures.PINK,
    figures.SKY,
    RED,
    figures.YELLOW,
    figures.BLACK,
    figures.GREEN,
    GREY,
)
_OPEN_DOT = translatable("an open dot is not shown to be better or worse")
_DECIDED = {"better": BLUE, "worse": RED}
_HATCHES = ("", "", "xx", "..", "//", "\\\\", "||", "oo", "++")


def plot(result: "Comparison", kind: str) -> Figure:
    kinds = {
        "accuracy": _sweep if result.sweep else _accuracy,
        "differences": _differences,
        "confusion": _confusion,
        "tools": _tools,
        "outcomes": _outcomes,
    }
    if kind not in kinds:
        raise ExperimentError(f"There is no plot {kind!r}. Use one of: {', '.join(kinds)}.")
    return kinds[kind](result)


def _about(result: "Comparison", *more: str) -> str:
    sources = {"replayed", "scripted"} & set(result.trials["source"]) - {result.model_name}
    marks = list(map(tr, sorted(sources)))
    model = result.model_name + (f" ({', '.join(marks)})" if marks else "")
    failed = result.summary["errors"].sum()
    failures = (
        tr("{requests} left out", requests=counted(failed, "failed request")) if failed else ""
    )
    return "; ".join(filter(None, [model, counted(len(result.cases), "case"), failures, *more]))


def _interval(axes: Axes, row: float, middle: float, low: float, high: float, **style: Any) -> None:
    axes.plot([low, high], [row, row], color=style["color"], linewidth=2, clip_on=False)
    axes.plot(middle, row, markersize=8, clip_on=False, linestyle="", **{"marker": "o", **style})


def _style(decision: str) -> dict[str, Any]:
    colour = _DECIDED.get(decision, GREY)
    is_open = decision in ("same", "unsure")
    return {"color": colour, "markerfacecolor": "white" if is_open else colour}


def _percentages(summary: pd.DataFrame) -> list[str]:
    return [
        tr(
            "{accuracy} ({ci_low} to {ci_high})",
            accuracy=percent(row["accuracy"]),
            ci_low=percent(row["ci_low"]),
            ci_high=percent(row["ci_high"]),
        )
        + (f"\n{counted(row['errors'], 'failed request')}" if row["errors"] else "")
        if row["n"]
        else tr("no answers")
        for _, row in summary.iterrows()
    ]


def _accuracy(result: "Comparison") -> Figure:
    summary = result.summary
    figure = new_figure(7.5, 1.5 + 0.5 * len(summary))
    axes = figure.subplots()
    for place, (_, row) in enumerate(summary.iterrows()):
        style = _style(row["decision"]) if len(summary) > 1 else {"color": BLUE}
        _interval(axes, place, row["accuracy"], row["ci_low"], row["ci_high"], **style)
    rows(axes, summary.index, tr("Accuracy, with 95% interval"), tr("Variant"))
    values(axes, _percentages(summary))
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return finish(figure, result.verdict, _about(result, tr(_OPEN_DOT) * (len(summary) > 1)))


def _sweep(result: "Comparison") -> Figure:
    summary = result.summary
    figure = new_figure(max(7.5, min(0.9 * len(summary), 16)), 4)
    axes = figure.subplots()
    places, accuracy = range(len(summary)), summary["accuracy"]
    spans = [accuracy - summary["ci_low"], summary["ci_high"] - accuracy]
    axes.errorbar(places, accuracy, spans, color=GREY, capsize=4, clip_on=False)
    for place, (share, decision) in enumerate(zip(accuracy, summary["decision"], strict=True)):
        axes.plot(place, share, "o", markersize=8, clip_on=False, **_style(decision))
    labels = fit_each(summary.index, 12 if len(summary) < 8 else 9)
    axes.set_xticks(places, labels, rotation=90 * (len(summary) > 18))
    axes.set(xlim=(-0.5, len(summary) - 0.5), ylim=(0, 1), xlabel=tr(str(result.sweep)))
    axes.set_ylabel(tr("Accuracy, with 95% interval"))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", color="#e5e5e5")
    axes.spines[["top", "right"]].set_visible(False)
    return finish(figure, result.verdict, _about(result, tr(_OPEN_DOT)))


def _differences(result: "Comparison") -> Figure:
    gaps = result.evidence.gaps
    if not gaps:
        raise ExperimentError("Differences need at least two variants. Use compare, not evaluate.")
    figure = new_figure(7.5, 1.7 + 0.5 * len(gaps))
    axes = figure.subplots()
    texts = []
    for place, (label, gap) in enumerate(gaps.items()):
        decision = result.evidence.decisions[label]
        _interval(axes, place, *(100 * end for end in gap[1:4]), **_style(decision))
        reason = f"{signed(gap.estimate)}, {p_text(gap.p_value)}" if gap.cases else ""
        if label in result.unjudged:
            reason = tr("requests failed")
        elif label in result.evidence.disputed:
            reason = tr("accuracy disagrees")
        texts.append(tr(decision) + tr(": ") + reason)
    axes.axvline(0, color=figures.BLACK, linewidth=1)
    axes.axvspan(-100 * MARGIN, 100 * MARGIN, color="#eeeeee", zorder=0)
    reach = 110 * np.nanmax([0.05, *(abs(end) for gap in gaps.values() for end in gap[2:4])])
    axes.set_xlim(-reach, reach)
    above = tr(
        "Points of {measure} above '{baseline}'",
        measure=tr(result.measure),
        baseline=fit(result.baseline, 24, 1),
    )
    rows(axes, gaps, tr("{above}, with 95% interval", above=above), tr("Variant"))
    values(axes, texts)
    band = tr("a gap in the grey band is too small to matter")
    return finish(figure, result.verdict, _about(result, tr(_OPEN_DOT), band))


def _compared(result: "Comparison") -> tuple[list[str], str]:
    """Give the baseline, the best and the latest variants, with a remark if any is left out."""
    baseline, *others = result.variants
    kept = list(dict.fromkeys([baseline, result.best, *reversed(others)]))[:_MOST_PANELS]
    shown = [label for label in result.variants if label in kept]
    return shown, tr("{number} of {total} variants", number=len(shown), total=len(others) + 1) * (
        len(others) >= _MOST_PANELS
    )


def _confusion(result: "Comparison") -> Figure:
    labels, remark = _compared(result)
    tables = {label: result.confusion(label) for label in labels}
    total: Any = sum(tables.values())
    mistakes = total.mask(total.index.to_numpy()[:, None] == total.columns.to_numpy(), 0)
    kept_rows = mistakes.sum(axis=1).nlargest(_MOST_TOOLS).index
    chosen = mistakes.loc[kept_rows].sum().drop(kept_rows).nlargest(5).index
    kept = total.loc[total.index.isin(kept_rows), total.columns.isin([*kept_rows, *chosen])]
    height, width = kept.shape
    across = 1 if width > 12 else min(len(labels), 2)
    down = math.ceil(len(labels) / across)
    figure = new_figure(
        max(7.5, 2 + across * (0.3 + 0.4 * width)), 1 + down * (1.3 + 0.34 * height)
    )
    grid = figure.subplots(down, across, squeeze=False)
    for place, axes in enumerate(grid.flat):
        if place < len(labels):
            table = tables[labels[place]]
            _matrix(
                axes, table.loc[kept.index, kept.columns], table.sum(axis=1), place % across == 0
            )
            axes.set_title(fit_each(labels, 32, 1)[place], fontsize=10)
        else:
            axes.remove()
    cut = tr("only the tools with the most mistakes are shown") * (kept.shape != total.shape)
    about = _about(result, tr("outlined cells are the right tool"), remark, cut)
    title = _worst_confusion(labels[-1], tables[labels[-1]])
    return finish(figure, result.verdict if labels[-1] in result.unjudged else title, about)


def _matrix(axes: Axes, table: pd.DataFrame, totals: "pd.Series[int]", label_rows: bool) -> None:
    shares = table.div(totals[table.index].clip(lower=1), axis=0).to_numpy()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), number in np.ndenumerate(table.to_numpy()):
        colour = "white" if shares[row, column] > 0.55 else figures.BLACK
        if number:
            axes.text(column, row, str(number), ha="center", va="center", color=colour, fontsize=9)
        if table.index[row] == table.columns[column]:
            corners = column + np.array([-1, 1, 1, -1]) / 2, row + np.array([-1, -1, 1, 1]) / 2
            axes.fill(*corners, fill=False, edgecolor=figures.BLACK, linewidth=1)
    across = fit_each(table.columns, 20, 1)
    down = [name * label_rows for name in fit_each(table.index, 20, 1)]
    axes.set_xticks(range(len(across)), across, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(down)), down)
    axes.set(xlabel=tr("Chosen"), ylabel=tr("Expected") * label_rows)
    axes.tick_params(length=0, labelsize=9, pad=5)


def _worst_confusion(label: str, table: pd.DataFrame) -> str:
    counts = table.to_numpy() * (table.index.to_numpy()[:, None] != table.columns.to_numpy())
    if not counts.any():
        return tr("{label!r} confuses no tools.", label=label)
    row, column = np.unravel_index(counts.argmax(), counts.shape)
    return tr(
        "The commonest mistake of {label!r} is {chosen} in place of {expected} ({times}).",
        label=label,
        chosen=table.columns[int(column)],
        expected=table.index[int(row)],
        times=counted(counts.max(), "time"),
    )


def _tools(result: "Comparison") -> Figure:
    labels, remark = _compared(result)
    table: Any = result.per_tool[labels]
    expected = result.cases["expected"].fillna(NO_TOOL)
    sizes: Any = result.scores.groupby(expected).count()
    pairs: Any = (result.scores[labels[-1]] - result.scores[labels[0]]).groupby(expected)
    change = pairs.mean().reindex(table.index).fillna(0).round(12)
    interest = change.abs() if len(labels) > 1 else 1 - table[labels[0]].fillna(1)
    fallen = result.collapses["tool"][result.collapses["variant"] == labels[-1]].tolist()
    interest += interest.index.isin(fallen)
    table = table[table.index.isin(interest.nlargest(_MOST_TOOLS).index)]
    figure = new_figure(7.5, 1.8 + max(0.42, 0.2 * len(labels)) * len(table))
    axes = figure.subplots()
    colours = [GREY, BLUE, figures.ORANGE, figures.GREEN][len(labels) == 1 :]
    for place, (label, colour, marker) in enumerate(zip(labels, colours, "osD^", strict=False)):
        offset = (place - (len(labels) - 1) / 2) * 0.7 / len(labels)
        for row, (name, share) in enumerate(table[label].items()):
            limits = wilson(share, sizes[label][name])
            _interval(axes, row + offset, share, *limits, color=colour, marker=marker)
    keys = axes.lines[1 :: 2 * len(table)]
    # The space keeps matplotlib from hiding a label that starts with an underscore.
    names = [f" {label}" for label in fit_each(labels, 18, 1)]
    figure.legend(keys, names, loc="outside right center", frameon=False)
    rows(axes, table.index, tr("Accuracy, with 95% interval"), tr("Expected tool"))
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    top = fallen[0] if fallen else interest.idxmax()
    if len(labels) == 1:
        title = tr(
            "The weakest is {top}, right on {accuracy} of its cases.",
            top=top,
            accuracy=percent(1 - interest[top]),
        )
    elif labels[-1] in result.unjudged:
        title = result.verdict
    elif change[top]:
        verb = (
            tr("collapses")
            if fallen
            else tr("gains the most")
            if change[top] > 0
            else tr("loses the most")
        )
        values(axes, [signed(change[name]) for name in table.index])
        title = tr(
            "From {first!r} to {last!r}, {top} {verb}: {change} points on {cases}.",
            first=labels[0],
            last=labels[-1],
            top=top,
            verb=verb,
            change=signed(change[top]),
            cases=counted(pairs.count()[top], "case"),
        )
    else:
        title = tr(
            "No tool's accuracy changes from {first!r} to {last!r}.",
            first=labels[0],
            last=labels[-1],
        )
    cut = tr("{number} of {total} tools", number=len(table), total=len(change)) * (
        len(table) < len(change)
    )
    return finish(figure, title, _about(result, remark, cut))


def _outcomes(result: "Comparison") -> Figure:
    table = result.outcomes
    figure = new_figure(7.5, 1.9 + 0.5 * len(table))
    axes = figure.subplots()
    starts = table.cumsum(axis=1) - table
    for outcome, colour, hatch in zip(OUTCOMES, _COLOURS, _HATCHES, strict=True):
        if table[outcome].any():
            style: dict[str, Any] = {"color": colour, "hatch": hatch, "edgecolor": "white"}
            axes.barh(
                range(len(table)), table[outcome], 0.6, starts[outcome], label=tr(outcome), **style
            )
    rows(axes, table.index, tr("Trials"), tr("Variant"))
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    figure.legend(loc="outside right center", frameon=False)
    faults = table.iloc[-1].drop(RIGHT)
    title = tr("Every trial of {variant!r} is right.", variant=table.index[-1])
    if faults.any():
        title = tr(
            "The commonest fault of {variant!r} is {fault}: {number:,} of {trials}.",
            variant=table.index[-1],
            fault=tr(str(faults.idxmax())),
            number=faults.max(),
            trials=counted(table.iloc[-1].sum(), "trial"),
        )
    return finish(figure, title, _about(result))
