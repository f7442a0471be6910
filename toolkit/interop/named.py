"""Gives the definitions of tools that are named on a command line.

Python code is imported by a process of its own. Otherwise two versions of one package would share
their modules, and the second would get the first one's tools.
"""

import contextlib
import json
import os
import pkgutil
import re
import runpy
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from toolkit.interop.definitions import LoadError
from toolkit.interop.loading import LoadedTools, load_tools
from toolkit.util.secrets import redact

IMPORT_SECONDS = 120
_IN_PYTHON = re.compile(r"(.+\.py|[\w.]+):([\w.]+)")


def named_tools(name: str, variables: Iterable[str] = ()) -> Any:
    """Accept a path, `module:name`, `file.py:name`, `mcp:COMMAND` or an MCP server's URL.

    A path is given back as it is. A server that is started gets the environment's `variables`.
    """
    if os.path.lexists(name):
        return Path(name)
    if name.startswith("mcp:"):
        return _read(_server(name.removeprefix("mcp:"), list(variables)))
    return _imported(name) if _IN_PYTHON.fullmatch(name) else _read(name)


def _read(source: Any) -> LoadedTools:
    with load_tools(source) as tools:
        return tools


def _server(command: str, variables: list[str]) -> dict[str, Any]:
    try:
        # On Windows a backslash is part of a path, and no escape.
        program, *arguments = shlex.split(
            command.replace("\\", "\\\\") if os.name == "nt" else command
        )
    except ValueError:
        raise LoadError(
            f'Cannot read the command {command!r}. Write it as in "mcp:python server.py".'
        ) from None
    return {"command": program, "args": arguments, "env": {n: f"${{{n}}}" for n in variables}}


def _imported(name: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder) / "tools.json"
        # -P keeps the current folder from hiding toolkit itself, or the libraries that it uses.
        command = [sys.executable, "-P", "-m", __name__, name, str(target)]
        try:
            ended = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=IMPORT_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise LoadError(f"Importing {name} took over {IMPORT_SECONDS} s, the limit.") from None
        if not target.exists():
            cause = ended.stderr.decode(errors="replace").strip()[-1000:] or "It ended Python."
            raise LoadError(redact(f"Cannot load tools from {name}. {cause}"))
        return json.loads(target.read_bytes())


def _write_definitions(name: str, target: str) -> None:
    place, _, attribute = name.rpartition(":")
    is_file = place.endswith(".py")
    sys.path.insert(0, str(Path(place).resolve().parent if is_file else Path.cwd()))
    try:
        if is_file and attribute not in (names := runpy.run_path(place, run_name=Path(place).stem)):
            raise LoadError(f"{place} defines no {attribute!r}.")
        value = names[attribute] if is_file else pkgutil.resolve_name(name)
        if hasattr(value, "list_tools"):
            raise LoadError('It is an MCP server. Give the command that starts it: "mcp:COMMAND".')
        Path(target).write_text(
            json.dumps([each.schema for each in _read(value)]), encoding="utf-8"
        )
    except Exception as error:
        sys.exit(str(error) if isinstance(error, LoadError) else f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        _write_definitions(*sys.argv[1:])
