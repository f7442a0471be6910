"""Reads other projects' rows as cases: BFCL's, OpenAI's fine-tuning lines and DeepEval's goldens.

The user did not write these files, so a row that cannot be a case is left out, and named.
"""

import json
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from toolkit.core.calls import UnreadableArguments
from toolkit.core.messages import AIMessage, as_message
from toolkit.experiments.errors import ExperimentError
from toolkit.experiments.files import bfcl
from toolkit.experiments.files.records import Record, find_columns
from toolkit.experiments.history import read_history

Row = Mapping[str, Any]
_MOST_NAMED = 10


def convert(records: Iterable[Record], answers: Callable[[], Row]) -> Iterator[Record]:
    """Pass records on, with other projects' rewritten as ordinary ones."""
    faults, kept = [], 0
    for where, row in records:
        try:
            case = _case(row, answers) if isinstance(row, Mapping) else row
        except bfcl.NoAnswers:
            raise
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
            faults.append(f"{where} ({error if isinstance(error, ValueError) else repr(error)})")
        else:
            kept += 1
            yield where, case
    listed = "; ".join(faults[:_MOST_NAMED]) + "; …" * (len(faults) > _MOST_NAMED)
    if faults and not kept:
        raise ExperimentError(f"No row can be a case: {listed}.")
    if faults:
        warnings.warn(f"Rows left out, {len(faults):,} in all: {listed}.", stacklevel=2)


def _case(row: Row, answers: Callable[[], Row]) -> Row:
    if {"id", "question"} <= row.keys() and isinstance(row["question"], list):
        return _with_messages(*bfcl.case(row, answers))
    if "messages" in row and "query" not in find_columns(tuple(row)):
        return _fine_tuning(row)
    return _golden(row) if {"input", "expected_output", "expected_tools"} <= row.keys() else row


def _with_messages(messages: list[Any], fields: Row) -> Row:
    *earlier, last = map(as_message, messages)
    if last.role != "user" or not last.content.strip():
        raise ValueError("it does not end with a question")
    system = "\n".join(each.content for each in earlier if each.role == "system")
    talk = [each for each in earlier if each.role != "system"]
    history = read_history("it", talk, last.content.strip())
    return {"query": last.content, **fields, "system": system or None, "history": history}


def _fine_tuning(row: Row) -> Row:
    """The case is the last thing that the user says, and the assistant's first reply to it."""
    messages = row["messages"]
    asked = [at for at, each in enumerate(messages[:-1]) if each["role"] == "user"]
    if not asked or not isinstance(reply := as_message(messages[asked[-1] + 1]), AIMessage):
        raise ValueError("it has no question with a reply")
    old_form = messages[asked[-1] + 1].get("function_call")
    calls = AIMessage(tool_calls=[old_form]).tool_calls if old_form else reply.tool_calls
    if any(isinstance(call["args"], UnreadableArguments) for call in calls):
        raise ValueError("the arguments of its call are not JSON")
    tools = row.get("tools") or row.get("functions")
    fields = _expecting([(call["name"], call["args"]) for call in calls])
    if tools:
        bfcl.require_fit(tools, [(call["name"], call["args"]) for call in calls])
    return _with_messages(messages[: asked[-1] + 1], {**fields, "tools": tools})


def _golden(row: Row) -> Row:
    calls = row["expected_tools"]
    if calls in (None, ""):
        raise ValueError("it has no expected_tools; write [] where no tool is needed")
    given = [
        (call["name"], call.get("input_parameters") or call.get("inputParameters") or None)
        for call in (json.loads(calls) if isinstance(calls, str) else calls)
    ]
    others = {key: each for key, each in row.items() if key not in ("input", "expected_tools")}
    others = {key: each for key, each in others.items() if each not in (None, "")}
    return {**others, "query": row["input"], **_expecting(given)}


def _expecting(calls: list[tuple[str, Any]]) -> dict[str, Any]:
    arguments = [each for _, each in calls]
    return {
        "expected": " + ".join(name for name, _ in calls) or None,
        "arguments": arguments if any(each is not None for each in arguments) else None,
    }
