"""Intervals and tests, paired by case.

For accuracy, only the cases on which two variants disagree say which is better. If they are equally
good, each such case is a coin toss: that is McNemar's exact test. Its interval is Fay and
Lumbard's. For the chance of a right choice every case says something, and the test is Student's.
Each interval leaves out zero exactly when its test rejects.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainc, betaincinv, ndtri, stdtr, stdtrit

ALPHA = 0.05
POWER = 0.8
# Over a thousand flips one way give a p-value too small for a float, which would make it zero.
_SMALLEST_P = 1e-300
# Added to the chances' sum of squares, and to the half width of the interval for their sum. These
# keep false verdicts under 5% when rare, large losses balance many small gains.
_UNSEEN_SQUARES, _CONTINUITY = 1.5, 0.75
_GRID = (np.arange(200) + 0.5) / 200


class Difference(NamedTuple):
    """A variant's score less the baseline's, over the cases that both answered."""

    cases: int
    estimate: float
    low: float
    high: float
    p_value: float
    mean_square: float


def wilson(share: float, count: int) -> tuple[float, float]:
    """Give the 95% Wilson interval for a share of `count` cases."""
    if count == 0:
        return math.nan, math.nan
    weight = float(ndtri(1 - ALPHA / 2)) ** 2 / count
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half))


def paired_difference(differences: ArrayLike, alpha: float = ALPHA) -> Difference:
    """Judge one difference for each case: -1, 0 or 1, or with repeats a mean between those."""
    changes = np.asarray(differences, dtype=float)
    if not changes.size:
        return Difference(0, *[math.nan] * 5)
    # With repeats a case changes by a fraction. Counting in units of a typical change gives the
    # variance of the case means. One imagined whole flip keeps a few small changes from looking
    # precise. Without repeats the unit is exactly 1.
    squares = float(np.square(changes).sum())
    unit = (squares + 1) / (float(np.abs(changes).sum()) + 1)
    gains, losses = (float(np.maximum(sign * changes, 0).sum()) / unit for sign in (1, -1))
    count = changes.size / unit
    p_value = min(1.0, max(_SMALLEST_P, 2 * min(_toss(gains, losses), _toss(losses, gains))))
    low, high = (
        _lower_limit(gains, losses, count, alpha),
        -_lower_limit(losses, gains, count, alpha),
    )
    return Difference(changes.size, _mean(changes), low, high, p_value, squares / changes.size)


def chance_difference(differences: ArrayLike, alpha: float = ALPHA) -> Difference:
    """Judge one difference of two probabilities for each case, by a widened paired t-test.

    A few cases that all gain a little do not show that no other case loses a lot. The plain test
    would be sure of them, so this one allows for a large change that the sample has missed.
    """
    changes = np.asarray(differences, dtype=float)
    if not (count := changes.size):
        return Difference(0, *[math.nan] * 5)
    mean, mean_square = _mean(changes), float(np.square(changes).mean())
    if count == 1:
        return Difference(1, mean, -1, 1, 1, mean_square)
    error = math.sqrt((float(changes.var()) + _UNSEEN_SQUARES / count) / (count - 1))
    slack = _CONTINUITY / count
    p_value = 2 * float(stdtr(count - 1, -max(abs(mean) - slack, 0) / error))
    half = float(stdtrit(count - 1, 1 - alpha / 2)) * error + slack
    low, high = max(mean - half, -1), min(mean + half, 1)
    return Difference(count, mean, low, high, max(p_value, _SMALLEST_P), mean_square)


def corrected(
    test: Callable[..., Difference], samples: Mapping[str, ArrayLike]
) -> dict[str, Difference]:
    """Test several variants with Holm's correction, and widen their intervals to agree with it."""
    plain = {label: test(sample) for label, sample in samples.items()}
    p_values = dict(zip(plain, holm([gap.p_value for gap in plain.values()]), strict=True))
    ranked = sorted(
        (label for label in plain if plain[label].cases), key=lambda x: plain[x].p_value
    )
    # Holm's method eases its level after each rejection, and stops at the first that fails.
    rejected = sum(p_value < ALPHA for p_value in p_values.values())
    for rank, label in enumerate(ranked):
        level = ALPHA / (len(ranked) - min(rank, rejected))
        plain[label] = test(samples[label], level)._replace(p_value=p_values[label])
    return plain


def _mean(changes: NDArray[np.float64]) -> float:
    # Thirds that cancel out can leave a speck, which is no difference.
    return float(changes.mean()) if abs(changes.mean()) > 1e-12 else 0.0


def _toss(heads: float, tails: float) -> float:
    """Give the chance of at least this many heads from a fair coin."""
    return float(betainc(heads, tails + 1, 0.5)) if heads else 1.0


@lru_cache(maxsize=4096)
def _lower_limit(gains: float, losses: float, count: float, alpha: float) -> float:
    """Give the lower limit of (share of cases that flip) x (2 x share of flips that gain - 1)."""
    flips = gains + losses
    steady = max(count - flips, 0)
    above_zero = _toss(gains, losses) < alpha / 2
    # Take the share of flips from the cautious side: few if they help, many if they may hurt.
    shape = (flips, steady + 1) if above_zero else (flips + 1, steady)
    if not gains:
        return -float(betaincinv(*shape, 1 - alpha / 2)) if steady else -1.0
    flip_shares = betaincinv(*shape, _GRID) if shape[1] else np.ones(1)
    low, high = (0.0, 1.0) if above_zero else (-1.0, 0.0)
    for _ in range(24):
        middle = (low + high) / 2
        chance = betainc(gains, losses + 1, np.clip((1 + middle / flip_shares) / 2, 0, 1)).mean()
        low, high = (middle, high) if chance < alpha / 2 else (low, middle)
    return (low + high) / 2


def holm(p_values: Sequence[float]) -> list[float]:
    """Correct p-values for there being several, by Holm's method. A missing one stays missing."""
    ranked = sorted((value, place) for place, value in enumerate(p_values) if not math.isnan(value))
    corrected, highest = list(p_values), 0.0
    for rank, (value, place) in enumerate(ranked):
        corrected[place] = highest = min(1.0, max(highest, value * (len(ranked) - rank)))
    return corrected


def cases_needed(gap: float, mean_square: float, comparisons: int = 1) -> int:
    """Estimate the cases that would show a true gap of this size four times in five.

    This is the usual normal approximation for McNemar's test, with a continuity correction
    because the exact test is more cautious. `mean_square` is the share of cases that flip.
    """
    flips = max(mean_square, gap**2)
    level = ndtri(1 - ALPHA / 2 / comparisons)
    spread = level * math.sqrt(flips) + ndtri(POWER) * math.sqrt(flips - gap**2)
    return math.ceil(float(spread / gap) ** 2 + 2 / gap)


def cases_needed_by_chance(gap: float, variance: float, comparisons: int = 1) -> int:
    """Estimate the same for `chance_difference`, from the variance of the cases' differences."""
    counts = np.unique(np.geomspace(2, 1e7, 2000).astype(int))
    level = stdtrit(counts - 1, 1 - ALPHA / 2 / comparisons)
    half = level * np.sqrt((variance + _UNSEEN_SQUARES / counts) / (counts - 1))
    found = half + _CONTINUITY / counts + ndtri(POWER) * np.sqrt(variance / counts)
    return int(counts[np.argmax(found <= gap)])
