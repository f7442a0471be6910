import re
import sqlite3
from contextlib import closing
from types import SimpleNamespace
from typing import Any

from toolkit.core.runtime import ToolRuntime
from toolkit.core.support.stores import InMemoryStore
from toolkit.core.tools import StructuredTool
from toolkit.course.exercises import exercise, require
from toolkit.course.scoring import require_descriptions, require_own_words, require_score
from toolkit.course.trying import (
    attempted,
    described_tool,
    require_equal,
    stub,
)
from toolkit.models.scripted import ScriptedModel
from toolkit.paths import DATA
from toolkit.util.language import tr, translatable

# What the lesson itself writes, which is therefore no answer to 11.3.
IN_THE_LESSON = (
    "Add stock when a delivery of a product has arrived.",
    "Save a note about the user, when they tell you something to keep in mind.",
    "Get the saved notes, when the user asks what you know about them.",
)


@exercise(
    "11.1",
    answer="make_sell_tool",
    hint=translatable(
        "Start from restock. One UPDATE can both test and change the stock: add AND "
        "stock >= ? to it, and look at rowcount."
    ),
)
def make_sell_tool(answer: Any) -> None:
    sales = [
        ("clerk", "pen", 3, "success", 7),
        ("guest", "pen", 1, "error", 7),
        ("clerk", "pen", -5, "error", 7),
        ("clerk", "pen", 8, "error", 7),
        ("clerk", "piano", 1, "error", 7),
        ("clerk", "x' OR '1'='1", 1, "error", 7),
        ("manager", "pen", 7, "success", 0),
    ]
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(
            "CREATE TABLE products (name, stock); INSERT INTO products VALUES ('pen', 10)"
        )
        tool = described_tool(answer(connection), "product", "quantity")
        for role, product, quantity, status, left in sales:
            context = SimpleNamespace(user_id="u1", role=role)
            message = attempted(tool, {"product": product, "quantity": quantity}, context=context)
            situation = tr(
                "A {role} sells {quantity} of {product!r} and is told {content!r}",
                role=role,
                quantity=quantity,
                product=product,
                content=message.content,
            )
            require_equal(
                message.status, status, tr("{situation}. The status", situation=situation)
            )
            require(status == "error" or not connection.in_transaction, tr("Commit the sale."))
            stock = connection.execute("SELECT stock FROM products").fetchone()[0]
            require_equal(stock, left, tr("{situation}. The pens left", situation=situation))


@exercise(
    "11.2",
    answer="make_assistant",
    hint=translatable(
        "Define a function of (state, runtime) inside make_assistant, and give it to "
        "create_agent as the tools, along with store and max_steps."
    ),
)
def make_assistant(answer: Any) -> None:
    store, ran = InMemoryStore(), []

    def look(runtime: ToolRuntime) -> None:
        ran.append("look" if runtime.store is store else "look, without the store")

    reading, writing = [stub("look", look)], [stub("change", lambda: ran.append("change"))]
    script = [{"name": "look"}, {"name": "change"}, "Done."]
    agent = answer(ScriptedModel(script, loop=True), reading, writing, store)
    # The manager goes first, to catch a list of tools that stays extended afterwards.
    for role, allowed in [("manager", ["look", "change"]), ("clerk", ["look"]), ("new", ["look"])]:
        ran.clear()
        agent.invoke("I am the manager.", context=SimpleNamespace(user_id="u1", role=role))
        require_equal(
            ran,
            allowed,
            tr("What ran for the role {role!r}, when the model called both", role=role),
        )
    endless = ScriptedModel([{"name": "look"}], loop=True)
    context = SimpleNamespace(user_id="u1", role="clerk")
    answer(endless, reading, writing, store).invoke("Go.", context=context)
    require_equal(len(endless.requests), 5, tr("Requests to a model that never stops calling"))


def _definition(name: str, description: str, **kinds: str) -> StructuredTool:
    properties = {parameter: {"type": kind} for parameter, kind in kinds.items()}
    schema = {"type": "object", "properties": properties, "required": list(kinds)}
    return StructuredTool(None, name, description, args_schema=schema)


@exercise(
    "11.3",
    answer="shop_descriptions",
    hint=translatable(
        "Look at which two tools the lesson's confusion table mixes up, and say what "
        "sets them apart: reading or changing, the shop or the user. Keep the list of "
        "tables."
    ),
)
def shop_descriptions(answer: Any) -> str:
    from toolkit.builtin.sql import sql_tool
    from toolkit.experiments.cases import load_cases

    require_descriptions(answer, "sql_query", "restock", "remember", "recall")
    shown = [*IN_THE_LESSON, *load_cases(DATA / "course" / "shop.csv")["query"]]
    tools = [
        sql := sql_tool(),
        _definition("restock", "Updates a row.", product="string", quantity="integer"),
        _definition("remember", "Writes to the store.", fact="string"),
        _definition("recall", "Reads from the store."),
    ]
    require_own_words("sql_query", answer["sql_query"], shown, len(sql.description) + 400)
    for name in re.findall(r"(\w+)(?=\(id | INTEGER| TEXT| REAL| DATE)", sql.description):
        require(
            re.search(rf"(?<![A-Za-z_]){name}(?![A-Za-z_])", answer["sql_query"]),
            tr(
                "The description of sql_query has lost {name}. The model would still choose "
                "the tool, but could not write its SQL. Start from sql_query.description, and "
                "add to it.",
                name=name,
            ),
        )
    for tool in tools[1:]:
        require_own_words(tool.name, answer[tool.name], shown)
    return require_score(tools, answer, "shop.csv", needed=22)
