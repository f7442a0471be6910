"""Checks that score a student's descriptions on the model, with cases that no lesson shows."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from toolkit.core.tools import BaseTool, StructuredTool
from toolkit.course.exercises import hidden_file, require
from toolkit.util.errors import ModelError
from toolkit.util.language import sentences_joined, tr

if TYPE_CHECKING:
    import pandas as pd

_LONGEST, _FEWEST_WORDS = 400, 4
# So many words in a row from the lesson make a text the lesson's.
_COPIED = 5


def services(descriptions: Mapping[str, str]) -> list[BaseTool]:
    """Make tools that each take a question, and differ only in name and description."""
    schema = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
    return [StructuredTool(None, *each, args_schema=schema) for each in descriptions.items()]


def require_descriptions(answer: Any, *names: str) -> None:
    require(
        isinstance(answer, Mapping) and set(answer) == set(names),
        tr("Give a dict with a description for each of: {names}.", names=", ".join(names)),
    )


def require_own_words(name: str, text: Any, shown: Sequence[str], longest: int = _LONGEST) -> None:
    """Refuse a description that is too short to say anything, or is copied from the lesson."""
    from toolkit.experiments.quoting import repeats, words_of

    require(isinstance(text, str), tr("The description of {name} must be text.", name=name))
    require(
        len(text) <= longest,
        tr("Keep the description of {name} within {number} characters.", name=name, number=longest),
    )
    require(
        len({word for word in words_of(text) if len(word.encode()) > 1}) >= _FEWEST_WORDS,
        tr("Say what {name} is for, in {number} words or more.", name=name, number=_FEWEST_WORDS),
    )
    copied = next((each for each in shown if repeats(text, each, _COPIED)), None)
    require(
        len(set(words_of(text)).difference(*map(words_of, shown))) >= 2 or copied,
        tr("The description of {name} has only the lesson's words. Add your own.", name=name),
    )
    require(
        copied is None,
        tr(
            "The description of {name} copies the lesson's {copied!r}. Say in your own words what "
            "all its requests have in common.",
            name=name,
            copied=copied,
        ),
    )


def trials_of(result: Any) -> "pd.DataFrame":
    """Give a comparison's trials. A failed request is no wrong answer, so it ends the check."""
    trials: pd.DataFrame = result.trials
    if failures := trials["error"].dropna().tolist():
        raise ModelError(failures[0])
    return trials


def require_score(tools: Sequence[BaseTool], descriptions: Any, file: str, needed: int) -> str:
    """Score new descriptions beside the old ones.

    They pass with `needed` right answers, and a third of each edited tool's, if the comparison
    also finds them better. A strong model may leave no room for that, so a perfect score passes.
    """
    from toolkit.experiments.compare import compare

    result = compare(tools, {"before": {}, "yours": descriptions}, hidden_file(file), orders=1)
    trials = trials_of(result)
    right, yours = trials.groupby("variant").correct.sum(), trials[trials.variant == "yours"]
    score = tr(
        "The model chose rightly in {right} of {total} hidden cases ({before} before your edit).",
        right=right["yours"],
        total=len(yours),
        before=right["before"],
    )
    # The kind of mistake is fair help. The queries would invite tuning to them.
    missed = yours[yours.outcome != "right"].fillna({"chosen": tr("no tool")})
    mistakes: Any = missed.groupby(["expected", "chosen"]).size().nlargest(2)
    kinds = tr(" and ").join(
        tr("{count} for {expected} went to {chosen}", count=count, expected=expected, chosen=chosen)
        for (expected, chosen), count in mistakes.items()
    )
    advice = tr(
        "Of the questions, {kinds}. Name more of the things that users ask that tool about.",
        kinds=kinds,
    )
    need = tr("You need {number}.", number=needed)
    require(right["yours"] >= needed, sentences_joined([score, need, advice]))
    for name in descriptions:
        need = tr("But {name} gets under a third of its own.", name=name)
        require(result.per_tool["yours"][name] > 0.33, sentences_joined([score, need, advice]))
    decision = result.summary["decision"]["yours"]
    need = tr(
        "That is enough, but the comparison's decision is {decision!r}, and you need 'better'. "
        "Say more exactly what each tool is for, so that the model is surer.",
        decision=decision,
    )
    is_perfect = right["yours"] == len(yours) and decision == "unsure"
    require(
        decision == "better" or is_perfect, sentences_joined([score, need, advice * bool(kinds)])
    )
    return score
