"""`toolkit eval` beside `promptfoo eval` and `inspect eval`, on a server that answers at once.

Each command asks every case under two versions of six tools, eight requests at a time, checks the
tool's name and writes its results. The time is the whole command's, the median of three runs.
promptfoo must be on the PATH: `npm install promptfoo`.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from timeit import default_timer

from tests.benchmarks.core_speed import readable
from tests.benchmarks.experiment_peers import RIGHT, TEXTS, offered
from tests.benchmarks.hosted_speed import SERVER

TASKS = """
import json
from inspect_ai import task
from tests.benchmarks.inspect_tasks import forecast_task

def version(name):
    text = json.load(open(f"{name}.json"))[0]["function"]["description"]
    return forecast_task(text, [query for query, _ in json.load(open("cases.json"))])

@task
def old():
    return version("old")

@task
def new():
    return version("new")
"""
QUIET = ("TELEMETRY", "UPDATE", "REMOTE_GENERATION", "SHARING")


def commands(folder, url, count):
    queries = [f"Will it rain in town {n}?" for n in range(count)]
    versions = {
        name: [each.schema for each in offered(text)]
        for name, text in zip(("old", "new"), TEXTS, strict=True)
    }
    server = {"apiBaseUrl": url, "apiKey": "key"}
    promptfoo = {
        "prompts": ["{{query}}"],
        "providers": [
            {"id": "openai:chat:m", "label": name, "config": {**server, "tools": tools}}
            for name, tools in versions.items()
        ],
        "defaultTest": {
            "assert": [
                {"type": "javascript", "value": f"JSON.stringify(output).includes('{RIGHT}')"}
            ]
        },
        "tests": [{"vars": {"query": query}} for query in queries],
    }
    files = {**versions, "cases": [(query, RIGHT) for query in queries], "promptfoo": promptfoo}
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content), "utf-8")
    (folder / "tasks.py").write_text(TASKS, "utf-8")
    return {
        "toolkit": f"toolkit eval new.json cases.json --against old.json --min-accuracy 1 "
        f"--model m --base-url {url} --concurrency 8 --junit out.xml --report out.md",
        "promptfoo": "promptfoo eval -c promptfoo.json -j 8 --no-table -o out.json",
        "inspect": f"inspect eval tasks.py --model openai-api/mock/m --model-base-url {url} "
        "-M strict_tools=false --max-connections 8 --display none",
    }


def seconds(command, folder):
    with tempfile.TemporaryDirectory() as cache:
        environment = {
            **os.environ,
            **{f"PROMPTFOO_DISABLE_{name}": "1" for name in QUIET},
            **dict.fromkeys(("TOOLKIT_CACHE", "PROMPTFOO_CONFIG_DIR"), cache),
            "MOCK_API_KEY": "key",
            "PYTHONPATH": str(Path(__file__).parents[2]),
        }
        started = default_timer()
        ended = subprocess.run(command.split(), cwd=folder, env=environment, capture_output=True)
        assert ended.returncode == 0, ended
        return default_timer() - started


def main():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([sys.executable, "-c", SERVER], **pipes) as server:
        url = server.stdout.readline().strip()
        print("| Trials | `toolkit eval` | promptfoo | inspect_ai |\n|---|---|---|---|")
        for count in (40, 500):
            with tempfile.TemporaryDirectory() as folder:
                ours, *others = (
                    statistics.median(seconds(command, folder) for _ in range(3))
                    for command in commands(Path(folder), url, count).values()
                )
            cells = [readable(ours), *(f"{readable(each)} ({each / ours:.1f}x)" for each in others)]
            print(f"| {2 * count:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
