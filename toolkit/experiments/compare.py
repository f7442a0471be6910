"""`compare` and `evaluate` ask a model which tool it would call. `estimate` says what that costs.

`design` lays out the trials, `runner` gets their answers, `judging` scores them, and `Comparison`
sums them up.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from threading import Event
from typing import Any

import pandas as pd

from toolkit.core.model import ChatModel, as_model
from toolkit.experiments.cases import to_frame
from toolkit.experiments.comparison import Comparison
from toolkit.experiments.cost import Cost
from toolkit.experiments.design import Arm, Suite, Trial, lay_out, read_suite
from toolkit.experiments.errors import ExperimentError
from toolkit.experiments.options import SETTINGS, Options
from toolkit.experiments.progress import Progress
from toolkit.experiments.runner import estimate_trials, run_trials
from toolkit.experiments.trials import trial_row, trials_frame
from toolkit.experiments.variants import Changes, added, changed
from toolkit.util.language import tr

MAX_TRIALS = 1_000_000
MAX_VARIANTS = 100


def compare(
    tools: Any,
    variants: Mapping[str, Any],
    cases: Any,
    *,
    model: ChatModel | str | None = None,
    orders: int = 2,
    repeats: int = 1,
    seed: int = 0,
    system_prompt: str | None = None,
    method: str = "auto",
    retrieve: int | None = None,
    index: Callable[..., Any] | None = None,
    refresh: bool = False,
    budget: int | None = None,
    concurrency: int | None = None,
    executor: Executor | None = None,
    progress: bool | Callable[[Progress], object] = True,
    stop: Event | None = None,
) -> Comparison:
    """Ask every case under every variant of the tools, and compare each with the first.

    No tool is run. Answers are recorded, so running again asks only for what is new.

    Args:
        tools: Tools, functions or definitions. It may be empty if the cases bring their own.
        variants: `{label: {tool name: change}}`, where `{}` means unchanged. A change is a
            description, a tool, or a dict with `name`, `description` or `parameter_descriptions`.
            None drops the tool. A list or a file of tools in place of the changes is all that is
            offered. `Variant(changes, system_prompt=...)` changes the system prompt too.
        cases: A file, a DataFrame or `(query, expected)` pairs: see `load_cases`.
        model: A model or a spec. None is the default model.
        orders: How many orders of the tools to spread over the cases. It adds no requests.
        repeats: How often to ask each case in each variant, for a model that samples.
        seed: Decides which case gets which order.
        system_prompt: Sent before every query.
        method: "auto" reads the name from token probabilities where it can; "generate" never does.
        retrieve: Offer only this many tools, the best that an index finds for the query.
        index: Makes that index from a variant's tools. The default is `ToolIndex`.
        refresh: Ask again even where there is a recording.
        budget: The most tokens to spend. The run ends with `Stopped`, and the next one goes on.
        concurrency: The most requests under way at once. The default is the model's.
        executor: Any `concurrent.futures` executor, to send the requests from.
        progress: Whether to show a progress bar, or a function to call with each `Progress`.
        stop: An event that another thread can set to end the run with `Stopped`.
    """
    options = Options(
        model=model,
        orders=orders,
        repeats=repeats,
        seed=seed,
        system_prompt=system_prompt,
        method=method,
        index=index,
        retrieve=retrieve,
        refresh=refresh,
        budget=budget,
        concurrency=concurrency,
        executor=executor,
        progress=progress,
        stop=stop,
    )
    return run_experiment(*_arms(tools, variants, cases, options), options)


def evaluate(tools: Any, cases: Any, **options: Any) -> Comparison:
    """Score the tools as they are, as one variant labelled "tools", with `compare`'s keywords."""
    return compare(tools, {"tools": {}}, cases, **options)


def estimate(tools: Any, variants: Mapping[str, Any], cases: Any, **options: Any) -> Cost:
    """Give the requests, tokens and price of `compare` with these arguments, and ask nothing."""
    settings = Options(**options)
    return estimate_trials(_trials(*_arms(tools, variants, cases, settings), settings), settings)


def _arms(tools: Any, variants: Any, cases: Any, options: Options) -> tuple[Suite, list[Arm]]:
    suite, model = read_suite(tools, cases, variants), as_model(options.model)
    return suite, [
        Arm(label, model, changes, options.retrieve, added(changes, suite.names))
        for label, changes in suite.variants.items()
    ]


def _trials(suite: Suite, arms: Sequence[Arm], options: Options) -> list[Trial]:
    count = len(suite.cases) * len(arms) * options.repeats
    if count > MAX_TRIALS or len(arms) > MAX_VARIANTS:
        raise ExperimentError(
            f"This would be {count:,} trials of {len(arms):,} variants, and the limits are "
            f"{MAX_TRIALS:,} and {MAX_VARIANTS}. Use fewer cases, variants or repeats."
        )
    if not arms or len({arm.label for arm in arms}) < len(arms):
        raise ExperimentError("A sweep needs at least one level, and no level twice.")
    return list(lay_out(suite.cases, arms, options))


def run_experiment(
    suite: Suite, arms: Sequence[Arm], options: Options, sweep: str | None = None
) -> Comparison:
    """Ask every case in every arm. All input is checked before the first request."""
    trials = _trials(suite, arms, options)
    run_notes = run_trials(trials, options)
    copies = _copies(trials)
    # The index is "case", so a column of the user's own must not be.
    cases = to_frame(suite.cases).rename(columns={"case": "case_case"})
    cases.index = pd.Index([case.number for case in suite.cases], name="case")
    # A change to a name that cases use for tools of their own must stay a change, not a tool.
    shared = {} if "tools" in cases else {tool.name: tool for tool in suite.tools}
    return Comparison(
        trials=trials_frame(list(map(trial_row, trials)), cases),
        cases=cases,
        tools=suite.tools,
        variants={
            arm.label: Changes(
                {
                    name: changed(shared[name], arm.changes) if name in shared else change
                    for name, change in arm.changes.items()
                },
                arm.changes.system_prompt,
            )
            for arm in arms
        },
        model_names={arm.label: arm.model.name for arm in arms},
        settings={name: getattr(options, name) for name in SETTINGS},
        run_notes=[*_notes(suite, arms, trials, copies), *run_notes],
        copies=[label for label in copies if arms[0].model.is_recorded],
        recording_keys=sorted({key for trial in trials for key in trial.answer.recording_keys}),
        sweep=sweep,
        distractors=list(max(arms, key=lambda arm: len(arm.distractors)).distractors),
        models={arm.label: arm.model for arm in arms},
        index=options.index,
    )


def _copies(trials: list[Trial]) -> list[str]:
    """Give the variants that make just the baseline's requests."""
    asked: dict[str, list[object]] = defaultdict(list)
    for trial in trials:
        asked[trial.arm.label].append((trial.key, trial.menu.names))
    baseline, *others = asked
    return [label for label in others if asked[label] == asked[baseline]]


def _notes(
    suite: Suite, arms: Sequence[Arm], trials: list[Trial], copies: list[str]
) -> Iterator[str]:
    if suite.copies:
        yield tr(
            "Rows left out because they repeat an earlier case: {copies:,}.", copies=suite.copies
        )
    for label in copies:
        yield tr(
            "{label!r} offers exactly the same tools as {baseline!r}.",
            label=label,
            baseline=arms[0].label,
        )
    for arm in arms:
        if dropped := [name for name, change in arm.changes.items() if change is None]:
            yield (
                tr(
                    "{label!r} does not offer {dropped}. A case that needs a tool that is not "
                    "offered counts as wrong.",
                    label=arm.label,
                    dropped=", ".join(dropped),
                )
            )
    ids = {(trial.arm.model.name, trial.answer.model) for trial in trials if trial.answer.model}
    for name, count in sorted(Counter(name for name, _ in ids).items()):
        if count > 1:
            seen = ", ".join(sorted(returned for given, returned in ids if given == name))
            yield tr(
                "{name} answered under several ids ({seen}), so it may not be one model.",
                name=name,
                seen=seen,
            )
