"""Lays out an experiment: which tools each case is offered in each variant, and in what order.

Models lean towards the first tool listed. So a case meets every variant in the same order, which
keeps the comparison fair, and the orders are dealt out evenly among the cases of each expected
tool, which keeps one tool from always having the best seat.
"""

import json
import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from toolkit.core.calls import ToolCall
from toolkit.core.model import ChatModel, Replay, Request, Want
from toolkit.core.tools import BaseTool
from toolkit.experiments.answers import NO_ANSWER, Answer, Chain
from toolkit.experiments.cases import Case, read_cases
from toolkit.experiments.errors import ExperimentError
from toolkit.experiments.history import conversation
from toolkit.experiments.judging import FAILED, expectation, judge, needs_whole_reply, written
from toolkit.experiments.options import Options
from toolkit.experiments.variants import (
    Changes,
    added,
    applied,
    is_whole,
    read_tools,
    read_variants,
)
from toolkit.util.text import as_json, rough_tokens

NO_VARIANTS: Mapping[str, Any] = {"tools": {}}


class Suite(NamedTuple):
    """The shared tools, the checked cases and variants, and how many copies were left out."""

    tools: list[BaseTool]
    cases: list[Case]
    copies: int
    variants: dict[str, Changes]
    names: set[str]  # of the shared tools and the cases' own


@dataclass(frozen=True)
class Arm:
    """One side of an experiment: a variant, or one level of a sweep."""

    label: str
    model: ChatModel
    changes: Changes = field(default_factory=lambda: Changes({}))
    retrieve: int | None = None
    distractors: Sequence[BaseTool] = ()
    position: int | None = None


@dataclass(frozen=True, eq=False)
class Menu:
    """The tools of one request as the model sees them, in order, under their original names."""

    tools: Mapping[str, BaseTool]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.tools)

    @cached_property
    def originals(self) -> dict[str, str]:
        return {tool.name: name for name, tool in self.tools.items()}

    @cached_property
    def schemas(self) -> list[dict[str, Any]]:
        return [tool.schema for tool in self.tools.values()]

    @cached_property
    def text(self) -> str:
        return json.dumps(self.schemas, default=str)

    @cached_property
    def tokens(self) -> int:
        return rough_tokens(as_json(self.schemas))


@dataclass(slots=True, eq=False)
class Trial:
    """One case in one arm. `lay_out` makes it, and the runner adds its `answer`."""

    arm: Arm
    case: Case
    menu: Menu
    system: str | None
    want: Want
    repeat: int = 0
    order: int = 0
    replay: Replay = "prefer"
    answer: Answer = NO_ANSWER
    chain: Chain | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)
    twins: list["Trial"] = field(default_factory=list)  # They make the same request.

    @property
    def sample(self) -> int:
        """The likeliest name is the same every time, so only whole replies are asked for again."""
        return self.repeat if self.want == "reply" else 0

    @property
    def key(self) -> object:
        """Equal for trials that ask the same model the same thing."""
        earlier = repr([self.case.history, self.chain]) if self.case.history or self.chain else ""
        asked = self.menu.text, self.system, earlier, self.case.query, self.sample, self.want
        return id(self.arm.model), asked

    @property
    def outcome(self) -> str:
        if self.answer.error:
            return FAILED
        calls: list[ToolCall] = [
            {**call, "name": self.menu.originals.get(call["name"], "")}
            for call in self.answer.calls
        ]
        return judge(self.case.calls, calls, self.menu.tools, self.answer.unreadable)

    @property
    def chance(self) -> float | None:
        """The probability that the model gave to a right choice, if it was read."""
        if not (choice := self.answer.choice):
            return None
        accepted = set(self.case.calls[0].names)
        names = (self.menu.tools[name].name for name in accepted if name in self.menu.tools)
        calls = (choice.probabilities.get(name, 0.0) for name in names)
        return min(1.0, math.fsum([*calls, choice.no_tool * (None in accepted)]))

    def request(self) -> Request:
        messages = conversation(self.system, self.case.history, self.case.query, self.renamed)
        return Request(messages, self.menu.schemas, repeat=self.sample, replay=self.replay)


def read_suite(tools: Any, cases: Any, variants: Any = NO_VARIANTS) -> Suite:
    """Check every case against the tools. A copy of a case is no new evidence, so it is dropped."""
    shared = {tool.name: tool for tool in read_tools(tools)}
    rows = list(_with_their_tools(read_cases(cases, shared), shared))
    sets = {id(case.available): case.available for case in rows}
    names = set(shared).union(*sets.values())
    checked = read_variants(variants, names)
    if any(case.tools for case in rows) and (
        any(map(is_whole, variants.values()))
        or any(added(each, names) for each in checked.values())
    ):
        raise ExperimentError(
            "These cases bring their own tools, so a variant cannot be a list of tools or add "
            "one. Give {tool name: change} for the tools that the cases have."
        )
    known = {key: _parameters(each, checked.values(), names) for key, each in sets.items()}
    distinct: dict[object, Case] = {}
    for number, case in enumerate(rows):
        expected = expectation(case, known[id(case.available)])
        case = case._replace(number=number, calls=expected)
        if case.expected is not None:
            case = case._replace(expected=written(expected))
        details = repr([case.arguments, case.history, case.results if expected[-1].step else None])
        distinct.setdefault(
            (case.query, case.expected, details, case.system, id(case.available)), case
        )
    copies = len(rows) - len(distinct)
    return Suite(list(shared.values()), list(distinct.values()), copies, checked, names)


def _with_their_tools(cases: list[Case], shared: dict[str, BaseTool]) -> Iterator[Case]:
    sets: dict[str, dict[str, BaseTool]] = {}
    for case in cases:
        offered = shared
        if case.tools:
            own = read_tools(case.tools)
            definitions = [tool.schema for tool in own]
            offered = sets.setdefault(repr(definitions), {tool.name: tool for tool in own})
            case = case._replace(tools=definitions)
        if not offered:
            raise ExperimentError(f"{case.where} has no tools to choose from. Give at least one.")
        yield case._replace(available=offered)


def _parameters(
    tools: Mapping[str, BaseTool], variants: Iterable[Changes], names: set[str]
) -> dict[str, set[str]]:
    """A case may expect a tool, or a parameter, that only some of the variants have."""
    found = {name: set(tool.args) for name, tool in tools.items()}
    for changes in variants:
        for name in [*tools, *(changes.keys() - names)]:
            if isinstance(tool := changes.get(name), BaseTool):
                found.setdefault(name, set()).update(tool.args)
    return found


def lay_out(cases: Sequence[Case], arms: Sequence[Arm], options: Options) -> Iterator[Trial]:
    """Yield a trial for each arm, case and repeat."""
    dealt = deal_orders(cases, options.orders, options.seed)
    for arm in arms:
        # With a temperature, the likeliest name need not be the one that the model writes.
        is_greedy = not getattr(arm.model, "temperature", None)
        may_read_name = options.method == "auto" and is_greedy and arm.model.can_choose
        prompt, renamed = arm.changes.prompt(options.system_prompt), arm.changes.new_names()
        for case, order, menu in zip(cases, dealt, _menus(arm, cases, dealt, options), strict=True):
            want: Want = (
                "choice" if may_read_name and not needs_whole_reply(case.calls) else "reply"
            )
            system = "\n\n".join(filter(None, [prompt, case.system])) or None
            chain = _chain(case, renamed) if case.calls[-1].step else None
            order = 0 if arm.retrieve else order
            for repeat in range(options.repeats):
                yield Trial(
                    arm, case, menu, system, want, repeat, order, chain=chain, renamed=renamed
                )


def _chain(case: Case, renamed: Mapping[str, str]) -> Chain:
    names = {renamed.get(name, name) for call in case.calls for name in call.names}
    results = {
        renamed.get(name, name): result if isinstance(result, str) else as_json(result)
        for name, result in (case.results or {}).items()
    }
    return Chain(len(case.calls), sorted(names), results)


def deal_orders(cases: Sequence[Case], orders: int, seed: int) -> list[int]:
    """Give each case its order. Adding cases at the end leaves the others, and their recordings."""
    decks: dict[int, list[int]] = {}
    starts: dict[str | None, int] = {}
    dealt: Counter[str | None] = Counter()
    result = []
    for case in cases:
        count, group = min(orders, len(case.available)), case.expected
        if count not in decks:
            decks[count] = random.Random(int(seed)).sample(range(count), count)
        result.append(decks[count][(starts.setdefault(group, len(starts)) + dealt[group]) % count])
        dealt[group] += 1
    return result


def _menus(
    arm: Arm, cases: Sequence[Case], dealt: Sequence[int], options: Options
) -> Iterator[Menu]:
    """Yield what each case is offered in this arm. Cases that are offered the same share a Menu."""
    pools: dict[int, Menu] = {}
    indexes: dict[int, Any] = {}
    made: dict[object, Menu] = {}
    for case, order in zip(cases, dealt, strict=True):
        source = id(case.available)
        if source not in pools:
            pools[source] = _pool(arm, case.available)
        pool = pools[source]
        if arm.retrieve:
            if source not in indexes:
                indexes[source] = _index(list(pool.tools.values()), options)
            found = indexes[source].search(case.query, arm.retrieve)
            names = tuple(pool.originals[tool.name] for tool in found)
            yield made.setdefault((source, names), Menu({name: pool.tools[name] for name in names}))
            continue
        moved = None if arm.position is None else case.calls[0].names[0]
        if (key := (source, order, moved)) not in made:
            listed = _listed(list(case.available), order, arm, options)
            if moved and arm.position is not None:
                listed.remove(moved)
                listed.insert(arm.position - 1, moved)
            made[key] = Menu({name: pool.tools[name] for name in listed if name in pool.tools})
        yield made[key]


def _listed(names: list[str], order: int, arm: Arm, options: Options) -> list[str]:
    """Rotate the names to this order, and scatter the arm's distractors among them."""
    shift = order * len(names) // min(options.orders, len(names))
    rotated = [*names[shift:], *names[:shift]]
    seats = {name: (place + 0.5) / len(names) for place, name in enumerate(rotated)}
    scatter = random.Random(int(options.seed))
    for tool in arm.distractors:
        seats.setdefault(tool.name, scatter.random())
    return sorted(seats, key=seats.__getitem__)


def _pool(arm: Arm, tools: Mapping[str, BaseTool]) -> Menu:
    """Give every tool that the arm may offer, with its changes."""
    every = {**{tool.name: tool for tool in arm.distractors}, **tools}
    pool = Menu(applied(every.values(), arm.changes))
    if not pool.tools:
        raise ExperimentError(
            f"The variant {arm.label!r} leaves no tool to offer. For no change, give {{}}."
        )
    if len(pool.originals) < len(pool.tools):
        [(name, _)] = Counter(tool.name for tool in pool.tools.values()).most_common(1)
        raise ExperimentError(
            f"The variant {arm.label!r} has two tools called {name!r}. Rename one."
        )
    return pool


def _index(tools: list[BaseTool], options: Options) -> Any:
    if options.index is not None:
        return options.index(tools)
    from toolkit.builtin.index import ToolIndex

    return ToolIndex(tools)
