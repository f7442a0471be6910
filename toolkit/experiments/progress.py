"""Says how far an experiment has come: in a notebook, in a terminal, or to a function."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from html import escape
from threading import Event
from typing import NamedTuple

from toolkit.experiments.errors import Stopped
from toolkit.experiments.rounding import percent
from toolkit.util.errors import ModelError
from toolkit.util.language import tr

MOST_SCORES = 8


class Progress(NamedTuple):
    """Counts of requests. `done` includes those that were `recorded` and those that `failed`.

    `scores` has, for each variant that has any yet, its right answers and its answers.
    `estimate` says what a hosted model's requests are likely to cost, and `stage` which part of
    a longer job these requests are.
    """

    done: int
    total: int
    recorded: int = 0
    failed: int = 0
    seconds_left: float | None = None
    scores: Mapping[str, tuple[int, int]] = {}
    estimate: str = ""
    stage: str = ""

    @property
    def text(self) -> str:
        parts = [tr("{done:,} of {total:,} requests", done=self.done, total=self.total)]
        parts += (
            [tr("{recorded:,} from recordings", recorded=self.recorded)] if self.recorded else []
        )
        parts += [tr("{failed:,} failed", failed=self.failed)] if self.failed else []
        if left := self.seconds_left:
            parts.append(
                tr("about {left} s left", left=math.ceil(left))
                if left < 90
                else tr("about {minutes:.0f} min left", minutes=left / 60)
            )
        return ": ".join(filter(None, [self.stage, ", ".join(parts)]))

    @property
    def score_text(self) -> str:
        """The scores so far. The variants may have met different cases, so it is no verdict."""
        scores = [
            tr(
                "{label!r} {right:,} of {answers:,} ({accuracy})",
                label=label[:40],
                right=right,
                answers=answers,
                accuracy=percent(right / answers),
            )
            for label, (right, answers) in list(self.scores.items())[-MOST_SCORES:]
        ]
        mark = tr("Unfinished, right so far") if self.done < self.total else tr("Right")
        return f"{mark}: {', '.join(scores)}" if scores else ""


class Tracker:
    """Keeps the counts, reports each change, and notices a request to stop."""

    def __init__(self, report: Callable[[Progress], object], stop: Event | None) -> None:
        self.report, self.stop = report, stop
        self.progress = Progress(0, 0)
        self.started = time.monotonic()
        self._scores: dict[str, tuple[int, int]] = {}

    def score(self, label: str, right: int, answers: int) -> None:
        """Add to a variant's running score."""
        before = self._scores.get(label, (0, 0))
        self._scores[label] = before[0] + right, before[1] + answers

    def expect(self, live: int, recorded: int = 0, estimate: str = "") -> None:
        self.progress = self.progress._replace(estimate=estimate)
        done, total, earlier, failed, *_ = self.progress
        self._report(done + recorded, total + live + recorded, earlier + recorded, failed, None)

    def advance(self, failed: bool) -> None:
        done, total, recorded, failures, *_ = self.progress
        each = (time.monotonic() - self.started) / (done + 1 - recorded)
        self._report(done + 1, total, recorded, failures + failed, each * (total - done - 1))

    def _report(
        self, done: int, total: int, recorded: int, failed: int, left: float | None
    ) -> None:
        scores = {label: score for label, score in self._scores.items() if score[1]}
        self.progress = Progress(
            done, total, recorded, failed, left, scores, self.progress.estimate
        )
        self.report(self.progress)

    def check(self) -> None:
        if self.stop is not None and self.stop.is_set():
            raise Stopped(self.how_to_resume())

    @contextmanager
    def resumable(self) -> Iterator[None]:
        """Add to an interrupt or a model's error that the answers so far are kept."""
        try:
            yield
        except (KeyboardInterrupt, ModelError) as error:
            if self.progress.done > self.progress.failed:
                error.add_note(self.how_to_resume())
            raise

    def how_to_resume(self) -> str:
        done, total = self.progress.done - self.progress.failed, self.progress.total
        stopped = (
            tr("Stopped with {done:,} of {total:,} requests answered.", done=done, total=total)
            if total
            else tr("Stopped.")
        )
        return tr("{stopped} Run it again to go on from the recorded answers.", stopped=stopped)


@contextmanager
def reporter(
    progress: bool | Callable[[Progress], object],
) -> Iterator[Callable[[Progress], object]]:
    """Give the function that shows progress, and clear up after it."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    kernel = getattr(shell, "kernel", None)
    # A front end that cannot ask for input, such as nbconvert, has nobody watching.
    unwatched = kernel and not kernel.get_parent().get("content", {}).get("allow_stdin")
    if callable(progress):
        yield progress
    elif not progress or unwatched:
        yield lambda _: None
    else:
        with _notebook_bar() if kernel else _terminal_bar() as report:
            yield report


class _Pace:
    """Allows five updates a second, and a burst after a pause: a batch's answers come together."""

    _BURST, _GAP = 20, 0.2

    def __init__(self) -> None:
        self.due = 0.0

    def allows(self) -> bool:
        if (now := time.monotonic()) < self.due:
            return False
        self.due = max(self.due, now - self._BURST * self._GAP) + self._GAP
        return True


@contextmanager
def _notebook_bar() -> Iterator[Callable[[Progress], object]]:
    from IPython.display import DisplayHandle

    handle, pace, is_shown = DisplayHandle(), _Pace(), False

    def report(progress: Progress) -> None:
        nonlocal is_shown
        if progress.done < progress.total and pace.allows():
            if not is_shown:
                # The display starts and ends empty, so it leaves no text in a saved notebook.
                handle.display({}, raw=True)
                is_shown = True
            bar = f'<progress value="{progress.done}" max="{progress.total}"></progress>'
            # MathJax would typeset a label that has two dollar signs.
            lines = [line for line in (progress.estimate, progress.score_text) if line]
            scores = "".join(
                f'<div class="tex2jax_ignore mathjax_ignore">{escape(line)}</div>' for line in lines
            )
            plain = "\n".join([progress.text, *lines])
            handle.update(
                {"text/html": f"{bar} {progress.text}{scores}", "text/plain": plain}, raw=True
            )

    try:
        yield report
    finally:
        if is_shown:
            handle.update({}, raw=True)


@contextmanager
def _terminal_bar() -> Iterator[Callable[[Progress], object]]:
    bar, pace = None, _Pace()

    def report(progress: Progress) -> None:
        nonlocal bar
        if bar is None and progress.done < progress.total:
            from tqdm import tqdm

            if progress.estimate:
                print(progress.estimate, file=sys.stderr)
            layout = "|{bar:20}| {desc}"
            bar = tqdm(
                None, progress.text, progress.total, initial=progress.done, bar_format=layout
            )
        elif bar is not None and (pace.allows() or progress.done == progress.total):
            bar.n, bar.total = progress.done, progress.total
            scores = progress.score_text if progress.done < progress.total else ""
            bar.set_description_str(". ".join(filter(None, [progress.text, scores])))

    try:
        yield report
    finally:
        if bar is not None:
            bar.close()
