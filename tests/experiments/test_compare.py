import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given, strategies as st

from tests.experiments.fakes import (
    TOOLS,
    VARIANTS,
    Chooser,
    cases,
    offered,
    reader,
    search,
    weather,
)
from toolkit import Comparison, ScriptedModel, ToolIndex, case_set, compare, evaluate
from toolkit.experiments import ExperimentError
from toolkit.experiments.compare import MAX_TRIALS


def test_summary_flips_and_verdict():
    result = compare(TOOLS, VARIANTS, cases(30), model=reader())
    vague, clear = result.summary.to_dict("records")
    assert (vague["n"], vague["accuracy"], clear["accuracy"]) == (30, pytest.approx(2 / 3), 1)
    assert clear["p_value"] == pytest.approx(2 / 2**10)
    assert 0 < clear["diff_low"] < clear["diff"] == pytest.approx(1 / 3)
    assert pd.isna(vague["diff"])
    assert result.verdict.startswith(
        "'clear' is better than 'vague' by 33 points of accuracy (95% interval +"
    )
    assert (result.baseline, result.best) == ("vague", "clear")
    assert result.flips["case"].tolist() == list(range(0, 30, 3))
    assert result.flips.iloc[0].tolist()[-3:] == ["search", "weather", "fixed"]
    assert result.confusion("vague").loc["weather"].tolist() == [0, 10, 0]
    assert len(result.cell("weather", "search", "vague")) == 10
    assert result.per_tool.loc["weather"].tolist() == [0, 1]
    assert result.outcomes.loc["vague", "wrong tool"] == 10
    assert "scripted" in repr(result)


def test_tools_reach_the_model_whole_and_stay_unchanged():
    model = reader()
    compare(TOOLS, VARIANTS, cases(1), model=model, orders=1, system_prompt="Be brief.")
    vague, clear = model.requests
    assert list(clear.tools) == [each.schema for each in TOOLS]
    assert vague.tools[0]["function"]["description"] == "Does things."
    assert [message.content for message in clear.messages] == ["Be brief.", "weather 0"]
    assert weather.description == "Get the weather."


@given(
    st.lists(st.sampled_from("abcde"), min_size=1, max_size=30),
    st.integers(1, 7),
    st.integers(0, 9),
)
def test_orders_are_rotations_spread_evenly_and_shared_by_variants(expected, orders, seed):
    tools = dict.fromkeys("abcde", "A tool.")
    rows = [(f"query {number}", name) for number, name in enumerate(expected)]
    options = {"model": ScriptedModel("no", loop=True), "orders": orders, "seed": seed}
    table = compare(tools, {"x": {}, "y": {"a": "Other."}}, rows, **options).trials
    first, second = (table[table["variant"] == label] for label in "xy")
    assert first["offered"].tolist() == second["offered"].tolist()
    assert first["offered"].nunique() == first["order"].nunique()
    for order, names in zip(first["order"], first["offered"], strict=True):
        assert "".join(names) in "abcdeabcde"
        assert (order == 0) == (names == tuple("abcde"))
    for _, group in first.groupby("expected"):
        counts = [(group["order"] == order).sum() for order in range(min(orders, 5))]
        assert max(counts) - min(counts) <= 1


def test_position_is_not_mistaken_for_wording():
    lazy = ScriptedModel(lambda request: {"name": offered(request)[0]})
    result = compare(TOOLS, VARIANTS, cases(27), model=lazy, orders=3)
    assert result.flips.empty
    assert result.per_tool.stack().tolist() == pytest.approx([1 / 3] * 6)
    assert "too few cases to tell; about" in result.verdict


def test_adding_cases_keeps_the_orders_of_the_others():
    few, more = (evaluate(TOOLS, cases(count), model=reader()).trials for count in (10, 17))
    assert few["offered"].tolist() == more["offered"].tolist()[:10]


def test_a_renamed_tool_counts_as_itself_and_its_old_name_is_invented():
    variants = {"renamed": {"weather": {"name": "sky"}}}
    model = ScriptedModel([{"name": "sky"}, {"name": "weather"}])
    table = compare(TOOLS, variants, [("a", "weather"), ("b", "weather")], model=model).trials
    assert table["outcome"].tolist() == ["right", "invented tool"]
    assert table.loc[0, ["chosen", "called"]].tolist() == ["weather", "sky"]


def test_a_list_is_the_variant_s_whole_set_of_tools(tmp_path):
    model, news = reader(), search.replace(name="news")
    result = compare(TOOLS, {"all": {}, "new": [weather, search, news]}, cases(6), model=model)
    assert {frozenset(offered(each)) for each in model.requests[6:]} == {
        frozenset(["weather", "search", "news"])
    }
    assert result.per_tool["new"].to_dict() == {"weather": 1, "search": 1, "clock": 0}
    assert "'new' does not offer clock" in result.notes[-1]
    result.save(tmp_path / "result.json")
    loaded = Comparison.load(tmp_path / "result.json")
    assert [each.name for each in loaded.tools_of("new")] == ["weather", "search", "news"]
    assert (
        loaded.rerun(loaded.variants, model=reader())
        .trials["offered"]
        .equals(result.trials["offered"])
    )
    assert set(result.probabilities(0, "new").shares.index[:3]) == {"weather", "search", "news"}


def test_swapped_names_are_followed():
    swapped = {"weather": weather.replace(name="search"), "search": search.replace(name="weather")}
    result = compare(
        TOOLS, {"x": swapped}, [("a", "weather")], model=ScriptedModel([{"name": "search"}])
    )
    assert result.trials["correct"].all()


def test_a_variant_can_change_a_parameter_description():
    model, change = reader(), {"parameter_descriptions": {"city": "A town."}}
    compare(TOOLS, {"x": {"weather": change}}, cases(1), model=model, orders=1)
    city = model.requests[0].tools[0]["function"]["parameters"]["properties"]["city"]
    assert city["description"] == "A town."


def test_cases_may_bring_their_own_tools_and_variants_change_each():
    rows = [
        {"query": "weather 1", "expected": "weather", "tools": [weather, search]},
        {
            "query": "weather 2",
            "expected": "weather",
            "tools": [{"name": "weather"}, search.schema],
        },
    ]
    model = reader()
    result = compare([], VARIANTS, rows, model=model, orders=1)
    assert result.summary["accuracy"].tolist() == [0, 1]
    assert [
        len(request.tools[0]["function"]["parameters"]["properties"]) for request in model.requests
    ] == [2, 0, 2, 0]
    assert result.rerun(result.variants).summary.equals(result.summary)


@pytest.mark.parametrize(
    ("variants", "rows", "options", "message"),
    [
        (
            VARIANTS,
            [("a", "search"), ("b", "wether")],
            {},
            r"row 2 \('b'\).*'wether'.*nearest name is 'weather'",
        ),
        ({"x": {"serch": "Text."}}, cases(2), {}, "'x' changes 'serch'.*nearest name is 'search'"),
        (VARIANTS, [("a", "weather, search")], {}, "if either will do"),
        (VARIANTS, [("a", "weather", {"town": "Rome"})], {}, "no parameter 'town'"),
        (VARIANTS, [("a", "weather + clock", {"city": "Rome"})], {}, "for each expected call"),
        ({"x": {"weather": {"name": "search"}}}, cases(2), {}, "two tools called 'search'"),
        ({"x": {"weather": {"descripton": "Text."}}}, cases(2), {}, "a dict with any of"),
        ({"x": {"weather": {"parameter_descriptions": {"cty": "A."}}}}, cases(2), {}, "'city'"),
        ({"x": {"weather": {"description": 3}}}, cases(2), {}, "a dict with any of"),
        ({"weather": "Text."}, cases(2), {}, "not a dict of changes"),
        ({"x": []}, cases(2), {}, "leaves no tool"),
        ({"x": {"serch": search}}, cases(2), {}, "not a tool"),
        ({"x": [search]}, [{"query": "a", "expected": None, "tools": TOOLS}], {}, "their own"),
        ({}, cases(2), {}, "at least one label"),
        (VARIANTS, [], {}, "no cases"),
        (VARIANTS, cases(2), {"repeats": 0}, "repeats is 0"),
        (VARIANTS, cases(2), {"orders": 1.5}, "whole number"),
        (VARIANTS, cases(2), {"index": ToolIndex(TOOLS, embeddings=None)}, "function that makes"),
        (VARIANTS, cases(2), {"method": "fast"}, "'auto' or 'generate'"),
        (VARIANTS, cases(2), {"repeats": MAX_TRIALS}, "limits are"),
    ],
)
def test_bad_input_is_refused_before_any_request(variants, rows, options, message):
    model = reader()
    with pytest.raises(ExperimentError, match=message):
        compare(TOOLS, variants, rows, model=model, **options)
    assert not model.requests


def test_a_name_in_another_letter_case_is_the_same_tool():
    result = evaluate(
        TOOLS, [("weather 1", " Weather "), ("clock 1", "ＣＬＯＣＫ")], model=reader()
    )
    assert result.trials["expected"].tolist() == ["weather", "clock"]
    assert result.trials["correct"].all()


def test_a_tool_called_none_is_a_tool():
    result = evaluate({"none": "Do nothing."}, [("none of it", "none")], model=reader())
    assert result.trials.loc[0, ["expected", "outcome"]].tolist() == ["none", "right"]


def test_repeats_and_copied_rows_are_not_new_cases():
    once = compare(TOOLS, VARIANTS, cases(12), model=reader())
    repeated = compare(TOOLS, VARIANTS, cases(12), model=reader(), repeats=10)
    copied = compare(TOOLS, VARIANTS, cases(12) * 10, model=reader())
    assert len(repeated.trials) == 240
    assert repeated.summary.equals(once.summary)
    assert repeated.flips.equals(once.flips)
    assert copied.summary.equals(once.summary)
    assert "repeat an earlier case: 108" in copied.notes[-1]


def test_choices_are_read_in_one_batch_for_each_list_of_tools():
    model = Chooser()
    rows = [*cases(12), ("hello", None), ("weather now", "weather", {"city": "Rome"})]
    result = compare(TOOLS, VARIANTS, rows, model=model, repeats=2)
    assert len(model.batches) == 4
    assert sum(map(len, model.batches)) == 26
    assert all(len({str(request.tools) for request in batch}) == 1 for batch in model.batches)
    assert {request.messages[-1].content for request in model.generated} == {"weather now"}
    assert result.trials.groupby("method").size().to_dict() == {
        "generation": 4,
        "probabilities": 52,
    }
    assert result.trials.set_index("query").loc["hello", "probability"].tolist() == [0.9] * 4


def test_generation_is_used_when_asked_for_or_when_the_model_samples():
    model = Chooser()
    evaluate(TOOLS, cases(2), model=model, method="generate")
    model.temperature = 0.7
    evaluate(TOOLS, cases(2), model=model)
    assert (len(model.generated), model.batches) == (4, [])


def test_retrieval_searches_each_variant_s_own_descriptions():
    variants = {"hidden": {"clock": "Does sums.", "search": "Tells the time."}, "plain": {}}
    options = {"retrieve": 1, "index": lambda tools: ToolIndex(tools, embeddings=None)}
    table = compare(TOOLS, variants, [("time please", "clock")], model=reader(), **options).trials
    assert table["offered"].tolist() == [("search",), ("clock",)]
    assert table["position"].isna().tolist() == [True, False]


def test_quoted_cases_are_noted():
    rows = [
        ("Will it rain in Rome?", "weather"),
        ("明天北京会不会下雨", "weather"),
        ("Rome?", "clock"),
    ]
    variants = {
        "fair": {},
        "tuned": {"weather": "For 'will it rain in ROME' and 北京会不会下雨吗."},
    }
    result = compare(TOOLS, variants, rows, model=reader())
    assert result.quoted[["variant", "case"]].to_numpy().tolist() == [["tuned", 0], ["tuned", 1]]
    assert "'tuned' quote 2 cases" in result.notes[-1]


@pytest.mark.parametrize("name", ["shop", "office", "campus_zh"])
def test_shipped_sets_are_balanced_and_quote_no_case(name):
    shipped = case_set(name)
    result = compare(shipped.tools, shipped.variants, shipped.path, model=reader())
    assert sorted(shipped.cases["expected"].value_counts(dropna=False)) == [10] * 6 + [12]
    assert result.summary["n"].tolist() == [72, 72]
    assert shipped.vague.keys() == {each.name for each in shipped.tools}
    assert result.quoted.empty


def test_a_comparison_loads_no_heavy_library():
    code = """
import sys, toolkit
model = toolkit.ScriptedModel("no", loop=True)
repr(toolkit.compare({"a": "A."}, {"x": {}, "y": {}}, [("q", "a")], model=model, progress=False))
print([name for name in ("matplotlib", "scipy.stats", "openai", "IPython") if name in sys.modules])
"""
    output = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert output.stdout.strip() == "[]"
