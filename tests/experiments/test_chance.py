"""Deciding by token probabilities, on a model whose probabilities the test sets."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats

from tests.benchmarks import simulation
from toolkit import AIMessage, ChatModel, Comparison, ModelError, compare, sweep_models
from toolkit.core.model import Choice
from toolkit.experiments.statistics import (
    cases_needed_by_chance,
    chance_difference,
    corrected,
    paired_difference,
)
from toolkit.notebook.views.scores import scores_html
from toolkit.notebook.widgets.why import shares_html

TOOLS = [{"name": name, "description": "base"} for name in "ab"]


class Graded(ChatModel):
    """Gives the first tool the chance that is listed for its description. None fails."""

    can_choose = is_recorded = True

    def __init__(self, name="graded", **chances):
        self.name, self.chances = name, chances

    def choose(self, requests):
        for request in requests:
            first, second = (tool["function"] for tool in request.tools)
            chance = self.chances[first["description"]][int(request.messages[-1].content)]
            if chance is None:
                raise ModelError("Refused.", "bad_request")
            shares = {first["name"]: chance, second["name"]: 0.75 * (1 - chance)}
            name = first["name"] if chance >= 0.5 else second["name"]
            yield Choice(name, shares, 0.25 * (1 - chance), 0, model=self.name)

    def generate(self, request):
        yield AIMessage(tool_calls=[{"name": "a", "args": {}, "id": "1"}], source="live")


def graded(expected=None, progress=False, **chances):
    count = len(next(iter(chances.values())))
    cases = [(str(number), name) for number, name in enumerate(expected or "a" * count)]
    variants = {label: {"a": label} for label in chances}
    return compare(TOOLS, variants, cases, model=Graded(**chances), orders=1, progress=progress)


@pytest.mark.parametrize(
    ("old", "new", "decision", "said"),
    [
        ([0.6] * 20, [0.9] * 20, "better", "100% against 100%, and its chance"),
        ([0.9] * 20, [0.6] * 20, "worse", "which decides, is 30 points lower"),
        ([0.6] * 20, [0.7] * 20, "unsure", "too few cases to tell"),
        ([0.6] * 300, [0.62] * 300, "same", "too small to matter"),
        ([0.6] * 80, [0.6] * 80, "same", "within 5 points"),
        # Surer where it was right, and yet right less often: clearly, or just by much.
        ([0.51] * 60, [0.49] * 12 + [1] * 48, "unsure", "accuracy and chance disagree"),
        ([0.51] * 20, [0.49] * 3 + [1] * 17, "unsure", "accuracy and chance disagree"),
        ([0.51] * 99, [0.49] * 99, "unsure", "accuracy and chance disagree"),
        ([0.3] * 40, [None] + [0.9] * 39, "better", "'new' is better"),
        ([0.6] * 40, [None] * 3 + [0.72] * 37, "unsure", "3 of 40 requests failed"),
        ([0.3] * 40, [None] * 20 + [0.9] * 20, "unsure", "20 of 40 requests failed under 'new'"),
    ],
)
def test_the_chance_decides_and_every_reading_follows(old, new, decision, said):
    result = graded(old=old, new=new)
    assert (result.measure, result.summary.loc["new", "decision"]) == ("chance", decision)
    assert result.best == ("new" if decision == "better" else "old")
    assert said in result.verdict
    assert f"{decision}</span>" in scores_html(result)
    assert result.plot("differences").axes[0].texts[0].get_text().startswith(decision)


def test_the_summary_and_a_saved_result_have_the_chances(tmp_path):
    result = graded(old=[0.2, 0.4] * 10, new=[0.7, 0.8] * 10)
    row = result.summary.loc["new"]
    assert [row["chance"], row["chance_diff"]] == pytest.approx([0.75, 0.45])
    assert 0 < row["chance_low"] < 0.45 < row["chance_high"]
    result.save(tmp_path / "result.json")
    assert Comparison.load(tmp_path / "result.json").summary.equals(result.summary)


def test_a_chance_adds_up_every_accepted_choice_under_any_name():
    cases = [("0", "a"), ("0", "a | b"), ("0", None), ("0", "b | none")]
    variants = {"same": {}, "renamed": {"a": {"name": "c"}}}
    result = compare(TOOLS, variants, cases, model=Graded(base=[0.6]), orders=1, progress=False)
    assert result.trials["chance"].tolist() == pytest.approx([0.6, 0.9, 0.1, 0.4] * 2)
    view = shares_html(result, 0, "renamed")
    assert (view.count(">60%<"), view.count(">chosen<"), "<code>c<" in view) == (2, 2, False)


def test_a_dropped_tool_has_no_chance():
    tools = [*TOOLS, {"name": "c", "description": "base"}]
    result = compare(tools, {"less": {"c": None}}, [("0", "c")], model=Graded(base=[0.6]), orders=1)
    assert result.trials["chance"].tolist() == [0]


@pytest.mark.parametrize(("generated", "measure"), [(2, "chance"), (6, "accuracy")])
def test_a_generated_case_counts_as_its_score(generated, measure):
    expected = ["a + b"] * generated + ["a"] * (8 - generated)
    result = graded(expected, old=[0.6] * 8, new=[0.8] * 8)
    assert result.measure == measure
    if measure == "chance":
        assert result.summary["chance"].tolist() == pytest.approx([0.45, 0.6])


def test_two_models_are_compared_by_accuracy_however_sure_they_are():
    models = [Graded("shy", base=[0.6] * 30), Graded("bold", base=[1] * 30)]
    result = sweep_models(TOOLS, [(str(n), "a") for n in range(30)], models, orders=1)
    assert (result.measure, result.best, "chance" in result.summary) == ("accuracy", "shy", False)


def test_a_tool_that_collapses_is_named_though_the_total_is_level():
    result = graded("aaaabbbb" * 10, old=[0.6] * 80, new=[0.4] * 80)
    assert result.summary["accuracy"].tolist() == [0.5, 0.5]
    assert result.collapses.to_numpy().tolist() == [["new", "a", 40, 1, 0]]
    assert result.verdict.endswith("a falls from 100% to 0% under 'new' (40 cases).")
    assert "a collapses" in scores_html(result)
    assert "a collapses" in result.plot("tools").get_suptitle()


@pytest.mark.parametrize(
    ("right", "cases", "is_named"),
    [(0, 1, False), (0, 2, True), (1, 3, False), (1, 4, True), (5, 10, True), (6, 10, False)],
)
def test_what_counts_as_a_collapse(right, cases, is_named):
    result = graded(old=[1] * cases, new=[1] * right + [0] * (cases - right))
    assert len(result.collapses) == is_named


def test_running_scores_are_marked_unfinished_and_end_at_the_result():
    seen = []
    result = graded(progress=seen.append, old=[1, 0, 0, None], new=[1, 1, 1, 0])
    assert seen[2].score_text == "Unfinished, right so far: 'old' 1 of 2 (50%)"
    assert seen[-1].scores == {"old": (1, 3), "new": (3, 4)}
    assert result.summary["accuracy"].tolist() == [1 / 3, 3 / 4]


def test_variants_that_share_requests_share_running_scores():
    seen, cases = [], [("0", "a"), ("1", "b")]
    options = {"model": Graded(base=[1, 1]), "orders": 1, "progress": seen.append}
    compare(TOOLS, {"one": {}, "twin": {}}, cases, **options)
    assert (seen[-1].total, seen[-1].scores) == (2, {"one": (1, 2), "twin": (1, 2)})


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(1, 5), st.booleans())
def test_every_interval_agrees_with_its_corrected_p_value(seed, cases, variants, is_chance):
    random = np.random.default_rng(seed)
    draws = random.normal(random.normal(0, 0.4, (variants, 1)), 0.4, (variants, cases)).clip(-1, 1)
    test, samples = (chance_difference, draws) if is_chance else (paired_difference, draws.round())
    for gap in corrected(test, dict(enumerate(samples))).values():
        assert -1 <= gap.low <= gap.estimate <= gap.high <= 1
        assert (gap.low > 0 or gap.high < 0) == (gap.p_value < 0.05)


def test_with_many_cases_the_test_is_student_s():
    changes = np.random.default_rng(0).normal(0.01, 0.3, 20_000)
    found, plain = chance_difference(changes), stats.ttest_1samp(changes, 0)
    assert (found.low, found.high) == pytest.approx(plain.confidence_interval(), abs=1e-4)


@pytest.mark.parametrize("cases", [12, 13, 20, 40])
def test_skewed_differences_give_few_false_verdicts(cases):
    assert simulation.worst_two_point_world(cases, steps=40) <= 0.05
    assert simulation.false_by_chance("exponential", cases, runs=500)[0] <= 0.05


def test_the_cases_needed_give_the_promised_power():
    cases = cases_needed_by_chance(0.1, 0.25**2)
    samples = np.random.default_rng(0).normal(0.1, 0.25, (1500, cases))
    assert 0.77 < np.mean([chance_difference(each).p_value < 0.05 for each in samples]) < 0.86
