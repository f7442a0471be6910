"""Shows a stopped magic in a few lines. The frames where it happened to be are no help."""

from collections.abc import Iterator
from contextlib import contextmanager

from toolkit.util.language import tr


@contextmanager
def briefly_interrupted() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as error:
        lines = [f"KeyboardInterrupt: {tr('You stopped it.')}", *getattr(error, "__notes__", ())]
        # IPython shows these lines in place of the traceback.
        error._render_traceback_ = lambda: lines  # type: ignore[attr-defined]
        raise
