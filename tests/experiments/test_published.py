"""Cases in YAML, and in other projects' files."""

import json

import pandas as pd
import pytest

from tests.experiments.fakes import search, weather
from toolkit import ScriptedModel, evaluate, load_cases
from toolkit.experiments import ExperimentError


def saved(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(map(json.dumps, rows)), "utf-8")
    return path


def pairs(cases):
    return cases[["query", "expected"]].to_numpy().tolist()


def user(text):
    return {"role": "user", "content": text}


def calling(name, arguments):
    return {
        "role": "assistant",
        "tool_calls": [{"function": {"name": name, "arguments": arguments}}],
    }


@pytest.mark.parametrize(
    "text",
    [
        "- query: no\n  expected: a\n- query: 007\n  expected:\n",
        "cases:\n- {问题: no, 工具: a}\n- {问题: 007, 工具: 无}",
        "query: no\ntool: a\n---\nquery: 007\ntool: none",
        "no: a\n007: ~",
    ],
)
def test_yaml_keeps_text_as_typed(tmp_path, text):
    (tmp_path / "cases.YML").write_text(text, "utf-8")
    assert pairs(load_cases(tmp_path / "cases.YML")) == [["no", "a"], ["007", None]]


def test_broken_yaml_is_called_so(tmp_path):
    (tmp_path / "cases.yaml").write_text("- query: [", "utf-8")
    with pytest.raises(ExperimentError, match=r"cases\.yaml\. It is not YAML"):
        load_cases(tmp_path / "cases.yaml")


def test_fine_tuning_lines(tmp_path):
    earlier = [
        {"role": "system", "content": "Be brief."},
        user("Hi"),
        {"role": "assistant", "content": "?"},
    ]
    answer = [{"role": "tool", "content": "Sun"}, {"role": "assistant", "content": "Sun."}]
    lines = [
        [*earlier, user("Rome"), calling("weather", '{"city": "Rome"}'), *answer],
        [user("Thanks"), {"role": "assistant", "content": "Bye."}],
        [user("No reply")],
        [user("Broken"), calling("weather", "{")],
        [user("Unknown"), calling("clock", "{}")],
    ]
    rows = [{"messages": each, "tools": [weather.schema]} for each in lines]
    with pytest.warns(UserWarning, match=r"3 in all: .*line 3.*line 4.*line 5 \(its answer calls"):
        cases = load_cases(saved(tmp_path / "train.jsonl", rows))
    assert pairs(cases) == [["Rome", "weather"], ["Thanks", None]]
    assert pairs(load_cases(saved(tmp_path / "one.jsonl", rows[:1]))) == [["Rome", "weather"]]
    model = ScriptedModel([{"name": "weather", "args": {"city": "Oslo"}}, "Bye."])
    assert list(evaluate([], cases, model=model).trials["outcome"]) == ["bad arguments", "right"]
    assert [each.content for each in model.requests[0].messages] == ["Be brief.", "Hi", "?", "Rome"]


def test_goldens_as_json_and_as_csv(tmp_path):
    both = [{"name": "search"}, {"name": "weather", "inputParameters": {"city": "Rome"}}]
    rows = [
        {"input": query, "expected_output": "x", "expected_tools": tools, "comments": "c"}
        for query, tools in [("a", both), ("b", []), ("unlabelled", None)]
    ]
    frame = pd.DataFrame(rows).assign(expected_tools=[json.dumps(both), "[]", None])
    frame.to_csv(tmp_path / "goldens.csv", index=False)
    for path in (saved(tmp_path / "goldens.jsonl", rows), tmp_path / "goldens.csv"):
        with pytest.warns(UserWarning, match="no expected_tools"):
            cases = load_cases(path)
        assert pairs(cases) == [["a", "search + weather"], ["b", None]]
        assert cases.loc[0, ["arguments", "comments"]].tolist() == [[None, {"city": "Rome"}], "c"]


def bfcl_row(name, messages, *tools):
    return {
        "id": name,
        "question": [messages],
        "function": [each.schema["function"] for each in tools],
    }


def test_odd_bfcl_rows_cost_only_themselves(tmp_path):
    talk = [user("Hi"), {"role": "assistant", "content": "?"}, user("a")]
    rows = [bfcl_row("x_0", talk, search), bfcl_row("x_1", [user("b")])]
    rows += [
        bfcl_row("x_2", [user("c")], search),
        bfcl_row("live_relevance_3", [user("d")], search, weather),
    ]
    kinds = {"a": "long", "b": "HashMap", "c": "Boolean", "d": ""}
    java = {"type": "dict", "properties": {name: {"type": kind} for name, kind in kinds.items()}}
    rows[0]["function"].append({"name": "java", "parameters": java})
    truths = {"x_0": {"query": ["say 'hi'"]}, "x_2": {"nothing": [1]}}
    answers = [{"id": name, "ground_truth": [{"search": each}]} for name, each in truths.items()]
    saved(tmp_path / "possible_answer" / "rows.json", answers)
    with pytest.warns(UserWarning, match=r"line 2 \(it is not.*line 3 \(its answer has nothing"):
        cases = load_cases(saved(tmp_path / "rows.json", rows))
    assert pairs(cases) == [["a", "search"], ["d", "search | weather"]]
    sent = cases["tools"][0][1]["parameters"]["properties"].values()
    assert [each.get("type") for each in sent] == ["integer", "object", "boolean", None]
    model = ScriptedModel({"name": "search", "args": {"query": 'say "hi"'}}, loop=True)
    assert evaluate([], cases, model=model).trials["correct"].all()
    assert len(model.requests[0].messages) == 3
