"""What the user typed in a lab, kept in `.toolkit/` beside the notebook. It holds no code."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Literal

from pydantic import BaseModel

from toolkit.experiments.errors import ExperimentError
from toolkit.experiments.files.records import read_json
from toolkit.util.files import write_whole

# A new name or description, or both, for some tools under their original names.
Words = dict[str, dict[Literal["name", "description"], str]]

_lock = RLock()


class Attempt(BaseModel):
    start: str
    words: Words
    is_checked: bool = False


class Saved(BaseModel):
    """The content of the file.

    Attributes:
        drafts: For each variant, the edits that were typed and not yet run.
        labels: For each mended query, its old and its new label.
        seen: A hash of each query that an attempt was scored on.
        cases_file: Where the cases are, if the lab drafted them.
    """

    format: Literal["toolkit lab"] = "toolkit lab"
    version: Literal[1] = 1
    attempts: dict[str, Attempt] = {}
    drafts: dict[str, Words] = {}
    labels: dict[str, tuple[str | None, str | None]] = {}
    seen: list[str] = []
    cases_file: str | None = None


class LabFile:
    """Labs share a file if their tools have the same names, and their variants the same labels.

    So the attempts are still there after a description or a case has been edited.
    """

    def __init__(self, names: Iterable[str], labels: Iterable[str]) -> None:
        self._labels = list(labels)
        key = hashlib.sha256(json.dumps([sorted(names), self._labels]).encode()).hexdigest()
        self.path = Path(".toolkit", f"lab-{key[:12]}.json").absolute()
        self.problem = ""  # Why the last change is only in memory.
        self._unwritten = Saved()

    def read(self) -> Saved:
        if self.problem or not self.path.is_file():
            return self._unwritten.model_copy(deep=True)
        try:
            saved = Saved.model_validate(read_json(self.path))
            if any(each.start not in self._labels for each in saved.attempts.values()):
                raise ValueError(self.path)
        except ValueError:
            raise ExperimentError(
                f"{self.path} holds this lab's attempts, but is damaged or from a newer toolkit. "
                "Upgrade toolkit-lab, or move the file away to start afresh."
            ) from None
        return saved

    @contextmanager
    def changing(self) -> Iterator[Saved]:
        """Read the file anew for each change, since another cell's lab may have written to it."""
        with _lock:
            yield (saved := self.read())
            text = json.dumps(saved.model_dump(), ensure_ascii=False, indent=1)
            try:
                write_whole(self.path, [text.encode(errors="backslashreplace")])
                self.problem, self._unwritten = "", Saved()
            except OSError as error:
                self.problem, self._unwritten = f"{self.path}: {error.strerror}", saved
