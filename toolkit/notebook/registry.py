"""The registered tools: the value of `%tools`, and how the lab changes them."""

from typing import TYPE_CHECKING, Any

from IPython.core.getipython import get_ipython

from toolkit.core.as_tools import as_tool
from toolkit.core.support.display import Displayable
from toolkit.core.tools import BaseTool
from toolkit.util.errors import ToolkitError
from toolkit.util.language import sentences_joined, tr
from toolkit.util.text import did_you_mean

if TYPE_CHECKING:
    import pandas as pd

    from toolkit.experiments.comparison import Comparison


class ToolList(Displayable, list[BaseTool]):
    """A list of tools that shows itself as a table, and can also be indexed by name."""

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        for tool in self:
            if tool.name == key:
                return tool
        raise KeyError(f"No tool is named {key}. {did_you_mean(key, [tool.name for tool in self])}")

    def append(self, item: Any) -> None:
        super().append(as_tool(item))

    def __contains__(self, item: object) -> bool:
        return any(item in (tool, tool.name) for tool in self)

    def to_frame(self) -> "pd.DataFrame":
        """Give a row a tool."""
        from toolkit.notebook.frames import tools_frame

        return tools_frame(self)


def registered() -> dict[str, BaseTool] | None:
    """Give the tools of `%%tool` by name, or None if the magics are not loaded."""
    shell: Any = get_ipython()
    magics = shell and shell.magics_manager.registry.get("ToolkitMagics")
    return magics.known if magics else None


def use_variant(result: "Comparison", label: str, used: dict[str, str]) -> str:
    """Register a variant's tools in place of the result's own, and say what was done.

    Args:
        used: The names under which this did so the last time, by original name. It is updated.
    """
    if (known := registered()) is None:
        raise ToolkitError(tr("There are no registered tools here. Run %load_ext toolkit first."))
    given = {tool.name: tool for tool in result.tools}
    originals = {name: name for name in given} | {now: name for name, now in used.items()}
    now = {originals[name]: tool for name, tool in known.items() if name in originals}
    others = {name: tool for name, tool in known.items() if name not in originals}
    tools = {
        name: _with_newest_code(tool, given.get(name), now.get(name))
        for name, tool in result.named_tools(label).items()
    }
    if taken := [tool.name for tool in tools.values() if tool.name in others]:
        raise ToolkitError(
            tr("Another tool is registered as {name}. Run: %tools --drop {name}", name=taken[0])
        )
    places = {originals.get(name, name): place for place, name in enumerate(known)}
    every = sorted((others | tools).items(), key=lambda item: places.get(item[0], len(places)))
    known.clear()
    known |= {tool.name: tool for _, tool in every}
    used.clear()
    used |= {name: tool.name for name, tool in tools.items()}
    renames = ", ".join(f"{name} → {new}" for name, new in used.items() if name != new)
    return sentences_joined(
        [
            tr("%agent and %tools now have the tools of {variant}.", variant=repr(label)),
            renames and tr("Renamed: {names}. New cases need the new names.", names=renames),
        ]
    )


def _with_newest_code(tool: BaseTool, given: BaseTool | None, now: BaseTool | None) -> BaseTool:
    """The lab changes only words, so a tool that was redefined since keeps its new function."""
    if given is None or now is None or now.func is None or now.func == given.func:
        return tool
    if tool.func != given.func:  # The variant brings a function of its own.
        return tool
    described = {x: words for x, words in tool.parameter_descriptions.items() if x in now.args}
    return now.replace(
        name=tool.name, description=tool.description, parameter_descriptions=described
    )
