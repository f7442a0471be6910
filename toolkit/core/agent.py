"""The loop: ask the model, run what it calls, tell it the results, and ask again.

`Agent.advance` is the only loop. `invoke` drains it, `stream` puts what it yields into LangGraph's
formats, and the async forms advance it on a worker thread.
"""

from __future__ import annotations

from collections.abc import (
    AsyncIterator,
    Callable,
    Collection,
    Generator,
    Iterable,
    Iterator,
    Mapping,
)
from itertools import takewhile
from typing import Any, Literal

from toolkit.core.as_tools import as_tools
from toolkit.core.calls import distinct_calls
from toolkit.core.executor import Executor, ToolNode
from toolkit.core.messages import (
    AIMessage,
    AIMessageChunk,
    Message,
    SystemMessage,
    ToolMessage,
    as_messages,
    repair_history,
)
from toolkit.core.model import ChatModel, Request, as_model, pieces
from toolkit.core.one_call import call_with_some
from toolkit.core.runtime import Runtime, StateView, ToolProgress, add_messages, checked_context
from toolkit.core.support.approval import Review
from toolkit.core.support.display import Displayable
from toolkit.core.support.stream_modes import formatted, read_modes
from toolkit.core.tools import BaseTool
from toolkit.util import coroutines, threads
from toolkit.util.text import plural

StopReason = Literal[
    "answer", "return_direct", "max_steps", "cut_off", "call_as_text", "interrupted", "error"
]


class Agent:
    """A model with tools. `create_agent` is this class under the name that LangChain uses.

    Args:
        model: A model, a spec such as "deepseek:NAME", or None for the default. A function of
            `(state, runtime)` may give a model with bound tools for each step.
        tools: A list, a `ToolNode`, or a function of `(state, runtime)` that gives each step's.
        context_schema: The class of `context=`, which is checked against it.
        max_steps: How many times the model may be asked in one run.
        review: Is asked before every call, and gives True, False or changed arguments.
            True in its place asks the user.
    """

    def __init__(
        self,
        model: ChatModel | str | Callable[..., Any] | None = None,
        tools: Iterable[Any] | ToolNode | Callable[..., Iterable[Any]] = (),
        system_prompt: str | SystemMessage | None = None,
        context_schema: Any = None,
        store: Any = None,
        max_steps: int = 10,
        review: Review | bool | None = None,
    ) -> None:
        if not isinstance(max_steps, int) or max_steps < 1:
            raise ValueError(f"max_steps must be a whole number from 1 up, not {max_steps!r}.")
        self.model: Any = model if _is_function(model) else as_model(model)  # type: ignore[arg-type]
        self.select: Any = tools if _is_function(tools) else None
        self.node = tools if isinstance(tools, ToolNode) else ToolNode(() if self.select else tools)  # type: ignore[arg-type]
        if isinstance(self.model, ChatModel) and self.model.is_bound:
            bound = {tool.name for tool in self.model.tools}
            if self.select or self.node.tools_by_name.keys() not in (bound, set()):
                raise ValueError(
                    "The model is bound to other tools than the agent's. Give it unbound."
                )
        prompt = getattr(system_prompt, "content", system_prompt)
        self.system = (SystemMessage(str(prompt)),) if prompt else ()
        self.context_schema, self.store = context_schema, store
        self.max_steps, self.review = max_steps, review
        self.last_run: Run | None = None

    def begin(
        self, input: Any, config: Mapping[str, Any] | None = None, *, context: Any = None
    ) -> Run:
        """Make the run that `advance` fills in. It is also `last_run`, for after an interrupt."""
        state = dict(input) if isinstance(input, Mapping) and "messages" in input else {}
        state["messages"] = repair_history(as_messages(input))
        if not state["messages"]:
            raise ValueError("There is no message to answer. Give the agent a question.")
        context = checked_context(context, self.context_schema)
        runtime = Runtime(context=context, store=self.store, config=config or {})
        run = self.last_run = Run(state, runtime, self.system)
        return run

    def advance(
        self, run: Run, with_text: bool = False, with_progress: bool = False
    ) -> Generator[Event, None, None]:
        """Take the run to its end. Yield each new message, and the run whenever its state is whole.

        Args:
            with_text: Also yield the pieces of a reply as the model writes them.
            with_progress: Also yield what tools report while they run.
        """
        ids = {message.tool_call_id for message in run.messages if isinstance(message, ToolMessage)}
        try:
            yield run
            for step in range(self.max_steps):
                # Ask the model.
                model, tools = self._offer(run)
                reply = yield from self._ask(model, tools, run, step, with_text)
                reply.tool_calls = distinct_calls(reply.tool_calls, ids, reply.notes)
                reply.offered = list(tools)
                run.add(reply)
                if not reply.tool_calls:
                    run.answer, run.stop_reason = reply.content, reply.fault or "answer"
                    yield from (reply, run)
                    return

                # Run what it calls. However this ends, each call gets its result.
                executor = Executor(reply, run.state, run.runtime)
                handle_errors = self.node.handle_tool_errors
                try:
                    yield from (reply, run)
                    for event in executor.run(tools, handle_errors, self.review, with_progress):
                        if isinstance(event, ToolMessage):
                            run.add(event)
                        yield event
                finally:
                    results, update = executor.finish()
                    run.add_the_rest(results, update)
                yield run
                if all(r.status == "success" and tools[r.name].return_direct for r in results):
                    run.answer = "\n".join(map(_own_text, results))
                    run.stop_reason = "return_direct"
                    return
            run.stop_reason = "max_steps"
        except BaseException as error:
            reason: StopReason = "error" if isinstance(error, Exception) else "interrupted"
            run.stop_reason = run.stop_reason or reason
            raise

    def _offer(self, run: Run) -> tuple[ChatModel, Mapping[str, BaseTool]]:
        """Give this step's model and tools. Those that are not offered cannot run."""
        model, tools = self.model, self.node.tools_by_name
        if self.select:
            chosen = as_tools(call_with_some(self.select, StateView(run.state), run.runtime))
            tools = {tool.name: tool for tool in chosen}
        if isinstance(model, ChatModel):
            return model, tools or _bound(model, tools)
        model = as_model(call_with_some(model, StateView(run.state), run.runtime))
        return model, tools if self.select and not model.is_bound else _bound(model, tools)

    def _ask(
        self, model: ChatModel, tools: Mapping[str, BaseTool], run: Run, step: int, stream: bool
    ) -> Generator[Event, None, AIMessage]:
        choice = model.tool_choice
        if step and model is self.model and choice != "none":
            choice = None  # a call forced at every step would leave no way to answer
        schemas = [tool.schema for tool in tools.values()]
        request = Request([*self.system, *run.messages], schemas, choice, stream)
        threads.check()
        if not stream:
            return model.reply(request)
        for item in pieces(model.generate(request)):
            threads.check()
            if isinstance(item, AIMessageChunk):
                yield item
        return item

    def invoke(
        self, input: Any, config: Mapping[str, Any] | None = None, *, context: Any = None
    ) -> Run:
        """Answer text, a list of messages or a state such as `{"messages": [...]}`."""
        run = self.begin(input, config, context=context)
        for _ in self.advance(run):
            pass
        return run

    def stream(
        self,
        input: Any,
        config: Mapping[str, Any] | None = None,
        *,
        context: Any = None,
        stream_mode: str | Collection[str] = "updates",
    ) -> Iterator[Any]:
        """Yield one mode's data as the run goes on, or `(mode, data)` for a list of modes."""
        modes = read_modes(stream_mode)
        run = self.begin(input, config, context=context)
        return formatted(self.advance(run, "messages" in modes, "custom" in modes), stream_mode)

    async def ainvoke(
        self, input: Any, config: Mapping[str, Any] | None = None, *, context: Any = None
    ) -> Run:
        return await coroutines.call(lambda: self.invoke(input, config, context=context))

    def astream(
        self, input: Any, config: Mapping[str, Any] | None = None, **options: Any
    ) -> AsyncIterator[Any]:
        return coroutines.iterate(self.stream(input, config, **options))


create_agent = Agent


class Run(Displayable, Mapping[str, Any]):
    """The final state, as a mapping, with how it came about.

    Attributes:
        trace: Every message in order, with the system prompt and any that a tool removed.
        answer: The model's last words, or a `return_direct` result. Empty if there are none.
        stop_reason: Why the loop ended. None while it is running.
    """

    def __init__(
        self,
        state: dict[str, Any],
        runtime: Runtime | None = None,
        system: tuple[Message, ...] = (),
    ) -> None:
        self.state, self.runtime = state, runtime or Runtime()
        self.trace: list[Message] = [*system, *state["messages"]]
        self.answer = ""
        self.stop_reason: StopReason | None = None

    @property
    def messages(self) -> list[Message]:
        messages: list[Message] = self.state["messages"]
        return messages

    def add(self, message: Message) -> None:
        self.messages.append(message)
        self.trace.append(message)

    def add_the_rest(self, results: list[ToolMessage], update: dict[str, Any]) -> None:
        """End a step: add the results that are not in yet, and the changes to the state."""
        added = sum(1 for _ in takewhile(lambda m: m.role == "tool", reversed(self.trace)))
        for result in results[added:]:
            self.add(result)
        if extra := update.pop("messages"):
            self.trace += [message for message in extra if message.role != "remove"]
            update["messages"] = repair_history(add_messages(self.messages, extra))
        self.state.update(update)

    def followed_by(self, message: Any) -> dict[str, Any]:
        """Give the input that continues this conversation, state and all."""
        return {**self.state, "messages": self.messages + as_messages(message)}

    def to_frame(self) -> Any:
        """Give the trace as a DataFrame, with a row for each message or call."""
        from toolkit.notebook.frames import run_frame

        return run_frame(self)

    def __getitem__(self, key: str) -> Any:
        return self.state[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.state)

    def __len__(self) -> int:
        return len(self.state)

    def __repr__(self) -> str:
        calls = sum(isinstance(message, ToolMessage) for message in self.trace)
        sources = sorted({m.source for m in self.trace if isinstance(m, AIMessage) and m.source})
        facts = [plural(calls, "call"), *sources, f"stop_reason={self.stop_reason!r}"]
        return f"<Run: {', '.join(facts)}, answer={self.answer[:200]!r}>"


# What the loop yields. The run itself comes whenever its state is whole.
Event = AIMessage | ToolMessage | ToolProgress | Run


def _is_function(value: Any) -> bool:
    return callable(value) and not hasattr(value, "invoke")


def _bound(model: ChatModel, known: Mapping[str, BaseTool]) -> dict[str, BaseTool]:
    """Give a model's bound tools. One that is only a definition runs as the agent's of its name."""
    return {tool.name: tool if tool.func else known.get(tool.name, tool) for tool in model.tools}


def _own_text(result: ToolMessage) -> str:
    """Give a result without its last line, if that only tells the model of an edit."""
    return result.content if result.edited_args is None else result.content.rpartition("\n")[0]
