"""What an experiment will cost and has cost, and the budget that stops it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from toolkit.core.model import ChatModel
from toolkit.experiments.answers import Answer
from toolkit.experiments.design import Trial
from toolkit.util.text import as_json, plural, rough_tokens

# A chat template's own words about tools, and a reply of one call or a few sentences.
TEMPLATE_TOKENS, REPLY_TOKENS = 100, 50

# Requests, input tokens and output tokens.
_Use = tuple[int, int, int]


class Cost(NamedTuple):
    """Requests that a model answers, as opposed to those that are `recorded`.

    Attributes:
        price: In US dollars, before any discount for cached input. None if it is not known.
    """

    requests: int
    input_tokens: int
    output_tokens: int
    price: float | None
    recorded: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __str__(self) -> str:
        if self.price is None:
            price = "at a price that is not known"
        else:
            price = "for under $0.01" if 0 < self.price < 0.005 else f"for ${self.price:,.2f}"
        tokens = f"{self.input_tokens:,} input and {self.output_tokens:,} output tokens"
        recorded = f"; recordings answer {self.recorded:,} more" if self.recorded else ""
        return f"{plural(self.requests, 'request')} with {tokens}, {price}{recorded}"


def expected_cost(trials: Iterable[Trial], recorded: int = 0) -> Cost:
    uses: dict[ChatModel, list[_Use]] = defaultdict(list)
    for trial in trials:
        uses[trial.arm.model].append(_guess(trial))
    return _total(uses)._replace(recorded=recorded)


class Meter:
    """Counts what a run spends, and admits no request that would take it past its budget."""

    def __init__(self, budget: int | None) -> None:
        self.budget = budget
        self._uses: dict[ChatModel, list[_Use]] = defaultdict(list)
        self._held: dict[Trial, int] = {}
        self._tokens = 0
        self.is_counted = True  # False if a server gave no counts, so that guesses stand in.
        # The most by which a request has outgrown its guess. Until one is back, one goes alone.
        self._growth = 0.0

    @property
    def spent(self) -> Cost:
        return _total(self._uses)

    def needs(self, trial: Trial) -> int:
        return math.ceil(sum(_guess(trial)[1:]) * max(1, self._growth))

    def admits(self, trial: Trial) -> bool:
        """Set this trial's tokens aside, if there is room."""
        if self.budget is None:
            return True
        total = self._tokens + sum(self._held.values()) + (needed := self.needs(trial))
        if total > self.budget or (self._held and not self._growth):
            return False
        self._held[trial] = needed
        return True

    def settle(self, trial: Trial, answer: Answer) -> None:
        self._held.pop(trial, None)
        requests, sent, written = _guess(trial)
        for usage in answer.paid:
            use = (
                usage.get("input_tokens", sent // requests),
                usage.get("output_tokens", written // requests),
            )
            self._uses[trial.arm.model].append((1, *use))
            self._tokens += sum(use)
            self.is_counted &= "input_tokens" in usage
            self._growth = max(self._growth, 1, sum(use) * requests / (sent + written))


def _guess(trial: Trial) -> _Use:
    """Calls in order may each take a request, which repeats all that came before."""
    case, chain = trial.case, trial.chain
    earlier = as_json([case.history, chain and chain.results]) if case.history or chain else ""
    sent = trial.menu.tokens + rough_tokens(f"{trial.system or ''}{earlier}{case.query}")
    requests = chain.length if chain else 1
    sent += TEMPLATE_TOKENS + REPLY_TOKENS * (requests - 1) // 2
    return requests, requests * sent, requests * REPLY_TOKENS * (trial.want == "reply")


def _total(uses: Mapping[ChatModel, list[_Use]]) -> Cost:
    sums = {model: tuple(map(sum, zip(*each, strict=True))) for model, each in uses.items()}
    prices = [_price(model, *each) for model, each in sums.items()]
    requests, sent, written = map(sum, zip((0, 0, 0), *sums.values(), strict=True))
    return Cost(requests, sent, written, None if None in prices else sum(filter(None, prices)))


def _price(model: ChatModel, requests: int, sent: int, written: int) -> float | None:
    """Go by the address, since a model's name does not say who sells it."""
    if model.kind in ("embedded", "scripted"):
        return 0.0
    url = getattr(getattr(model, "endpoint", None), "url", "")
    if url.startswith("https:"):
        from genai_prices import Usage, calc_price

        # Some prices rise with the length of a request, so the mean one is priced.
        mean = Usage(input_tokens=round(sent / requests), output_tokens=round(written / requests))
        with suppress(LookupError):
            found = calc_price(mean, model.endpoint.model, provider_api_url=url)  # type: ignore[attr-defined]
            return float(found.total_price) * requests
    return None
