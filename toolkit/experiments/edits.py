"""Lists what each variant changes from the baseline, part by part."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from toolkit.core.tools import BaseTool
from toolkit.experiments.variants import applied, read_tools
from toolkit.util.language import tr
from toolkit.util.text import around_change, as_json, rough_tokens, word_changes

if TYPE_CHECKING:
    from toolkit.experiments.comparison import Comparison


def edits(result: "Comparison") -> pd.DataFrame:
    """`before` is null for what a variant adds, and `after` for what it drops."""
    baseline, *others = result.variants
    own = list(_changed_own_tools(result).values())
    offered = {
        label: applied(own, changes) | result.named_tools(label)
        for label, changes in result.variants.items()
    }
    rows: list[tuple[str | None, ...]] = []
    for label in others:
        old, new = offered[baseline], offered[label]
        rows.append(
            (label, None, "system prompt", *map(result.system_prompt_of, (baseline, label)))
        )
        rows.append((label, None, "model", result.model_names[baseline], result.model_names[label]))
        for name in old | new:
            rows += [(label, name, *each) for each in _differences(old.get(name), new.get(name))]
    columns = ["variant", "tool", "part", "before", "after"]
    table = pd.DataFrame([row for row in rows if row[3] != row[4]], columns=columns, dtype=object)
    tokens = [
        0 if part == "model" else rough_tokens(after or "") - rough_tokens(before or "")
        for part, before, after in table[["part", "before", "after"]].to_numpy()
    ]
    return table.assign(tokens=pd.Series(tokens, dtype="int64"))


def tokens_added(tokens: Any) -> str:
    return tr("{number} tokens a request", number=f"{tokens:+,}")


def as_changes(before: Any, after: Any) -> str:
    """Write a change as `git diff --word-diff` does."""
    forms = {"same": "{}", "del": "[-{}-]", "ins": "{{+{}+}}"}
    changes = word_changes(*around_change(before or "", after or ""))
    return "".join(forms[kind].format(piece) for kind, piece in changes)


def _changed_own_tools(result: "Comparison") -> Mapping[str, BaseTool]:
    """Where cases bring their own tools, the first of each name stands for the others."""
    changed = set().union(*result.variants.values())
    definitions = {
        each["function"]["name"]: each
        for tools in reversed(list(result.cases.get("tools", ())))
        for each in tools or ()
        if each["function"]["name"] in changed
    }
    return {tool.name: tool for tool in read_tools(list(definitions.values()))}


def _differences(
    old: BaseTool | None, new: BaseTool | None
) -> Iterator[tuple[str, str | None, str | None]]:
    if old is None or new is None:
        yield "tool", old.description if old else None, new.description if new else None
    elif old.schema != new.schema or list(old.args) != list(new.args):
        before, after = _parts(old), _parts(new)
        yield from ((part, before.get(part), after.get(part)) for part in before | after)
        if list(old.args) != list(new.args) and old.args.keys() == new.args.keys():
            yield "order of parameters", ", ".join(old.args), ", ".join(new.args)


def _parts(tool: BaseTool) -> dict[str, str]:
    parts = {"name": tool.name, "description": tool.description}
    for name, schema in tool.args.items():
        if isinstance(schema, dict) and "description" in (schema := dict(schema)):
            parts[f"description of {name}"] = str(schema.pop("description"))
        parts[f"schema of {name}"] = as_json(schema)
    rest = {key: each for key, each in tool.parameters.items() if key not in ("type", "properties")}
    return parts | {key: as_json(each) for key, each in rest.items()}
