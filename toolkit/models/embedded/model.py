"""The default model, which runs on this computer and needs no key.

| To see | Read |
|---|---|
| its prompt, and how its reply is read | `smollm3.py`, `chat_template.jinja`, `call_text.py` |
| how a reply is written | `generating.py` |
| how a choice is read without writing the call | `choosing.py` |
| where the file comes from | `weights.py`, `download.py`, `convert.py` |
| where it runs | `process.py`, `child.py`, `reader.py`, `network.py` |
"""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any

from toolkit.core.messages import AIMessage, AIMessageChunk, Exchange
from toolkit.core.model import ChatModel, Choice, Request, Want
from toolkit.models.embedded import choices
from toolkit.models.embedded.releases import DEFAULT, Release
from toolkit.models.embedded.runtimes import runtime
from toolkit.models.embedded.smollm3 import SmolLM3
from toolkit.models.lookup import Live, Lookup, find_or_ask_each
from toolkit.models.recordings import Recording
from toolkit.util.errors import ModelError

if TYPE_CHECKING:
    from toolkit.models.embedded.other_gguf import OtherGguf

# With more replies in a pass, it is no longer the reading of the weights that takes the time.
_TOGETHER = 8


class EmbeddedModel(ChatModel):
    """SmolLM3-3B, or any GGUF file. Nothing is loaded until it is asked something new.

    Args:
        source: A path, or "owner/repository/file.gguf" on Hugging Face. None is SmolLM3.
        temperature: None or 0 is greedy: the same request gets the same, recorded, reply.
        max_tokens: The most that one reply may have.
        parallel_tool_calls: False ends a reply after its first call.
    """

    kind = "embedded"
    is_recorded = True
    release: Release = DEFAULT

    def __init__(
        self,
        source: str | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
        parallel_tool_calls: bool | None = None,
        **others: object,
    ) -> None:
        if others:
            raise ValueError(
                "The embedded model takes temperature, max_tokens and parallel_tool_calls, not "
                f"{', '.join(others)}."
            )
        if not 0 <= float(temperature or 0) < math.inf:
            raise ValueError(f"temperature is {temperature!r}. Give a number from 0 up.")
        if max_tokens is not None and (not isinstance(max_tokens, int) or max_tokens < 1):
            raise ValueError(f"max_tokens is {max_tokens!r}. Give a whole number from 1 up.")
        self.source, self.temperature, self.max_tokens = source, float(temperature or 0), max_tokens
        self.name = f"local:{PureWindowsPath(source).name}" if source else "local"
        self.parallel_tool_calls = parallel_tool_calls

    @property
    def backend(self) -> "SmolLM3 | OtherGguf":
        """What writes the prompt and reads the reply for this model's file."""
        if not self.source:
            return SmolLM3(self.release)
        from toolkit.models.embedded.other_gguf import open_gguf

        return open_gguf(self.prepare())

    @property
    def can_choose(self) -> bool:  # type: ignore[override]
        return self.backend.can_choose

    def prepare(self) -> Path:
        """Download and convert the model if need be, and give its file."""
        from toolkit.models.embedded import weights

        return weights.find_gguf(self.source) if self.source else weights.prepare(self.release)

    def close(self) -> None:
        """End the model's process and free its memory. The next request starts it again."""
        from toolkit.models.embedded import process

        process.host().stop()

    def generate(self, request: Request) -> Iterator[AIMessage]:
        backend = self.backend
        lookup = self._lookup(backend, request)
        body = dict(lookup.body)

        def ask() -> Generator[AIMessageChunk, None, Live]:
            raw: dict[str, Any] = {}
            for text in backend.write(body, request, raw):
                if request.stream:
                    yield AIMessageChunk(text, source="live")
            backend.read(raw, body, request)  # An empty reply raises, and so is not recorded.
            return Live(raw)

        recording = yield from lookup.find_or_ask(ask)
        yield _message(backend, request, lookup, recording)

    def reply_each(self, requests: Sequence[Request]) -> list[AIMessage]:
        # llama.cpp remembers one sequence, so there the replies would only get in each other's way.
        if not isinstance(backend := self.backend, SmolLM3) or runtime() != "reader":
            return super().reply_each(requests)
        lookups = [self._lookup(backend, request) for request in requests]

        def ask(missing: Iterator[int]) -> dict[int, Any]:
            raw: dict[int, Any] = {at: {} for at in islice(missing, _TOGETHER)}
            bodies = [dict(lookups[at].body) for at in raw]
            list(backend.write_together(bodies, [requests[at] for at in raw], [*raw.values()]))
            return raw

        answers = zip(requests, lookups, find_or_ask_each(lookups, ask), strict=True)
        return [_message(backend, *each) for each in answers]

    def choose(self, requests: Sequence[Request]) -> Iterator[Choice]:
        if not self.can_choose:
            return super().choose(requests)
        return choices.choose(self.backend, requests)

    def has_recording(self, request: Request, want: Want = "reply") -> bool:
        if want == "reply":
            return bool(self._lookup(self.backend, request).find())
        return bool(choices.lookup_of(self.backend, request).find())

    def _lookup(self, backend: "SmolLM3 | OtherGguf", request: Request) -> Lookup:
        settings: dict[str, Any] = {"temperature": self.temperature}
        if self.max_tokens:
            settings["max_tokens"] = self.max_tokens
        if request.tools:
            settings["parallel_tool_calls"] = self.parallel_tool_calls is not False
        body = backend.body(request, settings)

        def is_usable(recording: Recording) -> bool:
            with suppress(ModelError):
                return bool(backend.read(recording.reply, body, request))
            return False

        # Someone who sets a temperature wants a new sample each time.
        is_greedy = request.replay == "default" and not self.temperature
        replay = "prefer" if is_greedy else request.replay
        return Lookup(backend.identity, body, request.repeat, replay, is_usable)


def _message(
    backend: "SmolLM3 | OtherGguf", request: Request, lookup: Lookup, recording: Recording
) -> AIMessage:
    reply = backend.read(recording.reply, body := dict(lookup.body), request)
    reply.exchanges = [Exchange(body, recording.reply, recording=recording)]
    reply.source, reply.model = recording.source, backend.name
    reply.seconds, reply.created = recording.seconds, recording.created
    return reply
