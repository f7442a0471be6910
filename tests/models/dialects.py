"""A local server that imitates seven dialects of the tool-calling protocol, refusals included.

    with DialectServer("deepseek", policy) as server:
        model = chat_model(server.spec, base_url=server.url)

A policy plays the model. It is a function of the request in its Chat Completions form, or a list
of replies. A reply is text, a list of `(name, arguments)` calls, or a `Raw` HTTP response.
"""

import json
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from types import SimpleNamespace

from tests.models import dialect_replies
from tests.models.dialect_rules import Refusal, as_chat, check

SPECS = {
    "base": "m",
    "openai-new": "openai:m",
    "deepseek": "deepseek:m",
    "dashscope": "dashscope:m",
    "gemini": "gemini:m",
    "local": "m",
    "gateway": "m",
}


@dataclass
class Raw:
    """A response as it is. `body` is JSON, bytes, or an iterator of bytes to send one by one."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    hang_up: bool = False


def event_stream(events: Iterable, *, done=True, hang_up=False):
    def lines():
        for event in events:
            if not isinstance(event, bytes):
                event = f"data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()
            yield event
        if done:
            yield b"data: [DONE]\n\n"

    return Raw(lines(), headers={"content-type": "text/event-stream"}, hang_up=hang_up)


def first_tool(request):
    """Call the first tool with no arguments, and answer once there is a result."""
    if request["messages"][-1]["role"] == "tool" or not request.get("tools"):
        return "Done."
    return [(request["tools"][0]["function"]["name"], {})]


class DialectServer:
    """`requests` has the path, headers and body of each request, and `refusals` each reason.

    Args:
        key: The key that it wants, if any.
        context: Past this many tokens it silently reads only half as many, as Ollama does.

    `listed` holds the entries of its `/models`.
    """

    def __init__(self, dialect="base", policy=first_tool, *, key=None, context=None):
        self.dialect, self.spec, self.key, self.context = dialect, SPECS[dialect], key, context
        replies = None if callable(policy) else iter(policy)
        self.policy = policy if callable(policy) else lambda request: next(replies)
        self.requests, self.refusals, self.listed = [], [], []
        self.closed = threading.Event()
        self._numbers = count()
        self._http = BurstServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closed.set()
        self._http.shutdown()
        self._http.server_close()

    @property
    def bodies(self):
        return [request.body for request in self.requests]

    def respond(self, path, headers, body):
        self.requests.append(SimpleNamespace(path=path, headers=headers, body=body))
        if self.key and headers.get("authorization") != f"Bearer {self.key}":
            return self._refuse(Refusal(f"Incorrect API key: {headers.get('authorization')}", 401))
        if path.endswith("/embeddings"):
            return self.policy(body)
        number = next(self._numbers)
        if self.dialect == "gateway" and number % 3 < 2:
            return self._break(number % 3, body)
        try:
            request = as_chat(body) if "input" in body else body
            check(self.dialect, path, body, request)
        except Refusal as refusal:
            return self._refuse(refusal)
        if isinstance(said := self.policy(request), Raw):
            return said
        tokens = len(re.findall(r"\w+|[^\w\s]+", json.dumps(request, ensure_ascii=False)))
        if self.context and tokens > self.context:
            tokens = self.context // 2 + 2
        if "input" in body:
            reply = dialect_replies.response(said, number, tokens, body)
            events = dialect_replies.response_events(reply)
        else:
            reply = dialect_replies.completion(self.dialect, said, number, tokens)
            events = dialect_replies.chunks(self.dialect, reply, body)
        return event_stream(events, done="input" not in body) if body.get("stream") else Raw(reply)

    def _break(self, way, body):
        """The gateway fails twice before each good reply: with a 200, then by hanging up."""
        if way == 0:
            return Raw({"error": {"message": "upstream error", "code": 502}})
        if not body.get("stream"):
            return Raw(iter([b'{"choices": [{"mess']), hang_up=True)
        call = {"index": 0, "id": "cut", "function": {"name": "pay", "arguments": '{"sum": 1'}}
        return event_stream([{"choices": [{"delta": {"tool_calls": [call]}}]}], done=False)

    def _refuse(self, refusal):
        self.refusals.append(str(refusal))
        body = {"error": {"message": str(refusal), "type": "invalid_request_error"}}
        return Raw([body] if self.dialect == "gemini" else body, refusal.status)


class BurstServer(ThreadingHTTPServer):
    request_queue_size = 128  # With the default of 5, a burst of connections gets some reset.
    block_on_close = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def finish(self):
        with suppress(ConnectionError):
            super().finish()

    def do_GET(self):
        data = json.dumps({"data": self.server.owner.listed}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.server.owner.closed.is_set():
            self.close_connection = True
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        raw = self.server.owner.respond(self.path, headers, body)
        self.send_response(raw.status)
        for name, value in {"content-type": "application/json", **raw.headers}.items():
            self.send_header(name, value)
        if isinstance(raw.body, bytes | dict | list):
            data = raw.body if isinstance(raw.body, bytes) else json.dumps(raw.body).encode()
            self.send_header("content-length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)
            return
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for data in raw.body:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            self.wfile.flush()
        self.close_connection = raw.hang_up
        self.wfile.write(b"" if raw.hang_up else b"0\r\n\r\n")

    def log_message(self, *message):
        pass
