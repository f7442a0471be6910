"""A tool call is only data that a model wrote: a name, arguments as JSON text, and an id.

Any of the three can be wrong. Harmless slips are repaired and noted. Broken JSON is never
completed by guessing, since half of an argument can be worse than none.
"""

import json
import re
from collections.abc import Mapping
from typing import Any, TypedDict

from pydantic_core import from_json

from toolkit.util.language import tr

MAX_ARGUMENT_CHARACTERS = 1_000_000


_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


_ESCAPES = {code: f"\\u{code:04x}" for code in range(32)}


class ToolCall(TypedDict):
    name: str
    args: dict[str, Any]
    id: str


class UnreadableArguments(dict[str, Any]):
    """Arguments that were not a JSON object: `{}` on the wire, and refused by any tool."""

    def __init__(self, text: str = "", reason: str = "") -> None:
        self.text = text[:500]
        self.reason = reason


def read_arguments(raw: Any, notes: list[str] | None = None) -> dict[str, Any]:
    """Turn whatever a model sent as arguments into a dict, adding any repair to `notes`."""
    if isinstance(raw, Mapping):
        return raw if isinstance(raw, dict) else dict(raw)
    if raw is None or (isinstance(raw, str) and not raw.strip()):
        return {}
    text = str(raw)
    if len(text) > MAX_ARGUMENT_CHARACTERS:
        return UnreadableArguments(text, f"they are over {MAX_ARGUMENT_CHARACTERS:,} characters")
    notes = [] if notes is None else notes
    try:
        value = parse_json(text, notes)
        if isinstance(value, str) and isinstance(value := parse_json(value, notes), dict):
            notes.append(tr("The arguments were encoded as JSON twice, and were decoded twice."))
    except ValueError as error:
        return UnreadableArguments(text, str(error))
    return value if isinstance(value, dict) else UnreadableArguments(text, "they are not an object")


def parse_json(text: str, notes: list[str]) -> Any:
    """Parse JSON. A raw line break inside a string is not legal, but can mean only one thing."""
    # This parser also refuses nesting past 200 levels, where Python's own would overflow.
    try:
        return from_json(text.encode(errors="replace"), allow_inf_nan=False)
    except ValueError:
        escaped = _JSON_STRING.sub(lambda string: string[0].translate(_ESCAPES), text)
        if escaped == text:
            raise
    value = from_json(escaped.encode(errors="replace"), allow_inf_nan=False)
    notes.append(
        tr("A line break or tab in the arguments was not escaped, and was read as it stood.")
    )
    return value


def copy_arguments(value: Any) -> Any:
    """Copy JSON data. Anything else in it is the user's own object, and stays the same one."""
    if type(value) is dict:
        return {name: copy_arguments(item) for name, item in value.items()}
    return [copy_arguments(item) for item in value] if type(value) is list else value


def make_call(name: Any, arguments: Any, id: Any, notes: list[str] | None = None) -> ToolCall:
    """Build a call from the raw parts of a reply, any of which may be missing."""
    return {"name": str(name or ""), "args": read_arguments(arguments, notes), "id": str(id or "")}


def call_key(call: ToolCall) -> str:
    """Give a text that is equal for calls to the same tool with the same arguments."""
    arguments = getattr(call["args"], "text", call["args"])
    return json.dumps([call["name"], arguments], sort_keys=True, default=repr)


def distinct_calls(calls: list[ToolCall], taken: set[str], notes: list[str]) -> list[ToolCall]:
    """Give a reply's calls, each with its own id. A call sent twice, id and all, is one call."""
    if len({call["id"] for call in calls}) < len(calls):
        by_key = {(call["id"] or number, call_key(call)): call for number, call in enumerate(calls)}
        if len(by_key) < len(calls):
            notes.append(tr("A call came more than once under the same id, and counts once."))
            calls = list(by_key.values())
    return with_unique_ids(calls, taken, notes)


def with_unique_ids(calls: list[ToolCall], taken: set[str], notes: list[str]) -> list[ToolCall]:
    """Replace ids that are empty or in `taken`, and add all to it. Good ids are left alone."""
    given = {call["id"] for call in calls}
    result = []
    for call in calls:
        old = new = call["id"]
        number = len(taken)
        while not new or new in taken or (new != old and new in given):
            number += 1
            new = f"call_{number}"
        if new != old:
            notes.append(
                tr(
                    "A call's id was {fault}, and is now {new}.",
                    fault=tr("repeated") if old else tr("empty"),
                    new=new,
                )
            )
        taken.add(new)
        result.append(call if new == old else {**call, "id": new})
    return result
