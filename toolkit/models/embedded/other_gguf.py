"""Any other GGUF file. llama.cpp applies the file's own chat template, and reads its calls for us.

To read a choice we must know how the model starts a call. Its template shows that, when it is
given a conversation with a call in it. The model then has to bear this out once, on a test.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from toolkit.core.messages import AIMessage, HumanMessage, ToolMessage
from toolkit.core.model import Request
from toolkit.models.embedded import choosing, download, process
from toolkit.models.embedded.call_text import CallFormat
from toolkit.models.embedded.process import Child
from toolkit.models.embedded.releases import CONTEXT
from toolkit.models.embedded.vocabulary import Tokens, too_long
from toolkit.models.hosted import chat_completions
from toolkit.models.hosted.wire import Outgoing
from toolkit.models.lookup import Live, Lookup
from toolkit.models.providers import PROVIDERS
from toolkit.util.errors import ModelError, ReplayMiss
from toolkit.util.text import shared_length

Json = dict[str, Any]

# Room for a model that thinks before it answers, whatever it is told.
MAX_TOKENS = 2048

_NAME = "get_tide"
_PARAMETERS = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}
_TOOL = {"name": _NAME, "description": "Get the time of high tide.", "parameters": _PARAMETERS}
_TEST = Request(
    [HumanMessage("When is high tide in Dover?")], [{"type": "function", "function": _TOOL}]
)
_TEST_ANSWER = [
    AIMessage(tool_calls=[{"name": _NAME, "args": {"port": "Dover"}, "id": "call00001"}]),
    ToolMessage("14:05", tool_call_id="call00001"),
]


class OtherGguf:
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name
        # The file holds both the weights and the template, so its hash names the two.
        self.identity = f"GGUF {download.checksum(path)[:16]}"

    def body(self, request: Request, settings: Json) -> Json:
        # With thinking on, the choice could not be read from the start of the reply.
        usual = {"max_tokens": MAX_TOKENS, "chat_template_kwargs": {"enable_thinking": False}}
        return chat_completions.request_body(self._outgoing(request), usual | settings)

    def write(self, body: Json, request: Request, reply: Json) -> Iterator[str]:
        def job(child: Child) -> Iterator[Json]:
            if "tools" in body:
                self._prompt(child, body)
            return child.stream("/v1/chat/completions", {**body, **chat_completions.STREAMING})

        stream = chat_completions.Stream()
        yield from filter(None, map(stream.add, process.host().run("server", self.path, job)))
        # The rest holds timings and the file's path, which do not belong in a recording.
        reply.update(
            {key: part for key, part in stream.reply().items() if key in ("choices", "usage")}
        )

    def read(self, reply: Any, body: Json, request: Request) -> AIMessage:
        return chat_completions.read_reply(reply, self._outgoing(request))

    @property
    def can_choose(self) -> bool:
        return self._call_format is not None

    def choice_body(self, request: Request) -> Json:
        body = self.body(request, {})
        return {**body, "choose": [tool["function"]["name"] for tool in body["tools"]]}

    def read_choices(self, bodies: Sequence[Json]) -> list[Json]:
        call_format = self._call_format
        assert call_format
        return list(
            process.host().run(
                "server", self.path, lambda child: self._choose(child, bodies, call_format)
            )
        )

    @cached_property
    def _call_format(self) -> CallFormat | None:
        lookup = Lookup(self.identity, {"find": "call format"})
        try:
            found = lookup.find_or_call(lambda: Live(self._find_call_format())).reply
        except ReplayMiss:
            return None
        return CallFormat((found["opening"],), found["after_name"]) if found else None

    def _find_call_format(self) -> Json | None:
        """Give the template's start of a call, if the name read by it is the one written."""
        body, written = self.body(_TEST, {"temperature": 0, "max_tokens": 64}), Json()
        answered = self.body(Request([*_TEST.messages, *_TEST_ANSWER], _TEST.tools), {})

        def job(child: Child) -> Iterator[Json]:
            words = _ServerTokenizer(child)
            before, after = (words.encode(self._prompt(child, each)) for each in (body, answered))
            text = words.decode(after[shared_length(before, after) :])
            if found := re.match(rf"(.*?\S.*?){_NAME}(..)", text, re.DOTALL):
                test = {**body, "choose": [_NAME]}
                [read] = self._choose(child, [test], CallFormat((found[1],), found[2]))
                if read["name"] == _NAME:
                    yield {"opening": found[1], "after_name": found[2]}

        for found in list(process.host().run("server", self.path, job)):
            list(self.write(body, _TEST, written))
            if [call["name"] for call in self.read(written, body, _TEST).tool_calls][:1] == [_NAME]:
                return dict(found)
        return None

    def _choose(self, child: Child, bodies: Sequence[Json], call_format: CallFormat) -> list[Json]:
        words, first = _ServerTokenizer(child), bodies[0]
        starts = {
            words.encode(start): name
            for name in first["choose"]
            for start in call_format.starts(name)
        }
        replies = []
        # The server remembers one sequence, so each question is followed to its end.
        for body in bodies:
            prompt = words.encode(self._prompt(child, body), is_start=True)
            if len(prompt) + max(map(len, starts)) > CONTEXT:
                raise too_long(f"{len(prompt):,} tokens", CONTEXT)
            replies += choosing.choose(child.likeliest, words, call_format, [prompt], starts)
        return replies

    def _prompt(self, child: Child, body: Json) -> str:
        prompt: str = child.call("/apply-template", body)["prompt"]
        without_tools = {key: part for key, part in body.items() if not key.startswith("tool")}
        if prompt == child.call("/apply-template", without_tools)["prompt"]:
            raise ModelError(
                f"The chat template of {self.name} has no place for tools, so the model would "
                "never hear of them. Use a GGUF that was made for tool calling, such as Qwen3.",
                "setup",
            )
        return prompt

    def _outgoing(self, request: Request) -> Outgoing:
        return Outgoing(request, self.identity, PROVIDERS["llamacpp"])


class _ServerTokenizer:
    def __init__(self, child: Child) -> None:
        self._child = child

    def encode(self, text: str, is_start: bool = False) -> Tokens:
        return tuple(
            self._child.call("/tokenize", {"content": text, "add_special": is_start})["tokens"]
        )

    def decode(self, tokens: Iterable[int]) -> str:
        return str(self._child.call("/detokenize", {"tokens": list(tokens)})["content"])


def open_gguf(path: Path) -> OtherGguf:
    return _opened(path, download.stamp(path))


@lru_cache(8)
def _opened(path: Path, stamp: tuple[int, int]) -> OtherGguf:
    return OtherGguf(path)
