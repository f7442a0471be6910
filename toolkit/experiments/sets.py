"""The case sets that come with toolkit. Their cases and labels are model-labelled."""

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from toolkit.core.as_tools import as_tools
from toolkit.core.tools import BaseTool
from toolkit.experiments.cases import load_cases
from toolkit.experiments.errors import ExperimentError
from toolkit.paths import DATA


@dataclass(frozen=True, repr=False, eq=False)
class CaseSet:
    """Tools with clear descriptions, vague ones to compare with, and cases.

    The tools are definitions only: they can be shown and compared, but not run.
    """

    name: str
    tools: list[BaseTool]
    vague: dict[str, str]
    cases: pd.DataFrame
    path: Path

    @property
    def variants(self) -> dict[str, dict[str, str]]:
        return {"vague": self.vague, "clear": {}}

    def __repr__(self) -> str:
        names = ", ".join(tool.name for tool in self.tools)
        return f"<CaseSet {self.name}: {len(self.cases)} model-labelled cases for {names}>"


def case_set(name: str) -> CaseSet:
    """Give the set called "hotel", "shop", "office", "campus_zh" or "travel"."""
    paths = {path.stem: path for path in sorted((DATA / "cases").glob("*.csv"))}
    if name not in paths:
        raise ExperimentError(f"There is no case set {name!r}. Use one of: {', '.join(paths)}.")
    content = json.loads(paths[name].with_suffix(".json").read_text(encoding="utf-8"))
    if content["version"] != 1:
        raise ExperimentError(f"The case set {name!r} needs a newer toolkit. Upgrade toolkit-lab.")
    tools = as_tools(content["tools"])
    return CaseSet(name, tools, content["vague"], load_cases(paths[name]), paths[name])
