"""Every table of a comparison, under headers that a reader of a spreadsheet understands."""

from typing import TYPE_CHECKING

import pandas as pd

from toolkit.experiments import tables
from toolkit.experiments.reports.content import settings
from toolkit.experiments.trials import COLUMNS
from toolkit.util.text import plural

if TYPE_CHECKING:
    from toolkit.experiments.comparison import Comparison

_SHARE, _CHANGE = "0.0%", "+0.0%;-0.0%;0.0%"
# The header and the number format of a column, where its name with spaces will not do.
_SHOWN = {
    "n": ("Cases", ""),
    "accuracy": ("Accuracy", _SHARE),
    "ci_low": ("Accuracy, 95% low", _SHARE),
    "ci_high": ("Accuracy, 95% high", _SHARE),
    "diff": ("Change in accuracy", _CHANGE),
    "diff_low": ("Change in accuracy, 95% low", _CHANGE),
    "diff_high": ("Change in accuracy, 95% high", _CHANGE),
    "p_value": ("p for accuracy", "[<0.001]0.0E+00;0.000"),
    "errors": ("Failed requests", ""),
    "chance": ("Chance of a right choice", _SHARE),
    "chance_diff": ("Change in chance", _CHANGE),
    "chance_low": ("Change in chance, 95% low", _CHANGE),
    "chance_high": ("Change in chance, 95% high", _CHANGE),
    "chance_p": ("p for chance", "[<0.001]0.0E+00;0.000"),
    "valid": ("Valid calls", _SHARE),
    "probability": ("Probability of the choice", _SHARE),
}


def sheets(result: "Comparison") -> dict[str, pd.DataFrame]:
    descriptions = [
        (label, name, tool.name, tool.description)
        for label in result.variants
        for name, tool in result.named_tools(label).items()
    ]
    answered = tables.labelled(result.trials[list(COLUMNS)])
    mistakes = answered[answered["wanted"] != answered["got"]]
    counts = mistakes.groupby(["variant", "wanted", "got"], sort=False).size()
    confusions = counts.sort_values(ascending=False, kind="stable").reset_index()
    frames = {
        "summary": result.summary.reset_index(),
        "verdict": pd.DataFrame({"verdict": [result.verdict, *result.notes]}),
        "changes": result.edits,
        "descriptions": pd.DataFrame(
            descriptions, columns=["variant", "tool", "offered_as", "description"]
        ),
        "confusions": confusions.set_axis(["variant", "expected", "chosen", "trials"], axis=1),
        "flips": result.flips,
        "settings": pd.DataFrame(settings(result), columns=["setting", "value"]),
        **({} if result.search is None else {"search": result.search}),
    }
    readable = {title: _readable(frame, len(frame.columns)) for title, frame in frames.items()}
    return {**readable, "trials": _readable(flat_trials(result), len(COLUMNS))}


def flat_trials(result: "Comparison") -> pd.DataFrame:
    offered = [
        ", ".join(names) if len(names) <= 20 else plural(len(names), "tool")
        for names in result.trials["offered"]
    ]
    return result.trials.assign(offered=offered)


def _readable(frame: pd.DataFrame, ours: int) -> pd.DataFrame:
    """Rename the first columns, which are `ours`. The user's own keep their names."""
    names = frame.columns[:ours]
    shown = [_SHOWN.get(name, (name.replace("_", " ").capitalize(), "")) for name in names]
    frame = frame.set_axis([*(header for header, _ in shown), *frame.columns[ours:]], axis=1)
    frame.attrs = {"formats": {place: form for place, (_, form) in enumerate(shown) if form}}
    return frame
