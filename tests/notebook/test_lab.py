import json
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from tests.experiments.fakes import serving
from tests.experiments.test_drafting import inventive
from tests.notebook.cells import CLOCK, READER, WEATHER
from tests.notebook.test_views import HOSTILE, Page
from tests.notebook.test_widgets import press, wait_for
from toolkit import (
    Comparison,
    ModelError,
    ScriptedModel,
    evaluate,
    load_cases,
    sweep_position,
    tool,
)
from toolkit.experiments import ExperimentError
from toolkit.notebook import lab_line, show
from toolkit.notebook.views.attempt import docstring
from toolkit.notebook.widgets import drafts
from toolkit.notebook.widgets.lab import Lab


def attempt(lab, description, name="get_time"):
    lab.editor.inputs[name].value = description
    click(lab, lab.run_button)


def click(lab, button):
    button.click()
    wait_for(lab.run_button)


def status(lab):
    return Page(lab.work.status.value).text


def restart(shell, line="%lab cases"):
    shell.run("%reload_ext toolkit")
    for cell in (WEATHER, CLOCK, READER):
        shell.run(cell)
    return shell.value(line)


def registered(shell):
    return [(each.name, each.description) for each in shell.value("%tools")]


def test_the_lab_keeps_every_attempt(result):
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
    assert "same as try 1" in lab.work.status.value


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
    lab.work.stop_button.click()
    shell.variables["gate"].set()
    wait_for(lab.run_button)
    assert "Stopped" in lab.work.status.value
    assert list(result.variants) == ["current"]
    press(lab.run_button)
    assert lab.result.best == "try 1"


def test_the_lab_shows_a_failure_in_place(shell, result):
    lab = Lab(result)
    shell.variables["reader"].replies[:] = [ModelError("The key <b> is wrong.", "key")]
    lab.editor.inputs["get_time"].value = "The time."
    press(lab.run_button)
    assert "The key <b> is wrong." in Page(lab.work.status.value).text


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
    assert "Best so far: current" in Page(lab.attempt.value).text
    assert "unsure" in Page(lab.scores.value).text


def test_the_lab_edits_a_variant_with_other_tools(result):
    clock = result.named_tools()["get_time"]
    result = result.rerun({"other": [clock, clock.replace(name="spare")]})
    lab = Lab(result)
    assert list(lab.editor.inputs) == ["get_time", "spare"]
    lab.editor.inputs["get_time"].value = "The time."
    press(lab.run_button)
    assert [each.description for each in result.tools_of("try 1")] == [
        "The time.",
        clock.description,
    ]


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
    sweep = Lab(sweep_position(result.tools, result.cases))
    assert sweep.run_button.layout.display == "none" and "A sweep varies" in status(sweep)


def test_attempts_belong_to_the_result_and_come_back_after_a_restart(shell, result, tmp_path):
    lab = Lab(result)
    attempt(lab, "The time.")
    attempt(lab, HOSTILE)
    lab.editor.inputs["get_weather"].value = "Typed, and never run."
    assert list(result.variants) == ["current", "try 1", "try 2"]
    assert len(result.plot().axes[0].get_yticklabels()) == 3
    result.save(tmp_path / "lab.json")
    assert Comparison.load(tmp_path / "lab.json").summary.equals(result.summary)
    again = restart(shell)
    assert again.summary.equals(result.summary) and "try 2" in shell.shown()[0]
    assert again.tools_of("try 1")[1].invoke({"city": "Rome"}) == "12:00"
    (lab := Lab(again)).variant.value = "try 2"
    assert lab.editor.inputs["get_time"].value == HOSTILE
    assert lab.editor.inputs["get_weather"].value == "Typed, and never run."
    click(lab, lab.remove_button)
    assert list(restart(shell).variants) == ["current", "try 1"]


def test_a_draft_outlasts_a_look_at_another_attempt_and_why_has_its_own_list(result):
    attempt(lab := Lab(result), "The time.")
    lab.editor.inputs["get_time"].value = "A draft."
    lab.why.variant.value = "current"
    assert ("get_time", "(no tool)") in dict(lab.why.cell.options).values()
    lab.variant.value = "current"
    assert lab.editor.inputs["get_time"].value == "Looks things up."
    lab.variant.value = "try 1"
    assert lab.editor.inputs["get_time"].value == "A draft."
    attempt(lab, " The time. \n")
    assert "same as try 1" in status(lab)


def test_two_labs_on_the_same_tools_lose_none_of_each_others_attempts(shell, result):
    first, second = Lab(result), Lab(shell.value("%lab cases"))
    attempt(first, "The time.")
    attempt(second, "Another time.")
    assert list(second.result.edits["after"]) == ["The time.", "Another time."]


def test_attempts_that_would_cost_requests_wait_for_run(shell):
    shell.run("from tests.experiments.fakes import TOOLS, cases\nsome = cases(6)")
    with serving() as server:
        shell.variables["model"], line = server.model, "%lab some --tools TOOLS --model model"
        attempt(lab := Lab(shell.value(line)), "Does things.", "weather")
        lab.bench.mend(0, None, progress=False)
        assert list(shell.value(line).variants) == ["current", "try 1"]
        shell.run("some = cases(9)")
        lab = Lab(shell.value(line))
        assert list(lab.result.variants) == ["current"] and "try 1, mended labels" in status(lab)
        click(lab, lab.run_button)
    assert lab.result.summary["n"].to_dict() == {"current": 9, "try 1": 9}
    assert lab.result.cases["expected"][0] is None and not status(lab)


def test_a_file_that_cannot_be_read_or_written_is_named_and_no_work_is_lost(shell, result):
    Path(".toolkit").touch()
    attempt(lab := Lab(result), "The time.")
    assert "will not survive a restart" in status(lab) and result.best == "try 1"
    Path(".toolkit").unlink()
    attempt(lab, "Another time.")
    [file] = Path(".toolkit").iterdir()
    assert list(json.loads(file.read_text("utf-8"))["attempts"]) == ["try 1", "try 2"]
    file.write_text('{"version": 2}', encoding="utf-8")
    with pytest.raises(ExperimentError, match="newer toolkit"):
        shell.run("%lab cases")
    assert file.read_text("utf-8") == '{"version": 2}'


def test_a_lab_file_of_version_1_opens(shell, result):
    target = result.workbench.file.path
    target.parent.mkdir()
    target.write_bytes(Path(__file__).with_name("lab-version-1.json").read_bytes())
    again = shell.value("%lab cases")
    assert again.tools_of("try 1")[1].name == "clock" and again.cases["expected"][0] is None


def test_use_these_registers_an_attempt_with_its_renames_and_the_newest_code(shell, result):
    lab, before = Lab(result), registered(shell)
    lab.editor.names["get_time"].value = "clock "
    attempt(lab, "The time.")
    shell.run(CLOCK.replace("12:00", "13:00"))
    lab.use_button.click()
    assert registered(shell) == [before[0], ("clock", "The time.")]
    assert shell.value("%agent time in Oslo? ").messages[2].content == "13:00"
    assert '# get_time -> clock\n    """The time.\n\n    Args:' in Page(lab.outcome.value).text
    lab.variant.value = "current"
    lab.use_button.click()
    assert registered(shell) == before


def test_use_these_does_not_replace_an_unrelated_tool(shell, result):
    lab = Lab(result)
    lab.editor.names["get_time"].value = "get_weather"
    click(lab, lab.run_button)
    assert "two tools called" in status(lab)
    lab.editor.names["get_time"].value = "clock"
    click(lab, lab.run_button)
    shell.run("%%tool\ndef clock(): ...")
    before = registered(shell)
    lab.use_button.click()
    assert "%tools --drop clock" in lab.outcome.value and registered(shell) == before


@given(st.lists(st.text('ab"\\天 ', min_size=1).map(lambda x: f"x{x}".strip()), min_size=1))
def test_a_pasted_docstring_gives_the_same_tool(lines):
    def source(city: str): ...

    described = {"description": "\n".join(lines), "parameter_descriptions": {"city": 'A "\\n".'}}
    wanted, variables = tool(source).replace(**described), {}
    exec(f"def source(city: str):\n{docstring(wanted)}", variables)
    assert tool(variables["source"]).schema == wanted.schema


def test_suggest_adds_to_what_was_typed_and_replaces_its_last_sentence(shell, result):
    shell.variables["writer"] = ScriptedModel(["clocks", "time, hours", "?"])
    lab = Lab(shell.value("%lab cases --writer writer"))
    lab.editor.inputs["get_time"].value = "Mine."
    for _ in range(2):
        click(lab, lab.suggest_button)
    added = "Mine. Call it for any question or request about: time, hours."
    assert lab.editor.inputs["get_time"].value == added
    click(lab, lab.suggest_button)
    assert "nothing that can be used" in status(lab)
    click(lab, lab.run_button)
    assert lab.result.best == "try 1"


def test_the_check_is_on_cases_that_no_attempt_has_met(shell, result):
    line = "%lab cases --held-out 50%"
    attempt(lab := Lab(shell.value(line)), "The time.")
    tuned = set(lab.result.cases["query"])
    click(lab, lab.check_button)
    assert len(tuned) == 8 and tuned.isdisjoint(lab.result.held_out.cases["query"])
    assert "Held-out cases" in lab.outcome.value and "On 8 held-out cases" in lab.result.notes[-1]
    attempt(lab, "Another time.")
    click(lab, lab.check_button)
    assert list(restart(shell, line).held_out.variants) == ["current", "try 1", "try 2"]
    reshuffled = restart(shell, f"{line} --seed 3")
    assert tuned.isdisjoint(reshuffled.held_out.cases["query"])


def test_with_no_cases_set_aside_the_check_drafts_some(shell, result):
    shell.variables["writer"] = inventive()
    attempt(lab := Lab(shell.value("%lab cases --writer writer")), "The time.")
    click(lab, lab.check_button)
    assert "14 of 14 cases were drafted" in Page(lab.outcome.value).text


def test_a_label_is_mended_in_place_and_stays_so(shell, result):
    lab = Lab(result)
    lab.why.cell.value = ("get_time", "(no tool)")
    wait_for(lab.run_button)
    case, lab.why.expected.value = lab.why.case.value, ""
    click(lab, lab.why.mend_button)
    for each in (result, restart(shell)):
        assert each.cases["expected"][case] is None
        assert each.summary["accuracy"].iloc[0] == 9 / 16 and "mended" in each.notes[-1]


def test_with_no_cases_the_lab_drafts_them_and_finds_them_again(shell, result, monkeypatch):
    made = []
    monkeypatch.setattr(lab_line, "wants_widgets", lambda: True)
    monkeypatch.setattr(show, "display_widget", lambda _: None)
    kind = drafts.Drafts
    monkeypatch.setattr(drafts, "Drafts", lambda *x, **y: made.append(kind(*x, **y)) or made[0])
    Path("drafted_cases.csv").write_text("mine", encoding="utf-8")
    shell.variables["writer"] = inventive()
    assert shell.value("%lab --writer writer --into r") is None
    [offer] = made
    press(offer.draft_button)
    assert len(load_cases("drafted_cases_2.csv")) == 23
    assert Path("drafted_cases.csv").read_text("utf-8") == "mine"
    press(offer.open_button)
    assert shell.variables["r"] is offer.lab.result and len(offer.lab.bench.held_out) == 9
    assert restart(shell, "%lab").cases.equals(offer.lab.result.cases)
