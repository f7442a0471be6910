"""`toolkit grade`: run each submitted notebook, check its answers, and write a table of marks."""

import os
import re
import runpy
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

import nbformat
import pandas as pd
from dotenv import find_dotenv

from toolkit.course.exercises import EXERCISES, Exercise, Feedback
from toolkit.course.kernel import Kernel, LimitPassed, fresh_kernel
from toolkit.course.submissions import MAX_FILE_BYTES, Submission, Who, submissions_in
from toolkit.experiments.files.exporting import write_csv
from toolkit.models.hosted.endpoints import is_credential
from toolkit.util.errors import ToolkitError
from toolkit.util.files import keeping_earlier
from toolkit.util.secrets import redact

# From best to worst. A student who hands in an exercise twice gets the better result.
MARKS = {"correct": 1, "not checked": "?", "wrong": 0, "not attempted": None}
# The only environment variables that a notebook gets, unless keys are passed.
_SETTINGS = re.compile(
    r"""PATH | HOME | USER | LOGNAME | SHELL | TERM | TZ | LANG | LANGUAGE | LC_[A-Z]+
    | TMPDIR | TEMP | TMP | XDG_(CACHE|CONFIG|DATA)_HOME | (DY)?LD_(FALLBACK_)?LIBRARY_PATH
    # Windows
    | SYSTEMROOT | SYSTEMDRIVE | WINDIR | COMSPEC | PATHEXT | OS | USERNAME | USERPROFILE
    | HOMEDRIVE | HOMEPATH | (LOCAL)?APPDATA | PROGRAMDATA | PROGRAMFILES(\(X86\))?
    | NUMBER_OF_PROCESSORS | PROCESSOR_(ARCHITECTURE|IDENTIFIER)
    # Python
    | PYTHON(PATH|HOME|UTF8|IOENCODING|USERBASE|NOUSERSITE|HASHSEED|DONTWRITEBYTECODE)
    | VIRTUAL_ENV | CONDA_PREFIX | MPLCONFIGDIR | (OMP|MKL|OPENBLAS)_NUM_THREADS
    # The model, and the way to it
    | TOOLKIT_(MODEL|CACHE|REPLAY|WIDGETS|LANGUAGE)
    | TIKTOKEN_CACHE_DIR | HF_(HOME|ASSETS_CACHE)
    | HF_HUB_(CACHE|OFFLINE|DISABLE_XET|DOWNLOAD_TIMEOUT|ETAG_TIMEOUT)
    | NO_PROXY | SSL_CERT_(FILE|DIR) | (REQUESTS|CURL)_CA_BUNDLE""",
    re.VERBOSE | re.IGNORECASE,
)
_ADDRESSES = re.compile(
    r"(TOOLKIT|OPENAI)_BASE_URL|OPENAI_API_BASE|HF_ENDPOINT|(HTTPS?|ALL)_PROXY", re.IGNORECASE
)


@dataclass(frozen=True)
class Conditions:
    """What is the same for every notebook. `limits` are the seconds for code and for the model."""

    limits: tuple[float, float]
    exercise_files: Sequence[Path]
    pass_keys: bool


@dataclass
class Student:
    feedback: dict[str, Feedback] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def repeats(self, feedback: Sequence[Feedback]) -> bool:
        """Whether an exercise was also tried before, which may mean that two people share a row."""
        return any(
            "not attempted" not in (found.status, self.feedback[found.number].status)
            for found in feedback
            if found.number in self.feedback
        )

    def add(self, found: Feedback) -> None:
        both = found, self.feedback.get(found.number, found)
        self.feedback[found.number] = min(both, key=lambda one: list(MARKS).index(one.status))


def grade(
    folder: Path,
    output: Path = Path("grades.csv"),
    *,
    time_limit: float = 120,
    model_limit: float = 1200,
    exercises: Sequence[Path] = (),
    pass_keys: bool = False,
) -> pd.DataFrame:
    """Mark every notebook in a folder. This runs the students' code, with your rights.

    Args:
        folder: Holds a notebook named after each student, or a folder of notebooks for each.
            It may be a download from Canvas or Moodle, zipped or not.
        output: The table of marks. The reasons go beside it, in `<name>-feedback.csv`.
            An earlier file of either name is kept, as `<name>-earlier-1.csv`.
        time_limit: Seconds for a notebook, and again for each check, not counting the model.
        model_limit: Seconds for which each of those may wait for the model.
        exercises: Python files that add exercises.
        pass_keys: Whether notebooks get your whole environment and `.env` file, keys included.
    """
    if not (time_limit > 0 and model_limit > 0):
        raise ToolkitError("A time limit must be a number of seconds above 0.")
    files = [_load_exercises(file) for file in exercises]
    conditions = Conditions((time_limit, model_limit), files, pass_keys)
    _check_writable(output := output.expanduser())
    _check_writable(_reasons_file(output))
    students: dict[Who, Student] = {}
    try:
        with submissions_in(folder.expanduser()) as submissions:
            for position, submission in enumerate(submissions, 1):
                line = _grade_one(submission, students, conditions)
                print(f"[{position}/{len(submissions)}] {line}", flush=True)
    except KeyboardInterrupt:
        # Under another name, so that an earlier, whole table is not replaced by a part.
        _write(students, output.with_name(f"{output.stem}-unfinished.csv"))
        raise
    return _write(students, output)


def _grade_one(submission: Submission, students: dict[Who, Student], conditions: Conditions) -> str:
    who, title, notebook, beside = submission
    feedback, problems = _mark(notebook, beside, conditions) if notebook else ([], ["no notebook"])
    problems = [redact(problem) for problem in problems]
    student = students.setdefault(who, Student())
    if student.repeats(feedback):
        problems.insert(
            0, f"repeats exercises of the student {who.name!r}; the better answer counts"
        )
    student.problems += [f"{Path(title).name}: {problem}" for problem in problems]
    for found in feedback:
        student.add(found)
    line = f"{title}: {sum(map(bool, feedback))} of {len(feedback)} correct"
    # A student's error text could hold codes that redraw the instructor's terminal.
    return "".join(filter(str.isprintable, "; ".join([line, *problems[:1]])))


def _write(students: Mapping[Who, Student], output: Path) -> pd.DataFrame:
    marks, reasons = _marks(students), _reasons_file(output)
    for table, path in ((marks, output), (_reasons(students), reasons)):
        with keeping_earlier(path):  # It may have been corrected by hand.
            write_csv(table, path)
    print(f"Wrote the marks to {output} and the reasons to {reasons}")
    return marks


def _reasons_file(output: Path) -> Path:
    return output.with_name(f"{output.stem}-feedback.csv")


def _load_exercises(file: Path) -> Path:
    try:
        runpy.run_path(str(file))
    except Exception as error:
        raise ToolkitError(f"The exercises in {file} did not load: {error}") from error
    return file.resolve()


def _check_writable(output: Path) -> None:
    """Find out now, not after an hour of grading, that Excel has the file open."""
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("ab") if output.exists() else tempfile.TemporaryFile(dir=output.parent):
            pass
    except OSError as error:
        raise ToolkitError(f"The marks cannot be written to {output}: {error.strerror}.") from error


def _environment(work: Path, pass_keys: bool) -> dict[str, str]:
    """Give a notebook's environment variables, and write the `.env` file that it will find."""
    # A search for .env goes up through the folders, and stops at this one even if it is empty.
    own = find_dotenv(usecwd=True) if pass_keys else ""
    (work / ".env").write_bytes(Path(own).read_bytes() if own else b"")
    variables = os.environ if pass_keys else _without_secrets(os.environ)
    # The instructor's IPython start-up scripts might set keys too.
    return {**variables, "IPYTHONDIR": str(work / ".ipython")}


def _without_secrets(variables: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in variables.items() if _SETTINGS.fullmatch(name)}
    for name in filter(_ADDRESSES.fullmatch, variables):
        address, _, query = re.sub(r"^(\w+://)?[^?]*@", r"\1", variables[name]).partition("?")
        fields = [field for field in parse_qsl(query) if not is_credential(*field)]
        # With "?" in a password there is no telling where it ends, so that address stays out.
        if "@" not in query:
            kept[name] = f"{address}?{urlencode(fields)}".removesuffix("?")
    return {**kept, "PYTHON_DOTENV_DISABLED": "1"}


def _code_cells(notebook: Path) -> list[str]:
    if notebook.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"it is over {MAX_FILE_BYTES // 2**20} MB")
    content = nbformat.reads(notebook.read_bytes(), as_version=4)
    return [
        str(cell.source)
        for cell in content.cells
        if cell.cell_type == "code" and "skip-execution" not in cell.metadata.get("tags", ())
    ]


def _mark(
    notebook: Path, beside: Mapping[str, Path], conditions: Conditions
) -> tuple[list[Feedback], list[str]]:
    try:
        cells = _code_cells(notebook)
    except Exception as error:  # nbformat raises many kinds for a damaged file.
        return [], [f"could not be read as a notebook ({repr(error)[:200]})"]
    words = set(re.findall(r"\w+", "\n".join(cells)))
    tasks = [task for task in EXERCISES.values() if task.answer in words]
    if not tasks:
        return [], ["holds no known exercise"]
    with tempfile.TemporaryDirectory(prefix="toolkit-grade-", ignore_cleanup_errors=True) as name:
        reports = Path(name)
        work = reports / "work"
        work.mkdir()
        environment = _environment(work, conditions.pass_keys)
        with fresh_kernel(work, reports, environment, conditions.exercise_files) as kernel:
            # Only now, so that a student's toolkit.py or json.py cannot stand in for the real one.
            ours = {file.name: file for file in conditions.exercise_files}
            for own_name, file in {**beside, **ours}.items():
                shutil.copyfile(file, work / own_name)
            problems = _run_cells(kernel, cells, conditions.limits)
            return [_check(kernel, task, conditions.limits) for task in tasks], problems


def _run_cells(kernel: Kernel, cells: Sequence[str], limits: tuple[float, float]) -> list[str]:
    problems = []
    kernel.allow(*limits)
    for position, cell in enumerate(cells, 1):
        try:
            if error := kernel.run(cell):
                problems.append(f"code cell {position} raised {error}")
        except LimitPassed as reason:
            return [*problems[:3], f"stopped at code cell {position}, since {reason}"]
    return problems[:3]


def _check(kernel: Kernel, task: Exercise, limits: tuple[float, float]) -> Feedback:
    kernel.allow(*limits)
    return kernel.mark(task.number)


def _marks(students: Mapping[Who, Student]) -> pd.DataFrame:
    """A row a student, with a column for each exercise of each lesson that anyone handed in."""
    lessons = {EXERCISES[number].lesson for one in students.values() for number in one.feedback}
    numbers = [number for number, task in EXERCISES.items() if task.lesson in lessons]
    rows = []
    for who, student in students.items():
        marks = {number: MARKS[found.status] for number, found in student.feedback.items()}
        total = sum(map(bool, student.feedback.values()))
        problems = "; ".join(student.problems)
        rows.append([*who, *map(marks.get, numbers), total, len(numbers), problems])
    titles = [f"{number} {EXERCISES[number].answer}" for number in numbers]
    columns = ["student", "id", *titles, "total", "maximum", "problems"]
    return pd.DataFrame(rows, columns=columns, dtype=object)


def _reasons(students: Mapping[Who, Student]) -> pd.DataFrame:
    rows = [
        (*who, found.number, found.status, found.message)
        for who, student in students.items()
        for found in student.feedback.values()
    ]
    return pd.DataFrame(rows, columns=["student", "id", "exercise", "status", "message"])
