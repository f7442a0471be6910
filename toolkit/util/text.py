"""Small jobs on text: plurals, near names, words, changes and JSON."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher, get_close_matches
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_json

# Kana and Chinese characters, which are written with no spaces between words.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]+|[^\W_{_UNSPACED}]+")
_UNSPACED_START = re.compile(f"[{_UNSPACED}]")
# Controls could redraw a terminal or reverse the text beside them; a surrogate cannot be saved.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(value: object, limit: int) -> str:
    """Give the start of a value as text that is safe to print and to save."""
    whole = str(value)
    start = _UNPRINTABLE.sub(
        lambda match: ascii(match[0])[1:-1], whole[:limit].replace("\r\n", "\n")
    )
    return start + ("…" if len(whole) > limit else "")


def one_line(value: object, limit: int = 100) -> str:
    return " ".join(printable(value, limit).split())


def rough_tokens(text: str) -> int:
    """Tokenisers differ. Most take about four ASCII characters, or one Chinese one, to a token."""
    ascii_count = len(text.encode("ascii", errors="ignore"))
    return round(ascii_count / 4) + len(text) - ascii_count


def word_changes(before: str, after: str) -> Iterator[tuple[str, str]]:
    """Yield ("same", text), ("del", text) and ("ins", text). A Chinese character is a word."""
    old, new = (re.findall(r"(?:[A-Za-z0-9_]+|\S)\s*", side) for side in (before, after))
    matcher = SequenceMatcher(None, [word.strip() for word in old], [word.strip() for word in new])
    for action, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        went, came = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        pieces = [("same", came)]
        if action != "equal":
            between, after_it = " " * bool(went and came), " " * (came or went).endswith(" ")
            pieces = [("del", went.rstrip()), ("same", between), ("ins", came.rstrip())]
            pieces.append(("same", after_it))
        yield from ((kind, piece) for kind, piece in pieces if piece)


def around_change(before: str, after: str) -> tuple[str, str]:
    """Of a long text, leave out the start that both have, or an addition at its end is not seen."""
    start = max(0, shared_length(before, after) - 200) * (max(len(before), len(after)) > 2000)
    old, new = ("…" * bool(start) + one_line(side[start:], 2000) for side in (before, after))
    return old, new


def split_words(text: str) -> list[str]:
    """Give the words of a text. Chinese has no spaces, so a whole run of it comes as one."""
    return _WORD.findall(text)


def is_unspaced(word: str) -> bool:
    return bool(_UNSPACED_START.match(word))


def is_chinese(text: str) -> bool:
    """Whether it has no kana, and a Chinese character for every two words of other scripts."""
    characters = len(re.findall("[\u3400-\u9fff]", text))
    others = sum(not is_unspaced(word) for word in split_words(text))
    return 2 * characters > others and not re.search("[\u3040-\u30ff]", text)


def nearest(wrong: object, known: Iterable[str], least_likeness: float = 0.6) -> str | None:
    """Give the known name that a mistyped one was most likely meant to be."""
    return next(iter(get_close_matches(str(wrong)[:200], list(known), 1, least_likeness)), None)


def did_you_mean(wrong: str, known: Iterable[str], prefix: str = "") -> str:
    """Name the nearest of the known names, or else the first few."""
    known = list(known)
    if close := nearest(wrong, known):
        return f"Did you mean {prefix}{close}?"
    listed = ", ".join(prefix + name for name in known[:12]) + (", …" if known[12:] else ".")
    return f"There are: {listed}" if known else ""


def shared_length(one: Sequence[Any], other: Sequence[Any]) -> int:
    """Count the letters, bytes or tokens with which both start."""
    low, high = 0, min(len(one), len(other))
    while low < high:  # Slices are compared in C, which beats a loop over the items.
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low


def as_json(value: Any, indent: int | None = None) -> str:
    """Write JSON for people and models to read, with Chinese as it is."""
    return json.dumps(value, ensure_ascii=False, indent=indent, default=str)


def plural(number: float, noun: str) -> str:
    return f"{int(number):,} {noun}{'' if number == 1 else 's'}"


def encoded(value: Any) -> bytes:
    try:
        return to_json(value)
    except (PydanticSerializationError, UnicodeError):
        return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def decoded(data: bytes) -> Any:
    """Raise `ValueError` for what is not JSON, or is nested more than 200 levels deep."""
    try:
        return from_json(data)
    except ValueError:
        # Some servers cut their text in the middle of a character, which costs only that one.
        try:
            return from_json(encoded(json.loads(data.decode("utf-8-sig", "replace"))))
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None
