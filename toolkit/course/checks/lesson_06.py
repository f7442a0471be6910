from types import SimpleNamespace
from typing import Any

from toolkit.core.agent import create_agent
from toolkit.core.support.stores import InMemoryStore
from toolkit.course.exercises import exercise, require
from toolkit.course.trying import called, described_tool, require_equal
from toolkit.models.scripted import ScriptedModel
from toolkit.util.language import tr, translatable


@exercise(
    "6.1",
    answer="my_loans",
    hint=translatable(
        "The only parameter is the runtime. dict.get gives a default for an unknown reader."
    ),
)
def my_loans(answer: Any) -> None:
    tool = described_tool(answer)
    for user, books in [("u1", ["Middlemarch", "Cosmos"]), ("u2", ["Dune"]), ("u9", [])]:
        message = called(tool, {}, context=SimpleNamespace(user_id=user))
        require_equal(message.artifact, books, tr("The loans of {user}", user=user))


@exercise(
    "6.2",
    answer="add_to_basket",
    hint=translatable(
        'Read runtime.state.get("basket", []), build a new list, and return it in a Command.'
    ),
)
def add_to_basket(answer: Any) -> None:
    tool = described_tool(answer, "item")
    calls = [{"name": tool.name, "args": {"item": item}} for item in ("tea", "rice")]
    agent = create_agent(ScriptedModel([*calls, "Done."], loop=True), [tool])
    run = agent.invoke("Tea, then rice.")
    first = run.messages[2]
    require(
        not first.content.startswith("Error"),
        tr("With no basket yet: {content}", content=first.content),
    )
    require_equal(run.get("basket"), ["tea", "rice"], tr("The basket after two calls"))
    earlier = ["salt"]
    run = agent.invoke({"messages": ["Tea, then rice."], "basket": earlier})
    require_equal(run.get("basket"), ["salt", "tea", "rice"], tr("A basket that began with salt"))
    require(earlier == ["salt"], tr("The caller's own list was changed. Build a new one."))


@exercise(
    "6.3",
    answer="nickname_tools",
    hint=translatable(
        "Put the user's id in the namespace. store.get gives None, or an item with a .value."
    ),
)
def nickname_tools(answer: Any) -> None:
    require(
        isinstance(answer, list | tuple) and len(answer) == 2, tr("Give a list of the two tools.")
    )
    save, load = described_tool(answer[0], "nickname"), described_tool(answer[1])
    store = InMemoryStore()

    def nickname(user: str, store: InMemoryStore) -> str:
        return called(load, {}, context=SimpleNamespace(user_id=user), store=store).content

    for user, name in [("u1", "Fox"), ("u2", "Owl")]:
        saved = called(save, {"nickname": name}, context=SimpleNamespace(user_id=user), store=store)
        require(
            saved.status == "success",
            tr("Saving a nickname failed: {content}", content=saved.content),
        )
    require_equal(
        nickname("u1", store), "Fox", tr("After u1 saved Fox and u2 saved Owl, u1's name")
    )
    require_equal(nickname("u3", store), "unknown", tr("A user who saved nothing"))
    require_equal(nickname("u1", InMemoryStore()), "unknown", tr("With a new, empty store"))
