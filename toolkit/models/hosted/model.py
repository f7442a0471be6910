"""A model on a server: a provider's, or one's own."""

import copy
from collections.abc import Generator, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from pydantic import SecretStr

from toolkit.core.messages import AIMessage, Exchange
from toolkit.core.model import ChatModel, Request, Want
from toolkit.models import recordings
from toolkit.models.hosted import chat_completions, responses, truncation
from toolkit.models.hosted.attempts import Attempts, read_reply
from toolkit.models.hosted.connection import Connection
from toolkit.models.hosted.endpoints import resolve
from toolkit.models.hosted.loaded import Loaded
from toolkit.models.hosted.wire import (
    Json,
    Outgoing,
    as_object,
    as_objects,
    shared,
    unreadable,
    without_nulls,
)
from toolkit.models.lookup import Live, Lookup
from toolkit.models.providers import Api
from toolkit.models.recordings import Recording
from toolkit.util.coroutines import run_to_end
from toolkit.util.errors import ModelError

_FORMATS: dict[str, Any] = {"chat": chat_completions, "responses": responses}


class HostedModel(ChatModel):
    """Made by `chat_model`. Only the settings that are given are sent.

    Args:
        strict: Ask the server to hold the arguments to each tool's schema.
        api: "chat" or "responses". By default, OpenAI gets Responses and all others Chat.
        extra_body: More fields for each request. A value of None removes a field.
        timeout: How many seconds the server may go without writing anything.
        max_retries: How often to try again after a rate limit or a server's fault.
        concurrency: How many requests an experiment has under way at once.
    """

    kind = "hosted"
    is_recorded = may_drift = True

    def __init__(
        self,
        spec: str,
        base_url: str | None = None,
        api_key: str | SecretStr | None = None,
        temperature: float | None = None,
        *,
        max_tokens: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        reasoning_effort: str | None = None,
        parallel_tool_calls: bool | None = None,
        strict: bool = False,
        api: Api | None = None,
        extra_body: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 180,
        max_retries: int = 2,
        concurrency: int | None = None,
    ) -> None:
        endpoint = self.endpoint = resolve(spec, base_url, strict)
        provider = endpoint.provider
        self.name = f"{provider.name}:{endpoint.model}" if provider.name else endpoint.model
        self.api, self.strict = api or provider.api, strict
        if self.api not in _FORMATS:
            raise ValueError(f'api is {api!r}. Use "chat" or "responses".')
        if not 0 < timeout <= 86_400:
            raise ValueError(f"timeout is {timeout!r}. Give a number of seconds, up to a day.")
        # 0 and 0.0 must make the same request, or they would not share recordings.
        self.temperature = None if temperature is None else float(temperature)
        settings = {
            "model": endpoint.model,
            "temperature": self.temperature,
            "max_tokens": max_tokens,
            "top_p": top_p,
            "seed": seed,
            "reasoning_effort": reasoning_effort,
        }
        self.settings, self.parallel_tool_calls = without_nulls(settings), parallel_tool_calls
        self.extra_body = dict(extra_body or {})
        self.concurrency = concurrency or (4 if provider.self_hosted else 8)
        self.connection = Connection(endpoint, api_key, headers or {}, timeout, max_retries)
        self.identity, self._loaded = self.connection.identity, Loaded(self.connection)

    def generate(self, request: Request) -> Iterator[AIMessage]:
        outgoing, lookup = self._prepare(request)
        attempts = Attempts(self.connection, _FORMATS[self.api], outgoing, dict(lookup.body))
        recording = yield from lookup.find_or_ask(lambda: self._ask(attempts))
        if (reply := attempts.reply) is None:
            reply = self._read(recording.reply, outgoing)
            is_keyless = lookup.replay != request.replay
            reply.notes += ["There is no key for this model, so a recording answered."] * is_keyless
            sent = shared(without_nulls(attempts.body), outgoing.messages)
            reply.exchanges = [Exchange(sent, recording.reply)]
        if not reply.is_dropped:
            reply.exchanges[0] = reply.exchanges[0]._replace(recording=recording)
        reply.source, reply.created = recording.source, recording.created
        reply.seconds = recording.seconds
        if self._is_watched(request):
            self._loaded.heard(reply)
        yield reply

    def has_recording(self, request: Request, want: Want = "reply") -> bool:
        return bool(self._prepare(request)[1].find())

    def begin_experiment(self) -> None:
        self._loaded.forget()

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Give a vector for each text, if this is an embedding model."""
        return _embed(self.connection, texts)

    @property
    def may_be_swapped(self) -> bool:
        """Whether to check, before a replay, that the server still has the same model."""
        return not self.endpoint.needs_key and recordings.replay_mode() != "off"

    def _is_watched(self, request: Request) -> bool:
        return request.replay != "default" and self.may_be_swapped

    def _body(self, outgoing: Outgoing) -> Json:
        settings = without_nulls({**self.settings, "parallel_tool_calls": self.parallel_tool_calls})
        provider = self.endpoint.provider
        if "seed" in settings and (self.api == "responses" or provider.seed_field != "seed"):
            seed = settings.pop("seed")
            if self.api == "chat" and provider.seed_field:
                settings[provider.seed_field] = seed
            else:
                outgoing.notes.append("seed was not sent, as this server would refuse it.")
        body: Json = _FORMATS[self.api].request_body(outgoing, {**provider.defaults, **settings})
        thinking_off = provider.thinking_off
        if outgoing.forces_call and thinking_off.keys() - self.extra_body.keys():
            body.update(thinking_off)
            outgoing.notes.append(
                "Thinking was turned off, as no call can be forced while it is on."
            )
        return body | self.extra_body

    def _outgoing(self, request: Request) -> Outgoing:
        return Outgoing(request, self.identity, self.endpoint.provider, self.strict)

    def _prepare(self, request: Request) -> tuple[Outgoing, Lookup]:
        outgoing = self._outgoing(request)
        outgoing.max_tokens = self.settings.get("max_tokens")
        body = self._body(outgoing)
        # A class that has the instructor's recordings but not their key can still follow along.
        is_keyless = request.replay == "default" and self.connection.lacks_key
        replay = "prefer" if is_keyless else request.replay
        is_usable = partial(self._is_usable, outgoing, body)
        return outgoing, Lookup(self.identity, body, request.repeat, replay, is_usable)

    def _read(self, raw: Any, outgoing: Outgoing) -> AIMessage:
        reply = read_reply(_FORMATS[self.api], raw, outgoing)
        reply.model = reply.model or self.endpoint.model
        return reply

    def _is_usable(self, outgoing: Outgoing, body: Json, recording: Recording) -> bool:
        """A recording will not do if it is damaged, empty or another model's."""
        try:
            reply = self._read(recording.reply, outgoing)
        except ModelError:
            return False
        request = outgoing.request
        ask = None if request.replay == "only" else partial(self._who_answers, outgoing, body)
        return not self._is_watched(request) or self._loaded.wrote(reply, recording.weights, ask)

    def _who_answers(self, outgoing: Outgoing, body: Json) -> str:
        outgoing = copy.copy(outgoing)
        outgoing.notes, outgoing.may_be_empty = [], True
        reply = run_to_end(Attempts(self.connection, _FORMATS[self.api], outgoing, body).ask())
        return reply.model or self.endpoint.model

    def _ask(self, attempts: Attempts) -> Generator[AIMessage, None, Live]:
        request = attempts.outgoing.request
        reply = yield from attempts.ask(request.stream)
        yield from truncation.check_prompt_was_read(attempts, reply)
        weights = self._loaded.weights(reply.model) if self._is_watched(request) else ""
        reply.model = reply.model or self.endpoint.model
        # A Responses reply repeats every tool, which would make each recording far larger.
        raw = {name: part for name, part in reply.exchanges[0].reply.items() if name != "tools"}
        return Live(raw, weights, is_whole=not reply.is_dropped)


def _embed(connection: Connection, texts: Sequence[str]) -> list[list[float]]:
    """Give a vector for each text, in order."""
    if isinstance(texts, str):
        raise TypeError("Give a list of texts, such as [text].")
    size = connection.endpoint.provider.embedding_batch
    batches = (texts[start : start + size] for start in range(0, len(texts), size))
    return [vector for batch in batches for vector in _embed_batch(connection, batch)]


def _embed_batch(connection: Connection, texts: Sequence[str]) -> list[list[float]]:
    # Servers refuse an empty text.
    body = {"model": connection.endpoint.model, "input": [text or " " for text in texts]}
    received = connection.post_until_answered("/embeddings", body)
    rows = [row for reply, _ in received for row in as_objects(as_object(reply).get("data"))]
    rows.sort(key=lambda row: row["index"] if isinstance(row.get("index"), int) else 0)
    vectors = [row["embedding"] for row in rows if isinstance(row.get("embedding"), list)]
    if len(vectors) != len(texts):
        raise unreadable(f"it has {len(vectors)} vectors for {len(texts)} texts")
    return vectors
