import json
import time
from typing import Literal

import ipywidgets

from tests.models.dialects import DialectServer
from tests.notebook.cells import CLOCK, TWO_CALLS, WEATHER
from tests.notebook.test_views import HOSTILE, Page, long_run
from toolkit import AIMessage, Run, tool
from toolkit.core.as_tools import from_definition
from toolkit.core.messages import Exchange
from toolkit.notebook.widgets.form import Form, ToolBrowser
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


def test_a_double_click_runs_the_tool_once():
    runs = []
    form = Form(tool(lambda: runs.append(True), name="f"))
    form.run_button.click()
    form.run_button.click()
    assert runs == [True]


def test_an_old_card_runs_the_new_code_and_says_so(shell):
    shell.run(CLOCK)
    form = Form(shell.variables["get_time"])
    shell.run(CLOCK.replace("12:00", "13:00"))
    form.fields["city"].lines_button.click()
    form.fields["city"].input.value = "Two\nlines"
    press(form.run_button)
    assert '(city="Two\\nlines")✓ 13:00ⓘ This tool was redefined' in Page(form.result.value).text


def test_the_stepper_shows_a_prompt_with_its_line_breaks():
    reply = AIMessage(exchanges=[Exchange({"prompt": 'a\n"b"', "max_tokens": 5}, {"text": "c"})])
    assert '<pre>a\n"b"</pre>' in Stepper(Run({"messages": [reply]})).view.value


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
