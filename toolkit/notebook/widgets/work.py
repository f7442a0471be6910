"""Runs one job at a time on another thread, so that the kernel is free to hear Stop."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

import ipywidgets as widgets

from toolkit.experiments.errors import Stopped
from toolkit.experiments.progress import Progress
from toolkit.notebook.views.markup import small, text
from toolkit.notebook.widgets.parts import button, failure, label, set_visible
from toolkit.util import threads
from toolkit.util.language import tr

# Gets `progress` and `stop`, and may give a remark to show when it is done.
Job = Callable[..., str | None]


class Work:
    """`parts` are Stop, the bar and the status. `on_busy` hears of each start and end."""

    def __init__(self, on_busy: Callable[[bool], None]) -> None:
        self.on_busy, self.stop = on_busy, threading.Event()
        self.stop_button = button(tr("Stop"), self._stop)
        self.bar = widgets.FloatProgress(max=1, layout={"width": "120px"})
        self.status = label("", "1 1 200px")
        self.parts = self.stop_button, self.bar, self.status
        for part in self.parts[:2]:
            set_visible(part, False)

    def start(self, job: Job) -> None:
        self.stop = threading.Event()
        self._set_busy(True)
        self.say(tr("Asking the model…"))
        work = partial(job, progress=self._progress, stop=self.stop)
        threads.start(work).add_done_callback(self._end)

    def say(self, remark: str) -> None:
        self.status.value = small(text(remark, 1000))

    def _end(self, future: Future[str | None]) -> None:
        if isinstance(error := future.exception(), Stopped):
            self.say(tr("Stopped. The answers so far are kept for the next run."))
        elif error:
            self.status.value = failure(error)
        else:
            self.say(future.result() or "")
        self._set_busy(False)

    def _progress(self, progress: Progress) -> None:
        self.bar.value = progress.done / max(1, progress.total)
        if not self.stop.is_set():
            lines = [progress.text, progress.estimate, progress.score_text]
            self.say("\n".join(filter(None, lines)))

    def _stop(self) -> None:
        self.stop.set()
        self.say(tr("Stopping…"))

    def _set_busy(self, is_busy: bool) -> None:
        self.bar.value = 0
        for part in self.parts[:2]:
            set_visible(part, is_busy)
        self.on_busy(is_busy)
