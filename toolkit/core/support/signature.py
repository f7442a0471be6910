"""Reads a function's signature: which parameters the model fills in, and which it never sees.

No name is reserved. A parameter is hidden because of its type (`ToolRuntime`), or because it has a
value already (`self`, or an argument bound by `functools.partial`).
"""

import inspect
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from inspect import Parameter
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from toolkit.core.runtime import Runtime

if sys.version_info >= (3, 14):
    from annotationlib import Format

    _signature = partial(inspect.signature, annotation_format=Format.STRING)
else:
    _signature = inspect.signature

_THEIR_PACKAGES = ("langchain", "langgraph")
_THEIR_HIDDEN = re.compile("InjectedToolArg|CallbackManager|RunnableConfig|Runtime")


@dataclass
class Signature:
    """
    Attributes:
        visible: The parameters that the model fills in, with their annotations resolved.
        extra: The `**kwargs` parameter, if there is one.
        positional: The parameters that cannot be passed by name.
    """

    visible: dict[str, Parameter] = field(default_factory=dict)
    injected: list[str] = field(default_factory=list)
    bound: list[str] = field(default_factory=list)
    positional: list[Parameter] = field(default_factory=list)
    extra: Parameter | None = None


def innermost(function: Any) -> Any:
    """Give the function that holds the name and docstring of a partial."""
    while isinstance(function, partial):
        function = function.func
    return function


def needs_instance(function: Any) -> bool:
    """Whether this is a method as a class body defines it, with `self` still to be given."""
    if not inspect.isfunction(function):
        return False
    owner = function.__qualname__.rpartition(".")[0]
    in_class = bool(owner) and not owner.endswith("<locals>")
    return in_class and next(iter(_signature(function).parameters), "") in ("self", "cls")


def read_signature(function: Callable[..., Any]) -> Signature:
    parameters = dict(_signature(function).parameters)
    found, source = Signature(), innermost(function)
    if inspect.isasyncgenfunction(function):
        raise TypeError("A tool gives one result, so it cannot yield. Use runtime.stream_writer.")
    if isinstance(function, partial):
        # A keyword bound by a partial looks like a default, and would be shown to the model.
        found.bound = [name for name in _signature(source).parameters if name not in parameters]
        found.bound += function.keywords
    elif needs_instance(function):
        found.bound = [next(iter(parameters))]
    for name, parameter in parameters.items():
        if name in found.bound:
            continue
        if parameter.kind is Parameter.VAR_POSITIONAL:
            raise TypeError(
                f"A model names every argument, so it cannot fill *{name}. Take a list."
            )
        if parameter.kind is Parameter.POSITIONAL_ONLY:
            found.positional.append(parameter)
        if parameter.annotation is Parameter.empty or not isinstance(parameter.annotation, type):
            parameter = parameter.replace(annotation=_resolve(parameter, source))
        if parameter.kind is Parameter.VAR_KEYWORD:
            found.extra = parameter
        elif _is_runtime(parameter.annotation):
            found.injected.append(name)
        elif (theirs := _filled_by_langchain(parameter.annotation)) is not None:
            # LangChain's usual `_run` takes a manager that it may do without.
            if "CallbackManager" not in theirs or parameter.default is Parameter.empty:
                raise TypeError(
                    f"Only LangChain can fill {name!r} ({theirs}), and a model must not. Take a "
                    "toolkit.ToolRuntime, which has the context, state, store, config and call id."
                )
            found.bound.append(name)
        else:
            found.visible[name] = parameter
    return found


def _is_runtime(annotation: Any) -> bool:
    kind = get_origin(annotation) or annotation
    if kind in (Union, UnionType, Annotated):
        return any(map(_is_runtime, get_args(annotation)))
    return isinstance(kind, type) and issubclass(kind, Runtime)


def _filled_by_langchain(annotation: Any) -> str | None:
    """Give the name of LangChain's mark or type for a parameter that it hides from the model."""
    if "langchain_core" not in sys.modules:
        return None
    kind = get_origin(annotation) or annotation
    if kind in (Union, UnionType, Annotated):
        return next(filter(None, map(_filled_by_langchain, get_args(annotation))), None)
    classes = (kind if isinstance(kind, type) else type(kind)).__mro__
    names = [each.__name__ for each in classes if each.__module__.startswith(_THEIR_PACKAGES)]
    return names[0] if any(map(_THEIR_HIDDEN.search, names)) else None


def _resolve(parameter: Parameter, function: Any) -> Any:
    """Evaluate an annotation that is, or holds, text. One at a time, so an error can name it."""
    if parameter.annotation is Parameter.empty:
        return Any
    function = inspect.unwrap(function if inspect.isroutine(function) else type(function).__call__)
    holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
    scope = getattr(function, "__globals__", {})
    try:
        return get_type_hints(holder, scope, _enclosing(function), include_extras=True)["it"]
    except (NameError, AttributeError, SyntaxError, TypeError) as error:
        raise TypeError(
            f"The type of the parameter {parameter.name!r} cannot be resolved: {error}. "
            "Import or define it before the tool."
        ) from None


def _enclosing(function: Any) -> dict[str, Any]:
    """Give the variables of the function or class body that is defining this function."""
    outer = getattr(function, "__qualname__", "").rpartition(".")[0]
    frame, found = sys._getframe().f_back if outer else None, dict[str, Any]()
    while frame:
        if f"{outer}.".startswith(f"{frame.f_code.co_qualname}."):
            found = {**frame.f_locals, **found}
        frame = frame.f_back
    return found
