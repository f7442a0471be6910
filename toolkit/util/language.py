"""The language of what people read, which `TOOLKIT_LANGUAGE` sets. A model's text never follows it.

The translations are gettext catalogues in `toolkit/locale`. Text is looked up when it is shown, so
the language can change in a running kernel.
"""

import gettext
import io
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from toolkit.util.errors import ToolkitError
from toolkit.util.text import plural

LANGUAGES = ("en", "zh")
LOCALE = Path(__file__).parents[1] / "locale"


def language() -> str:
    given = os.environ.get("TOOLKIT_LANGUAGE", "").strip().strip("\"'")
    name = given.lower().replace("-", "_").partition("_")[0] or "en"
    if name not in LANGUAGES:
        raise ToolkitError(f"TOOLKIT_LANGUAGE is {given!r}. Use one of: {', '.join(LANGUAGES)}.")
    return name


def tr(text: str, /, **fields: object) -> str:
    """Translate a text, and then fill in its `{fields}`."""
    found = text and _catalogue(language()).gettext(text)  # "" would find the header.
    return found.format(**fields) if fields else found


def translatable(text: str) -> str:
    """Mark a text for the catalogue, where `tr` gets it from a variable."""
    return text


def counted(number: float, noun: str) -> str:
    """Write "1 case" or "2 cases". The catalogue has it as "{number} case"."""
    if language() == "en":
        return plural(number, noun)
    return tr(f"{{number}} {noun}", number=f"{int(number):,}")


def sentences_joined(sentences: Iterable[str]) -> str:
    return (" " * (language() == "en")).join(filter(None, sentences))


@cache
def _catalogue(name: str) -> gettext.NullTranslations:
    if name == "en":
        return gettext.NullTranslations()
    import polib

    # Compiled here, so that no binary copy can fall behind its source.
    source = polib.pofile(LOCALE / name / "LC_MESSAGES" / "toolkit.po", encoding="utf-8")
    return gettext.GNUTranslations(io.BytesIO(source.to_binary()))
