"""Puts one request to a model, and keeps the little of its reply that an experiment needs.

Where only the tool's name matters and the model gives token probabilities, the name is read
without generating the call. That is most of an experiment's speed.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from toolkit.core.calls import ToolCall, make_call
from toolkit.core.messages import AIMessage, ToolMessage
from toolkit.core.model import ChatModel, Choice, Request, Want
from toolkit.util.errors import ModelError


class Chain(NamedTuple):
    """Calls that may take several replies. Tools have the names that the model sees.

    Attributes:
        results: What a tool is said to have returned, where that is not "ok".
    """

    length: int
    names: Collection[str]
    results: Mapping[str, str]


class Answer(NamedTuple):
    """All the calls of one trial.

    Attributes:
        sizes: For a chain, how many of the calls each reply made.
        paid: The usage of each request that no recording answered.
    """

    calls: Sequence[ToolCall] = ()
    unreadable: bool = False
    probability: float | None = None
    source: str | None = None
    model: str = ""
    usage: Mapping[str, int] = {}
    seconds: float = 0.0
    created: float = 0.0
    recording_keys: Sequence[str] = ()
    error: Exception | None = None
    choice: Choice | None = None
    sizes: Sequence[int] = ()
    paid: Sequence[Mapping[str, int]] = ()


NO_ANSWER = Answer()


def answer(model: ChatModel, request: Request, want: Want, chain: Chain | None = None) -> Answer:
    """Ask one question. This is what an executor runs, so a failure is a value too."""
    parts: list[Answer] = []
    try:
        if want == "choice":
            [choice] = model.choose([request])
            return _from_choice(choice)
        while True:
            parts.append(_from_reply(model, reply := model.reply(request)))
            if not chain or not _goes_on(chain, parts):
                return _joined(parts) if chain else parts[0]
            results = [
                ToolMessage(
                    chain.results.get(call["name"], "ok"),
                    tool_call_id=call["id"],
                    name=call["name"],
                )
                for call in reply.tool_calls
            ]
            request = replace(request, messages=[*request.messages, reply, *results])
    except Exception as error:
        return _failure(error)._replace(paid=[usage for part in parts for usage in part.paid])


def _goes_on(chain: Chain, parts: list[Answer]) -> bool:
    """Another reply is worth asking for while the expected calls could still all be made."""
    calls = [call for part in parts for call in part.calls]
    is_open = bool(parts[-1].calls) and not parts[-1].unreadable and len(calls) < chain.length
    return is_open and all(call["name"] in chain.names for call in calls)


def _joined(parts: list[Answer]) -> Answer:
    counted = set(parts[0].usage).intersection(*(part.usage for part in parts))
    paid = [usage for part in parts for usage in part.paid]
    return parts[-1]._replace(
        calls=[call for part in parts for call in part.calls],
        sizes=[len(part.calls) for part in parts],
        source=next((part.source for part in parts if part.paid), parts[-1].source),
        usage={name: sum(part.usage[name] for part in parts) for name in counted},
        seconds=sum(part.seconds for part in parts),
        created=min(part.created for part in parts),
        recording_keys=[key for part in parts for key in part.recording_keys],
        paid=paid,
    )


def answer_batch(model: ChatModel, requests: Sequence[Request]) -> Iterator[Answer]:
    """Read the choices of requests that share their tools, and so the start of their prompt."""
    done = 0
    while done < len(requests):
        try:
            choices = model.choose(requests[done:])
            for _, choice in zip(requests[done:], choices, strict=True):
                yield _from_choice(choice)
                done += 1
        except Exception as error:
            yield _failure(error)
            done += 1


def _failure(error: Exception) -> Answer:
    # Thousands of tracebacks would keep thousands of requests alive.
    error.__cause__ = error.__context__ = None
    return Answer(error=error.with_traceback(None))


def _from_choice(choice: Choice) -> Answer:
    calls = [] if choice.name is None else [make_call(choice.name, None, None)]
    probability = choice.no_tool if choice.name is None else choice.probabilities.get(choice.name)
    return _answer(choice, calls, False, probability, choice.recording_keys)._replace(choice=choice)


def _from_reply(model: ChatModel, reply: AIMessage) -> Answer:
    if reply.is_dropped:
        raise ModelError("The connection dropped before the reply was whole.", "server")
    if not (reply.tool_calls or reply.content.strip() or reply.fault):
        raise ModelError(f"{model.name} gave an empty reply: no text and no call.", "bad_reply")
    keys = [exchange.recording.key for exchange in reply.exchanges if exchange.recording]
    return _answer(reply, reply.tool_calls, reply.fault is not None, None, keys)


def _answer(
    reply: AIMessage | Choice,
    calls: list[ToolCall],
    unreadable: bool,
    probability: float | None,
    keys: Sequence[str],
) -> Answer:
    about = reply.source, reply.model, reply.usage, reply.seconds, reply.created
    paid = () if reply.source == "replayed" else (reply.usage,)
    return Answer(calls, unreadable, probability, *about, keys, paid=paid)
