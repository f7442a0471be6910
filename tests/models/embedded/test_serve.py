import http.client
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_openai import ChatOpenAI

from tests.models.embedded.serving import serving
from toolkit import (
    ModelError,
    ScriptedModel,
    ToolkitError,
    chat_model,
    create_agent,
    evaluate,
    probabilities,
    tool,
)
from toolkit.core.calls import UnreadableArguments
from toolkit.models.embedded import serve
from toolkit.util import threads

HELLO = {"messages": [{"role": "user", "content": "Hello"}]}


@tool
def get_weather(city: str) -> str:
    """Get the weather in a city."""
    return f"{city}: 晴"


def weather_script(request):
    if request.messages[-1].role == "tool":
        return " ".join(message.content for message in request.messages[-2:])
    return [{"name": "get_weather", "args": {"city": city}} for city in ("北京", "Rome")]


def send(server, body, key=None, path="/v1/chat/completions", **headers):
    link = http.client.HTTPConnection(*server.server_address)
    headers["Authorization"] = f"Bearer {server.key if key is None else key}"
    link.request("POST", path, body if isinstance(body, bytes) else json.dumps(body), headers)
    return link


def post(*arguments, **options):
    with send(*arguments, **options).getresponse() as response:
        return response.status, json.load(response)


@pytest.mark.parametrize("streaming", [False, True])
def test_langchain_holds_a_conversation(streaming):
    script = ScriptedModel(weather_script)
    with serving(script) as server:
        client = ChatOpenAI(
            model="any", base_url=server.url, api_key=server.key, streaming=streaming
        )
        client = client.bind_tools([get_weather.schema])
        reply = client.invoke("Weather?")
        results = [
            {"role": "tool", "tool_call_id": call["id"], "content": get_weather(**call["args"])}
            for call in reply.tool_calls
        ]
        assert client.invoke(["Weather?", reply, *results]).content == "北京: 晴 Rome: 晴"
    assert list(script.requests[0].tools) == [get_weather.schema]


def test_our_own_client_holds_a_conversation():
    with serving(ScriptedModel(weather_script)) as server:
        model = chat_model("local", base_url=server.url, api_key=server.key)
        assert create_agent(model, [get_weather]).invoke("Weather?").answer == "北京: 晴 Rome: 晴"


def test_broken_arguments_reach_the_client_broken():
    with serving(ScriptedModel([{"name": "get_weather", "args": '{"city": "Ro'}])) as server:
        model = chat_model("local", base_url=server.url, api_key=server.key)
        [call] = model.bind_tools([get_weather]).invoke("Weather?").tool_calls
    assert isinstance(call["args"], UnreadableArguments)


def test_thirty_clients_at_once_each_get_their_own_answer(tiny, monkeypatch):
    monkeypatch.setenv("TOOLKIT_REPLAY", "off")
    bodies = [
        {"messages": [{"role": "user", "content": "a" * size}], "max_tokens": 4}
        for size in range(1, 31)
    ]
    with serving(tiny) as server, ThreadPoolExecutor(30) as pool:
        replies = [reply for _, reply in pool.map(lambda body: post(server, body), bodies)]
    sizes = [reply["usage"]["prompt_tokens"] for reply in replies]
    assert sizes == list(range(sizes[0], sizes[0] + 30))
    assert all(reply["choices"][0]["message"]["content"] for reply in replies)


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_that_is_too_long_is_known_for_that_by_the_client(tiny, stream):
    with serving(tiny) as server, pytest.raises(ModelError, match="16,384") as caught:
        model = chat_model("local", base_url=server.url, api_key=server.key)
        list((model.stream if stream else model.invoke)("a" * 20_000))
    assert caught.value.kind == "context"


@pytest.mark.parametrize(
    ("body", "options", "status", "cause"),
    [
        (HELLO, {"key": ""}, 401, "key"),
        (HELLO, {"key": "é"}, 401, "key"),
        (HELLO, {"path": "/v1/responses"}, 404, "chat/completions"),
        (b"", {"Content-Length": "9999999"}, 413, "2,000,000"),
        (b"", {"Content-Length": "-1"}, 411, "Content-Length"),
        (b"{", {}, 400, "JSON"),
        (b"[" * 100_000, {}, 400, "JSON"),
        ({"messages": []}, {}, 400, "messages"),
        ({"messages": [{"role": "king"}]}, {}, 400, "role"),
        ({"messages": [{"role": "assistant", "tool_calls": [1]}]}, {}, 400, "call|messages"),
        (
            {**HELLO, "tools": [{"function": {"name": "f", "parameters": {"properties": 1}}}]},
            {},
            400,
            "properties",
        ),
        ({**HELLO, "tool_choice": {"function": {"name": "f"}}}, {}, 400, "tool_choice"),
        ({**HELLO, "n": 2}, {}, 400, "n:"),
        ({**HELLO, "stop": ["."]}, {}, 400, "stop"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_refused_with_its_cause(body, options, status, cause):
    script = ScriptedModel(["Hello"])
    with serving(script) as server:
        code, reply = post(server, body, **options)
    assert (code, script.requests) == (status, [])
    assert any(word in reply["error"]["message"] for word in cause.split("|"))


def test_students_get_the_same_prompts_and_probabilities_as_on_the_servers_own_computer(tiny):
    @tool
    def 查车票(起点: str, seats: int = 1):
        """查询车票。"""

    tools, cases = [get_weather, 查车票], [(f"问题 {n}", "查车票") for n in range(20)]

    def figures(model):
        trials = evaluate(tools, cases, model=model, progress=False).trials
        why = probabilities(tools, "问题", model=model, progress=False).table
        return trials[["chosen", "probability", "method", "input_tokens"]].to_csv(), why.to_csv()

    local = figures(tiny), tiny.bind_tools(tools).invoke("问题").usage
    with serving(tiny) as server:
        student = chat_model("local", base_url=server.url, api_key=server.key, max_tokens=8)
        assert (figures(student), student.bind_tools(tools).invoke("问题").usage) == local
        stale = {"requests": [HELLO], "by": "other weights"}
        assert post(server, stale, path="/v1/choices")[0] == 409
    assert "probabilities" in local[0][0]
    assert figures(student) == local[0]  # from the student's own recordings


def test_a_client_that_leaves_gives_up_its_place(monkeypatch):
    monkeypatch.setattr(serve, "MAX_WAITING", 1)
    started, stopped = threading.Event(), threading.Event()

    def endless(request):
        started.set()
        try:
            while True:
                threads.check()
                time.sleep(0.01)
        finally:
            stopped.set()

    with serving(ScriptedModel(endless)) as server:
        link = send(server, HELLO)
        assert started.wait(60)
        assert post(server, HELLO)[0] == 429
        link.close()
        assert stopped.wait(60)


def test_the_command_makes_up_a_key_and_listens_on_loopback(tiny, monkeypatch, capsys):
    def interrupt(server):
        raise KeyboardInterrupt

    monkeypatch.setattr(serve.Server, "serve_forever", interrupt)
    serve.serve(port=0, api_key=" ")
    url, key = capsys.readouterr().out.splitlines()[1:]
    assert url.startswith("TOOLKIT_BASE_URL=http://127.0.0.1:")
    assert len(key.removeprefix("TOOLKIT_API_KEY=")) >= 20


def test_a_port_in_use_is_said_plainly():
    with serving(ScriptedModel([])) as server, pytest.raises(ToolkitError, match="another --port"):
        serve.serve(port=server.server_address[1])
