"""Reads the settings of MCP servers as editors and desktop clients write them."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from toolkit.interop.definitions import LoadError
from toolkit.util.files import decode_text
from toolkit.util.secrets import is_key_variable, remember

_VARIABLE = re.compile(r"(\$?)\$\{([^{}]+)\}")
_FILLED = ("command", "args", "env", "envFile", "cwd", "url", "headers")


def servers_in(source: Any) -> dict[str, Mapping[str, Any]]:
    """Give the settings of each server that a source names, by name. Most sources name none."""
    if isinstance(source, str) and source.startswith(("http://", "https://")):
        source = {"url": source}
    elif type(source).__name__ == "StdioServerParameters":
        source = source.model_dump()
    if not isinstance(source, Mapping):
        return {}
    if _is_server(source):
        # A URL's path or query may hold a key, so only its host is used as a name.
        name = urlsplit(source["url"]).hostname if "url" in source else Path(source["command"]).name
        return {name or "at that URL": source}
    if isinstance(inner := source.get("mcp"), Mapping) and "servers" in inner:
        source = inner  # as in VS Code's settings.json
    named = source.get("mcpServers", source.get("servers", source))
    if not (named and isinstance(named, Mapping) and all(map(_is_server, named.values()))):
        if named is source:
            return {}
        raise LoadError('The settings must give each MCP server a "command" or a "url", by name.')
    if all(settings.get("disabled") for settings in named.values()):
        raise LoadError("Every MCP server in the settings is disabled.")
    return {name: settings for name, settings in named.items() if not settings.get("disabled")}


def _is_server(value: Any) -> bool:
    if not isinstance(value, Mapping) or value.keys() & {
        "parameters",
        "inputSchema",
        "input_schema",
    }:
        return False
    return isinstance(value.get("url", value.get("command")), str | os.PathLike)


def filled(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Give the settings with each `${NAME}` replaced, and `envFile` read into `env`."""
    result = {key: _fill(each) if key in _FILLED else each for key, each in settings.items()}
    if name := result.get("envFile"):
        from dotenv import dotenv_values

        try:
            text = decode_text(Path(name).expanduser().read_bytes())
        except (OSError, UnicodeError) as error:
            raise LoadError(f"Its envFile {name} cannot be read: {error}.") from None
        saved = dotenv_values(stream=io.StringIO(text), interpolate=False)
        result["env"] = {k: x for k, x in saved.items() if x is not None} | (
            result.get("env") or {}
        )
    return result


def _fill(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _fill(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_fill, value))
    return _VARIABLE.sub(_value_of, value) if isinstance(value, str) else value


def _value_of(found: re.Match[str]) -> str:
    if found[1]:
        return found[0][1:]
    name, has_default, default = found[2].removeprefix("env:").partition(":-")
    folders = {"workspaceFolder": Path.cwd(), "userHome": Path.home(), "pathSeparator": os.sep}
    if name in folders:
        return str(folders[name])
    if has_default and not os.environ.get(name):
        return default
    if name.startswith("input:"):
        raise LoadError(f"Only an editor can ask for {found[0]}. Write ${{NAME}}, and set NAME.")
    if name not in os.environ:
        raise LoadError(
            f"Its settings use the environment variable {name}, which is not set. Set it, or for "
            f"the text itself write ${found[0]}."
        )
    if is_key_variable(name):
        remember(os.environ[name])
    return os.environ[name]
