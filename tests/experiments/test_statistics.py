import math

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats

from tests.benchmarks import simulation
from toolkit import ScriptedModel, compare
from toolkit.experiments.statistics import cases_needed, holm, paired_difference, wilson

counts = st.integers(0, 40)


def flips(gains, losses, steady):
    return [1] * gains + [-1] * losses + [0] * steady


@given(counts, st.integers(1, 200))
def test_wilson_is_scipy_s(right, wrong):
    expected = stats.binomtest(right, right + wrong).proportion_ci(method="wilson")
    assert wilson(right / (right + wrong), right + wrong) == pytest.approx(
        tuple(expected), abs=1e-9
    )


@given(counts, counts, counts)
def test_the_test_is_mcnemar_s_and_the_interval_agrees_with_it(gains, losses, steady):
    gains += not gains + losses
    found = paired_difference(flips(gains, losses, steady))
    assert found.p_value == pytest.approx(stats.binomtest(gains, gains + losses).pvalue)
    assert -1 <= found.low <= found.estimate <= found.high <= 1
    assert (found.low > 0 or found.high < 0) == (found.p_value < 0.05)


def test_no_flips_still_leave_room_for_a_difference():
    found = paired_difference([0] * 20)
    assert (found.p_value, found.high) == (1, pytest.approx(1 - 0.025 ** (1 / 20)))
    assert found.low == -found.high


def test_the_interval_matches_its_definition_by_sampling():
    random = np.random.default_rng(0)
    draws = random.beta(14, 27, 10**6) * (2 * random.beta(12, 3, 10**6) - 1)
    assert paired_difference(flips(12, 2, 26)).low == pytest.approx(
        np.quantile(draws, 0.025), abs=0.001
    )


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.9, math.nan, 0.8]) == pytest.approx([1, math.nan, 1], nan_ok=True)


@pytest.mark.parametrize("cases", [20, 60, 200])
@pytest.mark.parametrize(("gain", "loss"), [(0.02, 0.02), (0.2, 0.2), (0.15, 0), (0.3, 0.1)])
def test_exact_coverage_and_false_alarms(cases, gain, loss):
    """Adds up every likely table, so there is no sampling error."""
    gains, losses = np.mgrid[: cases + 1, : cases + 1].reshape(2, -1)
    chances = stats.binom.pmf(gains, cases, gain) * stats.binom.pmf(
        losses, cases - gains, loss / (1 - gain)
    )
    likely = chances > 3e-4
    covered = 0
    for up, down, chance in zip(gains[likely], losses[likely], chances[likely], strict=True):
        found = paired_difference(flips(up, down, cases - up - down))
        covered += chance * (found.low <= gain - loss <= found.high)
    assert covered / chances[likely].sum() >= 0.95


@pytest.mark.parametrize("world", [simulation.mixed, simulation.swapped, simulation.lopsided])
def test_repeats_do_not_make_equal_variants_look_different(world):
    called_different, covered, accuracy_covered = simulation.simulate(world, 20, 5, runs=300)
    assert called_different <= 0.05
    assert min(covered, accuracy_covered) >= 0.95


def test_the_cases_needed_give_the_promised_power():
    needed = cases_needed(0.1, 0.2)
    gains, losses, _ = np.random.default_rng(0).multinomial(needed, [0.15, 0.05, 0.8], 20_000).T
    assert 0.78 < (2 * stats.binom.cdf(losses, gains + losses, 0.5) < 0.05).mean() < 0.86


def verdict(**marks):
    replies = [{"name": "a"} if mark == "1" else "no" for row in marks.values() for mark in row]
    rows = [(f"query {number}", "a") for number in range(len(replies) // len(marks))]
    variants = {label: {} for label in marks}
    return compare({"a": "A."}, variants, rows, model=ScriptedModel(replies))


def test_verdicts():
    assert (
        verdict(only="1110").verdict
        == "The model is right on 75% of 4 cases (95% interval 30% to 95%)."
    )
    assert verdict(old="1" * 10, new="0" * 10).verdict.startswith(
        "'new' is worse than 'old' by 100 points"
    )
    assert "within 5 points" in verdict(old="10" * 50, new="10" * 50).verdict
    assert verdict(old="10" * 10, new="1111" + "10" * 8).verdict.endswith(
        "20 cases): too few cases to tell; about 97 are needed to show a gap of 10 points."
    )


def test_several_variants_are_corrected():
    baseline, lucky = "0" * 6 + "1" * 14, "1" * 20
    assert verdict(old=baseline, new=lucky).summary.loc["new", "p_value"] == pytest.approx(1 / 32)
    result = verdict(old=baseline, new=lucky, same=baseline)
    assert result.summary.loc["new", "p_value"] == pytest.approx(2 / 32)
    assert "after correction" in result.verdict
    assert "too few cases to tell" in result.verdict
    mixed = verdict(old="10" * 10, up="1" * 20, down="0" * 20, same="10" * 10).verdict
    assert "; worse: 'down'; no clear difference: 'same'. " in mixed
