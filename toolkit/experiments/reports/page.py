"""A report as one HTML file. It has no script, and loads nothing from anywhere."""

import base64
import html
import io
from typing import TYPE_CHECKING

from toolkit.experiments.gate import Gate
from toolkit.experiments.reports.content import Badge, Bar, Cell, Marked, Section, remark_of, report
from toolkit.experiments.rounding import percent
from toolkit.util.text import printable

if TYPE_CHECKING:
    from toolkit.experiments.comparison import Comparison

MOST_ROWS = 200
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 980px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.6em } h2 { font-size: 1.15em; margin: 1.8em 0 .4em }
p, li, td { overflow-wrap: anywhere } ul, small { opacity: .75; font-size: 13px }
.table { overflow: auto; max-height: 36em }
table { border-collapse: collapse; width: 100%; font-size: 14px }
th { font-size: 12px; font-weight: 600; position: sticky; top: 0; background: Canvas }
th, td { text-align: left; vertical-align: baseline; padding: 5px 14px 5px 0 }
td { border-top: 1px solid #8884 } .short { white-space: nowrap }
del { background: #e434 } ins { background: #0a64 }
.badge { padding: 1px 8px; border-radius: 9px; background: #8883 }
.better, .fixed, .passed { background: #0a64 } .worse, .broke, .failed { background: #e435 }
.unjudged { background: #d805 }
.bar { display: inline-block; width: 70px; height: 8px; margin-right: 8px }
img { display: block; max-width: 100%; margin: 1em 0 }
@media (prefers-color-scheme: dark) { img { filter: invert(.93) hue-rotate(180deg) } }
"""


def page(result: "Comparison", gate: Gate | None) -> str:
    content = report(result, gate, MOST_ROWS)
    kinds = ["differences" if len(result.variants) > 1 else "accuracy", "confusion"]
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{content.title}</title><style>{_STYLE}</style>",
            f"<h1>{content.title}</h1><p><b>{_text(content.verdict, 2000)}</b></p>",
            f"<ul>{''.join(f'<li>{_text(note)}</li>' for note in content.notes)}</ul>",
            *map(_section, content.summary),
            "<h2>Plots</h2>",
            *(_plot(result, kind) for kind in kinds),
            *map(_section, content.details),
            "</html>\n",
        ]
    )


def _text(value: str, limit: int = 1000) -> str:
    return html.escape(printable(value, limit))


def _section(section: Section) -> str:
    top = "".join(f"<th>{_text(header, 80)}</th>" for header in section.headers)
    rows = "\n".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in section.rows)
    return (
        f'<h2>{_text(section.title)}</h2><div class="table"><table><tr>{top}</tr>\n{rows}'
        f"</table></div><small>{remark_of(section)}</small>"
    )


def _cell(cell: Cell) -> str:
    match cell:
        case Bar(share):
            fill = f"background:linear-gradient(90deg,#38e {share:.0%},#8883 0)"
            body = f'<span class="bar" style="{fill}"></span>{percent(share)}'
        case Badge(word):
            body = f'<span class="badge {word}">{word}</span>'
        case Marked(pieces):
            marked = (
                _text(x) if kind == "same" else f"<{kind}>{_text(x)}</{kind}>" for kind, x in pieces
            )
            return f"<td>{''.join(marked)}</td>"
        case _ if len(cell.encode(errors="replace")) > 26:
            return f"<td>{_text(cell)}</td>"
        case _:
            body = _text(cell)
    return f'<td class="short">{body}</td>'


def _plot(result: "Comparison", kind: str) -> str:
    figure, image = result.plot(kind), io.BytesIO()
    figure.savefig(image, format="png", dpi=150)
    source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    width = round(100 * figure.get_figwidth())
    return f'<img alt="{_text(figure.get_suptitle())}" width="{width}" src="{source}">'
