"""The tools of one request as a server will take them, and the way back to their real names.

Servers refuse a name such as 查车票 or `math.factorial`. It travels under an alias made from the
name alone, so the alias is the same in every request, and the description shows the real name.
"""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json

from toolkit.core.calls import ToolCall, UnreadableArguments
from toolkit.core.support.json_schema import Schema, rewrite
from toolkit.models import schema_styles
from toolkit.util.text import encoded

Style = Literal["full", "plain", "strict", "narrow strict", "as written"]

_LEGAL = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def alias(name: str, stem: str = "tool") -> str:
    """Give a name that every server takes: the name itself if it can be."""
    if _LEGAL.fullmatch(name):
        return name
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    readable = re.sub(r"[^A-Za-z0-9]+", "_", letters).strip("_")
    if not readable[:1].isalpha():
        readable = f"{stem}_{readable}".rstrip("_")
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
    return f"{readable[:55]}_{digest[:8]}"


class _Tool(NamedTuple):
    definition: Schema
    original: Schema
    aliases: dict[str, str]
    notes: list[str]


class Toolset:
    """Chat Completions `definitions` under legal names, with `notes` on what was changed."""

    def __init__(
        self, tools: Sequence[Schema] = (), style: Style = "full", with_items: bool = False
    ) -> None:
        self._tools = {
            tool["function"]["name"]: _prepare(encoded(tool), style, with_items) for tool in tools
        }
        self._is_as_written = style == "as written"
        self._aliases = {} if self._is_as_written else _distinct(self._tools, "tool")
        self._names = {wire: name for name, wire in self._aliases.items()}
        self.definitions = [self._definition(name) for name in self._tools]
        renamed = [f"{name} is sent as {wire}" for name, wire in self._aliases.items()]
        self.notes = [f"Not a legal tool name: {_listed(renamed)}."] if renamed else []
        self.notes += [note for tool in self._tools.values() for note in tool.notes][:10]

    def wire_name(self, name: str) -> str:
        """Give the legal name of any tool, even one that a model invented."""
        return name if self._is_as_written else self._aliases.get(name) or alias(name)

    def wire_arguments(self, call: ToolCall) -> str:
        """Give a call's arguments as the text of a JSON object, however they first came."""
        tool = self._tools.get(call["name"])
        arguments = _renamed(call["args"], tool.aliases) if tool and tool.aliases else call["args"]
        return json.dumps(arguments, ensure_ascii=False, default=str)

    def real_call(self, call: ToolCall) -> ToolCall:
        """Give a call from the wire under the real names."""
        name, arguments = self._names.get(call["name"], call["name"]), call["args"]
        if (tool := self._tools.get(name)) and not isinstance(arguments, UnreadableArguments):
            if tool.aliases:
                names = {wire: real for real, wire in tool.aliases.items()}
                arguments = _renamed(arguments, names)
            if tool.definition["function"].get("strict"):
                arguments = schema_styles.without_added_nulls(
                    arguments, tool.original, tool.original
                )
        return {"name": name, "args": arguments, "id": call["id"]}

    def _definition(self, name: str) -> Schema:
        definition = self._tools[name].definition
        if name not in self._aliases:
            return definition
        function = _labelled(definition["function"], name)
        return {**definition, "function": {**function, "name": self._aliases[name]}}


@lru_cache(maxsize=4096)
def _prepare(text: bytes, style: Style, with_items: bool) -> _Tool:
    definition = from_json(text)
    function = definition["function"]
    original = function.get("parameters") or {"type": "object", "properties": {}}
    names: dict[str, None] = {}

    def collect(node: Schema) -> Schema:
        if isinstance(parts := node.get("properties"), dict):
            names.update(dict.fromkeys(parts))
        return node

    rewrite(original, collect)
    aliases = {} if style == "as written" else _distinct(names, "arg")
    parameters = rewrite(original, lambda node: _with_aliases(node, aliases))
    renamed = [f"{name} is sent as {wire}" for name, wire in aliases.items()]
    notes = [f"Not a legal parameter name in {function['name']}: {_listed(renamed)}."] * bool(
        aliases
    )
    function["parameters"] = schema_styles.plain(parameters) if style == "plain" else parameters
    if with_items:
        function["parameters"] = rewrite(parameters, schema_styles.with_items)
    if style in ("strict", "narrow strict"):
        try:
            narrow = style == "narrow strict"
            function.update(parameters=schema_styles.strict(parameters, narrow), strict=True)
        except schema_styles.NotStrict as reason:
            notes.append(f"{function['name']} is sent without strict mode, because {reason}.")
    return _Tool(definition, original, aliases, notes)


def _distinct(names: Mapping[str, Any], stem: str) -> dict[str, str]:
    """Give aliases for the illegal names. None is the same as another, or as a legal name."""
    aliases, taken = {}, set(names)
    for name in sorted(name for name in names if not _LEGAL.fullmatch(name)):
        salted = name
        while (wire := alias(salted, stem)) in taken:
            salted += " "
        taken.add(wire)
        aliases[name] = wire
    return aliases


def _with_aliases(node: Schema, aliases: dict[str, str]) -> Schema:
    if not aliases:
        return node
    if isinstance(parts := node.get("properties"), dict):
        node["properties"] = {
            aliases.get(name, name): _labelled(part, name) if name in aliases else part
            for name, part in parts.items()
        }
    if isinstance(required := node.get("required"), list):
        node["required"] = [aliases.get(str(name), name) for name in required]
    return node


def _labelled(part: Any, name: str) -> Schema:
    part = part if isinstance(part, dict) else {}
    text = part.get("description")
    return {**part, "description": f"{name}: {text}" if text else name}


def _renamed(value: Any, names: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {names.get(key, key): _renamed(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item, names) for item in value]
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        # Models often send a nested object as text, which the tool decodes later.
        for old, new in names.items():
            if _LEGAL.fullmatch(old):
                value = value.replace(f'"{old}"', json.dumps(new, ensure_ascii=False))
    return value


def _listed(items: Iterable[str], most: int = 5) -> str:
    items = list(items)
    return ", ".join(items[:most]) + (f", and {len(items) - most} more" if items[most:] else "")
