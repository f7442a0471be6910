"""A tool as the model is told about it, and a list of tools."""

import json
from collections.abc import Sequence
from typing import Any

from toolkit.core.tools import BaseTool
from toolkit.notebook.hints import hints
from toolkit.notebook.views.markup import (
    block,
    chip,
    code,
    difference,
    div,
    fold,
    frame,
    heading,
    long_text,
    small,
    table,
    text,
)
from toolkit.util.language import counted, tr, translatable
from toolkit.util.text import as_json, one_line, rough_tokens

MOST_ROWS = 50
_NO_TOOLS = translatable(
    "No tools are registered. Define one in a %%tool cell, or use %tools --add NAME."
)
_BOUNDS = {
    "minimum": "≥",
    "exclusiveMinimum": ">",
    "maximum": "≤",
    "exclusiveMaximum": "<",
    "minLength": "length ≥",
    "maxLength": "length ≤",
    "format": "as",
}


def card_html(
    tool: BaseTool, others: Sequence[BaseTool] = (), earlier: BaseTool | None = None
) -> str:
    """Draw a tool. `others` are registered beside it, and `earlier` is the one that it replaced."""
    hidden = ", ".join(code(name) for name in sorted(tool.hidden))
    advice = (div(f"{chip(tr('hint'), 'warn')} {text(hint)}") for hint in hints(tool, others))
    return frame(
        long_text(tool.description, shown=1000),
        _parameter_table(tool),
        hidden and f"{small(tr('Hidden from the model:'))} {hidden}",
        _changes(earlier, tool) if earlier else "",
        "".join(advice),
        fold(small(tr("What the model is sent")), _as_sent(tool)),
        head=heading(
            text(tool.name), chip(tr("tool"), "info"), *_options(tool), right=_cost([tool])
        ),
    )


def _as_sent(tool: BaseTool) -> str:
    return (
        small(tr("A hosted model is sent this JSON:"))
        + block(as_json(tool.schema, 2), 20_000)
        + small(tr("The embedded model reads the same as one line of its prompt:"))
        + block(str(json.loads(as_json(tool.schema))), 20_000)
    )


def card_text(
    tool: BaseTool, others: Sequence[BaseTool] = (), earlier: BaseTool | None = None
) -> str:
    lines = [f"{tr('Tool')} {_signature(tool)}", f"  {one_line(tool.description, 1000)}".rstrip()]
    for name, schema in properties(tool):
        described = one_line(schema.get("description", ""), 200)
        lines.append(
            f"  {one_line(name)} ({type_name(schema)}, {need(tool, name)}) {described}".rstrip()
        )
    if tool.hidden:
        lines.append(tr("  Hidden from the model: {hidden}", hidden=", ".join(sorted(tool.hidden))))
    if earlier:
        lines.append(tr("  Replaced the earlier {name}.", name=one_line(tool.name)))
    lines += [tr("  Hint: {hint}", hint=one_line(hint, 400)) for hint in hints(tool, others)]
    return "\n".join(filter(None, lines))


def list_html(tools: Sequence[BaseTool]) -> str:
    if not tools:
        return frame(tr(_NO_TOOLS))
    rows = []
    for tool in tools[:MOST_ROWS]:
        advice = hints(tool, tools)
        listed = "".join(div(small(text(hint))) for hint in advice)
        folded = fold(chip(counted(len(advice), "hint"), "warn"), listed) if advice else ""
        name = f"<b>{code(tool.name)}</b>{div(small(text(', '.join(tool.args), 80)))}"
        rows.append([name, text(tool.description, 200) + folded, str(tool_tokens(tool))])
    return frame(
        table([tr("Tool"), tr("Description"), tr("Tokens")], rows),
        small(_left_out(tools)),
        head=heading(counted(len(tools), "tool"), right=_cost(tools)),
    )


def list_text(tools: Sequence[BaseTool]) -> str:
    rows = [f"  {_signature(tool)}: {one_line(tool.description)}" for tool in tools[:MOST_ROWS]]
    lines = [counted(len(tools), "tool"), *rows, _left_out(tools)]
    return "\n".join(filter(None, lines)) if tools else tr(_NO_TOOLS)


def tool_tokens(tool: BaseTool) -> int:
    return rough_tokens(as_json(tool.schema))


def type_name(schema: Any) -> str:
    """Say in a few words which values a JSON Schema allows."""
    if not isinstance(schema, dict):
        return "any"
    if "enum" in schema or "const" in schema:
        return one_line(" | ".join(map(as_json, schema.get("enum", [schema.get("const")]))), 120)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(map(type_name, options))
    kind = schema.get("type", "object" if "$ref" in schema else "any")
    if kind == "array":
        return f"array of {type_name(schema.get('items'))}"
    if fields := schema.get("properties"):
        return "{" + one_line(", ".join(fields)) + "}"
    bounds = [f"{sign} {schema[key]}" for key, sign in _BOUNDS.items() if key in schema]
    return one_line(f"{' | '.join(kind) if isinstance(kind, list) else kind} {', '.join(bounds)}")


def properties(tool: BaseTool) -> list[tuple[str, dict[str, Any]]]:
    # JSON Schema also allows `true` as a schema, which says nothing about the value.
    rows = list(tool.args.items())[:MOST_ROWS]
    return [(name, schema if isinstance(schema, dict) else {}) for name, schema in rows]


def _parameter_table(tool: BaseTool) -> str:
    if not tool.args:
        return small(tr("No parameters."))
    rows = [
        [
            f"<b>{code(name)}</b>",
            f"{code(type_name(schema))} {small(text(need(tool, name)))}",
            text(schema.get("description", "")),
        ]
        for name, schema in properties(tool)
    ]
    more = tr(
        "The first {most_rows} of {number:,} parameters.",
        most_rows=MOST_ROWS,
        number=len(tool.args),
    ) * (len(tool.args) > MOST_ROWS)
    return table([tr("Parameter"), tr("Type"), tr("Description")], rows) + div(small(more))


def need(tool: BaseTool, name: str) -> str:
    if name in tool.parameters.get("required", ()):
        return tr("required")
    schema = tool.args[name]
    has_default = isinstance(schema, dict) and "default" in schema
    return (
        tr("default {default}", default=one_line(as_json(schema["default"]), 60))
        if has_default
        else tr("optional")
    )


def _options(tool: BaseTool) -> list[str]:
    options = {
        tr("asks first"): tool.approval,
        tr("ends the run"): tool.return_direct,
        tr("cached"): tool.cache,
        tr("timeout {timeout} s", timeout=tool.timeout): tool.timeout,
    }
    return [chip(label) for label, is_set in options.items() if is_set]


def _cost(tools: Sequence[BaseTool]) -> str:
    return small(tr("about {number:,} tokens a request", number=sum(map(tool_tokens, tools))))


def _signature(tool: BaseTool) -> str:
    return f"{one_line(tool.name)}({one_line(', '.join(tool.args), 200)})"


def _left_out(tools: Sequence[BaseTool]) -> str:
    return tr("The first {most_rows} are shown; .to_frame() has all.", most_rows=MOST_ROWS) * (
        len(tools) > MOST_ROWS
    )


def _changes(earlier: BaseTool, tool: BaseTool) -> str:
    before, after = _facts(earlier), _facts(tool)
    changed = [
        div(f"{small(text(name) + ':')} {difference(before.get(name, ''), after.get(name, ''))}")
        for name in list(after | before)[:MOST_ROWS]
        if before.get(name) != after.get(name)
    ]
    same = earlier.schema == tool.schema
    summary = tr("The model sees no change.") if same else tr("The model sees a change.")
    return f"{chip(tr('replaced'), 'info')} {summary}{''.join(changed)}"


def _facts(tool: BaseTool) -> dict[str, str]:
    return {tr("Description"): tool.description} | {
        tr("Parameter {name}", name=name): f"{type_name(schema)}, {need(tool, name)}. "
        + str(schema.get("description", ""))
        for name, schema in properties(tool)
    }
