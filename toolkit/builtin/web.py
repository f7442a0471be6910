"""What the web tools share: one request with limits, and results cut to what a model needs."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypedDict

from toolkit import __version__
from toolkit.util.errors import ToolException, needs

MAX_REPLY_BYTES = 5_000_000
MAX_TEXT_CHARACTERS = 600
USER_AGENT = f"toolkit-lab/{__version__}"


class SearchResult(TypedDict):
    title: str
    url: str
    text: str


class Service:
    """A web API that answers in JSON. Its faults become errors that tell a model what to do."""

    def __init__(self, name: str, timeout: float, headers: dict[str, str] | None = None) -> None:
        with needs("web"):
            import httpx2  # noqa: F401
        self.name = name
        self.timeout = timeout
        self._headers = {"User-Agent": USER_AGENT, **(headers or {})}

    @contextmanager
    def reply(self, method: str, url: str, **request: Any) -> Iterator[Any]:
        """Give the reply's JSON. A missing field in the `with` block is the service's fault too."""
        body = self._fetch(method, url, request)
        try:
            yield json.loads(body)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise ToolException(
                f"{self.name} sent a reply that is not in its usual form. A proxy or a login page "
                "may be in the way."
            ) from None

    def _fetch(self, method: str, url: str, request: dict[str, Any]) -> bytes:
        import httpx2

        deadline = time.monotonic() + self.timeout
        body = bytearray()
        try:
            with httpx2.stream(
                method, url, headers=self._headers, timeout=self.timeout, **request
            ) as response:
                for piece in response.iter_bytes():
                    body += piece
                    if len(body) > MAX_REPLY_BYTES:
                        raise ToolException(f"{self.name} sent over {MAX_REPLY_BYTES:,} bytes.")
                    # The client's own timeout starts again with each piece.
                    if time.monotonic() > deadline:
                        raise too_slow(self.name, self.timeout)
        except httpx2.TimeoutException:
            raise too_slow(self.name, self.timeout) from None
        except httpx2.HTTPError as error:
            raise unreachable(self.name, error) from None
        if response.status_code == 429:
            wait = response.headers.get("Retry-After", "")
            when = f"in {wait} s" if wait.isdigit() else "later"
            raise ToolException(f"{self.name} has had too many requests. Try again {when}.")
        if not response.is_success:
            reason = _short(body.decode(errors="replace"), 200) if body.startswith(b"{") else ""
            raise ToolException(
                f"{self.name} answered HTTP {response.status_code}. {reason}".strip()
            )
        return bytes(body)


def too_slow(service: str, timeout: float) -> ToolException:
    return ToolException(f"{service} did not answer within {timeout:g} s. Try again later.")


def unreachable(service: str, error: Exception) -> ToolException:
    return ToolException(
        f"Could not reach {service} ({_short(str(error), 120)}). The network may be down or "
        "blocked, so tell the user instead of trying again."
    )


def search_results(
    service: str,
    query: str,
    found: Iterable[tuple[str, str, str]],
    count: int,
    length: int = MAX_TEXT_CHARACTERS,
) -> list[SearchResult]:
    """Put `(title, url, text)` in the one form that all search tools give."""
    results = [
        SearchResult(title=_short(title, 200), url=url, text=_short(text, length))
        for title, url, text in found
    ]
    if not results:
        raise ToolException(f"{service} found nothing for {query!r}. Try fewer or other words.")
    return results[:count]


def _short(text: str, limit: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= limit else f"{text[:limit]}..."
