"""`compare` and `evaluate`: ask a model which tool it would call, and score its choices.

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
from toolkit.experiments.design import Arm, Suite, Trial, lay_out, read_suite
from toolkit.experiments.errors import ExperimentError
from toolkit.experiments.judging import RIGHT, needs_whole_reply
from toolkit.experiments.options import SETTINGS, Options
from toolkit.experiments.progress import Progress
from toolkit.experiments.runner import run_trials
from toolkit.experiments.tables import trials_frame
from toolkit.experiments.variants import added, changed, read_variants
from toolkit.util.secrets import redact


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
            None drops the tool. A list of tools in place of the changes is all that is offered.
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
        concurrency: The most requests under way at once. The default is the model's.
        executor: Any `concurrent.futures` executor, to send the requests from.
        progress: Whether to show a progress bar, or a function to call with each `Progress`.
        stop: An event that another thread can set to end the run with `Stopped`.
    """
    options = Options(
        orders=orders,
        repeats=repeats,
        seed=seed,
        system_prompt=system_prompt,
        method=method,
        index=index,
        retrieve=retrieve,
        refresh=refresh,
        concurrency=concurrency,
        executor=executor,
        progress=progress,
        stop=stop,
    )
    suite = read_suite(tools, cases)
    names = suite.tool_names()
    changes = read_variants(variants, names)
    extra = {label: added(each, names) for label, each in changes.items()}
    has_list = any(isinstance(each, list | tuple) for each in variants.values())
    if (has_list or any(extra.values())) and any(each.tools for each in suite.cases):
        raise ExperimentError(
            "These cases bring their own tools, so a variant cannot be a list of tools or add "
            "one. Give {tool name: change} for the tools that the cases have."
        )
    asked = as_model(model)
    arms = [Arm(label, asked, changes[label], retrieve, extra[label]) for label in changes]
    return run_experiment(suite, arms, options)


def evaluate(tools: Any, cases: Any, **options: Any) -> Comparison:
    """Score the tools as they are, as one variant labelled "tools", with `compare`'s keywords."""
    return compare(tools, {"tools": {}}, cases, **options)


MAX_TRIALS = 1_000_000
MAX_VARIANTS = 100


def run_experiment(
    suite: Suite, arms: Sequence[Arm], options: Options, sweep: str | None = None
) -> Comparison:
    """Ask every case in every arm. All input is checked before the first request."""
    count = len(suite.cases) * len(arms) * options.repeats
    if count > MAX_TRIALS or len(arms) > MAX_VARIANTS:
        raise ExperimentError(
            f"This would be {count:,} trials of {len(arms):,} variants, and the limits are "
            f"{MAX_TRIALS:,} and {MAX_VARIANTS}. Use fewer cases, variants or repeats."
        )
    if not arms or len({arm.label for arm in arms}) < len(arms):
        raise ExperimentError("A sweep needs at least one level, and no level twice.")
    trials = list(lay_out(suite.cases, arms, options))
    asked_again = run_trials(trials, options)
    cases = to_frame(suite.cases)
    cases.index = pd.Index([case.number for case in suite.cases], name="case")
    # A change to a name that cases use for tools of their own must stay a change, not a tool.
    shared = {} if "tools" in cases else {tool.name: tool for tool in suite.tools}
    return Comparison(
        trials=trials_frame(list(map(_row, trials))),
        cases=cases,
        tools=suite.tools,
        variants={
            arm.label: {
                name: changed(shared[name], arm.changes) if name in shared else change
                for name, change in arm.changes.items()
            }
            for arm in arms
        },
        model_names={arm.label: arm.model.name for arm in arms},
        settings={name: getattr(options, name) for name in SETTINGS},
        run_notes=list(_notes(suite, arms, trials, asked_again)),
        recording_keys=sorted({key for trial in trials for key in trial.answer.recording_keys}),
        sweep=sweep,
        distractors=list(max(arms, key=lambda arm: len(arm.distractors)).distractors),
        models={arm.label: arm.model for arm in arms},
        index=options.index,
    )


def _row(trial: Trial) -> tuple[Any, ...]:
    """Give the values of `tables.COLUMNS`."""
    menu, case, answer, expected = trial.menu, trial.case, trial.answer, trial.case.calls
    outcome = trial.outcome
    judged = answer.calls if needs_whole_reply(expected) else answer.calls[:1]
    generated = trial.want == "reply"
    arguments = [dict(call["args"]) for call in judged if generated]
    wanted = expected[0].names[0]
    return (
        trial.arm.label,
        case.number,
        trial.repeat,
        case.query,
        case.expected,
        " + ".join(menu.originals.get(call["name"], call["name"]) for call in judged) or None,
        outcome,
        None if answer.error else outcome == RIGHT,
        trial.order,
        menu.names.index(wanted) + 1 if wanted in menu.tools else None,
        menu.names,
        " + ".join(call["name"] for call in answer.calls) or None,
        arguments[0] if len(arguments) == 1 else arguments or None,
        answer.probability,
        trial.chance,
        "generation" if generated else "probabilities",
        answer.source,
        answer.model or trial.arm.model.name,
        redact(str(answer.error) or repr(answer.error)) if answer.error else None,
        answer.usage.get("input_tokens"),
        answer.usage.get("output_tokens"),
        answer.seconds,
    )


def _notes(
    suite: Suite, arms: Sequence[Arm], trials: list[Trial], asked_again: int
) -> Iterator[str]:
    if suite.copies:
        yield f"Rows left out because they repeat an earlier case: {suite.copies:,}."
    asked: dict[str, list[object]] = defaultdict(list)
    for trial in trials:
        asked[trial.arm.label].append((id(trial.arm.model), trial.menu.text))
    baseline, *others = asked
    for label in others:
        if asked[label] == asked[baseline]:
            yield f"{label!r} offers exactly the same tools as {baseline!r}."
    for arm in arms:
        if dropped := [name for name, change in arm.changes.items() if change is None]:
            yield (
                f"{arm.label!r} does not offer {', '.join(dropped)}. A case that needs a tool that "
                "is not offered counts as wrong."
            )
    if asked_again:
        yield (
            "Recorded answers asked for again, because the model may have changed since: "
            f"{asked_again:,}."
        )
    ids = {(trial.arm.model.name, trial.answer.model) for trial in trials if trial.answer.model}
    for name, count in sorted(Counter(name for name, _ in ids).items()):
        if count > 1:
            seen = ", ".join(sorted(returned for given, returned in ids if given == name))
            yield f"{name} answered under several ids ({seen}), so it may not be one model."
