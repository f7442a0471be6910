"""Calls as SmolLM3 writes them: `<tool_call>{"name": ..., "arguments": {...}}</tool_call>`."""

import json
import math
import re
from typing import NamedTuple

from toolkit.core.calls import ToolCall, UnreadableArguments, make_call
from toolkit.util.language import tr

# In Chinese it often takes the second tag, which its prompt has around the definitions.
TAGS = ("<tool_call>", "<tools>")

_OPEN = re.compile(rf"{TAGS[0]}|{TAGS[1]}(?=\s*[\[{{])")
_CLOSE = re.compile(r"[\s\]]*(?:</tool_call>|</tools>)?")
_NEXT_CALL = re.compile(r"[\s,\[]*(?=\{)")
_NAME = re.compile(r'"name"\s*:\s*("(?:[^"\\]|\\.)*")', re.DOTALL)


class CallFormat(NamedTuple):
    """How a model starts a call: any of the `openings`, the tool's name, and then `after_name`."""

    openings: tuple[str, ...]
    after_name: str

    def starts(self, name: str) -> list[str]:
        return [f"{opening}{name}{self.after_name}" for opening in self.openings]

    def first_name(self, text: str) -> tuple[bool, str | None]:
        """Tell whether the start of a reply settles the first call's name, and give it if any."""
        for opening in self.openings:
            # A model may space its call differently from its template.
            spaced = r"\s*".join(map(re.escape, _squeeze(opening)))
            end = re.escape(self.after_name[0])
            if found := re.match(rf"\s*{spaced}(.+?){end}", text, re.DOTALL):
                return True, _unquote(f'"{found[1].strip()}"')
        if not self.has_opened(text):
            return not any(tag.startswith(_squeeze(text)) for tag in self._tags()), None
        return (True, _unquote(found[1])) if (found := _NAME.search(text)) else (False, None)

    def has_opened(self, text: str) -> bool:
        """Tell whether a reply starts with a whole opening tag, and so cannot be words."""
        return _squeeze(text).startswith(self._tags())

    def _tags(self) -> tuple[str, ...]:
        return tuple(_squeeze(re.split(r"(?<=[>\]])", each)[0]) for each in self.openings)


SMOLLM3 = CallFormat(tuple(f'{tag}\n{{"name": "' for tag in TAGS), '",')


def read_reply(text: str, notes: list[str]) -> tuple[str, list[ToolCall]]:
    """Give a reply's words and its calls. Nothing broken is ever completed.

    A broken call that has a name is kept, with unreadable arguments, so that the trace shows it
    and the model is told. One with no name stays among the words.
    """
    words, calls, position = [], list[ToolCall](), 0
    while tag := _OPEN.search(text, position):
        found, end = _calls_at(text, tag.end(), notes)
        words.append(text[position : tag.start() if found else end])
        calls += found
        position = end
        if found and tag[0] != TAGS[0]:
            notes.append(
                tr(
                    "The model wrote {tag} for {usual}, and it was read as a call.",
                    tag=tag[0],
                    usual=TAGS[0],
                )
            )
    return "".join([*words, text[position:]]).strip(), calls


def words_so_far(text: str) -> str:
    """Give the part of an unfinished reply that is sure to be words, and so can be shown."""
    text = text.lstrip()
    starts = (at for at, letter in enumerate(text) if letter == "<")
    tagged = (at for at in starts if any(tag.startswith(text[at : at + len(tag)]) for tag in TAGS))
    return text[: next(tagged, len(text))].rstrip().rstrip("\ufffd")


def words_before_call(text: str) -> str:
    """Give the words that come before a reply's first call, if it has both."""
    return text[: tag.start()].strip() if (tag := _OPEN.search(text)) else ""


def has_stray_call(words: str) -> bool:
    """Whether a reply's words hold a call that could not be read, or one with no tags."""
    return TAGS[0] in words or bool(re.match(r'\{\s*"name"\s*:.*"arguments"', words, re.DOTALL))


def has_whole_call(text: str) -> bool:
    tag = _OPEN.search(text)
    calls = _calls_at(text, tag.end(), [])[0] if tag else []
    return bool(calls) and not isinstance(calls[0]["args"], UnreadableArguments)


def _calls_at(text: str, position: int, notes: list[str]) -> tuple[list[ToolCall], int]:
    """Read the calls inside one tag, and give the place where they end."""
    calls: list[ToolCall] = []
    while start := _NEXT_CALL.match(text, position):
        try:
            value, position = _DECODER.raw_decode(text, start.end())
        except (ValueError, RecursionError) as error:
            broken = re.split(r"</?tool_call>|</?tools>", text[start.end() :])[0]
            if name := _NAME.search(broken):
                reason = getattr(error, "msg", "they are not JSON")
                arguments = broken.partition('"arguments":')[2].strip()
                calls.append(
                    make_call(_unquote(name[1]), UnreadableArguments(arguments, reason), "")
                )
                position = start.end() + len(broken)
            break
        if isinstance(value.get("name"), str):
            arguments = value.get("arguments", value.get("parameters"))
            calls.append(make_call(value["name"], arguments, "", notes))
    closing = _CLOSE.match(text, position)
    return calls, closing.end() if closing else position


def _squeeze(text: str) -> str:
    return "".join(text.split())


def _unquote(quoted: str) -> str:
    try:
        return str(json.loads(quoted, strict=False))
    except ValueError:
        return quoted[1:-1]


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(number)
    return value


# A line break inside a string is a harmless slip, and a common one in code. NaN is not.
_DECODER = json.JSONDecoder(strict=False, parse_constant=_finite, parse_float=_finite)
