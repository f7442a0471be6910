"""What runs in the child process: llama.cpp's server, or our reader on ONNX Runtime.

The parent writes one line of JSON with the settings, and the child answers with one when it is
ready. The reader then answers each line of sequences with their likeliest next tokens. If one pass
is not enough it answers `null`, and the parent asks again if it still wants them.
"""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

import psutil

from toolkit.models.embedded.releases import CONTEXT, LIKELIEST, READER_CAPACITY

_MOST_THREADS = 16


def main() -> None:
    # Native code prints where it likes, so replies get a private copy of standard output.
    replies = os.fdopen(os.dup(1), "w", encoding="utf-8", buffering=1)
    os.dup2(2, 1)
    settings = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with, args=(settings["parent"],), daemon=True).start()
    (_read if settings["role"] == "reader" else _serve)(settings, replies)
    os._exit(0)


def _end_with(parent: int) -> None:
    """A killed kernel says no goodbye, and a fork of it may keep our pipes open, so watch it."""
    with suppress(psutil.Error):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    os._exit(0)


def _threads() -> int:
    """One for each real core that we may use. macOS has no call that tells which those are."""
    if sys.platform == "darwin":
        # On Apple silicon, every thread would wait for those on the efficiency cores.
        command = ["/usr/sbin/sysctl", "-n", "hw.perflevel0.physicalcpu"]
        if fast := subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout:
            return min(int(fast), _MOST_THREADS)
    process = psutil.Process()
    allowed = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else _MOST_THREADS
    return min(allowed, psutil.cpu_count(logical=False) or os.cpu_count() or 1, _MOST_THREADS)


def _serve(settings: dict[str, Any], replies: TextIO) -> None:
    import xllamacpp

    options = xllamacpp.CommonParams()
    options.model.path = settings["path"]
    options.hostnames, options.port, options.api_keys = ["127.0.0.1"], 0, [settings["key"]]
    options.ui = options.endpoint_slots = options.warmup = False
    options.verbosity = 1
    options.cpuparams.n_threads = options.cpuparams_batch.n_threads = _threads()
    options.n_ctx, options.n_parallel = CONTEXT, 1
    # Any further prompt cache would grow to 8 GB.
    options.cache_ram_mib, options.cache_idle_slots = 0, False
    # The server notices that its client has left only between batches.
    options.n_batch = options.n_ubatch = 128
    server = xllamacpp.Server(options)
    print(json.dumps({"address": server.listening_address}), file=replies)
    sys.stdin.read()
    os._exit(0)


def _read(settings: dict[str, Any], replies: TextIO) -> None:
    from toolkit.models.embedded.network import Network
    from toolkit.models.embedded.reader import Reader

    reader = Reader(Network(Path(settings["path"]), _threads()), READER_CAPACITY)
    print("{}", file=replies)
    for line in sys.stdin:
        nodes = reader.grow(json.loads(line))
        rows = list(reader.likeliest(nodes, LIKELIEST)) if reader.compute() else None
        print(json.dumps(rows), file=replies)
