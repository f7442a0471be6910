"""Walks a JSON Schema, and tidies it into the form that models and their servers read best.

Several servers drop `$ref`, so each is replaced by what it points to. Only a type that contains
itself keeps a reference. The walk tells keywords from names: a property may be called "title".
"""

from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

MAX_DEPTH = 32
MAX_PARTS = 100_000

_NAMED = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_NESTED = {"items", "prefixItems", "additionalProperties", "propertyNames", "contains"}
_NESTED |= {"anyOf", "oneOf", "allOf", "not", "if", "then", "else"}
_MAY_BE_NULL = ("default", "const", "example")


def map_parts(schema: Mapping[str, Any], change: Callable[[Any], Any], skip: Any = ()) -> Schema:
    """Give a copy in which `change` has been applied to each schema directly inside this one."""
    result = dict(schema)
    for key, value in schema.items():
        if key in _NAMED and key not in skip and isinstance(value, Mapping):
            result[key] = {name: change(part) for name, part in value.items()}
        elif key in _NESTED and key not in skip:
            result[key] = change(value)
    return result


def rewrite(schema: Any, change: Callable[[Schema], Schema]) -> Any:
    """Give a copy in which `change` has been applied to the schema of every value, inside out."""
    if isinstance(schema, list):
        return [rewrite(part, change) for part in schema]
    if not isinstance(schema, Mapping):
        return schema
    about_keys = ("propertyNames", "dependentSchemas")
    return change(map_parts(schema, lambda part: rewrite(part, change), about_keys))


def tidy(root: Mapping[str, Any], recursive: Schema, *, titles: bool = False) -> Schema:
    """Give a tidy copy. Types that contain themselves are added to `recursive`, by name."""
    left_out = {"$defs", "definitions", "discriminator", *(() if titles else ("title",))}
    labels: dict[str, str] = {}
    parts = 0

    def walk(node: Any, path: tuple[str, ...], depth: int) -> Any:
        nonlocal parts
        parts += 1
        if depth > MAX_DEPTH or parts > MAX_PARTS or len(path) > 2 * MAX_DEPTH:
            raise ValueError(
                f"The schema is over the limit of {MAX_DEPTH} levels or {MAX_PARTS:,} parts."
            )
        if isinstance(node, list):
            return [walk(item, path, depth + isinstance(item, list)) for item in node]
        if not isinstance(node, Mapping):
            return node
        kept = {key: value for key, value in node.items() if key not in left_out}
        if None in kept.values():  # Go writes an empty list, such as "required", as null.
            kept = {key: x for key, x in kept.items() if x is not None or key in _MAY_BE_NULL}
        result = map_parts(kept, lambda part: walk(part, path, depth + 1))
        if "$ref" not in result:
            return result
        reference = result.pop("$ref")
        if reference not in path and reference not in labels:
            return {**walk(_follow(root, reference), (*path, reference), depth), **result}
        if reference not in labels:
            label = reference.rpartition("/")[2].strip("#") or "Arguments"
            while label in recursive:
                label += "_"
            labels[reference], recursive[label] = label, {}
            recursive[label] = walk(_follow(root, reference), (reference,), 0)
        return {"$ref": f"#/$defs/{labels[reference]}", **result}

    tidied: Schema = walk(root, (), 0)
    return tidied


def _follow(root: Mapping[str, Any], reference: Any) -> Mapping[str, Any]:
    start, *steps = str(reference).split("/")
    node: Any = root if start == "#" else None
    for step in steps:
        key = unquote(step).replace("~1", "/").replace("~0", "~")
        if isinstance(node, list):
            node = {str(number): item for number, item in enumerate(node)}
        node = node.get(key) if isinstance(node, Mapping) else None
    if not isinstance(node, Mapping):
        raise ValueError(f"The schema refers to {reference!r}, which is not a part of it.")
    return node


def json_types(schema: Any) -> set[str]:
    """Give the JSON types that a tidy schema allows. "any" means that it names none."""
    if not isinstance(schema, Mapping):
        return {"any"}
    if schema.get("nullable") is True:  # OpenAPI's way to allow null
        return json_types({**schema, "nullable": False}) | {"null"}
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return {kind for option in options for kind in json_types(option)}
    kind = schema.get("type", "object" if "$ref" in schema else "any")
    return set(kind) if isinstance(kind, list) else {kind}
