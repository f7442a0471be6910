"""Keeps several requests under way, and slows down when a server says that there are too many."""

import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from itertools import groupby, islice, takewhile
from typing import Any

from toolkit.core.model import ChatModel, Request, Want
from toolkit.experiments.answers import Answer, Chain, answer, answer_batch
from toolkit.experiments.cost import Meter
from toolkit.experiments.design import Trial
from toolkit.experiments.errors import Stopped
from toolkit.experiments.options import Options
from toolkit.experiments.progress import Tracker
from toolkit.util import threads
from toolkit.util.errors import ModelError

_BATCH = 256
_WITH_EXECUTOR = 16
MOST_SECONDS_REFUSED = 120
MOST_REFUSALS = 20


def ask_live(
    trials: Sequence[Trial],
    options: Options,
    tracker: Tracker,
    meter: Meter,
    still_answers: Callable[[ChatModel], bool],
) -> Generator[tuple[Trial, Answer]]:
    """Yield each trial with its answer, as they come."""
    for (model, want), group in groupby(trials, lambda trial: (trial.arm.model, trial.want)):
        is_up = partial(still_answers, model)
        if options.executor is not None:
            # A Dask client is not an executor, but has one.
            given = options.executor
            executor = given.get_executor() if hasattr(given, "get_executor") else given
            most = options.concurrency or _WITH_EXECUTOR
            yield from _submitted(deque(group), executor.submit, most, tracker, meter, is_up)
        elif want != "reply":
            yield from _in_batches(model, list(group), tracker, meter)
        else:
            most = options.concurrency or model.concurrency
            # A stop must not have to wait for a server, however few requests are under way.
            submit = _on_a_thread if most > 1 or model.may_drift else _here
            yield from _submitted(deque(group), submit, most, tracker, meter, is_up)


def _in_batches(
    model: ChatModel, trials: list[Trial], tracker: Tracker, meter: Meter
) -> Iterator[tuple[Trial, Answer]]:
    for _, group in groupby(trials, lambda trial: trial.menu.text):
        waiting = deque(group)
        while waiting:
            tracker.check()
            if not (batch := list(takewhile(meter.admits, islice(waiting, _BATCH)))):
                raise _over_budget(waiting[0], tracker, meter)
            for result in answer_batch(model, [trial.request() for trial in batch]):
                meter.settle(trial := waiting.popleft(), result)
                yield trial, result
                tracker.check()


def _over_budget(trial: Trial, tracker: Tracker, meter: Meter) -> Stopped:
    return Stopped(
        f"The next request needs about {meter.needs(trial):,} tokens, which would pass the budget "
        f"of {meter.budget:,}. {tracker.how_to_resume()}"
    )


def _here(function: Callable[..., Answer], *arguments: Any) -> Future[Answer]:
    """Run on the calling thread, so that an interrupt reaches the model that is at work."""
    future: Future[Answer] = Future()
    future.set_result(function(*arguments))
    return future


def _on_a_thread(function: Callable[..., Answer], *arguments: Any) -> Future[Answer]:
    """Unlike a pool's, this thread does not keep Python from ending after an interrupt."""
    return threads.start(lambda: function(*arguments))


class _Throttle:
    """Halves the requests under way at each refusal, and wins them back one at a time."""

    def __init__(self, most: int) -> None:
        self.most, self.allowed = most, float(most)
        self.refused_at = self.resume_at = self.waited = 0.0
        self.refusals = 0

    def accepted(self) -> None:
        self.allowed = min(self.most, self.allowed + 1 / self.allowed)
        self.refusals, self.waited = 0, 0.0

    def refused(self, sent_at: float, retry_after: float | None) -> None:
        if sent_at < self.refused_at:
            return  # It was already under way at the last refusal, so it says nothing new.
        pause = 0.5 * 2**self.refusals if retry_after is None else retry_after
        self.allowed = max(1, self.allowed / 2)
        self.refusals, self.waited = self.refusals + 1, self.waited + pause
        self.refused_at = time.perf_counter()
        self.resume_at = self.refused_at + pause

    @property
    def hopeless(self) -> bool:
        return self.refusals > MOST_REFUSALS or self.waited > MOST_SECONDS_REFUSED


def _task(
    model: ChatModel, request: Request, want: Want, chain: Chain | None, unique: str
) -> Answer:
    """Dask reuses the result of a call that it has seen, so each has a `unique` argument."""
    return answer(model, request, want, chain)


def _submitted(
    waiting: deque[Trial],
    submit: Callable[..., Future[Answer]],
    most: int,
    tracker: Tracker,
    meter: Meter,
    is_up: Callable[[], bool],
) -> Iterator[tuple[Trial, Answer]]:
    throttle = _Throttle(most)
    running: dict[Future[Answer], tuple[Trial, float]] = {}
    refusals: dict[Trial, Answer] = {}
    try:
        while waiting or running:
            tracker.check()
            while (
                waiting
                and len(running) < int(throttle.allowed)
                and (now := time.perf_counter()) >= throttle.resume_at
            ):
                if not meter.admits(waiting[0]):
                    if running:
                        break
                    raise _over_budget(waiting[0], tracker, meter)
                trial = waiting.popleft()
                arguments = trial.arm.model, trial.request(), trial.want, trial.chain
                running[submit(_task, *arguments, uuid.uuid4().hex)] = trial, now
            if not running:
                time.sleep(max(0, min(threads.TICK, throttle.resume_at - time.perf_counter())))
            for future in wait(running, threads.TICK, FIRST_COMPLETED).done:
                (trial, sent_at), result = running.pop(future), future.result()
                meter.settle(trial, result)
                if isinstance(result.error, ModelError) and result.error.kind == "rate_limit":
                    throttle.refused(sent_at, result.error.retry_after)
                    refusals[trial] = result
                    waiting.append(trial)
                else:
                    throttle.accepted()
                    yield trial, result
            if throttle.hopeless:
                yield from _give_up(waiting, refusals, is_up)
                throttle = _Throttle(most)
    finally:
        # Our own threads go on to record their answers, which have been paid for.
        for future in () if submit is _on_a_thread else running:
            future.cancel()


def _give_up(
    waiting: deque[Trial], refusals: dict[Trial, Answer], is_up: Callable[[], bool]
) -> Iterator[tuple[Trial, Answer]]:
    """Count the stubborn requests as failed, or stop if the server refuses everything."""
    if any(trial not in refusals for trial in waiting) and not is_up():
        last = next(reversed(refusals.values()))
        raise ModelError(f"The server keeps refusing requests. {last.error}", "rate_limit")
    for _ in range(len(waiting)):
        trial = waiting.popleft()
        if trial in refusals:
            yield trial, refusals[trial]
        else:
            waiting.append(trial)
