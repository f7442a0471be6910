"""Moves recordings between machines as one file: JSON Lines, a recording a line, sorted by key."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any

from toolkit.core.messages import AIMessage, Message
from toolkit.models import recordings
from toolkit.models.environment import keys_in
from toolkit.models.recordings import Recording
from toolkit.util.errors import ToolkitError
from toolkit.util.files import write_whole

MAX_FILE_BYTES = 1_000_000_000


def export_recordings(path: str | PathLike[str], source: Any = None) -> int:
    """Write the recordings of `source`, and no others, to one file. Give their number.

    Args:
        source: A `Run`, a `Comparison`, a reply, recording keys, the path of a saved comparison or
            of a notebook, or a list of any of those. A notebook is run to see what it uses.
    """
    path = Path(path).expanduser()
    if source is None:
        raise ToolkitError(
            "Name what to export, since your cache may hold private answers: "
            'export_recordings(FILE, run), with a run, a comparison or "lesson.ipynb". In a '
            "terminal: toolkit cache export FILE lesson.ipynb, or a comparison's saved .json file."
        )
    try:
        _check_may_replace(path)
        lines = {recording.key: recordings.encode(recording) for recording in _gather(source)}
        if not lines:
            raise ToolkitError(f"There are no recordings to export, so {path} was not written.")
        if keys_in(b"".join(lines.values()).decode()):
            raise ToolkitError(
                f"A reply quotes an API key, so {path} was not written. Take the key out of the "
                "question or the tool's result, and run it again."
            )
        write_whole(path, (lines[key] for key in sorted(lines)))
    except OSError as error:
        raise ToolkitError(f"{path} cannot be written: {error.strerror}.") from None
    return len(lines)


def load_recordings(path: str | PathLike[str]) -> int:
    """Add an exported file's recordings to the user's own, and give their number.

    The whole file is checked first, so a damaged one changes nothing.
    """
    path = Path(path).expanduser()
    found = {recording.key: recording for recording in _read_file(path)}
    _add(found)
    return len(found)


def _add(found: dict[str, Recording]) -> None:
    try:
        for start, keys in groupby(sorted(found), lambda key: key[:2]):
            known = recordings.recordings_in(file := recordings.path_of(start))
            if new := [found[key] for key in keys if known.get(key) != found[key]]:
                recordings.append(file, map(recordings.encode, new))
    except OSError as error:
        raise ToolkitError(recordings.unwritable(error)) from None


@contextmanager
def kept_in(path: Path, may_write: bool = True) -> Iterator[None]:
    """Load a file's recordings, and add to it those that the block uses, even if it fails."""
    earlier = {each.key: each for each in _read_file(path)} if path.exists() else {}
    _add(earlier)
    with recordings.track() as used:
        try:
            yield
        finally:
            lines = {key: recordings.encode(each) for key, each in earlier.items()}
            if may_write and any(lines.get(k) != recordings.encode(x) for k, x in [*used.items()]):
                export_recordings(path, list((earlier | used).values()))


def _check_may_replace(path: Path) -> None:
    with suppress(FileNotFoundError), path.open("rb") as file:
        if file.read(len(recordings.LINE_START)) not in (b"", recordings.LINE_START):
            raise ToolkitError(f"{path} is not a file of recordings. Give the export another name.")


def _read_file(path: Path) -> list[Recording]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ToolkitError(f"{path} is over {MAX_FILE_BYTES:,} bytes. Export it in parts.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ToolkitError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ToolkitError(f"{path} is not UTF-8 text. Load the file as it was exported.") from None
    found = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            found += [recordings.decode(line.encode(), path)] if line.strip() else []
        except ValueError as error:
            raise ToolkitError(
                f"Line {number} of {path} is not a recording ({error}), so nothing was loaded. "
                "Load a whole file that `toolkit cache export` wrote."
            ) from None
    if not found:
        raise ToolkitError(f"{path} is empty.")
    return found


def _gather(source: Any) -> Iterator[Recording]:
    if isinstance(source, str) and recordings.KEY.fullmatch(source):
        if (recording := recordings.read(source)) is None:
            raise ToolkitError(
                f"Recording {source} is not in {recordings.folder()}. Run the experiment again "
                "here, with TOOLKIT_REPLAY unset, and then export it."
            )
        yield recording
    elif isinstance(source, Recording):
        yield source
    elif isinstance(source, str | PathLike):
        path = Path(source).expanduser()
        is_notebook = path.suffix.lower() == ".ipynb"
        yield from _used_by_notebook(path) if is_notebook else _gather(_keys_of_comparison(path))
    elif isinstance(source, AIMessage):
        # A hosted model's live reply is in no cache, but its trace holds all that is needed.
        yield from (Recording(*each.recording) for each in source.exchanges if each.recording)
    elif hasattr(source, "recording_keys"):
        yield from _gather(source.recording_keys)
    elif hasattr(source, "trace"):
        yield from _gather(source.trace)
    elif isinstance(source, Iterable):
        for item in source:
            yield from _gather(item)
    elif not isinstance(source, Message):
        raise TypeError(f"A {type(source).__name__} has no recordings. Give a run or a comparison.")


def _used_by_notebook(path: Path) -> list[Recording]:
    try:
        from toolkit.models.notebook_runs import write_used
    except ImportError:
        raise ToolkitError(
            f"To run {path}, more packages are needed. Run: pip install ipykernel nbclient"
        ) from None
    with tempfile.TemporaryDirectory() as folder:
        write_used(path, used := Path(folder) / "used.jsonl")
        return _read_file(used) if used.exists() else []


def _keys_of_comparison(path: Path) -> list[str]:
    try:
        keys = json.loads(path.read_bytes())["recording_keys"]
        if all(map(recordings.KEY.fullmatch, keys)):
            return list(keys)
    except OSError as error:
        raise ToolkitError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise ToolkitError(f"{path} is neither a notebook nor a file that Comparison.save wrote.")
