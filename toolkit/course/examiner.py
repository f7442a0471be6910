"""The half of `toolkit grade` that runs inside a submitted notebook's kernel.

It takes its own copy of the checks before the first cell runs, so it does not matter what the
notebook prints, or what it means by `check`. It reports through files in a folder of the grader's.
"""

import json
import os
import runpy
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import toolkit.course
from toolkit.course.exercises import EXERCISES, Exercise, mark_answer
from toolkit.models import lookup

WAITED, FEEDBACK, PID = "waited", "feedback.json", "pid"
# The file WAITED grows by this many bytes a second, so its size is a clock that is never torn.
BYTES_A_SECOND = 100

_exercises: dict[str, Exercise] = {}


def begin(reports: str, exercise_files: Sequence[str]) -> None:
    (Path(reports) / PID).write_text(str(os.getpid()), encoding="utf-8")
    for file in exercise_files:
        runpy.run_path(file)
    _exercises.update(EXERCISES)
    # An answer that hangs should cost its own mark, not those of all the cells below its check.
    toolkit.course.check = lambda number, answer: None  # type: ignore[assignment,return-value]
    threading.Thread(target=_count_waiting, args=[Path(reports) / WAITED], daemon=True).start()


def mark(reports: str, number: str) -> None:
    namespace: dict[str, Any] = vars(sys.modules["__main__"])
    task = _exercises[number]
    if task.answer in namespace:
        feedback = asdict(mark_answer(task, namespace[task.answer]))
    else:
        message = f"{task.answer} was never defined: its cell failed or did not run."
        feedback = {"number": number, "status": "wrong", "message": message}
    (Path(reports) / FEEDBACK).write_text(json.dumps(feedback), encoding="utf-8")


def _count_waiting(clock: Path) -> None:
    """Look ten times a second whether a model is being asked."""
    while True:
        start = time.monotonic()
        time.sleep(0.1)
        if lookup.under_way:
            with clock.open("ab") as file:
                file.write(b"." * round((time.monotonic() - start) * BYTES_A_SECOND))
