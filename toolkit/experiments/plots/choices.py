"""The plots of one choice: each tool's share, and what each sentence adds to it."""

from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from toolkit.experiments.cases import NO_TOOL, OTHER_CHOICE
from toolkit.experiments.plots.figures import (
    BLACK,
    BLUE,
    GREY,
    Figure,
    finish,
    fit,
    new_figure,
    rows,
    values,
)
from toolkit.experiments.rounding import percent, signed
from toolkit.util.language import tr

if TYPE_CHECKING:
    from toolkit.experiments.why import Probabilities, SentenceEffects


_MOST_ROWS = 15


def plot_probabilities(finding: "Probabilities") -> Figure:
    tools = finding.table.drop([NO_TOOL, OTHER_CHOICE])
    table = finding.table.loc[[*tools["share"].nlargest(_MOST_ROWS).index, NO_TOOL, OTHER_CHOICE]]
    figure = new_figure(7.5, 1.5 + 0.36 * len(table))
    axes = figure.subplots()
    label = _bars(axes, table, "share", [BLUE] * (len(table) - 2) + [GREY] * 2)
    rows(axes, table.index, label, tr("Choice"))
    values(axes, [percent(share, 1) for share in table["share"]])
    axes.set_title(f"“{fit(finding.query, 60)}”", loc="left", fontsize=10)
    cut = tr(
        " The likeliest {most_rows} of {number} tools.", most_rows=_MOST_ROWS, number=len(tools)
    ) * (len(tools) > _MOST_ROWS)
    return finish(figure, finding.verdict, finding.method + cut)


def plot_sentences(finding: "SentenceEffects") -> Figure:
    table = finding.table.loc[sorted(finding.table["effect"].abs().nlargest(_MOST_ROWS).index)]
    figure = new_figure(8.5, 1.8 + 0.5 * len(table))
    axes = figure.subplots()
    label = _bars(axes, table, "without", [BLUE] * len(table))
    axes.axvline(finding.share, color=BLACK, linestyle="--", clip_on=False)
    rows(
        axes,
        table["sentence"],
        tr("{label} of {tool}", label=label, tool=fit(finding.tool, 30, 1)),
        tr("Left out"),
        width=40,
    )
    values(axes, [tr("{number} points", number=signed(-effect)) for effect in table["effect"]])
    axes.set_title(f"“{fit(finding.query, 46)}”", loc="left", fontsize=10)
    cut = tr(" The strongest {most_rows} sentences.", most_rows=_MOST_ROWS) * (
        len(table) < len(finding.table)
    )
    footnote = tr(
        "{method} The dashed line is the whole description.{cut}", method=finding.method, cut=cut
    )
    return finish(figure, finding.verdict, footnote)


def _bars(axes: Axes, table: pd.DataFrame, column: str, colours: list[str]) -> str:
    """Draw shares, with intervals if they were counted, and say which kind they are."""
    counted = "ci_low" in table
    spans: Any = None
    if counted:
        spans = [table[column] - table["ci_low"], table["ci_high"] - table[column]]
    axes.barh(range(len(table)), table[column], 0.6, color=colours, xerr=spans, ecolor=BLACK)
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return tr("Frequency (95% interval)") if counted else tr("Probability")
