"""The kernel's side of `choose`: recordings first, and then batches for the model."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Protocol

from toolkit.core.model import Choice, Request
from toolkit.models.lookup import Lookup, find_or_ask_each
from toolkit.models.recordings import Recording
from toolkit.util.errors import ModelError
from toolkit.util.text import as_json, shared_length

Json = dict[str, Any]

# A batch is what an interrupt can lose, and how often progress is seen: a few seconds.
_BATCH_BYTES = 2000
BATCH_CASES = 16


class Chooser(Protocol):
    """A model whose choices can be read: SmolLM3, another GGUF file, or one on `toolkit serve`."""

    name: str
    identity: str

    def choice_body(self, request: Request) -> Json:
        """Give all that decides the choice, with the tools' names as it sees them in "choose"."""

    def read_choices(self, bodies: Sequence[Json]) -> list[Json]:
        """Give what `choosing.choose` does, for bodies that have the same names."""


def lookup_of(chooser: Chooser, request: Request) -> Lookup:
    if request.tool_choice not in (None, "auto"):
        raise ValueError(
            f"With tool_choice={request.tool_choice!r} the model is not free to choose."
        )

    def has_shape(recording: Recording) -> bool:
        match recording.reply:
            case {"name": str() | None, "tools": list(tools), "no_tool": no_tool, "tokens": int()}:
                are_numbers = all(isinstance(each, float | int) for each in [*tools, no_tool])
                return are_numbers and len(tools) == len(request.tools)
        return False

    body = chooser.choice_body(request)
    replay = "prefer" if request.replay == "default" else request.replay
    return Lookup(chooser.identity, body, request.repeat, replay, has_shape)


def choose(chooser: Chooser, requests: Sequence[Request]) -> Iterator[Choice]:
    lookups = [lookup_of(chooser, request) for request in requests if request.tools]
    bodies = [dict(lookup.body) for lookup in lookups]

    def ask(missing: Iterator[int]) -> dict[int, Json]:
        batch = _batch(bodies, missing)
        try:
            return dict(zip(batch, chooser.read_choices([bodies[at] for at in batch]), strict=True))
        except ModelError as error:
            if error.kind != "context" or len(batch) == 1:
                raise
        # A later prompt may be the one that is too long. That is raised in its own turn.
        return ask(iter(batch[:1]))

    answers = zip(bodies, find_or_ask_each(lookups, ask), strict=True)
    for request in requests:
        if request.tools:
            yield _choice(chooser.name, request, *next(answers))
        else:
            yield Choice(None, {}, 1.0, 0.0, model=chooser.name)


def _batch(bodies: Sequence[Json], missing: Iterator[int]) -> list[int]:
    """Take the first missing request, and the next ones while they add little to its prompt."""
    batch, size = [first := next(missing)], 0
    start = as_json(bodies[first]).encode()
    for position in islice(missing, BATCH_CASES - 1):
        text = as_json(bodies[position]).encode()
        shared = shared_length(start, text) + shared_length(start[::-1], text[::-1])
        size += max(len(text) - shared, 0)
        if size > _BATCH_BYTES or bodies[position]["choose"] != bodies[first]["choose"]:
            break
        batch.append(position)
    return batch


def _choice(model: str, request: Request, body: Json, recording: Recording) -> Choice:
    reply, names = recording.reply, [tool["function"]["name"] for tool in request.tools]
    return Choice(
        dict(zip(body["choose"], names, strict=True)).get(reply["name"], reply["name"]),
        dict(zip(names, reply["tools"], strict=True)),
        reply["no_tool"],
        max(0.0, round(1 - sum(reply["tools"]) - reply["no_tool"], 4)),
        recording.source,
        model,
        {"input_tokens": reply["tokens"], "output_tokens": 0},
        recording.seconds,
        recording.created,
        (recording.key,),
    )
