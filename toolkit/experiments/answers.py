"""Puts one request to a model, and keeps the little of its reply that an experiment needs.

Where only the tool's name matters and the model gives token probabilities, the name is read
without generating the call. That is most of an experiment's speed.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from toolkit.core.calls import ToolCall, make_call
from toolkit.core.messages import AIMessage
from toolkit.core.model import ChatModel, Choice, Request, Want
from toolkit.util.errors import ModelError


class Answer(NamedTuple):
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


NO_ANSWER = Answer()


def answer(model: ChatModel, request: Request, want: Want) -> Answer:
    """Ask one question. This is what an executor runs, so a failure is a value too."""
    try:
        if want == "reply":
            return _from_reply(model, model.reply(request))
        [choice] = model.choose([request])
        return _from_choice(choice)
    except Exception as error:
        return _failure(error)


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
    return Answer(calls, unreadable, probability, *about, keys)
