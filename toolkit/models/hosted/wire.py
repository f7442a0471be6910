"""What the two wire formats share: a history that any server takes, and the checks on a reply."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from toolkit.core.calls import UnreadableArguments, distinct_calls, make_call, with_unique_ids
from toolkit.core.messages import AIMessage, Message, ToolMessage, pair_calls, repair_history
from toolkit.core.model import Request
from toolkit.models.providers import OTHER, Provider
from toolkit.models.toolset import Style, Toolset
from toolkit.util.errors import ModelError

Json = dict[str, Any]

MAX_CALLS_READ = 10_000
# The finish reason that we give a stream that the server ended without one.
DROPPED = "stream_dropped"

_CALL_MARK = re.compile(
    r"(?<!`)(<tool_calls?>|<function[=_]|\[TOOL_CALLS\]|<[|｜](python_tag|tool.call|DSML))"
    r"(?=(.{0,200}))",
    re.DOTALL,
)
_STARTS_AS_JSON = re.compile(r"\s*(```\w*\s*)?(\[\s*)?\{")
_CALL_KEYS = re.compile(r'"(name|arguments|parameters)"\s*:\s*(?:"([^"]{0,200})")?')


class Outgoing:
    """One request, made ready for a server.

    Attributes:
        messages: The history, with one result for each call and no id used twice.
        origin: The identity of the model that is asked. Only it gets its private fields back.
        notes: What had to be repaired.
        max_tokens: The limit on the reply, if one is set.
        may_be_empty: After a tool's result, a model may have nothing to add.
    """

    max_tokens: int | None = None

    def __init__(
        self, request: Request, origin: str = "", provider: Provider = OTHER, strict: bool = False
    ) -> None:
        style: Style = "plain" if provider.plain_schemas else "full"
        if strict and provider.strict != "ignored":
            style = provider.strict
        self.request, self.origin, self.provider = request, origin, provider
        self.tools = Toolset(request.tools, style, provider.needs_items)
        self.notes = list(self.tools.notes)
        if strict and provider.strict == "ignored":
            self.notes.append(
                f"{provider.name} has no strict mode, so only the tool checks a call."
            )
        self.ids: set[str] = set()
        self.messages = self._with_unique_ids(repair_history(request.messages))
        self.may_be_empty = bool(self.messages) and isinstance(self.messages[-1], ToolMessage)

    @property
    def forces_call(self) -> bool:
        return bool(self.request.tools) and self.request.tool_choice not in (None, "auto", "none")

    def wire_id(self, id: str) -> str:
        if not self.provider.short_ids or re.fullmatch("[A-Za-z0-9]{9}", id):
            return id
        return hashlib.sha256(id.encode(errors="replace")).hexdigest()[:9]

    def private_fields(self, message: AIMessage) -> Json:
        """Give what this same model sent with the message and wants back, such as a signature."""
        fields = message.provider_fields
        return fields if fields.get("origin") == self.origin else {}

    def answer(
        self,
        text: str,
        calls: Sequence[tuple[Any, Any, Any]],
        cut_by: str,
        announced: bool,
        **fields: Any,
    ) -> AIMessage:
        """Build the reply from its text and each call's raw name, arguments and id.

        `cut_by` is the server's word for why the reply ended early, or "" if it is whole.
        `announced` is whether the server said that the reply has a call.
        """
        if len(calls) > MAX_CALLS_READ:
            raise unreadable(f"it has more than {MAX_CALLS_READ:,} calls")
        reply = AIMessage(text, source="live", **fields)
        notes = reply.notes = [*self.notes, *reply.notes]
        read = [self.tools.real_call(make_call(*call, notes)) for call in calls]
        if cut_by:
            reply.fault = "cut_off"
            notes.append(f"The reply ended early ({cut_by}).")
            if read:  # Its arguments may not even have begun, which must not pass for having none.
                read[-1]["args"] = UnreadableArguments(str(calls[-1][1] or ""), "they were cut off")
        elif not read and self._has_call_as_text(text):
            reply.fault = "call_as_text"
            notes.append(
                "A call came back as text, and was not run. The server is not parsing this model's "
                "calls: check vLLM's --tool-call-parser, llama.cpp's --jinja or the chat template."
            )
        elif not read and (announced or not (text.strip() or self.may_be_empty)):
            fault = "announced a call and sent none" if announced else "sent an empty reply"
            raise ModelError(
                f"{self.origin} {fault}. Try again, or check that the server can read this "
                "model's calls.",
                "server",
            )
        elif not read and self.forces_call:
            notes.append("tool_choice asked for a call, but the server did not enforce it.")
        notes += [
            f"The arguments of {call['name']} could not be read, and are sent back as {{}}."
            for call in read
            if isinstance(call["args"], UnreadableArguments)
        ]
        reply.tool_calls = distinct_calls(read, set(self.ids), notes)
        return reply

    def _has_call_as_text(self, text: str) -> bool:
        if not self.request.tools or self.request.tool_choice == "none":
            return False
        text = text.rpartition("</think>")[2]
        names = {tool["function"]["name"] for tool in self.tools.definitions}
        if _STARTS_AS_JSON.match(text):
            found = dict(reversed(_CALL_KEYS.findall(text)))
            if "name" in found and len(found) > 1:
                return "arguments" in found or found["name"] in names
        # A model that only explains the markup quotes it, or follows it with no call.
        following = (mark[3] for mark in _CALL_MARK.finditer(text))
        return any("{" in rest or names & {*re.findall(r"[\w-]+", rest)} for rest in following)

    def _with_unique_ids(self, messages: list[Message]) -> list[Message]:
        result: list[Message] = []
        for message, results in pair_calls(messages):
            if isinstance(message, AIMessage):
                calls = with_unique_ids(message.tool_calls, self.ids, self.notes)
                if calls != message.tool_calls:
                    message = replace(message, tool_calls=calls)
                    results = {
                        at: replace(each, tool_call_id=calls[at]["id"])
                        for at, each in results.items()
                    }
            result += [message, *results.values()]
        return result


def shared(body: Json, history: Sequence[Message]) -> Json:
    """Give an equal body that uses the previous request's messages, where they are the same.

    Each reply keeps its request, so a long run would otherwise hold every message many times.
    """
    replies = (each for each in reversed(history) if isinstance(each, AIMessage))
    earlier = next((reply.exchanges[0].request for reply in replies if reply.exchanges), {})
    field = "messages" if "messages" in body else "input"
    if field not in body or field not in earlier:
        return body
    kept = [
        old if old == new else new for old, new in zip(earlier[field], body[field], strict=False)
    ]
    return {**body, field: kept + body[field][len(kept) :]}


def unreadable(reason: str) -> ModelError:
    return ModelError(f"The server's reply cannot be read: {reason}.", "bad_reply")


def as_object(value: Any) -> Json:
    """Give a part of a reply that should be an object. Servers' replies come in every shape."""
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_of(content: Any) -> str:
    """Give the text of a string or of a list of content blocks."""
    if isinstance(content, str):
        return content
    return "".join(text_of(part.get("text") or part.get("refusal")) for part in as_objects(content))


def usage_of(usage: Any, names: Mapping[str, str]) -> dict[str, int]:
    counts = as_object(usage)
    return {ours: counts[name] for ours, name in names.items() if isinstance(counts.get(name), int)}


def without_nulls(fields: Json) -> Json:
    """Several servers refuse an explicit null."""
    return {name: value for name, value in fields.items() if value is not None}
