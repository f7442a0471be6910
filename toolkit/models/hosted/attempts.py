"""Sends a server one request, in either format, until it answers or it is no use to go on."""

import re
from collections.abc import Generator
from contextlib import closing
from typing import Any

from toolkit.core.messages import AIMessage, AIMessageChunk, Exchange
from toolkit.models.hosted.connection import Connection
from toolkit.models.hosted.failures import UnreadableCall
from toolkit.models.hosted.transport import Deadline
from toolkit.models.hosted.wire import Json, Outgoing, as_object, shared, text_of, without_nulls
from toolkit.util.errors import ModelError

_WANTS_STREAM = re.compile(r"non-stream|stream mode", re.IGNORECASE)


def read_reply(wire: Any, raw: Any, outgoing: Outgoing) -> AIMessage:
    """A server that cannot parse a model's call sends an error, but the fault is the model's."""
    if said := text_of(as_object(raw).get("unreadable_call")):
        note = f"The server could not read the model's call. It said: {said}"
        return AIMessage(source="live", fault="call_as_text", notes=[*outgoing.notes, note])
    reply: AIMessage = wire.read_reply(raw, outgoing)
    return reply


class Attempts:
    """`wire` is the module of a format. A field of `body` that is None is never sent.

    Attributes:
        reply: The server's answer, once it has given one.
    """

    def __init__(self, connection: Connection, wire: Any, outgoing: Outgoing, body: Json) -> None:
        self.connection, self.wire, self.outgoing, self.body = connection, wire, outgoing, body
        self.deadline = Deadline(connection.timeout)
        self.reply: AIMessage | None = None
        self._is_dropped = self._has_shown = False

    def ask(self, show: bool = False) -> Generator[AIMessage, None, AIMessage]:
        """Yield the text as it is written, if it is to be shown, and return the reply."""
        streams, attempt = show or self.outgoing.provider.always_stream, 0
        while True:
            sent = without_nulls(self.wire.STREAMING | self.body if streams else self.body)
            try:
                raw = yield from self._receive_or_refusal(sent, show)
                reply = read_reply(self.wire, raw, self.outgoing)
            except ModelError as error:
                if self._has_shown:  # Asking again would show the start of the answer twice.
                    raise
                if error.kind == "bad_request" and not streams and _WANTS_STREAM.search(str(error)):
                    streams = True  # Qwen's thinking models insist on it, behind gateways too.
                else:
                    self.connection.wait_or_raise(error, attempt, self.deadline)
                    attempt += 1
                self.outgoing.notes.append(f"The request was sent again, after this: {error}")
            else:
                reply.exchanges.append(Exchange(shared(sent, self.outgoing.messages), raw))
                self.reply, reply.is_dropped = reply, self._is_dropped
                return reply

    def _receive_or_refusal(self, sent: Json, show: bool) -> Generator[AIMessage, None, Any]:
        try:
            return (yield from self._receive(sent, show))
        except UnreadableCall as error:
            return {"unreadable_call": error.said}

    def _receive(self, sent: Json, show: bool) -> Generator[AIMessage, None, Any]:
        stream, whole = self.wire.Stream(), []
        with closing(self.connection.post(self.wire.PATH, sent, self.deadline)) as received:
            for data, is_event in received:
                if not is_event:
                    whole.append(data)
                    continue
                size, text = stream.size, stream.add(data)
                if text and show:
                    self._has_shown = True
                    yield AIMessageChunk(text, source="live")
                if stream.size > size:
                    self.deadline.renew()
        if whole:
            return whole[0]
        if not (stream.is_finished or self._has_shown):
            raise ModelError(f"{self.outgoing.origin} broke off its reply. Try again.", "server")
        self._is_dropped = not stream.is_finished
        return stream.reply()
