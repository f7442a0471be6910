"""Lets a model work with the files of one folder, and with nothing else.

Every path is resolved, links and ".." included, before it is compared with the root. Files that
hold keys are closed even inside the root, since what a tool returns goes to the model's provider.
"""

import os
import re
import shutil
import threading
import zlib
from bisect import bisect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from toolkit.builtin.keys import find_keys
from toolkit.core.tools import BaseTool, tool
from toolkit.util.errors import ToolException, ToolkitError
from toolkit.util.files import decode_text
from toolkit.util.secrets import note_masked

MAX_FILE_BYTES = 20_000_000
PAGE_CHARACTERS = 8_000
MAX_ENTRIES = 200

# .git is here because its config may hold a token, and a hook written there is code that runs.
_PRIVATE = re.compile(
    r"\.env(?!\.(example|sample|template)$).*|.*\.(env|pem|key|p12|pfx)|id_(rsa|dsa|ecdsa|ed25519)"
    r"|\.(git|ssh|aws|gnupg|kube|docker|netrc|npmrc|pypirc|pgpass|my\.cnf|git-credentials)"
    r"|(secrets?|credentials)\.(toml|json|ya?ml)",
    re.IGNORECASE,
)
_MASK = re.compile(r"\[hidden-key-[0-9a-f]{4}-\d+]")


def file_tools(root: str | os.PathLike[str], *, read_only: bool = False) -> list[BaseTool]:
    """Make `list_files`, `read_file` and, unless `read_only`, `write_file` and `move_file`."""
    folder = Path(root).expanduser().resolve()
    if not folder.is_dir():
        raise ToolkitError(f"There is no folder at {folder}. Create it, or give another as root.")
    masks = _Masks(folder)

    def list_files(path: str = ".") -> str:
        """List the files and folders in a folder. Use it to find out what exists.

        Args:
            path: The folder, such as "notes". Leave it out for the top folder.
        """
        with _inside(folder, path) as place:
            if place.is_file():
                raise ToolException(f"{path} is not a folder. For a file, use read_file.")
            entries = sorted(place.iterdir())
            lines = [_describe(entry) for entry in entries[:MAX_ENTRIES]]
        if len(entries) > MAX_ENTRIES:
            lines.append(f"(and {len(entries) - MAX_ENTRIES:,} more)")
        return "\n".join(lines) or "The folder is empty."

    def read_file(path: str, offset: int = 0) -> str:
        """Read the text of a file.

        Args:
            path: The file, such as "notes/plan.txt".
            offset: The character to start at. Leave it out unless an earlier read was cut short.
        """
        with _inside(folder, path) as place:
            text = masks.hide(_read_text(place, path), place)
        if not 0 <= offset <= len(text):
            raise ToolException(f"offset must be from 0 to {len(text)}, the length of the file.")
        end = offset + PAGE_CHARACTERS
        more = (
            f"\n(cut short: read on with offset={end}, of {len(text)})" if end < len(text) else ""
        )
        note_masked(len(_MASK.findall(text, offset, end)))
        return text[offset:end] + more if text else "The file is empty."

    def write_file(path: str, text: str, overwrite: bool = False) -> str:
        """Save text as a file.

        Args:
            path: The file, such as "notes/plan.txt". Missing folders are created.
            text: All that the file is to hold.
            overwrite: True only if the user asked to replace a file that exists.
        """
        with _inside(folder, path) as place:
            if place.exists() and not (overwrite and place.is_file()):
                raise ToolException(
                    f"{path} exists already. Choose another name, or ask the user whether to "
                    "overwrite it."
                )
            _write(place, masks.restore(text, place, _text_if_any(place)).encode())
        return f"Wrote {len(text):,} characters to {path}."

    def move_file(source: str, destination: str) -> str:
        """Move or rename a file or folder. It never replaces another.

        Args:
            source: Its path now, such as "plan.txt".
            destination: Its new path, such as "notes/plan.txt".
        """
        with _inside(folder, destination) as target, _inside(folder, source) as origin:
            if (folder / source).is_symlink():
                raise ToolException(f"{source} is a link, and links are not moved.")
            origin.stat()
            if target.is_dir() or destination.endswith(("/", "\\")):
                target /= origin.name
            if os.path.lexists(target):
                raise ToolException(f"{destination} exists already. Choose another name.")
            if target.is_relative_to(origin):
                raise ToolException("A folder cannot be moved into itself.")
            if target.suffix != origin.suffix:
                text = _text_if_any(origin)
                _require_hidden(find_keys(text, origin.name), text, target)
            target.parent.mkdir(parents=True, exist_ok=True)
            origin.rename(target)
        return f"Moved {source} to {target.relative_to(folder).as_posix()}."

    # In one reply, a read may depend on the write before it.
    functions: list[Callable[..., str]] = [list_files, read_file]
    functions += [] if read_only else [write_file, move_file]
    return [tool(function, parallel=read_only) for function in functions]


@contextmanager
def _inside(root: Path, path: str) -> Iterator[Path]:
    """Give the real place of a path, and word the system's errors without the root's own path."""
    try:
        place = Path(os.path.realpath(root / path))
        if not place.is_relative_to(root):
            raise ToolException(f"{path} is outside the folder. Give a path relative to it.")
        # realpath gives up at a loop of links, and leaves any link after it unresolved.
        if Path(os.path.realpath(place)) != place:
            raise ToolException(f"{path} goes through a loop of links.")
        if any(
            _PRIVATE.fullmatch(part) for part in (Path(path).name, *place.relative_to(root).parts)
        ):
            raise ToolException(f"{path} may hold keys or passwords, so it is closed to tools.")
        yield place
    except FileNotFoundError:
        raise ToolException(f"{path} does not exist. Use list_files to see what does.") from None
    except (OSError, ValueError) as error:
        raise ToolException(f"{path}: {getattr(error, 'strerror', error)}.") from None


def _describe(entry: Path) -> str:
    if entry.is_symlink():
        return f"{entry.name} (link)"
    return f"{entry.name}/" if entry.is_dir() else f"{entry.name} ({entry.stat().st_size:,} bytes)"


def _read_text(place: Path, path: str) -> str:
    if place.stat().st_size > MAX_FILE_BYTES:
        raise ToolException(f"{path} is over {MAX_FILE_BYTES:,} bytes, too large to read.")
    if not place.is_file():
        raise ToolException(f"{path} is not a file. For a folder, use list_files.")
    try:
        return decode_text(place.read_bytes())
    except UnicodeError as error:
        raise ToolException(f"{path} {error}. Only the user can save it as UTF-8.") from None


def _text_if_any(place: Path) -> str:
    with suppress(ToolException, OSError):
        return _read_text(place, place.name)
    return ""


class _Masks:
    """Shows each key as a mask of its own, so that text which comes back can get its keys again."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._of_file: dict[str, dict[str, int]] = {}
        self._keys: dict[str, str] = {}
        self._lock = threading.Lock()

    def hide(self, text: str, place: Path) -> str:
        # The file's tag keeps a mask from an earlier run from getting the key of another file.
        tag = f"{zlib.crc32(os.fsencode(place.relative_to(self._root).as_posix())) % 2**16:04x}"
        parts, position = [], 0
        for start, end in find_keys(text, place.name):
            with self._lock:
                numbers = self._of_file.setdefault(tag, {})
                mask = f"[hidden-key-{tag}-{numbers.setdefault(text[start:end], len(numbers) + 1)}]"
                self._keys[mask] = text[start:end]
            parts += [text[position:start], mask]
            position = end
        return "".join(parts) + text[position:]

    def restore(self, text: str, place: Path, old: str) -> str:
        """Give the text that is to replace `old`, with its keys back in their places."""
        parts, spans, length = [], [], 0
        for part in re.split(f"({_MASK.pattern})", text):
            if part in self._keys:
                part = self._keys[part]
                spans.append((length, length + len(part)))
            elif _MASK.fullmatch(part) and part not in old:
                raise ToolException(f"{part} is not a known mask. Read its file again.")
            parts.append(part)
            length += len(part)
        new = "".join(parts)
        _require_hidden(spans, new, place)
        for start, end in find_keys(old, place.name):
            label = old[max(start - 40, 0) : start].rpartition("\n")[2]
            starred = re.compile(rf"{re.escape(label)}\S{{0,8}}(?:\*{{3}}|\[?hidden.key)")
            if old[start:end] not in new and len(starred.findall(new)) > len(starred.findall(old)):
                raise ToolException(
                    "That would put a mask in place of a key, and so destroy the key. Read the "
                    "file, and copy each [hidden-key-...] exactly."
                )
        return new


def _require_hidden(spans: list[tuple[int, int]], text: str, place: Path) -> None:
    """Refuse to put keys where the next read would not know them for keys."""
    found = find_keys(text, place.name) if spans else []
    for start, end in spans:
        index = bisect(found, (start, len(text)))
        if not index or found[index - 1][1] < end:
            raise ToolException(
                f"A hidden key would be in plain sight in {place.name}. Keep each key under its "
                "name, in the same kind of file."
            )


def _write(place: Path, data: bytes) -> None:
    """Write beside the file and then swap, so that a full disk leaves the old text whole."""
    place.parent.mkdir(parents=True, exist_ok=True)
    if place.exists() and not os.access(place, os.W_OK):
        raise ToolException(f"{place.name} is read-only.")
    draft = place.with_name(f".{uuid4().hex}.tmp")
    try:
        draft.write_bytes(data)
        if place.exists():
            shutil.copymode(place, draft)
        draft.replace(place)
    finally:
        draft.unlink(missing_ok=True)
