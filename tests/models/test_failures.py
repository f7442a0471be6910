"""Each fault gives a short message with a kind, and the next request works."""

import _thread
import asyncio
import itertools
import pickle
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.models.dialect_replies import completion
from tests.models.dialects import Raw, event_stream
from toolkit import ModelError, chat_model, tool
from toolkit.core.model import Request
from toolkit.models import recordings
from toolkit.models.hosted import transport

PAGE = b"<!DOCTYPE html><html>" + b"Sign in " * 999


def error(status, message="no", headers=None, **fields):
    return Raw({"error": {"message": message, **fields}}, status, headers or {})


def failure(model, stream=False):
    with pytest.raises(ModelError) as caught:
        model.reply(model.request("hi", stream=stream))
    return caught.value


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("reply", "kind", "advice", "attempts"),
    [
        (error(401), "key", "api_key=", 1),
        (error(403, "Region not supported"), "key", "Region not supported", 1),
        (Raw([{"error": {"message": "API key not valid."}}], 400), "key", "api_key=", 1),
        (error(402), "payment", "out of credit", 1),
        (error(429, code="insufficient_quota"), "payment", "out of credit", 1),
        (error(404), "not_found", "Check the model's name", 1),
        (Raw(PAGE, 404), "not_found", "ends in /v1", 1),
        (error(400, "Model Not Exist"), "not_found", "has no model 'm'", 1),
        (error(429), "rate_limit", "Wait", 3),
        (
            error(429, "Allocated quota exceeded", code="insufficient_quota"),
            "rate_limit",
            "Wait",
            3,
        ),
        (error(200, code=429), "rate_limit", "Wait", 3),
        (error(400, "maximum context length is 8"), "context", "fewer tools", 1),
        (Raw({"error": "m does not support tools"}, 400), "setup", "support tools", 1),
        (error(400, metadata={"raw": "bad\x1b[2J schema"}), "bad_request", "no bad [2J schema", 1),
        (Raw(PAGE, 502), "server", "Try again", 3),
        (error(200, "upstream"), "server", "upstream", 3),
        (Raw(b""), "server", "empty", 3),
        (Raw(b"[" * 100_000), "server", "broken", 3),
        (Raw(PAGE), "wrong_url", "a web page", 1),
        (Raw(b"Ollama is running"), "wrong_url", "Check base_url", 1),
        (Raw(b"", 307, {"location": "/elsewhere"}), "wrong_url", "Check base_url", 1),
        (Raw({"choices": None}), "bad_reply", "no message", 1),
    ],
)
def test_error_replies(serve, reply, kind, advice, attempts, stream):
    server, model = serve("base", [reply] * attempts + ["Back."])
    caught = failure(model, stream)
    assert (caught.kind, len(server.requests)) == (kind, attempts)
    assert advice in str(caught) and len(str(caught)) < 300
    assert model.invoke("hi").content == "Back."


@pytest.mark.parametrize(
    ("dialect", "event"),
    [
        ("base", {"error": {"message": "Overloaded"}}),
        ("openai-new", {"type": "error", "message": "Overloaded"}),
        (
            "openai-new",
            {"type": "response.failed", "response": {"error": {"message": "Overloaded"}}},
        ),
    ],
)
def test_an_error_inside_a_stream(serve, dialect, event):
    caught = failure(serve(dialect, lambda request: event_stream([event]))[1], stream=True)
    assert caught.kind == "server" and "Overloaded" in str(caught)


def test_text_that_was_shown_is_not_asked_for_twice(serve):
    events = [{"choices": [{"delta": {"content": "It is"}}]}, {"error": "gone"}]
    server, model = serve("base", lambda request: event_stream(events))
    assert (failure(model, stream=True).kind, len(server.requests)) == ("server", 1)


def test_a_short_wait_is_taken_and_noted(serve):
    _, model = serve("base", [error(429, headers={"retry-after": "0.2"}), "Done."])
    reply = model.invoke("hi")
    assert reply.seconds >= 0.2 and "sent again" in reply.notes[0]


@pytest.mark.parametrize(
    "reply",
    [
        error(429, headers={"retry-after": "3600"}),
        error(429, headers={"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}),
        error(429, "You exceeded your current quota.\nPlease retry in 3600.5s."),
    ],
)
def test_a_long_wait_is_left_to_the_caller(serve, reply):
    server, model = serve("base", [reply])
    caught = pickle.loads(pickle.dumps(failure(model)))
    assert (caught.kind, len(server.requests)) == ("rate_limit", 1)
    assert caught.retry_after >= 3600


@pytest.mark.parametrize("status", [400, 401, 403, 500])
def test_a_server_that_quotes_the_key_does_not_leak_it(serve, status):
    _, model = serve("base", lambda request: error(status, "sk-quoted-1"), api_key="sk-quoted-1")
    assert "sk-quoted" not in str(failure(model))


def test_a_key_in_the_url_is_masked_too(serve):
    server, _ = serve("base", lambda request: error(404, server.requests[0].path))
    assert "?key=****" in str(failure(chat_model("m", server.url + "?key=a%2Fkey-in-a-url")))


def test_a_refused_connection():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        caught = failure(chat_model("ollama:m", f"127.0.0.1:{closed.getsockname()[1]}"))
    assert caught.kind == "connection" and "ollama serve" in str(caught)


def test_a_server_that_stops_between_requests(serve):
    server, model = serve()
    model.invoke("hi")
    server.__exit__()
    assert failure(model).kind == "connection"


@pytest.fixture
def proxy(serve, monkeypatch):
    server, _ = serve()
    for name in ("http_proxy", "HTTP_PROXY"):
        monkeypatch.setenv(name, server.url.removesuffix("/v1"))
    for name in ("no_proxy", "NO_PROXY", "all_proxy", "ALL_PROXY"):
        monkeypatch.delenv(name, raising=False)
    transport._client.cache_clear()
    yield server
    transport._client.cache_clear()


def test_only_loopback_skips_the_proxy(serve, proxy, monkeypatch):
    server, model = serve()
    model.invoke("hi")
    assert (len(server.requests), proxy.requests) == (1, [])
    monkeypatch.setattr("toolkit.models.hosted.endpoints.is_loopback", lambda host: False)
    failure(chat_model("m", server.url))
    assert proxy.requests[0].path == f"{server.url}/chat/completions"


def test_a_socks_proxy_does_not_stop_a_local_server(serve, proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", proxy.url.replace("http", "socks5").removesuffix("/v1"))
    assert serve()[1].invoke("hi").content == "Done."


def forever(server, data):
    while not server.closed.wait(0.02):
        yield data


HANGS = {
    "silent": lambda server: server.closed.wait() and "Late.",
    "blank lines": lambda server: Raw(forever(server, b"\n")),
    "comments": lambda server: event_stream(forever(server, b": keep-alive\n\n")),
    "empty chunks": lambda server: event_stream(forever(server, {"choices": [{"delta": {}}]})),
    "a flood of empty chunks": lambda server: event_stream(itertools.repeat({"choices": []})),
}


@pytest.mark.parametrize("hang", HANGS)
def test_a_hung_server_times_out_once(serve, hang):
    server, model = serve("base", lambda request: HANGS[hang](server), timeout=0.3)
    assert failure(model).kind == "timeout"
    assert len(server.requests) <= 1


def test_a_slow_stream_may_outlast_the_timeout(serve, monkeypatch):
    def slowly():
        for _ in range(5):
            yield {"choices": [{"delta": {"content": "a"}}]}
            taken.acquire()
        yield {"choices": [{"finish_reason": "stop"}]}

    taken, clock, text = threading.Semaphore(0), [0], ""
    monkeypatch.setattr(transport, "monotonic", lambda: clock[0])
    for piece in serve("base", [event_stream(slowly())])[1].stream("hi"):
        text, clock[0] = text + piece.content, clock[0] + 170
        taken.release()
    assert text == "aaaaa"


@pytest.mark.parametrize("waiting_to_retry", [False, True])
def test_an_interrupt_is_seen_while_the_server_is_still_busy(serve, waiting_to_retry):
    def hang(request):
        threading.Timer(0.1, _thread.interrupt_main).start()
        if waiting_to_retry:
            return error(429, headers={"retry-after": "20"})
        server.closed.wait()
        return "Late."

    server, model = serve("base", hang)
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        model.invoke("hi")
    assert time.monotonic() - started < 19
    server.policy = lambda request: "Back."
    assert model.invoke("hi").content == "Back."


@pytest.mark.parametrize("how", ["close", "cancel"])
def test_an_abandoned_stream_hangs_up_so_that_the_server_stops(serve, how):
    def endless():
        try:
            begun.set()
            yield from forever(server, {"choices": [{"delta": {"content": "a"}}]})
        finally:
            stopped.set()

    async def cancel():
        task = asyncio.create_task(model.ainvoke("hi"))
        while not begun.is_set():
            await asyncio.sleep(0.01)
        task.cancel()

    begun, stopped = threading.Event(), threading.Event()
    server, model = serve("base", lambda request: event_stream(endless()))
    if how == "close":
        next(pieces := model.stream("hi"))
        pieces.close()
    else:
        asyncio.run(cancel())
    assert stopped.wait(30)


def test_an_endless_reply_is_refused(serve, monkeypatch):
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 1_000_000)
    _, model = serve("base", [Raw(itertools.repeat(b"x" * 65536))])
    assert "over 1,000,000 bytes" in str(failure(model))


def test_threads_share_a_model(serve):
    _, model = serve("deepseek", lambda request: request["messages"][0]["content"])
    questions = [str(number) for number in range(200)]
    with ThreadPoolExecutor(16) as pool:
        assert [reply.content for reply in pool.map(model.invoke, questions)] == questions


def many_tools(count, text="Look up one record in the store by its number."):
    def find(number: int) -> str: ...

    return [tool(find, name=f"find_{place}", description=text).schema for place in range(count)]


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("context", [2048, 4096, 3000])
@pytest.mark.parametrize("excess", [1.1, 2, 10])
def test_a_prompt_that_the_server_cut_is_never_an_answer(serve, api, context, excess):
    server, model = serve("local", spec="ollama:m", api=api)
    messages = model.request("hi").messages
    each = model.reply(Request(messages, many_tools(10))).usage["input_tokens"] / 10
    server.context = context
    assert model.reply(Request(messages, many_tools(int(0.8 * context / each)))).tool_calls
    with pytest.raises(ModelError, match="OLLAMA_CONTEXT_LENGTH") as caught:
        model.reply(Request(messages, many_tools(int(excess * context / each)), replay="prefer"))
    assert (caught.value.kind, recordings.cache_size()) == ("truncated", (0, 0))


@pytest.mark.parametrize("counts", [(2050, 2114), (600, 2114)], ids=["by chance", "cached"])
def test_a_doubtful_count_that_grows_is_accepted(serve, counts):
    counts = iter(counts)
    _, model = serve("local", lambda request: Raw(completion("local", "Yes.", 0, next(counts))))
    reply = model.invoke("word " * 2000)
    assert (reply.content, len(reply.exchanges)) == ("Yes.", 2)
    assert reply.exchanges[1].request["max_tokens"] == 16


@pytest.mark.parametrize("window", [4096, 4000])
def test_a_prompt_cut_to_just_fit_is_noticed(serve, window):
    _, model = serve("local", lambda request: Raw(completion("local", "Yes.", 0, window)))
    assert model.invoke("hi").content == "Yes."
    with pytest.raises(ModelError, match=f"read only {window:,} tokens"):
        model.invoke("word " * 4100)


def test_messages_that_the_server_dropped_are_noticed(serve):
    def last_two(request):
        words = sum(len(each["content"].split()) for each in request["messages"][-2:])
        return Raw(completion("local", "Yes.", 0, words * 6 // 5))

    history = [(role, "word " * 1000) for role in ("user", "assistant", "user")]
    with pytest.raises(ModelError, match="read only 2,400 tokens"):
        serve("local", last_two)[1].invoke(history)


def test_a_model_that_needs_few_tokens_is_checked_only_once(serve):
    def count(request):
        return Raw(completion("local", "Yes.", 0, len(request["messages"][0]["content"].split())))

    server, model = serve("local", count, spec="frugal")
    for words in (700, 900, 1100):
        assert model.invoke("extraordinary " * words).content == "Yes."
    assert len(server.requests) == 4


def test_a_template_that_drops_the_tools_is_pointed_out(serve):
    _, model = serve("local", [Raw(completion("local", "Hm.", 0, 35))])
    reply = model.reply(Request(model.request("hi").messages, many_tools(6)))
    assert "left out the tools" in reply.notes[0]
