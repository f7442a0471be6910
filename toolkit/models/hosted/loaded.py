"""Notices when one's own server has loaded another model under the same name.

Before an experiment replays, one of its requests is sent again, to hear which model answers now.
Some servers only repeat the name that they were asked for, so their list of models is read too.
"""

import hashlib
from collections.abc import Callable

from toolkit.core.messages import AIMessage
from toolkit.models.hosted.connection import Connection
from toolkit.models.hosted.transport import CONNECT_SECONDS, Deadline
from toolkit.models.hosted.wire import as_object, as_objects
from toolkit.models.recordings import replay_mode
from toolkit.util.errors import ModelError


class Loaded:
    """What is known of a server's model, for the length of one experiment."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.forget()

    def forget(self) -> None:
        self.name: str | None = None
        self.is_off = self.was_checked = self.has_answered = False
        self._weights: str | None = None

    def wrote(self, reply: AIMessage, weights: str, ask: Callable[[], str] | None) -> bool:
        """Whether a recorded reply is from the model that is loaded now, if any is."""
        if self.name is None and not self.was_checked:
            self._check(ask)
        if self.is_off and self.connection.endpoint.may_be_gateway:
            return True
        if self.is_off and self.name is None:  # The first recording then stands for the server.
            self.name, self._weights = reply.model, weights
        return reply.model == self.name and (
            not weights or self.weights(self.name) in ("", weights)
        )

    def _check(self, ask: Callable[[], str] | None) -> None:
        self.is_off = not ask or replay_mode() == "only"
        try:
            self.name = ask() if ask and not self.is_off else None
        except ModelError as error:
            # A server that is busy, or still loading its model, is not off.
            self.is_off = error.kind not in ("timeout", "rate_limit") and "HTTP 503" not in str(
                error
            )
        self.was_checked = True

    def heard(self, reply: AIMessage) -> None:
        """Take note of an answer. Raise if the experiment's earlier ones are another model's."""
        endpoint = self.connection.endpoint
        if (
            self.name not in (None, reply.model)
            and self.has_answered
            and not endpoint.may_be_gateway
        ):
            raise ModelError(
                f"The model at {endpoint.url} changed from {self.name} to {reply.model} during the "
                "experiment. Run it again, to get every answer from one model.",
                "setup",
            )
        self.name, self.has_answered = reply.model, True

    def weights(self, name: str) -> str:
        """Give a digest of what the server's list says about the model's file, or ""."""
        if (weights := self._weights) is None:
            weights = self._weights = self._listed(name)
        return weights

    def _listed(self, name: str) -> str:
        endpoint = self.connection.endpoint
        try:
            [(listing, _)] = self.connection.post("/models", None, Deadline(CONNECT_SECONDS))
        except (ModelError, ValueError):
            return ""
        for entry in as_objects(as_object(listing).get("data")):
            if entry.get("id") in (name, endpoint.model, f"{endpoint.model}:latest"):
                # Only Ollama gives the time of the model's last change. Others give the time now.
                is_ollama = endpoint.provider.name == "ollama" or entry.get("owned_by") == "library"
                changed = entry.get("created") if is_ollama else None
                facts = [changed, entry.get("root"), as_object(entry.get("meta")).get("size")]
                return hashlib.sha256(repr(facts).encode()).hexdigest()[:12] if any(facts) else ""
        return ""
