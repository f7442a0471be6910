"""Lets a model query one database, which you choose. It sees the tables, never the address."""

from __future__ import annotations

import atexit
import csv
import io
import os
import re
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from pydantic import SecretStr

from toolkit.builtin.fences import without_fence
from toolkit.builtin.sql_guards import guard_mysql, guard_sqlite
from toolkit.core.tools import BaseTool, tool
from toolkit.util.errors import ToolException, ToolkitError, needs
from toolkit.util.secrets import remember

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine, Inspector, Result

MAX_CELL_CHARACTERS = 500
MAX_TABLES_CHARACTERS = 6_000
MAX_QUERY_CHARACTERS = 100_000

# A closing semicolon, perhaps with a remark. With no quote after it, it is not inside a string.
_CLOSING = re.compile(r""";\s*(--[^\n;'"`]*)?\Z""")


def sample_database(path: str | os.PathLike[str]) -> Path:
    """Write the sample, an invented chain of stationery shops, to a new SQLite file."""
    target = Path(path).expanduser()
    if target.exists():
        raise ToolkitError(f"{target} exists already. Delete it, or choose another name.")
    script = Path(__file__).with_name("sample.sql").read_text(encoding="utf-8")
    target.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(target)) as connection:
        connection.executescript(f"BEGIN; {script} COMMIT;")
    return target


def sql_tool(
    url: str | SecretStr | os.PathLike[str] | URL | None = None,
    *,
    allow_writes: bool = False,
    max_rows: int = 50,
    timeout: float = 10,
) -> BaseTool:
    """Make `sql_query`, whose description lists the database's tables.

    Args:
        url: A SQLite path, or a SQLAlchemy URL for SQLite, MySQL or MariaDB. With none, a private
            copy of the sample database.
        allow_writes: Also run statements that change rows or tables, each in a transaction.
        max_rows: The most rows that one query gives.
        timeout: Seconds after which the database stops a query.
    """
    with needs("sql"):
        from sqlalchemy import inspect
        from sqlalchemy.exc import DBAPIError

        engine = _engine(_address(url), allow_writes, timeout)
    if max_rows < 1 or timeout <= 0:
        raise ToolkitError("max_rows and timeout must be above zero.")
    is_sqlite = engine.name == "sqlite"
    guard = guard_sqlite if is_sqlite else guard_mysql
    try:
        with engine.connect() as connection:
            tables = _describe_tables(inspect(connection))
    except DBAPIError as error:
        raise ToolkitError(f"Could not open the database: {error.orig}") from None

    def sql_query(query: str) -> str:
        """Run SQL.

        Args:
            query: One SQL statement.
        """
        if len(query) > MAX_QUERY_CHARACTERS:
            raise ToolException(f"The query is over {MAX_QUERY_CHARACTERS:,} characters.")
        statement = _CLOSING.sub("", without_fence(query).strip())
        if not statement:
            raise ToolException("The query is empty. Give one SQL statement.")
        # With no_parameters the driver leaves the % of LIKE '%pen%' alone.
        options = {"no_parameters": True, "stream_results": True}
        try:
            with (
                engine.begin() as connection,
                guard(connection, statement, allow_writes, max_rows + 1, timeout),
                connection.exec_driver_sql(statement, execution_options=options) as result,
            ):
                if not (result.returns_rows or allow_writes):
                    raise ToolException("That is not a query. Give one SELECT statement.")
                if not result.returns_rows:
                    return f"Done. Rows changed: {max(result.rowcount, 0)}."
                return _as_csv(result, max_rows)
        except DBAPIError as error:
            raise ToolException(f"The database says: {error.orig}") from None

    action = (
        "Run one SQL statement that reads or changes"
        if allow_writes
        else ("Run one read-only SQL query (SELECT) on")
    )
    description = (
        f"{action} a {'SQLite' if is_sqlite else 'MySQL'} database, and get at most {max_rows} "
        f"rows. Use it for any question about the data in these tables:\n{tables}"
    )
    # Writes in one reply depend on their order.
    return tool(sql_query, description=description, parallel=not allow_writes)


def _address(given: str | SecretStr | os.PathLike[str] | URL | None) -> URL:
    from sqlalchemy import URL, make_url
    from sqlalchemy.exc import ArgumentError

    if given is None:
        folder = tempfile.mkdtemp(prefix="toolkit-sample-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        given = sample_database(Path(folder, "sample.db"))
    if isinstance(given, SecretStr):
        given = given.get_secret_value()
    if isinstance(given, os.PathLike) or (isinstance(given, str) and _is_path(given)):
        return URL.create("sqlite", database=os.fspath(given))
    with suppress(ArgumentError, ValueError):
        url = make_url(given)
        if "@" not in (url.host or ""):
            remember(url.password or "")
            return url
    # The URL is not quoted here, since it may hold the password.
    raise ToolkitError(
        "The database URL cannot be read. Write it as mysql://user:password@host:3306/database, "
        "with %40 for each @ in the password."
    )


def _is_path(text: str) -> bool:
    return os.path.lexists(text) or not ("://" in text or "@" in text)


def _engine(url: URL, allow_writes: bool, timeout: float) -> Engine:
    from sqlalchemy import NullPool, create_engine

    # NullPool: each call has a new connection, so no call can leave a setting for the next.
    backend = url.get_backend_name()
    if backend in ("mysql", "mariadb"):
        if not url.database:
            raise ToolkitError("The URL names no database. End it with /name.")
        # The server stops a slow query itself. These are for a server that has gone silent.
        waits = {"connect_timeout": 10, "read_timeout": timeout + 5, "write_timeout": timeout + 5}
        url = url.set(drivername="mysql+pymysql")
        return create_engine(url, poolclass=NullPool, connect_args=waits)
    if backend != "sqlite":
        raise ToolkitError(f"sql_tool can guard SQLite, MySQL and MariaDB, but not {backend}.")
    path = Path(url.database or "").expanduser().resolve()
    if not path.is_file():
        raise ToolkitError(
            f"There is no SQLite file at {path}. Give the path of one, or call sql_tool() for the "
            "sample database."
        )
    uri = f"{_sqlite_uri(path)}?mode={'rw' if allow_writes else 'ro'}"
    return create_engine(
        "sqlite://",
        poolclass=NullPool,
        creator=lambda: sqlite3.connect(uri, timeout=timeout, uri=True),
    )


def _sqlite_uri(path: PurePath) -> str:
    """SQLite refuses a host in a URI, so a Windows network path keeps its server in the path."""
    return re.sub("^file://(?!/)", "file:////", path.as_uri())


def _describe_tables(inspector: Inspector) -> str:
    quote = inspector.dialect.identifier_preparer.quote
    names = sorted([*inspector.get_table_names(), *inspector.get_view_names()])
    room = MAX_TABLES_CHARACTERS - sum(len(name) + 1 for name in names)
    lines = []
    for name in names:
        columns = _describe_columns(inspector, name) if room > 0 else ""
        room -= len(columns)
        lines.append(quote(name) + (columns if room >= 0 else ""))
    text = "\n".join(lines)
    if room >= 0:
        return text or "(none yet)"
    catalogue = "sqlite_master" if inspector.dialect.name == "sqlite" else "information_schema"
    shown = f"{text}\n"[:MAX_TABLES_CHARACTERS].rpartition("\n")[0]
    return f"{shown}\n{len(names)} tables in all. Query {catalogue} for what is not shown."


def _describe_columns(inspector: Inspector, table: str) -> str:
    from sqlalchemy.exc import SQLAlchemyError

    quote = inspector.dialect.identifier_preparer.quote
    try:
        columns, keys = inspector.get_columns(table), inspector.get_foreign_keys(table)
    except SQLAlchemyError:
        # A view whose table is gone should not hide the rest of the database.
        return ""
    links = {
        name: f" REFERENCES {quote(key['referred_table'])}({quote(target)})"
        for key in keys
        for name, target in zip(key["constrained_columns"], key["referred_columns"], strict=False)
    }
    parts = []
    for column in columns:
        kind = column["type"].compile(inspector.dialect) if str(column["type"]) != "NULL" else ""
        parts.append(f"{quote(column['name'])} {kind}".strip() + links.get(column["name"], ""))
    return f"({', '.join(parts)})"


def _as_csv(result: Result[Any], max_rows: int) -> str:
    # Each row is shortened as it arrives, since a cell can be megabytes long.
    rows = [[_cell(value) for value in row] for row in islice(result, max_rows + 1)]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([list(result.keys()), *rows[:max_rows]])
    if not rows:
        text.write("(no rows)")
    if len(rows) > max_rows:
        text.write(f"(only the first {max_rows} rows; use WHERE, COUNT or OFFSET for the rest)")
    return text.getvalue().removesuffix("\n")


def _cell(value: Any) -> str:
    if isinstance(value, bytes):
        return f"0x{value.hex()}" if len(value) <= 16 else f"({len(value):,} bytes)"
    text = "NULL" if value is None else str(value)
    if len(text) > MAX_CELL_CHARACTERS:
        return f"{text[:MAX_CELL_CHARACTERS]}... ({len(text):,} characters in all)"
    return text
