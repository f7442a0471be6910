import asyncio
import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from toolkit import (
    ArgumentError,
    ScriptedModel,
    ToolException,
    ToolkitError,
    create_agent,
    evaluate,
    load_tools,
)

SCRIPT = Path(__file__).with_name("mcp_server.py")
SERVER = {"command": sys.executable, "args": [str(SCRIPT)]}


def by_name(tools):
    return {tool.name: tool for tool in tools}


def pid_of(tools):
    return json.loads(by_name(tools)["about"].invoke({}))["pid"]


@pytest.fixture(scope="module")
def tools():
    settings = {
        "mcpServers": {"a": {**SERVER, "env": {"MODE": 3}}, "b": {**SERVER, "disabled": True}}
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", "sk-only-in-mcp-tests")
        loaded = load_tools(settings)
    with loaded:
        yield by_name(loaded)


def test_tools_can_be_read_and_called(tools):
    assert tools["add"].description == "Add two numbers. 两数相加。"
    assert tools["add"].parameters["required"] == ["a"]
    assert tools["add"].batch([{"a": 2, "b": 3}, {"a": 4}]) == ["5", "5"]
    assert tools["picture"].invoke({}) == "(image/png content, which cannot be shown as text)"
    with pytest.raises(ArgumentError):
        tools["add"].invoke({"a": "two"})
    with pytest.raises(ToolException, match="out of paper"):
        tools["refuse"].invoke({})


def test_the_server_gets_no_keys_of_ours(tools):
    environment = json.loads(tools["about"].invoke({}))["environment"]
    assert (environment["MODE"], environment.get("OPENAI_API_KEY")) == ("3", None)


def test_in_an_agent_and_an_experiment(tools):
    calls = [{"name": "add", "args": {"a": 1}}, {"name": "refuse", "args": {}}]
    agent = create_agent(ScriptedModel([calls, "Done."], loop=True), list(tools.values()))
    for run in (agent.invoke("Go"), asyncio.run(agent.ainvoke("Go"))):
        assert (run.messages[2].content, run.messages[3].status) == ("2", "error")
    model = ScriptedModel([calls[0]], loop=True)
    result = evaluate(list(tools.values()), [("1 + 1", "add"), ("Draw", "picture")], model=model)
    assert list(result.trials.correct) == [True, False]


def test_a_timeout_leaves_it_usable_and_close_ends_it():
    with load_tools(SERVER) as loaded:
        pid, connection = pid_of(loaded), loaded.closers[0].__self__
        connection.timeout = 0.1
        with pytest.raises(ToolException, match=r"did not answer within 0\.1 s"):
            by_name(loaded)["hang"].invoke({})
        connection.timeout = 60
        assert pid_of(loaded) == pid
    assert not psutil.pid_exists(pid)
    with pytest.raises(ToolException, match="is closed"):
        pid_of(loaded)


def test_a_crash_shows_the_servers_last_words():
    with load_tools(SERVER) as loaded:
        for name in ("crash", "about"):
            with pytest.raises(ToolException, match="the disk fell out"):
                by_name(loaded)[name].invoke({})


def test_no_server_outlives_python():
    code = f"from toolkit import load_tools; print(load_tools({SERVER!r})[1].invoke({{}}))"
    done = subprocess.run([sys.executable, "-Xutf8", "-c", code], capture_output=True, check=True)
    assert not psutil.pid_exists(json.loads(done.stdout)["pid"])
    assert done.stderr == b""


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"command": sys.executable, "args": ["-c", "import gone"]}, "No module named 'gone'"),
        ({"command": "python server.py"}, 'arguments in "args"'),
        ({"command": sys.executable, "args": "server.py"}, "must be a list"),
        ({"mcpServers": {"a": {**SERVER, "disabled": True}}}, "disabled"),
        ({"mcpServers": {"a": {"args": []}}}, '"command" or a "url"'),
    ],
)
def test_a_server_that_does_not_start(settings, cause):
    with pytest.raises(ToolkitError, match=cause):
        load_tools(settings)


OLD_SERVER = """
import json, sys
print("Starting up...", flush=True)
for request in map(json.loads, sys.stdin):
    given = request.get("params") or {}
    page = int(given.get("cursor") or 0)
    properties = {"self": {"type": "string"}, "dry-run": {}, "arguments": {}}
    tool = {"name": f"a.b/{page}", "inputSchema": {"type": "object", "properties": properties}}
    result = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "old", "version": "1"},
        },
        "tools/list": {"tools": [tool], **({"nextCursor": str(page + 1)} if page < 2 else {})},
        "tools/call": {"content": [], "structuredContent": given.get("arguments")},
    }.get(request["method"])
    reply = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def test_an_older_server_with_pages_and_odd_names():
    with load_tools({"command": sys.executable, "args": ["-c", OLD_SERVER]}) as loaded:
        assert list(by_name(loaded)) == ["a.b/0", "a.b/1", "a.b/2"]
        arguments = {"self": "x", "dry-run": True, "arguments": [1]}
        assert loaded[2].invoke(arguments) == arguments


def test_a_silent_server_is_ended():
    before = set(psutil.Process().children())
    silent = {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]}
    with pytest.raises(ToolkitError, match=r"did not answer within 0\.5 s"):
        load_tools(silent, timeout=0.5)
    assert set(psutil.Process().children()) <= before


def listens(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


@pytest.mark.parametrize(("transport", "path"), [("streamable-http", "mcp"), ("sse", "sse")])
def test_over_http(transport, path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = ours.getsockname()
        url = f"http://127.0.0.1:{address[1]}/{path}"
        with pytest.raises(ToolkitError, match="MCP server 127"):
            load_tools(url)
    with subprocess.Popen([sys.executable, SCRIPT, transport, str(address[1])]) as process:
        try:
            while not listens(address):
                assert process.poll() is None
                time.sleep(0.05)
            with load_tools({"url": url, "headers": {"X-Class": "7b"}}) as loaded:
                assert by_name(loaded)["header"].invoke("X-Class") == "7b"
                process.kill()
                process.wait()
                with pytest.raises(ToolException, match="MCP server"):
                    pid_of(loaded)
        finally:
            process.kill()
