"""Tool choice on public data, and on the shipped case sets. docs/results.md has the figures.

    python -m tests.benchmarks.public_results DATA_FOLDER [multiple irrelevance metatool shop ...]

The folder holds `bfcl/` and `metatool/`. The model is the default one. An interrupted run resumes.
"""

import argparse
import json
import random
from pathlib import Path

from toolkit import case_set, compare, estimate, evaluate, load_cases

ROWS, SEED, GROUP = 100, 0, 5
PUBLIC = ("multiple", "irrelevance", "metatool")


def bfcl(folder, name):
    """Score the name of the call on a seeded sample of rows."""
    cases = load_cases(folder / "bfcl" / f"BFCL_v4_{name}.json").sample(ROWS, random_state=SEED)
    result = evaluate([], cases.drop(columns="arguments", errors="ignore"), orders=1)
    if name == "multiple":
        print(f"A random pick scores {(1 / cases['tools'].map(len)).mean():.0%}.")
    return result


def metatool(folder):
    """Two queries for each of 50 plugins, in fixed groups of five under their real names."""
    plugins = json.loads((folder / "metatool" / "plugin_info.json").read_text(encoding="utf-8"))
    human = {plugin["name_for_model"]: plugin["description_for_human"] for plugin in plugins}
    model = {plugin["name_for_model"]: plugin["description_for_model"] for plugin in plugins}
    queries = load_cases(folder / "metatool" / "all_clean_data.csv").groupby("expected")["query"]
    differing = [name for name in sorted(queries.groups) if human.get(name) != model.get(name)]
    chance = random.Random(SEED)
    names = chance.sample(differing, ROWS // 2)
    cases = [
        {
            "query": query,
            "expected": name,
            "tools": [{"name": each, "description": human[each]} for each in group],
        }
        for group in (names[start : start + GROUP] for start in range(0, len(names), GROUP))
        for name in group
        for query in chance.sample(list(queries.get_group(name).unique()), 2)
    ]
    variants = {"for humans": {}, "for models": {name: model[name] for name in names}}
    return compare([], variants, cases, orders=1)


def shipped(name):
    each = case_set(name)
    return compare(each.tools, each.variants, each.cases)


def run(folder, part):
    if part in ("multiple", "irrelevance"):
        return bfcl(folder, part)
    return metatool(folder) if part == "metatool" else shipped(part)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "parts",
        nargs="*",
        default=[*PUBLIC, "hotel", "shop", "office", "campus_zh", "travel"],
    )
    arguments = parser.parse_args()
    for part in arguments.parts:
        print(f"\n== {part}")
        result = run(arguments.folder, part)
        print(result, result.outcomes.to_string(), sep="\n\n", end="\n\n")
        if "kind" in result.trials:
            print(result.trials.groupby(["variant", "kind"])["outcome"].value_counts())
        cost = estimate(
            result.tools, result.variants, result.cases, refresh=True, **result.settings
        )
        share = cost.input_tokens / result.trials["input_tokens"].sum()
        print(f"The estimate is {share:.0%} of the input tokens.", flush=True)


if __name__ == "__main__":
    main()
