"""The messages that come before a case's query. They are kept as plain dicts, for JSON."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, takewhile
from typing import Any

from toolkit.core.calls import UnreadableArguments
from toolkit.core.messages import (
    HumanMessage,
    Message,
    SystemMessage,
    ToolMessage,
    as_message,
    as_messages,
    pair_calls,
)
from toolkit.experiments.errors import ExperimentError

History = Sequence[Mapping[str, Any]]

_ROLES = {
    **dict.fromkeys(("user", "human", "用户", "用戶"), "user"),
    **dict.fromkeys(("assistant", "ai", "助手"), "assistant"),
    **dict.fromkeys(("system", "系统", "系統"), "system"),
}
_SPEAKER = re.compile(rf"^[ \t]*({'|'.join(_ROLES)})[ \t]*[:：]", re.IGNORECASE | re.MULTILINE)
_FORMS = (
    'Give a JSON list such as [{"role": "user", "content": "Hi"}], or lines that start with '
    '"User:" and "Assistant:".'
)


def read_history(where: str, value: Any, query: str) -> History | None:
    """Accept messages in any form, their JSON, or a transcript with a speaker before each."""
    try:
        history = list(_plain(_messages(value)))
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ExperimentError(f"{where}: the history cannot be read. {error}") from None
    if history and (history[-1]["role"], history[-1]["content"].strip()) == ("user", query):
        raise ExperimentError(
            f"{where}: the history ends with the query, so the model would be asked it twice. "
            "Give only the messages before it."
        )
    return history or None


def conversation(
    system: str | None, history: History | None, query: str, names: Mapping[str, str]
) -> list[Message]:
    """Give what the model is sent. Earlier calls get the `names` that their tools have now."""
    earlier = [as_message(renamed(each, names)) for each in history or ()]
    leading = [each.content for each in takewhile(lambda each: each.role == "system", earlier)]
    text = "\n\n".join(filter(None, [system, *leading]))
    return [*([SystemMessage(text)] if text else []), *earlier[len(leading) :], HumanMessage(query)]


def renamed(item: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """Give a message, or a call in one, with its tools under their new names."""
    calls = [renamed(call, names) for call in item.get("tool_calls", ())]
    name = {"name": names.get(item["name"], item["name"])} if "name" in item else {}
    return {**item, **name, **({"tool_calls": calls} if calls else {})}


def _messages(value: Any) -> list[Message]:
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            value = json.loads(value)
        except ValueError as error:
            raise ValueError(f"It is not valid JSON ({error}). {_FORMS}") from None
    if isinstance(value, str):
        start, *parts = _SPEAKER.split(value)
        if start.strip():
            raise ValueError(f"It does not say who wrote {start.strip()[:40]!r}. {_FORMS}")
        pairs = zip(parts[::2], parts[1::2], strict=True)
        value = [(_ROLES[speaker.casefold()], text.strip()) for speaker, text in pairs]
    if isinstance(value, list) and any(isinstance(item, str) for item in value):
        raise ValueError(f"It does not say who wrote each message. {_FORMS}")
    return as_messages(value)


def _plain(messages: list[Message]) -> Iterator[dict[str, Any]]:
    given = {call["id"] for each in messages for call in getattr(each, "tool_calls", ())}
    spare_ids = (name for number in count(1) if (name := f"earlier_{number}") not in given)
    for turn in pair_calls(messages):
        if isinstance(turn.message, ToolMessage):
            raise ValueError("It has a tool's result that answers no call. Check its tool_call_id.")
        calls, results = [], []
        for call, result in turn.calls:
            if result is None:
                raise ValueError(f"Its call to {call['name']} has no result. Add a tool message.")
            if isinstance(call["args"], UnreadableArguments):
                raise ValueError(f"The arguments of its call to {call['name']} are not an object.")
            calls.append({**call, "id": call["id"] or next(spare_ids)})
            about = {"tool_call_id": calls[-1]["id"], "name": call["name"]}
            results.append({"role": "tool", "content": result.content, **about})
        said = {"role": turn.message.role, "content": turn.message.content}
        yield {**said, "tool_calls": calls} if calls else said
        yield from results
