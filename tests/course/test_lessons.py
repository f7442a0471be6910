"""The saved lessons, and the command that saves them. `pytest --nbval notebooks` runs them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from tests.course.claims import CLAIMS
from tests.course.notebooks import checked_numbers, code_cells, write_notebook
from tests.models.recorded import find, keep
from toolkit.course.editions import in_step, is_current
from toolkit.course.exercises import EXERCISES
from toolkit.course.lab import lessons
from toolkit.course.recording import main, record_lesson, recorded
from toolkit.models import recordings
from toolkit.paths import DATA, NOTEBOOKS

EVERY = [*lessons(), *lessons("zh")]
each_lesson = pytest.mark.parametrize("lesson", EVERY, ids=lambda x: f"{x.parent.name}-{x.stem}")


@each_lesson
def test_a_lesson_checks_its_own_exercises_and_names_no_other(lesson):
    own = [task for task in EXERCISES.values() if task.lesson == str(int(lesson.name[:2]))]
    assert checked_numbers(lesson) == [task.number for task in own] != []
    words = set(re.findall(r"\w+", "\n".join(cell.source for cell in code_cells(lesson))))
    assert [task for task in EXERCISES.values() if task.answer in words] == own


@each_lesson
def test_a_saved_lesson_is_executed_and_holds_nothing_of_a_machine(lesson):
    cells = code_cells(lesson)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    for output in (output for cell in cells for output in cell.outputs):
        assert output.output_type != "error" and output.get("name") != "stderr"
    text = lesson.read_text(encoding="utf-8")
    assert not re.search(r"jupyter\.widget|iopub|site-packages|/tmp/|/home/|ipykernel_\d", text)


@each_lesson
def test_a_lessons_links_lead_to_lessons(lesson):
    for name in re.findall(r"\]\(([^)]+\.ipynb)\)", lesson.read_text(encoding="utf-8")):
        assert (lesson.parent / name).is_file()


@pytest.mark.parametrize("lesson", lessons(), ids=lambda path: path.stem)
def test_the_chinese_lesson_has_the_same_code_and_prose_that_is_up_to_date(lesson):
    english, chinese = (nbformat.read(x, 4).cells for x in (lesson, NOTEBOOKS / "zh" / lesson.name))
    assert [cell.id for cell in chinese] == [cell.id for cell in english]
    for source, cell in zip(english, chinese, strict=True):
        if cell.cell_type == "code":
            assert cell.source == source.source
            continue
        assert is_current(source, cell) and re.search("[一-龥]", cell.source), source.source
        numbers = (set(re.findall(r"\d+(?:[.,]\d+)*", each.source)) for each in (source, cell))
        assert not next(numbers) - next(numbers), source.source


@pytest.mark.parametrize("lesson", lessons(), ids=lambda path: path.stem)
def test_what_the_prose_says_of_a_result_is_in_the_output_above_it(lesson):
    pairs, output = [], ""
    for cell in nbformat.read(lesson, 4).cells:
        if cell.cell_type == "markdown":
            pairs, output = [*pairs, (cell.source, output)], ""
        for each in cell.get("outputs", ()):
            output += each.get("text") or each.data["text/plain"] + "\n" * (len(cell.outputs) > 1)
    claims = CLAIMS[int(lesson.name[:2])]
    for words, pattern in claims:
        [output] = [output for prose, output in pairs if words in prose]
        assert re.search(pattern, output), (words, output)
    for prose, output in pairs:
        if re.search("(?i)replayed|95% interval", output):
            assert any(words in prose for words, _ in claims), prose


def test_a_translation_goes_stale_when_the_english_changes_until_it_is_edited():
    english = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell("One.")])
    chinese = in_step(english, None)
    for text, is_fresh in [("一。", True), ("Two.", False), ("二。", True)]:
        (english if text.isascii() else chinese).cells[0].source = text
        chinese = in_step(english, chinese)
        assert is_current(english.cells[0], chinese.cells[0]) == is_fresh
    assert chinese.cells[0].source == "二。"


def test_hardly_any_output_is_ignored_and_no_hidden_case_is_shown():
    text = "".join(lesson.read_text(encoding="utf-8") for lesson in EVERY)
    assert text.count("NBVAL_") <= 2
    for file in (DATA / "course" / "hidden").glob("*.csv"):
        for row in file.read_text(encoding="utf-8").splitlines()[1:]:
            assert row.rpartition(",")[0] not in text


def test_nbval_fails_on_a_changed_answer_and_on_a_request_with_no_recording(tmp_path):
    notebook = nbformat.read(NOTEBOOKS / "01_quick_start.ipynb", 4)
    load, define, ask = [cell for cell in notebook.cells if cell.cell_type == "code"][:3]
    changed, unrecorded = (nbformat.from_dict({**ask, "id": name}) for name in ("a", "b"))
    shown = changed.outputs[0].data
    shown["text/plain"] = shown["text/plain"].replace("sunny", "foggy")
    unrecorded.source = unrecorded.source.replace("Rome", "Lima")
    notebook.cells = [load, define, ask, changed, unrecorded]
    nbformat.write(notebook, tmp_path / "lesson.ipynb")
    shutil.copy(NOTEBOOKS / "conftest.py", tmp_path)
    command = [sys.executable, "-m", "pytest", "--nbval", "-q", "-p", "no:cacheprovider"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8").stdout
    assert "2 failed, 3 passed" in report
    assert "Cell outputs differ" in report and "no recording" in report


def test_only_the_recordings_that_were_used_are_kept(tmp_path):
    target = tmp_path / "lesson.jsonl"
    used, _ = (keep("model", {"question": number}, "reply") for number in (1, 2))
    with recorded(target):
        find("model", {"question": 1})
    assert target.read_bytes() == recordings.encode(used)
    with pytest.raises(ZeroDivisionError), recorded(target):
        raise ZeroDivisionError
    assert target.read_bytes() == recordings.encode(used)
    with recorded(target):
        pass
    assert not target.exists()


def test_a_lesson_is_saved_from_a_replay_of_what_it_recorded(tmp_path):
    asks = (
        f"import sys; sys.path.append({str(Path(__file__).parents[2])!r})\n"
        "from tests.models.recorded import find, keep\n"
        "print('replayed' if find('model', {}) else keep('model', {}, 'reply') and 'live')"
    )
    lesson = write_notebook(tmp_path / "99_new.ipynb", asks)
    record_lesson(lesson, tmp_path)
    assert code_cells(lesson)[0].outputs[0].text == "replayed\n"
    assert (tmp_path / "99_new.jsonl").read_bytes().count(b"\n") == 1


def test_an_unknown_lesson_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["77"])
    assert "starts with '77'" in capsys.readouterr().err
