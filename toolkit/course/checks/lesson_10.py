import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from toolkit.core.calls import make_call
from toolkit.course.exercises import exercise, require
from toolkit.course.trying import called, described_tool, require_equal
from toolkit.util.errors import ToolException


@exercise(
    "10.1",
    answer="make_price_tool",
    hint='Keep the SQL fixed, with a ? in it, and pass the name apart: execute("... = ?", [name]).',
    solution='''
    from toolkit import tool

    def make_price_tool(connection):
        @tool
        def get_price(name: str) -> list[float]:
            """Get the price of the product with exactly this name."""
            rows = connection.execute("SELECT price FROM products WHERE name = ?", [name])
            return [price for (price,) in rows]

        return get_price
    ''',
)
def make_price_tool(answer: Any) -> None:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE products (name, price)")
        rows = [("pen", 1.25), ("artist's pad", 6.75)]
        connection.executemany("INSERT INTO products VALUES (?, ?)", rows)
        tool = described_tool(answer(connection), "name")
        for name in ("x' OR '1'='1", 'x" OR "1"="1', "%"):
            result = called(tool, {"name": name}).content
            require("1.25" not in result, f"The name {name!r} matched a product that it is not.")
        for name, price in rows:
            result = called(tool, {"name": name}).content
            require(str(price) in result, f"{name!r} costs {price}, but the result is: {result}")


@exercise(
    "10.2",
    answer="resolve_inside",
    hint="Do not search the name for '..'. Let Path.resolve() work out where it leads, and then "
    "ask Path.is_relative_to.",
    solution="""
    from toolkit import ToolException

    def resolve_inside(root, name):
        path = (root / name).resolve()
        if not path.is_relative_to(root.resolve()):
            raise ToolException(f"{name} is outside the folder.")
        return path
    """,
)
def resolve_inside(answer: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve() / "notes"
        (root / "old").mkdir(parents=True)
        outside = {"../diary.txt": "", "../notes-private/a.txt": "", str(root.parent): "absolute"}
        with suppress(OSError):  # Windows lets only some users make links.
            (root / "shortcut").symlink_to(root.parent, target_is_directory=True)
        if (root / "shortcut").is_symlink():
            outside["shortcut/diary.txt"] = "through a link"
        for name, kind in outside.items():
            with suppress(ToolException):
                answer(root, name)
                shown = "An absolute path" if kind == "absolute" else f"{name} {kind}".strip()
                require(False, f"{shown} leads outside the folder, and was not refused.")
        for name, target in [("a.txt", "a.txt"), ("old/../b.txt", "b.txt"), ("so..on", "so..on")]:
            try:
                path = Path(answer(root, name)).resolve()
            except ToolException:
                path = None
            require(path == root / target, f"{name} is inside the folder. Give its whole path.")


@exercise(
    "10.3",
    answer="may_send",
    hint='The address is call["args"]["to"]. Describe all of a good address, not a part of it: '
    "re.fullmatch does that.",
    solution=r"""
    import re

    def may_send(call):
        return bool(re.fullmatch(r"[\w.+-]+@school\.example", call["args"]["to"], re.IGNORECASE))
    """,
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
        require_equal(bool(answer(call)), allowed, f"An email to {address}")
