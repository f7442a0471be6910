"""Rewrites a tool's JSON Schema for servers that take only part of the language.

A rule that a server would refuse or drop moves into the description, where the model can still
read it. The tool checks its arguments against the original schema in any case.
"""

import json
from collections.abc import Collection
from functools import partial
from typing import Any

from toolkit.core.support.json_schema import Schema, json_types, rewrite

_PLAIN = {"type", "description", "enum", "items", "anyOf", "properties", "required"}
_STRUCTURE = {"additionalProperties", "$ref", "$defs"}
_STRICT = _PLAIN | _STRUCTURE | {"pattern", "format", "multipleOf", "minItems", "maxItems"}
_STRICT |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_NARROW_FORMATS = {"email", "hostname", "ipv4", "ipv6", "uuid"}
_STRICT_FORMATS = _NARROW_FORMATS | {"date-time", "time", "date", "duration"}
_LOOKAROUND = ("(?=", "(?!", "(?<=", "(?<!")


class NotStrict(ValueError):
    """A schema says something that strict mode cannot."""


def plain(schema: Schema) -> Any:
    """Give a schema for a server that reads only types, enums and descriptions, as Ollama does."""
    return rewrite(schema, lambda node: _keep_only(_common_form(node), _PLAIN | _STRUCTURE))


def with_items(node: Schema) -> Schema:
    """Give a tuple or a bare list the "items" that some servers want of every list."""
    if node.get("type") != "array" or "items" in node:
        return node
    kinds = list({json.dumps(part): part for part in node.get("prefixItems", ())}.values())
    is_closed = node.get("maxItems") == len(node.get("prefixItems", ()))
    items = {"anyOf": kinds} if len(kinds) > 1 else next(iter(kinds), {})
    return {**node, "items": items if is_closed else {}}


def strict(schema: Schema, narrow: bool = False) -> Any:
    """Give the schema in OpenAI's strict subset, where an optional property is a nullable one.

    DeepSeek's is `narrow`: it has fewer formats, and no bounds on a list's length.
    """
    if not schema.keys().isdisjoint(("anyOf", "oneOf")):
        raise NotStrict("its arguments are a union")
    try:
        return rewrite(
            {"type": "object", "properties": {}, **schema}, partial(_strict_node, narrow)
        )
    except (TypeError, AttributeError):
        raise NotStrict("it is not valid JSON Schema") from None


def without_added_nulls(value: Any, schema: Any, root: Schema) -> Any:
    """Drop the nulls that strict mode made a model write for properties that it would omit."""
    shapes = _shapes(schema, root)
    if isinstance(value, list):
        items = {"anyOf": [shape["items"] for shape in shapes if "items" in shape]}
        return [without_added_nulls(item, items, root) for item in value]
    if not isinstance(value, dict):
        return value
    for shape in shapes:
        if (parts := shape.get("properties")) and value.keys() <= parts.keys():
            required = shape.get("required", ())
            return {
                name: without_added_nulls(item, parts[name], root)
                for name, item in value.items()
                if item is not None or name in required or "null" in json_types(parts[name])
            }
    return value


def _shapes(schema: Any, root: Schema) -> list[Schema]:
    if not isinstance(schema, dict):
        return []
    if "$ref" in schema:
        schema = root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2], {})
    options = schema.get("anyOf") or schema.get("oneOf") or ()
    return [schema, *(shape for option in options for shape in _shapes(option, root))]


def _strict_node(narrow: bool, node: Schema) -> Schema:
    node = _common_form(node)
    if unknown := node.keys() & {"allOf", "not", "if", "prefixItems", "patternProperties"}:
        raise NotStrict(f"it uses {min(unknown)}")
    if node.keys().isdisjoint(("type", "anyOf", "enum", "$ref")):
        raise NotStrict("a value has no type")
    kinds = set() if node.keys() & {"anyOf", "$ref"} else json_types(node)
    if "array" in kinds and not isinstance(node.get("items"), dict):
        raise NotStrict("a list's items have no type")
    if "object" in kinds:
        parts, required = node.get("properties"), node.get("required", ())
        if parts is None or node.get("additionalProperties", False) is not False:
            raise NotStrict("an object takes any keys")
        if not all(isinstance(part, dict) for part in parts.values()):
            raise NotStrict("a value has no type")
        parts = {
            name: part if name in required else _nullable(part) for name, part in parts.items()
        }
        node = {**node, "properties": parts, "required": [*parts], "additionalProperties": False}
    allowed = _STRICT - {"minItems", "maxItems"} if narrow else _STRICT
    if node.get("format") not in (_NARROW_FORMATS if narrow else _STRICT_FORMATS):
        allowed = allowed - {"format"}
    if any(mark in node.get("pattern", "") for mark in _LOOKAROUND):
        allowed = allowed - {"pattern"}
    node = _keep_only(node, allowed)
    # Strict mode allows nothing beside a reference.
    if "$ref" in node and len(node) > 1:
        return {"anyOf": [{"$ref": node.pop("$ref")}], **node}
    return node


def _nullable(part: Schema) -> Schema:
    if "null" in json_types(part):
        return part
    rest = {key: value for key, value in part.items() if key != "description"}
    options = rest["anyOf"] if rest.keys() == {"anyOf"} else [rest]
    described = {"description": part["description"]} if "description" in part else {}
    return {"anyOf": [*options, {"type": "null"}], **described}


def _common_form(node: Schema) -> Schema:
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if "oneOf" in node and "anyOf" not in node:
        node["anyOf"] = node.pop("oneOf")
    return {key: value for key, value in node.items() if key not in ("title", "$schema", "$id")}


def _keep_only(node: Schema, allowed: Collection[str]) -> Schema:
    kept = {key: value for key, value in node.items() if key in allowed}
    moved = [
        f"{key}: {json.dumps(value, ensure_ascii=False)}"
        for key, value in node.items()
        if key not in allowed
    ]
    if moved:
        kept["description"] = f"{kept.get('description', '')} ({', '.join(moved)})".lstrip()
    return kept
