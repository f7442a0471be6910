"""`%agent` and `compare` beside LangChain on llama.cpp's server, on the same file.

    python -m tests.benchmarks.embedded_speed [turns] [compare] [served] [agreement] [--cases 40]

The server has its default settings, prompt cache included, and a thread for each core. Each side
is warmed up first, and only one model is loaded at a time.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

from jupyter_client.manager import run_kernel
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from tests.models.embedded.serving import serving
from toolkit import case_set, chat_model, compare, sample_cases
from toolkit.models.embedded.smollm3 import MAX_TOKENS

SERVER = """
import os, sys, xllamacpp
options = xllamacpp.CommonParams()
options.model.path, options.hostnames, options.port = sys.argv[1], ["127.0.0.1"], 0
options.cpuparams.n_threads = options.cpuparams_batch.n_threads = os.cpu_count()
server = xllamacpp.Server(options)
print("address", server.listening_address, flush=True)
sys.stdin.read()
"""
TOOLS = '''
def get_weather(city: str) -> str:
    """Get the current weather for a city."""
    return "22 °C, sunny"

def track_parcel(parcel_id: str) -> str:
    """Say where a parcel is now."""
    return "At the depot in Leeds. Delivery is due on Friday."

def multiply(a: int, b: int) -> int:
    """Multiply two whole numbers."""
    return a * b
'''
NAMES = ["get_weather", "track_parcel", "multiply"]
QUESTIONS = [
    "What's the weather in Paris?",  # warms up
    "What's the weather in Rome?",
    "Where is parcel PX-4471?",
    "What is 467 times 529?",
    "北京今天天气怎么样？",
    "Is it warm in Lisbon right now?",
    "Track my parcel 99120.",
]


def timed(work, *arguments, **options):
    started = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - started


@contextmanager
def peer():
    (model := chat_model("local")).close()
    command = [sys.executable, "-c", SERVER, str(model.prepare())]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as server:
        try:
            address = next(line for line in server.stdout if line.startswith("address")).split()[1]
            # Without the limit that we have too, a reply that repeats itself would never end.
            limits = {"temperature": 0, "max_tokens": MAX_TOKENS}
            yield ChatOpenAI(model="local", base_url=f"{address}/v1", api_key="none", **limits)
        finally:
            server.kill()


def turns(_):
    with run_kernel(env={**os.environ, "TOOLKIT_MODEL": "local"}) as kernel:

        def run(cell):
            reply = kernel.execute_interactive(cell, timeout=300, output_hook=lambda message: None)
            assert reply["content"]["status"] == "ok", reply["content"]

        run(f"%load_ext toolkit\n{TOOLS}\n%tools --add {' '.join(NAMES)}")
        cells = [f"run = %agent {text}\nassert len(run.messages) == 4" for text in QUESTIONS]
        first, *ours = (timed(run, cell)[1] for cell in cells)
    exec(TOOLS, scope := {})
    with peer() as client:
        agent = create_agent(client, [scope[name] for name in NAMES])
        _, *runs = (timed(agent.invoke, {"messages": [text]}) for text in QUESTIONS)
    pairs = [(a, b) for a, (run, b) in zip(ours, runs, strict=True) if len(run["messages"]) == 4]
    ours, theirs = map(statistics.mean, zip(*pairs, strict=True))
    print(f"The first %agent, with the model's start: {first:.1f} s")
    print(f"A warm turn with one call, mean of {len(pairs)}: {ours:.2f} s against {theirs:.2f} s")


def experiment(count, model, **options):
    shop = case_set("shop")
    list(model.choose([model.bind_tools(shop.tools[:1]).request("Warm up.")]))
    cases = sample_cases(shop.cases, count)
    settings = {"model": model, "orders": 1, "progress": False, **options}
    return timed(compare, shop.tools, shop.variants, cases, **settings)


def by_hand(result, client):
    for variant in result.variants:
        bound = client.bind_tools([tool.schema for tool in result.tools_of(variant)])
        for query in result.cases["query"]:
            yield timed(bound.invoke, query)


def against_peer(count):
    result, ours = experiment(count, chat_model("local"))
    print(f"compare, {len(result.trials)} trials: {ours:.1f} s", flush=True)
    with peer() as client:
        client.invoke("Warm up.", max_tokens=1)
        replies = list(by_hand(result, client))
    cut = [(r, s) for r, s in replies if r.response_metadata["finish_reason"] == "length"]
    theirs, endless = (sum(seconds for _, seconds in each) for each in (replies, cut))
    print(f"A LangChain bind_tools loop: {theirs:.1f} s ({theirs / ours:.1f}x)")
    print(f"{len(cut)} of its replies ran to the limit, and took {endless:.1f} s of that.")
    for reply, _ in cut:
        print(repr(reply.content[:300]), reply.tool_calls[:3])


def served(count):
    with serving(chat_model("local")) as server:
        student = chat_model("local", base_url=server.url, api_key=server.key)
        print(f"compare through toolkit serve: {experiment(count, student)[1]:.1f} s")


def agreement(count):
    read, written = (
        experiment(count, chat_model("local"), method=method)[0].trials.fillna({"chosen": ""})
        for method in ("auto", "generate")
    )
    same = read["chosen"] == written["chosen"]
    print(f"The choice that is read is the one generated in {same.sum()} of {len(same)} trials.")
    print(read[["query", "chosen", "probability"]].assign(written=written["chosen"])[~same])


def main():
    parts = {"turns": turns, "compare": against_peer, "served": served, "agreement": agreement}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--cases", type=int, default=40)
    options = parser.parse_args()
    os.environ["TOOLKIT_REPLAY"] = "off"
    for part in options.parts:
        parts[part](options.cases)


if __name__ == "__main__":
    main()
