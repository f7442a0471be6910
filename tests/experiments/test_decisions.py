import re

import pytest
from hypothesis import given, settings, strategies as st

from toolkit import ModelError, ScriptedModel, compare
from toolkit.experiments.rounding import percent, rounded, signed
from toolkit.experiments.statistics import paired_difference
from toolkit.notebook.views.scores import scores_html

REPLIES = {"1": {"name": "a"}, "0": "No.", "x": ModelError("Refused.", "bad_request")}


def marked(**marks):
    """Compare variants whose cases are right (1), wrong (0) or failed (x)."""

    def reply(request):
        label = request.tools[0]["function"]["description"]
        return REPLIES[marks[label][int(request.messages[-1].content)]]

    rows = [(str(number), "a") for number in range(len(next(iter(marks.values()))))]
    variants = {label: {"a": label} for label in marks}
    return compare({"a": "A."}, variants, rows, model=ScriptedModel(reply), progress=False)


@pytest.mark.parametrize(
    ("old", "new", "decision", "best", "said"),
    [
        ("10" * 10, "11" * 10, "better", "new", "'new' is better"),
        ("11" * 10, "10" * 10, "worse", "old", "'new' is worse"),
        ("10" * 50, "10" * 50, "same", "old", "every variant is within"),
        ("1100", "1110", "unsure", "old", "too few cases"),
        # A failure that could change nothing, and failures that both sides share.
        ("10" * 20, "x" + "1" * 39, "better", "new", "'new' is better"),
        ("x" * 9 + "10" * 50, "x" * 9 + "10" * 50, "same", "old", "every variant is within"),
        # Few failures, just where the baseline is right: they may hide as many losses as gains.
        ("0" * 7 + "1" * 93, "1" * 93 + "x" * 7, "unsure", "old", "7 of 100 requests failed"),
        ("1110" * 4, "11" + "x" * 14, "unsure", "old", "14 of 16 requests failed under 'new'"),
        ("11" + "x" * 14, "1110" * 4, "unsure", "old", "14 of 16 requests failed under 'old'"),
        ("x1" * 80, "x1" * 80, "unsure", "old", "'new' cannot be compared with 'old'"),
        ("xx", "10", "unsure", "old", "No case was answered"),
    ],
)
def test_every_reading_follows_the_decision(old, new, decision, best, said):
    result = marked(old=old, new=new)
    assert result.summary["decision"].tolist() == ["baseline", decision]
    assert result.best == best
    assert said in result.verdict
    html = scores_html(result)
    assert ("▲" in html, "▼" in html) == (decision == "better", decision == "worse")
    for kind in ("accuracy", "differences"):
        dot = result.plot(kind).axes[0].lines[3 if kind == "accuracy" else 1]
        assert (dot.get_markerfacecolor() == "white") == (decision in ("same", "unsure"))


def test_a_failed_variant_is_named_beside_the_others():
    result = marked(old="10" * 50, twin="10" * 50, broken="1x" * 50)
    assert result.summary["decision"].tolist() == ["baseline", "same", "unsure"]
    assert result.verdict.endswith(
        "every variant that can be judged is within 5 points of the baseline; 'broken' cannot be "
        "compared with 'old', because 50 of 100 requests failed under 'broken'."
    )
    assert marked(only="1xxx").verdict.endswith("but 3 of 4 requests failed under 'only'.")


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=True), st.floats(0, 0.15))
def test_no_decision_depends_on_the_missing_answers(random, failing):
    old, new = (random.choices("10", [odds, 1], k=40) for odds in (1, random.choice([0.2, 5])))
    seen = ["x" if random.random() < failing else mark for mark in new]
    result = marked(old=old, new=seen)
    decision = result.summary.loc["new", "decision"]
    assert decision in ("unsure", marked(old=old, new=new).summary.loc["new", "decision"])
    assert result.best == ("new" if decision == "better" else "old")


@given(st.floats(0, 1, exclude_min=True, exclude_max=True))
def test_no_share_reads_as_none_or_all(share):
    for text, whole in [(percent(share), 100), (signed(-share), 100), (rounded(share), 1)]:
        assert 0 < float(re.search(r"[\d.]+", text)[0]) < whole


def test_only_the_ends_get_more_decimals():
    shares = [0, 1e-7, 0.004, 0.5, 0.994, 0.9996, 1]
    assert list(map(percent, shares)) == ["0%", "<0.01%", "0.4%", "50%", "99%", "99.96%", "100%"]
    assert [signed(0.0002), rounded(-0.0002)] == ["+0.02", "-0.0002"]
    assert paired_difference([1] * 5000).p_value > 0


def test_one_mistake_in_thousands_shows_everywhere():
    result = marked(old="0" + "1" * 2499, new="1" * 2500)
    assert "scores 0.04 points above" in result.verdict
    assert "0.9996" in repr(result)
    assert "<b>99.96%</b>" in scores_html(result)
    assert "+0.04" in scores_html(result).partition("<table")[2]
    assert result.plot().axes[0].texts[0].get_text() == "99.96% (99.8% to 99.99%)"
