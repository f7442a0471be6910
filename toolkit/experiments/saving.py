"""The saved form of a Comparison: one versioned JSON file, which holds no code."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import pandas as pd
from pydantic import BaseModel, Field, ValidationError

from toolkit.core.as_tools import as_tools
from toolkit.core.tools import BaseTool
from toolkit.experiments.arguments import FUNCTION
from toolkit.experiments.errors import ExperimentError
from toolkit.experiments.files.exporting import write_file
from toolkit.experiments.files.records import read_json
from toolkit.experiments.judging import FAILED, OUTCOMES, RIGHT
from toolkit.experiments.options import SETTINGS, Options
from toolkit.experiments.trials import COLUMNS, trials_frame
from toolkit.experiments.variants import Variant, read_variants

if TYPE_CHECKING:
    from toolkit.experiments.comparison import Comparison

FORMAT, VERSION = "toolkit comparison", 3
MAX_SAVED_BYTES = 1_000_000_000


class _Trials(BaseModel):
    """The trials, a list for each column. `offered` holds places in the file's `menus`.

    Version 1 lacks every field that has a default, here and below, and version 2 lacks `search`.
    """

    variant: list[str]
    case: list[int]
    repeat: list[int]
    chosen: list[str | None]
    outcome: list[Literal[*OUTCOMES]]  # type: ignore[valid-type]
    order: list[int]
    position: list[int | None]
    offered: list[int]
    called: list[str | None]
    arguments: list[Any]
    valid_calls: list[int | None] | None = None
    invalid_calls: list[int | None] | None = None
    extra_calls: list[int | None] | None = None
    problem: list[str | None] | None = None
    probability: list[float | None]
    chance: list[Annotated[float, Field(ge=0, le=1)] | None] | None = None
    method: list[str]
    source: list[str | None]
    model: list[str]
    error: list[str | None]
    input_tokens: list[int | None]
    output_tokens: list[int | None]
    seconds: list[float]


class _Case(BaseModel, extra="allow"):
    case: int
    query: str
    expected: str | None


class _Variant(BaseModel):
    label: str
    model: str
    changes: dict[str, dict[str, Any] | None]
    system_prompt: str | None = None
    is_copy: bool = False


class Proposal(BaseModel):
    """A row of `Comparison.search`. `gain` is in tuning cases, and null if it was not tried."""

    round: int
    tool: str
    expected: str
    chosen: str
    before: str
    after: str
    tokens: int
    gain: float | None
    kept: bool
    outcome: str


def search_frame(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    kinds = {"round": "int64", "tokens": "int64", "gain": "float64", "kept": "bool"}
    return pd.DataFrame(list(rows), None, list(Proposal.model_fields), object).astype(kinds)


class _Saved(BaseModel):
    settings: dict[str, Any]
    sweep: str | None
    notes: list[str]
    tools: list[dict[str, Any]]
    distractors: list[dict[str, Any]]
    variants: list[_Variant]
    cases: list[_Case]
    menus: list[tuple[str, ...]]
    trials: _Trials
    recording_keys: list[str]
    search: list[Proposal] | None = None


def save(result: "Comparison", path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() in (".csv", ".tsv", ".xlsx"):
        raise ExperimentError(f"save writes JSON. For {Path(path).name}, use result.export(...).")
    trials = _with_nulls(result.trials[list(_Trials.model_fields)]).to_dict("list")
    menus = {menu: place for place, menu in enumerate(dict.fromkeys(trials["offered"]))}
    content = {
        "format": FORMAT,
        "version": VERSION,
        "settings": result.settings,
        "sweep": result.sweep,
        "notes": result.run_notes,
        "tools": result.tools,
        "distractors": result.distractors,
        "variants": [
            {
                "label": label,
                "model": result.model_names[label],
                "changes": changes,
                "system_prompt": changes.system_prompt,
                "is_copy": label in result.copies,
            }
            for label, changes in result.variants.items()
        ],
        "cases": result.cases.reset_index().to_dict("records"),
        "menus": list(menus),
        "trials": {**trials, "offered": [menus[menu] for menu in trials["offered"]]},
        "recording_keys": result.recording_keys,
        "search": None if result.search is None else _with_nulls(result.search).to_dict("records"),
    }
    text = json.dumps(content, ensure_ascii=False, default=_plain)
    write_file(path, f"{text}\n".encode(errors="backslashreplace"))


def _with_nulls(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(object).where(table.notna(), None)


def _plain(value: Any) -> Any:
    if isinstance(value, BaseTool):
        return value.schema
    if callable(value):
        return {FUNCTION: getattr(value, "__name__", "")}
    return value.item() if hasattr(value, "item") else str(value)


def load(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Give the fields of the Comparison in a file."""
    file = Path(path).expanduser()
    content = read_json(file, MAX_SAVED_BYTES)
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ExperimentError(f"{file.name} is not a file that Comparison.save wrote.")
    if (version := content.get("version")) not in range(1, VERSION + 1):
        raise ExperimentError(
            f"{file.name} has format version {version!r}, and this toolkit reads up to "
            f"version {VERSION}. Upgrade toolkit-lab."
        )
    try:
        return _fields(_Saved.model_validate(content))
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = str(error)
    raise ExperimentError(f"{file.name} is damaged ({cause}). Save the result again.")


def _fields(saved: _Saved) -> dict[str, Any]:
    settings = {name: saved.settings[name] for name in SETTINGS}
    Options(**settings)
    cases = {case.case: case for case in saved.cases}
    changes = {variant.label: variant.changes for variant in saved.variants}
    variants = {
        each.label: Variant(each.changes, system_prompt=each.system_prompt)
        for each in saved.variants
    }
    nothing = [None] * len(saved.trials.case)
    trials: dict[str, Any] = {
        name: nothing if each is None else each for name, each in saved.trials
    }
    if len(trials["case"]) != len(cases) * len(changes) * settings["repeats"]:
        raise ValueError("the trials do not match the cases")
    if set(trials["variant"]) != changes.keys():
        raise ValueError("the trials do not match the variants")
    trials |= {
        "query": [cases[number].query for number in trials["case"]],
        "expected": [cases[number].expected for number in trials["case"]],
        "correct": [None if kind == FAILED else kind == RIGHT for kind in trials["outcome"]],
        "offered": [saved.menus[place] for place in trials["offered"]],
    }
    frame = pd.DataFrame([dict(case) for case in saved.cases], dtype=object)
    frame = frame.astype({"case": "int64"}).set_index("case")
    return {
        "trials": trials_frame(list(zip(*(trials[name] for name in COLUMNS), strict=True)), frame),
        "cases": frame,
        "tools": as_tools(saved.tools),
        "variants": read_variants(variants, set().union(*changes.values())),
        "model_names": {variant.label: variant.model for variant in saved.variants},
        "settings": settings,
        "copies": [variant.label for variant in saved.variants if variant.is_copy],
        "run_notes": saved.notes,
        "recording_keys": saved.recording_keys,
        "sweep": saved.sweep,
        "search": None if saved.search is None else search_frame(map(dict, saved.search)),
        "distractors": as_tools(saved.distractors),
    }
