"""How often drafted and real queries agree on which of two sets of descriptions is the better.

    python -m tests.benchmarks.drafts DATA_FOLDER [1 2 3 4 5]

Each MetaTool group has three sets, and so three pairs. docs/results.md has the figures.
"""

import argparse
from itertools import combinations
from pathlib import Path

from tests.benchmarks.tool_groups import METATOOL, metatool, plugins
from toolkit import compare, draft_cases

PER_TOOL = 5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("groups", nargs="*", default=METATOOL)
    arguments = parser.parse_args()
    for group in arguments.groups:
        tools, real = metatool(arguments.folder, int(group))
        known = {tool["name"]: plugins(arguments.folder)[tool["name"]] for tool in tools}
        sets = {
            "humans": {},
            "models": {name: each["description_for_model"] for name, each in known.items()},
            "four words": {x["name"]: " ".join(x["description"].split()[:4]) for x in tools},
        }
        drafted = draft_cases(tools, PER_TOOL, progress=False)
        both = [compare(tools, sets, cases, orders=1, progress=False) for cases in (real, drafted)]
        print(
            f"== {group}: {len(drafted)} drafts, accuracy",
            [x.summary["accuracy"].iloc[0] for x in both],
        )
        for pair in combinations(sets, 2):
            rows = [
                each.rerun({label: sets[label] for label in pair}, progress=False).summary.iloc[1]
                for each in both
            ]
            said = [f"{row['chance_diff']:+.1%} ({row['decision']})" for row in rows]
            agree = rows[0]["chance_diff"] * rows[1]["chance_diff"] > 0
            print(f"{pair}: real {said[0]}, drafted {said[1]}, same side: {agree}", flush=True)


if __name__ == "__main__":
    main()
