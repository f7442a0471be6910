"""In the lab: choose a confusion cell or a case, and see each tool's probability for it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from toolkit.experiments.cases import NO_TOOL, OTHER_CHOICE
from toolkit.experiments.judging import FAILED, RIGHT, names_in
from toolkit.experiments.rounding import percent
from toolkit.notebook.views.markup import bar, chip, code, div, frame, heading, small, table, text
from toolkit.notebook.widgets.parts import Dropdown, label, row
from toolkit.util.text import one_line

if TYPE_CHECKING:
    from toolkit.experiments.comparison import Comparison

MOST_OPTIONS = 300
MOST_SHARES = 10


class Why:
    result: "Comparison"
    variant: str

    def __init__(self, in_background: Callable[[Callable[..., None]], None]) -> None:
        self.in_background = in_background
        self.cell = Dropdown([], self._choose_cell)
        self.case = Dropdown([], self._choose_case)
        self.view = widgets.HTML()
        self.box = widgets.VBox(
            [row(label("<b>Why</b>", "0 0 140px"), self.cell, self.case), self.view]
        )
        self.box.add_class("tk-why")

    def load(self, result: "Comparison", variant: str) -> None:
        self.result, self.variant = result, variant
        counts: Any = result.confusion(variant).stack()
        cells = sorted(
            counts[counts > 0].items(), key=lambda cell: (cell[0][0] == cell[0][1], -cell[1])
        )
        options = [
            (one_line(f"expected {expected}, chose {chosen} ({count})", 200), (expected, chosen))
            for (expected, chosen), count in cells[:MOST_OPTIONS]
        ]
        self.cell.offer([("Any confusion cell", ()), *options], ())
        self._choose_cell()

    def _choose_cell(self) -> None:
        trials = self.result.trials
        if self.cell.value:
            expected, chosen = self.cell.value
            trials = self.result.cell(expected, chosen, self.variant)
        own = trials[trials["variant"] == self.variant].drop_duplicates("case")
        options: list[tuple[str, Any]] = [
            (f"{'✓' if trial.outcome == 'right' else '✗'} {one_line(trial.query)}", trial.case)
            for trial in own.sort_values("correct", kind="stable").head(MOST_OPTIONS).itertuples()
        ]
        # Nothing is asked of the model, which may cost money, until the user chooses.
        first = options[0][1] if self.cell.value else ""
        self.case.offer([("Choose a case to see its probabilities", ""), *options], first)
        self._choose_case()

    def _choose_case(self) -> None:
        self.view.value = ""
        if self.case.value != "":
            self.in_background(self._explain)

    def _explain(self, **control: Any) -> None:
        self.view.value = shares_html(self.result, self.case.value, self.variant, **control)


def shares_html(result: "Comparison", case: Any, variant: str, **control: Any) -> str:
    """Draw the probabilities under a variant beside those under the baseline, and their scores."""
    labels = list(dict.fromkeys([result.baseline, variant]))
    found = {label: result.probabilities(case, label, **control) for label in labels}
    shares = {label: _by_original_name(result, label, each.shares) for label, each in found.items()}
    trials = result.trials[result.trials["case"] == case]
    firsts = trials.drop_duplicates("variant").set_index("variant").loc[labels]
    wanted = names_in(trials["expected"].iloc[0] or NO_TOOL)
    chosen = {label: _chosen(firsts.loc[label]) for label in labels}
    names = sorted(
        dict.fromkeys(name for each in shares.values() for name in each.index),
        key=lambda name: -max(each.get(name, 0) for each in shares.values()),
    )
    kept = {*names[:MOST_SHARES], *wanted, *chosen.values()}
    rows = [
        [
            code(name) + f" {chip('✓ expected', 'good')}" * (name in wanted),
            *(_share(shares[label].get(name), chosen[label] == name) for label in labels),
        ]
        for name in names
        if name in kept
    ]
    scored = [chip(each, "good" if each == RIGHT else "bad") for each in firsts["outcome"]]
    return frame(
        table(
            ["Probability of each choice", *(text(label, 80) for label in labels)],
            [*rows, ["Scored as", *scored]],
        ),
        text(found[variant].verdict, 1000) + div(small(text(found[variant].method, 1000))),
        head=heading(text(trials["query"].iloc[0])),
    )


def _by_original_name(result: "Comparison", label: str, shares: Any) -> Any:
    """A renamed tool is still itself, so it keeps its row."""
    return shares.rename({tool.name: name for name, tool in result.named_tools(label).items()})


def _chosen(trial: Any) -> str | None:
    if trial["outcome"] == FAILED:
        return None
    if trial["outcome"] in ("invented tool", "unreadable"):
        return OTHER_CHOICE
    return names_in(trial["chosen"] or NO_TOOL)[0]


def _share(share: float | None, is_chosen: bool) -> str:
    if share is None:
        return small("not offered")
    number = div(percent(share), "min-width:3em")
    mark = div(chip("chosen", "info") if is_chosen else "&nbsp;", "min-width:5em;margin-left:6px")
    return div(number + div(bar(0, share), "flex:1") + mark, "display:flex;align-items:center")
