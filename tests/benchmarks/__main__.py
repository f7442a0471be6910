"""Runs the speed benchmarks and prints their tables: `python -m tests.benchmarks [PART ...]`."""

import argparse
import os
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from tests.benchmarks.core_speed import readable

WAITS = sorted(path.stem for path in Path(__file__).parent.glob("waits_*.py"))
TABLES = ["core_speed", "hosted_speed", "experiment_peers", "experiment_scale"]
LIVE = ["embedded_speed"]
ON_REQUEST = ["eval_peers"]


def print_waits(part):
    rows = {}
    for what, size, seconds in import_module(f"tests.benchmarks.{part}").measure():
        rows.setdefault(what, []).append(
            f"{readable(seconds)} ({size})" if size else readable(seconds)
        )
    print("| Wait | Time |\n|---|---|")
    for what, cells in rows.items():
        print(f"| {what} | {'; '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join([*TABLES, *WAITS, *LIVE, *ON_REQUEST]))
    parser.add_argument("--live", action="store_true", help="also time the embedded model")
    parser.add_argument("--here", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        return print_waits(options.here)
    # Each part has its own process and an empty cache, so that none warms another.
    for part in options.parts or [*TABLES, *WAITS, *LIVE * options.live]:
        print(f"\n{part}\n", flush=True)
        module = (
            ["tests.benchmarks", "--here", part]
            if "waits" in part
            else [f"tests.benchmarks.{part}"]
        )
        with tempfile.TemporaryDirectory() as cache:
            environment = {**os.environ, "TOOLKIT_CACHE": cache}
            subprocess.run([sys.executable, "-m", *module], env=environment, check=True)


if __name__ == "__main__":
    main()
