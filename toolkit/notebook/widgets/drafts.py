"""What `%lab` shows when there are no cases: draft some, read them, and go on to the lab."""

from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from toolkit.core.tools import BaseTool
from toolkit.experiments.cases import NO_TOOL, save_cases
from toolkit.experiments.comparison import Comparison
from toolkit.experiments.drafting import MAX_PER_TOOL, draft_cases
from toolkit.experiments.lab_file import LabFile
from toolkit.notebook.views.markup import code, frame, heading, small, table, text
from toolkit.notebook.views.scores import scores_html
from toolkit.notebook.widgets.lab import Lab
from toolkit.notebook.widgets.parts import button, label, row, set_visible
from toolkit.notebook.widgets.work import Work
from toolkit.util.language import counted, tr

MOST_ROWS = 300


class Drafts:
    """`score` gets the file of cases with `progress` and `stop`, and gives the lab's result."""

    def __init__(
        self, tools: list[BaseTool], file: LabFile, score: Callable[..., Comparison], **options: Any
    ) -> None:
        self.tools, self.file, self.score, self.options = tools, file, score, options
        self.work, self.path = Work(self._set_busy), Path()
        self.per_tool = widgets.BoundedIntText(
            10, min=1, max=MAX_PER_TOOL, layout={"width": "64px"}
        )
        start = self.work.start
        self.draft_button = button(tr("Draft cases"), partial(start, self._draft), is_main=True)
        self.open_button = button(tr("Open the lab"), partial(start, self._open), is_main=True)
        set_visible(self.open_button, False)
        self.view = widgets.HTML()
        asking = self.draft_button, self.per_tool, label(small(tr("for each tool")))
        parts = [self.view, row(*asking, self.open_button, *self.work.parts)]
        self.box = widgets.VBox(parts).add_class("tk-drafts")

    def _draft(self, **control: Any) -> None:
        cases = draft_cases(self.tools, self.per_tool.value, **self.options, **control)
        # An earlier file may have been mended by hand, so it is never replaced.
        names = (f"drafted_cases{f'_{number}' * (number > 1)}.csv" for number in count(1))
        self.path = next(path for name in names if not (path := Path(name).absolute()).exists())
        save_cases(cases, self.path)
        with self.file.changing() as saved:
            saved.cases_file = self.path.name
        rows = [
            [text(query), code(expected or NO_TOOL)]
            for query, expected in cases[["query", "expected"]].head(MOST_ROWS).to_numpy()
        ]
        advice = tr(
            "They are saved as {file}. Read them: a model's label can be wrong. Edit the file, and "
            "add real queries, before you open the lab. You can also mend a label there.",
            file=code(self.path.name),
        )
        head = heading(counted(len(cases), "drafted case"), right=small(text(cases["source"][0])))
        self.view.value = frame(table([tr("Query"), tr("Expected")], rows), advice, head=head)
        self.draft_button.button_style = ""
        set_visible(self.open_button, True)

    def _open(self, **control: Any) -> None:
        result = self.score(self.path, **control)
        self.lab = Lab(result, scores_html(result))
        self.box.children = [self.lab.box]

    def _set_busy(self, is_busy: bool) -> None:
        self.draft_button.disabled = self.open_button.disabled = is_busy
