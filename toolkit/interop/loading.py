"""Loads tools that were written elsewhere: saved definitions, LangChain tools and MCP servers."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from toolkit.core.as_tools import as_tool
from toolkit.core.tools import BaseTool
from toolkit.interop.definitions import (
    BadDefinition,
    LoadError,
    NotADefinition,
    find_definitions,
    parse,
    parse_yaml,
)
from toolkit.interop.mcp import McpServer
from toolkit.interop.mcp_settings import servers_in
from toolkit.util.files import decode_text
from toolkit.util.secrets import redact

MAX_FILE_BYTES = 50_000_000
MAX_FILES = 20_000

_YAML = (".yaml", ".yml")
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".jsonc", ".json5", ".snap", *_YAML)

# A tool, and where it came from.
Found = Iterator[tuple[BaseTool | BadDefinition, str]]


class LoadedTools(list[BaseTool]):
    """A list of tools. `close`, or leaving a `with` block, stops the MCP servers behind them.

    Attributes:
        instructions: What those servers ask a client to put in the system prompt, or "".
    """

    instructions = ""

    def __init__(self) -> None:
        self.closers: list[Callable[[], None]] = []

    def close(self) -> None:
        while self.closers:
            self.closers.pop()()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def load_tools(source: Any, *, timeout: float = 60, encoding: str | None = None) -> LoadedTools:
    """Load tools from one source, or from a list of them.

    A source is a definition in the form of OpenAI, MCP or Anthropic; JSON text, a file or a folder
    of definitions; a LangChain tool or toolkit; or an MCP server, as a URL or as settings such as
    `{"command": "python", "args": ["server.py"]}`. A definition can be shown and compared, not run.

    Args:
        timeout: Seconds to wait for an MCP server, at the start and for each call.
        encoding: The encoding of the files, for one with too few words to tell it from.
    """
    tools = LoadedTools()
    seen: dict[str, tuple[BaseTool, str]] = {}
    faults = []
    try:
        for tool, origin in _load(source, tools, timeout, encoding):
            if isinstance(tool, BadDefinition):
                faults.append(redact(f"{origin}. {tool}"[:500]))
                continue
            first, place = seen.setdefault(tool.name, (tool, origin))
            # A log of requests repeats its definitions, and that is no conflict.
            if (first.schema, first.func) != (tool.schema, tool.func):
                raise LoadError(
                    f"Two different tools are called {tool.name!r}, in {place} and in {origin}. "
                    "Load them apart, and rename one with .replace(name=...)."
                )
        if faults and not seen:
            raise LoadError(f"Cannot load tools from {faults[0]}")
        for fault in faults:
            warnings.warn(f"A tool was left out of {fault}", stacklevel=2)
    except BaseException:
        tools.close()
        raise
    tools.extend(tool for tool, _ in seen.values())
    return tools


def _load(source: Any, owner: LoadedTools, timeout: float, encoding: str | None) -> Found:
    if source is None or (isinstance(source, str) and not source.strip()):
        raise LoadError(f"{source!r} is no source of tools. Give a path, definitions or a server.")
    if servers := servers_in(source):
        for name, settings in servers.items():
            connection = McpServer(name, settings, timeout)
            owner.closers.append(connection.close)
            with _reading(f"the MCP server {name}") as origin:
                yield from ((tool, origin) for tool in connection.open())
            owner.instructions = f"{owner.instructions}\n\n{connection.instructions}".strip()
    elif isinstance(source, str) and _is_saved_text(source):
        with _reading("the text") as origin:
            yield from _tools_in(parse(source), origin)
    elif isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        read = _folder if os.path.isdir(path) else _file  # noqa: PTH112  never raises
        yield from read(path, encoding)
    elif hasattr(source, "get_tools"):
        yield from _load(source.get_tools(), owner, timeout, encoding)
    elif isinstance(source, Iterable) and not (
        isinstance(source, Mapping | bytes) or hasattr(source, "model_dump")
    ):
        for item in source:
            yield from _load(item, owner, timeout, encoding)
    else:
        with _reading("the given objects") as origin:
            yield from _tools_in(source, origin)


def _is_saved_text(text: str) -> bool:
    looks_like_it = "\n" in text or text.lstrip().startswith(("{", "["))
    return looks_like_it and not os.path.lexists(text)


@contextmanager
def _reading(origin: str) -> Iterator[str]:
    """Give any fault the name of its source."""
    try:
        yield origin
    except (OSError, ValueError, TypeError, RecursionError) as error:
        reason = "It is nested too deeply." if isinstance(error, RecursionError) else error
        kind = NotADefinition if isinstance(error, NotADefinition) else LoadError
        message = f"Cannot load tools from {origin}. {getattr(error, 'strerror', None) or reason}"
        raise kind(redact(message)) from None


def _tools_in(value: Any, origin: str) -> Found:
    for definition in find_definitions(value):
        try:
            yield (
                definition if isinstance(definition, BadDefinition) else as_tool(definition),
                origin,
            )
        except ValueError as error:
            name = definition["name"] if isinstance(definition, Mapping) else definition
            yield BadDefinition(f"{name}: {error}"), origin


def _file(path: Path, encoding: str | None) -> Found:
    with _reading(str(path)) as origin:
        if not path.is_file():
            raise LoadError(f"There is no such file or folder. The current folder is {Path.cwd()}.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise LoadError(f"It is over {MAX_FILE_BYTES:,} bytes.")
        if path.suffix.lower() == ".py":
            raise LoadError(
                "Import its functions and pass those. If it is an MCP server, pass "
                f"{{'command': sys.executable, 'args': [{origin!r}]}}."
            )
        try:
            text = decode_text(path.read_bytes(), encoding)
        except UnicodeError as error:
            raise LoadError(
                f"It {error}. Save it as UTF-8, or use load_tools(path, encoding=...)."
            ) from None
        values = parse_yaml(text) if path.suffix.lower() in _YAML else parse(text)
        found: list[tuple[BaseTool | BadDefinition, str]] = []
        try:
            found.extend(_tools_in(values, origin))
        except NotADefinition as error:
            # A file with some tools in it is a file of tools, and a folder must not skip it.
            raise LoadError(error) if found else error from None
        if not found:
            raise NotADefinition("It holds no tool definitions.")
    yield from found


def _folder(folder: Path, encoding: str | None) -> Found:
    paths: list[Path] = []
    for parent, folders, names in os.walk(folder):
        # Hidden folders include Jupyter's checkpoints, which hold old copies of each file.
        folders[:] = [
            name for name in folders if name[0] != "." and name not in ("node_modules", "__MACOSX")
        ]
        paths += [
            Path(parent, name)
            for name in names
            if name[0] != "." and name.lower().endswith(_SUFFIXES)
        ]
        if len(paths) > MAX_FILES:
            raise LoadError(f"{folder} holds over {MAX_FILES:,} files. Give a smaller folder.")
    skipped = []
    for path in sorted(paths, key=lambda path: path.parts):
        try:
            yield from _file(path, encoding)
        except NotADefinition:
            skipped.append(path.relative_to(folder).as_posix())
    if len(skipped) == len(paths):
        raise LoadError(
            f"No file in {folder} holds tool definitions. It needs {', '.join(_SUFFIXES)} files."
        )
    if skipped:
        warnings.warn(
            f"These files hold no tools, and were left out: {', '.join(skipped):.500}",
            stacklevel=4,
        )
