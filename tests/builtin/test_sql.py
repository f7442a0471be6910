import csv
import json
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import PureWindowsPath
from types import SimpleNamespace
from uuid import uuid4

import pymysql
import pytest
from pydantic import SecretStr

from toolkit import ScriptedModel, ToolException, ToolkitError, create_agent
from toolkit.builtin import sample_database, sql_tool
from toolkit.builtin.sql import _sqlite_uri

PASSWORD = "only-in-tests-91"
SETUP = [
    "CREATE TABLE items (id INTEGER PRIMARY KEY, name VARCHAR(900), price DECIMAL(6, 2))",
    "INSERT INTO items VALUES (1, 'pen', 1.25), (2, '毛笔, \"大\"', NULL), (3, 'pencil', 0.75)",
]
ENDLESS = "SELECT COUNT(*) FROM " + ", ".join(f"items t{number}" for number in range(25))


@pytest.fixture
def sqlite(tmp_path):
    path = tmp_path / "my #1 数据?.db" if sys.platform != "win32" else tmp_path / "my #1 数据.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript(";".join(SETUP))
        yield SimpleNamespace(url=path, ask=lambda sql: connection.execute(sql).fetchall())


@pytest.fixture
def mariadb(mariadb_port):
    """An account with every right, so that only the tool stands between a model and harm."""
    name = f"d{uuid4().hex[:12]}"
    address = {"host": "127.0.0.1", "port": mariadb_port, "user": "root", "autocommit": True}
    with pymysql.connect(**address) as connection, connection.cursor() as cursor:

        def ask(sql):
            cursor.execute(sql)
            return list(cursor.fetchall())

        ask(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        ask(f"GRANT ALL ON *.* TO {name}@localhost IDENTIFIED BY '{PASSWORD}'")
        for statement in [f"USE {name}", *SETUP]:
            ask(statement)
        yield SimpleNamespace(
            url=f"mysql://{name}:{PASSWORD}@127.0.0.1:{mariadb_port}/{name}", ask=ask
        )


@pytest.fixture(params=["sqlite", "mariadb"])
def database(request):
    return request.getfixturevalue(request.param)


def test_reads(database):
    query = sql_tool(database.url)
    assert ", name VARCHAR(900), price DECIMAL(6, 2))" in query.description
    assert query("SELECT * FROM items WHERE id < 3;") == (
        'id,name,price\n1,pen,1.25\n2,"毛笔, ""大""",NULL'
    )
    assert query("WITH a AS (SELECT id FROM items) SELECT MAX(id) AS m FROM a") == "m\n3"
    assert query(
        "/* x */ select id, id from items where name like '%pen%' order by 1 desc -- y"
    ) == ("id,id\n3,3\n1,1")
    assert query("SELECT 'a;b :c into outfile' AS t UNION SELECT 'x'").count("\n") == 2
    assert query("SELECT id FROM items WHERE id = 9") == "id\n(no rows)"
    assert query("```sql\nSELECT 1 AS one; -- done\n```") == "one\n1"


def test_nothing_changes_by_default(database):
    query = sql_tool(database.url)
    for statement in [
        "DELETE FROM items",
        "WITH a AS (SELECT 1) DELETE FROM items",
        "DELETE FROM items RETURNING id",
        "SELECT 1; DROP TABLE items",
        "CREATE TEMPORARY TABLE t (a INT)",
        "UPDATE sqlite_master SET name = 'x'",
        "PRAGMA writable_schema = ON",
        "SET GLOBAL max_connections = 77",
        "SET STATEMENT tx_read_only = 0 FOR DROP TABLE items",
        "BEGIN NOT ATOMIC DROP TABLE items; END",
        "-- only a comment",
        " ; ",
    ]:
        with pytest.raises(ToolException):
            query(statement)
    assert database.ask("SELECT COUNT(*) FROM items") == [(3,)]


@pytest.mark.parametrize("allow_writes", [False, True])
def test_files_are_out_of_reach(database, tmp_path, allow_writes):
    query, target = sql_tool(database.url, allow_writes=allow_writes), tmp_path / "out"
    (note := tmp_path / "note").write_text("private", encoding="utf-8")
    for statement in [
        f"ATTACH '{target}' AS other",
        f"VACUUM INTO '{target}'",
        f"SELECT * FROM items INTO OUTFILE '{target}'",
        f"SELECT * INTO OUTFILE '{target}' FROM items",
        f"(SELECT 1) INTO DUMPFILE '{target}'",
        f"SELECT 1 /*! INTO OUTFILE '{target}' */",
        f"SELECT 1) INTO OUTFILE '{target}' FROM (SELECT 1) a WHERE (1",
        f"INSERT INTO items (id) SELECT 9 INTO OUTFILE '{target}'",
        f"INSERT INTO items (id) VALUES (9); SELECT 1 INTO OUTFILE '{target}'",
        f"SELECT /*!50000LOAD_FILE*/('{note}')",
        f"SELECT `load_file`('{note}')",
        f"SELECT lóad_fïle('{note}')",
        f"SELECT load_fıle('{note}')",
        f"--\nSELECT 1 INTO OUTFILE '{target}' /*\ninsert */",
        f"LOAD DATA INFILE '{note}' INTO TABLE items",
    ]:
        with suppress(ToolException):
            # To SQLite, /*! ... */ is a plain comment.
            assert "private" not in query(statement).replace(str(note), "")
        assert not target.exists(), statement
    assert database.ask("SELECT COUNT(*) FROM items") == [(3,)]


def test_a_stored_function_cannot_write(mariadb):
    mariadb.ask("CREATE FUNCTION wipe() RETURNS INT BEGIN DELETE FROM items; RETURN 1; END")
    with pytest.raises(ToolException, match="READ ONLY"):
        sql_tool(mariadb.url)("SELECT wipe()")
    assert mariadb.ask("SELECT COUNT(*) FROM items") == [(3,)]


def test_looking_at_the_schema(sqlite, mariadb):
    assert "price" in sql_tool(mariadb.url)("DESCRIBE items")
    assert sql_tool(mariadb.url)("show tables").endswith("\nitems")
    assert "price" in sql_tool(sqlite.url)("PRAGMA table_info(items)")
    assert sql_tool(sqlite.url)("SELECT value FROM json_each('[7]')") == "value\n7"


@pytest.mark.parametrize("module", ["fts4", "fts5"])
def test_full_text_search(sqlite, module):
    sqlite.ask(f"CREATE VIRTUAL TABLE notes USING {module}(body)")
    sqlite.ask("INSERT INTO notes VALUES ('blue ink')")
    assert (
        sql_tool(sqlite.url)("SELECT body FROM notes WHERE notes MATCH 'ink'") == "body\nblue ink"
    )


def test_writes_are_whole_or_nothing(database):
    query = sql_tool(database.url, allow_writes=True, max_rows=1)
    assert query("-- double\nUPDATE items SET id = id + 10") == "Done. Rows changed: 3."
    verb = "INSERT" if isinstance(database.url, str) else "INSERT OR FAIL"
    with pytest.raises(ToolException, match=r"UNIQUE|Duplicate"):
        query(f"{verb} INTO items (id) VALUES (4), (11)")
    query("CREATE TABLE copy AS SELECT id FROM items")
    assert query("INSERT INTO copy VALUES (14), (15), (16) RETURNING id").startswith(
        "id\n14\n(only"
    )
    assert database.ask("SELECT COUNT(*) FROM items") == [(3,)]
    assert database.ask("SELECT COUNT(*) FROM copy") == [(6,)]


@pytest.mark.parametrize("ending", ["", " LIMIT 5000"])
def test_an_endless_result_gives_its_first_rows(database, ending):
    lines = sql_tool(database.url, max_rows=2)(ENDLESS.replace("COUNT(*)", "1 AS a") + ending)
    assert lines.startswith("a\n1\n1\n(only the first 2 rows")


def test_time_limit(database):
    with pytest.raises(ToolException, match=r"stopped after 0\.2 s"):
        sql_tool(database.url, timeout=0.2)(ENDLESS)


def test_large_values(sqlite):
    query = sql_tool(sqlite.url)
    assert query("SELECT zeroblob(5000) AS b, x'ff' AS c") == 'b,c\n"(5,000 bytes)",0xff'
    assert "(2,000 characters in all)" in query("SELECT hex(zeroblob(1000))")
    with pytest.raises(ToolException, match="too big"):
        query("SELECT zeroblob(900000000)")


def test_the_password_never_reaches_the_model(mariadb):
    query = sql_tool(SecretStr(mariadb.url))
    mariadb.ask(f"DROP USER {mariadb.url.rpartition('/')[2]}@localhost")
    model = ScriptedModel([{"name": "sql_query", "args": {"query": "SELECT 1"}}, "Sorry."])
    run = create_agent(model, [query]).invoke("Hi")
    assert "Access denied" in run.messages[2].content
    assert (
        PASSWORD
        not in json.dumps(query.schema) + run.messages[2].content + run.messages[2].traceback
    )


def test_the_sample_serves_parallel_calls_and_each_copy_is_private():
    sql_tool(allow_writes=True)("DELETE FROM sales")
    query = sql_tool()
    counts = query.batch([f"SELECT COUNT(*) AS n FROM {x}" for x in ("products", "shops", "sales")])
    assert counts == ["n\n12", "n\n4", "n\n30"]
    assert "shop_id INTEGER REFERENCES shops(id)" in query.description


def test_the_sample_never_replaces_a_file(tmp_path):
    path = sample_database(tmp_path / "shop.db")
    assert "Nairobi" in sql_tool(f"sqlite:///{path}")("SELECT city FROM shops")
    with pytest.raises(ToolkitError, match="exists already"):
        sample_database(path)


def test_odd_and_many_tables(sqlite):
    sqlite.ask('CREATE TABLE "order lines" (a, "数量" INT)')
    sqlite.ask("CREATE VIEW broken AS SELECT * FROM gone")
    description = sql_tool(sqlite.url).description
    assert '"order lines"(a, "数量" INTEGER)' in description
    assert "\nbroken\n" in description
    sqlite.ask("BEGIN")
    for number in range(400):
        sqlite.ask(f"CREATE TABLE table_{number} (first_column TEXT, second_column TEXT)")
    sqlite.ask("COMMIT")
    description = sql_tool(sqlite.url).description
    assert len(description) < 6_500
    assert "table_399" in description
    assert "403 tables in all" in description


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("missing.db", "no SQLite file"),
        ("sqlite://", "no SQLite file"),
        (__file__, "not a database"),
        ("postgresql://127.0.0.1/x", "not postgresql"),
        ("mysql://user:hunter@two@127.0.0.1/x", "%40"),
        ("mysql://user:hunter/x", "cannot be read"),
        ("user:hunter@127.0.0.1/x", "cannot be read"),
        ("mysql://user@127.0.0.1", "names no database"),
    ],
)
def test_bad_addresses(url, cause):
    with pytest.raises(ToolkitError, match=cause) as caught:
        sql_tool(url)
    assert "hunter" not in str(caught.value)


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    with pytest.raises(ImportError, match="pip install sqlalchemy pymysql"):
        sql_tool()


@pytest.mark.parametrize(
    "query",
    [
        'SELECT avg("cost") FROM items',
        """SELECT name -- it's\nFROM items /* " */ ORDER BY"cost\"""",
        'UPDATE items SET price = 0 WHERE "cost" > 1',
        'CREATE VIEW costs AS SELECT "cost" FROM items',
    ],
)
def test_a_misnamed_quoted_column_is_an_error(sqlite, query):
    with pytest.raises(ToolException, match=r"no such column: cost.*single quotes"):
        sql_tool(sqlite.url, allow_writes=True).invoke(query)


@pytest.mark.parametrize(
    "query",
    [
        """SELECT max("price"), '"cost"', 1 AS "a""b`c", [id] FROM "items" -- "cost\"""",
        'SELECT "max(""id"")" FROM (SELECT max("id") FROM items)',
        'SELECT "id" AS "n" FROM items WHERE "n" = 1 ORDER BY "n"',
    ],
)
def test_quoted_names_give_what_sqlite_gives(sqlite, query):
    with closing(sqlite3.connect(sqlite.url)) as connection:
        cursor = connection.execute(query)
        rows = [[column[0] for column in cursor.description], list(map(str, cursor.fetchone()))]
    assert list(csv.reader(sql_tool(sqlite.url).invoke(query).splitlines())) == rows


def test_an_rtree_can_be_read_and_not_written(tmp_path):
    with closing(sqlite3.connect(tmp_path / "map.db")) as connection:
        connection.executescript(
            "CREATE VIRTUAL TABLE zones USING rtree(id, low, high);"
            "INSERT INTO zones VALUES (7, 0, 2)"
        )
    query = sql_tool(tmp_path / "map.db")
    assert query.invoke("SELECT id FROM zones WHERE low < 1").split() == ["id", "7"]
    with pytest.raises(ToolException, match="read-only"):
        query.invoke("DELETE FROM zones")


def test_a_windows_network_path_has_no_host_in_its_uri():
    assert _sqlite_uri(PureWindowsPath(r"\\box\share\a b.db")) == "file:////box/share/a%20b.db"
    assert _sqlite_uri(PureWindowsPath(r"C:\a.db")) == "file:///C:/a.db"
