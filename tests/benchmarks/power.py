"""The cases that each test needs, on the real model's answers. docs/method.md has the figures.

    python -m tests.benchmarks.power DATA_FOLDER

Each set's cases are drawn with replacement, 1,000 times for each size. A test has enough cases when
it gives the direction of the whole set's gap in accuracy four times in five.
"""

import sys
from pathlib import Path

import numpy as np

from tests.benchmarks.public_results import run
from toolkit.experiments.decisions import decide, disputes
from toolkit.experiments.statistics import POWER, chance_difference, paired_difference

DRAWS, MOST_CASES = 1000, 1000


def by_accuracy(right, chance):
    return decide(paired_difference(right))


def by_chance(right, chance):
    gap = chance_difference(chance)
    return "unsure" if disputes(paired_difference(right), gap) else decide(gap)


def power(rule, result, cases):
    right, chance = (
        table.diff(axis=1).iloc[:, 1].to_numpy()
        for table in (result.scores, result.evidence.chances)
    )
    truth = "better" if right.mean() > 0 else "worse"
    draws = np.random.default_rng(0).integers(len(right), size=(DRAWS, cases))
    return np.mean([rule(right[draw], chance[draw]) == truth for draw in draws])


def needed(rule, result):
    if power(rule, result, MOST_CASES) < POWER:
        return f"over {MOST_CASES}"
    low, high = 4, MOST_CASES
    while high > max(1.04 * low, low + 1):
        middle = max(round((low * high) ** 0.5), low + 1)
        low, high = (low, middle) if power(rule, result, middle) >= POWER else (middle, high)
    return high


if __name__ == "__main__":
    for part in ("hotel", "shop", "office", "campus_zh", "metatool"):
        result = run(Path(sys.argv[1]), part)
        old, new = (needed(rule, result) for rule in (by_accuracy, by_chance))
        print(f"{part}: {old} cases by accuracy, {new} by chance", flush=True)
