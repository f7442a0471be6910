"""Finds tool definitions in text and in objects, in the shapes in which people save them."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import accumulate
from typing import Any

from toolkit.core.support.json_schema import Schema, rewrite
from toolkit.util.errors import ToolkitError

# Hand-written files are small, and their parsers are slow.
MAX_HAND_WRITTEN_CHARACTERS = 1_000_000

# A request, a JSON-RPC reply and Gemini's or Bedrock's form hold the definitions under one key.
_WRAPPERS = (
    "tools",
    "functions",
    "function",
    "function_declarations",
    "functiondeclarations",
    "result",
    "toolconfig",
    "toolspec",
)
_SCHEMA_KEYS = ("parameters", "inputschema", "input_schema")
_SCHEMA_WORDS = {"properties", "$ref", "$schema", "anyOf", "oneOf", "allOf", "additionalProperties"}
_PROVIDERS_OWN = ("web_search", "web_fetch", "file_search", "code_", "image_generation", "computer")
# Gemini writes types in capitals, and benchmark files write Python's, Java's and JavaScript's.
_TYPES = {
    other: name
    for name, others in {
        "object": "dict hashmap hashtable",
        "array": "list tuple arraylist queue stack",
        "number": "float double",
        "integer": "int long short byte bigint",
        "string": "str char",
        "boolean": "bool",
    }.items()
    for other in others.split()
}


class LoadError(ToolkitError, ValueError):
    """Tools could not be loaded."""


class NotADefinition(LoadError):
    """The data is well formed, but describes something other than tools."""


class BadDefinition(LoadError):
    """One tool cannot be used. It is given in that tool's place, so that the others still load."""


def parse(text: str) -> list[Any]:
    """Give the values in JSON, JSON Lines, JSON with comments, or Python's own printing."""
    text = _out_of_fences(text)
    # What curl saves from an MCP server, and what is copied from a script.
    text = re.sub(r"^(event: .*|id: .*|data: )", "", text, flags=re.MULTILINE)
    text = re.sub(r"\A\s*\w+ *=\s*", "", text)
    try:
        return list(_json_values(text))
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno}, column {error.colno}: {error.msg}"
    if len(text) <= MAX_HAND_WRITTEN_CHARACTERS:
        import json5

        with suppress(ValueError, SyntaxError, TypeError, MemoryError):
            return [ast.literal_eval(text.strip())]
        with suppress(ValueError):
            return [json5.loads(text)]
    raise LoadError(f"It is not JSON: {problem}.")


def _out_of_fences(text: str) -> str:
    """Give the code blocks of a text that was pasted from a chat or a manual."""
    return "\n".join(re.split(r"^```\w* *$", text, flags=re.MULTILINE)[1::2]) or text


def parse_yaml(text: str) -> list[Any]:
    import yaml

    # A web page's no-break spaces would become part of a key.
    text = _out_of_fences(text).replace("\xa0", " ")

    class Loader(yaml.SafeLoader):
        """Guesses only JSON's types, so that `enum: [yes, no]` and a date stay text."""

        yaml_implicit_resolvers = {}  # noqa: RUF012

    for kind, pattern in {
        "null": "null|Null|NULL|~|",
        "bool": "true|True|TRUE|false|False|FALSE",
        "int": "-?(0|[1-9][0-9]*)",
        "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?",
        "merge": "<<",
    }.items():
        Loader.add_implicit_resolver(f"tag:yaml.org,2002:{kind}", re.compile(f"({pattern})$"), None)
    if len(text) > MAX_HAND_WRITTEN_CHARACTERS:
        raise LoadError(
            f"YAML over {MAX_HAND_WRITTEN_CHARACTERS:,} characters is not read. Save it as JSON."
        )
    try:
        documents = [value for value in yaml.load_all(text, Loader) if value is not None]
    except yaml.YAMLError as error:
        raise LoadError(f"It is not YAML: {error}") from None
    # A few lines of aliases to aliases can stand for gigabytes.
    pieces = json.JSONEncoder(default=str).iterencode(documents)
    if any(size > 100_000 + 20 * len(text) for size in accumulate(map(len, pieces))):
        raise LoadError("Its aliases make it too large.")
    return documents


def find_definitions(value: Any, key: str | None = None) -> Iterator[Any]:
    """Give each definition in a value as name, description and parameters. Tools pass through.

    Args:
        key: The value's key in a mapping of names to definitions.
    """
    if hasattr(value, "model_dump") and not hasattr(value, "invoke"):  # an SDK's own objects
        value = value.model_dump(by_alias=True, exclude_none=True)
    if isinstance(value, list | tuple):
        for item in value:
            yield from find_definitions(item)
    elif isinstance(value, Mapping):
        yield from _in_mapping(value, key)
    elif callable(value) or hasattr(value, "invoke"):
        yield value
    elif value is not None:
        raise NotADefinition(f"{value!r:.60} is not a tool definition.")


def _in_mapping(value: Mapping[Any, Any], key: str | None) -> Iterator[Any]:
    fields = {str(name).strip().lower(): item for name, item in value.items()}
    wrapper = next(
        (name for name in _WRAPPERS if isinstance(fields.get(name), list | Mapping)), None
    )
    schemas = [fields[name] for name in _SCHEMA_KEYS if name in fields]
    if fields.keys() & {"openapi", "swagger"} and fields.keys() & {"info", "paths"}:
        raise NotADefinition(
            "It is an OpenAPI description of a web API, not tool definitions. Serve it through an "
            "MCP server, such as FastMCP's from_openapi, and load that."
        )
    if fields.keys() & {"mcpservers", "servers", "mcp", "command"} and not (wrapper or schemas):
        raise NotADefinition(
            "These are an MCP server's settings, and saved text is never allowed to start a "
            "program. If you trust them, pass them as a dict: load_tools(json5.loads(text))."
        )
    if wrapper and not schemas:
        yield from find_definitions(fields[wrapper])
    elif isinstance(name := fields.get("name", key), str) and (schemas or _is_bare(fields)):
        try:
            yield _definition(name.strip(), fields, schemas[0] if schemas else None)
        except ValueError as error:
            yield BadDefinition(f"{name}: {error}")
    elif not schemas and str(fields.get("type")).startswith(_PROVIDERS_OWN):
        warnings.warn(
            f"The {fields['type']} tool runs at its provider, and was left out.", stacklevel=1
        )
    elif key is None and not schemas and _is_by_name(value):
        for name, item in value.items():
            yield from find_definitions(item, str(name))
    else:
        raise (LoadError if schemas else NotADefinition)(
            'A definition has a "name", a "description" and "parameters" (or "inputSchema"). '
            f"This has: {', '.join(map(str, value)) or 'nothing':.200}."
        )


def _is_bare(fields: Mapping[str, Any]) -> bool:
    """Whether this is a tool with no parameters. A package.json has a name too, and more."""
    known = fields.keys() <= {"name", "description", "type", "title", "strict", "annotations"}
    is_function = fields.get("type", "function") == "function"
    return known and is_function and ("name" in fields or "description" in fields)


def _is_by_name(value: Mapping[Any, Any]) -> bool:
    return bool(value) and all(
        isinstance(x, Mapping) or callable(x) or hasattr(x, "invoke") for x in value.values()
    )


def _definition(name: str, fields: Mapping[str, Any], schema: Any) -> dict[str, Any]:
    description = fields.get("description") or ""
    if not isinstance(description, str):
        raise LoadError(f"The description of {name} must be text.")
    schema = json.loads(schema) if isinstance(schema, str) and schema.strip() else schema or {}
    if not isinstance(schema, Mapping):
        raise LoadError(f"The parameters of {name} must be a JSON Schema object.")
    if schema.keys() == {"json"} and "properties" in schema["json"]:  # Bedrock's wrapping
        schema = schema["json"]
    if schema and not isinstance(schema.get("type"), str) and not schema.keys() & _SCHEMA_WORDS:
        # The properties alone. Read as a schema, they would make a tool with no parameters.
        if not all(isinstance(part, Mapping) for part in schema.values()):
            raise LoadError(f'The parameters of {name} must be a JSON Schema, with "properties".')
        required = {"required": fields["required"]} if "required" in fields else {}
        schema = {"type": "object", "properties": schema, **required}
    return {"name": name, "description": description, "parameters": rewrite(schema, standard_type)}


def standard_type(schema: Schema) -> Schema:
    """Give a schema with JSON Schema's own name for its type."""
    if isinstance(kind := schema.get("type"), str):
        schema["type"] = _TYPES.get(kind.lower(), kind.lower())
        if schema["type"] in ("any", ""):
            del schema["type"]
    return schema


def _json_values(text: str) -> Iterator[Any]:
    # strict=False accepts a line break typed inside a description.
    decoder, position = json.JSONDecoder(strict=False), 0
    while start := re.compile(r"[^\s,\ufeff]").search(text, position):
        value, position = decoder.raw_decode(text, start.start())
        yield value
