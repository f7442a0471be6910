"""Stand-ins for models, at the level of the model interface and of the wire."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

from tests.models.dialects import BurstServer
from toolkit import AIMessage, ChatModel, ScriptedModel, chat_model, tool
from toolkit.core.model import Choice
from toolkit.models.lookup import Lookup, find_or_ask_each


@tool
def weather(city: str, days: int = 1) -> str:
    """Get the weather."""
    raise AssertionError("an experiment ran a tool")


@tool
def search(query: str) -> str:
    """Search the web."""
    raise AssertionError("an experiment ran a tool")


@tool
def clock(city: str) -> str:
    """Get the time."""
    raise AssertionError("an experiment ran a tool")


TOOLS = [weather, search, clock]
VARIANTS = {"vague": {"weather": "Does things."}, "clear": {}}


def cases(count):
    """Each query starts with the name of its tool."""
    names = [TOOLS[number % 3].name for number in range(count)]
    return [(f"{name} {number}", name) for number, name in enumerate(names)]


def pick(query, definitions):
    """Call the tool that the query names, unless its description is vague."""
    described = {item["function"]["name"]: item["function"]["description"] for item in definitions}
    name = query.split()[0]
    if name not in described:
        return None
    return "search" if "things" in described[name] else name


def reader():
    def reply(request):
        name = pick(request.messages[-1].content, request.tools)
        return {"name": name} if name else "Hello."

    return ScriptedModel(reply)


def offered(request):
    return [item["function"]["name"] for item in request.tools]


class Chooser(ChatModel):
    """Gives token probabilities and keeps recordings, as the embedded model does."""

    name = "chooser"
    can_choose = is_recorded = True

    def __init__(self):
        self.batches, self.generated = [], []

    def lookup(self, request):
        body = {"query": request.messages[-1].content, "tools": request.tools}
        return Lookup(self.name, body, replay=request.replay)

    def has_recording(self, request, want="reply"):
        return want != "reply" and bool(self.lookup(request).find())

    def choose(self, requests):
        def ask(missing):
            batch = {at: requests[at] for at in missing}
            self.batches.append(list(batch.values()))
            return {at: pick(each.messages[-1].content, each.tools) for at, each in batch.items()}

        answers = find_or_ask_each(list(map(self.lookup, requests)), ask)
        for request, kept in zip(requests, answers, strict=True):
            shares = {name: 0.7 * (name == kept.reply) for name in offered(request)}
            no_tool = 0.2 if kept.reply else 0.9
            yield Choice(kept.reply, shares, no_tool, 0.1, kept.source, recording_keys=(kept.key,))

    def generate(self, request):
        self.generated.append(request)
        yield AIMessage("Hello.", source="live")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        state = self.server.state
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        query = body["messages"][-1]["content"]
        state.queries.append(query)
        status = state.status(query)
        name = pick(query, body.get("tools", []))
        call = {"id": "1", "type": "function", "function": {"name": name, "arguments": "{}"}}
        message = {
            "role": "assistant",
            "content": state.words(query),
            "tool_calls": [call] if name else None,
        }
        reply = {
            "model": state.model_id,
            "choices": [{"message": message, "finish_reason": "stop"}],
        }
        reply |= {"usage": state.usage} if state.usage else {}
        data = json.dumps(reply if status == 200 else {"error": {"message": "No."}}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Retry-After", state.retry_after)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    """A Chat Completions server on loopback. Set `status`, a function of the query, for faults."""
    with BurstServer(("127.0.0.1", 0), _Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}/v1"
        server.state = SimpleNamespace(
            url=url,
            model=chat_model("mock", base_url=url, max_retries=0),
            model_id="mock-1",
            queries=[],
            usage=None,
            words=lambda query: "Hello.",
            status=lambda query: 200,
            retry_after="0.01",
        )
        server.handle_error = lambda *arguments: None  # A client that was stopped hangs up.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.state
        finally:
            server.shutdown()
