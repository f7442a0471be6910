import re
import threading

import pytest
from hypothesis import given, strategies as st

from tests.experiments.fakes import TOOLS, reader, serving
from toolkit import (
    AIMessage,
    ScriptedModel,
    case_set,
    draft_cases,
    evaluate,
    load_cases,
    save_cases,
)
from toolkit.experiments import ExperimentError, Stopped
from toolkit.experiments.writer import listed_in

PARCEL = {"track_parcel": "Find out where a parcel is on its way to the customer."}


def inventive():
    """Gives as many new lines as it is asked for."""
    numbers = iter(range(10**6))

    def reply(request):
        count = int(re.search(r"(?:List|Write) (\d+)", request.messages[0].content)[1])
        lines = (f"{at + 1}. a{(n := next(numbers))} b{n} c{n}" for at in range(count))
        return "Here you are:\n" + "\n".join(lines)

    return ScriptedModel(reply)


def drafted(tools, *lines, **options):
    def reply(request):
        is_chat = "want nothing" in request.messages[0].content
        return "\n".join(f"- {line}" for line in (["Hello!", "你好！"] if is_chat else lines))

    cases = draft_cases(tools, model=ScriptedModel(reply), progress=False, **options)
    return cases["query"][cases["expected"].notna()].tolist()


@pytest.mark.parametrize("per_tool", [1, 4, 10, 35])
def test_each_tool_gets_its_cases_and_some_need_none(per_tool):
    cases = draft_cases(TOOLS, per_tool, model=inventive(), progress=False)
    assert cases["expected"].value_counts().to_dict() == {tool.name: per_tool for tool in TOOLS}
    assert cases["expected"].isna().sum() >= 2
    assert ("near miss" in set(cases["kind"])) == (per_tool > 1)
    assert set(cases["source"]) == {"drafted by scripted"}


def test_no_two_requests_are_alike_within_a_seed_or_across_seeds():
    model = inventive()
    for seed in range(3):
        draft_cases(TOOLS, 40, model=model, examples=["Any rain?"], seed=seed, progress=False)
    prompts = [request.messages[0].content for request in model.requests]
    assert len(set(prompts)) == len(prompts)


def test_a_near_miss_is_asked_for_against_the_likest_tool_and_no_tool_is_offered():
    tools = {"a": "Cancel a parcel order.", "b": "Play some music.", "c": "Track a parcel order."}
    draft_cases(tools, model=(model := inventive()), progress=False)
    prompts = [request.messages[0].content for request in model.requests]
    assert any(re.search("Cancel.*similar tool: Track", each, re.DOTALL) for each in prompts)
    assert not any(request.tools for request in model.requests)


def test_drafts_that_give_the_answer_away_or_repeat_are_dropped():
    assert drafted(
        PARCEL,
        "Has my kettle been sent yet?",
        "has my kettle been sent yet",
        "Has my new kettle been sent yet?",
        "Run track_parcel for me.",
        "Please Track Parcel 7.",
        "Tell me where a parcel is on its way.",
        '=HYPERLINK("x")',
        "我的快递到哪了？",
        '"Where are my shoes?" - a request about a late delivery',
        "parcel:48213",
        "Nothing has come. Is it lost?",
        language="en",
    ) == ["Has my kettle been sent yet?", "Nothing has come. Is it lost?"]


def test_a_name_that_is_a_plain_word_may_be_used_and_a_brand_may_not():
    lines = "Weather in Oslo, please.", "Ask Nimbus about rain."
    assert drafted({"weather": "Get the weather."}, *lines) == list(lines)
    assert drafted({"nimbus": "Nimbus gives the weather."}, *lines) == [lines[0]]


def test_chinese_tools_get_chinese_cases_without_translations():
    lines = "我的快递到哪了？ (Where is my parcel?)", "Where is my parcel?", "东西怎么还没送来"
    assert drafted({"t": "查询包裹的物流状态。"}, *lines) == ["我的快递到哪了？", lines[2]]


def test_examples_are_shown_and_not_repeated():
    examples = [("Has my kettle been sent yet?", "track_parcel")]
    assert drafted(PARCEL, examples[0][0], "Is it lost?", examples=examples) == ["Is it lost?"]
    for given_as in (examples, [examples[0][0]]):
        draft_cases(PARCEL, model=(model := inventive()), examples=given_as, progress=False)
        assert examples[0][0] in model.requests[0].messages[0].content
    with pytest.raises(ExperimentError, match="nearest name is 'track_parcel'"):
        draft_cases(PARCEL, model=inventive(), examples=[("Hi", "track_parcels")])


def test_a_query_that_was_written_for_two_tools_is_dropped_from_both():
    assert drafted({"a": "One.", "b": "Two."}, "Do the thing now.") == []


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
def test_cases_are_saved_whole_and_results_say_that_they_were_drafted(tmp_path, suffix):
    cases = draft_cases(TOOLS, 2, model=inventive(), progress=False)
    cases.loc[0, ["query", "source"]] = '天气, "now"', "mine"
    save_cases(cases, path := tmp_path / f"cases{suffix}")
    assert load_cases(path).equals(cases)
    notes = evaluate(TOOLS, path, model=reader()).notes
    assert any("7 of 8 cases were drafted by scripted" in note for note in notes)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_histories_and_arguments_are_saved_whole_or_refused(tmp_path, suffix):
    cases = case_set("travel").cases
    save_cases(cases, path := tmp_path / f"cases{suffix}")
    assert load_cases(path).equals(cases)
    with pytest.raises(ExperimentError, match="cannot hold"):
        save_cases([("Rain?", "weather", {"city": str.istitle})], path)


def test_a_formula_is_neither_changed_nor_saved_where_it_would_run(tmp_path):
    with pytest.raises(ExperimentError, match="as a formula"):
        save_cases([("=1+1", None)], tmp_path / "cases.csv")
    save_cases([("=1+1", None)], tmp_path / "cases.xlsx")
    assert load_cases(tmp_path / "cases.xlsx")["query"][0] == "=1+1"


@pytest.mark.parametrize(
    ("tools", "options", "said"),
    [
        ([], {}, "no tools"),
        (TOOLS, {"per_tool": 0}, "per_tool is 0"),
        (TOOLS, {"per_tool": 101}, "limits are 100"),
        (TOOLS, {"language": 3}, "language is 3"),
        (TOOLS, {}, "wrote no case"),
    ],
)
def test_what_cannot_be_drafted_is_refused(tools, options, said):
    with pytest.raises(ExperimentError, match=said):
        draft_cases(tools, model=ScriptedModel(["I cannot help."], loop=True), **options)


def test_a_hosted_writer_is_paid_once_and_can_be_stopped():
    with serving() as server:
        server.words = lambda prompt: "\n".join(f"{n}. w{hash(prompt)}{n} x{n}" for n in range(12))
        (stop := threading.Event()).set()
        with pytest.raises(Stopped):
            draft_cases(TOOLS, model=server.model, stop=stop, progress=False)
        first = draft_cases(TOOLS, model=server.model, progress=False)
        paid, seen = list(server.queries), []
        assert draft_cases(TOOLS, model=server.model, progress=seen.append).equals(first)
        assert len(set(server.queries)) == len(set(paid)) and len(server.queries) <= len(paid) + 3
        assert seen[0].text.startswith("Drafting cases: 7 of 7 requests, 7 from recordings")


@given(
    st.lists(st.from_regex(r"[a-z天气][a-z ?天气]{0,9}[a-z]", fullmatch=True), min_size=2),
    st.sampled_from(["1. {}", "- {}", "12) “{}”", "3、{}", '* "{}"', "{}"]),
)
def test_a_list_is_read_however_it_is_marked(items, form):
    text = "\n\n".join(["Here they are:", *map(form.format, items)])
    assert listed_in(AIMessage(text)) == items
    assert listed_in(AIMessage(text, fault="cut_off")) == items[:-1]
