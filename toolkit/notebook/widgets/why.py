"""In the lab: choose a confusion cell or a case, and see each tool's probability for it."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from toolkit.experiments.cases import NO_TOOL, OTHER_CHOICE
from toolkit.experiments.judging import FAILED, RIGHT, names_in
from toolkit.experiments.rounding import percent
from toolkit.notebook.views.markup import bar, chip, code, div, frame, heading, small, table, text
from toolkit.notebook.widgets.parts import Dropdown, button, label, row, set_visible
from toolkit.notebook.widgets.work import Job
from toolkit.util.language import tr, translatable
from toolkit.util.text import one_line

if TYPE_CHECKING:
    from toolkit.experiments.comparison import Comparison

MOST_OPTIONS = 300
MOST_SHARES = 10


class Why:
    """`mend` is a job that gets a case and its new label."""

    def __init__(self, result: "Comparison", start: Callable[[Job], None], mend: Job) -> None:
        self.result, self.start = result, start
        self.variant = Dropdown([], self._choose_variant)
        self.cell = Dropdown([], self._choose_cell)
        self.case = Dropdown([], self._choose_case)
        self.expected = Dropdown([])
        self.mend_button = button(
            tr("Mend the label"),
            lambda: start(partial(mend, self.case.value, self.expected.value or None)),
        )
        self.controls = self.variant, self.cell, self.case, self.expected, self.mend_button
        self.variant.layout.flex, self.expected.layout.flex = "0 1 110px", "0 1 240px"
        self.view = widgets.HTML()
        wrong = label(small(tr("Is the label wrong? It should be")))
        self._mend_row = row(wrong, self.expected, self.mend_button)
        self.mending = widgets.VBox([self._mend_row])
        choices = row(label(f"<b>{tr('Why')}</b>", "0 0 60px"), *self.controls[:3])
        self.box = widgets.VBox([choices, self.view, self.mending]).add_class("tk-why")

    def load(self, variant: str) -> None:
        self.variant.offer([(one_line(name), name) for name in self.result.variants], variant)
        self._choose_variant()

    def _choose_variant(self) -> None:
        counts: Any = self.result.confusion(self.variant.value).stack()
        cells = sorted(
            counts[counts > 0].items(), key=lambda cell: (cell[0][0] == cell[0][1], -cell[1])
        )
        title = partial(tr, translatable("expected {expected}, chose {chosen} ({count})"))
        options = [
            (
                one_line(title(expected=expected, chosen=chosen, count=count), 200),
                (expected, chosen),
            )
            for (expected, chosen), count in cells[:MOST_OPTIONS]
        ]
        self.cell.offer([(tr("Any confusion cell"), ()), *options], ())
        self._choose_cell()

    def _choose_cell(self) -> None:
        trials, variant = self.result.trials, self.variant.value
        if self.cell.value:
            expected, chosen = self.cell.value
            trials = self.result.cell(expected, chosen, variant)
        own = trials[trials["variant"] == variant].drop_duplicates("case")
        options: list[tuple[str, Any]] = [
            (f"{'✓' if trial.outcome == 'right' else '✗'} {one_line(trial.query)}", trial.case)
            for trial in own.sort_values("correct", kind="stable").head(MOST_OPTIONS).itertuples()
        ]
        # Nothing is asked of the model, which may cost money, until the user chooses.
        first = options[0][1] if self.cell.value else ""
        self.case.offer([(tr("Choose a case to see its probabilities"), ""), *options], first)
        self._choose_case()

    def _choose_case(self) -> None:
        self.view.value = ""
        set_visible(self._mend_row, self.case.value != "")
        if self.case.value != "":
            now = self.result.cases["expected"][self.case.value] or ""
            names = dict.fromkeys([now, *(tool.name for tool in self.result.tools), ""])
            self.expected.offer([(one_line(name or NO_TOOL), name) for name in names], now)
            self.start(self._explain)

    def _explain(self, **control: Any) -> None:
        self.view.value = shares_html(self.result, self.case.value, self.variant.value, **control)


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
            code(name) + f" {chip(tr('✓ expected'), 'good')}" * (name in wanted),
            *(_share(shares[label].get(name), chosen[label] == name) for label in labels),
        ]
        for name in names
        if name in kept
    ]
    scored = [chip(tr(each), "good" if each == RIGHT else "bad") for each in firsts["outcome"]]
    return frame(
        table(
            [tr("Probability of each choice"), *(text(label, 80) for label in labels)],
            [*rows, [tr("Scored as"), *scored]],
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
        return small(tr("not offered"))
    number = div(percent(share), "min-width:3em")
    mark = div(
        chip(tr("chosen"), "info") if is_chosen else "&nbsp;", "min-width:5em;margin-left:6px"
    )
    return div(number + div(bar(0, share), "flex:1") + mark, "display:flex;align-items:center")
