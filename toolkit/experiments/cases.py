"""A case is a query and the tool that should be called for it, if any.

`expected` is a name, "a | b" (either will do), "a + b" (both calls are needed), "a -> b" (both, in
this order) or null.
"""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from functools import cache, partial
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit.core.tools import BaseTool
from toolkit.experiments.errors import ExperimentError
from toolkit.experiments.files import bfcl, published
from toolkit.experiments.files.exporting import is_formula, write_csv, write_workbook
from toolkit.experiments.files.records import Record, find_columns, read_records, records_in
from toolkit.experiments.history import History, read_history

OTHER_CHOICE = "(other)"
# How the `source` of a case from `draft_cases` starts.
DRAFTED = "drafted by "
MAX_CASES = 500_000
NO_TOOL = "(no tool)"
_NO_TOOL_WORDS = {
    *("", "-", "–", "—", "na", "n/a", "nan", "none", "null", "no tool", "no_tool", NO_TOOL),
    *("无", "無", "空", "无工具", "不调用", "不需要", "不调用工具", "无需工具"),
}
THEN = re.compile("->|→|－＞")
FIELDS = ("query", "expected", "arguments", "tools", "system", "history", "results")


class Case(NamedTuple):
    """One row of cases. `design.read_suite` checks it, and fills in the last three fields.

    Attributes:
        where: Its place in its file, for error messages.
        available: The tools that it chooses from, by name: its own, or the shared ones.
        calls: `expected` and `arguments`, as `judging` reads them.
    """

    query: str
    expected: str | None
    arguments: Any = None
    tools: Any = None
    system: str | None = None
    history: History | None = None
    results: Any = None
    where: str = ""
    other_columns: Mapping[str, Any] = {}
    number: int = 0
    available: Mapping[str, BaseTool] = {}
    calls: Any = ()


def load_cases(
    source: Any,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    answers: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """Give a DataFrame with `query` and `expected`, where a null means that no tool is needed.

    Args:
        source: A CSV, TSV, Excel, YAML, JSON or JSON Lines file, a DataFrame, `(query, expected)`
            pairs, or dicts. Optional fields: `arguments`, `tools`, `system`, `history`, `results`.
        sheet: The sheet to read, if a workbook has cases on several.
        encoding: The text's encoding, for a file with too few words to tell it from.
        answers: A BFCL file's answers, if they are not in `possible_answer` beside it.
    """
    return to_frame(read_cases(source, sheet=sheet, encoding=encoding, answers=answers))


def save_cases(cases: Any, path: str | os.PathLike[str]) -> None:
    """Write cases to .csv, .tsv or .xlsx, in a form that both Excel and `load_cases` read."""
    frame, suffix = load_cases(cases), Path(path).suffix.lower()
    if suffix not in (".csv", ".tsv", ".xlsx"):
        raise ExperimentError(f"Cannot save cases as {Path(path).name}. Use .csv, .tsv or .xlsx.")
    try:
        json.dumps(list(frame.get("arguments", ())))
    except TypeError as error:
        raise ExperimentError(f"A file cannot hold these cases' arguments: {error}.") from None
    if suffix == ".xlsx":
        write_workbook({"cases": frame}, path)
    elif formulas := list(filter(is_formula, frame.to_numpy().flat)):
        raise ExperimentError(
            f"A spreadsheet would run {formulas[0][:40]!r} in a {suffix} file as a formula. "
            "Save these cases as .xlsx, which keeps it as text."
        )
    else:
        write_csv(frame, path)


def sample_cases(cases: Any, n: int, seed: int = 0) -> pd.DataFrame:
    """Give `n` of the cases, in their own order."""
    frame = load_cases(cases)
    if not 1 <= n <= len(frame):
        raise ExperimentError(f"n is {n}. It must be from 1 to {len(frame)}, the number of cases.")
    return frame.loc[_chosen(frame, n, seed)].reset_index(drop=True)


def split_cases(
    cases: Any, held_out: float = 0.3, seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give cases to tune on, and cases to keep unseen until the last comparison.

    A description that was edited until it passed some cases says little about any others.
    """
    frame = load_cases(cases)
    distinct = frame.drop_duplicates("query")
    count = (
        round(len(distinct) * held_out) if isinstance(held_out, Real) and 0 < held_out < 1 else 0
    )
    if not 0 < count < len(distinct):
        raise ExperimentError(
            f"held_out={held_out!r} of {len(distinct)} queries leaves one part empty. Give a share "
            "between 0 and 1, or more cases."
        )
    # Copies of a query go together, or a held-out case would have been seen after all.
    held = frame["query"].isin(distinct["query"][_chosen(distinct, count, seed)])
    return frame[~held].reset_index(drop=True), frame[held].reset_index(drop=True)


def read_cases(
    source: Any,
    tool_names: Collection[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    answers: str | os.PathLike[str] | None = None,
) -> list[Case]:
    """Read cases from any source. `tool_names` keeps a tool called "none" from meaning no tool."""
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    rows = read_records(path, sheet, encoding) if path else _in_memory(source)
    truths = partial(bfcl.read_answers, path, Path(answers) if answers else None, encoding)
    records = published.convert(rows, cache(truths))
    cases = [_case(*record, tool_names) for record in islice(records, MAX_CASES + 1)]
    if not cases:
        raise ExperimentError("There are no cases. Give at least one query and its expected tool.")
    if len(cases) > MAX_CASES:
        raise ExperimentError(f"There are over {MAX_CASES:,} cases, the limit. Take a sample.")
    return cases


def to_frame(cases: list[Case]) -> pd.DataFrame:
    columns = {field: [case[place] for case in cases] for place, field in enumerate(FIELDS)}
    for field in FIELDS[2:]:
        if all(value is None for value in columns[field]):
            del columns[field]
    for name in dict.fromkeys(name for case in cases for name in case.other_columns):
        columns[name] = [case.other_columns.get(name) for case in cases]
    return pd.DataFrame({name: pd.Series(column, dtype=object) for name, column in columns.items()})


def _in_memory(source: Any) -> Iterator[Record]:
    if isinstance(source, pd.DataFrame):
        names = list(source.columns)
        rows = source.itertuples(index=False, name=None)
        source = (dict(zip(names, row, strict=True)) for row in rows)
    return records_in(source)


def _case(where: str, record: Any, tool_names: Collection[str]) -> Case:
    fields, other_columns = _fields(where, record)
    query = fields["query"]
    if query is None or not str(query).strip():
        raise ExperimentError(f"{where} has no query. Fill it in, or delete the row.")
    if isinstance(query, Mapping | list):
        raise ExperimentError(f"{where}: the query must be text, not a {type(query).__name__}.")
    query, expected = str(query).strip(), _expected(where, fields["expected"], tool_names)
    history, results = fields.get("history"), fields.get("results")
    if isinstance(history, str) and is_no_tool(history.strip()):
        history = None
    # Only calls in order are answered. Elsewhere a column of that name is the user's own.
    if THEN.search(expected or ""):
        results = _structured(where, "results", results)
        if not isinstance(results, Mapping | None):
            raise ExperimentError(f"{where}: give 'results' as {{tool name: what it returns}}.")
    return Case(
        query,
        expected,
        _structured(where, "arguments", fields.get("arguments")),
        _structured(where, "tools", fields.get("tools")),
        str(fields["system"]) if fields.get("system") else None,
        None if history is None else read_history(where, history, query),
        results,
        where,
        other_columns,
    )


def _fields(where: str, record: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a record into the fields of a case, under their own names, and all the rest."""
    if isinstance(record, tuple | list) and len(record) in (2, 3):
        return dict(zip(FIELDS, map(_or_none, record), strict=False)), {}
    if not isinstance(record, Mapping):
        raise ExperimentError(
            f"{where} is {repr(record)[:60]}, not a case. Give (query, expected) pairs, dicts with "
            "those keys, a DataFrame or a file."
        )
    names = tuple(record)
    columns = dict(find_columns(names))
    # A number under "turns" or "messages" is a count of the user's own.
    if all(str(record[names[place]]).strip().isdigit() for place in columns.get("history", ())):
        columns.pop("history", None)
    for field in FIELDS:
        candidates = [names[place] for place in columns.get(field, ())]
        if len(candidates) > 1:
            raise ExperimentError(f"{where}: any of {candidates} could be {field!r}. Call one so.")
        if not candidates and field in ("query", "expected"):
            raise ExperimentError(
                f"{where} has no {field!r}, only {list(names)[:10]}. A case needs 'query' and "
                "'expected', which is null where no tool should be called."
            )
    used = {names[columns[field][0]]: field for field in FIELDS if field in columns}
    listed = names[columns["expected"][0]]
    if (
        isinstance(value := record[listed], list)
        and len(value) > 1
        and str(listed).lower() != "expected"
    ):
        raise ExperimentError(
            f"{where}: {listed!r} lists several tools. Write 'a | b' if either will do, "
            "'a + b' if both calls are needed, or 'a -> b' for both in that order."
        )
    fields = {field: _or_none(record[name]) for name, field in used.items()}
    for name in (name for name, field in used.items() if field == "arguments" != name):
        given = fields["arguments"] = _structured(where, str(name), fields["arguments"])
        if isinstance(given, Mapping) and given.get("type") == "object" and "properties" in given:
            raise ExperimentError(
                f"{where}: {name!r} holds a schema, not the arguments of a call. Give the expected "
                "values, or rename the column."
            )
    return fields, {name: value for name, value in record.items() if name not in used}


def _or_none(value: Any) -> Any:
    return None if value is pd.NA or (isinstance(value, float) and value != value) else value


def _expected(where: str, value: Any, tool_names: Collection[str]) -> str | None:
    if isinstance(value, str):
        text = value.strip()
        return None if text.casefold() in _NO_TOOL_WORDS and text not in tool_names else text
    if value is None:
        return None
    if isinstance(value, list | tuple | set | frozenset):
        if any(isinstance(item, list | tuple) for item in value):
            raise ExperimentError(f"{where}: the expected tools must be a flat list of names.")
        names = [_expected(where, item, tool_names) or NO_TOOL for item in value]
        names = names if isinstance(value, list | tuple) else sorted(names)
        return _expected(where, " | ".join(names), tool_names)
    if isinstance(value, Mapping):
        raise ExperimentError(f"{where}: 'expected' takes a name. Put the rest in 'arguments'.")
    return str(getattr(value, "name", getattr(value, "__name__", value)))


def _structured(where: str, field: str, value: Any) -> Any:
    """Read a field that holds JSON, which in a spreadsheet is text."""
    if isinstance(value, str):
        if value.strip().casefold() in _NO_TOOL_WORDS:
            return None
        try:
            value = json.loads(value)
        except (ValueError, RecursionError) as error:
            raise ExperimentError(f"{where}: {field!r} is not valid JSON ({error}).") from None
    if value is not None and not isinstance(value, Mapping | list | tuple):
        raise ExperimentError(f"{where}: {field!r} must be an object or a list, not {value!r}.")
    return value


def is_no_tool(name: str) -> bool:
    return name.casefold() in _NO_TOOL_WORDS


def _chosen(frame: pd.DataFrame, count: int, seed: int) -> "np.ndarray[Any, np.dtype[np.bool_]]":
    """Shuffle the cases within each tool, line the tools up, and step evenly along the line."""
    random = np.random.default_rng(seed)
    groups, names = pd.factorize(frame["expected"], use_na_sentinel=False)
    line = np.lexsort((random.random(len(frame)), random.permutation(len(names))[groups]))
    steps = (np.arange(count) * len(frame) + random.integers(len(frame))) // count
    return np.isin(np.arange(len(frame)), line[steps])
