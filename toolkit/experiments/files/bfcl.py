"""Reads a row of the Berkeley Function Calling Leaderboard as a case that brings its own tools."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from toolkit.core.as_tools import as_tools
from toolkit.core.support.json_schema import Schema, rewrite
from toolkit.experiments.errors import ExperimentError
from toolkit.experiments.files.records import read_records
from toolkit.interop.definitions import standard_type


class NoAnswers(ExperimentError):
    """The file of answers is missing, which no single row is to blame for."""


def read_answers(path: Path | None, answers: Path | None, encoding: str | None) -> dict[str, Any]:
    answers = answers or (path and path.parent / "possible_answer" / path.name)
    if not (answers and answers.is_file()):
        raise NoAnswers(
            f"These are BFCL's rows, and their answers are not at {answers or 'hand'}. Give them "
            "with load_cases(path, answers=...)."
        )
    try:
        return {row["id"]: row["ground_truth"] for _, row in read_records(answers, None, encoding)}
    except (ExperimentError, LookupError, TypeError) as error:
        raise NoAnswers(f"{answers} does not hold BFCL's answers ({error!r}).") from None


def case(
    row: Mapping[str, Any], answers: Callable[[], Mapping[str, Any]]
) -> tuple[list[Any], dict[str, Any]]:
    """Give the row's messages, and the other fields of its case."""
    if len(row["question"]) != 1 or not row.get("function"):
        raise ValueError("it is not a single turn with tools of its own")
    tools = [
        {**each, "parameters": rewrite(each["parameters"], _typed)} for each in row["function"]
    ]
    calls: list[tuple[str, Any]] = []
    if "relevance" not in row["id"]:
        if row["id"] not in answers():
            raise ValueError("it has no answer")
        truth = answers()[row["id"]]
        calls = [(name, _accepted(each)) for entry in truth for name, each in entry.items()]
    require_fit(tools, [(n, [k for k in each if not each[k]["$optional"]]) for n, each in calls])
    expected = " + ".join(name for name, _ in calls) or None
    if "relevance" in row["id"] and "irrelevance" not in row["id"]:
        expected = " | ".join(tool["name"] for tool in tools)
    arguments = [each for _, each in calls] or None
    fields = {"expected": expected, "arguments": arguments, "tools": tools, "id": row["id"]}
    return row["question"][0], fields


def require_fit(definitions: Any, calls: Iterable[tuple[str, Iterable[str]]]) -> None:
    """Refuse an answer that names a tool or a parameter that its row lacks."""
    tools = {tool.name: tool.args for tool in as_tools(definitions)}
    for name, parameters in calls:
        if name not in tools:
            raise ValueError(f"its answer calls {name}, which it does not offer")
        if unknown := set(parameters) - tools[name].keys():
            raise ValueError(f"its answer has {min(unknown)}, which {name} does not take")


def _typed(schema: Schema) -> Schema:
    """BFCL's answers give text for a parameter of the type "any"."""
    return standard_type({**schema, "type": "string"} if schema.get("type") == "any" else schema)


def _accepted(value: Any) -> Any:
    """In an answer, every key has a list of accepted values, where "" allows leaving it out."""
    if isinstance(value, list):
        return [_accepted(item) for item in value]
    if not isinstance(value, dict):
        return value
    lists = {key: item if isinstance(item, list) else [item] for key, item in value.items()}
    return {
        key: {"$any": _accepted(options), "$optional": "" in options, "$loose": True}
        for key, options in lists.items()
    }
