import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from toolkit.core.calls import make_call
from toolkit.course.exercises import exercise, require
from toolkit.course.trying import called, described_tool, require_equal
from toolkit.util.errors import ToolException
from toolkit.util.language import tr, translatable


@exercise(
    "10.1",
    answer="make_price_tool",
    hint=translatable(
        'Keep the SQL fixed, with a ? in it, and pass the name apart: execute("... = ?", [name]).'
    ),
)
def make_price_tool(answer: Any) -> None:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE products (name, price)")
        rows = [("pen", 1.25), ("artist's pad", 6.75)]
        connection.executemany("INSERT INTO products VALUES (?, ?)", rows)
        tool = described_tool(answer(connection), "name")
        for name in ("x' OR '1'='1", 'x" OR "1"="1', "%"):
            result = called(tool, {"name": name}).content
            require(
                "1.25" not in result,
                tr("The name {name!r} matched a product that it is not.", name=name),
            )
        for name, price in rows:
            result = called(tool, {"name": name}).content
            require(
                str(price) in result,
                tr(
                    "{name!r} costs {price}, but the result is: {result}",
                    name=name,
                    price=price,
                    result=result,
                ),
            )


@exercise(
    "10.2",
    answer="resolve_inside",
    hint=translatable(
        "Do not search the name for '..'. Let Path.resolve() work out where it leads, "
        "and then ask Path.is_relative_to."
    ),
)
def resolve_inside(answer: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve() / "notes"
        (root / "old").mkdir(parents=True)
        outside = {"../diary.txt": "", "../notes-private/a.txt": "", str(root.parent): "absolute"}
        with suppress(OSError):  # Windows lets only some users make links.
            (root / "shortcut").symlink_to(root.parent, target_is_directory=True)
        if (root / "shortcut").is_symlink():
            outside["shortcut/diary.txt"] = tr("through a link")
        for name, kind in outside.items():
            with suppress(ToolException):
                answer(root, name)
                shown = tr("An absolute path") if kind == "absolute" else f"{name} {kind}".strip()
                require(
                    False, tr("{shown} leads outside the folder, and was not refused.", shown=shown)
                )
        for name, target in [("a.txt", "a.txt"), ("old/../b.txt", "b.txt"), ("so..on", "so..on")]:
            try:
                path = Path(answer(root, name)).resolve()
            except ToolException:
                path = None
            require(
                path == root / target,
                tr("{name} is inside the folder. Give its whole path.", name=name),
            )


@exercise(
    "10.3",
    answer="may_send",
    hint=translatable(
        'The address is call["args"]["to"]. Describe all of a good address, not a '
        "part of it: re.fullmatch does that."
    ),
)
def may_send(answer: Any) -> None:
    addresses = {
        "office@school.example": True,
        "Lab.2@School.Example": True,
        "drop@elsewhere.example": False,
        "drop@notschool.example": False,
        "office@school.example.elsewhere.example": False,
        "drop@elsewhere.example,office@school.example": False,
    }
    for address, allowed in addresses.items():
        call = make_call("send_email", {"to": address, "text": "Hello."}, "1")
        require_equal(bool(answer(call)), allowed, tr("An email to {address}", address=address))
