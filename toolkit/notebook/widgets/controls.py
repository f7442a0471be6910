"""Picks the controls that go with a tool, a list of tools, a run or a comparison."""

from typing import Any

import ipywidgets as widgets

from toolkit.core.agent import Run
from toolkit.core.tools import BaseTool
from toolkit.notebook.registry import ToolList
from toolkit.notebook.widgets.form import Form, ToolBrowser
from toolkit.notebook.widgets.parts import Panel, behind_button
from toolkit.notebook.widgets.stepper import Stepper, steps_of
from toolkit.util.language import tr


def controls(subject: Any, *, is_open: bool) -> Panel | None:
    """Give what goes under a static view, if there is anything to do with its subject."""
    build: Any
    if isinstance(subject, BaseTool):
        return Panel(Form(subject).box) if subject.func else None
    if isinstance(subject, ToolList):
        title, build, is_useful = tr("Inspect a tool"), ToolBrowser, bool(subject)
    elif isinstance(subject, Run):
        title, build, is_useful = tr("Step through the run"), Stepper, bool(steps_of(subject))
    else:
        title, build, is_useful = tr("Open the description lab"), _lab, True
    if not is_useful:
        return None
    return Panel(
        build(subject).box if is_open else behind_button(title, lambda: build(subject).box)
    )


def whole(subject: Any, html: str) -> Panel:
    if not isinstance(subject, BaseTool | ToolList | Run):
        return Panel(_lab(subject, html).box)
    return Panel(widgets.HTML(html), *filter(None, [controls(subject, is_open=True)]))


def _lab(result: Any, first_scores: str = "") -> Any:
    from toolkit.notebook.widgets.lab import Lab  # It loads pandas.

    return Lab(result, first_scores)
