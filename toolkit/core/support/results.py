"""Turns whatever a tool returns into text, which is all that a model can read."""

import json
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from itertools import islice
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from toolkit.core.calls import ToolCall, UnreadableArguments
from toolkit.core.messages import Message
from toolkit.core.support.stores import Item
from toolkit.util.language import tr
from toolkit.util.text import as_json

MAX_ITEMS_FROM_ITERATOR = 100_000


def to_text(value: Any) -> str:
    """Give text as it is and anything else as JSON, with Chinese readable."""
    if isinstance(value, Item):
        value = value.value
    if type(value) is not str:
        try:
            value = _json(value)
        except (TypeError, ValueError, RecursionError):
            value = repr(value)
    # A lone surrogate cannot be encoded, and would fail every later request.
    return str(value if value.isascii() else value.encode(errors="replace").decode())


def arguments_text(call: ToolCall) -> str:
    """Write a call's arguments as Python would, or as the model did if they cannot be read."""
    if isinstance(call["args"], UnreadableArguments):
        return call["args"].text
    return ", ".join(f"{name}={as_json(value)}" for name, value in call["args"].items())


def cut(text: str, limit: int | None, notes: list[str] | None = None) -> str:
    if limit is None or len(text) <= limit:
        return text
    if notes is not None:
        notes.append(
            tr(
                "The result was cut from {number:,} to {limit:,} characters.",
                number=len(text),
                limit=limit,
            )
        )
    return f"{text[:limit]}\n[cut: the first {limit:,} of {len(text):,} characters are shown]"


def listed(iterator: Iterator[Any]) -> list[Any]:
    items = list(islice(iterator, MAX_ITEMS_FROM_ITERATOR + 1))
    return items if len(items) <= MAX_ITEMS_FROM_ITERATOR else [*items[:-1], "[cut]"]


def _json(value: Any) -> str:
    try:
        text = _encode(value)
    except TypeError:  # a key that is not text, such as a date
        text = _encode(to_jsonable_python(value, fallback=_plain))
    if "NaN" in text or "Infinity" in text:  # Python writes these, but they are not JSON
        text = _encode(
            json.loads(text, parse_constant=lambda word: None if word == "NaN" else word)
        )
    return str(json.loads(text)) if text.startswith('"') else text


def _plain(value: Any) -> Any:
    """Take one step from an object that JSON does not have towards one that it has."""
    if isinstance(value, Message):
        calls = getattr(value, "tool_calls", None)
        return {
            "role": value.role,
            "content": value.content,
            **({"tool_calls": calls} if calls else {}),
        }
    if isinstance(value, Item):
        return {"key": value.key, "value": value.value}
    if isinstance(value, BaseModel):
        return value.model_dump()
    if is_dataclass(value) and not isinstance(value, type):
        return {part.name: getattr(value, part.name) for part in fields(value)}
    if isinstance(value, Iterator):
        return listed(value)
    if isinstance(value, set | frozenset):
        # A set's order changes between runs, and would miss recordings.
        return sorted(value, key=str)
    if hasattr(value, "iloc"):
        return _table(value) if value.ndim == 2 else _series(value)
    if hasattr(value, "keys") and hasattr(value, "__getitem__"):  # such as a sqlite3.Row
        return dict(value)
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "tolist") and hasattr(value, "dtype"):
        return str(value) if value.dtype.kind in "mM" else value.tolist()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return to_jsonable_python(value, fallback=str)


def _key(key: Any) -> Any:
    return key if isinstance(key, str | int | float) else str(key)


def _series(series: Any) -> Any:
    pairs = [(_key(label), item) for label, item in series.items()]
    return dict(pairs) if series.index.is_unique else pairs


def _table(frame: Any) -> Any:
    """Give a DataFrame as rows. Its index is kept unless it only counts them from 0."""
    index = frame.index
    if index.names != [None] or index.dtype.kind != "i" or list(index) != list(range(len(index))):
        frame = frame.reset_index(allow_duplicates=True)
    names, rows = list(map(_key, frame.columns)), frame.itertuples(index=False, name=None)
    if len(set(names)) < len(names):
        return {"columns": names, "rows": list(rows)}
    return [dict(zip(names, row, strict=True)) for row in rows]


_encode = json.JSONEncoder(ensure_ascii=False, default=_plain).encode
