"""`improve` beside stock GEPA, with the same writer, cases, score and number of model calls.

    python -m tests.benchmarks.improving_peers DATA_FOLDER [shop 1]

It needs the `bench` extra. docs/results.md has the figures.
"""

import argparse
from pathlib import Path

import gepa

from tests.benchmarks.improving import figures
from tests.benchmarks.tool_groups import tools_and_cases
from toolkit import chat_model, compare, improve, split_cases


class Adapter:
    """GEPA's view of the task. A case's score is its chance, which is what `improve` goes by."""

    propose_new_texts = None

    def __init__(self, tools):
        self.tools, self.model, self.keys = tools, chat_model(), set()

    def evaluate(self, batch, candidate, capture_traces=False):
        result = compare(self.tools, {"candidate": candidate}, batch, orders=1, progress=False)
        self.keys.update(result.recording_keys)
        by_query = {trial["query"]: trial for trial in result.trials.to_dict("records")}
        trials = [by_query[query] for query, _ in batch]
        return gepa.EvaluationBatch(
            [trial["chosen"] for trial in trials],
            [trial["chance"] for trial in trials],
            trials if capture_traces else None,
        )

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return {
            name: [
                {
                    "Inputs": trial["query"],
                    "Generated Outputs": trial["chosen"] or "no tool call",
                    "Feedback": f"The instruction is the description of the tool {name}. This "
                    f"query needs {trial['expected'] or 'no tool'}, so the outcome is: "
                    f"{trial['outcome']}.",
                }
                for trial in eval_batch.trajectories
            ]
            for name in components_to_update
        }

    def write(self, prompt):
        reply = self.model.invoke(prompt)
        self.keys.add(reply.exchanges[0].recording.key)
        return reply.content


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*", default=["shop", "1"])
    arguments = parser.parse_args()
    for name in arguments.sets:
        tools, cases = tools_and_cases(arguments.folder, name)
        ours = improve(tools, cases, progress=False)
        calls = len(ours.recording_keys) - len(ours.trials)
        tuning, held_out = split_cases(cases, 0.4)
        adapter = Adapter(tools)
        found = gepa.optimize(
            {tool.name: tool.description for tool in ours.tools},
            [
                tuple(case)
                for case in tuning[["query", "expected"]].replace({float("nan"): None}).to_numpy()
            ],
            adapter=adapter,
            reflection_lm=adapter.write,
            # A call that a recording answers is counted once, for both.
            stop_callbacks=lambda _, keys=adapter.keys, most=calls: len(keys) >= most,
        )
        variants = {"current": {}, "gepa": found.best_candidate}
        theirs = compare(tools, variants, held_out, progress=False)
        print(f"== {name}, improve: {figures(ours)}; {calls} calls")
        print(f"== {name}, GEPA: {figures(theirs)}; {len(adapter.keys)} calls", flush=True)


if __name__ == "__main__":
    main()
