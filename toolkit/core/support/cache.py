"""Remembers a tool's results for a while. One user's result is never given to another."""

import copy
import io
import pickle
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from toolkit.core.runtime import Command, ToolRuntime
from toolkit.util.language import tr

DEFAULT_SECONDS = 300.0
MAX_ENTRIES = 1024

_lock = threading.Lock()


class _Watched(ToolRuntime):
    """Notices a look at the state: a result that came from one conversation fits no other."""

    read_state = False

    def __getattribute__(self, name: str) -> Any:
        if name == "state":
            self.read_state = True
        return super().__getattribute__(name)


class _KeyWriter(pickle.Pickler):
    """Writes data by value. Classes, functions and the `owners` are written by identity."""

    def __init__(self, file: io.BytesIO, owners: tuple[Any, ...]) -> None:
        super().__init__(file)
        self.owners, self.held = set(map(id, owners)), list[Any]()

    def persistent_id(self, value: Any) -> int | None:
        if id(value) in self.owners or callable(value):
            self.held.append(value)
            return id(value)
        return None


class ResultCache(dict[bytes, tuple[float, Any, Any]]):
    def entry(
        self, tool: Any, values: dict[str, Any], runtime: ToolRuntime, notes: list[str]
    ) -> "Entry | None":
        """Give the entry for these arguments and this runtime, if they can be compared."""
        owners = (getattr(tool.func, "__self__", None), runtime.store)
        # A repr can hide the very field in which two contexts differ. A pickle cannot.
        writer = _KeyWriter(buffer := io.BytesIO(), owners)
        try:
            writer.dump((owners, sorted(values.items()), runtime.context, dict(runtime.config)))
        except (pickle.PicklingError, TypeError, AttributeError):
            notes.append(tr("The result was not cached, as the context cannot be compared."))
            return None
        seconds = DEFAULT_SECONDS if tool.cache is True else tool.cache
        entry = Entry(self, buffer.getvalue(), seconds, writer.held, _Watched(**vars(runtime)))
        if (kept := self.get(entry.key)) and time.monotonic() < kept[0]:
            notes.append(tr("This result came from the tool's cache."))
            entry.is_fresh, entry.value = True, copy.deepcopy(kept[1])
        return entry


@dataclass
class Entry:
    """One place in a cache. If not fresh, run the tool with `runtime` and `keep` the value."""

    cache: ResultCache
    key: bytes
    seconds: float
    held: list[Any]  # the objects whose ids are in the key, so that no others get those ids
    runtime: _Watched
    is_fresh: bool = False
    value: Any = None

    def keep(self, value: Any) -> None:
        if self.runtime.read_state or isinstance(value, Command):
            return
        with _lock, suppress(TypeError, copy.Error):  # what cannot be copied is not kept
            self.cache.pop(self.key, None)
            expires = time.monotonic() + self.seconds
            self.cache[self.key] = (expires, copy.deepcopy(value), self.held)
            if len(self.cache) > MAX_ENTRIES:
                del self.cache[next(iter(self.cache))]
