"""The result of an experiment: its trials, and every way of reading them."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from toolkit.core.model import ChatModel, as_model
from toolkit.core.support.display import Displayable
from toolkit.core.tools import BaseTool
from toolkit.experiments import quoting, tables
from toolkit.experiments.decisions import Evidence
from toolkit.experiments.edits import as_changes, edits, tokens_added
from toolkit.experiments.errors import ExperimentError, suggest
from toolkit.experiments.gate import Gate, gate
from toolkit.experiments.history import read_history, renamed
from toolkit.experiments.judging import names_in
from toolkit.experiments.notes import notes
from toolkit.experiments.rounding import rounded
from toolkit.experiments.variants import Changes, added, applied, read_tools
from toolkit.experiments.verdict import verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from toolkit.experiments.why import Probabilities
    from toolkit.experiments.workbench import Workbench


@dataclass(repr=False, eq=False, kw_only=True)
class Comparison(Displayable):
    """What `compare`, `evaluate` and the sweeps give.

    Attributes:
        trials: A row for each request: what was offered, what was chosen, and the outcome.
        cases: The cases, indexed by the `case` of the trials.
        tools: The tools before any variant's changes.
        variants: Each label's changed tools, by original name. The first is the baseline.
        copies: The variants that make just the baseline's requests.
        settings: The keywords that decided what was asked.
        recording_keys: The recordings behind the answers, for `export_recordings`.
        sweep: What the variants are levels of, if this is a sweep.
        search: Every edit that `improve` proposed, if it made this result.
        held_out: The lab's last check on held-out cases, which is a result of its own.
    """

    trials: pd.DataFrame
    cases: pd.DataFrame
    tools: list[BaseTool]
    variants: dict[str, Changes]
    model_names: dict[str, str]
    settings: dict[str, Any]
    run_notes: list[str]
    recording_keys: list[str]
    sweep: str | None
    distractors: list[BaseTool]
    copies: list[str] = field(default_factory=list)
    models: dict[str, ChatModel] = field(default_factory=dict)
    index: Callable[..., Any] | None = None
    search: pd.DataFrame | None = None
    held_out: "Comparison | None" = None
    workbench: "Workbench | None" = None

    def become(self, other: "Comparison") -> None:
        """Take the place of another result, so that whoever holds this one has the new trials."""
        values = {each.name: getattr(other, each.name) for each in fields(self)}
        self.__dict__ = values | {"workbench": self.workbench, "search": self.search}

    @property
    def baseline(self) -> str:
        return next(iter(self.variants))

    @property
    def best(self) -> str:
        """The variant that is "better" by the most, or the baseline if none is."""
        gaps, decisions = self.evidence.gaps, self.evidence.decisions
        better = [label for label in gaps if decisions[label] == "better"]
        return max(better, key=lambda label: gaps[label].estimate, default=self.baseline)

    @property
    def model(self) -> ChatModel | None:
        """The baseline's model, or None for a result that was loaded from a file."""
        return self.models.get(self.baseline)

    @property
    def model_name(self) -> str:
        return ", ".join(dict.fromkeys(self.model_names.values()))

    @cached_property
    def evidence(self) -> Evidence:
        # Two files can have one name, so the ids that answered count too.
        answered = self.trials.loc[self.trials["chance"].notna(), "model"]
        one_model = len(set(self.model_names.values())) == answered.nunique() == 1
        return Evidence.of(self.trials, list(self.variants), one_model, self.copies)

    @property
    def measure(self) -> str:
        """What decides: "chance" where one model gave token probabilities, or else "accuracy"."""
        return self.evidence.measure

    @property
    def scores(self) -> pd.DataFrame:
        """Each case's share of right answers in each variant."""
        return self.evidence.scores

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Each variant's accuracy, its difference from the baseline, and the `decision` on it."""
        evidence = self.evidence
        table = tables.summary(self.trials, evidence.scores, evidence.accuracy_gaps)
        if self.measure == "chance":
            table = table.join(tables.chance_summary(evidence.chances, evidence.gaps))
        table = table.assign(decision=pd.Series(evidence.decisions))
        return table.join(tables.call_summary(self.trials))

    @property
    def unjudged(self) -> list[str]:
        """The variants that are "unsure" because requests failed."""
        return self.evidence.unjudged

    @cached_property
    def collapses(self) -> pd.DataFrame:
        """The tools whose accuracy falls steeply under a variant, the worst first."""
        return tables.collapses(self.cases, self.scores)

    @cached_property
    def verdict(self) -> str:
        return verdict(self)

    @cached_property
    def notes(self) -> list[str]:
        """What to know before trusting the verdict."""
        return [*notes(self), *self.run_notes]

    @cached_property
    def flips(self) -> pd.DataFrame:
        """The cases that each variant fixed or broke."""
        return tables.flips(self._answered, self.scores)

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """How many trials of each variant ended in each way."""
        return tables.outcomes(self.trials, list(self.variants))

    @cached_property
    def per_tool(self) -> pd.DataFrame:
        """Accuracy for each expected tool and variant."""
        return tables.per_tool(self.cases, self.scores, [tool.name for tool in self.tools])

    @cached_property
    def quoted(self) -> pd.DataFrame:
        """The cases whose words appear in a description."""
        offered = {label: self.named_tools(label) for label in self.variants}
        return quoting.quoted(offered, self.cases["query"])

    @cached_property
    def edits(self) -> pd.DataFrame:
        """What each variant changes from the baseline, with its text and its cost in tokens."""
        return edits(self)

    @cached_property
    def untested(self) -> list[str]:
        """The tools that are offered, but that no case expects."""
        named = set().union(*map(names_in, self.cases["expected"].dropna().unique()))
        offered = (name for label in self.variants for name in self.named_tools(label))
        return [name for name in dict.fromkeys(offered) if name not in named]

    def system_prompt_of(self, variant: str | None = None) -> str | None:
        return self.variants[self._label(variant)].prompt(self.settings["system_prompt"])

    def tools_of(self, variant: str | None = None) -> list[BaseTool]:
        """Give the tools as a variant describes them. Here and below, None is the last variant."""
        return list(self.named_tools(variant).values())

    def named_tools(self, variant: str | None = None) -> dict[str, BaseTool]:
        """Give the same tools as `tools_of`, under their names before any renaming."""
        changes = self.variants[self._label(variant)]
        new = [] if "tools" in self.cases else added(changes, {tool.name for tool in self.tools})
        return applied([*self.tools, *new], changes)

    def confusion(self, variant: str | None = None) -> pd.DataFrame:
        """Count the trials for each expected tool (rows) and chosen tool (columns)."""
        names = [tool.name for tool in self.tools]
        return tables.confusion(self._answered, self._label(variant), names)

    def cell(self, expected: str, chosen: str, variant: str | None = None) -> pd.DataFrame:
        """Give the trials in one cell of `confusion`."""
        answered = self._answered[self._answered["variant"] == self._label(variant)]
        inside = (answered["wanted"] == expected) & (answered["got"] == chosen)
        return answered[inside].drop(columns=["wanted", "got"])

    def probabilities(
        self, case: int, variant: str | None = None, **options: Any
    ) -> "Probabilities":
        """Give each tool's probability for a case, with the tools in that case's order."""
        from toolkit.experiments.why import probabilities

        label = self._label(variant)
        trials = self.trials[(self.trials["case"] == case) & (self.trials["variant"] == label)]
        if trials.empty:
            raise ExperimentError(f"There is no case {case!r}. Take a number from result.cases.")
        row = self.cases.loc[case].to_dict()
        changes = self.variants[label]
        pool = applied([*self.distractors, *(read_tools(row.get("tools")) or self.tools)], changes)
        pool = self.named_tools(label) | pool
        offered = [pool[name] for name in trials["offered"].iloc[0]]
        system = "\n\n".join(filter(None, [self.system_prompt_of(label), row.get("system")]))
        history = read_history(f"Case {case}", row.get("history") or [], row["query"])
        earlier = [renamed(message, changes.new_names()) for message in history or ()]
        options = {"system_prompt": system or None, **self._with_model(label, options)}
        return probabilities(offered, row["query"], history=earlier, **options)

    def rerun(self, variants: Mapping[str, Any], **options: Any) -> "Comparison":
        """Compare these variants with the same tools, cases, model and settings."""
        from toolkit.experiments.compare import compare

        options = {**self.settings, "index": self.index, **self._with_model(self.baseline, options)}
        return compare(self.tools, variants, options.pop("cases", self.cases), **options)

    def plot(self, kind: str = "accuracy") -> "Figure":
        """Draw "accuracy", "differences", "confusion", "tools" or "outcomes"."""
        from toolkit.experiments.plots.results import plot

        return plot(self, kind)

    def gate(self, min_accuracy: float | None = None) -> Gate:
        """Say whether the last variant may ship, as `toolkit eval` does: `assert result.gate()`."""
        return gate(self, min_accuracy)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write a report to .html or .md, every table to .xlsx, or the trials to .csv or .tsv."""
        from toolkit.experiments.reports.export import export

        export(self, path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole result as JSON. It holds no code and no provider key."""
        from toolkit.experiments.saving import save

        save(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Comparison":
        from toolkit.experiments.saving import load

        return cls(**load(path))

    def __repr__(self) -> str:
        # Only the interval that decides is shown, so that the table agrees with the verdict.
        hidden = ["diff_low", "diff_high", "p_value", "chance_p"] * (self.measure == "chance")
        hidden += ["decision"] * (len(self.variants) == 1)
        hidden += ["extra_calls"] * ("extra_calls" in self.summary)  # A note tells of any.
        shown = self.summary.drop(columns=hidden).dropna(axis=1, how="all")
        with pd.option_context("display.unicode.east_asian_width", True):
            table = shown.to_string(
                float_format=rounded, formatters={"p_value": "{:.2g}".format}, na_rep=""
            )
        added = [
            f"{row.tool}: {as_changes(row.before, row.after)} ({tokens_added(row.tokens)})"
            for row in self.edits.head(0 if self.search is None else 40).itertuples()
        ]
        parts = [self.verdict, table, "\n".join(added), "\n".join(self.notes)]
        return "\n\n".join(filter(None, parts))

    @cached_property
    def _answered(self) -> pd.DataFrame:
        return tables.labelled(self.trials)

    def _label(self, variant: str | None) -> str:
        label = next(reversed(self.variants)) if variant is None else str(variant)
        if label not in self.variants:
            raise ExperimentError(f"There is no variant {label!r}. {suggest(label, self.variants)}")
        return label

    def _with_model(self, label: str, options: dict[str, Any]) -> dict[str, Any]:
        if options.get("model") is not None:
            return options
        # A file never chooses the model: that would let it spend the reader's key.
        model = as_model(self.models.get(label))
        if model.name != self.model_names[label]:
            raise ExperimentError(
                f"This result came from {self.model_names[label]}, and the default model is "
                f"{model.name}. Say which to ask, with model=... or %model."
            )
        return {**options, "model": model}
