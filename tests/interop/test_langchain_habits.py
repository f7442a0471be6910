"""What people who learnt on LangChain write."""

import importlib
from typing import Annotated

import pytest
from langchain_core import tools as theirs
from langchain_core.callbacks import CallbackManagerForToolRun
from langchain_core.runnables import RunnableConfig
from langgraph import prebuilt
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from tests.core.helpers import call, scripted
from toolkit import AIMessage, BaseTool, InMemoryStore, ScriptedModel, ToolNode, load_tools, tool


@pytest.mark.parametrize(
    "hint",
    [
        Annotated[str, theirs.InjectedToolArg],
        Annotated[str, theirs.InjectedToolArg()] | None,
        Annotated[str, theirs.InjectedToolCallId],
        Annotated[dict, prebuilt.InjectedState("user")],
        prebuilt.ToolRuntime[dict, dict],
        RunnableConfig,
    ],
)
def test_what_langchain_hides_is_never_shown_to_a_model(hint):
    def loans(member: hint = None): ...

    with pytest.raises(TypeError, match=r"'member'.*toolkit\.ToolRuntime"):
        tool(loans)


def test_a_run_manager_is_hidden_and_cannot_be_sent():
    class Loud(BaseTool):
        name = "loud"

        def _run(self, text: str, run_manager: CallbackManagerForToolRun | None = None):
            return text.upper()

    assert (list(Loud().args), Loud().invoke("a")) == (["text"], "A")
    with pytest.raises(ValueError, match="no such parameter"):
        Loud().invoke({"text": "a", "run_manager": 1})


def test_their_tool_gets_all_that_it_asks_to_have_injected():
    @theirs.tool(response_format="content_and_artifact")
    def look(
        word: str,
        member: Annotated[str, theirs.InjectedToolArg],
        call_id: Annotated[str, theirs.InjectedToolCallId],
        said: Annotated[list, prebuilt.InjectedState("messages")],
        memory: Annotated[object, prebuilt.InjectedStore],
        config: RunnableConfig,
    ):
        """Look."""
        return word, [member, call_id, said[0].content, memory, config["configurable"]["x"]]

    store = InMemoryStore()
    agent = scripted([look], call("look", word="hi"), "Done.", store=store)
    result = agent.invoke("Go.", {"configurable": {"x": 1}}, context={"member": "m1"}).messages[2]
    assert (result.content, result.artifact) == ("hi", ["m1", "call_1", "Go.", store, 1])
    assert list(load_tools([look])[0].args) == ["word"]


def test_the_classic_tool_takes_one_text():
    [loud] = load_tools([theirs.Tool("loud", str.upper, "Shout.")])
    assert (len(loud.args), loud.invoke("a")) == (1, "A")


def test_their_command_changes_the_state():
    @tool
    def rename(name: str):
        return Command(update={"user": name})

    assert scripted([rename], call("rename", name="Bo"), "Done.").invoke("Go.")["user"] == "Bo"


def test_their_own_state_works_and_a_tool_that_was_not_offered_still_cannot_run():
    ran = []
    shown, hidden = (tool(lambda name=name: ran.append(name), name=name) for name in "ab")
    script = [[call("a"), call("b"), {"name": "a", "args": "{"}], "Done."]
    model = ScriptedModel(script).bind_tools([shown])
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([shown, hidden]))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", prebuilt.tools_condition)
    graph.add_edge("tools", "model")
    messages = graph.compile().invoke({"messages": ["Go."]})["messages"]
    assert [each.status for each in messages[2:5]] == ["success", "error", "error"]
    assert (ran, messages[-1].content) == (["a"], "Done.")


def test_additional_kwargs_has_the_calls():
    [made] = AIMessage(tool_calls=[{**call("a", x="北"), "id": "1"}]).additional_kwargs[
        "tool_calls"
    ]
    assert made["function"] == {"name": "a", "arguments": '{"x": "北"}'}
    assert AIMessage("Hi.").additional_kwargs == {}


@pytest.mark.parametrize(
    ("module", "old", "new"),
    [
        ("toolkit", "create_react_agent", "create_agent"),
        ("toolkit", "ChatOpenAI", "chat_model"),
        ("toolkit.builtin", "TavilySearchResults", "tavily_tool"),
    ],
)
def test_an_old_name_s_error_gives_the_new_one(module, old, new):
    with pytest.raises(ImportError, match=f"Use .*{new}"):
        exec(f"from {module} import {old}")
    assert not hasattr(importlib.import_module(module), "nothing")


@pytest.mark.parametrize("old", ["with_config", "copy"])
def test_an_old_method_s_error_gives_the_new_one(old):
    with pytest.raises(AttributeError, match=r"Use tool\.replace"):
        getattr(tool(lambda: 1, name="t"), old)
