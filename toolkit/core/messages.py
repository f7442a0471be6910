"""The four messages of a tool-calling conversation.

The user asks (`HumanMessage`). The model replies (`AIMessage`), perhaps with tool calls. Each call
gets one `ToolMessage` with the same id. Then the model is asked again, with the whole list.
`pair_calls` and `repair_history` keep that rule, and `as_messages` accepts other libraries' forms.
Messages compare equal on what the model sees; their other fields are for the trace.
"""

import itertools
import os
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

from toolkit.core.calls import (
    ToolCall,
    make_call,
)
from toolkit.util.text import as_json

Source = Literal["live", "replayed", "scripted"]
REMOVE_ALL_MESSAGES = "__remove_all__"
_PROCESS, _numbers = os.urandom(6).hex(), itertools.count()


def _for_trace(**default: Any) -> Any:
    return field(**default, repr=False, compare=False)


class Exchange(NamedTuple):
    """One request exactly as it was sent, and its raw reply. `purpose` explains an extra one."""

    request: dict[str, Any]
    reply: Any
    purpose: str = ""
    recording: Any = None


@dataclass
class Message:
    role: ClassVar[str]
    type: ClassVar[str]

    content: str = ""
    _: KW_ONLY
    id: str = _for_trace(default_factory=lambda: f"{_PROCESS}-{next(_numbers)}")

    def __post_init__(self) -> None:
        if type(self.content) is not str:
            self.content = _text(self.content)

    @property
    def content_blocks(self) -> list[dict[str, Any]]:
        return [{"type": "text", "text": self.content}] if self.content else []

    @property
    def additional_kwargs(self) -> dict[str, Any]:
        """As in LangChain: any calls, in the form that Chat Completions gives them."""
        calls = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": as_json(call["args"])},
            }
            for call in getattr(self, "tool_calls", ())
        ]
        return {"tool_calls": calls} if calls else {}

    def pretty_repr(self) -> str:
        title = f" {self.type.title()} Message ".center(80, "=")
        return "\n".join(filter(None, [title, *self._lines()]))

    def pretty_print(self) -> None:
        print(self.pretty_repr())

    def _lines(self) -> list[str]:
        return [self.content]


class SystemMessage(Message):
    role = type = "system"


class HumanMessage(Message):
    role, type = "user", "human"


@dataclass(kw_only=True)
class AIMessage(Message):
    """A model's reply.

    Attributes:
        source: Who answered: a live model, a recording of one, or a script.
        model: The model's name, as the server reported it.
        usage: `input_tokens` and `output_tokens`, where the server counts them.
        created: When the live model answered, in seconds since the epoch.
        fault: "cut_off" if the reply ended early; "call_as_text" if a call came back as prose.
        is_dropped: The connection broke in mid-reply, so the model is not to blame for the cut.
        offered: The names of the tools bound to the model. `ToolNode` runs no others.
        notes: Repairs, in plain words.
        provider_fields: What a provider wants sent back, such as signed reasoning.
    """

    role, type = "assistant", "ai"

    tool_calls: list[ToolCall] = field(default_factory=list)
    reasoning: str = _for_trace(default="")
    source: Source | None = field(default=None, compare=False)
    model: str = _for_trace(default="")
    usage: dict[str, int] = _for_trace(default_factory=dict)
    seconds: float = _for_trace(default=0.0)
    created: float = _for_trace(default=0.0)
    fault: Literal["cut_off", "call_as_text"] | None = _for_trace(default=None)
    is_dropped: bool = _for_trace(default=False)
    offered: list[str] | None = _for_trace(default=None)
    notes: list[str] = _for_trace(default_factory=list)
    exchanges: list[Exchange] = _for_trace(default_factory=list)
    provider_fields: dict[str, Any] = _for_trace(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.tool_calls = [_call(call) for call in self.tool_calls or ()]

    @property
    def content_blocks(self) -> list[dict[str, Any]]:
        thought = [{"type": "reasoning", "reasoning": self.reasoning}] if self.reasoning else []
        calls = [{**call, "type": "tool_call"} for call in self.tool_calls]
        return [*thought, *super().content_blocks, *calls]

    def _lines(self) -> list[str]:
        lines = [
            f"({self.source})" if self.source in ("replayed", "scripted") else "",
            self.content,
        ]
        lines += ["Tool Calls:"] if self.tool_calls else []
        for call in self.tool_calls:
            lines.append(f"  {call['name']} ({call['id']})")
            lines += [f"    {name}: {value}" for name, value in call["args"].items()]
        return lines


class AIMessageChunk(AIMessage):
    """A piece of a streamed reply. Calls arrive whole, in the last piece."""


@dataclass(kw_only=True)
class ToolMessage(Message):
    """The result of one call. The model sees `content`; `artifact` is the real object.

    Attributes:
        error: Why `status` is "error": "exception", "bad_json", "bad_arguments", "unknown_tool",
            "timeout", "refused", "interrupted" or "not_run".
        progress: What the tool sent through `runtime.stream_writer`.
        notes: Repairs, cuts, masks and cache hits, in plain words.
        edited_args: The arguments that a reviewer put in place of the model's, if any.
        update: The change to the state that the tool asked for with a `Command`.
    """

    role = type = "tool"

    tool_call_id: str
    name: str = ""
    status: Literal["success", "error"] = "success"
    artifact: Any = _for_trace(default=None)
    error: str | None = _for_trace(default=None)
    traceback: str = _for_trace(default="")
    seconds: float = _for_trace(default=0.0)
    progress: list[Any] = _for_trace(default_factory=list)
    notes: list[str] = _for_trace(default_factory=list)
    edited_args: dict[str, Any] | None = _for_trace(default=None)
    update: dict[str, Any] = _for_trace(default_factory=dict)

    def _lines(self) -> list[str]:
        return [f"Name: {self.name}" if self.name else "", self.content]


class RemoveMessage(Message):
    """In a state update, drops the message with this id, or all with `REMOVE_ALL_MESSAGES`."""

    role = type = "remove"


class Turn(NamedTuple):
    """A message. For a model's reply, also the results so far, by the position of their call."""

    message: Message
    results: dict[int, ToolMessage]

    @property
    def calls(self) -> list[tuple[ToolCall, ToolMessage | None]]:
        made = self.message.tool_calls if isinstance(self.message, AIMessage) else []
        return [(call, self.results.get(position)) for position, call in enumerate(made)]


def pair_calls(messages: Iterable[Message]) -> list[Turn]:
    """Put each result with its call. One whose call is gone is a turn of its own."""
    turns: list[Turn] = []
    # Ids are matched within one reply, as some servers use the same id in every reply.
    waiting: dict[str, list[int]] = {}
    results: dict[int, ToolMessage] = {}
    for message in messages:
        if not isinstance(message, ToolMessage):
            waiting, results = {}, {}
            turns.append(Turn(message, results))
            for position, call in enumerate(getattr(message, "tool_calls", ())):
                waiting.setdefault(call["id"], []).append(position)
        elif positions := waiting.get(message.tool_call_id):
            results[positions.pop(0)] = message
        else:
            turns.append(Turn(message, {}))
    return turns


def repair_history(messages: Iterable[Message]) -> list[Message]:
    """Give each call exactly one result. A provider refuses any other history, from then on."""
    repaired: list[Message] = []
    for turn in pair_calls(messages):
        if not isinstance(turn.message, ToolMessage):
            missing = (call for call, result in turn.calls if result is None)
            repaired += [turn.message, *turn.results.values()]
            repaired += [not_run(call, "this call has no result") for call in missing]
    return repaired


def not_run(call: ToolCall, reason: str = "the run stopped before this call began") -> ToolMessage:
    """Give the result of a call whose tool has not run."""
    text = f"Error: {reason}."
    return ToolMessage(
        text, tool_call_id=call["id"], name=call["name"], status="error", error="not_run"
    )


_BY_ROLE: dict[str, type[Message]] = {
    **{
        name: kind
        for kind in (SystemMessage, HumanMessage, RemoveMessage)
        for name in (kind.role, kind.type)
    },
    "developer": SystemMessage,
}


def as_message(value: Any) -> Message:
    """Accept a message, text, a `(role, text)` pair, an OpenAI dict or a LangChain message."""
    if isinstance(value, Message):
        return value
    if isinstance(value, str):
        return HumanMessage(value)
    if isinstance(value, tuple | list) and len(value) == 2:
        value = {"role": value[0], "content": value[1]}
    fields = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
    role = fields.get("role") or fields.get("type")
    content = fields.get("content", "")
    known = {"id": fields["id"]} if fields.get("id") else {}
    if role in ("assistant", "ai"):
        calls = [*(fields.get("tool_calls") or ()), *(fields.get("invalid_tool_calls") or ())]
        known |= {key: fields[key] for key in ("source", "provider_fields") if fields.get(key)}
        known |= (fields.get("response_metadata") or {}).get("toolkit", {})
        return AIMessage(content, tool_calls=calls, **known)
    if role == "tool":
        known |= {key: fields[key] for key in ("name", "status") if fields.get(key)}
        return ToolMessage(content, tool_call_id=fields.get("tool_call_id", ""), **known)
    if role not in _BY_ROLE:
        raise ValueError(
            f"{repr(value)[:80]} is not a message. Give text, or a dict with 'content' and "
            "a 'role' of system, user, assistant or tool."
        )
    return _BY_ROLE[role](content, **known)


def as_messages(value: Any) -> list[Message]:
    """Accept one message in any form, a list of them, or a state with a "messages" key."""
    if isinstance(value, Mapping) and "messages" in value:
        value = value["messages"]
    value = getattr(value, "messages", value)
    is_pair = isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], str)
    if (
        is_pair
        or isinstance(value, str | Mapping)
        or hasattr(value, "content")
        or not isinstance(value, Iterable)
    ):
        value = [value]
    return [as_message(item) for item in value]


def _call(call: Mapping[str, Any]) -> ToolCall:
    body = call.get("function", call)
    return make_call(body.get("name"), body.get("args", body.get("arguments")), call.get("id"))


def _text(content: Any) -> str:
    if not isinstance(content, list):
        return "" if content is None else str(content)
    if any(isinstance(block, Mapping) and "text" not in block for block in content):
        raise ValueError(
            "A message can hold only text here, and this one has another kind of block."
        )
    return "".join(block["text"] if isinstance(block, Mapping) else str(block) for block in content)
