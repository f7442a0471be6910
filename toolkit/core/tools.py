"""A tool is a function with a description. The model reads `.schema`, and we run `.invoke`.

`@tool` makes a `StructuredTool` from a function. `BaseTool` has all that tools share.
"""

import copy
import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from types import CodeType, MethodType
from typing import TYPE_CHECKING, Any, Self, overload

from pydantic import BaseModel

from toolkit.core.calls import make_call
from toolkit.core.one_call import ErrorHandler, run_call
from toolkit.core.runtime import ToolRuntime
from toolkit.core.schema import Arguments, FromHints, FromJsonSchema, FromModel
from toolkit.core.support.approval import Review
from toolkit.core.support.cache import ResultCache
from toolkit.core.support.display import Displayable
from toolkit.core.support.docstrings import Docstring, parse_docstring
from toolkit.core.support.json_schema import Schema
from toolkit.core.support.options import copy_defaults, set_options
from toolkit.core.support.reloading import update_earlier_versions, version_of
from toolkit.core.support.signature import Signature, innermost, needs_instance, read_signature
from toolkit.util import coroutines, spellings, threads
from toolkit.util.errors import ArgumentError, ToolException
from toolkit.util.reach import refers_to_connection


@overload
def tool(target: Callable[..., Any], /, **options: Any) -> "StructuredTool": ...


@overload
def tool(
    target: str | None = None, /, **options: Any
) -> Callable[[Callable[..., Any]], "StructuredTool"]: ...


def tool(target: Any = None, /, **options: Any) -> Any:
    """Make a function a tool: `@tool`, `@tool("name")`, `@tool(timeout=5)` or `tool(function)`.

    The options are `name`, `description`, `args_schema` and the attributes of `BaseTool`.
    """
    if target is None or isinstance(target, str):
        return partial(tool, **options, **({} if target is None else {"name": target}))
    if isinstance(target, BaseTool):
        return target.replace(**options)
    made = StructuredTool(target, **options)
    update_earlier_versions(made)
    return made


_CALL_KEYS = {"name", "args", "id", "type"}


class BaseTool(Displayable):
    """Subclass this for a tool with state: set `name` and `description`, and write `_run`.

    Each attribute, a subclass's own too, is also a keyword of the constructor and of `replace`.

    Attributes:
        parameter_descriptions: Texts that take the place of the parameters' own descriptions.
        return_direct: The result is the agent's answer, and the model is not asked again.
        handle_tool_error: What a `ToolException` becomes: True (its text), another text, what a
            function of `(error)` or `(error, tool_name)` gives, or False (it is raised).
        timeout: Seconds after which the call gets an error result.
        cache: Seconds for which a result is reused; True means five minutes.
        approval: True asks the user before each call. A function of the call decides instead.
        parallel: False keeps the tool on the calling thread, one call at a time.
        max_result_chars: Where the text for the model is cut. None never cuts.
    """

    name: str = ""
    description: str = ""
    parameter_descriptions: Mapping[str, str] = {}
    parse_docstring: bool = True
    return_direct: bool = False
    handle_tool_error: ErrorHandler | None = None
    timeout: float | None = None
    cache: bool | float = False
    approval: bool | Review = False
    max_result_chars: int | None = 10_000
    _parallel: bool | None = None
    _version = 0  # of the function, when it was last read

    def __init__(self, **attributes: Any) -> None:
        copy_defaults(self)
        set_options(self, attributes)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.runnable()(*args, **kwargs)

    @property
    def schema(self) -> Schema:
        """Exactly what a model is told about this tool."""
        self.refresh()
        function = {
            "name": self.name,
            "description": self.description,
            "parameters": self.parameters,
        }
        return {"type": "function", "function": function}

    def invoke(
        self, input: Any = None, config: Mapping[str, Any] | None = None, **runtime: Any
    ) -> Any:
        """Run the tool. Arguments give its value or raise; a model's call gives a `ToolMessage`.

        `context=`, `store=` and `state=` fill the tool's `ToolRuntime`.
        """
        self.refresh()
        given = ToolRuntime(config=config or {}, **runtime)
        if isinstance(input, dict) and "args" in input and self._is_call(input):
            call = make_call(input["name"], input["args"], input.get("id"))
            *_, result = run_call(call, {self.name: self}, given)
            return result
        arguments = input if isinstance(input, dict) else self._as_arguments(input)
        call = {"name": self.name, "args": arguments, "id": ""}
        *_, result = run_call(call, {self.name: self}, given, handle_errors=False, from_model=False)
        return result.content if result.error else result.artifact

    async def ainvoke(
        self, input: Any = None, config: Mapping[str, Any] | None = None, **runtime: Any
    ) -> Any:
        work = partial(self.invoke, input, config, **runtime)
        return await coroutines.call(
            work if self.is_async or self.parallel else partial(threads.on_calling_thread, work)
        )

    def batch(
        self,
        inputs: Iterable[Any],
        *,
        max_concurrency: int = 8,
        return_exceptions: bool = False,
        **runtime: Any,
    ) -> list[Any]:
        """Invoke the tool for each input, several at a time. The results are in input order."""
        alone = self.approval or not self.parallel or refers_to_connection(runtime.get("context"))
        workers = 1 if alone else max_concurrency
        invoke = partial(self.invoke, **runtime)
        return threads.map_in_order(invoke, list(inputs), workers, return_exceptions)

    def replace(self, /, **changes: Any) -> Self:
        """Give a copy with these attributes changed, such as `description=`."""
        self.refresh()
        changed = copy.copy(self)
        stale = ["parameters", "results"]
        if not changes.keys().isdisjoint(("func", "args_schema", "parse_docstring")):
            stale += ["signature", "arguments", "docstring"]
            stale += ["args_schema"] * isinstance(self.arguments, FromHints)
        stale += ["func"] * (getattr(self.func, "__self__", None) is self)
        for key in stale:
            vars(changed).pop(key, None)
        if "parameter_descriptions" in changes:
            changes["parameter_descriptions"] = {
                **self.parameter_descriptions,
                **changes["parameter_descriptions"],
            }
        set_options(changed, changes)
        changed._version = version_of(changed.func)
        return changed

    # What is read from the function is kept, since that costs more than a call.

    @cached_property
    def func(self) -> Callable[..., Any] | None:
        return getattr(self, "_run", None) or getattr(self, "_arun", None)

    @cached_property
    def args_schema(self) -> Any:
        """The pydantic class or JSON Schema that was given, or a class made from the type hints."""
        return self.arguments.source

    @cached_property
    def signature(self) -> Signature:
        return read_signature(self.func) if self.func else Signature()

    @cached_property
    def docstring(self) -> Docstring:
        text = getattr(innermost(self.func), "__doc__", None) if self.func else None
        if not self.parse_docstring:
            return Docstring(inspect.cleandoc(text or ""), {}, [])
        signature = self.signature
        names = {
            *self.arguments.properties,
            *signature.visible,
            *self.hidden,
            *([signature.extra.name] if signature.extra else []),
        }
        return parse_docstring(text, names)

    @cached_property
    def arguments(self) -> Arguments:
        given = vars(self).get("args_schema", type(self).args_schema)
        if given is None or isinstance(given, cached_property):
            vars(self).pop("args_schema", None)
            return FromHints(self.signature)
        if isinstance(given, type) and issubclass(given, BaseModel):
            return FromModel(given, self.signature, self.func is not None)
        if isinstance(given, Mapping):
            return FromJsonSchema(given, self.signature, self.func is not None)
        raise TypeError(
            f"args_schema must be a pydantic class or a JSON Schema dict, not {given!r}."
        )

    @cached_property
    def parameters(self) -> Schema:
        """The JSON Schema of the arguments. A `Field`'s description beats the docstring's."""
        properties = dict(self.arguments.properties)
        for name, text in {**self.docstring.parameters, **self.parameter_descriptions}.items():
            part = properties.get(name)
            if isinstance(part, dict) and (
                name in self.parameter_descriptions or name not in self.arguments.described
            ):
                properties[name] = {**part, "description": text}
        return {**self.arguments.schema, "properties": properties}

    @cached_property
    def results(self) -> ResultCache:
        return ResultCache()

    @property
    def args(self) -> Schema:
        return dict(self.parameters["properties"])

    @property
    def hidden(self) -> tuple[str, ...]:
        return (*self.signature.injected, *self.signature.bound)

    @property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.func)

    @property
    def code(self) -> CodeType | None:
        """The compiled body of the user's own function."""
        return getattr(inspect.unwrap(innermost(self.func)), "__code__", None)

    @property
    def only_blocks(self) -> bool:
        """Whether this is an `async def` that never awaits, and would stall an event loop."""
        return coroutines.never_awaits(self.func) and self.parallel

    @property
    def parallel(self) -> bool:
        # Decided late, as the cell that opens a connection may run after the tool's.
        if self._parallel is None:
            return bool(self.timeout) or not refers_to_connection(self.func)
        return self._parallel

    @parallel.setter
    def parallel(self, value: bool | None) -> None:
        self._parallel = value

    def refresh(self) -> None:
        """Read the function again if `%autoreload` has changed it. Only a function's tool can."""

    def runnable(self) -> Callable[..., Any]:
        if self.func is None:
            raise ToolException(f"{self.name} is only a definition, with no function to run.")
        return self.func

    def _is_call(self, input: dict[str, Any]) -> bool:
        """Tell a call from arguments, even for a tool with parameters called "name" and "args"."""
        if "name" not in input or not input.keys() <= _CALL_KEYS:
            return False
        return not input.keys() <= self.args.keys() or (
            input["name"] == self.name and "id" in input
        )

    def _as_arguments(self, input: Any) -> dict[str, Any]:
        if input is None or isinstance(input, Mapping):
            return dict(input or {})
        names = self.arguments.required or list(self.args)
        if len(names) != 1:
            raise ArgumentError(
                f"Give {self.name} a dict with its arguments: {', '.join(self.args) or 'none'}."
            )
        return {names[0]: input}

    def to_langchain(self) -> Any:
        """Give this tool as a LangChain tool, with its checks and limits still in force."""
        from toolkit.interop.langchain import to_langchain

        return to_langchain(self)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            spellings.refuse_old(name, spellings.TOOL_METHODS, AttributeError)
            return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        return f"<tool {self.name}({', '.join(self.args)})>"


class StructuredTool(BaseTool):
    """A tool made from a function. With None for the function, it is a definition only."""

    def __init__(
        self,
        func: Callable[..., Any] | None = None,
        name: str | None = None,
        description: str | None = None,
        **options: Any,
    ) -> None:
        if func is not None and not callable(func):
            raise TypeError(f"A tool is made from a function, and {func!r} is not one.")
        self.func, source = func, innermost(func)
        own_name = getattr(source, "__name__", type(source).__name__ if func else "")
        set_options(
            self, {**options, "name": own_name.replace("<lambda>", "") if name is None else name}
        )
        if description is None:
            description = self.docstring.description or self.arguments.description
        self.description, self._version = description, version_of(func)
        if self.docstring.unknown and not self.signature.extra:
            listed = ", ".join(self.docstring.unknown)
            warnings.warn(
                f"The docstring of {self.name} describes {listed}, but it has no such parameter.",
                stacklevel=3,
            )

    def refresh(self) -> None:
        if (version := version_of(self.func)) == self._version:
            return
        is_from_docstring = self.description == self.docstring.description
        self._version = version
        self.__dict__ = vars(self.replace(func=self.func))
        if is_from_docstring:
            self.description = self.docstring.description

    @classmethod
    def from_function(
        cls,
        func: Callable[..., Any] | None = None,
        coroutine: Callable[..., Any] | None = None,
        **options: Any,
    ) -> Self:
        return cls(func or coroutine, **options)

    def __get__(self, instance: Any, owner: type | None = None) -> Self:
        """On a method, give each instance a tool of its own, with `self` filled in."""
        if instance is None or not needs_instance(self.func):
            return self
        self.results  # noqa: B018  made before the copy, so that it outlasts this one look-up
        bound = copy.copy(self)
        bound.func = MethodType(self.runnable(), instance)
        return bound
