"""What the loop needs from a model: messages and tool definitions in, one `AIMessage` out.

A model implements `generate`. Everything else here is a convenience built on it.
"""

import copy
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from toolkit.core.as_tools import as_tools
from toolkit.core.messages import (
    AIMessage,
    AIMessageChunk,
    Message,
    Source,
    as_messages,
    repair_history,
)
from toolkit.core.support.graphs import as_the_graph_wants
from toolkit.core.tools import BaseTool
from toolkit.util import coroutines, threads
from toolkit.util.errors import ModelError

Replay = Literal["default", "prefer", "only", "refresh"]
# What is wanted of a model: its whole reply, or only its `Choice`.
Want = Literal["reply", "choice"]


@dataclass(frozen=True)
class Request:
    """One question to a model.

    Attributes:
        tools: Chat Completions definitions, under the tools' real names.
        tool_choice: None, "auto", "none", "required" or a tool's real name.
        stream: Whether the caller wants the text as it is written.
        repeat: Tells apart samples of the same request, each with its own recording.
        replay: "default" leaves it to the model; "prefer" uses a recording or makes one;
            "only" raises `ReplayMiss` if there is none; "refresh" asks again and records.
    """

    messages: Sequence[Message]
    tools: Sequence[dict[str, Any]] = ()
    tool_choice: str | None = None
    stream: bool = False
    repeat: int = 0
    replay: Replay = "default"


@dataclass(frozen=True)
class Choice:
    """Which tool a model would call first, read from its token probabilities.

    Attributes:
        name: The name that greedy decoding writes, perhaps an invented one; None for no call.
        probabilities: One for each offered tool. With `no_tool` and `other` they sum to 1.
    """

    name: str | None
    probabilities: dict[str, float]
    no_tool: float
    other: float
    source: Source = "live"
    model: str = ""
    usage: dict[str, int] = field(default_factory=dict)
    seconds: float = 0.0
    created: float = 0.0
    recording_keys: tuple[str, ...] = ()


class ChatModel:
    """The one interface of embedded, hosted and scripted models.

    Attributes:
        name: What to show the user, such as "deepseek:NAME". It never holds a key.
        concurrency: How many requests are worth having under way at once.
        can_choose: Whether `choose` works.
        kind: "embedded", "hosted" or "scripted", for views. A model of your own has "model".
        is_recorded: Whether it keeps recordings, so that asking twice gives the same answer.
        parallel_tool_calls: False asks for one call a reply at most.
        may_drift: Whether the weights behind the name can change, as a hosted model's can.
    """

    name = kind = "model"
    is_recorded = False
    concurrency = 1
    can_choose = False
    may_drift = False
    tools: tuple[BaseTool, ...] = ()
    tool_choice: str | None = None
    parallel_tool_calls: bool | None = None
    is_bound = False

    def generate(self, request: Request) -> Iterator[AIMessage]:
        """Yield an `AIMessageChunk` for each piece of text, if asked to stream, then the reply."""
        raise NotImplementedError

    def choose(self, requests: Sequence[Request]) -> Iterator[Choice]:
        """Yield each request's choice, in order, without generating the call."""
        raise ModelError(f"{self.name} gives no token probabilities. Count repeats instead.")

    def has_recording(self, request: Request, want: Want = "reply") -> bool:
        """Whether a recording can answer this, so that the model need not be asked."""
        return False

    def begin_experiment(self) -> None:
        """Forget what was learnt about the server, which may have loaded another model since."""

    def reply(self, request: Request) -> AIMessage:
        for item in self.generate(request):  # noqa: B007
            threads.check()
        return item

    def reply_each(self, requests: Sequence[Request]) -> list[AIMessage]:
        """Give a reply to each request, as many at once as suit this model."""
        return threads.map_in_order(self.reply, list(requests), self.concurrency)

    def bind_tools(
        self,
        tools: Iterable[Any],
        *,
        tool_choice: Any = None,
        parallel_tool_calls: bool | None = None,
    ) -> Self:
        """Give a copy of this model that is told about these tools with every request."""
        bound = copy.copy(self)
        bound.tools, bound.is_bound = tuple(as_tools(tools)), True
        if parallel_tool_calls is not None:
            bound.parallel_tool_calls = parallel_tool_calls
        if isinstance(tool_choice, dict):
            tool_choice = tool_choice.get("function", tool_choice).get("name")
        if tool_choice in ("any", True):
            tool_choice = "required"
        bound.tool_choice = getattr(tool_choice, "name", tool_choice) or None
        allowed = ["auto", "none", "required", *(tool.name for tool in bound.tools)]
        if bound.tool_choice not in (None, *allowed):
            raise ValueError(f"tool_choice is {tool_choice!r}. Use one of: {', '.join(allowed)}.")
        return bound

    def request(self, messages: Any, *, stream: bool = False) -> Request:
        """Build the request for these messages and the bound tools."""
        schemas = [tool.schema for tool in self.tools]
        return Request(repair_history(as_messages(messages)), schemas, self.tool_choice, stream)

    def invoke(self, messages: Any) -> AIMessage:
        reply = self.reply(self.request(messages))
        if self.is_bound:
            reply.offered = [tool.name for tool in self.tools]
        return as_the_graph_wants(reply, messages)

    def stream(self, messages: Any) -> Iterator[AIMessageChunk]:
        """Yield pieces whose texts join up to the reply. The last carries the calls and usage."""
        yield from (
            piece
            for piece in pieces(self.generate(self.request(messages, stream=True)))
            if isinstance(piece, AIMessageChunk)
        )

    async def ainvoke(self, messages: Any) -> AIMessage:
        return await coroutines.call(lambda: self.invoke(messages))

    def astream(self, messages: Any) -> AsyncIterator[AIMessageChunk]:
        return coroutines.iterate(self.stream(messages))

    def __repr__(self) -> str:
        tools = f" with {', '.join(tool.name for tool in self.tools)}" if self.tools else ""
        return f"<{type(self).__name__} {self.name}{tools}>"


def pieces(generated: Iterable[AIMessage]) -> Iterator[AIMessage]:
    """Pass on what `generate` yields, adding a last chunk with all that was not yet streamed."""
    sent = 0
    for item in generated:
        if isinstance(item, AIMessageChunk):
            sent += len(item.content)
        else:
            whole = {part.name: getattr(item, part.name) for part in fields(item)}
            yield AIMessageChunk(**{**whole, "content": item.content[sent:]})
        yield item


def as_model(model: ChatModel | str | None) -> ChatModel:
    """Accept a model, a spec such as "deepseek:NAME", or None for the default model."""
    if isinstance(model, ChatModel):
        return model
    if model is not None and not isinstance(model, str):
        raise TypeError(
            f"A {type(model).__name__} is not a toolkit model. Make one with chat_model(...)."
        )
    from toolkit.models.specs import chat_model

    return chat_model(model)
