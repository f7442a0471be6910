"""The table of trials: a row for each case that was asked in each variant."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import pandas as pd

from toolkit.experiments.arguments import schema_problems
from toolkit.experiments.cases import FIELDS
from toolkit.experiments.design import Trial
from toolkit.experiments.judging import RIGHT, needs_whole_reply
from toolkit.util.secrets import redact

# Text is kept as objects, so that a missing value is None under every version of pandas.
COLUMNS: dict[str, Any] = {
    "variant": object,
    "case": "int64",
    "repeat": "int64",
    "query": object,
    "expected": object,
    "chosen": object,
    "outcome": object,
    "correct": "boolean",
    "order": "int64",
    "position": "Int64",
    "offered": object,
    "called": object,
    "arguments": object,
    "valid_calls": "Int64",
    "invalid_calls": "Int64",
    "extra_calls": "Int64",
    "problem": object,
    "probability": "float64",
    "chance": "float64",
    "method": object,
    "source": object,
    "model": object,
    "error": object,
    "input_tokens": "Int64",
    "output_tokens": "Int64",
    "seconds": "float64",
}


def trials_frame(rows: Sequence[Sequence[Any]], cases: pd.DataFrame) -> pd.DataFrame:
    """Give the rows, followed by the user's own columns of their cases."""
    columns = zip(COLUMNS.items(), zip(*rows, strict=True), strict=True)
    table = {name: pd.Series(list(values), dtype=kind) for (name, kind), values in columns}
    for name in (name for name in cases if name not in FIELDS):
        free = name
        while free in table or (free != name and free in cases):
            free = f"case_{free}"
        table[free] = cases[name].loc[table["case"]].reset_index(drop=True)  # type: ignore[index]
    return pd.DataFrame(table)


def trial_row(trial: Trial) -> tuple[Any, ...]:
    """Give the values of `COLUMNS`."""
    menu, case, answer, expected = trial.menu, trial.case, trial.answer, trial.case.calls
    outcome = trial.outcome
    judged = answer.calls if needs_whole_reply(expected) else answer.calls[:1]
    generated = trial.want == "reply"
    arguments = [dict(call["args"]) for call in judged if generated]
    wanted = expected[0].names[0]
    return (
        trial.arm.label,
        case.number,
        trial.repeat,
        case.query,
        case.expected,
        _listed((menu.originals.get(call["name"], call["name"]) for call in judged), answer.sizes),
        outcome,
        None if answer.error else outcome == RIGHT,
        trial.order,
        menu.names.index(wanted) + 1 if wanted in menu.tools else None,
        menu.names,
        _listed((call["name"] for call in answer.calls), answer.sizes),
        arguments[0] if len(arguments) == 1 else arguments or None,
        *(_checked_calls(trial) if generated and not answer.error else [None] * 4),
        answer.probability,
        trial.chance,
        "generation" if generated else "probabilities",
        answer.source,
        answer.model or trial.arm.model.name,
        redact(str(answer.error) or repr(answer.error)) if answer.error else None,
        answer.usage.get("input_tokens"),
        answer.usage.get("output_tokens"),
        answer.seconds,
    )


def _listed(names: Iterable[str], sizes: Sequence[int]) -> str | None:
    """Join one reply's calls with "+", and the replies with "->"."""
    rest = iter(names := list(names))
    replies = [" + ".join(islice(rest, size)) for size in sizes or [len(names)]]
    return " -> ".join(filter(None, replies)) or None


def _checked_calls(trial: Trial) -> tuple[int, int, int, str | None]:
    """Count the valid, invalid and extra calls, and say what is first wrong with one."""
    menu, calls, expected = trial.menu, trial.answer.calls, trial.case.calls
    valid, faults, remarks = 0, [], []
    for call in calls:
        if (name := call["name"]) not in menu.originals:
            faults.append(f"{name} is not a tool")
        elif (found := schema_problems(menu.tools[menu.originals[name]], call["args"])) is None:
            remarks.append(f"{name} has a schema that is not valid, so its call was not checked")
        elif found:
            faults.append(f"{name}, {': '.join(next(iter(found.items())))}"[:300])
        else:
            valid += 1
    extra = len(calls) - len(expected) + (expected[0].names == (None,))
    return valid, len(faults), max(0, extra), next(iter(faults + remarks), None)
