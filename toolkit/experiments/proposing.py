"""Finds the tools that lose the most cases, and has a writer propose an edit for each.

An edit only adds to the user's text. No rule can tell which words a call depends on, such as a
list of tables or the form of a date, so none is ever cut. The writer names topics, and they go into
a fixed sentence: a small writer's own sentences lowered the scores (docs/results.md).
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from toolkit.core.messages import AIMessage
from toolkit.core.tools import BaseTool
from toolkit.experiments import tables
from toolkit.experiments.judging import names_in
from toolkit.experiments.quoting import repeats, words_of
from toolkit.experiments.writer import Writer, language_of, listed_in
from toolkit.util.text import is_chinese, one_line

if TYPE_CHECKING:
    from toolkit.experiments.comparison import Comparison

_MOST_QUERIES, _LONGEST_TOPIC = 8, 100
# Topics: from one reply, added to those of an earlier round, and in one sentence.
_MOST_NEW, _MOST_ADDED, _MOST_TOPICS = 10, 4, 16
# By whether it invites calls, and whether it is Chinese: how it starts, joins its topics and ends.
_SENTENCES = {
    (True, False): ("Call it for any question or request about: ", ", ", "."),
    (False, False): ("Do not call it for: ", ", ", "."),
    (True, True): ("凡是有关以下内容的问题或请求，都调用它：", "、", "。"),
    (False, True): ("以下情况不要调用它：", "、", "。"),
}
_ASKS = (
    "List 8 general keywords for the topics of these requests",
    "List 4 broad categories that cover these requests and others like them",
    "List 4 more things of this kind that users might ask the tool about, each in a word or two",
)
# An order number or an address is one user's detail, and a question is no topic.
_DETAIL = re.compile(r"\d{3}|@|://|[?？]")


class Confusion(NamedTuple):
    """One tool's trouble. It misses its own cases if the edit `invites`, and else takes others'."""

    tool: str
    invites: bool
    expected: str
    chosen: str


def worst_confusions(
    result: "Comparison", variant: str, described: Container[str] = ()
) -> list[Confusion]:
    """Give the tools that lose half a case or more, the worst first, with their main mistake.

    A tool that misses its own cases is told what it is for, before it is told what it is not for.
    `described` are those that have been told.
    """
    values, tools = case_values(result)[variant], result.named_tools(variant)
    losses: dict[tuple[str, bool], float] = defaultdict(float)
    mistakes: dict[tuple[str, bool], Counter[tuple[str, str]]] = defaultdict(Counter)
    for trial in answered(result, variant):
        wanted = [name for name in names_in(trial.wanted) if name in tools]
        taking = [name for name in names_in(trial.got) if name in tools and name not in wanted]
        for key in [*((name, True) for name in wanted), *((name, False) for name in taking)]:
            # Taking a case counts for less: the tool that lost it is the likelier to be at fault.
            losses[key] += (1 - values[trial.case]) * (0.5 if wanted and not key[1] else 1)
            mistakes[key][trial.wanted, trial.got] += trial.wanted != trial.got
    worst: dict[str, Confusion] = {}
    for name, invites in sorted(losses, key=lambda key: -losses[key]):
        waits = not invites and name not in described and losses.get((name, True), 0) >= 1
        if losses[name, invites] >= 0.5 and not waits:
            cell = mistakes[name, invites].most_common(1)[0][0]
            worst.setdefault(name, Confusion(name, invites, *cell))
    return list(worst.values())


def case_values(result: "Comparison") -> Any:
    """Give each case's score in each variant, by the measure that decides."""
    return result.evidence.chances if result.measure == "chance" else result.scores


def answered(result: "Comparison", variant: str) -> list[Any]:
    """Give one trial for each case: a wrong one, if its repeats have any."""
    trials = tables.labelled(result.trials[result.trials["variant"] == variant])
    return list(trials.sort_values("correct", kind="stable").drop_duplicates("case").itertuples())


def confusion_of(result: "Comparison", variant: str, expected: str, chosen: str) -> Confusion:
    """Say which tool to edit for one cell of the confusion table."""
    tools = result.named_tools(variant)
    wanted = [name for name in names_in(expected) if name in tools]
    return Confusion((wanted or names_in(chosen))[0], bool(wanted), expected, chosen)


def propose(
    result: "Comparison",
    variant: str,
    confusions: Sequence[Confusion],
    writer: Writer,
    attempt: int,
    stage: str,
    tools: Mapping[str, BaseTool],
) -> list[list[str]]:
    """Give topics for each confusion's sentence. Each `attempt` asks in another way."""
    trials, queries = answered(result, variant), list(result.cases["query"])
    random.Random(f"{writer.seed} {attempt}").shuffle(trials)
    trials.sort(key=lambda trial: bool(trial.correct))
    sides = [_sides(each, trials) for each in confusions]
    prompts = [
        _prompt(each.invites, tools[each.tool], meant, attempt)
        for each, (meant, _) in zip(confusions, sides, strict=True)
    ]
    return [
        [topic for topic in _topics(reply, queries) if _tells_apart(topic, *both)][:_MOST_NEW]
        for reply, both in zip(writer.write(prompts, stage), sides, strict=True)
    ]


def _sides(confusion: Confusion, trials: list[Any]) -> tuple[list[str], list[str]]:
    """Give the queries that the sentence is about, and those that it must leave alone."""
    own = [each.query for each in trials if confusion.tool in names_in(each.wanted)]
    others = [each for each in trials if confusion.tool not in names_in(each.wanted)]
    if confusion.invites:
        return own, [each.query for each in others]
    return [each.query for each in others if confusion.tool in names_in(each.got)], own


def _prompt(invites: bool, tool: BaseTool, queries: list[str], attempt: int) -> str:
    """Only one side is shown, as a small writer takes its topics from all that it is shown."""
    lines = "".join(f"\n- {one_line(query, 200)}" for query in queries[:_MOST_QUERIES])
    if invites:
        about = f"A tool is described so: {one_line(tool.description, 1500)}"
        start = f"{about}\n\nThese requests need it:{lines}\n\n{_ASKS[attempt % len(_ASKS)]}"
    else:
        start = f"Users wrote:{lines}\n\nList {2 + attempt % 3} general names for such messages"
    language = language_of(queries)
    where = f"in {language}, on one line" if language else "on one line"
    return f"{start}, {where} with commas. Write only the list."


def _topics(reply: AIMessage, queries: Sequence[str]) -> Iterator[str]:
    lines = listed_in(reply) or [reply.content]
    # "Keywords: a, b" and "a, b" are the same list.
    text = ",".join(re.sub(r"^[^,，、]{0,40}[:：]", "", line) for line in lines)
    items = [item.strip(' .。*"“”').removeprefix("and ") for item in re.split("[,，、;；]", text)]
    taken = {(), ("request",), ("requests",), *(words_of(query) for query in queries)}
    for item in (items[:-1] if reply.fault == "cut_off" else items)[: 4 * _MOST_NEW]:
        is_fit = len(item) <= _LONGEST_TOPIC and not _DETAIL.search(item)
        if is_fit and (words := words_of(item)) not in taken and not _quotes(item, queries):
            taken.add(words)
            yield one_line(item)


def _tells_apart(topic: str, meant: list[str], others: list[str]) -> bool:
    """A topic that more of the other queries mention would draw the wrong ones."""
    words = set(words_of(topic))
    ours, theirs = (sum(words <= set(words_of(x)) for x in side) for side in (meant, others))
    return ours >= theirs


def _quotes(text: str, queries: Sequence[str]) -> bool:
    return any(repeats(text, query) for query in queries)


def merged(new: Sequence[str], earlier: Sequence[str]) -> list[str]:
    """Put new topics before those that have earned their place, as far as there is room."""
    known = {topic.casefold() for topic in earlier}
    fresh = [topic for topic in new if topic.casefold() not in known]
    return [*fresh[: _MOST_ADDED if earlier else None], *earlier][:_MOST_TOPICS]


def sentence(invites: bool, topics: Sequence[str], queries: Sequence[str]) -> str:
    start, between, end = _SENTENCES[invites, is_chinese(" ".join(topics))]
    # Topics that each quote nothing may still make up a query between them.
    while topics and _quotes(f"{start}{between.join(topics)}", queries):
        topics = topics[:-1]
    return f"{start}{between.join(topics)}{end}" if topics else ""


def extended(description: str, *sentences: str) -> str:
    """Add sentences to a description. After a list or an open end, they start a new line."""
    for added in filter(None, sentences):
        is_open = "\n" in description or description[-1:] not in ".!?。！？"
        gap = "\n" if is_open else " " * (description.isascii() or added.isascii())
        description += gap * bool(description) + added
    return description
