"""Schemas, matchers and calls beyond the expected one."""

import pytest
from hypothesis import given, strategies as st

from tests.experiments.fakes import TOOLS, Chooser
from toolkit import Comparison, ScriptedModel, evaluate, load_cases
from toolkit.experiments import ExperimentError


def outcome(wanted, value, schema=None):
    tool = {"name": "t", "parameters": {"type": "object", "properties": {"x": schema or {}}}}
    model = ScriptedModel({"name": "t", "args": {"x": value}})
    return evaluate([tool], [("q", "t", {"x": wanted})], model=model).trials["outcome"][0]


@pytest.mark.parametrize(
    ("wanted", "right", "wrong"),
    [
        ({"$contains": "rome"}, ["To ROME now", ["Oslo", "Rome"]], ["Roma", ["in Rome"], 5]),
        ({"$contains": "北京"}, ["北京市"], ["南京"]),
        ({"$contains": {"id": 1}}, [[{"id": 2}, {"id": 1}]], [[{"id": True}], {"id": 1}, "1"]),
        ({"$regex": r"^B-\d+$"}, ["B-12"], ["b-12", "B-", 12, ["B-1"]]),
        ({"$unordered": [1, 1, "a"]}, [["A", 1, 1]], [[1, "a", "a"], [1, "a"], "1a1"]),
        ({"$unordered": [{"$contains": "a"}, "ab"]}, [["ab", "ac"]], [["ab", "b"]]),
        ({"$unordered": []}, [[]], [[1], ""]),
        ({"$any": [{"$regex": "^a"}, 3]}, ["ab", 3], ["ba", "3"]),
        ({"n": lambda n: n > 3}, [{"n": 4}], [{"n": 3}, {}]),
    ],
)
def test_matchers(wanted, right, wrong):
    assert {outcome(wanted, value) for value in right} == {"right"}
    assert {outcome(wanted, value) for value in wrong} == {"bad arguments"}


@given(st.lists(st.integers(0, 2), max_size=4), st.lists(st.integers(0, 2), max_size=4))
def test_unordered_is_equality_once_sorted(wanted, value):
    assert (outcome({"$unordered": wanted}, value) == "right") == (sorted(wanted) == sorted(value))


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [
        ({"$regex": "("}, "pattern is not valid"),
        ({"$regex": 5}, "write one of"),
        ({"$unordered": "ab"}, "write one of"),
        ({"$contains": "a", "$regex": "b"}, "write one of"),
        ({"$unordered": [{"$like": 1}]}, "'\\$like' is not a matcher"),
        (int, "a type cannot be matched"),
        (lambda value: value.strip(), "failed on 5 with AttributeError"),
    ],
)
def test_a_broken_matcher_is_not_blamed_on_the_model(wanted, cause):
    with pytest.raises(ExperimentError, match=cause):
        outcome(wanted, 5)


def test_a_function_gets_only_values_that_fit_the_schema():
    assert outcome(lambda n: n > 3, "four", {"type": "integer"}) == "bad arguments"


def test_a_saved_function_is_not_matched_as_text(tmp_path):
    model = ScriptedModel({"name": "search", "args": {"query": "x"}}, loop=True)
    evaluate(TOOLS, [("q", "search", {"query": len})], model=model).save(tmp_path / "r.json")
    loaded = Comparison.load(tmp_path / "r.json")
    assert loaded.summary["accuracy"].item() == 1
    with pytest.raises(ExperimentError, match="was a function"):
        loaded.rerun({"again": {}}, model=model)


CALLS = [{"city": "Rome"}, {"city": "Rome", "days": "many"}, {}, {"city": "Rome", "when": 1}]


@pytest.mark.parametrize("tools", [TOOLS, [each.schema for each in TOOLS]])
def test_empty_arguments_ask_for_a_valid_call_and_none_for_a_name(tools):
    for arguments, right in [
        ({}, [True, False, False, False]),
        ("{}", [True] + [False] * 3),
        (None, [True] * 4),
    ]:
        model = ScriptedModel([{"name": "weather", "args": each} for each in CALLS])
        cases = [(str(number), "weather", arguments) for number in range(4)]
        result = evaluate(tools, cases, model=model, orders=1)
        assert list(result.trials["correct"]) == right
        assert result.summary["valid"].item() == 0.25
        assert result.trials["problem"][1] == "weather, days: 'many' is not of type 'integer'"


def test_an_unlisted_argument_must_fit_the_schema():
    model = ScriptedModel({"name": "weather", "args": CALLS[1]})
    result = evaluate(TOOLS, [("q", "weather", {"city": "Rome"})], model=model)
    assert result.trials["outcome"][0] == "bad arguments"


def test_calls_beyond_the_expected_one_are_counted_and_checked():
    good = {"name": "search", "args": {"query": "x"}}
    model = ScriptedModel([[good, {"name": "made_up"}, good], good, "Hi."])
    result = evaluate(TOOLS, [("a", "search"), ("b", None), ("c", None)], model=model, orders=1)
    assert list(result.trials["extra_calls"]) == [2, 1, 0]
    assert result.summary.loc["tools", ["valid", "extra_calls"]].tolist() == [0.75, 3]
    assert any("but make more calls: 1." in note for note in result.notes)


def test_a_call_that_was_not_written_out_or_cannot_be_checked_is_not_called_valid():
    assert "valid" not in evaluate(TOOLS, [("search", "search")], model=Chooser()).summary
    broken = {"name": "t", "parameters": {"type": "object", "properties": {"x": {"type": "text"}}}}
    result = evaluate([broken], [("q", "t")], model=ScriptedModel({"name": "t"}))
    assert "valid" not in result.summary and "not checked" in result.trials["problem"][0]


def test_bfcl_s_own_answers_pass(public_data):
    def first(value):
        if isinstance(value, list):
            return list(map(first, value))
        if isinstance(value, dict) and "$any" in value:
            return first(next(each for each in value["$any"] if each != ""))
        if isinstance(value, dict):
            return {k: first(x) for k, x in value.items() if x["$any"] and x["$any"][0] != ""}
        return value

    cases = load_cases(public_data / "bfcl" / "BFCL_v4_parallel.json")
    replies = {
        case.query: [
            {"name": name, "args": first(arguments)}
            for name, arguments in zip(case.expected.split(" + "), case.arguments, strict=True)
        ]
        for case in cases.itertuples()
    }
    model = ScriptedModel(lambda request: replies[request.messages[-1].content])
    assert evaluate([], cases, model=model).summary["accuracy"].item() >= 0.99
