import re
import threading
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from tests.experiments.fakes import serving
from toolkit import Comparison, ModelError, ScriptedModel, improve, split_cases
from toolkit.experiments import ExperimentError, Stopped
from toolkit.experiments.edits import as_changes
from toolkit.experiments.quoting import repeats

TOOLS = {"a": "Reads the tables users and orders.", "b": "Dates are day first", "c": "Plays music."}
SUBJECTS = {"a": "sales", "b": "holidays", "c": "music"}
CASES = [
    (f"{subject} please for client{name}{number}", name)
    for name, subject in SUBJECTS.items()
    for number in range(10)
] + [(f"hello friend{number}", None) for number in range(5)]


def chooser():
    """Calls the first tool by name whose description has the query's first word."""

    def reply(request):
        word = request.messages[-1].content.split()[0]
        tools = sorted((tool["function"] for tool in request.tools), key=lambda tool: tool["name"])
        names = [tool["name"] for tool in tools if word in tool["description"]]
        return {"name": names[0]} if names else "I cannot."

    return ScriptedModel(reply)


def shown(request):
    return re.findall(r"^- (.*)", request.messages[0].content, re.MULTILINE)


def run(write, tools=TOOLS, cases=CASES, **options):
    options = {"model": chooser(), "writer": ScriptedModel(write), "progress": False, **options}
    return improve(tools, cases, **options)


def names_the_subject(request):
    return f"Keywords: {shown(request)[0].split()[0]}"


def test_edits_are_found_on_some_cases_and_judged_on_the_others():
    model, writer = chooser(), ScriptedModel(names_the_subject)
    result = improve(TOOLS, CASES, model=model, writer=writer, progress=False)
    held_out = set(split_cases(CASES, 0.4)[1]["query"])
    assert set(result.cases["query"]) == held_out
    asked = [request.messages[-1].content in held_out for request in model.requests]
    assert asked == sorted(asked) and sum(asked) == 2 * len(held_out)
    assert held_out.isdisjoint(query for request in writer.requests for query in shown(request))
    assert result.summary["decision"].to_dict() == {"current": "baseline", "improved": "better"}
    assert result.verdict.startswith("The edits hold")
    assert [tool.description for tool in result.tools_of("improved")] == [
        f"{TOOLS['a']} Call it for any question or request about: sales.",
        f"{TOOLS['b']}\nCall it for any question or request about: holidays.",
        TOOLS["c"],
    ]
    assert sorted(result.search[["tool", "gain", "kept"]].to_numpy().tolist()) == [
        ["a", 6, True],
        ["b", 6, True],
    ]


def test_each_edit_is_shown_as_a_diff_with_its_tokens_and_the_search_is_saved(tmp_path):
    result = run(names_the_subject)
    assert re.search(r"a: Reads.* \{\+Call it .*sales\.\+\} \(\+\d+ tokens", repr(result))
    assert "<ins>Call it for any question or request about: sales.</ins>" in result._repr_html_()
    assert list(result.edits["tokens"] > 10) == [True, True]
    result.save(tmp_path / "result.json")
    loaded = Comparison.load(tmp_path / "result.json")
    assert loaded.search.equals(result.search) and loaded.verdict == result.verdict
    result.export(tmp_path / "report.md")
    assert "Tokens" in (tmp_path / "report.md").read_text(encoding="utf-8")


def test_a_saved_search_of_version_3_opens():
    result = Comparison.load(Path(__file__).with_name("comparison-version-3.json"))
    assert result.search["kept"].sum() == 2 and result.best == "improved"


@pytest.mark.parametrize("reply", ["nothing, useful", "I cannot help with that?"])
def test_with_no_useful_edit_the_advice_is_to_keep_yours(reply):
    result = run(lambda _: reply)
    assert result.verdict.startswith("Nothing better was found; keep yours.")
    assert [tool.description for tool in result.tools_of("improved")] == list(TOOLS.values())
    assert len(result.search) and not result.search["kept"].any()


def test_an_edit_that_takes_other_cases_is_dropped_and_its_neighbour_is_kept():
    def greedy(request):
        subject = shown(request)[0].split()[0]
        return "sales, musical, hellos" if subject == "sales" else subject

    result = run(greedy, rounds=1)
    assert result.search.set_index("tool")["kept"].to_dict() == {"a": False, "b": True}
    assert result.collapses.empty


def test_a_tool_that_takes_small_talk_is_told_not_to():
    def chooses(request):
        [tool] = request.tools
        is_chat = request.messages[-1].content.startswith("hello")
        return "Hi." if is_chat and "Do not call" in str(tool) else {"name": "a"}

    cases = [case for case in CASES if case[1] in ("a", None)]
    result = run(lambda _: "greetings", {"a": "Sales."}, cases, model=ScriptedModel(chooses))
    assert result.tools_of()[0].description == "Sales. Do not call it for: greetings."


def test_chinese_cases_get_a_chinese_sentence():
    cases = [(f"成绩 第{number}次", "a") for number in range(10)]
    result = run(lambda _: "关键词：成绩、绩点。", {"a": "查询。"}, cases)
    assert (
        result.tools_of()[0].description
        == "查询。凡是有关以下内容的问题或请求，都调用它：成绩、绩点。"
    )
    assert any("cannot show" in note for note in result.notes)


@settings(max_examples=12)
@given(st.sampled_from([", ", "\n", " ", "; "]), st.sampled_from([" ", ", "]), st.text("ab:.\n"))
def test_no_query_is_pasted_and_no_word_of_the_users_is_lost(between, space, own):
    def pastes(request):
        return between.join(query.replace(" ", space) for query in shown(request))

    tools = {**TOOLS, "a": f"x{own}y"}
    result = run(pastes, tools, rounds=1)
    for name, after in result.search[["tool", "after"]].to_numpy():
        assert after.startswith(tools[name])
        assert not any(repeats(after, query) for query, _ in CASES)


def test_one_users_details_stay_out_of_a_description():
    result = run(lambda request: f"{shown(request)[0].split()[0]}, order 48213, li@example.org")
    assert not re.search("48213|@", "".join(result.search["after"]))


def test_it_stops_within_its_budget_or_when_told_and_goes_on_from_the_recordings():
    tools = {"weather": "Does things.", "search": "Search the web."}
    cases = [(f"{name} {number}", name) for name in tools for number in range(10)]
    with serving() as server:
        server.usage = {"prompt_tokens": 100, "completion_tokens": 10}
        options = {"model": server.model, "concurrency": 1}
        with pytest.raises(Stopped, match="budget"):
            improve(tools, cases, budget=2000, progress=False, **options)
        assert 12 < len(server.queries) <= 2000 // 110 + 2
        stop, stages = threading.Event(), []

        def watch(progress):
            stages.append(progress.stage)
            if progress.stage == "Held-out cases":
                stop.set()

        with pytest.raises(Stopped):
            improve(tools, cases, stop=stop, progress=watch, **options)
        assert list(dict.fromkeys(stages))[:3] == ["Tuning cases", "Round 1 of 2", "Round 2 of 2"]
        server.queries.clear()
        result = improve(tools, cases, progress=False, **options)
    assert set(result.cases["query"]) <= set(server.queries)
    assert len(server.queries) < len(result.cases) + 8  # The rest check the server's model.


def test_failed_requests_do_not_pass_for_a_gain():
    [choose] = chooser().replies

    def fails_on_edits(request):
        is_refused = "Call it" in str(request.tools) and "music" in request.messages[-1].content
        return ModelError("Overloaded.", "server") if is_refused else choose(request)

    with pytest.raises(Stopped, match="requests failed"):
        run(names_the_subject, model=ScriptedModel(fails_on_edits))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"rounds": 0}, "rounds is 0"),
        ({"rounds": 51}, "limit is 50"),
        ({"held_out": 0}, "leaves one part empty"),
        ({"cases": CASES[:1]}, "leaves one part empty"),
        ({"cases": [*CASES, ("x", "d")]}, "not a tool"),
        ({"cases": [{"query": "x", "expected": "d", "tools": [{"name": "d"}]}]}, "own tools"),
    ],
)
def test_bad_input_is_refused_before_any_request(options, said):
    with pytest.raises(ExperimentError, match=said):
        run(names_the_subject, model=(model := chooser()), **options)
    assert not model.requests


def test_the_printed_diff_shows_an_addition_to_a_long_description():
    before = "Reads a table. " * 200 + "Done."
    assert as_changes(before, f"{before} Call it for sales.").endswith("{+Call it for sales.+}")
