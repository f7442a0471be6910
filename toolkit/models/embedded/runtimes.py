"""Chooses the library that runs the model, and checks that it loads on this computer."""

import os
import platform
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from typing import Literal

from toolkit.util.errors import ModelError

Role = Literal["server", "reader"]

_LIBRARIES = {"server": "xllamacpp", "reader": "onnxruntime"}
ENVIRONMENT = {
    # Threads that spin for long make each token 40 times slower once another program wants a core.
    "GOMP_SPINCOUNT": "10000",
    # Without this, glibc keeps 0.7 GB that loading the reader has freed.
    "MALLOC_MMAP_THRESHOLD_": "4000000",
    "OPENBLAS_NUM_THREADS": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}


def runtime() -> Role:
    """ONNX Runtime is the faster on a processor. llama.cpp has Apple's GPU, and every Python."""
    has_apple_gpu = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    return "reader" if find_spec("onnxruntime") and not has_apple_gpu else "server"


def require(role: Role) -> None:
    """Import it in a process of its own, since a library that does not suit a processor crashes."""
    library = _LIBRARIES[role]
    command = [sys.executable, "-P", "-c", f"import {library}"]
    # Not a pipe, which a helper process of the graphics driver may keep open.
    with tempfile.TemporaryFile() as log:
        ended = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=ENVIRONMENT | os.environ
        )
        log.seek(0)
        said = log.read().decode(errors="replace").strip().rpartition("\n")[2]
    if not ended.returncode:
        return
    advice = f"Run: pip install --force-reinstall {library}"
    if platform.system() == "Windows" and "DLL" in said:
        advice = (
            "Install Microsoft's Visual C++ Redistributable, and restart Python: "
            "winget install Microsoft.VCRedist.2015+.x64"
        )
    raise ModelError(
        f"{library}, which runs the embedded model, does not load on this computer "
        f"({said[:300] or f'exit code {ended.returncode}'}). {advice}",
        "setup",
    )
