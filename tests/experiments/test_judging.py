import json

import pytest

from tests.experiments.fakes import TOOLS
from toolkit import AIMessage, ScriptedModel, evaluate, load_cases
from toolkit.experiments import ExperimentError


def call(name, **arguments):
    return {"name": name, "args": arguments}


ROME, OSLO = call("weather", city="Rome"), call("weather", city="Oslo")
BOTH = [{"city": "Rome"}, {"city": "Oslo"}]


@pytest.mark.parametrize(
    ("expected", "arguments", "reply", "outcome"),
    [
        ("weather", None, ROME, "right"),
        ("weather", None, [ROME, call("clock")], "right"),
        ("weather", None, call("search"), "wrong tool"),
        ("weather", None, call("forecast"), "invented tool"),
        ("weather", None, "It is sunny.", "no call"),
        ("weather", None, {"name": "weather", "args": '{"city": "Ro'}, "unreadable"),
        (None, None, "Hello.", "right"),
        (None, None, ROME, "needless call"),
        (None, None, call("greet"), "invented tool"),
        (None, None, AIMessage("<tool_call>[{", fault="call_as_text"), "unreadable"),
        (None, None, AIMessage("", fault="cut_off"), "unreadable"),
        (
            "weather",
            {"city": "Rome"},
            AIMessage("", tool_calls=[ROME], fault="cut_off"),
            "unreadable",
        ),
        ("weather", {"city": {"$exact": "rome"}}, ROME, "bad arguments"),
        ("search", {"query": {"$exact": {"$gt": 1}}}, call("search", query={"$gt": 1}), "right"),
        ("search", {"query": {"$exact": [1]}}, call("search", query=[True]), "bad arguments"),
        ("weather | search", None, call("search"), "right"),
        (["weather", "search"], None, call("clock"), "wrong tool"),
        (["search", None], None, "Paris.", "right"),
        ("weather", {"city": " rome"}, ROME, "right"),
        ("weather", {"city": "Rome"}, call("weather", city="Rome", days=2), "right"),
        ("weather", {"city": "Rome"}, OSLO, "bad arguments"),
        ("weather", {"city": "1.5"}, call("weather", city="15"), "bad arguments"),
        ("weather", {"city": "Rome"}, call("weather", city="Rome", unit="C"), "bad arguments"),
        ("weather", {"days": 2}, call("weather", days=2), "bad arguments"),
        ("weather", {"days": 1}, call("weather", city="Rome", days=True), "bad arguments"),
        ("weather", {"days": 1}, call("weather", city="Rome", days=1.0), "right"),
        ("weather", {"city": {"$any": ["Roma", "Rome"]}}, ROME, "right"),
        ("weather", {"city": "Rome"}, [ROME, OSLO], "needless call"),
        ("weather + weather", BOTH, [OSLO, ROME], "right"),
        ("weather + weather", BOTH, [ROME, ROME], "bad arguments"),
        ("weather + weather", BOTH, [ROME], "no call"),
        ("weather + clock", None, [ROME, OSLO], "wrong tool"),
        ("weather | clock + weather", None, [ROME, call("clock")], "right"),
    ],
)
def test_outcome(expected, arguments, reply, outcome):
    result = evaluate(TOOLS, [("query", expected, arguments)], model=ScriptedModel([reply]))
    assert result.trials.loc[0, ["outcome", "correct"]].tolist() == [outcome, outcome == "right"]
    assert result.confusion().to_numpy().sum() == 1


@pytest.mark.parametrize("reply", ["", " \n", AIMessage("", reasoning="Let me think.")])
def test_an_empty_reply_is_no_answer(reply):
    rows = [("hello", None), ("thanks", None)]
    table = evaluate(TOOLS, rows, model=ScriptedModel([reply, "Not at all."])).trials
    assert table["outcome"].tolist() == ["request failed", "right"]
    assert "empty reply" in table.loc[0, "error"]


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ({"$like": "Ro%"}, "'.like' is not a matcher"),
        ([{"near": {"$any": ["Rome", {"$ANY": []}]}}], "'.ANY' is not a matcher"),
        ({"$any": "Rome"}, "write"),
        ({"$optional": True}, "write"),
        ({"$any": ["Rome"], "country": "Italy"}, "no key beside"),
        (str, "cannot be matched"),
        ({"Rome", "Roma"}, "a set cannot be matched"),
    ],
)
def test_a_matcher_that_cannot_be_read_is_refused_before_any_request(wanted, message):
    model = ScriptedModel([ROME])
    with pytest.raises(ExperimentError, match=f"row 1.*argument 'city'.*{message}"):
        evaluate(TOOLS, [("query", "weather", {"city": wanted})], model=model)
    assert not model.requests


def first_accepted(value):
    """Build arguments from a BFCL answer, independently of how toolkit reads one."""
    if isinstance(value, dict):
        options = {key: [item for item in items if item != ""] for key, items in value.items()}
        return {key: first_accepted(items[0]) for key, items in options.items() if items}
    return [first_accepted(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("name", ["multiple", "parallel", "parallel_multiple", "simple_python"])
def test_bfcl_s_own_answers_are_right_in_any_order(public_data, name):
    path = public_data / "bfcl" / f"BFCL_v4_{name}.json"
    lines = (path.parent / "possible_answer" / path.name).read_text(encoding="utf-8").splitlines()
    replies = [
        [
            {"name": tool, "args": first_accepted(arguments)}
            for entry in reversed(json.loads(line)["ground_truth"])
            for tool, arguments in entry.items()
        ]
        for line in lines
    ]
    table = evaluate([], path, model=ScriptedModel(replies)).trials
    # These two answers offer a parameter that their tool does not have.
    faulty = [f"{name}_12", f"{name}_26"] if name == "parallel_multiple" else []
    assert load_cases(path)["id"][table["case"][~table["correct"]]].tolist() == faulty


def test_bfcl_irrelevance_expects_no_call(public_data):
    path = public_data / "bfcl" / "BFCL_v4_irrelevance.json"
    result = evaluate([], path, model=ScriptedModel("No.", loop=True))
    assert result.summary.loc["tools", ["n", "accuracy"]].tolist() == [240, 1]
