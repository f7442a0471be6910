"""One attempt in the lab: its edits, and the docstrings that would make it."""

import textwrap

from toolkit.core.tools import BaseTool
from toolkit.experiments.comparison import Comparison
from toolkit.notebook.views.markup import block, div, frame, heading, small, text
from toolkit.notebook.views.scores import badge, edits_html
from toolkit.util.language import tr


def attempt_html(result: Comparison, label: str) -> str:
    best = small(tr("Best so far: {variant}", variant=text(result.best, 80)))
    head = heading(text(label, 80), badge(result.evidence.decisions[label]), right=best)
    unchanged = small(tr("No edits to show: this is the baseline, or just like it."))
    return frame(edits_html(result, label) or unchanged, head=head)


def docstrings_html(result: Comparison, label: str, said: str) -> str:
    given = {tool.name: tool for tool in result.tools}
    sources = [
        f"# {name}" + f" -> {tool.name}" * (tool.name != name) + f"\n{docstring(tool)}"
        for name, tool in result.named_tools(label).items()
        if name not in given or tool.schema != given[name].schema
    ]
    if (prompt := result.variants[label].system_prompt) is not None:
        sources.append(f"system_prompt = {prompt!r}")
    paste = tr(
        "Running a tool's own cell brings its old words back. To keep these, paste them there; "
        "a click selects one. In Python, the tools are result.tools_of({variant}).",
        variant=repr(label),
    )
    blocks = "".join(div(block(source, 200_000), kind="tk-copy") for source in sources)
    return frame(text(said, 2000), blocks and blocks + small(text(paste)))


def docstring(tool: BaseTool) -> str:
    """Write the docstring that gives a function this tool's descriptions."""
    described = [
        f"    {name}: {' '.join(str(schema['description']).split())}"
        for name, schema in tool.args.items()
        if isinstance(schema, dict) and schema.get("description")
    ]
    words = "\n".join([tool.description, *["", "Args:"] * bool(described), *described])
    words = words.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    end = "\n" if "\n" in words or words.endswith('"') else ""
    return textwrap.indent(f'"""{words}{end}"""', "    ")
