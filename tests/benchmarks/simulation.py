"""Checks the statistics on experiments whose truth is known. docs/method.md has the figures.

python -m tests.benchmarks.simulation
"""

import numpy as np
from scipy import stats

from toolkit.experiments.decisions import decide
from toolkit.experiments.statistics import ALPHA, chance_difference, holm, paired_difference, wilson

RUNS = 4000


def alike(random, cases):
    """Every case is as hard as any other."""
    return np.full((2, cases), 0.7)


def mixed(random, cases):
    """Cases are mostly easy or mostly hard, in both variants alike."""
    return np.tile(random.beta(0.7, 0.3, cases), (2, 1))


def swapped(random, cases):
    """Each variant has its own hard cases, which no number of repeats averages out."""
    return random.beta(0.35, 0.15, (2, cases))


def lopsided(random, cases):
    """The variant is a little better on nine cases in ten, and far worse on the tenth."""
    rare = random.random(cases) < 0.1
    return np.array([np.full(cases, 0.9), np.where(rare, 0.0, 1.0)])


def better(random, cases):
    """The variant mends half of the baseline's mistakes, which is worth 15 points."""
    chance = random.beta(0.7, 0.3, cases)
    return np.array([chance, (1 + chance) / 2])


# Each world with the baseline's true accuracy and the true difference.
WORLDS = {
    alike: (0.7, 0),
    mixed: (0.7, 0),
    swapped: (0.7, 0),
    lopsided: (0.9, 0),
    better: (0.7, 0.15),
}


def simulate(world, cases, repeats, runs=RUNS):
    """Give how often the variants are called different, and how often each interval covers."""
    random, (accuracy, gap) = np.random.default_rng(0), WORLDS[world]
    results = []
    for _ in range(runs):
        baseline, variant = random.binomial(repeats, world(random, cases)) / repeats
        found, (low, high) = paired_difference(variant - baseline), wilson(baseline.mean(), cases)
        results.append(
            (found.p_value < ALPHA, found.low <= gap <= found.high, low <= accuracy <= high)
        )
    return np.mean(results, axis=0)


def any_false_alarm(cases, variants, runs=RUNS):
    """Give how often any of several equally good variants is called different from the baseline."""
    alarms = 0
    for baseline, *others in np.random.default_rng(0).binomial(1, 0.7, (runs, variants + 1, cases)):
        alarms += (
            min(holm([paired_difference(other - baseline).p_value for other in others])) < ALPHA
        )
    return alarms / runs


# Differences in chance whose true mean is zero.
CHANCE_WORLDS = {
    "normal": lambda random, size: random.normal(0, 0.25, size).clip(-1, 1),
    "exponential": lambda random, size: (random.exponential(size=size) - 1) * 0.12,
    "rare large loss": lambda random, size: np.where(random.random(size) < 0.1, -0.9, 0.1),
    "all or nothing": lambda random, size: random.choice([-1.0, 1.0], size),
    "hard cases swap": lambda random, size: np.subtract(*random.beta(0.35, 0.15, (2, *size))),
}


def is_called_different(changes):
    return decide(chance_difference(changes)) in ("better", "worse")


def false_by_chance(world, cases, runs=RUNS):
    """Give how often our test, and the plain t-test, call equal variants different."""
    samples = CHANCE_WORLDS[world](np.random.default_rng(0), (runs, cases))
    errors = samples.std(axis=1, ddof=1) / cases**0.5
    plain = abs(samples.mean(axis=1)) > stats.t.ppf(0.975, cases - 1) * errors
    return np.mean([is_called_different(sample) for sample in samples]), plain.mean()


def worst_two_point_world(cases, steps=100):
    """Give the exact rate of false verdicts in the worst world of just one gain and one loss."""
    worst, losers = 0, np.arange(cases + 1)
    for gain in np.linspace(1 / steps, 1, steps):
        for loss in (0.25, 0.5, 1):
            odds = stats.binom.pmf(losers, cases, gain / (gain + loss))
            samples = {k: [-loss] * k + [gain] * (cases - k) for k in losers[odds > 1e-6]}
            worst = max(worst, sum(odds[k] for k in samples if is_called_different(samples[k])))
    return worst


def main():
    for cases in (12, 20, 50, 200):
        ours, plain = np.max([false_by_chance(world, cases) for world in CHANCE_WORLDS], axis=0)
        print(
            f"By chance, {cases} cases: called different in {ours:.1%} at most (plain t-test "
            f"{plain:.1%}); worst two-point world {worst_two_point_world(cases):.1%}"
        )
    print("world     repeats cases  called different  difference covered  accuracy covered")
    for world in WORLDS:
        for repeats in (1, 5):
            for cases in (20, 50, 200):
                shares = "".join(f"{share:18.1%}" for share in simulate(world, cases, repeats))
                print(f"{world.__name__:10}{repeats:7}{cases:6}{shares}", flush=True)
    for cases in (20, 50, 200):
        share = any_false_alarm(cases, 5)
        print(f"{cases} cases: any of five equal variants is called different in {share:.1%}")


if __name__ == "__main__":
    main()
