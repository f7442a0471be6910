"""An exercise is a variable that the student fills in, and a function that tries it out.

A check uses the answer as a model or an agent would, and never reads its source. So any answer
that behaves rightly passes, however it is written.
"""

import dis
import html
import inspect
import re
import tomllib
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from toolkit.paths import DATA
from toolkit.util.errors import ModelError, ToolkitError
from toolkit.util.language import sentences_joined, tr, translatable
from toolkit.util.secrets import redact

Check = Callable[[Any], str | None]
Status = Literal["correct", "wrong", "not attempted", "not checked"]

HIDDEN = DATA / "course" / "hidden"
SOLUTIONS = HIDDEN / "solutions.toml"
_MARKS = {
    translatable("correct"): ("✓", "#009e73"),
    translatable("wrong"): ("✗", "#d55e00"),
    translatable("not attempted"): ("○", "#888888"),
    translatable("not checked"): ("○", "#888888"),
}


@dataclass(frozen=True)
class Exercise:
    """`number` is "lesson.exercise", and `answer` names the variable that the grader reads."""

    number: str
    answer: str
    check: Check
    hint: str
    own_solution: str | None

    @property
    def solution(self) -> str:
        """The course's own solutions are in a file, which a handout lacks."""
        if self.own_solution is not None or not SOLUTIONS.is_file():
            return self.own_solution or ""
        solutions = tomllib.loads(SOLUTIONS.read_text(encoding="utf-8"))
        return str(solutions.get(self.number, "")).strip()

    @property
    def lesson(self) -> str:
        return self.number.partition(".")[0]


@dataclass(frozen=True, repr=False)
class Feedback:
    """What a check found. It is true only for a correct answer."""

    number: str
    status: Status
    message: str = ""

    def __bool__(self) -> bool:
        return self.status == "correct"

    @property
    def _title(self) -> str:
        return tr("Exercise {number}: {status}.", number=self.number, status=tr(self.status))

    def __repr__(self) -> str:
        return sentences_joined([self._title, self.message])

    def _repr_html_(self) -> str:
        sign, colour = _MARKS[self.status]
        # The classes keep MathJax away from a "$" in the student's own text.
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="white-space:pre-wrap;'
            f'border-left:4px solid {colour};padding:4px 10px">'
            f"<b>{sign} {html.escape(self._title)}</b> "
            f"<code style='font:inherit;background:none'>{html.escape(self.message)}</code></div>"
        )


class WrongAnswer(Exception):
    """Ends a check, with the reason for the student."""


class NotHere(Exception):
    """Ends a check that needs the hidden cases, in a copy that has none."""


EXERCISES: dict[str, Exercise] = {}


def exercise(
    number: str, *, answer: str, hint: str, solution: str | None = None
) -> Callable[[Check], Check]:
    """Add an exercise. The decorated function gets the student's answer and calls `require`.

    Text that it returns is shown with a correct answer.

    Args:
        number: Such as "20.1". The part before the dot is the lesson.
        answer: The name of the variable, function or tool that the student defines.
        hint: A nudge that does not give the answer away.
        solution: Code that defines a correct answer, if students may see one.
    """
    if not answer.isidentifier():
        raise ToolkitError(f"Exercise {number}: answer={answer!r} must be a variable's name.")

    def register(function: Check) -> Check:
        EXERCISES[str(number)] = Exercise(
            str(number), answer, function, hint, solution and inspect.cleandoc(solution)
        )
        return function

    return register


def require(condition: object, message: str) -> None:
    """In a check, mark the answer wrong with this message unless the condition holds."""
    if not condition:
        raise WrongAnswer(message)


def hidden_file(name: str) -> Path:
    if not (HIDDEN / name).is_file():
        raise NotHere
    return HIDDEN / name


def described_error(error: BaseException) -> str:
    """Give an error with the last line of the student's own code that it passed through."""
    ours = Path(__file__).parents[1], Path(inspect.__file__).parent
    own = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not any(map(Path(frame.filename).is_relative_to, ours))
        and not re.search("-packages|<frozen", frame.filename)
    ]
    said = f"{type(error).__name__}: {error}"
    if not own:
        return said
    where = tr("In {name}, line {number}", name=own[-1].name, number=own[-1].lineno)
    return f"{said}\n{where}" + f": {own[-1].line}" * bool(own[-1].line)


def check(number: str, answer: Any) -> Feedback:
    """Try out an answer, and say whether it is correct, wrong or not attempted."""
    return mark_answer(_find(number), answer)


def hint(number: str) -> None:
    """Print a nudge towards the answer."""
    print(tr(_find(number).hint))


def solution(number: str) -> None:
    """Print one correct answer, as code to paste into a cell."""
    print(_find(number).solution or tr("This copy of the course has no solution to that exercise."))


def mark_answer(task: Exercise, answer: Any) -> Feedback:
    if _is_blank(answer):
        advice = tr(
            'Replace the ... in {answer}. Stuck? Run hint("{number}").',
            answer=task.answer,
            number=task.number,
        )
        return Feedback(task.number, "not attempted", advice)
    try:
        return Feedback(task.number, "correct", task.check(answer) or "")
    except WrongAnswer as reason:
        return Feedback(task.number, "wrong", redact(str(reason)))
    except NotHere:
        message = tr("The form is right. This copy has no hidden cases; your instructor scores it.")
        return Feedback(task.number, "not checked", message)
    except ModelError as error:
        # As in an experiment, a failed request is not a wrong answer.
        return Feedback(
            task.number, "not checked", tr("The model did not answer: {error}", error=error)
        )
    except (Exception, SystemExit) as error:
        message = tr(
            "Trying out {answer} raised {error}", answer=task.answer, error=described_error(error)
        )
        return Feedback(task.number, "wrong", redact(message))


def _find(number: str) -> Exercise:
    if str(number) not in EXERCISES:
        raise ToolkitError(f"There is no exercise {number!r}. Use one of: {', '.join(EXERCISES)}.")
    return EXERCISES[str(number)]


def _is_blank(answer: Any) -> bool:
    """Whether the answer is still `...`, a function or tool whose body is, or holds only those."""
    if isinstance(answer, dict | list):
        parts = answer.values() if isinstance(answer, dict) else answer
        return bool(answer) and all(map(_is_blank, parts))
    function = getattr(answer, "func", answer)
    if inspect.isfunction(function):
        return _steps(function) == _steps(lambda: None)
    return answer is ... or answer is None


def _steps(function: Callable[..., Any]) -> list[tuple[str, Any]]:
    steps = dis.get_instructions(function)
    return [(step.opname, step.argval) for step in steps if step.opname != "NOP"]
