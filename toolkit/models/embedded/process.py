"""Runs the model in a child process, so that its crash is an error and not a dead kernel.

A kernel has at most one child, which bounds its memory, and the child takes one job at a time.
A job runs on a thread of its own. So the caller is always free to notice an interrupt, and a
stream that nobody reads to its end holds nothing up. A job that is no longer wanted ends after the
pass that it is in, and the model stays loaded.
"""

import atexit
import http.client
import json
import math
import os
import secrets
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import toolkit
from toolkit.models.embedded.download import stamp
from toolkit.models.embedded.releases import LIKELIEST, READER_CAPACITY
from toolkit.models.embedded.runtimes import ENVIRONMENT, Role, require
from toolkit.models.embedded.vocabulary import Tokens, too_long
from toolkit.util import threads
from toolkit.util.errors import ModelError
from toolkit.util.text import encoded, shared_length

Json = dict[str, Any]

# A pass takes some seconds, and loading some more. After this long, the model is taken to be stuck.
MOST_SILENCE = 300

# -P keeps a student's own random.py or json.py out of the child's imports.
_COMMAND = (
    "import sys; sys.path.append(sys.argv[1]); import toolkit.models.embedded.child as c; c.main()"
)


class Child:
    def __init__(self, role: Role, path: Path) -> None:
        self.role, self.path, self.key = role, path, secrets.token_urlsafe(24)
        self.address, self._stamp = "", stamp(path)
        self.last_heard = time.monotonic()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _COMMAND, str(Path(toolkit.__file__).parents[1])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=ENVIRONMENT | dict(os.environ),
            # Jupyter interrupts the kernel's whole group, even while the model has nothing to do.
            start_new_session=True,
        )
        self._last_words: deque[bytes] = deque(maxlen=3)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def load(self) -> None:
        settings = {
            "role": self.role,
            "path": str(self.path),
            "key": self.key,
            "parent": os.getpid(),
        }
        self.address = self.ask(settings).get("address", "")

    def ask(self, question: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(json.dumps(question).encode() + b"\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())

    def likeliest(self, sequences: Sequence[Tokens]) -> list[dict[int, float]]:
        """Give, for each sequence, the likeliest next tokens with their probabilities."""
        if self.role == "server":
            return list(map(self._likeliest_on_server, sequences))
        shared = [0, *map(shared_length, sequences, sequences[1:])]
        parts = [(count, tokens[count:]) for count, tokens in zip(shared, sequences, strict=True)]
        if len(parts) > 1 and sum(len(rest) for _, rest in parts) > READER_CAPACITY:
            half = len(parts) // 2
            return self.likeliest(sequences[:half]) + self.likeliest(sequences[half:])
        rows = None
        while rows is None:
            rows = self.ask(parts)
            self._heard()
        return list(map(dict, rows))

    def _likeliest_on_server(self, tokens: Tokens) -> dict[int, float]:
        # The server reports nothing for a token that is half of a character, so it is made to
        # write a letter. The probabilities are those from before this bias.
        body = {"prompt": tokens, "n_predict": 1, "n_probs": LIKELIEST, "temperature": 0}
        events = self.stream("/completion", {**body, "logit_bias": [["a", 1000]]})
        reads = [read for event in events for read in event.get("completion_probabilities", ())]
        return {token["id"]: math.exp(token["logprob"]) for token in reads[0]["top_logprobs"]}

    def _heard(self) -> None:
        self.last_heard = time.monotonic()
        threads.check()

    def call(self, path: str, body: Json) -> Any:
        with self._post(path, body) as response:
            return json.load(response)

    def stream(self, path: str, body: Json) -> Iterator[Json]:
        """Yield the events of the server's reply. Closing this tells the server to stop."""
        with self._post(path, {**body, "stream": True, "return_progress": True}) as response:
            for line in response:
                self._heard()
                if line.startswith(b"data: [DONE]"):
                    return
                if line.startswith(b"data: "):
                    event = json.loads(line.removeprefix(b"data: "))
                    if "error" in event:
                        raise _refusal(event["error"])
                    yield event
                    if event.get("stop"):
                        return
        raise ConnectionError

    @contextmanager
    def _post(self, path: str, body: Json) -> Iterator[http.client.HTTPResponse]:
        # This client never uses a proxy, and costs the first question no time to import.
        with closing(http.client.HTTPConnection(self.address.removeprefix("http://"))) as link:
            link.request("POST", path, encoded(body), {"Authorization": f"Bearer {self.key}"})
            with link.getresponse() as response:
                if response.status != 200:
                    raise _refusal(json.load(response)["error"])
                yield response

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            with suppress(OSError):
                pipe.close()

    def explain_end(self, was_loaded: bool) -> ModelError:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        self.end()
        self._listener.join(1)
        said = b" ".join(self._last_words).decode(errors="replace")
        said = f" It said: {' '.join(said.split())[-400:]}" if said.strip() else ""
        code = f"exit code {self.process.returncode}"
        if was_loaded:
            return ModelError(
                f"The embedded model's process ended in mid-reply ({code}), perhaps for want of "
                f"memory. Run this again, and it will start afresh.{said}",
                "server",
            )
        require(self.role)
        return ModelError(
            f"{self.path} could not be loaded ({code}). The file may be damaged, or need more "
            f"memory than is free.{said}",
            "setup",
        )

    def suits(self, role: Role, path: Path) -> bool:
        """Whether it is alive and has loaded this file, as the file now is."""
        is_same = (self.role, self.path, self._stamp) == (role, path, stamp(path))
        return is_same and self.process.poll() is None

    def _listen(self) -> None:
        assert self.process.stderr
        with self.process.stderr:
            self._last_words.extend(self.process.stderr)


def _refusal(error: Json) -> ModelError:
    if error.get("type") == "exceed_context_size_error":
        return too_long(f"{error['n_prompt_tokens']:,} tokens", error["n_ctx"])
    return ModelError(
        f"The model refused the request: {str(error.get('message'))[:400]}", "bad_request"
    )


class Host:
    """Keeps this process's one child, and replaces it when it has ended or another is wanted."""

    def __init__(self) -> None:
        self.child: Child | None = None
        self._turns: deque[object] = deque()
        self._changed = threading.Condition()

    def run(
        self, role: Role, path: Path, job: Callable[[Child], Iterable[Any]]
    ) -> Generator[Any, None, None]:
        """Yield what `job` yields, once the jobs that came before it are done."""
        inbox: threads.Inbox[Any] = threads.Inbox()
        worker = inbox.start(lambda: self._in_turn(inbox, role, path, job))
        try:
            yield from inbox.until(lambda: worker.done() or self._is_stuck())
            if not worker.done():
                self.stop()
                raise ModelError(
                    f"The embedded model was silent for {MOST_SILENCE:g} s, and was stopped. The "
                    "computer may be short of memory: close other programs, and run this again.",
                    "timeout",
                )
            worker.result()
        finally:
            worker.cancel()

    def _is_stuck(self) -> bool:
        child = self.child
        return bool(self._turns and child and time.monotonic() - child.last_heard > MOST_SILENCE)

    def stop(self) -> None:
        """End the child and free its memory."""
        if child := self.child:
            child.process.kill()
            child.process.wait()

    def _in_turn(
        self,
        inbox: threads.Inbox[Any],
        role: Role,
        path: Path,
        job: Callable[[Child], Iterable[Any]],
    ) -> None:
        try:
            with self._changed:
                if self.child and not self._turns:
                    self.child.last_heard = time.monotonic()  # until now it had nothing to say
                self._turns.append(inbox)
                self._changed.wait_for(lambda: self._turns[0] is inbox)
            threads.check()
            self._work(inbox, role, path, job)
        finally:
            with self._changed:
                self._turns.remove(inbox)
                self._changed.notify_all()

    def _work(
        self,
        inbox: threads.Inbox[Any],
        role: Role,
        path: Path,
        job: Callable[[Child], Iterable[Any]],
    ) -> None:
        child = self.child
        if child and not child.suits(role, path):
            child.end()
            child = None
        loaded = child is not None
        child = self.child = child or Child(role, path)
        try:
            if not loaded:
                child.load()
                loaded = True
            threads.check()
            for item in job(child):
                threads.check()
                inbox.put(item)
        except (OSError, ValueError, http.client.HTTPException):
            raise child.explain_end(loaded) from None


_hosts: dict[int, Host] = {}


def host() -> Host:
    """Give this process's host. A forked process must not use its parent's pipes."""
    return _hosts.setdefault(os.getpid(), Host())


atexit.register(lambda: host().stop())
