"""Carries tools between toolkit and LangChain. Only this module imports LangChain."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, get_origin, get_type_hints

from toolkit.core.calls import ToolCall, UnreadableArguments
from toolkit.core.messages import AIMessage, Message, ToolMessage, as_messages
from toolkit.core.one_call import run_call, with_artifact
from toolkit.core.runtime import Command, StateView, ToolRuntime
from toolkit.core.tools import BaseTool, StructuredTool
from toolkit.util.errors import ToolException, ToolkitError

try:
    from langchain_core import messages as their_messages, tools as their_tools
    from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime as TheirRuntime
    from langgraph.types import Command as TheirCommand
except ImportError as error:
    raise ToolkitError("This needs LangChain. Install it: pip install langgraph") from error

_RUNTIME = "toolkit_runtime"
_SHARED = ("context", "config", "store", "stream_writer")


class _Wrapped(their_tools.StructuredTool):
    def _to_args_and_kwargs(
        self, tool_input: Any, tool_call_id: str | None
    ) -> tuple[Any, dict[str, Any]]:
        # The arguments go on as one value: as keywords, "config" or "self" would collide.
        runtime = None
        if isinstance(tool_input, dict) and isinstance(tool_input.get(_RUNTIME), TheirRuntime):
            tool_input = dict(tool_input)
            runtime = tool_input.pop(_RUNTIME)
        return (tool_input, tool_call_id, runtime), {}


def to_langchain(tool: BaseTool) -> their_tools.BaseTool:
    def run(arguments: Any, call_id: str | None, toolkit_runtime: TheirRuntime) -> Any:
        given = {}
        if toolkit_runtime:
            given = {key: getattr(toolkit_runtime, key) for key in _SHARED}
            if tool.signature.injected and isinstance(state := toolkit_runtime.state, dict):
                given["state"] = StateView(state, messages=as_messages(state.get("messages", [])))
        if call_id is None:
            return tool.invoke(arguments, **given)
        call: ToolCall = {"name": tool.name, "args": arguments, "id": call_id}
        *_, result = run_call(call, {tool.name: tool}, ToolRuntime(**given))
        if not result.update:
            return their_message(result)
        messages = map(their_message, [result, *result.update.get("messages", [])])
        return TheirCommand(update={**result.update, "messages": list(messages)})

    return _Wrapped(
        name=tool.name,
        description=tool.description,
        args_schema=tool.parameters,
        return_direct=tool.return_direct,
        func=run,
    )


def their_message(message: Message) -> Any:
    fields: dict[str, Any] = {"type": message.type, "content": message.content, "id": message.id}
    if message.type == "remove":
        return their_messages.RemoveMessage(id=message.id)
    if isinstance(message, ToolMessage):
        kept = ("content", "tool_call_id", "name", "status", "artifact")
        return their_messages.ToolMessage(**{key: getattr(message, key) for key in kept})
    if isinstance(message, AIMessage):
        # These come back in `as_message`, so that a tool that was not offered still cannot run.
        ours = {
            key: getattr(message, key) for key in ("offered", "fault", "source", "provider_fields")
        }
        fields["response_metadata"] = {"toolkit": ours}
        fields["invalid_tool_calls"] = [
            {**call, "args": call["args"].text}
            for call in message.tool_calls
            if isinstance(call["args"], UnreadableArguments)
        ]
        fields["tool_calls"] = [
            call for call in message.tool_calls if not isinstance(call["args"], UnreadableArguments)
        ]
        return their_messages.AIMessage(**fields)
    return their_messages.convert_to_messages([fields])[0]


def from_langchain(theirs: Any) -> BaseTool:
    # Their handler would turn a failure into a result that looks like a success.
    raising = theirs.model_copy(update={"handle_tool_error": False})
    function = getattr(theirs, "func", None) or getattr(theirs, "coroutine", None) or theirs._run
    hints = get_type_hints(function, include_extras=True) if inspect.isroutine(function) else {}
    if isinstance(theirs.args_schema, type):
        hints |= get_type_hints(theirs.args_schema, include_extras=True)
    marks = {name: mark for name, hint in hints.items() if (mark := _mark(hint)) is not None}
    wants_call = theirs.response_format == "content_and_artifact" or any(
        issubclass(_kind(mark), their_tools.InjectedToolCallId) for mark in marks.values()
    )

    def prepared(runtime: ToolRuntime, arguments: dict[str, Any]) -> tuple[Any, Any]:
        for name, mark in marks.items():
            arguments |= _injected(name, mark, runtime)
        call = {"type": "tool_call", "name": theirs.name, "id": runtime.tool_call_id or "call"}
        return {**call, "args": arguments} if wants_call else arguments, dict(runtime.config)

    def run(toolkit_runtime: ToolRuntime, **arguments: Any) -> Any:
        with _our_errors():
            return _ours(raising.invoke(*prepared(toolkit_runtime, arguments)), toolkit_runtime)

    async def run_async(toolkit_runtime: ToolRuntime, **arguments: Any) -> Any:
        with _our_errors():
            value = await raising.ainvoke(*prepared(toolkit_runtime, arguments))
            return _ours(value, toolkit_runtime)

    schema = theirs.tool_call_schema
    if isinstance(theirs, their_tools.Tool) and theirs.args_schema is None:
        schema = {"type": "object", "properties": theirs.args, "required": list(theirs.args)}
    return StructuredTool(
        run_async if inspect.iscoroutinefunction(function) else run,
        theirs.name,
        theirs.description,
        args_schema=schema,
        return_direct=theirs.return_direct,
        handle_tool_error=theirs.handle_tool_error or None,
    )


def _kind(mark: Any) -> type:
    return mark if isinstance(mark, type) else type(mark)


def _mark(hint: Any) -> Any:
    """Give the type or the mark by which LangChain hides a parameter from the model."""
    if (get_origin(hint) or hint) is TheirRuntime:
        return TheirRuntime
    marks = getattr(hint, "__metadata__", ())
    return next((x for x in marks if issubclass(_kind(x), their_tools.InjectedToolArg)), None)


def _injected(name: str, mark: Any, runtime: ToolRuntime) -> dict[str, Any]:
    """LangChain fills a call's id itself. A plain mark leaves the value to the caller."""
    state = {**runtime.state, "messages": list(map(their_message, runtime.state["messages"]))}
    if mark is TheirRuntime:
        shared = {key: getattr(runtime, key) for key in _SHARED}
        return {name: TheirRuntime(state=state, tool_call_id=runtime.tool_call_id, **shared)}
    if issubclass(_kind(mark), InjectedState):
        return {name: state[field] if (field := getattr(mark, "field", None)) else state}
    if issubclass(_kind(mark), InjectedStore):
        return {name: runtime.store}
    context = runtime.context
    given = context if isinstance(context, Mapping) else getattr(context, "__dict__", {})
    return {name: given[name]} if name in given else {}


def _ours(value: Any, runtime: ToolRuntime) -> Any:
    if isinstance(value, TheirCommand):
        return Command(update=value.update or {})
    if not isinstance(value, their_messages.ToolMessage):
        return value
    return with_artifact(value.content, value.artifact, runtime)


@contextmanager
def _our_errors() -> Iterator[None]:
    try:
        yield
    except their_tools.ToolException as error:
        raise ToolException(str(error)) from error
