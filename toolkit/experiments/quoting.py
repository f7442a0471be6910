"""Finds cases that a description quotes. Passing those shows memory, not a better description."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from functools import lru_cache
from typing import Any

import pandas as pd

from toolkit.core.tools import BaseTool
from toolkit.util.text import is_unspaced, split_words

# A quotation is this many words in a row, or all of a query that has at least the smaller number.
_RUN, _SHORTEST = 7, 3


def quoted(
    variants: Mapping[str, Mapping[str, BaseTool]], queries: "pd.Series[Any]"
) -> pd.DataFrame:
    """List each variant, tool and case where the tool's text repeats the query, or much of it."""
    sources: dict[tuple[str, ...], set[tuple[str, str]]] = defaultdict(set)
    for label, tools in variants.items():
        for name, tool in tools.items():
            parts = (
                part.get("description", "") for part in tool.args.values() if isinstance(part, dict)
            )
            for text in (tool.description, *parts):
                words = words_of(text)
                for length in range(_SHORTEST, _RUN + 1):
                    for run in _runs(words, length):
                        sources[run].add((label, name))
    rows = []
    for case, query in queries.items():
        words = words_of(query)
        found = {
            source for run in _runs(words, min(len(words), _RUN)) for source in sources.get(run, ())
        }
        rows += [(label, name, case, query) for label, name in sorted(found)]
    return pd.DataFrame(rows, columns=["variant", "tool", "case", "query"])


def repeats(text: str, source: str, run: int = _RUN) -> bool:
    """Whether a text has so many of the source's words in a row, or all of a shorter source."""
    words, theirs = words_of(text), words_of(source)
    if not _SHORTEST <= (length := min(len(theirs), run)) <= len(words):
        return False
    return not set(_runs(words, length)).isdisjoint(_runs(theirs, length))


def likeness(one: Set[str], other: Set[str]) -> float:
    """Give the share of their words that both have."""
    return len(one & other) / (len(one | other) or 1)


def _runs(words: tuple[str, ...], length: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(length)), strict=False)


@lru_cache(maxsize=2**16)
def words_of(text: str) -> tuple[str, ...]:
    """In Chinese, each character counts as a word."""
    words = split_words(text.casefold())
    return tuple(part for word in words for part in (word if is_unspaced(word) else [word]))
