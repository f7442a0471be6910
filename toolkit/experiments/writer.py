"""Has a model write text for an experiment. Its replies are recorded, so a run can resume."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from threading import Event

from toolkit.core.messages import AIMessage, HumanMessage
from toolkit.core.model import ChatModel, Request, as_model
from toolkit.experiments.progress import Progress, Tracker
from toolkit.util import threads
from toolkit.util.text import is_chinese

# Progress is shown after each group of requests.
_GROUP = 8
_LIST_MARK = re.compile(r"^(?:\d{1,3}(?:[.)]\s+|[、．）]\s*|\.(?=[^\x00-\x7f]))|[-*•]\s+)")


class Writer:
    """`requests` and `tokens` count what was asked of the model, and not of its recordings."""

    def __init__(
        self,
        model: ChatModel | str | None,
        seed: int,
        report: Callable[[Progress], object],
        stop: Event | None,
    ) -> None:
        self.model, self.seed, self.report, self.stop = as_model(model), seed, report, stop
        self.recording_keys: list[str] = []
        self.requests = self.tokens = 0

    def write(self, prompts: Sequence[str], stage: str) -> list[AIMessage]:
        self.model.begin_experiment()
        # A greedy model gives the same reply each time, so one recording does for every seed.
        is_sampled = self.model.may_drift or getattr(self.model, "temperature", None)
        repeat = self.seed if is_sampled else 0
        requests = [
            Request([HumanMessage(each)], repeat=repeat, replay="prefer") for each in prompts
        ]
        tracker = Tracker(in_stage(self.report, stage), self.stop)
        recorded = [self.model.has_recording(request) for request in requests]
        tracker.expect(len(requests) - sum(recorded), sum(recorded))
        replies: list[AIMessage] = []
        size = max(_GROUP, self.model.concurrency)
        for start in range(0, len(requests), size):
            with tracker.resumable():
                replies += _stoppable(requests[start : start + size], self.model, tracker)
            for was_recorded in recorded[start : start + size]:
                if not was_recorded:
                    tracker.advance(failed=False)
        for reply in replies:
            self.recording_keys += [
                each.recording.key for each in reply.exchanges if each.recording
            ]
            if reply.source != "replayed":
                self.requests += 1
                self.tokens += sum(
                    reply.usage.get(key, 0) for key in ("input_tokens", "output_tokens")
                )
        return replies


def _stoppable(requests: list[Request], model: ChatModel, tracker: Tracker) -> list[AIMessage]:
    tracker.check()
    future = threads.start(partial(model.reply_each, requests))
    try:
        while not wait([future], threads.TICK).done:
            tracker.check()
        return future.result()
    finally:
        future.cancel()


def in_stage(report: Callable[[Progress], object], stage: str) -> Callable[[Progress], object]:
    return lambda progress: report(progress._replace(stage=stage))


def language_of(texts: Iterable[str]) -> str | None:
    """Name the language only where its script shows it. A small model needs to be told that."""
    return "Chinese" if is_chinese(" ".join(texts)) else None


def listed_in(reply: AIMessage) -> list[str]:
    """Give the items of the list in a reply, without any words around the list."""
    with suppress(ValueError):
        found = json.loads(re.sub(r"^```\w*|```$", "", reply.content.strip()))
        if isinstance(found, list):
            return [" ".join(item.split()) for item in found if isinstance(item, str)]
    lines = [line.strip() for line in reply.content.splitlines() if line.strip()]
    items = [_LIST_MARK.sub("", line) for line in lines if _LIST_MARK.match(line)]
    # One line that is not marked as an item is a refusal, or a question back.
    items = items or [line for line in lines if lines[1:] and not line.endswith((":", "：", "```"))]
    return list(map(unquoted, items[:-1] if reply.fault == "cut_off" else items))


def unquoted(text: str) -> str:
    found = re.fullmatch(
        r"""\*{0,2}["“「]([^"“”「」]*)["”」]\*{0,2}|\*\*([^*]*)\*\*""", text.strip()
    )
    return (found[1] or found[2] or "").strip() if found else text.strip()
