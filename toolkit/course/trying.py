"""Ways to try out a student's answer, which the lessons' checks share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from toolkit.core.as_tools import as_tool
from toolkit.core.messages import ToolMessage
from toolkit.core.tools import BaseTool, StructuredTool
from toolkit.course.exercises import require
from toolkit.paths import DATA
from toolkit.util.errors import ModelError


def described_tool(answer: Any, *parameters: str) -> BaseTool:
    """Give the answer as a tool, if it has a description and a model sees just these parameters."""
    require(callable(answer), f"A tool is needed here, and this is {answer!r}.")
    tool = as_tool(answer)
    require(tool.description.strip(), f"{tool.name} has no description. Give it a docstring.")
    seen, wanted = ", ".join(tool.args) or "none", ", ".join(parameters) or "none"
    require(
        set(tool.args) == set(parameters),
        f"The parameters of {tool.name} that a model sees should be: {wanted}. They are: {seen}.",
    )
    return tool


def called(tool: BaseTool, arguments: Mapping[str, Any], **runtime: Any) -> ToolMessage:
    """Call the tool as a model would."""
    message: ToolMessage = tool.invoke({"name": tool.name, "args": arguments, "id": "1"}, **runtime)
    return message


def require_result(tool: BaseTool, arguments: Mapping[str, Any], expected: float) -> None:
    message = called(tool, arguments)
    value = message.artifact
    require(
        isinstance(value, int | float) and abs(value - expected) < 1e-6,
        f"For {arguments} the result should be the number {expected}. It is: {message.content}",
    )


def require_refusal(tool: BaseTool, arguments: Mapping[str, Any], advice: str) -> None:
    refused = called(tool, arguments).error == "bad_arguments"
    require(refused, f"The schema should refuse {arguments} before the function runs. {advice}")


def require_equal(found: Any, expected: Any, situation: str) -> None:
    require(found == expected, f"{situation}: expected {expected!r}, but got {found!r}.")


def stub(name: str, function: Callable[..., Any] = lambda: "ok") -> BaseTool:
    """Make a tool for a student's code to work with."""
    return StructuredTool(function, name, f"The {name} tool.")


def services(descriptions: Mapping[str, str]) -> list[BaseTool]:
    """Make tools that each take a question, and differ only in name and description."""
    schema = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
    return [StructuredTool(None, *each, args_schema=schema) for each in descriptions.items()]


def require_score(tools: Sequence[BaseTool], descriptions: Any, file: str, needed: int) -> str:
    """Score new descriptions beside the old ones, on cases that no lesson shows.

    They pass with `needed` right answers, if the comparison also finds them better. A strong model
    may leave no room for that, so an edit that gets every case right passes too.
    """
    from toolkit.experiments.compare import compare

    for name, text in descriptions.items():
        require(isinstance(text, str) and text.strip(), f"The description of {name} must be text.")
        require(len(text) <= 400, f"Keep the description of {name} within 400 characters.")
    cases = DATA / "course" / "hidden" / file
    result = compare(tools, {"before": {}, "yours": descriptions}, cases, orders=1)
    trials = result.trials
    if failures := trials.error[trials.outcome == "request failed"].tolist():
        raise ModelError(failures[0])
    right = trials.groupby("variant").correct.sum()
    yours = trials[trials.variant == "yours"]
    score = (
        f"The model chose rightly in {right['yours']} of {len(yours)} hidden cases "
        f"({right['before']} before your edit)."
    )
    decision = result.summary["decision"]["yours"]
    is_perfect = right["yours"] == len(yours) and decision == "unsure"
    if right["yours"] < needed:
        # The kind of mistake is fair help. The queries would invite tuning to them.
        missed = yours[yours.outcome != "right"].fillna({"chosen": "no tool"})
        mistakes = missed.groupby(["expected", "chosen"]).size().nlargest(2)
        kinds = [f"{count} for {pair[0]} went to {pair[1]}" for pair, count in mistakes.items()]  # type: ignore[index]
        require(False, f"{score} You need {needed}. Of the questions, {' and '.join(kinds)}.")
    require(
        decision == "better" or is_perfect,
        f"{score} That is enough, but the comparison's decision is {decision!r}, and you need "
        "'better'. Say more exactly what each tool is for, so that the model is surer.",
    )
    return score


def require_descriptions(answer: Any, *names: str) -> None:
    require(
        isinstance(answer, Mapping) and set(answer) == set(names),
        f"Give a dict with a description for each of: {', '.join(names)}.",
    )
