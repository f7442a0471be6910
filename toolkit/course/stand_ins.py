"""A search engine and a MySQL server for lessons that must run with no network and no server."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from html import escape
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from toolkit.builtin.sql import sql_tool
from toolkit.core.tools import BaseTool, StructuredTool
from toolkit.models.lookup import Live, Lookup
from toolkit.util.errors import ReplayMiss, ToolException

# Where to record from. The server must hold the tables of builtin/sample.sql.
SHOP_URL = "TOOLKIT_SHOP_URL"


@contextmanager
def practice_web(pages: Mapping[str, str]) -> Iterator[str]:
    """Give the address of a search engine on this computer. Each search finds these pages.

    Args:
        pages: The text of each page, by its title.
    """
    results = "".join(
        f'<div class="result__body"><h2><a>{escape(title)}</a></h2>'
        f'<a href="https://example.org/{number}">{escape(text)}</a></div>'
        for number, (title, text) in enumerate(pages.items(), 1)
    )

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(f"<html><body>{results}</body></html>".encode())

        do_GET = do_POST

        def log_message(self, *_: Any) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def recorded_mysql() -> BaseTool:
    """Give `sql_tool` as it answered on a real MariaDB server with the sample shop."""

    def recorded(request: dict[str, str], ask: Callable[[BaseTool], Any]) -> Any:
        url = os.environ.get(SHOP_URL)
        lookup = Lookup("sample shop on MariaDB", request, replay="prefer" if url else "only")
        return lookup.find_or_call(lambda: Live(ask(sql_tool(url)))).reply

    def sql_query(query: str) -> str:
        call = {"name": "sql_query", "args": {"query": query}, "id": "1"}

        def ask(tool: BaseTool) -> list[str]:
            return [(result := tool.invoke(call)).status, result.content]

        try:
            status, content = recorded({"query": query}, ask)
        except ReplayMiss:
            raise ToolException(
                "Only the lesson's own queries were recorded. Use sql_tool() for others."
            ) from None
        if status == "error":
            raise ToolException(content.removeprefix("Error: ").partition("\n Please fix")[0])
        return str(content)

    definition = recorded({"get": "definition"}, lambda tool: tool.schema["function"])
    about = definition["name"], definition["description"]
    return StructuredTool(sql_query, *about, args_schema=definition["parameters"])
