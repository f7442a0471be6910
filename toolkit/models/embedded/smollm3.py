"""The default model: one prompt in its publisher's format, and one reply to it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from toolkit.core.calls import ToolCall, with_unique_ids
from toolkit.core.messages import AIMessage, repair_history
from toolkit.core.model import Request
from toolkit.models.embedded import call_text
from toolkit.models.embedded.call_text import SMOLLM3
from toolkit.models.embedded.prompt import escaped, write_prompt
from toolkit.models.embedded.releases import CONTEXT, Release
from toolkit.models.embedded.runtimes import runtime
from toolkit.util.errors import ModelError
from toolkit.util.language import tr
from toolkit.util.text import as_json

if TYPE_CHECKING:
    from toolkit.models.embedded.process import Child

Json = dict[str, Any]

MAX_TOKENS = 512
# A prompt that leaves less room than this for the reply is refused.
_LEAST_ROOM = 64


class SmolLM3:
    """Nothing here is loaded or downloaded until `write` or `read_choices` is called."""

    can_choose = True

    def __init__(self, release: Release) -> None:
        self.release, self.name, self.identity = release, release.name, release.identity

    def body(self, request: Request, settings: Json) -> Json:
        """Give all that decides the reply. A forced call is one whose start is written for it."""
        choice = request.tool_choice if request.tools else None
        prompt = write_prompt(
            repair_history(request.messages), () if choice == "none" else request.tools
        )
        body = {"prompt": prompt, "max_tokens": MAX_TOKENS, **settings}
        if choice == "required":
            body["start"] = SMOLLM3.openings[0]
        elif choice not in (None, "auto", "none"):
            body["start"] = SMOLLM3.starts(_written(choice))[0]
        return body

    def write(self, body: Json, request: Request, reply: Json) -> Iterator[str]:
        """Fill in `reply`, and yield its words as they are written."""
        return self.write_together([body], [request], [reply])

    def write_together(
        self, bodies: Sequence[Json], requests: Sequence[Request], replies: Sequence[Json]
    ) -> Iterator[str]:
        """As `write`, for several requests with the same settings."""
        from toolkit.models.embedded import generating, process, vocabulary, weights

        path = weights.prepare(self.release)
        words, settings = vocabulary.load_vocabulary(path), bodies[0]
        starts = [words.encode(body.get("start", "")) for body in bodies]
        prompts = [
            words.prompt(body["prompt"], len(start) + min(_LEAST_ROOM, body["max_tokens"]))
            for body, start in zip(bodies, starts, strict=True)
        ]
        tools = [tool for request in requests for tool in request.tools]
        examples = words.encode(_examples(tools)) if runtime() == "reader" else None

        def job(child: "Child") -> Iterator[str]:
            written, shown = list(map(list, starts)), [""] * len(bodies)
            unfinished = {at: prompts[at] + start for at, start in enumerate(starts)}
            for at, token in generating.generate(
                child.likeliest, unfinished, settings["temperature"], examples
            ):
                count = len(written[at]) - len(starts[at]) + 1
                written[at] += [token] * (token != words.end)
                text = words.decode(written[at])
                replies[at].update(text=text, tokens=[len(prompts[at]), count])
                if new := call_text.words_so_far(text)[len(shown[at]) :]:
                    shown[at] += new
                    yield new
                one_call = bodies[at].get("parallel_tool_calls") is False
                is_over = token == words.end or _ended_before_call(text, requests[at])
                room = CONTEXT - len(prompts[at]) - len(starts[at]) - 1
                if is_over or (one_call and call_text.has_whole_call(text)):
                    del unfinished[at]
                elif count >= min(settings["max_tokens"], room):
                    replies[at]["cut"] = True
                    del unfinished[at]

        return process.host().run(runtime(), path, job)

    def read(self, reply: Any, body: Json, request: Request) -> AIMessage:
        """Turn a reply into a message. A damaged recording is a `ModelError`."""
        match reply:
            case {"text": str(text), "tokens": [int(read), int(written)]}:
                message = AIMessage(usage={"input_tokens": read, "output_tokens": written})
            case _:
                raise ModelError("The reply is damaged.", "bad_reply")
        notes, calls = message.notes, list[ToolCall]()
        message.content = text.strip()
        if words := _ended_before_call(text, request):
            message.content = words
            notes.append(
                tr(
                    "The model began a call after these words, and the reply was ended there: a "
                    "reply to a question is either calls or words."
                )
            )
        elif request.tools and request.tool_choice != "none":
            message.content, calls = call_text.read_reply(text, notes)
            if not calls and call_text.has_stray_call(message.content):
                message.fault = "call_as_text"
                notes.append(
                    tr("The model wrote a call in a form that cannot be read. Nothing was run.")
                )
        taken = {
            call["id"] for each in request.messages for call in getattr(each, "tool_calls", ())
        }
        message.tool_calls = with_unique_ids(calls, taken, [])
        if "start" in body:
            notes.append(tr("tool_choice asked for a call, so the reply was begun as one."))
        if calls and body.get("parallel_tool_calls") is False:
            notes.append(
                tr("The reply was ended after one call, as parallel_tool_calls=False asks.")
            )
        if reply.get("cut"):
            message.fault = "cut_off"
            notes.append(
                tr(
                    "The reply ended early, at {written} tokens. max_tokens sets the limit.",
                    written=written,
                )
            )
        elif not (calls or message.content or request.messages[-1].role == "tool"):
            raise ModelError(f"{self.name} gave an empty reply: no text and no call.", "bad_reply")
        return message

    def choice_body(self, request: Request) -> Json:
        names = [tool["function"]["name"] for tool in request.tools]
        return {
            "prompt": write_prompt(repair_history(request.messages), request.tools),
            "choose": names,
        }

    def read_choices(self, bodies: Sequence[Json]) -> list[Json]:
        from toolkit.models.embedded import choosing, process, vocabulary, weights

        path = weights.prepare(self.release)
        words, names = vocabulary.load_vocabulary(path), bodies[0]["choose"]
        starts = {
            words.encode(start): name for name in names for start in SMOLLM3.starts(_written(name))
        }
        prompts = [words.prompt(body["prompt"], max(map(len, starts))) for body in bodies]

        def job(child: "Child") -> Iterator[Json]:
            # llama.cpp remembers one sequence, so there each question is followed to its end.
            for batch in [prompts] if child.role == "reader" else [[each] for each in prompts]:
                yield from choosing.choose(child.likeliest, words, SMOLLM3, batch, starts)

        return list(process.host().run(runtime(), path, job))


def _ended_before_call(text: str, request: Request) -> str:
    """Give the words of a reply that must end where its call begins, and otherwise nothing.

    A reply to a question is held to be calls or words. So its start settles the choice, and what an
    experiment reads there is what an agent does. After a result, words may lead to a call.
    """
    may_call = request.tools and request.tool_choice != "none"
    is_held = may_call and request.messages[-1].role != "tool"
    return call_text.words_before_call(text) if is_held else ""


def _written(name: str) -> str:
    return escaped(as_json(name)[1:-1])


def _examples(tools: Sequence[Mapping[str, Any]]) -> str:
    """Write the calls that the model is likely to make, with no values, to guess tokens from."""
    calls = []
    for function in reversed([tool["function"] for tool in tools]):
        parameters = (function.get("parameters") or {}).get("properties") or {}
        blanks = {name: 0 if _is_number(each) else "x" for name, each in parameters.items()}
        empty = {"name": function["name"], "arguments": blanks}
        calls.append(f"<tool_call>\n{escaped(as_json(empty))}\n</tool_call><|im_end|>")
    return "".join(f"</think>\n{call}" for call in calls)


def _is_number(schema: object) -> bool:
    return isinstance(schema, Mapping) and schema.get("type") in ("integer", "number")
