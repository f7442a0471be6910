"""Variants that are whole versions, and the user's own columns."""

import json

import pytest

from tests.experiments.fakes import TOOLS, Chooser, cases, clock, reader, search, weather
from toolkit import Comparison, Variant, compare, evaluate
from toolkit.experiments import ExperimentError


@pytest.mark.parametrize("form", [str, lambda path: path, Variant])
def test_a_file_adds_and_drops_tools_and_a_case_may_expect_either(tmp_path, form):
    (path := tmp_path / "new.json").write_text(json.dumps([search.schema, clock.schema]), "utf-8")
    result = compare([weather, search], {"old": {}, "new": form(path)}, cases(6), model=reader())
    assert result.per_tool.to_dict("list") == {"old": [1, 1, 0], "new": [0, 1, 1]}
    assert result.edits.drop(columns="tokens").to_numpy().tolist() == [
        ["new", "weather", "tool", "Get the weather.", None],
        ["new", "clock", "tool", None, "Get the time."],
    ]


def test_a_missing_file_is_named():
    with pytest.raises(ExperimentError, match=r"list of tools or a file: 'nwe\.json'"):
        compare(TOOLS, {"new": "nwe.json"}, cases(3), model=reader())


def test_a_system_prompt_stays_with_its_variant(tmp_path):
    variants = {
        "usual": {},
        "own": Variant(system_prompt="Mine."),
        "none": Variant({}, system_prompt=""),
    }
    result = compare(TOOLS, variants, cases(1), model=reader(), system_prompt="Usual.")
    result.save(tmp_path / "r.json")
    for each in (result, Comparison.load(tmp_path / "r.json")):
        each.rerun(each.variants, model=(model := reader()))
        firsts = [request.messages[0].content for request in model.requests]
        assert firsts == ["Usual.", "Mine.", "weather 0"]
        assert each.edits[["part", "after"]].to_numpy().tolist() == [
            ["system prompt", "Mine."],
            ["system prompt", None],
        ]
    assert not any("exactly the same" in note for note in result.notes)
    result.probabilities(0, "own", repeats=1, model=(model := reader()))
    assert model.requests[0].messages[0].content == "Mine."


def test_every_part_of_a_definition_that_changes_is_listed():
    new = json.loads(json.dumps(weather.schema))["function"]
    new["parameters"]["properties"]["days"] = {"type": "number", "description": "How far."}
    new["parameters"]["required"] = ["city", "days"]
    variants = {"old": {}, "new": {"weather": {**new, "name": "sky"}}}
    edits = compare(TOOLS, variants, cases(1), model=reader()).edits
    assert set(edits["part"]) == {"name", "schema of days", "description of days", "required"}


def test_changes_to_a_case_s_own_tools_are_listed():
    own = [{"query": "q", "expected": None, "tools": [weather]}]
    edits = compare([], {"old": {}, "new": {"weather": "Sky."}}, own, model=reader()).edits
    assert edits[["before", "after"]].to_numpy().tolist() == [["Get the weather.", "Sky."]]


def test_own_columns_reach_the_trials_and_replace_none(tmp_path):
    own = {"id": "007", "outcome": "old", "case": "x", "标签": ["a"]}
    rows = [{"query": "search", "expected": "search", **own}, {"query": "hi", "expected": None}]
    result = compare(TOOLS, {"a": {}, "b": {}}, rows, model=reader(), repeats=2)
    result.save(tmp_path / "r.json")
    for trials in (result.trials, Comparison.load(tmp_path / "r.json").trials):
        assert list(trials["id"]) == ["007", "007", None, None] * 2
        names = ["outcome", "case_outcome", "case_case", "标签"]
        assert trials.loc[0, names].tolist() == ["right", "old", "x", ["a"]]


def test_tools_with_no_cases_are_named():
    result = evaluate(TOOLS, [("search", "search | clock")], model=reader())
    assert result.untested == ["weather"]
    assert "No case expects weather, so a miss there cannot show." in result.notes


def test_an_unchanged_version_is_the_same_on_any_number_of_cases(tmp_path):
    result = compare(TOOLS, {"old": {}, "new": list(TOOLS)}, cases(3), model=Chooser())
    result.save(tmp_path / "r.json")
    for each in (result, Comparison.load(tmp_path / "r.json")):
        assert list(each.summary["decision"]) == ["baseline", "same"]
        assert each.verdict == "'new' and 'old' ask the same, and so score the same: 100%."
