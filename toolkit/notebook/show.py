"""Shows a tool, a list of tools, a run or a comparison.

The static view is one output and its widget is a second. In one bundle, a notebook reopened
without its kernel would show a dead widget in place of the HTML.
"""

from typing import Any

from IPython.display import display as publish

from toolkit.core.agent import Run
from toolkit.core.tools import BaseTool
from toolkit.notebook.registry import ToolList
from toolkit.notebook.settings import wants_widgets
from toolkit.notebook.views import card, trace
from toolkit.notebook.views.style import without_kernel
from toolkit.util.text import printable

# What a magic has shown during this cell. It gives the same object as its value, and IPython
# would show that again.
already_shown: list[Any] = []


def forget_shown(_result: object) -> None:
    already_shown.clear()


def html(subject: Any) -> str:
    if isinstance(subject, BaseTool):
        return card.card_html(subject)
    if isinstance(subject, ToolList):
        return card.list_html(subject)
    if isinstance(subject, Run):
        return trace.trace_html(subject)
    from toolkit.notebook.views.scores import scores_html  # It loads pandas.

    return scores_html(subject)


def plain(subject: Any) -> str:
    if isinstance(subject, BaseTool):
        return card.card_text(subject)
    if isinstance(subject, ToolList):
        return card.list_text(subject)
    return (
        trace.trace_text(subject) if isinstance(subject, Run) else printable(repr(subject), 20_000)
    )


def bundle(subject: Any) -> dict[str, str]:
    return static_view(html(subject), plain(subject))


def static_view(markup: str, words: str) -> dict[str, str]:
    return {"text/html": f"<style>{without_kernel()}</style>{markup}", "text/plain": words}


def widget(subject: Any) -> Any:
    """Give the static view and its controls as one widget."""
    from toolkit.notebook.widgets.controls import whole

    return whole(subject, html(subject))


def display(subject: Any, static: dict[str, str] | None = None, *, is_open: bool = False) -> None:
    if already_shown and already_shown[-1] is subject:
        already_shown.pop()
        return
    publish(static or bundle(subject), raw=True)
    display_controls(subject, is_open=is_open)


def display_once(subject: Any, *, is_open: bool = False) -> None:
    """Show what a magic is about to give as its value."""
    display(subject, is_open=is_open)
    already_shown.append(subject)


def display_controls(subject: Any, *, is_open: bool = False) -> None:
    if not wants_widgets():
        return
    from toolkit.notebook.widgets.controls import controls

    if panel := controls(subject, is_open=is_open):
        display_widget(panel)


def display_widget(panel: Any) -> None:
    # With no text beside the widget, nbval and static renderers pass over this output.
    publish({"application/vnd.jupyter.widget-view+json": panel.get_view_spec()}, raw=True)
