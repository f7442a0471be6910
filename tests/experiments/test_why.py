import pytest
from hypothesis import given, strategies as st

from tests.experiments.fakes import TOOLS, VARIANTS, Chooser, cases, offered, reader, weather
from toolkit import AIMessage, ScriptedModel, compare, probabilities, sentence_effects
from toolkit.core.model import Choice
from toolkit.experiments import ExperimentError
from toolkit.experiments.why import sentences


def test_token_probabilities_keep_no_tool_and_other_apart():
    found = probabilities(TOOLS, "clock please", model=Chooser())
    expected = {"weather": 0, "search": 0, "clock": 0.7, "(no tool)": 0.2, "(other)": 0.1}
    assert found.shares.to_dict() == expected
    assert found.verdict == "The model chooses clock (70%). Next is no tool (20%)."
    assert found.method == "From the token probabilities of chooser."
    assert probabilities(TOOLS, "clock please", model=Chooser()).method.endswith("(replayed).")


def test_a_greedy_choice_that_is_not_the_likeliest_is_named():
    class Torn(Chooser):
        def choose(self, requests):
            yield Choice("clock", {"clock": 0.35, "search": 0.25}, 0.4, 0)

    verdict = probabilities(TOOLS, "time?", model=Torn()).verdict
    assert verdict.startswith("The model chooses clock (35%), although no tool (40%) is likelier")


def test_other_models_are_counted_and_say_so():
    replies = [{"name": "clock"}, "Noon.", {"name": "time"}, AIMessage(fault="cut_off"), OSError()]
    model = ScriptedModel(replies)
    found = probabilities(TOOLS, "time?", model=model, repeats=5)
    assert found.shares.tolist() == [0, 0, 0.25, 0.25, 0.5]
    assert [request.repeat for request in model.requests] == [0, 1, 2, 3, 4]
    assert found.method.startswith("Frequencies over 5 repeats")
    assert "1 failed" in found.method


def test_a_case_is_explained_with_the_tools_and_order_of_its_trial():
    model = reader()
    result = compare(TOOLS, VARIANTS, cases(6), model=model, orders=3, system_prompt="Be brief.")
    for case in range(6):
        result.probabilities(case, "vague", repeats=1)
        assert offered(model.requests[-1]) == list(result.trials["offered"][case])
        assert model.requests[-1] == model.requests[case]


@pytest.mark.parametrize("model", [Chooser, reader])
def test_the_sentence_that_matters_is_found(model):
    tools = [
        weather.replace(description="Get the weather. It does things. Cities only."),
        *TOOLS[1:],
    ]
    found = sentence_effects(tools, "weather now", "weather", model=model())
    assert found.share == 0
    assert (found.table["effect"] < 0).tolist() == [False, True, False]
    assert found.verdict.startswith("The probability of weather rises from 0% to")
    assert "It does things." in found.verdict


def test_noise_is_not_called_an_effect():
    model = ScriptedModel([{"name": "weather"}, "no", "no"], loop=True)
    found = sentence_effects(TOOLS, "rain?", "weather", model=model, repeats=4)
    assert found.verdict.startswith("No sentence clearly moves")


@pytest.mark.parametrize(
    "parts",
    [
        ["Get it, e.g. Paris or 3.5 km. ", "Not for\nforecasts! ", 'Say "no." ', "Done"],
        ["查询天气。", "不查历史！", "好吗？"],
        ["Uses:\n", "- one\n", "1. Two\n\n", "A new paragraph"],
    ],
)
def test_sentences(parts):
    assert sentences("".join(parts)) == parts


@given(st.text("aA1.。!\n -", max_size=40))
def test_splitting_loses_no_words(text):
    assert "".join("".join(sentences(text)).split()) == "".join(text.split())


def test_text_stays_text_in_html():
    html = probabilities({"<img src=x>$a$": "A."}, "q", model=reader(), repeats=1)._repr_html_()
    assert "<img" not in html
    assert "$a$" not in html


def test_an_unknown_tool_is_refused():
    with pytest.raises(ExperimentError, match="nearest name is 'weather'"):
        sentence_effects(TOOLS, "q", "wether", model=reader())
