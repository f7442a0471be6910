"""A fresh kernel for one submitted notebook, with limits on its time and memory.

This guards against accidents. It is not a sandbox: the code has the rights of whoever grades it.
"""

import contextlib
import json
import queue
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil
from jupyter_client.manager import KernelManager

from toolkit.course.examiner import BYTES_A_SECOND, FEEDBACK, PID, WAITED
from toolkit.course.exercises import Feedback
from toolkit.models.notebook_runs import own_kernel
from toolkit.util.errors import ToolkitError

MAX_MEMORY = 4 * 2**30
_START_SECONDS = 120
_INTERRUPT_SECONDS = 10


class LimitPassed(Exception):
    """The code passed a limit or ended its kernel."""


class Kernel:
    def __init__(self, manager: KernelManager, reports: Path) -> None:
        self.manager = manager
        self.reports = reports
        self.process = psutil.Process(manager.provisioner.pid)  # type: ignore[union-attr]
        # Only the shell channel is opened. Nobody listens to the output, so a flood costs nothing.
        self.client = manager.blocking_client()
        self.allow(_START_SECONDS, 0)

    def allow(self, seconds: float, model_seconds: float) -> None:
        """Start the clock again, with this much time for code and this much for the model."""
        self.limits = seconds, model_seconds
        self.start = self._clocks()

    def run(self, code: str) -> str:
        """Run a cell, and give its error, if it has one."""
        if not self.manager.is_alive():
            raise LimitPassed("the kernel died")
        request = self.client.execute(code, allow_stdin=False, stop_on_error=False)
        while (reply := self._reply(request, 0.1)) is None:
            if reason := self._overrun():
                self._interrupt(request)
                raise LimitPassed(reason)
        return f"{reply['ename']}: {reply['evalue']}"[:200] if reply["status"] == "error" else ""

    def examine(self, function: str, *arguments: object) -> str:
        """Call a function of `examiner` in the kernel, leaving no name in the notebook."""
        module = "__import__('importlib').import_module('toolkit.course.examiner')"
        return self.run(f"{module}.{function}(*{(str(self.reports), *arguments)!r})")

    def mark(self, number: str) -> Feedback:
        report = self.reports / FEEDBACK
        report.unlink(missing_ok=True)
        try:
            error = self.examine("mark", number)
            return Feedback(**json.loads(report.read_text(encoding="utf-8")))
        except LimitPassed as reason:
            return Feedback(number, "wrong", f"The check could not finish: {reason}.")
        except (OSError, ValueError, TypeError):
            return Feedback(number, "wrong", f"The check could not finish. {error}")

    def _reply(self, request: str, seconds: float) -> dict[str, Any] | None:
        try:
            message = self.client.get_shell_msg(timeout=seconds)
        except queue.Empty:
            return None
        return message["content"] if message["parent_header"].get("msg_id") == request else None

    def _clocks(self) -> tuple[float, float, float]:
        """Seconds on the wall, on the kernel's processor, and spent waiting for a model."""
        try:
            busy = sum(self.process.cpu_times()[:2])
        except psutil.Error:
            busy = 0
        return time.monotonic(), busy, (self.reports / WAITED).stat().st_size / BYTES_A_SECOND

    def _overrun(self) -> str:
        if not self.manager.is_alive():
            return "the kernel died"
        wall, busy, waited = (
            now - then for now, then in zip(self._clocks(), self.start, strict=True)
        )
        # A loop that replays one answer for ever is always inside the model, but is not waiting.
        if max(wall - waited, min(busy, wall)) > self.limits[0]:
            return f"it ran for over {self.limits[0]:g} s"
        if waited > self.limits[1]:
            return f"it waited over {self.limits[1]:g} s for the model"
        with contextlib.suppress(psutil.Error):
            if self.process.memory_info().rss > MAX_MEMORY:
                self.kill()
                return f"it used over {MAX_MEMORY / 2**30:g} GB of memory"
        return ""

    def _interrupt(self, request: str) -> None:
        """Stop the cell and keep its variables or, if it will not stop, end the kernel."""
        if self.manager.is_alive():
            self.manager.interrupt_kernel()
        deadline = time.monotonic() + _INTERRUPT_SECONDS
        while self.manager.is_alive() and self._reply(request, 0.1) is None:
            if time.monotonic() > deadline:
                self.kill()

    def kill(self) -> None:
        """End the kernel and all that it started."""
        with contextlib.suppress(psutil.Error):
            for process in [*self.process.children(recursive=True), self.process]:
                with contextlib.suppress(psutil.Error):
                    process.kill()


@contextlib.contextmanager
def fresh_kernel(
    folder: Path, reports: Path, environment: Mapping[str, str], exercise_files: Sequence[Path]
) -> Iterator[Kernel]:
    """Start a kernel in `folder`, with the examiner in place, and end it afterwards."""
    (reports / WAITED).touch()
    manager = own_kernel()
    silent = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    manager.start_kernel(cwd=str(folder), env=dict(environment), **silent)
    kernel = Kernel(manager, reports)
    try:
        try:
            error = kernel.examine("begin", [str(file) for file in exercise_files])
        except LimitPassed as reason:
            error = str(reason)
        if error:
            raise ToolkitError(f"A kernel for grading did not start: {error}")
        # In a virtual environment on Windows, the process that was started is only a launcher.
        kernel.process = psutil.Process(int((reports / PID).read_text(encoding="utf-8")))
        yield kernel
    finally:
        kernel.kill()
        kernel.client.shell_channel.stop()
        manager.shutdown_kernel(now=True)
