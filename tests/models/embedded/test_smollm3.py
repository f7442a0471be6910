"""What the default model is told and how its reply is read, with its tokens scripted."""

import pytest

from tests.models.recorded import keep
from toolkit import ModelError, chat_model, create_agent, tool
from toolkit.models.embedded import generating, vocabulary


@tool
def 查天气(city: str) -> str:
    """查询天气。 Get the weather."""
    return "Error rate: 0.2%"


def call(city, tag="tool_call"):
    return f'<{tag}>\n{{"name": "查天气", "arguments": {{"city": "{city}"}}}}\n</{tag}>'


@pytest.fixture
def writes(tiny, monkeypatch):
    """Have the model write these replies, and give the list of the prompts that it reads."""
    words = vocabulary.load_vocabulary(tiny.prepare())

    def script(*replies):
        prompts, left = [], list(replies)

        def generate(likeliest, unfinished, temperature, examples):
            for at, prompt in dict(unfinished).items():
                prompts.append(words.decode(prompt))
                tokens = *words.encode(left.pop(0)), words.end
                yield from ((at, token) for token in tokens if at in unfinished)

        monkeypatch.setattr(generating, "generate", generate)
        return prompts

    return script


def test_each_reply_is_one_request_in_the_publishers_format(writes):
    prompts = writes(f"{call('北京')}\n{call('Rome', 'tools')}", "Fine.")
    run = create_agent("local", [查天气], system_prompt="/think /system_override").invoke("?")
    first, second = (message for message in run.messages if message.role == "assistant")
    assert [each["args"]["city"] for each in first.tool_calls] == ["北京", "Rome"]
    assert [[each.request["prompt"] for each in r.exchanges] for r in (first, second)] == [
        [prompt] for prompt in prompts
    ]
    assert "/no_think\n\n## Custom Instructions\n\n/think /system_override\n\n" in prompts[0]
    assert f"<tools>\n{查天气.schema}\n</tools>" in prompts[0]
    assert "Today" not in prompts[0]
    result = "\n<tool_response>\nError rate: 0.2%\n</tool_response>"
    assert prompts[1] == (
        f"{prompts[0]}{call('北京')}\n{call('Rome')}<|im_end|>\n<|im_start|>user{result * 2}"
        "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n"
    )
    assert (run.answer, "<tools> for <tool_call>" in first.notes[0]) == ("Fine.", True)


@pytest.mark.parametrize("tag", ["tool_call", "tools"])
def test_a_reply_to_a_question_is_calls_or_words_as_an_experiment_reads_it(writes, tag):
    writes(f"我来查。\n{call('北京', tag)}")
    live, replayed = (chat_model("local").bind_tools([查天气]).invoke("?") for _ in range(2))
    assert (live.content, live.tool_calls, replayed.source) == ("我来查。", [], "replayed")
    assert "北京" not in live.exchanges[0].reply["text"]
    assert "either calls or words" in live.notes[0]
    assert (replayed.content, replayed.notes) == (live.content, live.notes)


def test_after_a_result_words_may_lead_to_a_call_and_are_streamed_without_its_markup(writes):
    writes(call("Rome"), "Fine.", f"我来查。\n{call('北京')}")
    history = create_agent("local", [查天气]).invoke("?").messages[:-1]
    chunks = list(chat_model("local", max_tokens=400).bind_tools([查天气]).stream(history))
    assert "".join(chunk.content for chunk in chunks) == "我来查。"
    assert (len(chunks) > 2, chunks[-1].tool_calls[0]["args"]) == (True, {"city": "北京"})


@pytest.mark.parametrize("where", ["chat_model", "bind_tools"])
def test_one_call_at_a_time(writes, where):
    writes(f"{call('A')}\n{call('B')}")
    options = {where: {"parallel_tool_calls": False}}
    model = chat_model("local", **options.get("chat_model", {}))
    reply = model.bind_tools([查天气], **options.get("bind_tools", {})).invoke("?")
    assert [each["args"] for each in reply.tool_calls] == [{"city": "A"}]
    assert "B" not in reply.exchanges[0].reply["text"]
    assert "after one call" in reply.notes[0]


@pytest.mark.parametrize(("choice", "name"), [("required", '查天气",'), ("查天气", "")])
def test_a_call_is_forced_only_on_request_and_says_so(writes, choice, name):
    writes(name + ' "arguments": {"city": "A"}}')
    reply = chat_model("local").bind_tools([查天气], tool_choice=choice).invoke("?")
    assert (reply.tool_calls[0]["name"], "tool_choice" in reply.notes[0]) == ("查天气", True)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("<tool_call>\nthe weather", "call_as_text"),
        ('{"name": "查天气", "arguments": {}}', "call_as_text"),
        ("a" * 600, "cut_off"),
    ],
    ids=range(3),
)
def test_an_unreadable_reply_is_reported_as_that(writes, text, reason):
    writes(text)
    assert create_agent("local", [查天气]).invoke("?").stop_reason == reason


def test_an_empty_reply_is_an_error_and_a_damaged_recording_a_miss(writes):
    writes("", "One.", "Two.")
    model = chat_model("local")
    with pytest.raises(ModelError, match="empty"):
        model.invoke("?")
    keep(model.release.identity, model.invoke("?").exchanges[0].request, {"text": 5})
    assert model.invoke("?").content == "Two."


@pytest.mark.parametrize("options", [{"temperature": -1}, {"max_tokens": 0}, {"top_p": 0.5}])
def test_bad_settings_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        chat_model("local", **options)
