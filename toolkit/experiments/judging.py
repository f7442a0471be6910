"""Decides the outcome of one trial from the calls that the model made. No tool is run."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple
from unicodedata import normalize

from toolkit.core.calls import ToolCall, UnreadableArguments
from toolkit.core.tools import BaseTool
from toolkit.experiments.arguments import check_matchers, fits, is_optional, most_pairs
from toolkit.experiments.cases import NO_TOOL, THEN, Case, is_no_tool
from toolkit.experiments.errors import ExperimentError, suggest

RIGHT, FAILED = "right", "request failed"
OUTCOMES = (
    *(RIGHT, "wrong tool", "invented tool", "no call", "needless call", "bad arguments"),
    *("wrong order", "unreadable", FAILED),
)
MOST_STEPS = 20


class ExpectedCall(NamedTuple):
    """One call to any of `names`, where None stands for making no call.

    Calls with the same `step` may come in any order, and must come before those of a later one.
    """

    names: tuple[str | None, ...]
    arguments: Mapping[str, Any] | None = None
    step: int = 0


Expectation = tuple[ExpectedCall, ...]
# The names of each tool's parameters, in every version of it.
Parameters = Mapping[str, Collection[str]]


def expectation(case: Case, tools: Parameters) -> Expectation:
    """Read a case's `expected` and `arguments`, refusing what no reply could get right."""
    where = f"{case.where} ({case.query[:40]!r})"
    calls = _calls(where, case.expected, tools)
    for name in case.results or () if calls[-1].step else ():
        if name not in tools:
            raise ExperimentError(
                f"{where} has a result for {name!r}, which is not a tool. {suggest(name, tools)}"
            )
    if not case.arguments and (case.arguments != {} or case.expected is None):
        return tuple(calls)
    given = case.arguments or [{}] * len(calls)
    given = [given] if isinstance(given, Mapping) else given
    if len(given) != len(calls) or not all(isinstance(item, Mapping | None) for item in given):
        raise ExperimentError(f"{where}: give one object of arguments for each expected call.")
    for call, arguments in zip(calls, given, strict=True):
        known = {parameter for name in call.names if name for parameter in tools[name]}
        for key, value in (arguments or {}).items():
            check_matchers(f"{where}, argument {key!r}", value)
            if key not in known and not is_optional(value):
                tool = case.expected or NO_TOOL
                raise ExperimentError(
                    f"{where}: {tool} has no parameter {key!r}. {suggest(key, known)}"
                )
    return tuple(call._replace(arguments=each) for call, each in zip(calls, given, strict=True))


def _calls(where: str, expected: str | None, tools: Parameters) -> list[ExpectedCall]:
    if expected is None or expected in tools:
        return [ExpectedCall((expected,))]
    calls = [
        ExpectedCall(
            tuple(_name(where, name.strip(), tools) for name in re.split("[|｜]", part)), None, step
        )
        for step, parts in enumerate(THEN.split(expected))
        for part in parts.split("+")
    ]
    if len(calls) > 1 and any(None in call.names for call in calls):
        raise ExperimentError(f"{where}: each part of {expected!r} must name a tool.")
    if calls[-1].step and len(calls) > MOST_STEPS:
        raise ExperimentError(f"{where} has over {MOST_STEPS} calls in order, the limit.")
    return calls


def _name(where: str, name: str, tools: Parameters) -> str | None:
    if name in tools:
        return name
    if name and is_no_tool(name):
        return None
    alike = [known for known in tools if known.casefold() == normalize("NFKC", name).casefold()]
    if len(alike) == 1:
        return alike[0]
    several = " Write 'a | b' if either will do, 'a + b' for both, or 'a -> b' for both in order."
    raise ExperimentError(
        f"{where} expects {name!r}, which is not a tool. {suggest(name, tools)}"
        + several * bool(re.search("[,;，、>]", name))
    )


def written(expected: Expectation) -> str:
    """Give an expectation in its one spelling."""
    return " -> ".join(
        " + ".join(" | ".join(name or NO_TOOL for name in call.names) for call in calls)
        for _, calls in groupby(expected, lambda call: call.step)
    )


def names_in(text: str) -> list[str]:
    """Give the names in what `written` gives, or in a trial's `chosen`."""
    return re.split(r" (?:[|+]|->) ", text)


def needs_whole_reply(expected: Expectation) -> bool:
    """Whether more matters than the name of the first call."""
    return len(expected) > 1 or expected[0].arguments is not None


def judge(
    expected: Expectation, calls: Sequence[ToolCall], offered: Mapping[str, BaseTool], fault: bool
) -> str:
    """Give the outcome. Names are the tools' original ones, or "" for an invented tool."""
    if not calls:
        return "unreadable" if fault else RIGHT if None in expected[0].names else "no call"
    calls = calls if needs_whole_reply(expected) else calls[:1]
    if any(call["name"] not in offered for call in calls):
        return "invented tool"
    if expected[0].names == (None,):
        return "needless call"
    is_partial = fault and needs_whole_reply(expected)
    if is_partial or any(isinstance(call["args"], UnreadableArguments) for call in calls):
        return "unreadable"
    by_name = [[call["name"] in wanted.names for call in calls] for wanted in expected]
    if most_pairs(by_name) < min(len(calls), len(expected)):
        return "wrong tool"
    if len(calls) != len(expected):
        return "no call" if len(calls) < len(expected) else "needless call"
    if not _is_in_order(expected, by_name):
        return "wrong order"
    in_full = [[_fits(wanted, call, offered) for call in calls] for wanted in expected]
    if _is_in_order(expected, in_full):
        return RIGHT
    return "wrong order" if most_pairs(in_full) == len(expected) else "bad arguments"


def _is_in_order(expected: Expectation, fitting: list[list[bool]]) -> bool:
    """Whether each expected call can have a call of its own, among the places of its step."""
    return len(expected) == most_pairs(
        [
            [fit and place.step == wanted.step for fit, place in zip(row, expected, strict=True)]
            for wanted, row in zip(expected, fitting, strict=True)
        ]
    )


def _fits(wanted: ExpectedCall, call: ToolCall, offered: Mapping[str, BaseTool]) -> bool:
    return call["name"] in wanted.names and (
        wanted.arguments is None or fits(wanted.arguments, offered[call["name"]], call["args"])
    )
