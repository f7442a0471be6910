"""`toolkit eval`: a comparison as a check in CI. docs/ci.md describes its options."""

import sys
import time
import traceback
from argparse import Namespace
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from toolkit.experiments.compare import compare, estimate
from toolkit.experiments.errors import ExperimentError
from toolkit.experiments.files.exporting import write_file
from toolkit.experiments.files.records import read_text
from toolkit.experiments.gate import Check, Gate, check_minimum
from toolkit.experiments.progress import Progress
from toolkit.experiments.reports.export import export, suffix_of
from toolkit.experiments.reports.junit import junit
from toolkit.experiments.variants import Variant, read_tools
from toolkit.interop.named import named_tools
from toolkit.models.sharing import kept_in
from toolkit.models.specs import chat_model
from toolkit.util.errors import ToolkitError
from toolkit.util.secrets import redact
from toolkit.util.text import one_line

_KEYWORDS = ("repeats", "orders", "seed", "method", "budget", "concurrency")


def eval_command(options: Namespace) -> int:
    """Give 0 for a pass, 1 for a regression, and 2 for anything that kept it from judging."""
    started, output, junit_file = time.perf_counter(), "", None
    try:
        _check_outputs(options)
        junit_file = None if options.dry_run else options.junit
        gate, output = _judge(options)
    except Exception as error:
        if not isinstance(error, ToolkitError | OSError | ValueError):
            traceback.print_exc()
        cause = redact(" ".join([str(error), *getattr(error, "__notes__", ())]))
        gate = Gate([Check("The evaluation runs", "unjudged", cause)])
        print(repr(gate), file=sys.stderr)
    if junit_file:
        try:
            write_file(junit_file, junit(gate, output, time.perf_counter() - started))
        except ExperimentError as error:
            print(error, file=sys.stderr)
            return gate.exit_code or 2
    return gate.exit_code


def _check_outputs(options: Namespace) -> None:
    """Refuse now what would fail, or would replace an input, after the requests are paid for."""
    inputs = (options.tools, options.against, options.cases, options.system, options.against_system)
    taken = {Path(each).resolve() for each in inputs if each}
    for path in filter(None, [*options.report, options.junit, options.recordings]):
        if path.resolve() in taken:
            raise ExperimentError(f"{path} is named twice, and would be written over.")
        taken.add(path.resolve())


def _judge(options: Namespace) -> tuple[Gate, str]:
    check_minimum(options.min_accuracy)
    for path in options.report:
        suffix_of(path)
    arguments = (*_versions(options), options.cases)
    keywords = {name: each for name in _KEYWORDS if (each := getattr(options, name)) is not None}
    keywords["model"] = chat_model(options.model, options.base_url, temperature=options.temperature)
    with kept_in(options.recordings, not options.dry_run) if options.recordings else nullcontext():
        if options.dry_run:
            print(f"Estimate: {estimate(*arguments, **keywords)}.")
            return Gate([]), ""
        result = compare(*arguments, progress=sys.stderr.isatty() or _Log(), **keywords)
    gate = result.gate(options.min_accuracy)
    # Each line starts with our own words, since CI obeys a line such as "::error::".
    lines = [f"Verdict: {result.verdict}", *(f"Note: {note}" for note in result.notes)]
    output = "\n".join([*(one_line(line, 2000) for line in lines), "", repr(gate)])
    print(output, flush=True)
    for path in options.report:
        export(result, path, gate)
    return gate, output


def _versions(options: Namespace) -> tuple[Any, dict[str, Variant]]:
    """Give the baseline's tools and the variants."""

    def version(source: Any, system: Path | None) -> Variant:
        own = getattr(source, "instructions", "") if options.instructions else ""
        parts = filter(None, [read_text(system) if system else "", own])
        return Variant(read_tools(source), system_prompt="\n\n".join(parts) or None)

    source = named_tools(options.tools, options.pass_env)
    new = version(source, options.system)
    if not (options.against or options.against_system):
        return new.changes, {"tools": replace(new, changes=None)}
    source = named_tools(options.against, options.pass_env) if options.against else source
    old = version(source, options.against_system or options.system)
    return old.changes, {"old": replace(old, changes=None), "new": new}


class _Log:
    """Shows progress in a log: the estimate, and then a line each half minute."""

    due = 0.0

    def __call__(self, progress: Progress) -> None:
        if progress.done < progress.total and time.monotonic() >= self.due:
            print(
                progress.text if self.due else progress.estimate or progress.text, file=sys.stderr
            )
            self.due = time.monotonic() + 30
