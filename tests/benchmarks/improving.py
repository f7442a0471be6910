"""What `improve` gains on held-out cases. docs/results.md has the figures.

    python -m tests.benchmarks.improving DATA_FOLDER [shop office campus_zh 1 2 3 4 5]

A number is a group of MetaTool plugins. The model is the default one. An interrupted run resumes,
and then the time leaves out what was recorded.
"""

import argparse
import time
from pathlib import Path

from tests.benchmarks.tool_groups import METATOOL, VAGUE, tools_and_cases
from toolkit import improve


def figures(result):
    before, after = (row for _, row in result.summary.iterrows())
    return (
        f"accuracy {before['accuracy']:.1%} to {after['accuracy']:.1%} on {after['n']} cases, "
        f"chance {after['chance_diff']:+.1%} ({after['chance_low']:+.1%} to "
        f"{after['chance_high']:+.1%}), {after['decision']}, "
        f"prompt {before['prompt_tokens']} to {after['prompt_tokens']} tokens"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*", default=[*VAGUE, *METATOOL])
    arguments = parser.parse_args()
    for name in arguments.sets:
        tools, cases = tools_and_cases(arguments.folder, name)
        started = time.perf_counter()
        result = improve(tools, cases, progress=False)
        print(result.search.drop(columns="before").to_string(), result.verdict, sep="\n")
        calls, seconds = len(result.recording_keys), time.perf_counter() - started
        print(f"== {name}: {figures(result)}; {calls} calls, {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
