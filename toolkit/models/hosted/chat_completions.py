"""The Chat Completions format, which nearly every server speaks.

A call is an entry in the assistant message's `tool_calls`, and its result is a message with the
role "tool" and the same id. `toolkit.models.hosted.chat_stream` reads the streamed form.
"""

import re
from typing import Any

from toolkit.core.messages import AIMessage, Message, ToolMessage
from toolkit.models.hosted.chat_stream import Stream
from toolkit.models.hosted.wire import (
    DROPPED,
    Json,
    Outgoing,
    as_object,
    as_objects,
    text_of,
    unreadable,
    usage_of,
)
from toolkit.util.errors import ModelError

__all__ = ["PATH", "STREAMING", "Stream", "read_reply", "request_body"]

PATH = "/chat/completions"
STREAMING = {"stream": True, "stream_options": {"include_usage": True}}

_CUT_SHORT = re.compile(f"length|max_|filter|malformed|{DROPPED}", re.IGNORECASE)
_USAGE = {"input_tokens": "prompt_tokens", "output_tokens": "completion_tokens"}
_MESSAGE_FIELDS = {"role", "content", "tool_calls", "function_call", "refusal"}
_CALL_FIELDS = {"id", "type", "function", "custom", "index"}


def request_body(outgoing: Outgoing, settings: Json | None = None) -> Json:
    """Give the request's JSON. `settings` are such as `model`, `temperature` and `max_tokens`."""
    body = {
        **(settings or {}),
        "messages": [_message(each, outgoing) for each in outgoing.messages],
    }
    if "max_tokens" in body:
        body[outgoing.provider.max_tokens_field] = body.pop("max_tokens")
    tools, choice = outgoing.tools.definitions, outgoing.request.tool_choice
    if not tools or (choice == "none" and not outgoing.provider.reads_any_tool_choice):
        body.pop("parallel_tool_calls", None)
        return body
    if choice in (None, "auto", "none", "required"):
        return {**body, "tools": tools, **({"tool_choice": choice} if choice else {})}
    name = outgoing.tools.wire_name(choice)
    if outgoing.provider.reads_any_tool_choice:
        named = {"type": "function", "function": {"name": name}}
        return {**body, "tools": tools, "tool_choice": named}
    only = [tool for tool in tools if tool["function"]["name"] == name]
    return {**body, "tools": only, "tool_choice": "required"}


def read_reply(reply: Any, outgoing: Outgoing) -> AIMessage:
    """Turn a server's JSON into a message. Calls count whatever `finish_reason` says."""
    reply = as_object(reply)
    choice, *others = as_objects(reply.get("choices")) or [{}]
    finish = choice.get("finish_reason")
    if finish in ("error", "insufficient_system_resource"):
        raise ModelError(f"The server gave up on its reply ({finish}). Try again.", "server")
    if not isinstance(choice.get("message"), dict) and not finish:
        raise unreadable("it has no message, so it is not a Chat Completions reply")
    message = as_object(choice.get("message"))
    calls = as_objects(message.get("tool_calls"))
    if finish == "tool_calls" and not calls:  # Some gateways give each part a choice of its own.
        parts = (as_object(other.get("message")).get("tool_calls") for other in others)
        calls = [call for part in parts for call in as_objects(part)]
    bodies = [as_object(call.get("function") or call.get("custom")) for call in calls]
    return outgoing.answer(
        text_of(message.get("content")) or text_of(message.get("refusal")),
        [
            (body.get("name"), body.get("arguments", body.get("input")), call.get("id"))
            for call, body in zip(calls, bodies, strict=True)
        ],
        str(finish) if _CUT_SHORT.search(str(finish)) else "",
        announced=finish in ("tool_calls", "function_call"),
        reasoning=text_of(message.get("reasoning_content") or message.get("reasoning")),
        model=text_of(reply.get("model")),
        usage=usage_of(reply.get("usage"), _USAGE),
        notes=[text_of(repair.get("text")) for repair in as_objects(reply.get("stream_repairs"))],
        provider_fields={
            "origin": outgoing.origin,
            "message": _other_fields(message, _MESSAGE_FIELDS),
            "calls": [_other_fields(call, _CALL_FIELDS) for call in calls],
        },
    )


def _message(message: Message, outgoing: Outgoing) -> Json:
    wire: Json = {"role": message.role, "content": message.content}
    if isinstance(message, ToolMessage):
        wire["tool_call_id"] = outgoing.wire_id(message.tool_call_id)
    if not isinstance(message, AIMessage):
        return wire
    private = outgoing.private_fields(message)
    wire.update({**outgoing.provider.message_defaults, **private.get("message", {})})
    extras = private.get("calls", [])
    if len(extras) != len(message.tool_calls):
        extras = [outgoing.provider.foreign_call_fields] + [{}] * len(message.tool_calls)
    if message.tool_calls:
        wire["tool_calls"] = [
            {
                "id": outgoing.wire_id(call["id"]),
                "type": "function",
                "function": {
                    "name": outgoing.tools.wire_name(call["name"]),
                    "arguments": outgoing.tools.wire_arguments(call),
                },
                **extra,
            }
            for call, extra in zip(message.tool_calls, extras, strict=False)
        ]
    return wire


def _other_fields(part: Json, known: set[str]) -> Json:
    return {key: item for key, item in part.items() if key not in known and item not in (None, [])}
