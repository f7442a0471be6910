"""Makes tools of a running MCP server's tools, through the official SDK.

The SDK is asynchronous, and a connection must be opened and closed by the same task. So one task on
a loop of ours holds each connection, and calls are handed to that loop.
"""

import atexit
import os
import tempfile
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from toolkit.core.as_tools import from_definition
from toolkit.core.one_call import with_artifact
from toolkit.core.runtime import ToolRuntime
from toolkit.core.tools import BaseTool
from toolkit.interop.definitions import BadDefinition, LoadError
from toolkit.interop.mcp_settings import filled
from toolkit.util import coroutines, threads
from toolkit.util.addresses import is_loopback
from toolkit.util.errors import ToolException, needs
from toolkit.util.secrets import is_key_variable, remember

MAX_PAGES = 1_000

# A loop apart from the one for tools, so that no tool can stall the connections.
_loop = cache(coroutines.start_loop)


class McpServer:
    """One server, from `open` until `close` or the end of this process."""

    def __init__(self, name: str, settings: Mapping[str, Any], timeout: float) -> None:
        self.name, self.settings, self.timeout = name, settings, timeout
        self._loop = _loop()
        self._found: list[BaseTool | BadDefinition] = []
        self.instructions, self._status = "", 0
        self._client: Any = None
        self._holder: Any = None
        self._ended: Future[None] = Future()

    def open(self) -> list[BaseTool | BadDefinition]:
        with needs("mcp"):
            from mcp.client import ClientMiddleware  # noqa: F401
        import asyncio

        self.settings = filled(self.settings)
        listed: Future[None] = Future()
        # A notebook's stderr is no real file, so the server's own messages are kept for errors.
        self._log = tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace")  # noqa: SIM115
        self._holder = asyncio.run_coroutine_threadsafe(self._hold(listed), self._loop)
        atexit.register(self.close)
        try:
            threads.wait(listed, self.timeout)
        except Exception as error:
            raise LoadError(self._explain(error)) from None
        return list(self._found)

    def close(self) -> None:
        if holder := self._holder:
            self._holder = self._client = None
            atexit.unregister(self.close)
            holder.cancel()
            with suppress(TimeoutError):
                threads.wait(self._ended, 10)
            self._log.close()

    async def _hold(self, listed: Future[None]) -> None:
        import asyncio

        from mcp import Client

        try:
            async with AsyncExitStack() as stack:
                client = Client(await self._transport(stack), middleware=[self._read_listing])
                await _list_every_page(await stack.enter_async_context(client))
                self._client, self.instructions = client, client.instructions or ""
                listed.set_result(None)
                await asyncio.Event().wait()
        except Exception as error:
            if not listed.done():
                listed.set_exception(error)
        finally:
            self._client = None
            if not self._ended.done():
                self._ended.set_result(None)

    async def _read_listing(self, message: Any, send: Any) -> Any:
        """Read each tool before the SDK does, as it would refuse them all for one odd schema."""
        result = await send(message)
        if message.method != "tools/list":
            return result
        self._found += (page := list(map(self._as_tool, result.get("tools") or ())))
        sound = (tool for tool in page if isinstance(tool, BaseTool))
        return {**result, "tools": list(map(_for_the_sdk, sound))}

    async def _transport(self, stack: AsyncExitStack) -> Any:
        import httpx2
        from mcp import StdioServerParameters, stdio_client
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        settings = self.settings
        env = {name: str(value) for name, value in (settings.get("env") or {}).items()}
        headers = dict(settings.get("headers") or {})
        for name, value in {**env, **headers}.items():
            if is_key_variable(name.replace("-", "_")) or name.lower() == "authorization":
                remember(value.removeprefix("Bearer "))
        if "url" not in settings:
            if isinstance(arguments := settings.get("args") or [], str):
                raise LoadError(f'"args" must be a list, such as [{arguments!r}]')
            # The SDK passes on only PATH, HOME and the like, so the server gets none of our keys.
            parameters = StdioServerParameters(
                command=str(settings["command"]),
                args=[str(argument) for argument in arguments],
                env=env,
                cwd=settings.get("cwd"),
            )
            return stdio_client(parameters, self._log)
        address = urlsplit(settings["url"])

        async def note_status(response: Any) -> None:
            self._status = response.status_code

        def http(**options: Any) -> Any:
            # A proxy cannot reach this machine's own server, and should not see its traffic.
            is_local = is_loopback(address.hostname or "")
            hooks = {"response": [note_status]}
            return httpx2.AsyncClient(trust_env=not is_local, event_hooks=hooks, **options)

        if "sse" in (
            settings.get("type"),
            settings.get("transport"),
            address.path.rpartition("/")[2],
        ):
            return sse_client(settings["url"], headers=headers, httpx_client_factory=http)  # type: ignore[arg-type]
        client = await stack.enter_async_context(http(headers=headers, timeout=None))
        return streamable_http_client(settings["url"], http_client=client)

    def _as_tool(self, definition: Any) -> BaseTool | BadDefinition:
        def call(toolkit_runtime: ToolRuntime, **arguments: Any) -> Any:
            if (client := self._client) is None:
                raise ToolException(f"The MCP server {self.name} is closed. Load its tools again.")
            try:
                result = coroutines.run_coroutine(
                    client.call_tool(definition["name"], arguments), self.timeout, self._loop
                )
            except Exception as error:
                raise ToolException(
                    f"The MCP server {self.name} failed. {self._explain(error)}"
                ) from None
            return _value(result, toolkit_runtime)

        try:
            return from_definition(definition, call)
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            name = definition.get("name") if isinstance(definition, Mapping) else None
            return BadDefinition(f"{name or 'One with no name'}: {error}")

    def _explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"It did not answer within {self.timeout:g} s. Allow more with timeout=."
        if self._status in (401, 403):
            return (
                f"It wants a valid token (HTTP {self._status}). Give one in its settings: "
                '"headers": {"Authorization": "Bearer ${TOKEN}"}.'
            )
        if isinstance(error, FileNotFoundError):
            return (
                f"{error.filename or self.settings.get('command')} was not found. Put the program "
                'alone in "command", and its arguments in "args".'
            )
        reason = f"{str(error).rstrip('.') or type(error).__name__}."
        if self._log.closed or "closed" not in reason.lower():
            return reason
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 600, 0))
        return (
            f"{reason} Its last output was:\n{output}"
            if (output := self._log.read().strip())
            else reason
        )


def _for_the_sdk(tool: BaseTool) -> dict[str, Any]:
    """The SDK needs the parameters only to see which of them go into HTTP headers."""
    parts = {name: part for name, part in tool.args.items() if isinstance(part, dict)}
    return {"name": tool.name, "inputSchema": {"type": "object", "properties": parts}}


async def _list_every_page(client: Any) -> None:
    cursor = None
    for _ in range(MAX_PAGES):
        if not (cursor := (await client.list_tools(cursor=cursor)).next_cursor):
            return
    raise LoadError(f"Its list of tools did not end after {MAX_PAGES:,} pages")


def _value(result: Any, runtime: ToolRuntime) -> Any:
    """Give a result's text. Its structured form is the artifact, or stands in for missing text."""
    text, data = "\n".join(map(_block_text, result.content)), result.structured_content
    if result.is_error:
        raise ToolException(text or "The tool failed and gave no reason.")
    return text if data is None else with_artifact(text, data, runtime) if text else data


def _block_text(block: Any) -> str:
    part = getattr(block, "resource", block)
    if isinstance(text := getattr(part, "text", None), str):
        return text
    if block.type == "resource_link":
        return f"{block.name}: {block.uri}"
    return f"({part.mime_type or block.type} content, which cannot be shown as text)"
