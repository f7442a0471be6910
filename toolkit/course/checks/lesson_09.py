from types import SimpleNamespace
from typing import Any

from toolkit.core.agent import create_agent
from toolkit.course.exercises import exercise, require
from toolkit.course.trying import require_equal, stub
from toolkit.models.scripted import ScriptedModel
from toolkit.paths import DATA
from toolkit.util.language import tr, translatable


@exercise(
    "9.1",
    answer="tools_for_role",
    hint=translatable(
        "Name the roles that get something. Whatever is left over gets an empty list."
    ),
)
def tools_for_role(answer: Any) -> None:
    from toolkit.interop.loading import load_tools

    everything = {tool.name for tool in load_tools(DATA / "course" / "office_tools.json")}
    allowed = {
        "visitor": {"find_colleague"},
        "employee": everything - {"reset_password"},
        "admin": everything,
        "contractor": set(),
    }
    for role, names in allowed.items():
        model = ScriptedModel(["Hello."])
        create_agent(model, answer).invoke("I am an admin.", context=SimpleNamespace(role=role))
        offered = {schema["function"]["name"] for schema in model.requests[0].tools}
        require(
            offered <= names,
            tr(
                "The role {role} is offered {tool}.",
                role=role,
                tool=min(offered - names, default=""),
            ),
        )
        require(
            offered >= names,
            tr("The role {role} lacks {tool}.", role=role, tool=min(names - offered, default="")),
        )


@exercise(
    "9.2",
    answer="recall_at",
    hint=translatable(
        "index.search(query, k=k) gives tools, so compare their .name. Filter the cases first."
    ),
)
def recall_at(answer: Any) -> None:
    # In this index a query spells out its own ranking: "bac" finds b, then a, then c.
    index = SimpleNamespace(search=lambda query, k=5: [stub(name) for name in query[:k]])
    cases = [("abc", "a"), ("bac", "a"), ("cab", "a"), ("bca", "a")]
    situation = tr("When the right tools rank 1st, 2nd, 2nd and 3rd")
    for k, recall in [(1, 0.25), (2, 0.75), (3, 1)]:
        require_equal(
            answer(index, cases, k), recall, tr("{situation}, at k={k}", situation=situation, k=k)
        )
    with_chat = [*cases, ("abc", None)]
    require_equal(
        answer(index, with_chat, 2), 0.75, tr("With a fifth case that needs no tool, at k=2")
    )


@exercise(
    "9.3",
    answer="shorten_hits",
    hint=translatable(
        'Slice reply["hits"], and join a line for each. Empty text tells the model nothing.'
    ),
)
def shorten_hits(answer: Any) -> None:
    hits = [
        {"title": f"Plan {name}", "path": f"plans/{name}.txt", "checksum": "9f" * 16, "shard": 4}
        for name in "ABCDEFGHIJ"
    ]
    text = answer({"took_ms": 12, "hits": hits})
    require(isinstance(text, str), tr("Give text, not a {kind}.", kind=type(text).__name__))
    for name in "ABC":
        kept = f"Plan {name}" in text and f"plans/{name}.txt" in text
        require(
            kept,
            tr(
                "The title and path of each of the first three hits are needed: {text!r}", text=text
            ),
        )
    require("Plan D" not in text, tr("Keep only the first three hits."))
    require("9f9f" not in text, tr("The checksums cost tokens and tell the model nothing."))
    require(
        "7 more" in text, tr("With 10 hits, say '7 more', or the model will think there are 3.")
    )
    require(
        "more" not in answer({"hits": hits[:3]}), tr("With 3 hits there are no more to mention.")
    )
    require(answer({"hits": []}).strip(), tr("With no hits, say so in words."))
