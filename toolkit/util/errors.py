"""The errors that toolkit raises on purpose. Each says what happened and what to do next."""

from collections.abc import Iterator
from contextlib import contextmanager


class ToolkitError(Exception):
    """A fault with a known cause, whose message is all that the user needs."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows these lines in place of a traceback through our own frames.
        return [f"{type(self).__name__}: {self}", *getattr(self, "__notes__", ())]


class ToolException(Exception):
    """Raise this in a tool to tell the model what went wrong, in your own words."""


class ArgumentError(ToolkitError, ValueError):
    """A call's arguments do not fit the tool's schema, so the tool did not run."""

    def __init__(self, message: str, problems: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.problems = problems or {}


class Refused(ToolException):
    """A call needed approval and did not get it."""


class NobodyToAsk(Refused):
    """There is a question for the user, but no keyboard: this is a script or a batch run."""


class ToolTimeout(TimeoutError):
    """A tool took longer than its `timeout`."""


class ModelError(ToolkitError):
    """A model gave no usable reply.

    Attributes:
        kind: The cause as one word that code can test, such as "rate_limit" or "context".
        retry_after: Seconds that the server asked us to wait, if it did.
    """

    def __init__(self, message: str, kind: str = "other", retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after


class ReplayMiss(ModelError):
    """Only a recording was allowed to answer, and there is none for this request."""


PACKAGES = {
    "index": "safetensors snowballstemmer tokenizers",
    "mcp": '"mcp>=2.4"',
    "python": "pydantic-monty",
    "sql": "sqlalchemy pymysql",
    "web": "ddgs httpx2 pycountry",
}


class MissingExtra(ToolkitError, ImportError):
    """An optional library is not installed, or is too old."""


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Wrap the imports of one of the project's extras."""
    try:
        yield
    except ImportError as error:
        raise MissingExtra(
            f"This needs toolkit's [{extra}] extra ({error}). Install it with: "
            f"pip install {PACKAGES[extra]} (in a notebook, %pip install)."
        ) from error
