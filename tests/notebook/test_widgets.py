import json
import threading
import time
from typing import Literal

import ipywidgets
import pytest

from tests.models.dialects import DialectServer
from tests.notebook.cells import CLOCK, READER, TWO_CALLS, WEATHER
from tests.notebook.test_views import HOSTILE, Page, long_run
from toolkit import AIMessage, Comparison, ModelError, Run, evaluate, sweep_position, tool
from toolkit.core.as_tools import from_definition
from toolkit.core.messages import Exchange
from toolkit.notebook.views.scores import variant_code
from toolkit.notebook.widgets.form import Form, ToolBrowser
from toolkit.notebook.widgets.lab import Lab
from toolkit.notebook.widgets.stepper import Stepper


def press(button):
    """Click a button that is disabled while it works, and wait for it."""
    button.click()
    wait_for(button)


def wait_for(button):
    deadline = time.monotonic() + 60
    while button.disabled:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def family(widget):
    return [widget, *(w for child in getattr(widget, "children", ()) for w in family(child))]


@pytest.fixture
def result(shell):
    for cell in (WEATHER, CLOCK, READER):
        shell.run(cell)
    return shell.value("%lab cases")


def test_the_form_reads_each_type_and_leaves_empty_fields_out():
    seen = []

    @tool(approval=True)
    def order(
        code: str, sizes: list[int], kind: Literal["a", 2], gift: bool | None, note: str = "-"
    ):
        seen.append((code, sizes, kind, gift, note))
        return HOSTILE

    form = Form(order)
    for name, typed in {"code": "007", "sizes": "[1, 2]", "kind": "2", "gift": "null"}.items():
        form.fields[name].input.value = typed
    press(form.run_button)
    assert seen == [("007", [1, 2], 2, None, "-")]
    assert "<img src=x" in Page(form.result.value).text


def test_the_form_shows_a_problem_beside_its_field_until_it_is_mended():
    @tool
    def total(numbers: list[int], label: str):
        return sum(numbers)

    form = Form(total)
    form.fields["numbers"].input.value = '[1, "x"]'
    press(form.run_button)
    assert "valid integer" in form.fields["numbers"].problem.value
    assert "required" in form.fields["label"].problem.value
    form.fields["numbers"].input.value, form.fields["label"].input.value = "[1, 2]", '""'
    press(form.run_button)
    assert [field.problem.value for field in form.fields.values()] == ["", ""]
    assert Page(form.result.value).text == 'total(numbers=[1, 2], label="")✓ 3'


def test_the_form_obeys_a_rule_that_refuses():
    form = Form(tool(lambda: "ran", name="f", approval=lambda _call: False))
    press(form.run_button)
    assert "✗ refused" in form.result.value


def test_the_browser_shows_the_chosen_tool(result):
    browser = ToolBrowser(result.tools)
    browser.choice.index = 1
    assert "Looks things up." in browser.card.value


def test_the_stepper_shows_each_request_and_reply(shell):
    shell.run(WEATHER)
    shell.run(TWO_CALLS)
    run = shell.value("%agent Paris and Oslo?")
    run.messages[-1].usage, run.messages[-1].seconds = {"input_tokens": 1200}, 2.5
    stepper, pages = Stepper(run), []
    for _ in range(4):
        pages.append(Page(stepper.view.value).text)
        stepper.next.click()
    assert '"description": "Get the current weather for a city."' in pages[0]
    assert '"role": "tool"' not in pages[0]
    assert '"content": "Paris: 22 °C, sunny"' in pages[1]
    assert "Full traceback" in pages[2]
    assert "1,200 tokens in · 2.5 s" in pages[3]
    assert pages[3].count('"role": "tool"') == 2
    assert stepper.next.disabled


def test_the_stepper_shows_a_raw_text_reply_as_it_was_written():
    written = '<tool_call>[{"name": "f"}]</tool_call>'
    reply = AIMessage(exchanges=[Exchange({}, {"text": written, "tokens": [1, 2]}, "Asked again.")])
    page = Page(Stepper(Run({"messages": [reply]})).view.value).text
    assert page.endswith(f'Raw reply{written}{{"tokens": [1, 2]}}')
    assert "extra request Asked again." in page


def test_the_diagram_follows_the_step_through_a_long_run():
    stepper = Stepper(long_run(1000, 1, 10))
    stepper.slider.value = 1500
    assert stepper.view.value.count('tk-now"') == 1
    assert len(stepper.view.value) < 10_000


def test_the_lab_keeps_every_attempt_and_gives_the_best_as_code(result):
    lab = Lab(result)
    first_plot = bytes(lab.plot.value)
    for description in ('The "time".\n\\', "Nothing."):
        lab.editor.inputs["get_time"].value = description
        press(lab.run_button)
    assert lab.result.summary["accuracy"].to_dict() == {"current": 0.5, "try 1": 1, "try 2": 0.5}
    assert "try 1 fixed 8 cases and broke 0" in Page(lab.scores.value).text
    assert bytes(lab.plot.value) != first_plot
    lab.variant.value = "try 1"
    assert lab.editor.inputs["get_time"].value == 'The "time".\n\\'
    press(lab.run_button)
    assert "same as try 1" in lab.status.value
    assert variant_code(lab.result, "try 1") in Page(lab.code.value).text
    variables = {"tools": result.tools}
    exec(variant_code(lab.result, "try 1"), variables)
    assert [t.schema for t in variables["tools"]] == [
        t.schema for t in lab.result.tools_of("try 1")
    ]


def test_the_lab_explains_a_confusion_cell(result):
    lab = Lab(result)
    lab.why.cell.value = ("get_time", "(no tool)")
    wait_for(lab.run_button)
    assert len(lab.why.case.options) == 1 + 8
    text = Page(lab.why.view.value).text
    assert "(no tool)100%" in text
    assert "get_time ✓ expected0%" in text
    assert "Frequencies over 20 repeats" in text


def test_stopping_the_lab_keeps_the_draft_and_the_earlier_result(shell, result):
    lab = Lab(result)
    lab.editor.inputs["get_time"].value = "The time."
    shell.variables["gate"].clear()
    lab.run_button.click()
    lab.stop_button.click()
    shell.variables["gate"].set()
    wait_for(lab.run_button)
    assert "Stopped" in lab.status.value
    assert lab.result is result
    press(lab.run_button)
    assert lab.result.best == "try 1"


def test_the_lab_shows_a_failure_in_place(shell, result):
    lab = Lab(result)
    shell.variables["reader"].replies[:] = [ModelError("The key <b> is wrong.", "key")]
    lab.editor.inputs["get_time"].value = "The time."
    press(lab.run_button)
    assert "The key <b> is wrong." in Page(lab.status.value).text


def test_the_lab_asks_again_after_failed_requests(shell, result):
    lab, reader = Lab(result), shell.variables["reader"]
    (read,) = reader.replies
    failure = ModelError("Overloaded.", "server")
    reader.replies[:] = [
        lambda request: failure if "Oslo" in str(request.messages) else read(request)
    ]
    lab.editor.inputs["get_time"].value = "The time."
    press(lab.run_button)
    assert "2 failed requests" in Page(lab.scores.value).text
    reader.replies[:] = [read]
    press(lab.run_button)
    assert lab.result.summary["errors"].to_dict() == {"current": 0, "try 1": 0}


def test_an_attempt_that_mostly_fails_is_not_the_best(shell, result):
    lab, reader = Lab(result), shell.variables["reader"]
    (read,) = reader.replies
    query = result.cases["query"].iloc[0]

    def refuse_the_edit(request):
        is_refused = "The time." in str(request.tools) and request.messages[-1].content != query
        return ModelError("Refused.", "bad_request") if is_refused else read(request)

    reader.replies[:] = [refuse_the_edit]
    lab.editor.inputs["get_time"].value = "The time."
    press(lab.run_button)
    assert lab.result.summary.loc["try 1", "accuracy"] == 1
    assert "Best so far: current" in Page(lab.code.value).text
    assert "unsure" in Page(lab.scores.value).text


def test_attempts_are_saved_exported_and_there_when_the_lab_opens_again(result, tmp_path):
    lab = Lab(result)
    lab.editor.inputs["get_time"].value = "The time."
    press(lab.run_button)
    result.save(tmp_path / "lab.json")
    result.export(tmp_path / "lab.csv")
    assert Comparison.load(tmp_path / "lab.json").summary.equals(lab.result.summary)
    assert "try 1" in (tmp_path / "lab.csv").read_text(encoding="utf-8")
    assert list(Lab(result).result.variants) == ["current", "try 1"]
    assert list(result.variants) == ["current"]


def test_the_lab_edits_and_copies_a_variant_with_other_tools(result):
    clock = result.named_tools()["get_time"]
    result = result.rerun({"other": [clock, clock.replace(name="spare")]})
    lab = Lab(result)
    assert list(lab.editor.inputs) == ["get_time", "spare"]
    lab.editor.inputs["get_time"].value = "The time."
    press(lab.run_button)
    variables = {"result": result}
    exec(variant_code(lab.result, "try 1"), variables)
    assert [each.description for each in variables["tools"]] == ["The time.", clock.description]


def test_a_double_click_runs_the_tool_once():
    gate, runs = threading.Event(), []
    form = Form(tool(lambda: runs.append(gate.wait(60)), name="f"))
    form.run_button.click()
    form.run_button.click()
    gate.set()
    wait_for(form.run_button)
    assert runs == [True]


def test_the_lab_pages_through_many_tools_without_losing_a_draft(result):
    tools = [result.tools[1].replace(name=f"other_{number}") for number in range(20)]
    lab = Lab(evaluate([*result.tools, *tools], result.cases))
    lab.editor.inputs["get_time"].value = "The time."
    lab.editor.page.index = 2
    assert len(lab.editor.inputs) == 6
    press(lab.run_button)
    assert lab.result.summary.loc["try 1", "accuracy"] == 1


def test_a_loaded_result_or_a_sweep_can_be_read_but_not_edited(result, tmp_path):
    result.save(tmp_path / "result.json")
    assert Lab(Comparison.load(tmp_path / "result.json")).run_button.disabled
    assert Lab(sweep_position(result.tools, result.cases)).run_button.layout.display == "none"


def test_real_tool_definitions_all_get_a_card_and_a_form(public_data):
    for path in sorted((public_data / "mcp-github" / "toolsnaps").glob("*.snap"))[::3]:
        made = from_definition(json.loads(path.read_text(encoding="utf-8")), lambda **_: None)
        assert made.name in Page(made._repr_html_()).text
        assert list(Form(made).fields) == list(made.args)


def test_widgets_are_core_ones_with_nothing_remote_and_a_fixed_repr(shell, result):
    shell.run(TWO_CALLS)
    subjects = [result, result.tools[0], shell.value("%tools"), shell.value("%agent Go")]
    for subject in subjects:
        whole = subject.widget()
        assert repr(whole) == "(An interactive view. Run the cell to use it.)"
        for part in family(whole):
            assert part._view_module == "@jupyter-widgets/controls"
            # Both are blank in some versions of Colab.
            assert not isinstance(part, ipywidgets.Accordion | ipywidgets.Tab)
            assert "://" not in (part.value if isinstance(part, ipywidgets.HTML) else "")


def test_the_stepper_shows_what_a_server_received(shell):
    shell.run(WEATHER)
    with DialectServer("base", [[("get_weather", {"city": "Rome"})], "Sunny."]) as server:
        shell.run(f"%model {server.spec} --base-url {server.url}")
        run = shell.value("%agent 罗马?")
    page = Page(Stepper(run).view.value).text
    sent, _, reply = page.partition("Request, as sent")[2].partition("Raw reply")
    assert json.loads(sent) == server.bodies[0]
    assert "get_weather" in reply
    assert "● live" in page
