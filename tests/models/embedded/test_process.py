"""The real child processes, on the tiny model."""

import _thread
import asyncio
import http.client
import os
import pickle
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.models.embedded import tiny as files
from toolkit import (
    AIMessage,
    HumanMessage,
    ModelError,
    ReplayMiss,
    ToolMessage,
    chat_model,
    evaluate,
    tool,
)
from toolkit.core.model import Request
from toolkit.models.embedded import convert, process, runtimes, smollm3


@tool
def get_weather(city: str) -> str:
    """Get the weather in a city."""


def asking(*questions, **options):
    return [Request([HumanMessage(text)], [get_weather.schema], **options) for text in questions]


@pytest.fixture(params=["server", "reader"])
def role(request, monkeypatch):
    if request.param == "reader":
        pytest.importorskip("onnxruntime")
    monkeypatch.setattr(smollm3, "runtime", lambda: request.param)
    return request.param


def child():
    return psutil.Process(process.host().child.process.pid)


def when_busy(action):
    def wait():
        while not process.host()._turns:
            time.sleep(0.01)
        time.sleep(0.2)
        action()

    threading.Thread(target=wait, daemon=True).start()


def has_ended(watched):
    for _ in range(600):
        try:
            if watched.status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False


def test_a_reply_is_streamed_then_replayed(tiny, role):
    chunks = list(tiny.stream("Hello"))
    again = pickle.loads(pickle.dumps(tiny)).invoke("Hello")
    assert len(chunks) > 2 and chunks[-1].source == "live"
    assert (again.source, again.content) == ("replayed", "".join(chunk.content for chunk in chunks))
    assert (again.fault, again.usage["output_tokens"]) == ("cut_off", 8)


def test_a_temperature_gives_a_new_sample_each_time(tiny):
    model = chat_model("local", temperature=1.5, max_tokens=20)
    replies = [model.invoke("Hello") for _ in range(3)]
    assert {reply.source for reply in replies} == {"live"}
    assert len({reply.content for reply in replies}) > 1


def test_the_server_is_on_loopback_and_wants_its_key(tiny):
    chat_model(f"local:{tiny.prepare()}", max_tokens=1).invoke("Hello")
    address = process.host().child.address.removeprefix("http://")
    assert address.startswith("127.0.0.1:")
    assert process.host().child.key not in " ".join(child().cmdline())
    link = http.client.HTTPConnection(address)
    link.request("POST", "/completion", b'{"prompt": "a"}')
    assert link.getresponse().status == 401
    link.close()


def test_a_prompt_of_sixteen_thousand_tokens_fits(tiny):
    assert tiny.invoke("word " * 3200).usage["input_tokens"] > 16_000
    assert tiny.invoke("other " * 1000).content


def test_a_stream_that_is_left_unread_holds_nothing_up(tiny):
    stream = tiny.stream("Hello")
    next(stream)
    with ThreadPoolExecutor(4) as pool:
        assert all(reply.content for reply in pool.map(tiny.invoke, "abcd"))


class TestEachRuntime:
    def test_one_child_serves_replies_and_choices(self, tiny, role):
        tiny.invoke("Hello")
        before = child()
        [choice] = tiny.choose(asking("b"))
        assert (choice.source, child(), process.host().child.role) == ("live", before, role)
        assert choice.no_tool + choice.other + choice.probabilities["get_weather"] == pytest.approx(
            1, abs=1e-3
        )

    @pytest.mark.parametrize("how", ["interrupt", "cancelled await"])
    def test_a_stop_comes_at_once_and_the_model_stays_loaded(self, tiny, role, how):
        tiny.invoke("Hello")
        (frozen := child()).suspend()
        if how == "interrupt":
            when_busy(_thread.interrupt_main)
            with pytest.raises(KeyboardInterrupt):
                tiny.invoke("Again")
        else:
            with pytest.raises(TimeoutError):
                asyncio.run(asyncio.wait_for(tiny.ainvoke("Again"), 0.3))
        frozen.resume()
        assert (tiny.invoke("Again").source, child()) == ("live", frozen)

    def test_a_model_that_never_answers_is_an_error_and_the_next_run_works(self, tiny, role):
        tiny.invoke("Hello")
        (frozen := child()).suspend()
        with (
            pytest.MonkeyPatch.context() as patch,
            pytest.raises(ModelError, match="silent for 1 s"),
        ):
            patch.setattr(process, "MOST_SILENCE", 1)
            tiny.invoke("Again")
        assert has_ended(frozen)
        assert tiny.invoke("Again").source == "live"

    def test_its_death_in_mid_reply_is_an_error_and_the_next_run_works(self, tiny, role):
        tiny.invoke("Hello")
        child().suspend()
        when_busy(child().kill)
        with pytest.raises(ModelError, match="ended in mid-reply"):
            tiny.invoke("Again")
        assert tiny.invoke("Again").source == "live"

    def test_its_death_while_idle_is_not_noticed(self, tiny, role):
        tiny.invoke("Hello")
        tiny.close()
        assert tiny.invoke("Again").source == "live"


@pytest.mark.parametrize("size", [20_000, 50_000_000])
def test_a_prompt_that_does_not_fit_is_refused_with_the_numbers(tiny, size):
    with pytest.raises(ModelError, match=r"has \d\d,\d\d\d.* holds 16,384 tokens") as caught:
        tiny.invoke("a" * size)
    assert caught.value.kind == "context"


def test_a_file_that_was_replaced_is_loaded_again(tiny, tmp_path):
    model = chat_model(f"local:{shutil.copy(tiny.prepare(), tmp_path / 'm.gguf')}", max_tokens=1)
    model.invoke("Hello")
    before = child()
    os.utime(tmp_path / "m.gguf", (1, 1))
    model.invoke("Again")
    assert not before.is_running()


def test_without_onnx_runtime_llama_cpp_does_both_jobs(tiny, monkeypatch):
    list(tiny.choose(asking("a")))
    monkeypatch.setattr(runtimes, "find_spec", lambda name: None)
    old, new = chat_model("local").choose(asking("a", "b"))
    assert (old.source, new.source, process.host().child.role) == ("replayed", "live", "server")


def test_only_one_child_lives_at_a_time(tiny, tmp_path):
    tiny.invoke("Hello")
    first = child()
    chat_model(f"local:{shutil.copy(tiny.prepare(), tmp_path / 'm.gguf')}", max_tokens=1).invoke(
        "Hi"
    )
    assert not first.is_running()


def test_choices_come_in_order_up_to_one_that_does_not_fit(tiny):
    list(tiny.choose(asking("b")))
    choices = tiny.choose(asking("a", "b", "c", "d" * 20_000))
    assert [next(choices).source for _ in range(3)] == ["live", "replayed", "live"]
    with pytest.raises(ModelError, match="context holds"):
        next(choices)
    assert next(tiny.choose(asking("a", replay="refresh"))).source == "live"
    with pytest.raises(ReplayMiss):
        next(tiny.choose(asking("e", replay="only")))


KERNEL = """
import sys
from tests.models.embedded.tiny import RELEASE
from toolkit.models.embedded import model, process
model.EmbeddedModel.release = RELEASE
model.EmbeddedModel(max_tokens=1).invoke("Hello")
print(process.host().child.process.pid, flush=True)
sys.stdin.read()
"""


def test_the_child_ends_with_a_killed_kernel_and_another_kernel_goes_on(tiny):
    tiny.invoke("Before")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", KERNEL], cwd=Path(__file__).parents[3], **pipes
    ) as kernel:
        its_child = psutil.Process(int(kernel.stdout.readline()))
        kernel.kill()
        assert has_ended(its_child)
    assert tiny.invoke("After").source == "live"


def test_a_replay_needs_no_model_and_imports_no_runtime(tiny, monkeypatch, tmp_path):
    content = tiny.invoke("Hello").content
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    code = (
        "import sys; from toolkit.models.embedded.model import EmbeddedModel, Release\n"
        f"EmbeddedModel.release = {files.RELEASE!r}\n"
        "print(EmbeddedModel(max_tokens=8).invoke('Hello').content)\n"
        "assert not {'numpy', 'huggingface_hub', 'xllamacpp', 'tiktoken'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-X", "utf8", "-c", code], encoding="utf-8")
    assert printed.strip() == content.strip()


def test_a_students_own_modules_do_not_reach_the_child(tiny, monkeypatch, tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit", "utf-8")
    monkeypatch.chdir(tmp_path)
    tiny.close()
    assert tiny.invoke("Hello").content


class TestAnotherGguf:
    def test_it_answers_under_its_own_template(self, tiny):
        model = chat_model(f"local:{tiny.prepare()}", max_tokens=5)
        live, again = model.invoke("Hello"), model.invoke("Hello")
        assert (live.source, again.source, model.can_choose) == ("live", "replayed", False)
        assert live.content == again.content != ""
        assert str(tiny.prepare().parent) not in str(live.exchanges[0].recording)
        with pytest.raises(ModelError, match="context holds"):
            model.invoke("a" * 20_000)

    def test_a_template_that_drops_tools_is_refused(self, tmp_path, monkeypatch):
        monkeypatch.setattr(
            convert, "TEMPLATE", "{% for m in messages %}{{ m.content }}{% endfor %}"
        )
        files.write_gguf(tmp_path / "m.gguf")
        with pytest.raises(ModelError, match="no place for tools"):
            chat_model(f"local:{tmp_path / 'm.gguf'}").bind_tools([get_weather]).invoke("Hello")

    def test_llama_cpp_writes_the_same_prompt_from_our_files_template(self, tiny):
        called = AIMessage(
            tool_calls=[{"name": "get_weather", "args": {"city": "北京"}, "id": "1"}]
        )
        messages = [HumanMessage("?"), called, ToolMessage("晴", tool_call_id="1")]
        request = Request(messages, [get_weather.schema])
        body = chat_model(f"local:{tiny.prepare()}").backend.body(request, {})
        [theirs] = process.host().run(
            "server", tiny.prepare(), lambda child: [child.call("/apply-template", body)]
        )
        assert theirs["prompt"] == tiny.backend.body(request, {})["prompt"]

    def test_one_that_does_not_write_its_templates_calls_is_asked_for_whole_replies(self, tiny):
        model = chat_model(f"local:{tiny.prepare()}", max_tokens=2)
        result = evaluate([get_weather], [("Rain?", "get_weather")], model=model, progress=False)
        assert list(result.trials["method"]) == ["generation"]

    @pytest.mark.parametrize(("start", "message"), [(0, "could not be loaded"), (1, "not a GGUF")])
    def test_a_damaged_one_is_an_error(self, tiny, tmp_path, start, message):
        (tmp_path / "m.gguf").write_bytes(tiny.prepare().read_bytes()[start:50_000])
        with pytest.raises(ModelError, match=message):
            chat_model(f"local:{tmp_path / 'm.gguf'}").invoke("Hello")
