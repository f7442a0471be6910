"""What every plot shares: colours, fitted labels, and text that stays text in any script.

Figures are made without pyplot and change no global setting, so any thread may draw one.
"""

import io
import re
import textwrap
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

import matplotlib.figure
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

from toolkit.util.text import shared_length

# Okabe and Ito's palette, which stays distinct under every common kind of colour blindness.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PINK, YELLOW, GREY, BLACK = "#56B4E9", "#CC79A7", "#F0E442", "#767676", "#222222"
FONT_HINT = (
    "No installed font has the text shown as [1], [2]... For Chinese, install Noto Sans CJK."
)
_BASE_FONT = "DejaVu Sans"
_CJK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans SC", "Source Han Sans SC", "Source Han Sans CN"),
    *("Microsoft YaHei", "PingFang SC", "Hiragino Sans GB", "Noto Sans CJK JP", "Noto Sans CJK TC"),
    *("WenQuanYi Micro Hei", "WenQuanYi Zen Hei", "SimHei", "Microsoft JhengHei", "Heiti TC"),
    *(
        "Arial Unicode MS",
        "Droid Sans Fallback",
        "Noto Serif CJK SC",
        "Noto Serif CJK JP",
        "SimSun",
    ),
    *("Yu Gothic", "Malgun Gothic"),
)


class Figure(matplotlib.figure.Figure):
    """Shows itself in a notebook even where pyplot has never been imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(width: float, height: float) -> Figure:
    layout = ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.07)
    return Figure((width, height), dpi=100, facecolor="white", layout=layout)


def fit(text: object, width: int = 24, lines: int = 2) -> str:
    """Wrap text to a width in Latin letters. If it is too long, its middle is left out."""
    plain = " ".join(re.sub(r"[\x00-\x1f]", " ", str(text)).split())
    # textwrap counts characters, so each wide one is padded to count twice.
    padded = "".join(c + "\0" * (unicodedata.east_asian_width(c) in "WF") for c in plain)
    padded = re.sub(r"\bp ([<=]) ", "p\x01\\1\x01", padded)  # Keeps "p < 0.001" on one line.
    wrapped = textwrap.wrap(padded, width)
    if len(wrapped) > lines:
        # Long names often differ only at the end.
        tail = padded[-(width // 2) :]
        wrapped[lines - 1 :] = [f"{wrapped[lines - 1][: width - len(tail) - 1]}…{tail}"]
    return "\n".join(wrapped).replace("\0", "").replace("\x01", " ")


def fit_each(texts: Iterable[object], width: int = 24, lines: int = 2) -> list[str]:
    """Fit several labels. Those that would look alike show the part in which they differ."""
    whole = list(map(str, texts))
    fitted = [fit(text, width, lines) for text in whole]
    for place, (text, label) in enumerate(zip(whole, first := list(fitted), strict=True)):
        if alike := [
            x for x, each in zip(whole, first, strict=True) if each == label and x != text
        ]:
            start = max(0, max(shared_length(text, other) for other in alike) - 4)
            fitted[place] = fit(f"…{text[start:]}" if start else text, width, lines)
    return fitted


def rows(axes: Axes, labels: Any, x_label: str, y_label: str, width: int = 24) -> None:
    """Set up a chart with one row for each label, from the top down."""
    labels = fit_each(labels, width)
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set(ylim=(len(labels) - 0.4, -0.6), xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.tick_params(axis="y", length=0, pad=10)  # A marker at 0 reaches past the edge.
    axes.grid(axis="x", color="#e5e5e5")
    axes.spines[["top", "right", "left"]].set_visible(False)


def values(axes: Axes, texts: list[str]) -> None:
    """Write a figure beside each row, where it can collide with nothing."""
    for row, text in enumerate(texts):
        axes.text(1.03, row, text, transform=axes.get_yaxis_transform(), va="center", fontsize=9)


def finish(figure: Figure, title: str, footnote: str = "") -> Figure:
    """Add the finding as the title, and make every character either drawable or accounted for."""
    letters = int(figure.get_figwidth() * 10)
    heading = figure.suptitle(fit(title, letters, 8), x=0.01, ha="left", fontsize=11, weight="bold")
    figure.set_figheight(figure.get_figheight() + 0.19 * heading.get_text().count("\n"))
    foot = figure.supxlabel(
        fit(footnote, int(letters * 1.5)), x=0.01, ha="left", fontsize=8, color=GREY
    )
    # Tick labels come first, so that stand-in numbers follow the order of the rows.
    ticks = [label for axes in figure.axes for label in axes.get_yticklabels()]
    texts = list(dict.fromkeys([*ticks, *figure.findobj(Text)]))
    fonts, missing = _fonts({letter for text in texts for letter in text.get_text()} - {"\n"})
    if missing:
        _number_the_missing(figure, texts, missing)
        foot.set_text(f"{foot.get_text()}\n{FONT_HINT}".strip())
    for text in texts:
        text.set(fontfamily=fonts, parse_math=False, usetex=False)
    # matplotlib logs a complaint for each font that lacks a bold face.
    heading.set_fontweight("bold" if len(fonts) == 1 else "normal")
    return figure


def _number_the_missing(figure: Figure, texts: list[Text], missing: set[str]) -> None:
    letters = f"[{re.escape(''.join(missing))}]"
    numbers: dict[str, int] = {}

    def stand_in(found: re.Match[str]) -> str:
        return f"[{numbers.setdefault(found[0].replace(chr(10), ''), len(numbers) + 1)}]"

    for text in texts:
        text.set_text(re.sub(f"{letters}(?:\n?{letters})*", stand_in, text.get_text()))
    # An axis writes its labels afresh when it is drawn, so it has to be told as well.
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        shown = [tick.label1.get_text() for tick in axis.majorTicks]
        if any("[" in label for label in shown):
            axis.set_ticklabels(shown[: len(axis.get_majorticklocs())])


def _fonts(letters: set[str]) -> tuple[list[str], set[str]]:
    """Give the fonts that draw these characters, and the characters that none of them has."""
    fonts, missing = [_BASE_FONT], letters - _letters_of(_BASE_FONT)
    for name in _installed_cjk_fonts() if missing else ():
        if missing and missing & _letters_of(name):
            fonts.append(name)
            missing -= _letters_of(name)
    return fonts, missing


def _installed_cjk_fonts() -> list[str]:
    manager = font_manager.fontManager
    if not any(font.name in _CJK_FONTS for font in manager.ttflist):
        _add_new_fonts()
    installed = {font.name for font in manager.ttflist}
    return [name for name in _CJK_FONTS if name in installed]


@cache
def _add_new_fonts() -> None:
    """matplotlib lists the fonts once and for all, so it misses any that were installed later."""
    listed = {font.fname for font in font_manager.fontManager.ttflist}
    for path in set(font_manager.findSystemFonts()) - listed:
        with suppress(OSError, RuntimeError, ValueError):
            font_manager.fontManager.addfont(path)


@cache
def _letters_of(name: str) -> frozenset[str]:
    path = font_manager.findfont(font_manager.FontProperties(family=[name]))
    return frozenset(map(chr, font_manager.get_font(path).get_charmap()))
