"""The pieces that every view is made of.

Whatever a user, a tool or a model wrote goes through `text` or `block`, which escape it. The markup
is plain enough to read with no styles at all, as on GitHub.
"""

import html
from collections.abc import Iterable

from toolkit.notebook.views.style import BOX, COLOURS, FRAME, HEADING, RULE, SECTION, sheet_for
from toolkit.util.language import counted, tr, translatable
from toolkit.util.text import around_change, printable, word_changes

SHOWN = 400
MOST_KEPT = 4000
_SOURCES = {
    "live": (translatable("● live"), "good"),
    "replayed": (translatable("↻ replayed"), "info"),
    "scripted": (translatable("✎ scripted"), "warn"),
    "given": (translatable("given"), ""),
}


def frame(*sections: str, head: str = "", is_boxed: bool = True) -> str:
    """Put a view's sections in a box, which MathJax leaves alone."""
    parts = [head] if head else []
    for section in filter(None, sections):
        parts.append(div(section, SECTION + (RULE if parts else "")))
    body = "".join(parts if is_boxed else sections)
    view = div(body, FRAME if is_boxed else "", "tk tex2jax_ignore mathjax_ignore")
    return f"<style>{sheet_for(body)}</style>{view}"


def text(value: object, limit: int = SHOWN) -> str:
    return html.escape(printable(value, limit), quote=False).replace("\n", "<br>")


def code(value: object, limit: int = SHOWN) -> str:
    return f"<code>{text(value, limit)}</code>"


def block(value: str, limit: int = MOST_KEPT) -> str:
    cut = ""
    if len(value) > limit:
        whole = counted(len(value), "character")
        cut = small(tr("The first {number} of {whole}.", number=f"{limit:,}", whole=whole))
    return f"<pre>{html.escape(printable(value, limit), quote=False)}</pre>{cut}"


def long_text(value: str, shown: int = SHOWN, kept: int = MOST_KEPT) -> str:
    """Show a short text whole. Of a long one, show the start and fold more of it."""
    start = "\n".join(value[: min(shown, kept)].split("\n")[: shown // 50])
    if len(start) == len(value):
        return text(value, shown)
    more = fold(small(counted(len(value), "character")), block(value, kept))
    return text(value, len(start)) + more


def difference(before: str, after: str) -> str:
    return "".join(
        text(piece, 2001) if kind == "same" else f"<{kind}>{text(piece, 2001)}</{kind}>"
        for kind, piece in word_changes(*around_change(before, after))
    )


def div(content: str, style: str = "", kind: str = "") -> str:
    attributes = (style and f' style="{style}"') + (kind and f' class="{kind}"')
    return content and f"<div{attributes}>{content}</div>"


def heading(title: str, *details: str, right: str = "") -> str:
    left = "&ensp;".join([f"<b>{title}</b>", *filter(None, details)])
    return div(f"{div(left)} {div(right)}", HEADING)


def box(title: str, content: str, tone: str = "") -> str:
    """A titled box. Several of them go in `side_by_side`."""
    edge = f"border-left:3px solid {COLOURS[tone]}"
    return div(
        div(title, "padding:4px 10px;background:#8881") + div(content, "padding:4px 10px"),
        BOX + edge,
    )


def side_by_side(boxes: Iterable[str]) -> str:
    return div("".join(boxes), "display:flex;flex-wrap:wrap;gap:8px;margin:4px 0")


def small(content: str) -> str:
    return f"<small>{content}</small>" if content else ""


def chip(content: str, tone: str = "") -> str:
    style = f"padding:1px 8px;border-radius:9px;background:{COLOURS[tone]}3"
    return f'<span class="tk-chip" style="{style}">{content}</span>'


def source_chip(source: str) -> str:
    """Say who answered: a live model, a recording or a script."""
    words, tone = _SOURCES.get(source, (source, ""))
    return chip(text(tr(words)), tone)


def fold(summary: str, content: str, *, is_open: bool = False) -> str:
    return f"<details{' open' * is_open}><summary>{summary}</summary>{content}</details>"


def table(headers: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    top = "".join(f'<th style="text-align:left">{header}</th>' for header in headers)
    cells = ("".join(f'<td style="text-align:left">{cell}</td>' for cell in row) for row in rows)
    body = "".join(f"<tr>{row}</tr>" for row in (top, *cells))
    return div(
        f'<table style="width:100%;margin:0">{body}</table>', "overflow:auto;max-height:34em"
    )


def bar(low: float, high: float, point: float | None = None) -> str:
    """Draw a stretch of the range from 0 to 1, with a mark at `point`."""
    piece = '<div style="position:absolute;{}"></div>'
    stretch = piece.format(f"left:{low:.0%};width:{high - low:.0%};height:8px;background:#38e8")
    if point is not None:
        stretch += piece.format(
            f"left:{point:.0%};margin:-3px -2px;height:14px;border-left:4px solid"
        )
    return div(
        stretch, "position:relative;min-width:40px;height:8px;margin:3px 2px;background:#8882"
    )
