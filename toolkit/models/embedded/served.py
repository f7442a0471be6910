"""A student's side of `toolkit serve`: a hosted model that also gives token probabilities."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from toolkit.core.model import Choice, Request, Want
from toolkit.models.embedded import choices
from toolkit.models.hosted import chat_completions
from toolkit.models.hosted.connection import Connection
from toolkit.models.hosted.model import HostedModel
from toolkit.models.hosted.transport import CONNECT_SECONDS, Deadline
from toolkit.models.hosted.wire import Json, Outgoing, as_object, as_objects, unreadable
from toolkit.models.lookup import Live, Lookup
from toolkit.models.toolset import Toolset
from toolkit.util.errors import ModelError


class ServedModel(HostedModel):
    """What `chat_model("local", base_url=...)` gives. On other servers it is a plain one."""

    _chooser: "_RemoteChooser | None" = None

    @property
    def can_choose(self) -> bool:  # type: ignore[override]
        """Ask the server what it has loaded. If it is off, its last answer stands."""

        def ask() -> Live:
            [(listing, _)] = self.connection.post("/models", None, Deadline(CONNECT_SECONDS))
            [entry, *_] = as_objects(as_object(listing).get("data"))
            return Live(entry.get("choices_by"))

        lookup = Lookup(self.identity, {"find": "choices"}, replay="refresh")
        try:
            found: Any = lookup.find_or_call(ask)
        except (ModelError, ValueError):
            found = replace(lookup, replay="prefer").find()
        self._chooser = (
            _RemoteChooser(self.connection, found.reply) if found and found.reply else None
        )
        return self._chooser is not None

    def has_recording(self, request: Request, want: Want = "reply") -> bool:
        if want == "reply" or self._chooser is None:
            return super().has_recording(request)
        return bool(choices.lookup_of(self._chooser, request).find())

    def choose(self, requests: Sequence[Request]) -> Iterator[Choice]:
        if not (self._chooser or self.can_choose):
            return super().choose(requests)
        assert self._chooser
        return choices.choose(self._chooser, requests)

    def _outgoing(self, request: Request) -> Outgoing:
        # The embedded model reads real names, Chinese too, so it must not get aliases.
        outgoing = super()._outgoing(request)
        if outgoing.notes and not self.strict and (self._chooser or self.can_choose):
            outgoing.tools, outgoing.notes = Toolset(request.tools, "as written"), []
        return outgoing


class _RemoteChooser:
    def __init__(self, connection: Connection, weights: str) -> None:
        self.connection, self.weights = connection, weights
        self.name, self.identity = (
            connection.endpoint.model,
            f"{weights} at {connection.endpoint.url}",
        )

    def choice_body(self, request: Request) -> Json:
        outgoing = Outgoing(request)
        outgoing.tools = Toolset(request.tools, "as written")
        messages = chat_completions.request_body(outgoing)["messages"]
        names = [tool["function"]["name"] for tool in request.tools]
        return {"messages": messages, "tools": list(request.tools), "choose": names}

    def read_choices(self, bodies: Sequence[Json]) -> list[Json]:
        body = {"requests": list(bodies), "by": self.weights}
        [(reply, _)] = self.connection.post_until_answered("/choices", body)
        if len(replies := as_objects(as_object(reply).get("choices"))) != len(bodies):
            raise unreadable(f"it has {len(replies)} choices for {len(bodies)} requests")
        return replies
