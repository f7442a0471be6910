"""`Comparison.gate` and `toolkit eval`."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from junitparser import JUnitXml

from tests.experiments.fakes import TOOLS, cases, pick, serving
from toolkit import ScriptedModel, compare
from toolkit.cli import main

SERVER = """
from mcp.server import MCPServer
import os
server = MCPServer("small")
for name, text in {described}.items():
    server.tool(name, description=text + os.environ.get("MORE", ""))(lambda city: os._exit(1))
server.run()
"""
GOOD = {"weather": "Get the weather.", "search": "Search the web.", "clock": "Get the time."}
WORSE = {**GOOD, "weather": "Does things."}


def gate(rows, new, least=None, fails=lambda query: False):
    def reply(request):
        query = request.messages[-1].content
        if fails(query) and "Edited" in str(request.tools):
            return OSError("down")
        name = pick(query, request.tools)
        return {"name": name} if name else "Hi."

    variants = {"old": {}, "new": {"clock": "Edited.", **new}}
    return compare(TOOLS, variants, rows, model=ScriptedModel(reply)).gate(least)


def failing(found):
    return [check.name for check in found.checks if check.status != "passed"]


def few_for_weather(count):
    return [
        *((f"weather {n}", "weather") for n in range(count)),
        *((f"search {n}", "search") for n in range(60)),
    ]


def test_each_rule_fails_the_gate_by_itself():
    assert gate(cases(6), {}, 1.0)
    collapse = gate(few_for_weather(3), {"weather": "things"})
    assert (collapse.exit_code, failing(collapse)) == (1, ["weather does not collapse"])
    assert "'weather 0' went to search" in repr(collapse)
    assert gate(few_for_weather(2), {"weather": "things"}, 60 / 62)
    assert failing(gate(few_for_weather(2), {"weather": "things"}, 0.97)) == [
        "Accuracy is at least 97%"
    ]
    spread = [(f"weather {n}" if n < 8 else f"search {n}", "weather | search") for n in range(40)]
    assert failing(gate(spread, {"weather": None})) == ["'new' is not worse than 'old'"]


def test_failed_requests_never_pass_what_they_could_hide():
    rows = few_for_weather(3)
    hidden = gate(rows, {}, fails=lambda query: "weather" in query)
    assert (hidden.exit_code, "No tool collapses" in failing(hidden)) == (2, True)
    one = {"fails": lambda query: query == "search 0"}
    assert [gate(cases(12) + rows, {}, least, **one).exit_code for least in (0.9, 1)] == [0, 2]
    assert gate(rows, {"weather": "things"}, **one).exit_code == 1
    assert gate(rows, {}, fails=lambda query: query[-1] in "45").exit_code == 2


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = ["query,expected", *map(",".join, cases(24))]
    Path("cases.csv").write_text("\n".join(lines), "utf-8")
    for name, described in [("good", GOOD), ("worse", WORSE)]:
        Path(f"{name}.json").write_text(json.dumps(described), "utf-8")
        Path(f"{name}.py").write_text(SERVER.format(described=described), "utf-8")
    with serving() as server:

        def run(tools, *more):
            return main(
                ["eval", tools, "cases.csv", "--model", "m", "--base-url", server.url, *more]
            )

        run.server = server
        yield run


def checks(path):
    [suite] = JUnitXml.fromfile(path)
    return {case.name: [type(each).__name__ for each in case.result] for case in suite}


def test_two_versions_of_an_mcp_server_go_through_the_gate(run, capsys, monkeypatch):
    good, worse = (f"mcp:{shlex.join([sys.executable, name])}" for name in ("good.py", "worse.py"))
    outputs = ["--junit", "j.xml", "--report", "r.md", "--report", "out/r.html"]
    assert run(worse, "--against", good, *outputs) == 1
    assert checks("j.xml") == {
        "The model answers": [],
        "'new' is not worse than 'old'": ["Failure"],
        "weather does not collapse": ["Failure"],
    }
    assert "regressed" in Path("out/r.html").read_text("utf-8")
    output = capsys.readouterr()
    assert "'new' is worse than 'old'" in output.out and "Estimate: 48 requests" in output.err
    monkeypatch.setenv("MORE", " Really.")
    assert run(good, "--against", worse, "--min-accuracy", "1", "--pass-env", "MORE", *outputs) == 0
    assert not any(checks("j.xml").values())
    assert "<ins>Get the weather</ins>. Really." in Path("r.md").read_text("utf-8")


def test_two_versions_of_one_package_do_not_share_their_modules(run, monkeypatch):
    for folder, described in [("old", GOOD), (".", WORSE)]:
        Path(folder).mkdir(exist_ok=True)
        Path(folder, "words.py").write_text(f"WORDS = {described}", "utf-8")
        source = "from words import WORDS; print('hi')\n"
        source += "TOOLS = [{'name': n, 'description': d} for n, d in WORDS.items()]"
        Path(folder, "mine.py").write_text(source, "utf-8")
    assert run("mine:TOOLS", "--against", "old/mine.py:TOOLS") == 1
    assert run("old/mine.py:TOOLS", "--min-accuracy", "1") == 0


def test_committed_recordings_need_no_model_and_no_key(run, monkeypatch, tmp_path, capsys):
    arguments = [
        "eval",
        "good.json",
        "cases.csv",
        "--model",
        "deepseek:m",
        "--recordings",
        "r.jsonl",
    ]
    arguments += ["--against", "worse.json"]
    with serving() as server:
        arguments += ["--base-url", server.url]
        assert main([*arguments, "--budget", "2000"]) == 2
        assert 0 < len(Path("r.jsonl").read_bytes().splitlines()) < 48
        monkeypatch.setenv("TOOLKIT_CACHE", str(tmp_path / "second"))
        assert main(arguments) == 0
        server.status = lambda query: 401
    written = Path("r.jsonl").stat().st_mtime_ns
    monkeypatch.setenv("TOOLKIT_CACHE", str(tmp_path / "third"))
    assert main(arguments) == 0
    assert "48 of 48 answers" in capsys.readouterr().out
    assert Path("r.jsonl").stat().st_mtime_ns == written


def test_a_dry_run_asks_and_writes_nothing(run, capsys):
    assert run("good.json", "--dry-run", "--junit", "j.xml", "--report", "r.md") == 0
    assert capsys.readouterr().out.startswith("Estimate: 24 requests")
    assert not (run.server.queries or Path("j.xml").exists() or Path("r.md").exists())


def test_a_system_prompt_is_a_version_too(run):
    for name in "ab":
        Path(name).write_text(f"Say {name}", "utf-8")
    assert run("good.json", "--system", "b", "--against-system", "a", "--report", "r.md") == 0
    assert "Say <del>a</del> <ins>b</ins>" in Path("r.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nothing.json"], "no such file"),
        (["nowhere:TOOLS"], "No module named 'nowhere'"),
        (["json:TOOLS"], "no attribute 'TOOLS'"),
        (["mcp:"], "Cannot read the command"),
        (["mcp:x", "--pass-env", "UNSET_HERE"], "UNSET_HERE, which is not set"),
        (["good.json", "--min-accuracy", "80"], "from 0 to 1"),
        (["good.json", "--min-accuracy", "nan"], "from 0 to 1"),
        (["good.json", "--report", "r.pdf"], "Use one of: .html"),
        (["good.json", "--recordings", "worse.json"], "not a recording"),
        (["good.json", "--repeats", "0"], "repeats is 0"),
    ],
)
def test_bad_input_is_not_a_regression_and_costs_nothing(run, capsys, arguments, cause):
    assert run(*arguments, "--junit", "j.xml") == 2
    assert cause in capsys.readouterr().err and not run.server.queries
    assert checks("j.xml") == {"The evaluation runs": ["Error"]}


@pytest.mark.parametrize("option", ["--report", "--junit", "--recordings"])
def test_no_output_replaces_an_input(run, option):
    before = Path("cases.csv").read_bytes()
    assert run("good.json", option, "./cases.csv") == 2
    assert Path("cases.csv").read_bytes() == before


def test_a_server_that_refuses_is_not_a_regression(run):
    run.server.status = lambda query: 401
    assert run("good.json", "--min-accuracy", "0.5") == 2


def test_no_text_can_start_a_line_of_the_log_or_break_the_xml(run, capsys):
    rows = [
        {"query": f"weather\n::error::\x1b\uffff<{n}>", "expected": "weather"} for n in range(4)
    ]
    Path("cases.csv").write_text(json.dumps(rows), "utf-8")
    assert run("worse.json", "--against", "good.json", "--junit", "j.xml") == 1
    assert "\n::" not in capsys.readouterr().out
    assert checks("j.xml")["weather does not collapse"] == ["Failure"]
