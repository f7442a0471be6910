"""Checks values against a JSON Schema that was written elsewhere, in that place's dialect."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from toolkit.core.support.json_schema import Schema, rewrite


def schema_validator(schema: Schema) -> Any:
    """A schema that names no draft gets the newest in which it is valid."""
    import jsonschema
    from referencing import Registry

    drafts = [
        jsonschema.Draft202012Validator,
        jsonschema.Draft7Validator,
        jsonschema.Draft4Validator,
    ]
    faults = []
    for draft in dict.fromkeys(
        jsonschema.validators.validator_for(schema, each) for each in drafts
    ):
        try:
            draft.check_schema(schema, format_checker=None)  # type: ignore[call-arg]
        except jsonschema.SchemaError as error:
            faults.append(f"The JSON Schema is invalid at {error.json_path}: {error.message}")
        else:
            # An empty registry keeps jsonschema from fetching an address that a schema names.
            options = {"registry": Registry(), "format_checker": draft.FORMAT_CHECKER}
            return _with_wider_patterns(draft)(rewrite(schema, _plain_draft), **options)
    raise ValueError(faults[0])


def _plain_draft(node: Schema) -> Schema:
    node.pop("$schema", None)  # With it, jsonschema would go back to its own patterns.
    if node.get("nullable") is True:
        kinds = [node["type"]] if isinstance(node.get("type"), str) else node.get("type")
        more = {"type": kinds and [*kinds, "null"]}
        more |= {key: [*node[key], {"type": "null"}] for key in ("anyOf", "oneOf") if key in node}
        more |= {"enum": [*node["enum"], None]} if "enum" in node else {}
        node |= {key: each for key, each in more.items() if each}
    return node


@cache
def _with_wider_patterns(draft: Any) -> Any:
    """Patterns are JavaScript's, with such as \\p{L}. One that cannot be read is not enforced."""
    import regex
    from jsonschema import ValidationError, validators

    def pattern(_: Any, wanted: str, value: Any, schema: Any) -> Iterator[Exception]:
        with suppress(regex.error):
            if isinstance(value, str) and not regex.search(wanted, value):
                yield ValidationError(f"{value!r} does not match {wanted!r}")

    return validators.extend(draft, {"pattern": pattern})  # type: ignore[no-untyped-call]
