"""Finds which tool greedy decoding would name, and each tool's probability, in a few passes.

The replies that call a tool form a tree of tokens: one opening, and then a branch for each name.
Where no branch parts, the tokens are fed in together, and the model's probabilities then show
whether it would have written them. The likeliest name is followed to its end, since it may turn
out to be invented. Nothing here changes a probability.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

from toolkit.models.embedded.call_text import CallFormat
from toolkit.models.embedded.vocabulary import Tokens
from toolkit.util.text import shared_length

# Gives, for each sequence, the likeliest next tokens with their probabilities.
Likeliest = Callable[[Sequence[Tokens]], list[dict[int, float]]]

# How far an invented name is followed past the longest real one.
_EXTRA_TOKENS = 24
# A branch less likely than this is not read. That moves a probability by under a point.
_WORTH_READING = 0.02


class Tokenizer(Protocol):
    def encode(self, text: str) -> Tokens: ...
    def decode(self, tokens: Iterable[int]) -> str: ...


def choose(
    likeliest: Likeliest,
    tokenizer: Tokenizer,
    call_format: CallFormat,
    prompts: Sequence[Tokens],
    starts: Mapping[Tokens, str],
) -> list[dict[str, Any]]:
    """Give each prompt's "name" and "tokens", and the probabilities of "tools" and "no_tool".

    Args:
        starts: Each way to start a call, up to the end of its name, with the tool's name.
    """
    walks = [_Walk(starts, tokenizer, call_format) for _ in prompts]
    while wanted := [(at, start) for at, walk in enumerate(walks) for start in walk.to_read()]:
        rows = likeliest([prompts[at] + start for at, start in wanted])
        for (at, start), row in zip(wanted, rows, strict=True):
            walks[at].next[start] = row
    return [
        {**walk.result(), "tokens": len(each)} for walk, each in zip(walks, prompts, strict=True)
    ]


class _Walk:
    """One question's way through the replies that it could get."""

    def __init__(self, paths: Mapping[Tokens, str], tokenizer: Tokenizer, form: CallFormat) -> None:
        self.paths, self.tokenizer, self.form = paths, tokenizer, form
        # For each start of a reply that has been read, the probabilities of its next token.
        self.next: dict[Tokens, dict[int, float]] = {}
        self.written: Tokens = ()
        self.name: str | None = None
        self.is_settled = False

    def to_read(self) -> list[Tokens]:
        """Give the starts of a reply to read next, or none if all that matters is known."""
        if not self.next:
            return [()]
        self._follow_likeliest()
        branches = {
            start for start in self._frontier() if self._probability(start) >= _WORTH_READING
        }
        if not self.is_settled:
            branches.add(self.written)
        return [each for start in sorted(branches - set(self.paths)) for each in self._run(start)]

    def result(self) -> dict[str, Any]:
        tools = dict.fromkeys(self.paths.values(), 0.0)
        for start, names in self._frontier().items():
            if len(names) == 1:
                tools[names.pop()] += self._probability(start)
        # A reply that does not open as a call does is words.
        tags = set(map(self._tag_of, [*self.paths, *([self.written] if self.name else [])]))
        return {
            "name": self.name,
            "tools": [_rounded(probability) for probability in tools.values()],
            "no_tool": _rounded(max(1 - sum(map(self._probability, tags)), 0)),
        }

    def _follow_likeliest(self) -> None:
        limit = max(map(len, self.paths)) + _EXTRA_TOKENS
        while not self.is_settled and (row := self.next.get(self.written)):
            self.written += (max(row, key=row.__getitem__),)
            text = self.tokenizer.decode(self.written)
            self.is_settled, self.name = self.form.first_name(text)
            if not self.is_settled and len(self.written) > limit:
                self.is_settled, self.name = True, text.strip() or None
        # The model may reach a real name by other tokens than ours.
        is_known = any(path[: len(self.written)] == self.written for path in self.paths)
        if self.name in self.paths.values() and not is_known:
            self.paths = {**self.paths, self.written: str(self.name)}

    def _tag_of(self, path: Tokens) -> Tokens:
        """Give a path up to the end of its opening tag, or as far as it has been read."""
        for at in range(1, len(path)):
            if path[:at] not in self.next or self.form.has_opened(self.tokenizer.decode(path[:at])):
                return path[:at]
        return path

    def _frontier(self) -> dict[Tokens, set[str]]:
        """Give how far each path's probability is known, with the names that go on from there."""
        frontier: dict[Tokens, set[str]] = {}
        for path, name in self.paths.items():
            known = next((at for at in range(len(path)) if path[:at] not in self.next), len(path))
            frontier.setdefault(path[:known], set()).add(name)
        return frontier

    def _run(self, start: Tokens) -> list[Tokens]:
        """Give a start, and the longer ones that follow it before any two paths part."""
        first, *others = [p for p in self.paths if p[: len(start)] == start] or [(*start, 0)]
        end = min([len(first) - 1, *(shared_length(first, other) for other in others)])
        return [first[:at] for at in range(len(start), end + 1)]

    def _probability(self, start: Tokens) -> float:
        product = 1.0
        for at, token in enumerate(start):
            product *= self.next[start[:at]].get(token, 0.0)
        return product


def _rounded(probability: float) -> float:
    return float(f"{probability:.4g}")
