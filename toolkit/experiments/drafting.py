"""`draft_cases` has a model write cases for tools that have none.

A draft is dropped only for its words. No tested model sees it first: keeping what that model gets
right would flatter it, and keeping what it gets wrong would keep the wrong labels.
"""

import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from threading import Event
from typing import Any, NamedTuple

import pandas as pd

from toolkit.builtin.lexical import split_name
from toolkit.core.messages import AIMessage
from toolkit.core.model import ChatModel
from toolkit.core.tools import BaseTool
from toolkit.experiments.cases import DRAFTED
from toolkit.experiments.design import read_suite
from toolkit.experiments.errors import ExperimentError
from toolkit.experiments.files.exporting import is_formula
from toolkit.experiments.options import require_count
from toolkit.experiments.progress import Progress, reporter
from toolkit.experiments.quoting import likeness, repeats, words_of
from toolkit.experiments.variants import read_tools
from toolkit.experiments.writer import Writer, language_of, listed_in, unquoted
from toolkit.util.language import tr
from toolkit.util.text import is_chinese, one_line

MAX_PER_TOOL, MAX_DRAFTS = 100, 20_000
PLAIN, NEAR_MISS, NO_TOOL_KIND = "plain", "near miss", "no tool"

# A longer list runs past a small model's reply, and repeats itself.
_A_REQUEST = 10
_TRIES = 3
_MOST_EXAMPLES = 5
_LONGEST_QUERY = 400
# Two queries that share this much of their words are one case.
_NEAR_DUPLICATE = 0.6
_LANGUAGES = {"en": "English", "zh": "Chinese", "中文": "Chinese", "zh-cn": "Chinese"}
# Samples of a style would do more, but a small model copies their subject too.
_STYLES = (
    "Each is a command or a question from a different user, in casual everyday words",
    "Some are short commands, and some are questions that give a reason, in everyday words",
    "Each comes from a different user: some are in a hurry, and some are polite",
)


class _Wanted(NamedTuple):
    """So many queries of one kind. For a near miss, `other` is the tool that it must not need."""

    kind: str
    size: int
    tool: BaseTool | None = None
    other: BaseTool | None = None

    @property
    def expected(self) -> str | None:
        return self.tool.name if self.tool else None


def draft_cases(
    tools: Any,
    per_tool: int = 10,
    *,
    model: ChatModel | str | None = None,
    examples: Any = None,
    language: str | None = None,
    seed: int = 0,
    progress: bool | Callable[[Progress], object] = True,
    stop: Event | None = None,
) -> pd.DataFrame:
    """Give cases for each tool, near misses between tools that are alike, and some that need none.

    Read them before you trust them: a model's label can be wrong. Replies are recorded, so running
    again gives the same cases, and goes on after an interrupt.

    Args:
        per_tool: How many cases to aim for. A tool gets fewer if the model only repeats itself.
        model: The model that writes them. None is the default model.
        examples: Real cases, or a list of real queries, for the drafts to resemble.
        language: Such as "zh" or "French". None is that of the examples, or else of the tools.
        seed: Another seed asks in another way, and gives other cases.
    """
    given = read_tools(tools)
    _check(given, per_tool, seed, language)
    shown = _examples(given, examples)
    own = [query for queries in shown.values() for query in queries]
    spoken = language and _LANGUAGES.get(language.strip().lower(), language.strip())
    spoken = spoken or language_of(own or [tool.description or tool.name for tool in given])
    plan, chance = list(_plan(given, per_tool)), random.Random(seed)
    kept: dict[_Wanted, list[tuple[str, str]]] = {wanted: [] for wanted in plan}
    seen = defaultdict(list, {name: [_bag(each) for each in shown[name]] for name in shown})
    with reporter(progress) as report:
        writer = Writer(model, seed, report, stop)
        for attempt in range(_TRIES):
            asked = [
                (wanted, _prompt(wanted, count, given, shown, spoken, kept[wanted], chance) + twist)
                for wanted in plan
                for count, twist in _requests(wanted.size - len(kept[wanted]), seed)
            ]
            prompts = [prompt for _, prompt in asked]
            stage = tr("Drafting more") if attempt else tr("Drafting cases")
            for (wanted, _), reply in zip(asked, writer.write(prompts, stage), strict=True):
                for query in map(_without_remark, listed_in(reply)):
                    bag, earlier = _bag(query), seen[wanted.expected]
                    is_new = all(
                        likeness(bag, each) < _NEAR_DUPLICATE for each in earlier + seen[""]
                    )
                    has_room = len(kept[wanted]) < wanted.size
                    if is_new and has_room and _is_fair(query, wanted, given, spoken):
                        earlier.append(bag)
                        kept[wanted].append((query, _source(writer.model, reply)))
    return _frame(kept, writer.model)


def _check(tools: list[BaseTool], per_tool: int, seed: int, language: object) -> None:
    require_count("per_tool", per_tool)
    require_count("seed", seed, least=0)
    if not tools:
        raise ExperimentError("There are no tools to draft cases for. Give at least one.")
    if per_tool > MAX_PER_TOOL or per_tool * len(tools) > MAX_DRAFTS:
        raise ExperimentError(
            f"That is {per_tool:,} cases a tool and {per_tool * len(tools):,} in all, and the "
            f"limits are {MAX_PER_TOOL} and {MAX_DRAFTS:,}. Give a lower per_tool."
        )
    if not isinstance(language, str | None):
        raise ExperimentError(f"language is {language!r}. Give a name, such as 'zh' or 'French'.")


def _examples(tools: list[BaseTool], examples: Any) -> dict[str | None, list[str]]:
    """Give the user's queries by their expected tool, or under "" if they have no label."""
    found: dict[str | None, list[str]] = defaultdict(list)
    if isinstance(examples, list | tuple | pd.Series) and all(isinstance(x, str) for x in examples):
        found[""] = list(examples)
    elif examples is not None:
        for case in read_suite(tools, examples).cases:
            found[case.expected].append(case.query)
    return dict(found)


def _plan(tools: list[BaseTool], per_tool: int) -> Iterator[_Wanted]:
    bags = {tool.name: _bag(f"{split_name(tool.name)} {tool.description}") for tool in tools}
    holders = Counter(word for bag in bags.values() for word in bag)
    rarity = {word: math.log(len(tools) / count) for word, count in holders.items()}

    def shared(one: BaseTool, other: BaseTool) -> tuple[float, float]:
        words, others = bags[one.name], bags[other.name]
        rare = math.fsum(rarity[word] for word in words & others) / math.sqrt(len(others) or 1)
        return rare, likeness(words, others)

    near = (per_tool + 1) * 3 // 10 if tools[1:] else 0
    for tool in tools:
        yield _Wanted(PLAIN, per_tool - near, tool)
        if near:
            others = (other for other in tools if other is not tool)
            yield _Wanted(NEAR_MISS, near, tool, max(others, key=lambda x: shared(tool, x)))
    yield _Wanted(NO_TOOL_KIND, max(2, min(per_tool * len(tools) // 6, 3 * per_tool)))


def _requests(missing: int, seed: int) -> Iterator[tuple[int, str]]:
    """Yield how many to ask for, with one to spare, and words that make each request differ."""
    parts = math.ceil(missing / _A_REQUEST)
    for number in range(seed * parts, (seed + 1) * parts):
        twist = f"\n\nThis is list number {number + 1}, so go beyond the obvious."
        yield max(3, math.ceil(missing / parts) + 1), twist * bool(number)


def _prompt(
    wanted: _Wanted,
    count: int,
    tools: list[BaseTool],
    examples: Mapping[str | None, list[str]],
    language: str | None,
    kept: Sequence[tuple[str, str]],
    chance: random.Random,
) -> str:
    def some(items: Sequence[str]) -> list[str]:
        return chance.sample(list(items), min(len(items), _MOST_EXAMPLES))

    def lines(texts: Sequence[str]) -> str:
        return "".join(f"\n- {one_line(text, 300)}" for text in texts)

    if wanted.tool is None:
        # Shown the tools, a small model writes requests for them, whatever it is told.
        parts = [
            f"Write {count} short messages in which users chat with an assistant, and want nothing "
            "looked up or done: a greeting, thanks, a goodbye, a remark on their day, and the like."
        ]
    elif wanted.other is None:
        parts = [
            f"A chat assistant has a tool: {_about(wanted.tool)}",
            f"List {count} realistic one-line requests that would make it use this tool.",
        ]
    else:
        parts = [
            f"A chat assistant has a tool: {_about(wanted.tool)}",
            f"It also has another, similar tool: {_about(wanted.other, 300)}",
            f"List {count} realistic one-line requests that clearly need the first tool and not "
            "the other, although they mention a subject that both deal with.",
        ]
    every = [query for queries in examples.values() for query in queries]
    # Another tool's examples would lend their subject as well as their style.
    if own := examples.get(wanted.expected) or examples.get("" if wanted.tool else None):
        parts.append(f"Real users wrote these. Write new ones in their style:{lines(some(own))}")
    elif not (wanted.tool or language):
        # A sample lends its subject too, so it is shown only where English is unlikely.
        sample = " ".join(every or [tool.description for tool in tools])
        if any(letter.isalpha() and not letter.isascii() for letter in sample):
            parts.append(f"Use the language of this, and not its subject: {one_line(sample)}")
    if kept:
        parts.append(f"These are taken, so write others:{lines(some([q for q, _ in kept]))}")
    if wanted.tool:
        style = "Vary the wording" if own else chance.choice(_STYLES)
        parts.append(f"{style}, with its own specific details. No how-to questions.")
    source = "the real users' messages" if own else "the text above"
    parts.append(
        f"Write in {language or f'the language of {source}'}. Give a numbered list of the "
        "messages, with no translation and nothing else."
    )
    return "\n\n".join(parts)


def _about(tool: BaseTool, limit: int = 1500) -> str:
    """The name is given as plain words, or a small model pastes it into every query."""
    needs = ", ".join(map(split_name, tool.parameters.get("required", ())))
    about = f"{one_line(tool.description, limit)} ({split_name(tool.name).lower()})"
    return about + f" It needs: {needs}." * (bool(needs) and limit > 300)


def _without_remark(item: str) -> str:
    """Take a translation off a query. Any other remark may take the query back, so both go."""
    found = re.fullmatch(r"""(.*[。？！"”])\s*\(([^()]*)\)""", item)
    if found and is_chinese(found[1]) and not is_chinese(found[2]):
        return unquoted(found[1])
    return "" if item.startswith(('"', "“")) else item


def _bag(text: str) -> frozenset[str]:
    return frozenset(words_of(text))


def _is_fair(query: str, wanted: _Wanted, tools: list[BaseTool], language: str | None) -> bool:
    if is_formula(query) or len(query) > _LONGEST_QUERY or not words_of(query):
        return False
    if wanted.tool and query.isascii() and " " not in query:  # It is an argument, not a request.
        return False
    if language in ("Chinese", "English") and is_chinese(query) != (language == "Chinese"):
        return False
    named = [wanted.tool] if wanted.tool else tools
    return not any(_names(query, x) or repeats(query, x.description, 5) for x in named) and not any(
        "_" in tool.name and tool.name.casefold() in query.casefold() for tool in tools
    )


def _names(query: str, tool: BaseTool) -> bool:
    """Whether it has the tool's name. "weather" is no name where the description uses the word."""
    name = words_of(split_name(tool.name))
    if len(name) == 1 and re.search(rf"\b{re.escape(name[0])}", tool.description):
        return False
    written = f" {' '.join(words_of(query))} "
    return any(f" {each.join(name)} " in written for each in (" ", "")) if name else False


def _source(model: ChatModel, reply: AIMessage) -> str:
    return DRAFTED + model.name + f" ({reply.model})" * (reply.model not in model.name)


def _frame(kept: Mapping[_Wanted, list[tuple[str, str]]], model: ChatModel) -> pd.DataFrame:
    """A query that was written for two tools has no one right answer, so both copies go."""
    rows = [
        (query, wanted.expected, wanted.kind, source)
        for wanted, drafts in kept.items()
        for query, source in drafts
    ]
    copies = Counter(words_of(query) for query, *_ in rows)
    rows = [row for row in rows if copies[words_of(row[0])] == 1]
    if not rows:
        raise ExperimentError(
            f"{model.name} wrote no case that can be used. Check that it answers a plain question "
            "with a list, or give examples=, or another model=."
        )
    return pd.DataFrame(rows, columns=["query", "expected", "kind", "source"], dtype=object)
