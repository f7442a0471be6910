import inspect
import subprocess
import sys
import traceback

import pytest
from IPython.core.error import UsageError

from tests.notebook.cells import CLOCK, READER, TWO_CALLS, WEATHER
from toolkit import ModelError, ScriptedModel, ToolIndex, create_agent
from toolkit.models.specs import set_default_model


def offered(request):
    return [tool["function"]["name"] for tool in request.tools]


def test_loading_imports_nothing_heavy():
    script = (
        "import sys, toolkit; toolkit.load_ipython_extension;"
        "print({'pandas', 'numpy', 'matplotlib', 'ipywidgets', 'openai'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_the_last_function_of_the_cell_becomes_a_tool(shell):
    shell.run(
        "%%tool\nRATE = 2\ndef helper(): return RATE\ndef double(n: int): return n * helper()"
    )
    (double,) = shell.value("%tools")
    assert double is shell.variables["double"]
    assert double(4) == double.invoke({"n": "4"}) == 8
    assert inspect.isfunction(shell.variables["helper"])


@pytest.mark.parametrize(("line", "name"), [("%%tool", "own"), ("%%tool other", "other")])
def test_a_decorated_function_keeps_its_options(shell, line, name):
    shell.run("from toolkit import tool")
    shell.run(f"{line}\n@tool('own', return_direct=True)\nasync def f(n: int): return n")
    (made,) = shell.value("%tools")
    assert (made.name, made.return_direct, made.invoke({"n": 1})) == (name, True, 1)


def test_running_the_cell_again_replaces_the_tool_and_says_what_changed(shell, echo):
    shell.run(WEATHER)
    shell.run("%agent hi")
    shell.run(WEATHER.replace("current weather", "forecast"))
    assert "Replaced the earlier get_weather" in shell.shown()[0]
    assert "<del>current weather</del> <ins>forecast</ins>" in shell.shown("text/html")[0]
    shell.run("%agent --continue again")
    (sent,) = echo.requests[-1].tools
    assert sent["function"]["description"] == "Get the forecast for a city."


@pytest.mark.parametrize(
    ("cell", "error"),
    [
        ("%%tool\ndef get_weather(:", UsageError),
        ("%%tool\ndef get_weather(): ...\n1 / 0", ZeroDivisionError),
        ("%%tool\ndef get_weather(city: 'Unknown'): ...", UsageError),
        ("%%tool\nx = 1", UsageError),
        ("%%tool", UsageError),
        ("%%tool def get_weather():\n    pass", UsageError),
    ],
)
def test_a_failed_cell_keeps_the_earlier_tool(shell, cell, error):
    shell.run(WEATHER)
    earlier = shell.variables["get_weather"]
    with pytest.raises(error):
        shell.run(cell)
    assert shell.value("%tools") == [earlier]
    assert shell.variables["get_weather"] is earlier


def test_tracebacks_and_inspect_find_the_source(shell):
    shell.run("%%tool\n\ndef fail():\n    return 1 / 0\n")
    with pytest.raises(ZeroDivisionError) as caught:
        shell.variables["fail"]()
    last = traceback.extract_tb(caught.tb)[-1]
    assert (last.lineno, last.line) == (4, "return 1 / 0")
    assert inspect.getsource(shell.variables["fail"].func) == "def fail():\n    return 1 / 0\n"


def test_a_future_import_carries_into_the_cell(shell):
    shell.run("from __future__ import annotations")
    shell.run("%%tool\nx: Undefined = 1\ndef f(n: int): ...")
    assert shell.variables["f"].args["n"]["type"] == "integer"


@pytest.mark.parametrize("cell", ["%agent hi", "run = %agent hi", "%%agent\nhi"])
def test_the_trace_is_shown_once(shell, echo, cell):
    shell.run(cell)
    assert shell.shown() == ["User: hi\nModel (scripted): hi\n✓ answered"]


def test_a_run_is_shown_again_in_a_later_cell(shell, echo):
    shell.run("run = %agent hi")
    shell.run("run")
    assert len(shell.shown()) == 1


def test_a_question_starts_fresh_unless_it_continues(shell, echo):
    shell.run(WEATHER)
    with pytest.raises(UsageError, match="no conversation"):
        shell.run("%agent --continue one")
    shell.run("%agent --system 'Be brief.' --tools none one\n%agent --continue two\n%agent three")
    asked = [[message.content for message in request.messages] for request in echo.requests]
    assert asked == [["Be brief.", "one"], ["Be brief.", "one", "one", "two"], ["three"]]
    assert list(map(offered, echo.requests)) == [[], [], ["get_weather"]]


def test_context_and_store_reach_the_tool_and_last_through_a_conversation(shell):
    shell.run("from toolkit import InMemoryStore, ToolRuntime\nmemory = InMemoryStore()")
    shell.run(
        "%%tool\ndef who(runtime: ToolRuntime): return runtime.context, runtime.store is memory"
    )
    set_default_model(ScriptedModel([{"name": "who"}, "ok"], loop=True))
    shell.run("""%agent --context "{'user': 'ann'}" --store memory who am I?""")
    run = shell.value("%agent --continue and now?")
    assert run.messages[-2].artifact == ({"user": "ann"}, True)


def test_model_tools_and_steps_for_one_call(shell, echo):
    shell.run(WEATHER)
    shell.run(CLOCK)
    looping = shell.variables["looping"] = ScriptedModel([{"name": "extra"}], loop=True)
    shell.run("def extra(): return 1")
    run = shell.value("%agent --model looping --tools get_time,extra --max-steps 2 go")
    assert (run.stop_reason, echo.requests) == ("max_steps", [])
    assert list(map(offered, looping.requests)) == [["get_time", "extra"]] * 2


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("%agent", "needs a question"),
        ("%agent --tools get_wether hi", "Did you mean get_weather"),
        ("%agent --tools number hi", "number is not a tool"),
        ("%agent --system Be brief. Hi", "in quotes"),
        ("%agent --context nobody hi", "'nobody' is not defined"),
        ("%agent hi --step", "--step is a flag"),
        ("%agent 你好——step", "--step is a flag"),
        ("%agent remove it --step please", "--step is a flag"),
        ("%agent hi --tools none --max-steps 2", "--tools is a flag"),
        ("%%agent\n--step\nhi", "--step is a flag"),
        ("%%agent\nhi\nthere --continue", "--continue is a flag"),
        ("%agent --into 1x hi", "variable's name"),
        ("%tools --drop get_weather other", "No tool is named other"),
        ("%tools --drop", "Use one of"),
        ("%model local --api-key abc", "saved in the notebook"),
        ("%model number", "number is not a model"),
        ("%model --temperature 1", "Name one model"),
        ("%%compare\nget_weather: x", "Name the cases"),
        ("%lab cases --tools none", "no tools to test"),
    ],
)
def test_a_slip_is_explained_and_changes_nothing(shell, echo, cell, message):
    shell.run(WEATHER)
    shell.run("number = 3")
    with pytest.raises(UsageError, match=message):
        shell.run(cell)
    assert (len(shell.value("%tools")), echo.requests) == (1, [])


def test_the_trace_so_far_survives_a_failing_model(shell):
    shell.run(WEATHER)
    call = {"name": "get_weather", "args": {"city": "Rome"}}
    set_default_model(ScriptedModel([call, ModelError("The server is down.")]))
    with pytest.raises(ModelError):
        shell.run("%agent --into run Rome?")
    assert shell.shown()[0].endswith("→ Rome: 27 °C, sunny\n✗ ended by an error")
    assert len(shell.variables["run"].messages) == 3


@pytest.mark.parametrize(
    ("answers", "results"),
    [
        (["y", "n"], ["Paris: 22", "This call was refused"]),
        (["{broken", '{"city": "Rome"}', "", "what", "?"], ["Rome: 27", "This call was refused"]),
    ],
)
def test_step_approves_edits_or_refuses(shell, monkeypatch, answers, results):
    replies = iter(answers)
    monkeypatch.setattr("builtins.input", lambda _question: next(replies))
    shell.run(WEATHER)
    shell.run(TWO_CALLS)
    run = shell.value("%agent --step go")
    assert all(map(str.startswith, [message.content for message in run.messages[2:4]], results))
    assert list(replies) == []


@pytest.mark.parametrize(
    "text", ["What does git rebase --continue do?", "ls --all", "a 3--step plan"]
)
def test_a_flag_inside_a_question_is_text(shell, echo, text):
    assert shell.value(f"%agent {text}").messages[0].content == text
    assert shell.value("%agent -- Explain --step").messages[0].content == "Explain --step"


def test_step_asks_again_after_a_bad_edit_and_only_once_about_approval(shell, monkeypatch):
    replies, questions = iter(['{"ctiy": "Lyon"}', "｛｝", "y", "不要"]), []
    monkeypatch.setattr("builtins.input", lambda text: questions.append(text) or next(replies))
    shell.run(WEATHER)
    shell.run(f"{TWO_CALLS}\nget_weather.approval = True")
    run = shell.value("%agent --step go")
    assert [message.error for message in run.messages[2:4]] == [None, "refused"]
    assert "ctiy: no such parameter" in questions[1]
    assert "English braces" in questions[2]
    assert "ctiy" not in repr(run.messages)


def test_one_call_is_asked_of_this_conversations_model_only(shell, monkeypatch):
    seen, reply = [], ScriptedModel.generate
    monkeypatch.setattr(
        ScriptedModel, "generate", lambda m, r: seen.append(m.parallel_tool_calls) or reply(m, r)
    )
    shell.variables["script"] = ScriptedModel(["ok"], loop=True)
    shell.run("%model script\n%agent --one-call a\n%agent --continue b\n%agent c")
    assert seen == [False, False, None]


def test_a_tool_cell_may_await(shell):
    cell = "%%tool\nimport asyncio\nfee = await asyncio.sleep(0, {})\ndef cost(): return fee"
    shell.run(cell.format(3))
    with pytest.raises(ZeroDivisionError):
        shell.run(cell.format("1 / 0"))
    assert shell.value("%tools")["cost"].invoke({}) == 3


def test_the_registry(shell):
    shell.run(WEATHER)
    shell.run(CLOCK)
    before = shell.value("%tools")
    shell.run(
        "def a(): ...\ndef b(): ...\nboth = [a, b]\n%tools --add both\n%tools --drop get_time, a"
    )
    assert list(shell.value("%tools").to_frame()["name"]) == ["get_weather", "b"]
    assert shell.value("%tools --clear") == []
    assert "get_time" in before
    assert before["get_time"] is before[1]
    assert before.to_frame().loc[0, "required"] == ["city"]
    assert list(create_agent(ScriptedModel([]), before).node.tools_by_name) == [
        "get_weather",
        "get_time",
    ]


def test_setting_the_model(shell, monkeypatch):
    monkeypatch.setenv("TOOLKIT_MODEL", "deepseek:from-environment")
    model = shell.value("%model mine --base-url http://127.0.0.1:9/v1 --temperature 0.5")
    assert "mine" in model.name
    card = shell.ipython.display_formatter.format(model)[0]["text/html"]
    assert "sent to <code>http://127.0.0.1:9/v1" in card
    assert shell.value("%model") is create_agent().model is model
    assert shell.value("%model --reset").name == "deepseek:from-environment"


def test_compare_from_a_cell(shell, tmp_path):
    for cell in (WEATHER, CLOCK, READER):
        shell.run(cell)
    shell.run("%%compare cases --into result --orders 1\nget_time: The time.\nget_time -> clock")
    result = shell.variables["result"]
    assert result.summary["accuracy"].to_dict() == {"current": 0.5, "edited": 1.0}
    assert result.tools_of("edited")[1].name == "clock"
    (html,) = shell.shown("text/html")
    assert "fixed 8 cases and broke 0" in html
    path = tmp_path / "my cases.csv"
    path.write_text("query,expected\nweather here,get_weather\n", encoding="utf-8")
    assert shell.value(f'%lab "{path}"').summary["accuracy"].to_dict() == {"current": 1.0}
    assert len(shell.value("%lab result.cases --tools result.tools").trials) == 16


def test_an_index_offers_the_tools_that_fit_the_question(shell, echo):
    pytest.importorskip("snowballstemmer")
    shell.run(WEATHER)
    shell.run(CLOCK)
    shell.variables["index"] = ToolIndex(shell.value("%tools"), k=1, embeddings=None)
    shell.run("%agent --tools index What time is it?")
    assert offered(echo.requests[0]) == ["get_time"]


def test_a_slip_or_an_interrupt_is_a_few_lines(shell):
    with pytest.raises(UsageError, match=r"(?s)line 2 of this cell.*def f\(\).*expected ':'"):
        shell.run("%%tool\ndef f()\n    return 1")
    with pytest.raises(UsageError, match="1 or more"):
        shell.run("%agent --max-steps 0 Hi")
    shell.run(WEATHER)
    shell.variables["stopped"] = ScriptedModel([KeyboardInterrupt()], loop=True)
    shell.variables["cases"] = [("Rain?", "get_weather")]
    for cell in ("%agent --model stopped Hi", "%%compare cases --model stopped\nget_weather: A"):
        with pytest.raises(KeyboardInterrupt):
            shell.run(cell)
        assert shell.captured.stdout.strip() == "KeyboardInterrupt: You stopped it."
