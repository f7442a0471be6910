"""Drives JupyterLab in Chromium, as a student would."""

import shutil

import nbformat
import pytest

from tests.notebook.cells import CLOCK, READER, TWO_CALLS, WEATHER

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api").expect

LOAD = "%load_ext toolkit"
SQLITE = """%%tool
import sqlite3
connection = sqlite3.connect(":memory:")
def version():
    return connection.execute("select 'from sqlite'").fetchone()[0]
"""
ASKING = "from toolkit.builtin import ask_human\nask_human"
ENDLESS = """%%tool
def endless():
    open("started", "w").close()
    while True:
        pass
"""
HOSTILE = r"$x^2$ and \(y\) <img src=x onerror=window.hacked=1>"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    from tests.notebook.jupyterlab import CHROMIUM, jupyterlab

    if CHROMIUM is None:
        pytest.skip("no chromium on PATH")
    folder = tmp_path_factory.mktemp("jupyterlab")
    with jupyterlab(folder, TOOLKIT_CACHE=str(folder / "cache"), TOOLKIT_WIDGETS="on") as server:
        yield server


def press(output, name):
    output.get_by_role("button", name=name).click()


def test_fill_the_form(lab):
    with lab.open("form", [LOAD, WEATHER, SQLITE, ASKING, ENDLESS]) as notebook:
        notebook.run_all()
        weather = notebook.output(1)
        weather.get_by_placeholder("string").fill("Rome")
        weather.get_by_placeholder("integer").fill("many")
        press(weather, "Try it")
        expect(weather.locator(".tk-problem:visible")).to_contain_text("valid integer")
        weather.get_by_placeholder("integer").fill("2")
        notebook.page.keyboard.press("Enter")
        expect(weather).to_contain_text("Rome: 27 °C")
        expect(weather.locator(".tk-problem:visible")).to_have_count(0)

        press(notebook.output(2), "Try it")
        expect(notebook.output(2)).to_contain_text("✓ from sqlite")

        notebook.output(3).locator("input").fill("Anyone?")
        press(notebook.output(3), "Try it")
        expect(notebook.output(3)).to_contain_text("nobody is there")

        press(notebook.output(4), "Try it")
        while not (lab.folder / "started").exists():
            notebook.page.wait_for_timeout(50)
        notebook.command("notebook:interrupt-kernel")
        expect(notebook.output(4)).to_contain_text("KeyboardInterrupt")


def test_approve_a_call_and_step_through_the_trace(lab):
    with lab.open("trace", [LOAD, WEATHER, TWO_CALLS, "%agent --step Paris and Oslo?"]) as notebook:
        notebook.start()
        trace = notebook.output(3)
        for city, answer in [("Paris", "y"), ("Oslo", '{"city": "Rome"}')]:
            expect(trace.locator(".jp-Stdin-prompt").last).to_contain_text(city)
            expect(trace).to_contain_text("waiting for the result")
            trace.locator(".jp-Stdin-input").last.fill(answer)
            notebook.page.keyboard.press("Enter")
        press(trace, "Step through the run")
        stepper = trace.locator(".tk-stepper")
        expect(stepper).to_contain_text('"description": "Get the current weather for a city."')
        for step in (2, 3):
            press(stepper, "Next")
            expect(stepper).to_contain_text(f"Step {step} of 4")
        expect(stepper.locator(".tk-now")).to_contain_text("Rome: 27")


def test_edit_stop_and_rerun_in_the_lab(lab):
    cells = [LOAD, WEATHER, CLOCK, READER, "%lab cases", "gate.clear()"]
    with lab.open("lab", cells) as notebook:
        notebook.run_all()
        panel = notebook.output(4).locator(".tk-lab")
        panel.locator("textarea").nth(1).fill("Get the time in a city.")
        press(panel, "Run")
        press(panel, "Stop")
        expect(panel).to_contain_text("Stopp")
        notebook.execute("gate.set()")
        expect(panel).to_contain_text("Stopped")
        press(panel, "Run")
        expect(panel).to_contain_text("try 1 fixed 8 cases and broke 0")
        expect(panel.locator(".tk-attempt ins").first).to_contain_text("Get the time")
        panel.locator(".tk-why select").nth(2).select_option(label="✓ time in Oslo?")
        expect(panel.locator(".tk-why")).to_contain_text("get_time ✓ expected0% 100%chosen")
        assert panel.locator("img").evaluate("image => image.naturalWidth") > 300


def test_attempts_survive_a_restart_and_can_become_the_registered_tools(lab):
    cells = [LOAD, WEATHER, CLOCK, READER, "%lab cases --held-out 0.5 --seed 1"]
    with lab.open("restart", cells) as notebook:
        shutil.rmtree(lab.folder / ".toolkit", ignore_errors=True)
        notebook.run_all()
        panel = notebook.output(4).locator(".tk-lab")
        panel.locator("input[type=text]").nth(1).fill("clock")
        panel.locator("textarea").nth(1).fill("Get the time in a city.")
        press(panel, "Run")
        expect(panel).to_contain_text("try 1 fixed 4 cases and broke 0")
        press(panel, "Check on held-out cases")
        expect(panel.locator(".tk-attempt")).to_contain_text("Held-out cases")

        notebook.restart()
        expect(panel).to_be_hidden()
        assert "Run the cell again" in notebook.advice(4)
        notebook.run_all()
        expect(panel.locator("textarea").nth(1)).to_have_value("Get the time in a city.")
        expect(notebook.output(4)).to_contain_text("On 8 held-out cases")
        press(panel, "Use these")
        expect(panel.locator(".tk-copy")).to_contain_text('"""Get the time in a city.')
        asked = notebook.execute("run = %agent time in Oslo?\nprint(run.messages[1].offered)")
        assert asked == "['get_weather', 'clock']\n"


def test_a_saved_notebook_reads_whole_trusted_or_not_and_text_stays_text(lab):
    control = "from IPython.display import HTML\nHTML('$z$')"
    cells = [LOAD, WEATHER, TWO_CALLS, f"%agent {HOSTILE}", control]
    with lab.open("saved", cells) as notebook:
        notebook.run_all()
        expect(notebook.output(3).get_by_role("button")).to_be_visible()
        notebook.save()
    changed = nbformat.read(lab.folder / "saved.ipynb", 4)
    changed.cells[0].source += "\n"
    nbformat.write(changed, lab.folder / "untrusted.ipynb")
    for name, sheets in [("saved", 1), ("untrusted", 0)]:
        with lab.open(name, width=420, theme="dark") as notebook:
            trace = notebook.output(3)
            expect(trace.locator("style")).to_have_count(2 * sheets)
            expect(notebook.output(4).locator("mjx-container")).to_have_count(1)
            for expected in (HOSTILE, "Paris: 22 °C", "I could not get Oslo."):
                expect(trace).to_contain_text(expected, use_inner_text=True)
            if sheets:
                assert "Run the cell again" in notebook.advice(3)
            assert trace.locator("mjx-container, img").count() == 0
            assert trace.locator(".tk").evaluate("view => view.scrollWidth <= view.clientWidth")
