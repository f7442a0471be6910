"""Runs all the calls of one reply. Each gets exactly one result, and results keep call order."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

from toolkit.core.as_tools import as_tools
from toolkit.core.calls import call_key, distinct_calls
from toolkit.core.messages import AIMessage, ToolMessage, as_messages, not_run
from toolkit.core.one_call import ErrorHandler, run_call
from toolkit.core.runtime import Runtime, StateView, ToolProgress, ToolRuntime
from toolkit.core.support import audit
from toolkit.core.support.approval import Review
from toolkit.core.support.graphs import as_the_graph_wants
from toolkit.core.support.masking import CallMask
from toolkit.core.tools import BaseTool
from toolkit.util import coroutines, threads
from toolkit.util.language import tr
from toolkit.util.reach import refers_to_connection

MAX_CALLS = 128


class Executor:
    """Runs the calls of one reply. However `run` ends, `finish` then gives a result for each."""

    def __init__(self, reply: AIMessage, state: Mapping[str, Any], runtime: Runtime) -> None:
        view = StateView(state, messages=list(state["messages"]))
        self.reply, self.runtime = reply, ToolRuntime(**vars(runtime), state=view)
        # The latest word on each call, by its position in the reply.
        self.results = [not_run(call) for call in reply.tool_calls]
        self.begun: set[int] = set()
        self.workers: dict[int, Future[None]] = {}
        self.inbox: threads.Inbox[ToolProgress] = threads.Inbox()

    def run(
        self,
        tools: Mapping[str, BaseTool],
        handle_errors: ErrorHandler = True,
        review: Review | bool | None = None,
        with_progress: bool = False,
    ) -> Iterator[ToolMessage | ToolProgress]:
        """Yield the results in call order, and if asked each tool's progress as it comes."""
        if with_progress:
            self.runtime.stream_writer = lambda update: self.inbox.put(ToolProgress(update))
        ready = self._prepare(tools, handle_errors, review)
        self._note_equal_calls(ready)

        # A lone call stays on this thread, where %debug can reach it, unless this thread has
        # something else to do meanwhile: pass on progress, or notice a cancelled `await`.
        is_awaited = threads.caller_loop.get() is not None
        for number, steps in ready.items():
            tool = tools[self.results[number].name]
            is_busy = len(ready) > 1 or is_awaited or (with_progress and tool.signature.injected)
            if is_busy and self._may_leave_thread(tool):
                self.workers[number] = self.inbox.start(partial(self._resume, number, steps))

        # Wait for each call in turn, or run it now if no worker has it.
        for number in range(len(self.results)):
            if worker := self.workers.get(number):
                yield from self.inbox.until(worker.done)
                worker.result()
            elif number in ready and is_awaited and not tools[self.results[number].name].is_async:
                threads.on_calling_thread(partial(self._resume, number, ready[number]))
            elif number in ready:
                self.begun.add(number)
                for result in ready[number]:
                    self.results[number] = result
            yield from self.inbox.until(lambda: True)
            yield self.results[number]

    def finish(self) -> tuple[list[ToolMessage], dict[str, Any]]:
        """Give every call's result, even after an interrupt, and their changes to the state."""
        for worker in self.workers.values():
            worker.cancel()
        results, update = list(self.results), dict[str, Any](messages=[])
        for number, result in enumerate(results):
            if result.error == "not_run":
                if number in self.begun:
                    text = "Error: the call was interrupted. Its work may still finish."
                    results[number] = result = replace(result, content=text, error="interrupted")
                arguments = result.edited_args or self.reply.tool_calls[number]["args"]
                audit.record(result, arguments, self.runtime.context, CallMask([], self.runtime))
            for key, value in result.update.items():
                if key in update and key != "messages":
                    result.notes.append(
                        tr("This replaced the {key!r} that an earlier call had set.", key=key)
                    )
                update[key] = update[key] + value if key == "messages" else value
        return results, update

    def _prepare(
        self,
        tools: Mapping[str, BaseTool],
        handle_errors: ErrorHandler,
        review: Review | bool | None,
    ) -> dict[int, Iterator[ToolMessage]]:
        """Take each call as far as the pause in `run_call`, and give those that may run."""
        ready = {}
        for number, call in enumerate(self.reply.tool_calls):
            if reason := self._reason_not_to_run(number):
                self.results[number] = not_run(call, reason)
                continue
            steps = run_call(call, tools, self.runtime, handle_errors, review)
            self.results[number] = next(steps)
            if self.results[number].error == "not_run":
                ready[number] = steps
            else:
                next(steps, None)  # raises the error, if that is what the user asked for
        return ready

    def _reason_not_to_run(self, number: int) -> str:
        if self.reply.fault == "cut_off":
            return "the reply was cut off, so this call was not run"
        return f"not run. One reply may make {MAX_CALLS} calls" if number >= MAX_CALLS else ""

    def _resume(self, number: int, steps: Iterator[ToolMessage]) -> None:
        self.begun.add(number)
        for result in steps:
            self.results[number] = result

    def _may_leave_thread(self, tool: BaseTool) -> bool:
        context = self.runtime.context if tool.signature.injected else None
        return tool.parallel and not refers_to_connection(context)

    def _note_equal_calls(self, ready: Mapping[int, Any]) -> None:
        """Equal calls all run, as "roll the die twice" needs. But a model may also just stutter."""
        first: dict[str, int] = {}
        for number in ready if len(ready) > 1 else ():
            if first.setdefault(call_key(self.reply.tool_calls[number]), number) != number:
                self.results[number].notes.append(tr("An equal call in this reply ran too."))


class ToolNode:
    """Answers the calls in the last message. It works alone, in an agent and in LangGraph.

    Args:
        handle_tool_errors: What a failed call's result says: True (the error), a text, or what a
            function of `(error)` or `(error, tool_name)` gives. False raises the error instead.
    """

    def __init__(self, tools: Iterable[Any], handle_tool_errors: ErrorHandler = True) -> None:
        self.tools_by_name = {tool.name: tool for tool in as_tools(tools)}
        self.handle_tool_errors = handle_tool_errors
        self.__name__ = "tools"  # what LangGraph calls the node

    def invoke(
        self, state: Any, config: Mapping[str, Any] | None = None, **runtime: Any
    ) -> dict[str, Any]:
        """Give `{"messages": results}`, and any keys that a `Command` set.

        `context=` and `store=` fill the tools' `ToolRuntime`.
        """
        messages = as_messages(state)
        reply = messages[-1] if messages else None
        if not isinstance(reply, AIMessage):
            raise ValueError(
                "ToolNode answers the calls in the last message, which must be an AIMessage."
            )
        # In place, so that the caller's history has the same ids as the results.
        reply.tool_calls = distinct_calls(reply.tool_calls, set(), reply.notes)
        tools = self.tools_by_name
        if reply.offered is not None:
            tools = {name: tools[name] for name in reply.offered if name in tools}
        whole = {**(state if isinstance(state, Mapping) else {}), "messages": messages}
        executor = Executor(reply, whole, Runtime(config=config or {}, **runtime))
        try:
            for _ in executor.run(tools, self.handle_tool_errors):
                pass
        except BaseException as error:
            error.messages = executor.finish()[0]  # type: ignore[attr-defined]
            raise
        results, update = executor.finish()
        added = [as_the_graph_wants(each, state) for each in results + update["messages"]]
        return {**update, "messages": added}

    async def ainvoke(
        self, state: Any, config: Mapping[str, Any] | None = None, **runtime: Any
    ) -> dict[str, Any]:
        return await coroutines.call(lambda: self.invoke(state, config, **runtime))

    def __call__(self, state: Any, config=None, runtime: Any = None) -> dict[str, Any]:  # type: ignore[no-untyped-def]
        # LangGraph fills these by name, and `config` only if it has no annotation of ours.
        given = {
            key: getattr(runtime, key) for key in ("context", "store", "stream_writer") if runtime
        }
        return self.invoke(state, config, **given)
