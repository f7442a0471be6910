"""Shows an interrupt or a typing slip in a few lines, as our own frames are no help there."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from IPython.core.error import UsageError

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


@contextmanager
def brief_syntax_errors() -> Iterator[None]:
    try:
        yield
    except SyntaxError as error:
        # Above a SyntaxError, IPython lists every frame, hidden or not.
        where = tr("%%tool cannot read line {number} of this cell:", number=error.lineno)
        details = "".join(traceback.format_exception_only(error)[1:]).rstrip()
        raise UsageError(f"{where}\n{details}") from None
