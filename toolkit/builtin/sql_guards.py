"""Has the database itself decide what a statement may do.

Checking that the text starts with SELECT fails both ways: it refuses `WITH ... SELECT`, and accepts
`SELECT ... INTO OUTFILE`. Only the database's own parser knows what a statement means.
"""

from __future__ import annotations

import re
import sqlite3
import time
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from toolkit.util.errors import ToolException

if TYPE_CHECKING:
    from sqlalchemy import Connection

MAX_VALUE_BYTES = 20_000_000

_SQLITE_READS = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
# VACUUM INTO attaches its target, so this stops it too.
_SQLITE_NEVER = {sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_SAVEPOINT}
_SQLITE_PRAGMAS = {
    "table_info",
    "table_xinfo",
    "table_list",
    "foreign_key_list",
    "index_list",
    "data_version",
}
_SQLITE_RTREES = "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL%USING%rtree%'"
_SQLITE_QUOTED = re.compile(
    r"""'[^']*'?|`[^`]*`?|\[[^]]*]?|--[^\n]*|/\*.*?(?:\*/|\Z)|"(?P<name>(?:[^"]|"")*+)\"""", re.S
)
_SQLITE_VIEW = re.compile(r"\Acreate\s+view\s.*?\sas\s+(?=select|with)", re.I | re.S)

_MYSQL_SYNTAX_ERROR = 1064
_MYSQL_TIMED_OUT = (1969, 3024)
_MYSQL_LOOK = re.compile(r"show\s+tables|(desc|describe|show\s+columns\s+from)\s+`?\w+`?", re.I)
# None of these can hold an INTO OUTFILE, and the server takes one statement at a time.
_MYSQL_WRITE = re.compile(
    r"(-- [^\n]*\n\s*)*"
    r"(insert|update|delete|replace|(create|alter|drop)\s+(table|view|(unique\s+)?index))\s",
    re.I,
)


def _refusal(allow_writes: bool) -> str:
    if allow_writes:
        return "Only one statement that reads or changes this database's tables is allowed."
    return "This database is read-only: only one SELECT query is allowed."


def _too_slow(timeout: float) -> ToolException:
    return ToolException(f"The query was stopped after {timeout:g} s. Ask for less.")


@contextmanager
def guard_sqlite(
    connection: Connection, statement: str, allow_writes: bool, rows: int, timeout: float
) -> Iterator[None]:
    """SQLite asks an authorizer about each thing that a statement would do, before doing any."""
    from sqlalchemy.exc import DBAPIError

    def authorize(action: int, subject: str | None, *_: str | None) -> int:
        if action == sqlite3.SQLITE_PRAGMA:
            allowed = (subject or "").lower() in _SQLITE_PRAGMAS
        elif action == sqlite3.SQLITE_UPDATE and subject == "sqlite_master":
            # Asked on first use of json_each and the like. SQLite forbids a real edit there.
            allowed = True
        else:
            allowed = action not in _SQLITE_NEVER if allow_writes else action in _SQLITE_READS
        if not allowed:
            denied.append(action)
        return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY

    denied: list[int] = []
    driver: Any = connection.connection.driver_connection
    deadline = time.monotonic() + timeout
    driver.execute("PRAGMA foreign_keys = ON")
    driver.execute("BEGIN")
    # Opening an R*Tree prepares writes to its own tables, which the authorizer would refuse.
    for (name,) in driver.execute(_SQLITE_RTREES).fetchall():
        with suppress(sqlite3.Error):
            driver.execute("SELECT 1 FROM `{}` LIMIT 0".format(name.replace("`", "``")))
    driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
    driver.set_authorizer(authorize)
    driver.set_progress_handler(lambda: time.monotonic() > deadline, 1_000)
    try:
        _require_quoted_columns(driver, statement)
        yield
    except DBAPIError as error:
        if denied:
            raise ToolException(_refusal(allow_writes)) from None
        if getattr(error.orig, "sqlite_errorcode", None) != sqlite3.SQLITE_INTERRUPT:
            raise
        # sqlite3 swallows a Ctrl-C that lands in the progress handler, and just stops the query.
        raise _too_slow(timeout) if time.monotonic() > deadline else KeyboardInterrupt from None
    finally:
        driver.set_authorizer(None)
        driver.set_progress_handler(None, 0)


def _require_quoted_columns(driver: sqlite3.Connection, statement: str) -> None:
    """SQLite reads an unknown "name" as text, so that sum("qty") is 0, but never a `name`.

    So it compiles a copy with backticks, which is not run. The statement runs as it was written.
    """

    def with_backticks(found: re.Match[str]) -> str:
        if found["name"] is None:
            return found[0]
        return " `" + found["name"].replace('""', '"').replace("`", "``") + "` "

    # A view's query is compiled only when the view is used.
    query = _SQLITE_VIEW.sub("", statement)
    if (copy := _SQLITE_QUOTED.sub(with_backticks, query)) == query:
        return
    try:
        driver.execute(f"EXPLAIN {copy}").close()
    except sqlite3.Error as error:
        # Any other fault is the statement's own to report. A column that is named after an
        # expression with quotes in it has another name in the copy.
        if re.fullmatch(r'.*no such column: [^"]*', str(error)):
            raise ToolException(
                f"The database says: {error}. Double quotes are for the names of columns and "
                "tables. Put text in single quotes."
            ) from None


@contextmanager
def guard_mysql(
    connection: Connection, statement: str, allow_writes: bool, rows: int, timeout: float
) -> Iterator[None]:
    """A read-only session stops changes to tables. The server's parser stops the rest."""
    from sqlalchemy.exc import DBAPIError

    # No setting of a session turns this function off. A server may ignore accents in its name.
    plain = unicodedata.normalize("NFKD", statement.upper()).encode("ascii", "ignore")
    if re.search(rb"(?<![A-Z_])LOAD_FILE\b", plain):
        raise ToolException("LOAD_FILE is not allowed: it reads the server's files.")
    if getattr(connection.dialect, "is_mariadb", False):
        connection.exec_driver_sql("SET SESSION max_statement_time = %s", (timeout,))
    else:
        connection.exec_driver_sql("SET SESSION max_execution_time = %s", (int(timeout * 1000),))
    if not allow_writes:
        connection.exec_driver_sql("SET SESSION TRANSACTION READ ONLY")
    try:
        if not (allow_writes and _MYSQL_WRITE.match(statement)):
            connection.exec_driver_sql("SET SESSION sql_select_limit = %s", (rows,))
            if not _MYSQL_LOOK.fullmatch(statement):
                _require_plain_query(connection, statement, allow_writes)
        yield
    except DBAPIError as error:
        if _code(error) in _MYSQL_TIMED_OUT:
            raise _too_slow(timeout) from None
        raise


def _require_plain_query(connection: Connection, statement: str, allow_writes: bool) -> None:
    """Have the server parse the statement as a subquery, without running it.

    INTO OUTFILE, SET GLOBAL and a second statement are all syntax errors there. Text that closes
    our bracket to get out is then a syntax error when it runs alone.
    """
    from sqlalchemy.exc import DBAPIError

    try:
        connection.exec_driver_sql("PREPARE probe FROM %s", (f"SELECT EXISTS (\n{statement}\n)",))
    except DBAPIError as error:
        if _code(error) != _MYSQL_SYNTAX_ERROR:
            raise
        raise ToolException(f"{_refusal(allow_writes)} The database says: {error.orig}") from None


def _code(error: Any) -> Any:
    return next(iter(error.orig.args), None)
