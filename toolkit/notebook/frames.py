"""Runs and lists of tools as DataFrames."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from toolkit.core.agent import Run
from toolkit.core.calls import UnreadableArguments
from toolkit.core.messages import AIMessage, Message, ToolMessage
from toolkit.core.tools import BaseTool
from toolkit.notebook.views.card import tool_tokens

_RUN_COLUMNS = (
    "step role name content args call_id status source input_tokens output_tokens seconds"
)
_TOOL_COLUMNS = "name description parameters required hidden tokens"


def run_frame(run: Run) -> pd.DataFrame:
    """Give a row for each message or call. `step` counts the model's replies so far."""
    rows, step = [], 0
    for message in run.trace:
        step += isinstance(message, AIMessage)
        rows += [{"step": step, "role": message.role, **row} for row in _rows(message)]
    columns = _RUN_COLUMNS.split()
    # Without dtype=object, pandas 2 and 3 would show a missing text differently.
    frame = pd.DataFrame(
        [[row.get(name) for name in columns] for row in rows], None, columns, object
    )
    numbers = {
        "step": "int64",
        "input_tokens": "Int64",
        "output_tokens": "Int64",
        "seconds": "float64",
    }
    return frame.astype(numbers)


def _rows(message: Message) -> Iterator[dict[str, Any]]:
    row: dict[str, Any] = {"content": message.content}
    if isinstance(message, ToolMessage):
        row |= {"name": message.name, "call_id": message.tool_call_id, "status": message.status}
        row["seconds"] = message.seconds
    if not isinstance(message, AIMessage):
        yield row
        return
    row |= {**message.usage, "source": message.source, "seconds": message.seconds}
    if not message.tool_calls:
        yield row
    for call in message.tool_calls:
        sent = call["args"]
        arguments = sent.text if isinstance(sent, UnreadableArguments) else sent
        yield row | {"name": call["name"], "args": arguments, "call_id": call["id"]}
        # A reply's text and cost go in its first row only, so that the columns can be summed.
        row = {"content": "", "source": message.source}


def tools_frame(tools: Sequence[BaseTool]) -> pd.DataFrame:
    rows = [
        [
            tool.name,
            tool.description,
            list(tool.args),
            list(tool.parameters.get("required", ())),
            list(tool.hidden),
            tool_tokens(tool),
        ]
        for tool in tools
    ]
    return pd.DataFrame(rows, columns=_TOOL_COLUMNS.split())
