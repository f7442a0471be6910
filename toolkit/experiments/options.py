"""The keywords that `compare`, `evaluate` and the sweeps share. `compare` describes them."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from numbers import Integral
from threading import Event
from typing import Any

from toolkit.core.model import ChatModel
from toolkit.experiments.errors import ExperimentError
from toolkit.experiments.progress import Progress

# These decide what is asked, so they are saved with a result. The rest only steer the run.
SETTINGS = ("orders", "repeats", "seed", "system_prompt", "method", "retrieve")


@dataclass(frozen=True, kw_only=True)
class Options:
    model: ChatModel | str | None = None
    orders: int = 2
    repeats: int = 1
    seed: int = 0
    system_prompt: str | None = None
    method: str = "auto"
    retrieve: int | None = None
    index: Callable[..., Any] | None = None
    refresh: bool = False
    budget: int | None = None
    concurrency: int | None = None
    executor: Executor | None = None
    progress: bool | Callable[[Progress], object] = True
    stop: Event | None = None

    def __post_init__(self) -> None:
        for name in ("orders", "repeats", "retrieve", "budget", "concurrency"):
            if name in ("orders", "repeats") or getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        require_count("seed", self.seed, least=0)
        if hasattr(self.index, "search") and not isinstance(self.index, type):
            raise ExperimentError(
                "Each variant needs an index of its own descriptions, so give a function that "
                "makes one, such as index=lambda tools: ToolIndex(tools, embeddings=None)."
            )
        if not isinstance(self.system_prompt, str | None):
            raise ExperimentError("Give system_prompt as text.")
        if self.method not in ("auto", "generate"):
            raise ExperimentError(f"method is {self.method!r}. Use 'auto' or 'generate'.")


def require_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ExperimentError(f"{name} is {value!r}. Give a whole number, {least} or more.")
