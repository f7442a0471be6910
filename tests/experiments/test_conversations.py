"""Cases with earlier messages, and with calls in order."""

import json
from itertools import permutations

import pandas as pd
import pytest
from hypothesis import given, strategies as st

from tests.experiments.fakes import TOOLS, Chooser
from tests.models.dialects import SPECS, DialectServer, Raw
from toolkit import (
    AIMessage,
    Comparison,
    HumanMessage,
    ScriptedModel,
    case_set,
    chat_model,
    compare,
    estimate,
    evaluate,
    load_cases,
)
from toolkit.experiments import ExperimentError

TALK = [{"role": "user", "content": "北京 hi"}, {"role": "assistant", "content": "Which\ncity?"}]
CALL = {"function": {"name": "weather", "arguments": '{"city": "Rome"}'}}
USED = [
    {"role": "user", "content": "Rome?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "content": "Sunny"},
]


def call(name, **arguments):
    return {"name": name, "args": arguments}


def trial(expected, script, **columns):
    model = ScriptedModel(script)
    result = evaluate(TOOLS, [{"query": "q", "expected": expected, **columns}], model=model)
    return result.trials.iloc[0], model.requests


@pytest.mark.parametrize("column", ["history", "Chat History", "messages", "对话历史"])
@pytest.mark.parametrize(
    "history",
    [
        json.dumps(TALK),
        json.dumps([list(each.values()) for each in TALK]),
        "User: 北京 hi\nAssistant: Which\ncity?",
        "用户：北京 hi\r\n\r\n助手：Which\r\ncity?\r\n",
    ],
)
def test_a_history_is_read_as_people_write_it(tmp_path, column, history):
    records = [{"query": "a", "tool": "x", column: each} for each in (history, None, "[]", "无")]
    pd.DataFrame(records).to_csv(tmp_path / "cases.csv", index=False)
    cases = load_cases(tmp_path / "cases.csv")
    assert list(cases["history"]) == list(load_cases(cases)["history"]) == [TALK, *[None] * 3]


@pytest.mark.parametrize(
    ("history", "cause"),
    [
        ("Hello there", "does not say who wrote"),
        (["Hi", "Hello"], "does not say who wrote"),
        ("[{'role': 'user'}]", "not valid JSON"),
        ([{"role": "robot", "content": ""}], "is not a message"),
        (USED[:2], "has no result"),
        (USED[2:], "answers no call"),
        ([{"role": "assistant", "tool_calls": [5]}], "cannot be read"),
        ([("user", " q ")], "ends with the query"),
    ],
)
def test_a_history_that_cannot_be_sent_is_refused_with_its_row(history, cause):
    with pytest.raises(ExperimentError, match=f"[Cc]ase 1.*{cause}|row 1.*{cause}"):
        load_cases([{"query": "q", "expected": None, "history": history}])


def test_a_count_of_turns_is_the_user_s_own_column():
    assert list(load_cases([{"query": "q", "tool": None, "turns": "3"}])["turns"]) == ["3"]


def test_the_model_gets_the_history_with_one_system_message_and_the_new_names():
    model = ScriptedModel("Hi.", loop=True)
    cases = [{"query": "q", "expected": None, "history": [("system", "Be kind."), *USED]}]
    renamed = {"new": {"weather": {"name": "sky"}}}
    compare(TOOLS, renamed, cases, model=model, system_prompt="Be brief.")
    system, _, reply, result, query = model.requests[0].messages
    assert (system.content, query) == ("Be brief.\n\nBe kind.", HumanMessage("q"))
    assert reply.tool_calls == [{**call("sky", city="Rome"), "id": result.tool_call_id}]
    assert (result.name, result.content) == ("sky", "Sunny")


def test_one_query_after_two_histories_is_two_cases_and_two_requests():
    histories = [[AIMessage(text)] for text in ("a", "b", "a")]
    cases = [{"query": "weather", "expected": "weather", "history": each} for each in histories]
    with DialectServer() as server:
        result = evaluate(TOOLS, cases, model=chat_model("m", server.url), orders=1)
    assert len(result.cases) == len(server.requests) == 2


def test_why_is_asked_with_the_history_that_was_scored():
    model = Chooser()
    cases = [{"query": "sky", "expected": "weather", "history": USED}]
    result = compare(TOOLS, {"new": {"weather": {"name": "sky"}}}, cases, model=model)
    result.probabilities(0, refresh=True)
    scored, explained = (batch[0].messages for batch in model.batches)
    assert scored == explained and len(scored) == 4


A, B, C = call("search", query="x"), call("weather", city="Rome"), call("clock", city="Rome")


@pytest.mark.parametrize(
    ("script", "outcome", "called"),
    [
        ([A, B], "right", "search -> weather"),
        ([[A, B]], "right", "search + weather"),
        ([B, A], "wrong order", "weather -> search"),
        ([[B, A]], "wrong order", "weather + search"),
        ([A, "Done."], "no call", "search"),
        (["No."], "no call", None),
        ([C], "wrong tool", "clock"),
        ([A, A], "wrong tool", "search -> search"),
        ([A, [B, C]], "needless call", "search -> weather + clock"),
        ([call("made_up")], "invented tool", "made_up"),
        ([A, {"name": "weather", "args": "{"}], "unreadable", "search -> weather"),
    ],
)
def test_calls_in_order(script, outcome, called):
    row, requests = trial("search -> weather", script)
    assert (row["outcome"], row["called"], len(requests)) == (outcome, called, len(script))


@given(st.permutations([A, B, C]), st.sampled_from([[3], [1, 2], [2, 1], [1, 1, 1]]))
def test_only_the_order_of_the_steps_counts_however_the_replies_are_split(calls, sizes):
    rest = iter(calls)
    script = [[next(rest) for _ in range(size)] for size in sizes]
    row, _ = trial("search + weather → clock", script)
    assert row["expected"] == "search + weather -> clock"
    assert row["outcome"] == ("right" if calls[-1] == C else "wrong order")


def test_two_calls_to_one_tool_are_ordered_by_their_arguments():
    cities = [{"city": "Rome"}, {"city": "Oslo"}]
    outcomes = [
        trial("weather -> weather", [call("weather", **x) for x in order], arguments=cities)[0]
        for order in permutations(cities)
    ]
    assert [row["outcome"] for row in outcomes] == ["right", "wrong order"]


def test_calls_are_answered_from_results_or_with_ok():
    _, requests = trial("search -> weather -> clock", [A, B, C], results='{"search": {"市": 1}}')
    results = [each.content for each in requests[-1].messages if each.role == "tool"]
    assert results == ['{"市": 1}', "ok"]
    with pytest.raises(ExperimentError, match=r"result for 'serch'.*'search'"):
        trial("search -> weather", [], results={"serch": "x"})
    assert trial("search", [A], results="passed on Monday")[0]["outcome"] == "right"


def search_then_weather(request):
    if request["messages"][-1]["role"] == "tool":
        return [("weather", {"city": request["messages"][-1]["content"]})]
    return [("search", {"query": "x"})]


CHAIN = {
    "query": "q",
    "expected": "search -> weather",
    "arguments": [{}, {"city": "Lima"}],
    "results": {"search": "Lima"},
    "history": USED,
}


@pytest.mark.parametrize("dialect", SPECS)
def test_every_dialect_accepts_a_chain_after_a_history_and_it_replays(dialect, monkeypatch):
    with DialectServer(dialect, search_then_weather) as server:
        model = chat_model(server.spec, server.url, "a-key-for-tests")
        live = evaluate(TOOLS, [CHAIN], model=model)
    monkeypatch.setenv("TOOLKIT_REPLAY", "only")
    replayed = evaluate(TOOLS, [CHAIN], model=model)
    assert not server.refusals and len(live.recording_keys) == 2
    for result, source in [(live, "live"), (replayed, "replayed")]:
        assert result.trials.loc[0, ["outcome", "source"]].tolist() == ["right", source]


def test_a_chain_that_fails_midway_is_not_scored_and_resumes_there():
    script = [[("search", {"query": "x"})], Raw({"error": {"message": "No."}}, 500), "Hi."]
    cases = [CHAIN, ("hello", None)]
    with DialectServer("base", script) as server:
        model = chat_model("m", server.url, max_retries=0, concurrency=1)
        first = evaluate(TOOLS, cases, model=model, orders=1)
        assert list(first.trials["outcome"]) == ["request failed", "right"]
        assert estimate(TOOLS, {"tools": {}}, cases, model=model, orders=1).recorded == 1
        server.policy = search_then_weather
        again = evaluate(TOOLS, cases, model=model, orders=1)
    assert list(again.trials["outcome"]) == ["right", "right"]
    assert any(note.startswith("Spent: 1 request with") for note in again.notes)


def test_a_saved_conversation_can_be_asked_again(tmp_path):
    script = [A, call("weather", city="Lima")]
    evaluate(TOOLS, [CHAIN], model=(first := ScriptedModel(script))).save(tmp_path / "r.json")
    Comparison.load(tmp_path / "r.json").rerun({"x": {}}, model=(second := ScriptedModel(script)))
    assert first.requests == second.requests


def test_the_travel_set_has_both_kinds():
    travel = case_set("travel")
    result = evaluate(travel.tools, travel.cases, model=ScriptedModel("No.", loop=True))
    assert result.trials["kind"].value_counts().to_dict() == {"follow-up": 12, "chain": 12}
    assert (result.trials["correct"].sum(), result.untested) == (2, [])
