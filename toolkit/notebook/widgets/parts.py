"""The pieces that the widgets share.

Text from users, tools and models goes only into `HTML` widgets, escaped, and into options and
values, which are never parsed. A widget's `description` can be read as HTML and as maths.
"""

from collections.abc import Callable
from threading import Timer
from typing import Any

import ipywidgets as widgets

from toolkit.notebook.views.markup import chip, frame, text
from toolkit.notebook.views.style import without_kernel
from toolkit.util.errors import ToolkitError
from toolkit.util.language import tr
from toolkit.util.secrets import redact

_STYLE = """<style>
.tk-panel .widget-html {margin: 0}
.tk-panel .widget-html-content {line-height: 1.5; min-width: 0}
.tk-panel .jupyter-button {border: 1px solid #8884; border-radius: 6px}
.tk-panel textarea {font: inherit; resize: vertical; border-radius: 6px}
.tk-editor input[type=text] {font: 12px var(--jp-code-font-family, monospace)}
.tk-panel input, .tk-panel select {border-radius: 6px}
.tk-panel .widget-dropdown > select {appearance: auto; background-image: none; padding: 0 4px}
.tk-stepper div.tk pre {max-height: 64em}
.tk-panel .widget-slider {margin: 0 10px}
.tk-panel .tk-label {padding: 4px 6px 2px 2px; overflow-wrap: anywhere}
.tk-panel .tk-label small {opacity: .75; font-size: 12px}
.tk-panel .tk-problem {color: color-mix(in srgb, #e43 65%, currentColor)}
.tk-form, .tk-editor {margin: 2px 0; padding: 6px 9px; border: 1px solid #8885; border-radius: 8px}
.tk-panel .tk-plot {max-width: min(100%, 720px); height: auto; align-self: start; margin: 4px 0}
[data-jp-theme-light=false] .tk-plot {filter: invert(.93) hue-rotate(180deg)}
</style>"""


class Panel(widgets.VBox):  # type: ignore[misc]
    """The outermost box of a widget."""

    def __init__(self, *children: Any) -> None:
        style = widgets.HTML(
            f"{_STYLE}<style>{without_kernel()}</style>", layout={"display": "none"}
        )
        super().__init__([style, *children], layout={"max_width": "min(882px, 100% - 20px)"})
        self.add_class("tk-panel")

    def __repr__(self) -> str:
        # The default lists every child's value, and would be saved in the notebook.
        return "(An interactive view. Run the cell to use it.)"


class Dropdown(widgets.Dropdown):  # type: ignore[misc]
    """A dropdown that calls `action` when the user chooses, but not when it gets new options."""

    def __init__(
        self, options: list[tuple[str, Any]], action: Callable[[], object] = lambda: None
    ) -> None:
        super().__init__(options=options, layout=stretchy())
        self._action = action
        self.observe(self._act, "value")

    def offer(self, options: list[tuple[str, Any]], value: Any) -> None:
        # New options reset the value on the way, and differently in ipywidgets 7 and 8.
        self.unobserve(self._act, "value")
        self.options = options
        self.value = value
        self.observe(self._act, "value")

    def _act(self, _change: object) -> None:
        self._action()


def row(*children: Any) -> Any:
    """Lay widgets side by side, and wrap them in a narrow window."""
    layout = {"flex_flow": "row wrap", "align_items": "center", "flex": "none"}
    return widgets.HBox(children, layout=layout)


def label(content: str, flex: str = "none") -> Any:
    return widgets.HTML(content, layout={"flex": flex, "max_width": "100%"}).add_class("tk-label")


def button(title: str, action: Callable[[], object], *, is_main: bool = False) -> Any:
    style = "primary" if is_main else ""
    made = widgets.Button(description=title, button_style=style, layout={"width": "auto"})
    # The second click of a double one is sent before the browser hears that it is disabled.
    made.on_click(lambda _: made.disabled or action())
    return made


def text_box(value: str = "", **options: Any) -> Any:
    # Keystrokes are held back while the kernel is busy, and a click could overtake them. The
    # whole text, sent on leaving the box, always arrives first.
    return widgets.Textarea(value, continuous_update=False, layout=stretchy(), **options)


def line_box(on_enter: Callable[[], None], **options: Any) -> Any:
    def heard(_box: object, content: dict[str, Any], _buffers: object) -> None:
        # The browser tells of Enter just before it sends the text.
        if content.get("event") == "submit":
            Timer(0.2, on_enter).start()

    box = widgets.Text(continuous_update=False, layout=stretchy(), **options)
    box.on_msg(heard)
    return box


def stretchy(basis: int = 240) -> dict[str, str]:
    return {"flex": f"1 1 {basis}px", "width": "auto", "min_width": "0"}


def set_visible(widget: Any, is_visible: bool) -> None:
    widget.layout.display = None if is_visible else "none"


def failure(error: BaseException) -> str:
    """Draw an error in place. One raised in a callback would go to a log that nobody reads."""
    name = "" if isinstance(error, ToolkitError) else f"{type(error).__name__}: "
    return frame(f"{chip(tr('✗ error'), 'bad')} {text(redact(f'{name}{error}'), 2000)}")


def behind_button(title: str, build: Callable[[], Any]) -> Any:
    """Give a button that unfolds a widget, which is built only when it is first wanted."""
    box = widgets.VBox()

    def toggle() -> None:
        is_opening = opener.description.startswith("▸")
        opener.description = f"{'▾' if is_opening else '▸'} {title}"
        set_visible(box, is_opening)
        if not box.children:
            try:
                box.children = [build()]
            except ToolkitError as error:
                box.children = [widgets.HTML(failure(error))]

    opener = button(f"▸ {title}", toggle)
    return widgets.VBox([row(opener), box])
