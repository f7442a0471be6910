"""Each check is tried on the lesson's blank, on plausible wrong answers and on the solution."""

import runpy

import pytest

from tests.course.lazy import RECORDINGS, honest_answers, lazy_answers
from tests.course.mistakes import MISTAKES, OTHER_WAYS
from tests.course.notebooks import answer_in, examples_of, question, starter
from toolkit import ScriptedModel, load_cases, load_recordings
from toolkit.course import check
from toolkit.course.checks.lesson_07 import TOWN
from toolkit.course.exercises import EXERCISES
from toolkit.models.specs import set_default_model
from toolkit.paths import DATA

NUMBERS = list(EXERCISES)


@pytest.fixture(autouse=True)
def only_recordings(isolated, monkeypatch):
    monkeypatch.setenv("TOOLKIT_REPLAY", "only")
    yield
    set_default_model(None)


def test_there_are_enough_exercises_and_each_has_its_own_answer_and_mistakes():
    assert len(NUMBERS) >= 30
    assert len({task.answer for task in EXERCISES.values()}) == len(NUMBERS)
    assert {mistake[0] for mistake in MISTAKES} == set(NUMBERS)


@pytest.mark.parametrize("number", NUMBERS)
def test_the_lessons_blank_is_not_attempted(number):
    assert check(number, answer_in(starter(number), number)).status == "not attempted"


@pytest.mark.parametrize("number", NUMBERS)
def test_the_solution_is_correct_however_often_it_is_checked(number):
    answer = answer_in(EXERCISES[number].solution, number)
    for _ in range(2):
        feedback = check(number, answer)
        assert feedback.status == "correct", feedback


@pytest.mark.parametrize(("number", "right", "wrong", "said"), MISTAKES)
def test_a_mistake_is_named(number, right, wrong, said):
    solution = EXERCISES[number].solution
    assert right in solution
    feedback = check(number, answer_in(solution.replace(right, wrong), number))
    assert feedback.status == "wrong"
    assert said in feedback.message


@pytest.mark.parametrize("number", NUMBERS)
def test_an_answer_of_the_wrong_kind_is_wrong(number):
    assert check(number, 42).status == "wrong"


@pytest.mark.parametrize(("number", "answer", "said"), lazy_answers())
def test_a_lazy_answer_fails_on_the_real_models_recordings(number, answer, said):
    load_recordings(RECORDINGS)
    feedback = check(number, answer)
    assert feedback.status == "wrong" and said in feedback.message


@pytest.mark.parametrize(("number", "first", "mended"), honest_answers())
def test_doing_what_the_feedback_says_leads_to_a_pass(number, first, mended):
    load_recordings(RECORDINGS)
    assert "Name more of the things" in check(number, first).message
    assert check(number, mended)


@pytest.mark.parametrize("number", NUMBERS)
def test_one_letter_the_question_and_the_lessons_own_code_are_no_answer(number):
    task = EXERCISES[number]
    lazy = ["a", question(number), ["a"], lambda *_, **__: "a", lambda first=1, *_, **__: first]
    for answer in [*lazy, *examples_of(task.lesson)]:
        assert not check(number, answer), answer


@pytest.mark.parametrize(("number", "right", "other"), OTHER_WAYS)
def test_a_right_answer_in_other_words_passes(number, right, other):
    assert right in EXERCISES[number].solution
    assert check(number, answer_in(EXERCISES[number].solution.replace(right, other), number))


def test_an_error_is_shown_with_the_students_line(tmp_path):
    (file := tmp_path / "mine.py").write_text("def f(*_):\n    return {[1]}\n", encoding="utf-8")
    message = check("3.2", runpy.run_path(str(file))["f"]).message
    assert "unhashable" in message and message.endswith("In f, line 2: return {[1]}")


def test_a_description_that_takes_every_case_is_told_so_without_the_queries():
    set_default_model(ScriptedModel([{"name": "luna", "args": {"query": "x"}}], loop=True))
    feedback = check("8.3", "Anything at all, for anybody.")
    assert "18 of 50" in feedback.message
    assert "8 for atlas went to luna" in feedback.message
    assert "biography" not in feedback.message


def test_enough_right_answers_do_not_pass_without_the_decision():
    labels = dict(load_cases(DATA / "course" / "hidden" / "town.csv").to_numpy().tolist())

    def knows_it_all(request):
        query = request.messages[-1].content
        return "No." if "fever" in query else {"name": labels[query]}

    set_default_model(ScriptedModel(knows_it_all))
    feedback = check("7.3", dict.fromkeys(TOWN, "All sorts of other things."))
    assert feedback.status == "wrong" and "decision is 'unsure'" in feedback.message


def test_a_description_that_no_model_can_score_is_not_called_wrong():
    assert check("8.3", "Words that have no recording.").status == "not checked"


def test_another_way_of_behaving_rightly_passes():
    with_a_lock = '''
import threading

def make_withdraw(account):
    lock = threading.Lock()

    def take(amount: float):
        """Withdraw money."""
        with lock:
            account.write(account.read() - amount)

    return take
'''
    assert check("4.1", answer_in(with_a_lock, "4.1"))
