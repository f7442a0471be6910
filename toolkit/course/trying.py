"""Ways to try out a student's answer, which the lessons' checks share."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from toolkit.core.as_tools import as_tool
from toolkit.core.messages import ToolMessage
from toolkit.core.tools import BaseTool, StructuredTool
from toolkit.course.exercises import described_error, require
from toolkit.util.errors import ToolException
from toolkit.util.language import tr


def described_tool(answer: Any, *parameters: str) -> BaseTool:
    """Give the answer as a tool, if it has a description and a model sees just these parameters."""
    require(callable(answer), tr("A tool is needed here, and this is {answer!r}.", answer=answer))
    tool = as_tool(answer)
    if inspect.ismethod(tool.func) and tool.func.__self__ is tool:
        advice = tr(
            'Add the line description: str = "..." to the class; its docstring is not sent.'
        )
    else:
        advice = tr("Give it a docstring.")
    require(
        tool.description.strip(),
        tr("{name} has no description. {advice}", name=tool.name, advice=advice),
    )
    require(
        set(tool.args) == set(parameters),
        tr(
            "The parameters of {name} that a model sees should be: {wanted}. They are: {seen}.",
            name=tool.name,
            wanted=", ".join(parameters) or tr("none"),
            seen=", ".join(tool.args) or tr("none"),
        ),
    )
    return tool


def attempted(tool: BaseTool, arguments: Mapping[str, Any], **runtime: Any) -> ToolMessage:
    """Call the tool as a model would, where an error may be the right result."""
    message: ToolMessage = tool.invoke({"name": tool.name, "args": arguments, "id": "1"}, **runtime)
    return message


def called(tool: BaseTool, arguments: Mapping[str, Any], **runtime: Any) -> ToolMessage:
    """Call the tool as a model would. If it crashes, the answer is wrong, and is told where."""
    message = attempted(tool, arguments, **runtime)
    context = {"context": vars(runtime["context"])} if "context" in runtime else {}
    require_no_crash(message, {**arguments, **context})
    return message


def require_no_crash(message: ToolMessage, arguments: Mapping[str, Any]) -> None:
    error = message.artifact
    is_crash = message.error == "exception" and isinstance(error, BaseException)
    if is_crash and not isinstance(error, ToolException):
        said = described_error(error)
        require(
            False, tr("For {arguments} the tool raised {error}", arguments=arguments, error=said)
        )


def require_result(tool: BaseTool, arguments: Mapping[str, Any], expected: float) -> None:
    message = called(tool, arguments)
    value, found = message.artifact, message.content
    if message.status == "success" and value is None:
        found = tr("None. Use return, as a model does not see what is printed")
    elif message.status == "success" and not isinstance(value, int | float):
        found = tr(
            "{value!r}, which is of type {kind}. Return the number itself",
            value=value,
            kind=type(value).__name__,
        )
    require(
        isinstance(value, int | float) and abs(value - expected) < 1e-6,
        tr(
            "For {arguments} the result should be the number {expected}. It is: {found}",
            arguments=arguments,
            expected=expected,
            found=found,
        ),
    )


def require_refusal(tool: BaseTool, arguments: Mapping[str, Any], advice: str) -> None:
    require(
        attempted(tool, arguments).error == "bad_arguments",
        tr(
            "The schema should refuse {arguments} before the function runs. {advice}",
            arguments=arguments,
            advice=advice,
        ),
    )


def require_equal(found: Any, expected: Any, situation: str) -> None:
    require(
        found == expected,
        tr(
            "{situation}: expected {expected!r}, but got {found!r}.",
            situation=situation,
            expected=expected,
            found=found,
        ),
    )


def stub(name: str, function: Callable[..., Any] = lambda: "ok") -> BaseTool:
    """Make a tool for a student's code to work with."""
    return StructuredTool(function, name, f"The {name} tool.")
