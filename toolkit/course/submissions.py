"""Finds whose each notebook is, in a folder of your own or a download from Canvas or Moodle."""

import os
import re
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from toolkit.util.errors import ToolkitError

MAX_FILE_BYTES = 100 * 2**20
MAX_UNPACKED_BYTES = 5 * 2**30
# Moodle names a folder or a file so, and Canvas a file. Each puts the student's own name last.
_MOODLE = re.compile(r"(?P<name>.+?)_+(?P<id>\d+)_assignsubmission_[a-z]+_?(?P<file>.*)")
_CANVAS = re.compile(r"(?P<name>.+?)_(?i:late_)?(?P<id>[1-9]\d+)_[1-9]\d{2,}_(?P<file>.+)")
# Canvas numbers a file that is handed in again.
_AGAIN = re.compile(r"-\d+(?=\.\w+$)")


class Who(NamedTuple):
    name: str
    id: str = ""


class Submission(NamedTuple):
    """`notebook` is None if only other files came. `beside` has those, by their own names."""

    who: Who
    title: str
    notebook: Path | None
    beside: Mapping[str, Path]


@contextmanager
def submissions_in(source: Path) -> Iterator[list[Submission]]:
    if source.is_dir():
        yield _submissions(source, source)
        return
    if not zipfile.is_zipfile(source):
        raise ToolkitError(
            f"{source} is not a folder or a zip file. Name the one with the notebooks."
        )
    with tempfile.TemporaryDirectory(prefix="toolkit-submissions-") as folder:
        try:
            with zipfile.ZipFile(source) as archive:
                if sum(each.file_size for each in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise ValueError(f"it holds over {MAX_UNPACKED_BYTES // 2**30} GB, the limit")
                archive.extractall(folder)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise ToolkitError(f"{source} cannot be unpacked: {error}.") from None
        yield _submissions(Path(folder), source)


def _submissions(folder: Path, source: Path) -> list[Submission]:
    # Jupyter keeps old copies in .ipynb_checkpoints, and a zip file from a Mac has __MACOSX.
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    ]
    notebooks = [path for path in files if path.suffix.lower() == ".ipynb"]
    if not notebooks:
        raise ToolkitError(
            f"There is no .ipynb file in {source}. Unpack any zip files in it first."
        )
    owners = {path: _owner(path.relative_to(folder)) for path in files}
    others: dict[tuple[Who, Path], dict[str, Path]] = defaultdict(dict)
    for path, (who, name) in owners.items():
        is_own = who.id or path.parent != folder
        if is_own and path.suffix.lower() != ".ipynb" and _can_copy(path):
            others[who, path.parent][name] = path
    found = [
        Submission(who, str(path.relative_to(folder)), path, others[who, path.parent])
        for path, who in ((path, owners[path][0]) for path in notebooks)
    ]
    rest = {who for who, _ in owners.values() if who.id} - {each.who for each in found}
    return found + [Submission(who, who.name, None, {}) for who in sorted(rest)]


def _owner(path: Path) -> tuple[Who, str]:
    """Give a file's student, and the name that the student gave it."""
    for part in path.parts:
        if found := _MOODLE.fullmatch(part):
            return Who(found["name"], found["id"]), found["file"] or path.name
    # Canvas has no folders but its own. In a student's, a file may have such a name by chance.
    is_flat = len(path.parts) == 1 or path.parts[0].casefold().startswith("submissions")
    if is_flat and (found := _CANVAS.fullmatch(path.name)):
        return Who(found["name"], found["id"]), _AGAIN.sub("", found["file"])
    return Who(path.parts[0] if path.parts[1:] else path.stem), path.name


def _can_copy(path: Path) -> bool:
    is_plain = not path.is_symlink() and os.access(path, os.R_OK)
    return is_plain and path.stat().st_size <= MAX_FILE_BYTES
