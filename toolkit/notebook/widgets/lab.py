"""The description lab: edit, run, and see what changed. Every attempt is kept as a variant."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from toolkit.core.tools import BaseTool
from toolkit.experiments.errors import Stopped
from toolkit.experiments.variants import Changes
from toolkit.notebook.views.markup import code, small, text
from toolkit.notebook.views.scores import scores_html, variant_html
from toolkit.notebook.widgets.parts import (
    Dropdown,
    button,
    failure,
    label,
    row,
    set_visible,
    text_box,
)
from toolkit.notebook.widgets.why import Why
from toolkit.util import threads
from toolkit.util.errors import ToolkitError
from toolkit.util.text import one_line

if TYPE_CHECKING:
    from toolkit.experiments.comparison import Comparison

TOOLS_A_PAGE = 8

_PLOTS = [
    ("Confusion matrices", "confusion"),
    ("Accuracy", "accuracy"),
    ("Difference from the baseline", "differences"),
    ("Change for each tool", "tools"),
    ("Outcomes", "outcomes"),
]


class Editor:
    """A text box for each tool's description. Drafts last while another page is shown."""

    def __init__(self, names: list[str]) -> None:
        self.drafts: dict[str, str] = {}
        pages = [
            names[start : start + TOOLS_A_PAGE] for start in range(0, len(names), TOOLS_A_PAGE)
        ]
        options = [(one_line(f"{page[0]} … {page[-1]}"), tuple(page)) for page in pages]
        self.page = Dropdown(options or [("", ())], self._show)
        set_visible(self.page, len(pages) > 1)
        self.rows = widgets.VBox()
        self.inputs: dict[str, Any] = {}

    def load(self, descriptions: dict[str, str]) -> None:
        self.drafts = dict(descriptions)
        self._show()

    def _show(self) -> None:
        self.inputs = {name: self._input(name) for name in self.page.value if name in self.drafts}
        self.rows.children = [
            row(label(code(name), "0 0 130px"), box) for name, box in self.inputs.items()
        ]

    def _input(self, name: str) -> Any:
        draft = self.drafts[name]
        lines = min(6, 1 + len(draft) // 90 + draft.count("\n"))
        box = text_box(draft, rows=lines)
        box.observe(lambda change: self.drafts.update({name: change["new"]}), "value")
        return box


class Lab:
    def __init__(self, result: "Comparison", first_scores: str = "") -> None:
        self.original = result
        self.result = result = result.attempts or result
        self.stop = threading.Event()
        names = (name for variant in result.variants for name in result.named_tools(variant))
        self.editor = Editor(list(dict.fromkeys(names)))
        self.variant = Dropdown([], self._choose_variant)
        self.run_button = button("Run", self.run, is_main=True)
        self.stop_button = button("Stop", self._stop)
        self.bar = widgets.FloatProgress(max=1, layout={"width": "120px"})
        self.status = label("", "1 1 200px")
        self.scores = widgets.HTML(scores_html(result) if self.original.attempts else first_scores)
        self.plot_kind = Dropdown(_PLOTS, self._draw_plot)
        self.plot, self.plot_problem = widgets.Image().add_class("tk-plot"), widgets.HTML()
        self.why = Why(self._in_background)
        self.code = widgets.HTML()
        editing = [
            row(label("<b>Start from</b>", "0 0 130px"), self.variant, self.editor.page),
            self.editor.rows,
            row(self.run_button, self.stop_button, self.bar, self.status),
        ]
        parts = [
            widgets.VBox(editing).add_class("tk-editor"),
            self.scores,
            self.why.box,
            row(label("<b>Plot</b>", "0 0 140px"), self.plot_kind),
            self.plot,
            self.plot_problem,
            self.code,
        ]
        self.box = widgets.VBox(parts).add_class("tk-lab")
        # A sweep varies something other than words, and some cases bring tools of their own.
        for part in (self.editor.rows, self.run_button, self.code):
            set_visible(part, bool(result.tools) and not result.sweep)
        kept = [name for name, each in result.evidence.decisions.items() if each != "worse"]
        self._show(kept[-1] if result.best == result.baseline else result.best)
        self._load_editor()
        self._set_busy(False)
        if result.model is None:
            self.status.value = small(
                "This result was loaded from a file, so it has no model to ask."
            )

    def run(self) -> None:
        drafts, tools = self.editor.drafts, self.result.named_tools(self.variant.value)
        changed = {
            name: tool.replace(description=drafts[name])
            for name, tool in tools.items()
            if tool.description != drafts[name]
        }
        name = self._name_for(tools | changed)
        if name in self.result.variants and not self.result.summary["errors"].any():
            self.status.value = small(f"That is the same as {text(name)}. Edit a description.")
            return
        start = self.result.variants[self.variant.value]
        attempt = Changes(start | changed, start.system_prompt)
        self._in_background(partial(self._rerun, name, attempt))

    def _name_for(self, tools: dict[str, BaseTool]) -> str:
        """Give the label of the variant that has just these tools, or else a new label."""
        schemas = [tool.schema for tool in tools.values()]
        prompts = self.result.system_prompt_of
        for earlier in self.result.variants:
            same_prompt = prompts(earlier) == prompts(self.variant.value)
            if same_prompt and schemas == [tool.schema for tool in self.result.tools_of(earlier)]:
                return earlier
        return next(name for n in count(1) if (name := f"try {n}") not in self.result.variants)

    def _rerun(self, name: str, attempt: dict[str, Any], **control: Any) -> None:
        variants = {**self.result.variants, name: attempt}
        self.result = self.original.attempts = self.result.rerun(variants, **control)
        self.scores.value = scores_html(self.result, unfolded=name)
        self._show(name)

    def _in_background(self, work: Callable[..., None]) -> None:
        """Ask the model from another thread, so that the kernel is free to hear Stop."""

        def end(future: Future[None]) -> None:
            error = future.exception()
            self.status.value = failure(error) if error else ""
            if isinstance(error, Stopped):
                self.status.value = small("Stopped. The answers so far are kept for the next run.")
            self._set_busy(False)

        self.stop = threading.Event()
        self._set_busy(True)
        self.status.value = small("Asking the model…")
        threads.start(partial(work, progress=self._progress, stop=self.stop)).add_done_callback(end)

    def _progress(self, progress: Any) -> None:
        self.bar.value = progress.done / max(1, progress.total)
        if not self.stop.is_set():
            lines = filter(None, [progress.text, progress.estimate, progress.score_text])
            self.status.value = small(text("\n".join(lines), 1000))

    def _stop(self) -> None:
        self.stop.set()
        self.status.value = small("Stopping…")

    def _set_busy(self, is_busy: bool) -> None:
        self.bar.value = 0
        set_visible(self.stop_button, is_busy)
        set_visible(self.bar, is_busy)
        self.variant.disabled = is_busy
        cannot_ask = is_busy or self.result.model is None
        self.why.cell.disabled = self.why.case.disabled = self.run_button.disabled = cannot_ask

    def _show(self, variant: str) -> None:
        self.variant.offer([(one_line(name), name) for name in self.result.variants], variant)
        self._explain_variant()
        self._draw_plot()

    def _choose_variant(self) -> None:
        self._load_editor()
        self._explain_variant()

    def _explain_variant(self) -> None:
        self.why.load(self.result, self.variant.value)
        self.code.value = variant_html(self.result, self.variant.value)

    def _load_editor(self) -> None:
        tools = self.result.named_tools(self.variant.value)
        self.editor.load({name: tool.description for name, tool in tools.items()})

    def _draw_plot(self) -> None:
        try:
            figure: Any = self.result.plot(self.plot_kind.value)
            self.plot.value = figure._repr_png_()
            self.plot_problem.value = ""
        except ToolkitError as error:
            self.plot_problem.value = failure(error)
        set_visible(self.plot, not self.plot_problem.value)
