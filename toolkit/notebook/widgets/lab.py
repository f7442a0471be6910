"""The description lab: edit, run, and see what changed. It is a view of a `Workbench`."""

from functools import partial
from typing import Any

import ipywidgets as widgets

from toolkit.experiments.comparison import Comparison
from toolkit.experiments.lab_file import Words
from toolkit.experiments.workbench import Workbench
from toolkit.notebook.registry import use_variant
from toolkit.notebook.views.attempt import attempt_html, docstrings_html
from toolkit.notebook.views.markup import small
from toolkit.notebook.views.scores import scores_html
from toolkit.notebook.widgets.editor import Editor
from toolkit.notebook.widgets.parts import Dropdown, button, failure, label, row, set_visible
from toolkit.notebook.widgets.why import Why
from toolkit.notebook.widgets.work import Work
from toolkit.util.errors import ToolkitError
from toolkit.util.language import counted, sentences_joined, tr, translatable
from toolkit.util.text import one_line

_PLOTS = {
    "confusion": translatable("Confusion matrices"),
    "accuracy": translatable("Accuracy"),
    "differences": translatable("Difference from the baseline"),
    "tools": translatable("Change for each tool"),
    "outcomes": translatable("Outcomes"),
}


class Lab:
    def __init__(self, result: Comparison, first_scores: str = "") -> None:
        self.result, earlier = result, result.trials
        if (bench := result.workbench) is None:
            (bench := Workbench(result)).restore()
        self.bench, self.work, self._used = bench, Work(self._set_busy), dict[str, str]()
        names = (name for variant in result.variants for name in result.named_tools(variant))
        self.editor = Editor(list(dict.fromkeys(names)), self._save_draft)
        self.variant = Dropdown([], self._load_variant)
        self.run_button = button(tr("Run"), self.run, is_main=True)
        self.suggest_button = button(tr("Suggest"), partial(self.work.start, self._suggest))
        self.use_button = button(tr("Use these"), self.use)
        self.check_button = button(
            tr("Check on held-out cases"), partial(self.work.start, self._check)
        )
        self.remove_button = button(tr("Remove"), partial(self.work.start, self._remove))
        self.scores = widgets.HTML(
            first_scores if result.trials is earlier else scores_html(result)
        )
        self.attempt, self.outcome = widgets.HTML(), widgets.HTML()
        self.plot_kind = Dropdown([(tr(title), x) for x, title in _PLOTS.items()], self._draw_plot)
        self.plot, self.plot_problem = widgets.Image().add_class("tk-plot"), widgets.HTML()
        self.why = Why(result, self.work.start, self._mend)
        self.box = self._lay_out()
        kept = [name for name, each in result.evidence.decisions.items() if each != "worse"]
        self._show(kept[-1] if result.best == result.baseline else result.best)
        self._set_busy(False)
        self.work.say(bench.why_not_editable or self._remarks())
        if result.held_out:
            self.outcome.value = scores_html(result.held_out, title=tr("Held-out cases"))

    def _lay_out(self) -> Any:
        start = label(f"<b>{tr('Start from')}</b>", "0 0 170px")
        editing = [self.editor.rows, self.run_button, self.suggest_button, self.editor.page]
        if self.bench.were_all_seen:
            hint = tr("Earlier attempts have met every case, so a check drafts new ones.")
        elif (held_out := self.bench.held_out) is None:
            hint = tr("No cases were set aside with --held-out, so a check drafts new ones.")
        else:
            hint = tr("Set aside for the check: {cases}.", cases=counted(len(held_out), "case"))
        actions = [self.use_button, self.check_button, self.remove_button, label(small(hint))]
        for part in (
            [*editing, *actions[1:], self.why.mending] if self.bench.why_not_editable else ()
        ):
            set_visible(part, False)
        set_visible(self.use_button, not self.bench.why_not_editable)
        top = [
            row(start, self.variant, self.editor.page),
            self.editor.rows,
            row(self.run_button, self.suggest_button, *self.work.parts),
        ]
        parts = [
            widgets.VBox(top).add_class("tk-editor"),
            self.scores,
            self.why.box,
            widgets.VBox([self.attempt, row(*actions), self.outcome]).add_class("tk-attempt"),
            row(label(f"<b>{tr('Plot')}</b>", "0 0 60px"), self.plot_kind),
            self.plot,
            self.plot_problem,
        ]
        return widgets.VBox(parts).add_class("tk-lab")

    def run(self) -> None:
        self.work.start(partial(self._run, self.variant.value, dict(self.editor.edits)))

    def _run(self, start: str, edits: Words, **control: Any) -> str:
        same = self.bench.same_as(start, edits)
        if same and not (self.bench.unscored or self.result.summary["errors"].any()):
            return tr("That is the same as {variant}. Edit a description.", variant=same)
        name = self.bench.run(start, edits, **control)
        with self.bench.file.changing() as saved:
            # What was typed during the run goes on from the new attempt.
            typed = saved.drafts.pop(start, {})
            saved.drafts |= {name: typed} if typed != edits else {}
        return self._changed(name)

    def _suggest(self, **control: Any) -> str:
        edits = self.bench.suggest(
            self.variant.value, self.why.cell.value or None, self.editor.edits, **control
        )
        [(name, edit)] = edits.items()
        self.editor.fill(name, edit["description"])
        return tr("A sentence was added to {tool}. Read it, and press Run.", tool=name)

    def _check(self, **control: Any) -> str:
        found = self.bench.check(self.variant.value, **control)
        self.outcome.value = scores_html(found, title=tr("Held-out cases"))
        return self._remarks()

    def _remove(self, **control: Any) -> str:
        self.bench.remove(self.variant.value, **control)
        return self._changed(next(reversed(self.result.variants)))

    def _mend(self, case: int, expected: str | None, **control: Any) -> str:
        self.bench.mend(case, expected, **control)
        return self._changed(self.variant.value)

    def use(self) -> None:
        """Make the chosen variant the registered tools."""
        try:
            said = use_variant(self.result, self.variant.value, self._used)
            self.outcome.value = docstrings_html(self.result, self.variant.value, said)
        except (ToolkitError, ValueError) as error:
            self.outcome.value = failure(error)

    def _changed(self, variant: str) -> str:
        self.scores.value = scores_html(self.result, unfolded=variant)
        self.outcome.value = ""
        self._show(variant)
        return self._remarks()

    def _remarks(self) -> str:
        unscored = self.bench.unscored
        waiting = tr(
            "Saved, but not yet scored on these tools and cases: {attempts}. Run scores them.",
            attempts=", ".join(unscored),
        )
        unsaved = tr(
            "Your work will not survive a restart, as it cannot be written to {file}.",
            file=self.bench.file.problem,
        )
        return sentences_joined([waiting * bool(unscored), unsaved * bool(self.bench.file.problem)])

    def _set_busy(self, is_busy: bool) -> None:
        self.variant.disabled = self.use_button.disabled = is_busy
        self.remove_button.disabled = is_busy or self.variant.value in self.bench.given
        self.check_button.disabled = is_busy or self.variant.value == self.result.baseline
        for part in (*self.why.controls, self.suggest_button, self.run_button):
            part.disabled = is_busy or self.result.model is None

    def _show(self, variant: str) -> None:
        self.variant.offer([(one_line(name), name) for name in self.result.variants], variant)
        self._load_variant()
        self._draw_plot()

    def _load_variant(self) -> None:
        variant = self.variant.value
        drafts = self.bench.file.read().drafts.get(variant, {})
        self.editor.load(self.result.named_tools(variant), drafts)
        self.why.load(variant)
        self.attempt.value = attempt_html(self.result, variant)
        self._set_busy(self.variant.disabled)

    def _save_draft(self) -> None:
        with self.bench.file.changing() as saved:
            saved.drafts[self.variant.value] = self.editor.edits

    def _draw_plot(self) -> None:
        try:
            figure: Any = self.result.plot(self.plot_kind.value)
            self.plot.value = figure._repr_png_()
            self.plot_problem.value = ""
        except ToolkitError as error:
            self.plot_problem.value = failure(error)
        set_visible(self.plot, not self.plot_problem.value)
