"""Chat Completions from the server's side: a client's JSON in, and our reply as JSON out."""

import time
import uuid
from dataclasses import replace
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError, field_validator

from toolkit.core.calls import ToolCall, UnreadableArguments
from toolkit.core.messages import AIMessage, as_message
from toolkit.core.model import Choice, Request
from toolkit.models.embedded.choices import BATCH_CASES
from toolkit.util.text import as_json

Json = dict[str, Any]
Body = TypeVar("Body", bound=BaseModel)


class _Parameters(BaseModel):
    properties: Json = {}
    required: list[str] = []


class _Function(BaseModel):
    name: str = Field(min_length=1)
    description: str | None = None
    parameters: Json | None = None

    @field_validator("parameters")
    @classmethod
    def _checked(cls, schema: Json | None) -> Json | None:
        """Keep the schema as it came: the order of its keys is part of the prompt."""
        _Parameters.model_validate(schema or {})
        return schema


class _Tool(BaseModel):
    function: _Function


class ChatRequest(BaseModel):
    """What we honour of a request. Fields that only tune sampling, such as `top_p`, are ignored."""

    messages: list[Json] = Field(min_length=1)
    tools: list[_Tool] | None = None
    tool_choice: Literal["auto", "none", "required"] | _Tool | None = None
    parallel_tool_calls: bool | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    stream: bool | None = None
    stream_options: Json | None = None
    n: Literal[1] | None = None
    stop: Any = None
    response_format: Json | None = None


class _ChoiceRequests(BaseModel):
    requests: list[ChatRequest] = Field(min_length=1, max_length=BATCH_CASES)
    by: str


def read_question(content: bytes) -> tuple[ChatRequest, Request]:
    """Raise `ValueError`, in words fit for the client, if the request cannot be answered."""
    question = _validated(ChatRequest, content)
    return question, _request(question)


def read_choice_requests(content: bytes) -> tuple[list[Request], str]:
    """Give the requests, and the weights that are expected."""
    asked = _validated(_ChoiceRequests, content)
    requests = [replace(_request(each), tool_choice=None) for each in asked.requests]
    return requests, asked.by


def written_choice(choice: Choice) -> Json:
    tools, tokens = list(choice.probabilities.values()), choice.usage.get("input_tokens", 0)
    return {"name": choice.name, "tools": tools, "no_tool": choice.no_tool, "tokens": tokens}


def _validated(kind: type[Body], content: bytes) -> Body:
    try:
        return kind.model_validate_json(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(
            f"{'.'.join(map(str, first['loc'])) or 'The body'}: {first['msg']}."
        ) from None


def _request(question: ChatRequest) -> Request:
    if question.stop or (question.response_format or {}).get("type", "text") != "text":
        raise ValueError(
            "stop and response_format are not offered. For structured output, force a tool."
        )
    tools = [
        {"type": "function", **tool.model_dump(exclude_unset=True)} for tool in question.tools or ()
    ]
    choice = question.tool_choice
    name = choice.function.name if isinstance(choice, _Tool) else choice
    if isinstance(choice, _Tool) and name not in [tool["function"]["name"] for tool in tools]:
        raise ValueError(f"tool_choice names {name!r}, which is not among the tools.")
    try:
        messages = [as_message(message) for message in question.messages]
    except (TypeError, AttributeError):
        raise ValueError("messages: one of them is not in the Chat Completions form.") from None
    return Request(messages, tools, name, bool(question.stream))


class Writer:
    """Writes one reply, whole or as the chunks of a stream."""

    def __init__(self, question: ChatRequest, model: str) -> None:
        self.question = question
        self.head = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": model,
        }

    def whole(self, reply: AIMessage) -> Json:
        message: Json = {"role": "assistant", "content": reply.content}
        if calls := self._calls(reply):
            message |= {"content": reply.content or None, "tool_calls": calls}
        choice = {"index": 0, "message": message, "finish_reason": _finish(reply)}
        return {
            **self.head,
            "object": "chat.completion",
            "choices": [choice],
            "usage": _usage(reply),
            "notes": reply.notes,
        }

    def chunk(self, delta: Json, finish: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {**self.head, "object": "chat.completion.chunk", "choices": [choice]}

    def last_chunks(self, reply: AIMessage) -> list[Json]:
        calls = [{"index": index, **call} for index, call in enumerate(self._calls(reply))]
        chunks = [self.chunk({"tool_calls": [call]}) for call in calls]
        chunks.append({**self.chunk({}, _finish(reply)), "notes": reply.notes})
        if (self.question.stream_options or {}).get("include_usage"):
            chunks.append({**self.chunk({}), "choices": [], "usage": _usage(reply)})
        return chunks

    def _calls(self, reply: AIMessage) -> list[Json]:
        return [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": _arguments(call)},
            }
            for call in reply.tool_calls
        ]


def _arguments(call: ToolCall) -> str:
    # Broken arguments must stay broken: as "{}" the client would run the tool on its defaults.
    arguments = call["args"]
    return (
        (arguments.text or "{")
        if isinstance(arguments, UnreadableArguments)
        else as_json(arguments)
    )


def _finish(reply: AIMessage) -> str:
    return "length" if reply.fault == "cut_off" else "tool_calls" if reply.tool_calls else "stop"


def _usage(reply: AIMessage) -> Json:
    read, written = reply.usage.get("input_tokens", 0), reply.usage.get("output_tokens", 0)
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
