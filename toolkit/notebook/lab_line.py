"""Does what `%lab` asks, once its line is read."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from IPython.core.error import UsageError
from IPython.display import display

from toolkit.core.tools import BaseTool
from toolkit.experiments.cases import to_frame
from toolkit.experiments.compare import compare
from toolkit.experiments.comparison import Comparison
from toolkit.experiments.design import read_suite
from toolkit.experiments.lab_file import LabFile
from toolkit.experiments.verdict import CURRENT
from toolkit.experiments.workbench import Workbench, set_aside
from toolkit.notebook import show
from toolkit.notebook.settings import wants_widgets
from toolkit.notebook.views.markup import frame, text
from toolkit.util.language import tr

# Of the cases that the lab drafted, this share is held out.
_HELD_OUT = 0.4


def open_lab(
    tools: list[BaseTool],
    cases: Any,
    held_out: Any,
    writer: Any,
    store: Callable[[Comparison], None],
    **options: Any,
) -> Comparison | None:
    """Score the tools and bring back earlier attempts. With no cases, offer to draft some.

    Args:
        held_out: A share of the cases to set aside, other cases, or None.
    """
    file, seed = LabFile([tool.name for tool in tools], [CURRENT]), options.get("seed", 0)
    if cases is None:
        held_out = _HELD_OUT if held_out is None else held_out
        drafted = file.read().cases_file
        cases = drafted if drafted and Path(drafted).is_file() else None

    def score(source: Any, **control: Any) -> Comparison:
        tuning, unseen = source, None
        if held_out is not None:
            every = to_frame(read_suite(tools, source).cases)
            others = held_out if isinstance(held_out, float) else read_suite(tools, held_out).cases
            tuning, unseen = set_aside(every, others, seed, file)
        result = compare(tools, {CURRENT: {}}, tuning, **options, **control)
        Workbench(result, unseen, writer).restore()
        store(result)
        return result

    if cases is not None:
        return score(cases)
    if not wants_widgets():
        raise UsageError("Name the cases, as in %lab cases.csv. draft_cases(tools) writes some.")
    from toolkit.notebook.widgets.drafts import Drafts
    from toolkit.notebook.widgets.parts import Panel

    offer = tr("No cases were given. A model can draft some, or give yours: %lab cases.csv")
    display(show.static_view(frame(text(offer)), offer), raw=True)
    show.display_widget(
        Panel(Drafts(tools, file, score, model=writer or options["model"], seed=seed).box)
    )
    return None
