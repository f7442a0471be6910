"""One experiment on a local server that answers at once: `compare`, inspect_ai and LangChain.

Each asks every case under two descriptions, eight requests at a time, and counts the right tools.
The time is what a user waits, with the server in a process of its own.
"""

import os
import subprocess
import sys
import tempfile
from timeit import default_timer

import inspect_ai
from inspect_ai.model import get_model
from langchain_openai import ChatOpenAI

from tests.benchmarks.core_speed import readable
from tests.benchmarks.hosted_speed import SERVER
from tests.benchmarks.inspect_tasks import NAMES, RIGHT, forecast_task
from tests.benchmarks.peers import fresh_function
from toolkit import chat_model, compare, tool

TEXTS = ["Looks things up.", "Give the forecast for a city."]


def offered(text):
    return [tool(fresh_function(), name=name, description=text) for name in NAMES]


def with_toolkit(url, queries, folder):
    os.environ["TOOLKIT_CACHE"] = folder
    result = compare(
        offered(TEXTS[0]),
        {text: dict.fromkeys(NAMES, text) for text in TEXTS},
        [(query, RIGHT) for query in queries],
        model=chat_model("m", url, "key"),
        orders=1,
        concurrency=8,
        progress=False,
    )
    return list(result.summary["accuracy"])


def with_inspect(url, queries, folder):
    tasks = [forecast_task(text, queries) for text in TEXTS]
    model = get_model("openai-api/mock/m", base_url=url, api_key="key", strict_tools=False)
    logs = inspect_ai.eval(tasks, model=model, max_connections=8, display="none", log_dir=folder)
    assert not any(log.error for log in logs), logs[0].error
    return [log.results.scores[0].metrics["accuracy"].value for log in logs]


def with_langchain(url, queries, folder):
    model, shares = ChatOpenAI(model="m", base_url=url, api_key="key"), []
    for text in TEXTS:
        bound = model.bind_tools([each.schema for each in offered(text)])
        replies = bound.batch(queries, {"max_concurrency": 8})
        shares.append(sum(reply.tool_calls[0]["name"] == RIGHT for reply in replies) / len(replies))
    return shares


def seconds(run, url, count):
    with tempfile.TemporaryDirectory() as folder:
        started = default_timer()
        assert run(url, [f"Will it rain in town {n}?" for n in range(count)], folder) == [1, 1]
        return default_timer() - started


def main():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    runs = (with_toolkit, with_inspect, with_langchain)
    with subprocess.Popen([sys.executable, "-c", SERVER], **pipes) as server:
        url = server.stdout.readline().strip()
        for run in runs:  # so that no import is timed
            seconds(run, url, 2)
        print("| Trials | `compare` | inspect_ai | LangChain `batch` |\n|---|---|---|---|")
        for count in (40, 500):
            ours, *others = (seconds(run, url, count) for run in runs)
            cells = [readable(ours), *(f"{readable(each)} ({each / ours:.1f}x)" for each in others)]
            print(f"| {2 * count:,} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
