"""Each provider's own ways, as its documents and its users' reports give them."""

import json
import re
from datetime import date
from typing import Annotated

import pytest
from pydantic import Field

from tests.models.dialects import DialectServer, Raw
from toolkit import ModelError, chat_model, create_agent, evaluate, tool


@tool
def plan(day: date, stops: Annotated[list[str], Field(min_length=1)]) -> str:
    """Plan a trip."""
    return "ok"


def asked(spec, tools=(plan,), messages="Hi", **options):
    with DialectServer(policy=lambda request: "Hello.") as server:
        reply = (
            chat_model(spec, server.url, "a-test-key", **options).bind_tools(tools).invoke(messages)
        )
    return server.bodies[0], " ".join(reply.notes)


@pytest.mark.parametrize(
    ("spec", "options", "field"),
    [
        ("openai:m", {}, None),
        ("openai:m", {"api": "chat"}, "seed"),
        ("gemini:m", {}, None),
        ("groq:m", {}, "seed"),
    ],
)
def test_a_seed_is_sent_only_where_it_is_taken(spec, options, field):
    body, notes = asked(spec, seed=7, **options)
    assert [name for name in body if "seed" in name] == [field] * bool(field)
    assert ("seed was not sent" in notes) == (not field)


def test_mistral_gets_its_own_seed_ids_and_no_stream_options():
    model = chat_model("mistral:m", api_key="a-test-key", seed=7)
    history = [
        ("user", "Hi"),
        {"role": "assistant", "tool_calls": [{"name": "plan", "id": "call_1"}]},
    ]
    body = model._body(model._outgoing(model.bind_tools([plan]).request(history)))
    _, reply, result = body["messages"]
    assert re.fullmatch(r"\w{9}", result["tool_call_id"])
    assert reply["tool_calls"][0]["id"] == result["tool_call_id"]
    assert (body["random_seed"], body["stream_options"], "seed" in body) == (7, None, False)


def test_strict_mode_is_each_provider_s_own():
    def function(spec):
        body, notes = asked(spec, strict=True, api="chat")
        return body["tools"][0]["function"], notes

    for spec, has_them in [("openai:m", True), ("deepseek:m", False)]:
        parts = function(spec)[0]["parameters"]["properties"]
        assert ("format" in parts["day"], "minItems" in parts["stops"]) == (has_them, has_them)
    for spec in ("anthropic:m", "ollama:m"):
        sent, notes = function(spec)
        assert "strict" not in sent and "has no strict mode" in notes


def test_gemini_gets_items_for_every_list():
    @tool
    def place(point: tuple[float, float], pair: tuple[int, str] | None = None): ...

    parts = asked("gemini:m", [place])[0]["tools"][0]["function"]["parameters"]["properties"]
    assert parts["point"]["items"] == {"type": "number"}
    assert parts["pair"]["anyOf"][0]["items"] == {
        "anyOf": [{"type": "integer"}, {"type": "string"}]
    }


def test_dashscope_may_make_parallel_calls_as_others_do():
    assert asked("dashscope:m")[0]["parallel_tool_calls"] is True
    assert asked("dashscope:m", parallel_tool_calls=False)[0]["parallel_tool_calls"] is False
    assert "parallel_tool_calls" not in asked("dashscope:m", [])[0]


@pytest.mark.parametrize(
    ("status", "code", "message", "kind", "advice"),
    [
        (403, "AllocationQuota.FreeTierOnly", "Exhausted.", "payment", "out of credit"),
        (403, "unsupported_country_region_territory", "No.", "connection", "your region"),
        (404, 404, "No endpoints found that support tool use.", "setup", "cannot call tools"),
        (429, 429, "Quota exceeded for metric: x, limit: 0, model: m", "payment", "no quota"),
        (429, 429, "Quota exceeded for metric: x, limit: 10", "rate_limit", "Wait"),
        (429, "rate_limit_exceeded", "Request too large for m", "context", "fewer tools"),
        (400, None, "Invalid 'tools': array too long. Expected 128", "context", "retrieve="),
        (400, None, "The enable_thinking parameter is restricted to True.", "setup", "tool_choice"),
    ],
)
def test_a_refusal_is_called_what_it_is(status, code, message, kind, advice):
    with DialectServer(
        policy=[Raw({"error": {"code": code, "message": message}}, status)]
    ) as server:
        model = chat_model("m", server.url, max_retries=0)
        with pytest.raises(ModelError, match=advice) as caught:
            model.invoke("Hi")
    assert caught.value.kind == kind


@pytest.mark.parametrize(
    "refusal",
    [
        Raw({"error": {"message": "error parsing tool call: raw='{'"}}, 500),
        Raw({"error": {"message": "Failed to call a function.", "code": "tool_use_failed"}}, 400),
    ],
)
def test_a_call_that_the_server_cannot_parse_is_the_model_s_mistake(refusal, monkeypatch):
    with DialectServer(policy=lambda request: refusal) as server:
        model = chat_model("m", server.url)
        assert create_agent(model, [plan]).invoke("Hi").stop_reason == "call_as_text"
        live = evaluate([plan], [("Hi", "plan")], model=model)
    monkeypatch.setenv("TOOLKIT_REPLAY", "only")
    for result in (live, evaluate([plan], [("Hi", "plan")], model=model)):
        assert result.trials["outcome"].tolist() == ["unreadable"]
    assert len(server.requests) == 2


def test_calls_in_choices_of_their_own_are_read_but_other_samples_are_not():
    made = {"id": "1", "function": {"name": "plan", "arguments": json.dumps({})}}
    for finish, count in [("tool_calls", 2), ("stop", 0)]:
        messages = [{"content": "Wait."}, *({"tool_calls": [{**made, "id": n}]} for n in "ab")]
        choices = [{"finish_reason": finish, "message": each} for each in messages]
        with DialectServer(policy=[Raw({"choices": choices})]) as server:
            reply = chat_model("m", server.url).bind_tools([plan]).invoke("Hi")
        assert (reply.content, len(reply.tool_calls)) == ("Wait.", count)


def test_azure_is_found_by_its_variables_or_its_address(monkeypatch):
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT", raising=False)
    with pytest.raises(ModelError, match="Set AZURE_OPENAI_ENDPOINT"):
        chat_model("azure:mine")
    own = "https://one.openai.azure.com"
    classic = chat_model("mine", f"{own}/openai/deployments/mine", headers={"api-key": "k"})
    assert classic.endpoint.url.endswith("/mine") and not classic.connection.lacks_key
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"{own}/")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-test-key")
    for model in (chat_model("azure:mine"), chat_model("mine", own)):
        assert (model.endpoint.url, model.connection.key()) == (
            f"{own}/openai/v1",
            "azure-test-key",
        )
    assert chat_model("mine", "https://two.openai.azure.com").connection.key() == ""
    assert asked("azure:m", max_tokens=50)[0]["max_completion_tokens"] == 50


@pytest.mark.parametrize(
    ("host", "address"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":5000", "http://127.0.0.1:5000"),
        ("box", "http://box:11434"),
        ("[::1]", "http://[::1]:11434"),
        ("https://box.example/", "https://box.example"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, host, address):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert chat_model("ollama:m").endpoint.url == f"{address}/v1"


def test_a_provider_s_name_on_one_s_own_server_is_a_model_s():
    assert chat_model("mistral:7b", "http://127.0.0.1:11434/v1").endpoint.model == "mistral:7b"
    specs = ["grok-4", "kimi-k2", "glm-4.6", "siliconflow:Qwen/Q", "lmstudio:a", "groq:a"]
    names = [chat_model(spec).endpoint.provider.name for spec in specs]
    assert names == ["xai", "kimi", "glm", "siliconflow", "lmstudio", "groq"]
