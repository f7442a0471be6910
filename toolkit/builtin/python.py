"""Runs a model's Python in Monty, a separate interpreter that has no files and no network.

`exec` cannot be made safe by removing names. Monty is safe the other way round: it starts with
nothing, and we give it nothing. It knows most of the language and a few standard modules.
"""

import os
import signal
from contextlib import suppress

from toolkit.builtin.dialect import PRELUDE, translate
from toolkit.builtin.fences import without_fence
from toolkit.core.tools import BaseTool, tool
from toolkit.util import threads
from toolkit.util.errors import ToolException, needs

MAX_CODE_CHARACTERS = 100_000
MAX_OUTPUT_CHARACTERS = 8_000


def python_tool(timeout: float = 5, max_memory: int = 256_000_000) -> BaseTool:
    """Make `run_python`. Each call starts afresh, with `timeout` seconds and `max_memory` bytes."""
    with needs("python"):
        from pydantic_monty import (
            Monty,
            MontyError,
            MontyRuntimeError,
            MontySyntaxError,
            ResourceLimits,
        )

    limits = ResourceLimits(
        max_feed_duration_secs=timeout, max_total_sleep_secs=timeout, max_memory=max_memory
    )

    def run(code: str, printed: list[str]) -> None:
        room = MAX_OUTPUT_CHARACTERS + 1

        def collect(stream: str, text: str) -> None:
            nonlocal room
            if room > 0:
                printed.append(text[:room])
                room -= len(text)

        # Not AsyncMonty: its threads can abort a Python that exits just after a call.
        with Monty() as pool, pool.checkout(limits=limits) as session:
            session.feed_run(PRELUDE)
            worker = session.worker_pid
            try:
                threads.wait(threads.start(lambda: session.feed_run(code, print_callback=collect)))
            except KeyboardInterrupt:
                if worker:
                    with suppress(OSError):  # It has ended already.
                        os.kill(worker, signal.SIGTERM)
                raise

    def run_python(code: str) -> str:
        """Run a short Python program and get what it prints. Use it for loops, text and dates.

        It has no files, network or installed packages, and remembers nothing between calls.

        Args:
            code: The whole program. It may import math, re, json and datetime.
        """
        if len(code) > MAX_CODE_CHARACTERS:
            raise ToolException(f"The code is over {MAX_CODE_CHARACTERS:,} characters.")
        try:
            program, lines = translate(without_fence(code))
        except SyntaxError as error:
            raise ToolException(f"SyntaxError: {error.msg} (line {error.lineno})") from None
        except ValueError as error:
            raise ToolException(f"SyntaxError: {error}") from None
        except (RecursionError, MemoryError):
            raise ToolException("The code is nested too deeply. Split it up.") from None
        printed: list[str] = []
        try:
            run(program, printed)
        except MontyError as error:
            problem = str(error)[:1000]
            if isinstance(error, MontyRuntimeError | MontySyntaxError):
                frames = error.traceback()
                own = [frame.line for frame in frames if frame.filename == frames[0].filename]
                place = "".join(f" (line {lines[line]})" for line in own[-1:] if line in lines)
                problem = error.display("type-msg")[:1000] + place
            raise ToolException(f"{_output(printed)}\n{problem}".strip()) from None
        return _output(printed) or "The code ran and printed nothing. Use print() to see a value."

    return tool(run_python)


def _output(printed: list[str]) -> str:
    text = "".join(printed)
    if len(text) > MAX_OUTPUT_CHARACTERS:
        return f"{text[:MAX_OUTPUT_CHARACTERS]}\n(cut at {MAX_OUTPUT_CHARACTERS:,} characters)"
    return text.rstrip("\n")
