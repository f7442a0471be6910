"""A report for a pull request. A comment cannot hold an image, so its plots are bars of text."""

import re
from typing import TYPE_CHECKING

from toolkit.experiments.gate import Gate
from toolkit.experiments.reports.content import Badge, Bar, Cell, Marked, Section, remark_of, report
from toolkit.experiments.rounding import percent
from toolkit.util.text import printable

if TYPE_CHECKING:
    from toolkit.experiments.comparison import Comparison

MOST_ROWS = 40
# GitHub refuses a comment of over 65,536 characters.
MOST_CHARACTERS = 60_000
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
# An empty comment keeps GitHub from making a mention, a reference, an emoji or a link of these.
_MAGIC = re.compile(r"@|#|:(?=\S)|\bwww(?=\.)|\bGH(?=-\d)", re.IGNORECASE)


def markdown(result: "Comparison", gate: Gate | None, most_rows: int = MOST_ROWS) -> str:
    content = report(result, gate, most_rows)
    parts = [
        f"## {content.title}",
        f"**Verdict:** {_text(content.verdict, 2000)}",
        *(f"> Note: {_text(note)}" for note in content.notes[:most_rows]),
        *(
            f"### {_text(each.title)}\n\n{_table(each)}"
            for each in content.summary + content.details
        ),
    ]
    text = "\n\n".join(parts) + "\n"
    is_short = len(text) <= MOST_CHARACTERS or most_rows == 1
    return text if is_short else markdown(result, gate, most_rows // 2)


def _text(value: str, limit: int = 1000) -> str:
    line = re.sub(r"\s+", " ", printable(value, limit))
    return _MAGIC.sub(r"\g<0><!---->", _MARKUP.sub(r"\\\g<0>", line))


def _table(section: Section) -> str:
    rows = [[_text(header, 80) for header in section.headers], ["---"] * len(section.headers)]
    rows += [list(map(_cell, row)) for row in section.rows]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"{table}\n\n{remark_of(section)}".rstrip()


def _cell(cell: Cell) -> str:
    match cell:
        case Bar(share):
            return f"`{('█' * round(10 * share)).ljust(10, '░')}` {percent(share)}"
        case Badge(word):
            return f"**{word}**"
        case Marked(pieces):
            return "".join(
                _text(piece) if kind == "same" else f"<{kind}>{_text(piece)}</{kind}>"
                for kind, piece in pieces
            )
    return _text(cell)
