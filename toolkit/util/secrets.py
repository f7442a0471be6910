"""Masks secrets in what tools and providers give back: results, errors, tracebacks and logs.

What the user typed and what the model wrote never come here. A secret is either known to the
process (a provider's key, a database's password) or reached by one call (see `reach.py`).

Many passwords are also ordinary text: "password", "root", "123456". To mask those everywhere would
spoil right results, so how widely a secret is masked depends on it:

                            in a result          in an error
    a distinctive secret    everywhere           everywhere
    an ordinary one
      that the call reaches after a label        as a whole word
      that is only known    nowhere              after a label, such as `password=`
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from pydantic import Secret, SecretBytes, SecretStr

from toolkit.util.language import counted, tr
from toolkit.util.reach import reachable

MASK = "**********"
_SHORT = 8

_KEY_VARIABLE = re.compile(
    r"(API_?KEY|_TOKEN|_SECRET|(SECRET|ACCESS|PRIVATE)_?KEY|PASSW(OR)?D|(DB|SQL)_(PWD|PASS))$", re.I
)
_SECRET_NAME = re.compile(
    r"(api.?key|secret|(secret|access|private).?key|passw(or)?d|(db|sql).?(pwd|pass)|authorization"
    r"|密码|密钥)$",
    re.I,
)
# Such a name is as often a sort key or a page marker, so the value must look like a key as well.
_KEY_NAME = re.compile(r"(?i:(?<!page.)(?<!page)(?<!next.)(?<!next)token)$|^(\w+_)?KEY$")
_KEY_SHAPE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w.=+/-]{16,}", re.ASCII)
_URL_PASSWORD = re.compile(r"://[^\s:/@]{0,200}:([^\s/]{1,200})@")
_ORDINARY = re.compile(
    r"(?!.*[^aeiouyAEIOUY]{5})([A-Za-z][a-z]{0,12}|[A-Z]{1,13})|[^\x00-\x7f]{1,4}|(.)\2*|.{1,2}"
    r"|(?i:(?=\D*$)(.*[\W_])?(your|no|not|none|dummy|fake|example|placeholder|test|change.?me"
    r"|x{3,}|lm.studio)([\W_].*)?)"
)
_LABEL = (
    r"""(?i:(?:key|token|secret|pass(?:word|wd)?|pwd|密码|密钥)(?: provided)?\\?["']?"""
    r"""\s?(?:[:=：是]|is)\s?\\?["']?|Bearer |://[^\s:/@]{0,200}:)"""
)

# The notes of the call that is running, for a tool that masks its own result.
call_notes: ContextVar[list[str] | None] = ContextVar("call_notes", default=None)

_known: set[str] = set()


def is_key_variable(name: str) -> bool:
    """Whether an environment variable's name says that it holds a secret."""
    return bool(_KEY_VARIABLE.search(name))


def remember(secret: str) -> None:
    """Make a provider's key or a database's password known to the whole process."""
    if secret.strip():
        _known.add(secret)


def redact(text: str) -> str:
    """Mask the known secrets in the text of an error."""
    return mask(text, is_error=True)


def mask(text: str, reached: Iterable[str] = (), *, is_error: bool = False) -> str:
    """Mask secrets, also as they look in a URL, JSON or a repr. The rules are above."""
    reached = set(reached)
    for secret in sorted({*_known, *_in_environment(), *reached}, key=len, reverse=True):
        is_reached = secret in reached
        for form in filter(text.__contains__, _forms(secret)):
            if not _is_ordinary(secret) and (is_reached or len(secret) >= _SHORT):
                is_whole = len(secret) < _SHORT or secret.isdigit()
                text = re.sub(_word(form), MASK, text) if is_whole else text.replace(form, MASK)
            elif is_reached and (is_error or text == form):
                text = re.sub(_word(form), MASK, text)
            elif is_reached or is_error:
                text = re.sub(f"({_LABEL}){_word(form)}", rf"\g<1>{MASK}", text)
    if is_error and "://" in text:
        text = _URL_PASSWORD.sub(lambda url: f"{url[0][: -len(url[1]) - 1]}{MASK}@", text)
    return text


def note_masked(count: int, notes: list[str] | None = None) -> None:
    """Say in these notes, or in the running call's, that secrets were masked."""
    if count > 0 and (notes := call_notes.get() if notes is None else notes) is not None:
        notes.append(tr("Masked {secrets}.", secrets=counted(count, "secret")))


def secrets_in_reach(*roots: Any, whole: bool = False) -> set[str]:
    """Give the secrets that these functions and objects can reach."""
    found = {
        secret for name, value in reachable(roots, whole=whole) for secret in _held(name, value)
    }
    # The secret may be from the sample of a table, whose other rows then have theirs.
    return secrets_in_reach(*roots, whole=True) if found and not whole else found


def holds_secret(name: str, value: Any) -> bool:
    """Whether showing this value would give away a secret."""
    text = str(value)
    return MASK in text or mask(text) != text or not all(map(_is_ordinary, _held(name, value)))


def _held(name: Any, value: Any) -> tuple[str, ...]:
    """A secret is in a `SecretStr`, in a URL's password, or in text whose name says so."""
    if type(value) is str:
        if "://" in value[:40] and (url := _URL_PASSWORD.search(value, 0, 500)):
            return url[1], unquote(url[1])
        if type(name) is str and (shape := _shape_under(name)):
            value = value.removeprefix("Bearer ")
            return (value,) if shape.fullmatch(value) else ()
    elif issubclass(type(value), (SecretStr, SecretBytes, Secret)):
        plain = value.get_secret_value()
        text = plain.decode(errors="replace") if isinstance(plain, bytes) else str(plain)
        return (text, *_held(None, text)) if text.strip() else ()
    return ()


@lru_cache(maxsize=4096)
def _shape_under(name: str) -> re.Pattern[str] | None:
    """Give what text under this name must look like to be a secret, if it can be one."""
    if _SECRET_NAME.search(name):
        return re.compile(r"[!-~]{3,}")
    return _KEY_SHAPE if _KEY_NAME.search(name) else None


def _in_environment() -> Iterator[str]:
    for name in filter(_may_hold_secret, list(os.environ)):
        value = os.environ.get(name, "").strip()
        yield from filter(None, [value]) if is_key_variable(name) else _held(None, value)


@lru_cache(maxsize=4096)
def _may_hold_secret(name: str) -> bool:
    return is_key_variable(name) or name.upper().endswith(("URL", "URI", "DSN", "PROXY"))


def _is_ordinary(secret: str) -> bool:
    """Whether this is a word, a placeholder or a count such as 123456, which any text may hold."""
    return secret in "01234567890" or bool(_ORDINARY.fullmatch(secret[:100]))


def _forms(secret: str) -> Iterable[str]:
    if secret.isascii() and secret.replace("-", "").replace("_", "").isalnum():
        return (secret,)
    raw = secret.encode(errors="replace")
    quoted = (json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret))
    in_urls = (quote(raw), quote(raw, safe=""), quote_plus(raw))
    return dict.fromkeys([*(text[1:-1] for text in quoted), *in_urls, secret])


def _word(text: str) -> str:
    """A pattern for the text where it is not part of a longer word or number."""
    return rf"(?<![A-Za-z0-9_])(?<!\d\.){re.escape(text)}(?![A-Za-z0-9_]|\.\d)"
