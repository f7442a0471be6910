"""One tool call: find the tool, check the arguments, ask for approval, run, write the result.

Whatever goes wrong on the way becomes the result, because a model that is told can try again.
"""

import inspect
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from toolkit.core.calls import ToolCall, UnreadableArguments, copy_arguments
from toolkit.core.messages import REMOVE_ALL_MESSAGES, ToolMessage, as_messages, not_run
from toolkit.core.runtime import Command, ToolRuntime
from toolkit.core.support import audit
from toolkit.core.support.approval import Review, ask_approval, ask_review
from toolkit.core.support.masking import CallMask
from toolkit.core.support.results import cut, listed, to_text
from toolkit.util import coroutines, threads
from toolkit.util.errors import ArgumentError, Refused, ToolException, ToolTimeout

if TYPE_CHECKING:
    from toolkit.core.tools import BaseTool

ErrorHandler = bool | str | type[Exception] | tuple[type[Exception], ...] | Callable[..., Any]


class UnknownTool(ToolException):
    """The model named a tool that it was not offered."""


def run_call(
    call: ToolCall,
    tools: Mapping[str, "BaseTool"],
    runtime: ToolRuntime,
    handle_errors: ErrorHandler = True,
    review: Review | bool | None = None,
    from_model: bool = True,
) -> Iterator[ToolMessage]:
    """Answer one call. The last message that this yields is the result.

    It is a generator so that it can pause before the tool runs. The user is asked about a reply's
    calls one at a time, and then the calls go on together, each on its own thread.

    Args:
        handle_errors: What the model is told about an error, as in `ToolNode`.
        review: Is asked before the arguments are checked, so that it can mend them.
        from_model: False if a program made the call. It gets the tool's own value in `artifact`.
    """
    result = not_run(call)
    mask = CallMask(result.notes, runtime)
    tool, arguments, started, to_raise = None, call["args"], 0.0, None
    try:
        # 1. Find the tool. A name that is only close is never run.
        if (tool := tools.get(call["name"])) is None:
            names = ", ".join(tools) or "none"
            raise UnknownTool(f"there is no tool {call['name'][:100]!r}. The tools are: {names}.")

        # 2. Check the arguments, which a reviewer may first mend. The tool gets a copy, so the
        # history keeps what the model wrote.
        if review:
            arguments = ask_review(review, tool, call, result)
        given = copy_arguments(arguments) if from_model else arguments
        values = tool.arguments.check(given, result.notes)

        # 3. Ask for approval, unless the user has just given it.
        if tool.approval and not (tool.approval is True and review is True):
            approved = ask_approval(tool.approval, {**call, "args": arguments}, result)
            if approved is not arguments:
                arguments, values = approved, tool.arguments.check(copy_arguments(approved), [])
        yield replace(result) if from_model else result  # the pause: so far it has not run

        # 4. Run.
        started = time.perf_counter()
        with mask.running(tool.func, values, now=from_model):
            value = _execute(tool, values, runtime, result, mask)
            if from_model:
                _take_value(value, result)
            else:
                result.status, result.error, result.artifact = "success", None, value
    # A tool that calls sys.exit, as argparse does, has failed. It has not asked to end the kernel.
    except (Exception, SystemExit) as error:
        mask.add_error(error)
        to_raise = _take_error(error, call, tool, handle_errors, result, from_model)

    # 5. Write the result: secrets masked, long text cut, and any change to the call told.
    threads.check()
    result.seconds = started and time.perf_counter() - started
    if from_model or result.error:
        mask.apply(result, is_tools_own=bool(started))
        result.content = cut(result.content, tool.max_result_chars if tool else 2000, result.notes)
        result.content += mask.text(edit_notice(result))
    audit.record(result, arguments, runtime.context, mask)
    yield result
    if to_raise:
        raise to_raise


def edit_notice(result: ToolMessage) -> str:
    """The history keeps the model's own call, so the result must say what ran in its place."""
    if result.edited_args is None:
        return ""
    return f"\n(The user changed this call's arguments to {to_text(result.edited_args)}.)"


def _execute(
    tool: "BaseTool",
    values: dict[str, Any],
    runtime: ToolRuntime,
    result: ToolMessage,
    mask: CallMask,
) -> Any:
    """Give the function's own value, or the one that the tool's cache has kept."""

    def write_progress(update: Any) -> None:
        result.progress.append(update := mask.value(update))
        if not result.seconds:  # a tool that has timed out may still be running
            runtime.stream_writer(update)

    signature, own_runtime = tool.signature, runtime
    if signature.injected:
        call_id = result.tool_call_id or None
        own_runtime = replace(runtime, tool_call_id=call_id, stream_writer=write_progress)
    if entry := tool.cache and tool.results.entry(tool, values, own_runtime, result.notes):
        if entry.is_fresh:
            return entry.value
        own_runtime = entry.runtime

    keywords = {**values, **dict.fromkeys(signature.injected, own_runtime)}
    first = [keywords.pop(each.name, each.default) for each in signature.positional]
    function = partial(tool.runnable(), *first, **keywords)
    if tool.timeout is None or tool.is_async:
        value = function()
    else:
        value = threads.wait(threads.start(function), tool.timeout)
    if hasattr(value, "__await__"):
        value = coroutines.run_coroutine(value, tool.timeout, own_thread=tool.only_blocks)

    if entry:
        entry.keep(value)
    return value


def with_artifact(content: Any, artifact: Any, runtime: ToolRuntime) -> Any:
    """Give what a tool returns to keep an object beside its text. A direct call gets the text."""
    if runtime.tool_call_id is None:
        return content
    return ToolMessage(to_text(content), tool_call_id=runtime.tool_call_id, artifact=artifact)


def _take_value(value: Any, result: ToolMessage) -> None:
    """Put what a tool returned into its result."""
    if isinstance(value, Iterator):  # it does its work, and fails, only as it is read
        value = listed(value)
    if (type(value).__module__, type(value).__name__) == ("langgraph.types", "Command"):
        value = Command(value.update or {})
    shown = _take_command(value, result) if isinstance(value, Command) else value
    if isinstance(shown, ToolMessage):
        result.content, result.artifact = to_text(shown.content), shown.artifact
        result.status, result.error = shown.status, "exception" if shown.status == "error" else None
    else:
        result.content, result.artifact = to_text(shown), value
        result.status, result.error = "success", None


def _take_command(command: Command, result: ToolMessage) -> ToolMessage | str:
    """Put a command's change of the state into the result, and give what the model is told."""
    update = dict(command.update)
    messages = as_messages(update.pop("messages", []))
    own = [message for message in messages if isinstance(message, ToolMessage)]
    others = [message for message in messages if not isinstance(message, ToolMessage)]
    result.update = {**update, "messages": others} if others else update
    if own:
        return replace(own[0], content="\n".join(message.content for message in own))
    if any(message.id == REMOVE_ALL_MESSAGES for message in others):
        return "The earlier conversation was cleared."
    # Only the keys: the state is not the model's to read.
    return f"Updated {', '.join(result.update)}." if result.update else "Done."


def _take_error(
    error: BaseException,
    call: ToolCall,
    tool: "BaseTool | None",
    handler: ErrorHandler,
    result: ToolMessage,
    from_model: bool,
) -> BaseException | None:
    """Put an error into the result. Give it back if the user wants it raised as well."""
    kind = _kind_of(error, call)
    own_handler = tool.handle_tool_error if tool and isinstance(error, ToolException) else None
    text: str | None = None
    if tool is None:
        text = f"Error: {error}"
    elif kind == "refused":
        text = str(error) if from_model else None
    elif own_handler is True:
        text = str(error)
    else:
        try:
            text = _explain(error, handler if own_handler is None else own_handler, tool.name)
        except Exception as handlers_own:
            error = handlers_own
    result.content = to_text(_explain(error, True, "") if text is None else text)
    result.status, result.error, result.artifact = "error", kind, error
    if tool and kind == "exception":
        result.traceback = to_text(_traceback(error, tool))
    return error if text is None else None


def _kind_of(error: BaseException, call: ToolCall) -> str:
    if isinstance(error, ArgumentError):
        return "bad_json" if isinstance(call["args"], UnreadableArguments) else "bad_arguments"
    kinds = {UnknownTool: "unknown_tool", Refused: "refused", ToolTimeout: "timeout"}
    return next((kind for cause, kind in kinds.items() if isinstance(error, cause)), "exception")


def _explain(error: BaseException, handler: ErrorHandler, tool_name: str) -> str | None:
    """Give what the model is told about an error, or None if the error is to be raised."""
    if isinstance(handler, str):
        return handler
    if isinstance(handler, type | tuple):
        handler = isinstance(error, handler)
    if callable(handler):
        return to_text(call_with_some(handler, error, tool_name))
    # A KeyError's text is only the key, which says nothing without the error's name.
    plain = isinstance(error, ValueError | ToolException | ToolTimeout) and str(error)
    text = plain or f"{type(error).__name__}: {error}".removesuffix(": ")
    # After a timeout the work may still finish, so the model is not invited to repeat it.
    advice = "" if isinstance(error, ToolTimeout) else "\n Please fix your mistakes."
    return f"Error: {text}{advice}" if handler else None


def _traceback(error: BaseException, tool: "BaseTool") -> str:
    """Give the traceback from the tool's own function onwards, or whole if that is not in it."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code is not tool.code:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames or error.__traceback__))


def call_with_some(function: Callable[..., Any], first: Any, second: Any) -> Any:
    """Call a user's function with both arguments if it takes two, else with the first."""
    try:
        inspect.signature(function).bind(first, second)
    except (TypeError, ValueError):
        return function(first)
    return function(first, second)
