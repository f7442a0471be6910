"""Experiments that change something other than wording. Each takes `compare`'s keywords.

A sweep gives a Comparison whose variants are its levels, so the statistics are the same.
"""

import random
from collections.abc import Iterable, Mapping
from typing import Any

from toolkit.core.model import ChatModel, as_model
from toolkit.experiments.compare import run_experiment
from toolkit.experiments.comparison import Comparison
from toolkit.experiments.design import Arm, read_suite
from toolkit.experiments.errors import ExperimentError
from toolkit.experiments.options import Options, require_count
from toolkit.experiments.variants import read_tools
from toolkit.util.language import translatable
from toolkit.util.text import plural


def sweep_distractors(
    tools: Any, distractors: Any, cases: Any, counts: Iterable[int] | None = None, **options: Any
) -> Comparison:
    """Scatter more and more tools that no case needs among the real ones.

    Each level keeps the distractors of the smaller ones. The default is none, half and all.
    """
    settings, suite = Options(**options), read_suite(tools, cases)
    real = {tool.name for tool in suite.tools}
    spare = [tool for tool in read_tools(distractors) if tool.name not in real]
    random.Random(int(settings.seed)).shuffle(spare)
    levels = sorted({0, len(spare) // 2, len(spare)}) if counts is None else list(counts)
    for level in levels:
        require_count("a count", level, least=0)
        if level > len(spare):
            raise ExperimentError(f"A level needs {level} distractors, and there are {len(spare)}.")
    model = as_model(settings.model)
    arms = [
        Arm(
            plural(level, "distractor"),
            model,
            retrieve=settings.retrieve,
            distractors=spare[:level],
        )
        for level in levels
    ]
    return run_experiment(suite, arms, settings, translatable("Tools added"))


def sweep_position(
    tools: Any, cases: Any, positions: Iterable[int] | None = None, **options: Any
) -> Comparison:
    """List each case's expected tool first, second and so on. Cases that need none are left out."""
    settings, suite = Options(**{"orders": 1, **options}), read_suite(tools, cases)
    with_tool = [case for case in suite.cases if case.calls[0].names[0]]
    if not with_tool or settings.retrieve:
        raise ExperimentError(
            "A sweep of position needs cases that expect a tool, and no retrieve."
        )
    places = min(len(case.available) for case in with_tool)
    levels = list(range(1, places + 1) if positions is None else positions)
    for level in levels:
        require_count("a position", level)
        if level > places:
            raise ExperimentError(f"There is no position {level} among {plural(places, 'tool')}.")
    model = as_model(settings.model)
    arms = [Arm(f"position {level}", model, position=level) for level in levels]
    return run_experiment(
        suite._replace(cases=with_tool), arms, settings, translatable("Place of the right tool")
    )


def sweep_models(
    tools: Any,
    cases: Any,
    models: Iterable[ChatModel | str] | Mapping[str, ChatModel | str],
    **options: Any,
) -> Comparison:
    """Ask several models. Give `{label: model}` where their names would not tell them apart."""
    settings, suite = Options(**options), read_suite(tools, cases)
    if isinstance(models, Mapping):
        labelled = [(str(label), as_model(model)) for label, model in models.items()]
    else:
        listed = [models] if isinstance(models, str | ChatModel) else models
        labelled = [(model.name, model) for model in map(as_model, listed)]
    if len(dict(labelled)) < len(labelled):
        raise ExperimentError('Two models have one name. Label them: {"first": a, "second": b}.')
    arms = [Arm(label, model, retrieve=settings.retrieve) for label, model in labelled]
    return run_experiment(suite, arms, settings)


def sweep_retrieval(
    tools: Any, cases: Any, ks: Iterable[int | None] = (None, 5), **options: Any
) -> Comparison:
    """Offer only the best `k` tools that an index finds for each query. None offers them all."""
    settings, suite = Options(**options), read_suite(tools, cases)
    model, arms = as_model(settings.model), []
    for k in ks:
        if k is not None:
            require_count("k", k)
        arms.append(Arm("all tools" if k is None else f"top {k}", model, retrieve=k))
    return run_experiment(suite, arms, settings, translatable("Tools offered"))
