"""A variant is a set of changes to some of the tools. A renamed tool still counts as itself."""

import os
from collections.abc import Container, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from toolkit.core.as_tools import as_tool, as_tools
from toolkit.core.executor import ToolNode
from toolkit.core.tools import BaseTool
from toolkit.experiments.errors import ExperimentError, suggest
from toolkit.experiments.files.records import read_json

_CHANGEABLE = {"name": str, "description": str, "parameter_descriptions": dict}

# A whole tool to offer instead or as well, keywords for `tool.replace`, or None to drop the tool.
Change = BaseTool | dict[str, Any] | None


@dataclass(frozen=True)
class Variant:
    """A variant with a system prompt of its own. None keeps the experiment's, and "" has none."""

    changes: Any = None
    _: KW_ONLY
    system_prompt: str | None = None


class Changes(dict[str, Change]):
    """A checked variant, by the tools' original names. It can be given to `compare` again."""

    def __init__(self, changes: Mapping[str, Change], system_prompt: str | None = None) -> None:
        super().__init__(changes)
        self.system_prompt = system_prompt

    def prompt(self, usual: str | None) -> str | None:
        return (usual if self.system_prompt is None else self.system_prompt) or None

    def new_names(self) -> dict[str, str]:
        return {
            name: change.get("name", name) if isinstance(change, dict) else change.name
            for name, change in self.items()
            if change is not None
        }


def read_tools(source: Any) -> list[BaseTool]:
    """Accept tools, functions, definitions, `{name: description}` or a file of definitions."""
    if source is None or (isinstance(source, Mapping) and not source):
        return []
    if isinstance(source, ToolNode) or (callable(source) and hasattr(source, "search")):
        raise ExperimentError(
            f"A {type(source).__name__} is not a list of tools. Give the tools themselves, with "
            "retrieve=5 to offer only the best few."
        )
    if not isinstance(source, str | os.PathLike | Mapping):
        return as_tools([source] if callable(source) else source)
    if described := _descriptions(source):
        return as_tools([{"name": name, "description": text} for name, text in described.items()])
    from toolkit.interop.loading import load_tools

    return list(load_tools(source))


def _descriptions(source: Any) -> Mapping[str, str]:
    """Give `{name: description}` if that is what a dict or a file holds, as MetaTool's does."""
    if str(source).lower().endswith(".json"):
        source = read_json(Path(source).expanduser())
    is_text = isinstance(source, Mapping) and all(isinstance(text, str) for text in source.values())
    return source if is_text and not source.keys() & {"name", "command", "url"} else {}


def read_variants(variants: Any, names: Iterable[str]) -> dict[str, Changes]:
    """Check `{label: {tool name: change}}` against the names of the tools.

    A list or a file in place of the changes is the variant's whole set of tools.
    """
    shape = 'Give {"vague": {"tool_name": "A description."}, "clear": {}}, where {} is unchanged.'
    if not isinstance(variants, Mapping) or not variants:
        raise ExperimentError(f"The variants must be a dict with at least one label. {shape}")
    known = dict.fromkeys(sorted(names))
    result: dict[str, Changes] = {}
    for label, given in variants.items():
        changes, prompt = _unwrapped(given), getattr(given, "system_prompt", None)
        if is_whole(given):
            changes = known | {tool.name: tool for tool in read_tools(changes)}
        if not isinstance(changes, Mapping):
            what = "a dict of changes, a list of tools or a file"
            raise ExperimentError(f"The variant {label!r} is not {what}: {given!r:.80}. {shape}")
        if not isinstance(prompt, str | None):
            raise ExperimentError(f"Give the system_prompt of {label!r} as text.")
        if str(label) in result:
            raise ExperimentError(f"Two variants are labelled {str(label)!r}. Rename one.")
        checked = {name: _change(label, name, item) for name, item in changes.items()}
        result[str(label)] = Changes(checked, prompt)
        for name, change in checked.items():
            if name not in known and not (isinstance(change, BaseTool) and change.name == name):
                raise ExperimentError(
                    f"The variant {label!r} changes {name!r}, which is not a tool. "
                    + suggest(name, known)
                )
    return result


def is_whole(variant: Any) -> bool:
    """Whether a variant is a whole set of tools, and not changes to some."""
    source = _unwrapped(variant)
    is_file = isinstance(source, str) and os.path.lexists(os.path.expanduser(source))  # noqa: PTH111
    return is_file or isinstance(source, list | tuple | os.PathLike)


def _unwrapped(variant: Any) -> Any:
    if not isinstance(variant, Variant):
        return variant
    return {} if variant.changes is None else variant.changes


def _change(label: object, name: str, change: Any) -> Change:
    if change is None:
        return None
    if isinstance(change, str):
        return {"description": change}
    if isinstance(change, Mapping) and all(
        isinstance(value, _CHANGEABLE.get(key, ())) for key, value in change.items()
    ):
        return dict(change)
    is_definition = isinstance(change, Mapping) and (
        "function" in change or {"name", "parameters"} <= change.keys()
    )
    if is_definition or callable(change) or hasattr(change, "invoke"):
        return as_tool(change)
    raise ExperimentError(
        f"The variant {label!r} changes {name!r} to {repr(change)[:60]}. Give a description, a "
        f"tool, or a dict with any of: {', '.join(_CHANGEABLE)}."
    )


def applied(tools: Iterable[BaseTool], changes: Mapping[str, Change]) -> dict[str, BaseTool]:
    """Give those of the tools that a variant keeps, as it offers them, by their original names."""
    found = {tool.name: changed(tool, changes) for tool in tools}
    return {name: tool for name, tool in found.items() if tool is not None}


def added(changes: Mapping[str, Change], names: Container[str]) -> list[BaseTool]:
    """Give the tools that a variant offers beside those with these names."""
    return [new for name, new in changes.items() if name not in names and isinstance(new, BaseTool)]


def changed(tool: BaseTool, changes: Mapping[str, Change]) -> BaseTool | None:
    """Give the tool as a variant offers it, if it does."""
    change = changes.get(tool.name, tool)
    if not isinstance(change, dict):
        return change
    for parameter in change.get("parameter_descriptions", ()):
        if parameter not in tool.args:
            raise ExperimentError(
                f"{tool.name} has no parameter {parameter!r}. {suggest(parameter, tool.args)}"
            )
    return tool.replace(**change)
