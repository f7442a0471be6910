"""MCP servers and their settings as other languages and editors write them."""

import json
import shlex
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.models.dialects import DialectServer
from toolkit import ArgumentError, ToolkitError, load_tools
from toolkit.cli import main
from toolkit.interop.mcp_settings import filled


def definition(name, properties=None, **more):
    return {"name": name, "inputSchema": {"type": "object", "properties": properties, **more}}


def server(*tools, **more):
    script = str(Path(__file__).with_name("raw_server.py"))
    return {"command": sys.executable, "args": [script, json.dumps({"tools": tools, **more})]}


def sent(tool, **arguments):
    return json.loads(tool.invoke(arguments))["params"]["arguments"]


def test_dialects_of_schema_are_read_and_a_bad_tool_costs_only_itself():
    tools = [
        definition("go", required=None),
        definition("js", {"x": {"type": "string", "pattern": r"^(?<a>\p{Script=Han}+)$"}}),
        definition("openapi", {"x": {"type": "string", "enum": ["a"], "nullable": True}}),
        definition("draft4", {"x": {"minimum": 0, "exclusiveMinimum": True}}),
        {**definition("any", {"x": True}), "outputSchema": {"required": None}, "annotations": 5},
        definition("typo", {"x": {"type": "text"}}),
        definition("dangling", {"x": {"$ref": "#/nowhere"}}),
        {"description": "No name."},
    ]
    tools[1]["inputSchema"]["$schema"] = "http://json-schema.org/draft-07/schema#"
    with pytest.warns(UserWarning) as caught, load_tools(server(*tools)) as loaded:
        go, js, openapi, draft4, anything = loaded
        assert (sent(go), sent(js, x="北京")) == ({}, {"x": "北京"})
        assert sent(openapi, x=None) == {"x": None} and sent(anything, x=1) == {"x": 1}
        for tool, value in [(js, "Rome"), (openapi, "b"), (draft4, 0)]:
            with pytest.raises(ArgumentError):
                tool.invoke({"x": value})
    named = [str(each.message).split(". ")[1].partition(":")[0] for each in caught]
    assert named == ["typo", "dangling", "One with no name"]


def test_a_file_too_loses_only_its_bad_tool(tmp_path):
    spec = {"toolSpec": {"name": "b", "inputSchema": {"json": {"properties": {"x": {}}}}}}
    content = {"toolConfig": {"tools": [{"name": "a", "parameters": [1]}, spec]}}
    (tmp_path / "t.json").write_text(json.dumps(content), "utf-8")
    with pytest.warns(UserWarning, match=r"left out of .*t\.json\. a: "):
        assert [(each.name, list(each.args)) for each in load_tools(tmp_path)] == [("b", ["x"])]


def test_structured_content_is_the_artifact():
    result = {"content": [{"type": "text", "text": "Two."}], "structuredContent": {"n": [1, 2]}}
    with load_tools(server(definition("t"), result=result)) as [tool]:
        message = tool.invoke({"name": "t", "args": {}, "id": "1"})
        assert (tool.invoke({}), message.content, message.artifact) == (
            "Two.",
            "Two.",
            {"n": [1, 2]},
        )


def test_instructions_can_be_read_and_sent_as_the_system_prompt(tmp_path):
    settings = server(definition("t"), instructions="Use t first.")
    with load_tools({"mcp": {"servers": {"a": settings}}}) as tools:
        assert tools.instructions == "Use t first."
    (cases := tmp_path / "cases.yaml").write_text("- {query: q, expected: t}", "utf-8")
    command = f"mcp:{shlex.join([settings['command'], *settings['args']])}"
    with DialectServer() as model:
        options = ["--instructions", "--model", "m", "--base-url", model.url]
        assert main(["eval", command, str(cases), *options]) == 0
    assert model.bodies[0]["messages"][0] == {"role": "system", "content": "Use t first."}


def test_variables_are_filled_as_editors_do(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ZONE", "${NOT_AGAIN}")
    Path("vars").write_text("A=from file\nB=from file", "utf-8")
    settings = server(definition("t"))
    settings["args"] += [
        "${ZONE}/${env:ZONE}",
        "${UNSET_HERE:-x}",
        "$${ZONE}",
        "${workspaceFolder}",
    ]
    with load_tools({**settings, "env": {"B": "${ZONE}"}, "envFile": "vars"}) as [tool]:
        seen = json.loads(tool.invoke({}))
    assert seen["argv"] == ["${NOT_AGAIN}/${NOT_AGAIN}", "x", "${ZONE}", str(Path.cwd())]
    assert (seen["env"]["A"], seen["env"]["B"]) == ("from file", "${NOT_AGAIN}")
    for odd, cause in [("${UNSET_HERE}", "UNSET_HERE, which is not set"), ("${input:k}", "editor")]:
        with pytest.raises(ToolkitError, match=cause):
            filled({"url": "http://127.0.0.1/", "headers": {"Authorization": odd}})


@pytest.mark.parametrize("path", ["mcp", "sse"])
def test_a_local_server_is_reached_past_a_proxy_and_its_401_is_named(monkeypatch, path):
    class Refuses(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_error(401)

        do_POST = do_GET

    paths = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Refuses) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        origin = f"http://127.0.0.1:{http.server_port}"
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", origin)  # A proxy would be sent the whole URL.
        with pytest.raises(ToolkitError, match=r"valid token \(HTTP 401\)"):
            load_tools(f"{origin}/{path}", timeout=20)
        http.shutdown()
    assert set(paths) == {f"/{path}"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"swagger": "2.0", "paths": {}, "servers": []}', "OpenAPI description"),
        ('{"mcp": {"servers": {}} // mine\n}', r"json5\.loads"),
    ],
)
def test_a_file_is_refused_for_what_it_is(text, cause):
    with pytest.raises(ToolkitError, match=cause):
        load_tools(text)
