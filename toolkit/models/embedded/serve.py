"""`toolkit serve`: the embedded model as a Chat Completions endpoint, for a whole class.

Each client gets a thread, and the model answers them in the order in which they came.
"""

import copy
import hmac
import secrets
import select
import socket
import threading
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any, cast
from urllib.parse import urlsplit

from toolkit.core.messages import AIMessageChunk
from toolkit.core.model import ChatModel, Request, as_model, pieces
from toolkit.models.embedded.model import EmbeddedModel
from toolkit.models.embedded.serve_format import (
    ChatRequest,
    Json,
    Writer,
    read_choice_requests,
    read_question,
    written_choice,
)
from toolkit.util import threads
from toolkit.util.errors import ModelError, ToolkitError
from toolkit.util.text import encoded

MAX_BODY_BYTES = 2_000_000
MAX_WAITING = 128


def serve(
    host: str = "127.0.0.1", port: int = 8080, api_key: str | None = None, model: str | None = None
) -> None:
    """Print the address and the key, and answer requests until interrupted."""
    chosen = as_model(model or "local")
    if chosen.kind != "embedded":
        raise ToolkitError(
            "Only the embedded model can be served: local, or local:<path or repo/file.gguf>."
        )
    with Server(host, port, api_key, chosen) as server:
        cast(EmbeddedModel, chosen).prepare()
        print(f"Serving {chosen.name}. Press Ctrl+C to stop. Clients set:")
        print(f"TOOLKIT_BASE_URL={server.url}\nTOOLKIT_API_KEY={server.key}", flush=True)
        with suppress(KeyboardInterrupt):
            server.serve_forever()


class Server(ThreadingHTTPServer):
    request_queue_size = MAX_WAITING
    # On Windows, reuse would let a second server take a port that is in use.
    allow_reuse_address = not hasattr(socket, "SO_EXCLUSIVEADDRUSE")

    def __init__(self, host: str, port: int, api_key: str | None, model: ChatModel) -> None:
        self.key = (api_key or "").strip() or secrets.token_urlsafe(18)
        if not (self.key.isascii() and self.key.isprintable()):
            raise ToolkitError("The key must be plain ASCII, or clients cannot send it.")
        self.model, self.places = model, threading.Semaphore(MAX_WAITING)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except (OSError, OverflowError) as error:
            raise ToolkitError(
                f"Cannot listen on {host} port {port} ({error}). Give another --port or --host."
            ) from None
        shown = socket.gethostname() if host in ("", "0.0.0.0", "::") else host
        self.url = f"http://{f'[{shown}]' if ':' in shown else shown}:{self.server_address[1]}/v1"

    def about_weights(self) -> Json:
        """Tell clients which weights answer, and whether their choices can be read."""
        if self.model.kind != "embedded":
            return {}
        backend = cast(EmbeddedModel, self.model).backend
        return {"root": backend.identity, "choices_by": backend.can_choose and backend.identity}

    def server_bind(self) -> None:
        # HTTPServer would also look up the host's name, which can hang on a classroom's network.
        TCPServer.server_bind(self)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30
    _is_streaming = False

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        if self._admits("/models"):
            entry = {
                "id": self.server.model.name,
                "object": "model",
                "created": 0,
                "owned_by": "toolkit",
                **self.server.about_weights(),
            }
            self._send(200, {"object": "list", "data": [entry]})

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and len(length) < 12):
            return self._refuse(411, "Content-Length is needed.")
        if int(length) > MAX_BODY_BYTES:
            return self._refuse(413, f"The request is over {MAX_BODY_BYTES:,} bytes.")
        # A socket that is closed with unread bytes is reset, and the client never sees why.
        content = self.rfile.read(int(length))
        if not (path := self._admits("/chat/completions", "/choices")):
            return None
        try:
            if path == "/choices":
                work = partial(self._choose, *read_choice_requests(content))
            else:
                work = partial(self._answer, *read_question(content))
        except ValueError as error:
            return self._refuse(400, str(error))
        if not self.server.places.acquire(blocking=False):
            return self._refuse(
                429, f"{MAX_WAITING} requests are waiting already. Try again in 15 s."
            )
        try:
            self._while_wanted(work)
        except ModelError as error:
            code = "context_length_exceeded" if error.kind == "context" else error.kind
            self._refuse(400 if error.kind in ("context", "bad_request") else 500, str(error), code)
        finally:
            self.server.places.release()

    def _admits(self, *paths: str) -> str | None:
        """Give the request's path, or else refuse the request."""
        given = self.headers.get("Authorization", "").partition(" ")[2].strip()
        if not hmac.compare_digest(given.encode(), self.server.key.encode()):
            self._refuse(401, "The API key is missing or wrong.", "invalid_api_key")
        elif (path := urlsplit(self.path).path.removeprefix("/v1").rstrip("/")) not in paths:
            self._refuse(404, "Only /v1/chat/completions, /v1/choices and /v1/models are offered.")
        else:
            return path
        return None

    def _while_wanted(self, work: Callable[[], None]) -> None:
        """A student who interrupts their cell must not keep the others waiting."""
        answering = threads.start(work)
        while not wait([answering], 0.2).done:
            with suppress(OSError):
                is_readable = select.select([self.connection], [], [], 0)[0]
                if not is_readable or self.connection.recv(1024):
                    continue
            if answering.cancel():
                return
        answering.result()

    def _choose(self, requests: list[Request], weights: str) -> None:
        if weights != self.server.about_weights().get("choices_by"):
            return self._refuse(409, "The server has loaded another model. Run this again.")
        choices = self.server.model.choose(requests)
        self._send(200, {"choices": list(map(written_choice, choices))})

    def _answer(self, question: ChatRequest, request: Request) -> None:
        model: Any = copy.copy(self.server.model)
        model.temperature = float(question.temperature or 0)
        model.max_tokens = question.max_completion_tokens or question.max_tokens
        model.parallel_tool_calls = question.parallel_tool_calls
        writer = Writer(question, model.name)
        if not request.stream:
            return self._send(200, writer.whole(model.reply(request)))
        for item in pieces(model.generate(request)):
            # The status waits for the first piece, so that an early error can still have its own.
            if not self._is_streaming:
                self._start(200, "text/event-stream")
                self._is_streaming = True
                self._event(writer.chunk({"role": "assistant", "content": ""}))
            if not isinstance(item, AIMessageChunk):
                self._event(*writer.last_chunks(item))
            elif item.content:
                self._event(writer.chunk({"content": item.content}))
        self.wfile.write(b"data: [DONE]\n\n")

    def _refuse(self, status: int, message: str, code: str | None = None) -> None:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        body = {"error": {"message": message, "type": kind, "code": code}}
        if self._is_streaming:
            self._event(body)
        else:
            self._send(status, body)

    def _start(self, status: int, content_type: str, length: int | None = None) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        if length is not None:
            self.send_header("Content-Length", str(length))
        self.end_headers()

    def _send(self, status: int, body: Json) -> None:
        content = encoded(body)
        self._start(status, "application/json", len(content))
        self.wfile.write(content)

    def _event(self, *events: Json) -> None:
        self.wfile.write(b"".join(b"data: %b\n\n" % encoded(event) for event in events))

    def log_request(self, code: Any = "-", size: Any = "-") -> None:
        # The path is left out, as some clients put their key in it.
        self.log_message("%s %s", self.command, code)
