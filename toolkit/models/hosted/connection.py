"""A server with its key, time limit and retries."""

import hashlib
import time
from collections.abc import Generator, Mapping
from random import SystemRandom
from urllib.parse import parse_qsl

from pydantic import SecretStr

from toolkit import __version__
from toolkit.models.environment import protect
from toolkit.models.hosted import failures, transport
from toolkit.models.hosted.endpoints import Endpoint, is_credential
from toolkit.models.hosted.transport import Deadline, Received
from toolkit.models.hosted.wire import Json
from toolkit.util import threads
from toolkit.util.errors import ModelError
from toolkit.util.secrets import redact

FIRST_WAIT = 0.5
LONGEST_WAIT = 20

_HEADERS = {"Content-Type": "application/json", "User-Agent": f"toolkit-lab/{__version__}"}


class Connection:
    """It holds no socket, so it can be copied, pickled and used by many threads at once.

    Attributes:
        identity: The model's name in recordings. Headers and the URL's query can choose the model,
            so they count, as a digest. Credentials do not: a class has none, and keys change.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        api_key: str | SecretStr | None,
        headers: Mapping[str, str],
        timeout: float,
        max_retries: int,
    ) -> None:
        self.endpoint, self.timeout, self.max_retries = endpoint, timeout, max_retries
        given = api_key.get_secret_value() if isinstance(api_key, SecretStr) else api_key or ""
        self._given = SecretStr(_sendable(given, "api_key"))
        # This copy is for another process, such as a Dask worker, whose environment has no key.
        self._found = SecretStr("" if given else endpoint.find_key())
        self._headers = {
            _sendable(name, "A header's name").title(): _sendable(text, f"The header {name}")
            for name, text in headers.items()
        }
        fields = [*self._headers.items(), *parse_qsl(endpoint.query, keep_blank_values=True)]
        self._credentials = [SecretStr(text) for name, text in fields if is_credential(name, text)]
        self.identity = endpoint.identity
        if route := sorted(field for field in fields if not is_credential(*field)):
            self.identity += f" (route {hashlib.sha256(ascii(route).encode()).hexdigest()[:12]})"
        self.key()  # Reading it has it masked in errors from now on.

    def key(self) -> str:
        """Give the key, or "". It is looked up each time, so a corrected one works at once."""
        key = self._given.get_secret_value() or self.endpoint.find_key()
        key = (key or self._found.get_secret_value()).strip()
        for text in (key, *(each.get_secret_value() for each in self._credentials)):
            protect(text.rpartition(" ")[2])
        return key

    @property
    def lacks_key(self) -> bool:
        return self.endpoint.needs_key and not (self.key() or self._credentials)

    def post(
        self, path: str, body: Json | None, deadline: Deadline
    ) -> Generator[Received, None, None]:
        """Send a request. One with no body is a GET."""
        headers = dict(_HEADERS)
        if key := _sendable(self.key(), f"The key for {self.endpoint.url}"):
            headers["Authorization"] = f"Bearer {key}"
        elif self.lacks_key:
            raise failures.missing_key(self.endpoint)
        return transport.post(self.endpoint, path, body, headers | self._headers, deadline)

    def post_until_answered(self, path: str, body: Json) -> list[Received]:
        """Send a request whose reply is not streamed, again if its fault may pass."""
        deadline, attempt = Deadline(self.timeout), 0
        while True:
            try:
                return list(self.post(path, body, deadline))
            except ModelError as error:
                self.wait_or_raise(error, attempt, deadline)
                attempt += 1

    def wait_or_raise(self, error: ModelError, attempt: int, deadline: Deadline) -> None:
        """Wait before the next attempt, if this fault may pass and there is time. Count from 0."""
        error.args = (redact(str(error)),)  # It names the URL, and some gateways put the key there.
        if (seconds := error.retry_after) is None:
            # The jitter keeps a class's requests from all coming back at the same moment.
            seconds = min(FIRST_WAIT * 2**attempt, LONGEST_WAIT) * SystemRandom().uniform(0.75, 1)
        has_time = seconds <= min(LONGEST_WAIT, deadline.left)
        if error.kind not in failures.RETRIED or attempt >= self.max_retries or not has_time:
            raise error
        pause = Deadline(seconds)
        while (left := pause.left) > 0:
            threads.check()
            time.sleep(min(left, threads.TICK))


def _sendable(text: str, what: str) -> str:
    text = str(text).strip()
    if not (text.isascii() and text.isprintable()):
        raise ModelError(
            f"{what} has characters that cannot be sent, such as Chinese text or a line break. "
            "Replace it with the real value.",
            "key",
        )
    return text
