"""These start real kernels, so each test puts several faults into one class's submissions."""

import contextlib
import csv
import json
import os
import shutil
import textwrap
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from tests.course.notebooks import write_notebook
from toolkit import ToolkitError
from toolkit.course import kernel
from toolkit.course.exercises import EXERCISES, Feedback
from toolkit.course.grading import grade
from toolkit.paths import NOTEBOOKS

RIGHT = EXERCISES["3.3"].solution
ALSO_RIGHT = EXERCISES["3.1"].solution
COLUMN = "3.3 unanswered_ids"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "submissions"


def read(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def marks(folder, **options):
    grade(folder, **options)
    return {row["student"]: row for row in read("grades.csv")}


def test_a_cell_that_is_tagged_to_be_skipped_does_not_run(folder):
    path = write_notebook(folder / "a.ipynb", RIGHT, "del unanswered_ids")
    notebook = json.loads(path.read_text("utf-8"))
    notebook["cells"][-1]["metadata"]["tags"] = ["skip-execution"]
    path.write_text(json.dumps(notebook), "utf-8")
    assert marks(folder)["a"][COLUMN] == "1"


def test_marks_come_from_the_checks_and_not_from_the_notebook(folder):
    write_notebook(folder / "学生 1" / "a.ipynb", "1 / 0", "def broken(:", "input()", RIGHT)
    write_notebook(
        folder / "学生 1" / "b.ipynb", "from mine import answer_call", "unanswered_ids = 1"
    )
    (folder / "学生 1" / "mine.py").write_text(ALSO_RIGHT, encoding="utf-8")
    (folder / "学生 1" / "toolkit.py").write_text("raise SystemExit", encoding="utf-8")
    write_notebook(folder / "学生 1" / ".ipynb_checkpoints" / "a.ipynb", "while True: run_loop = 1")
    boasts = """
        import toolkit.course
        toolkit.course.exercise("3.3", answer="unanswered_ids", hint="", solution="")(print)
        def check(*arguments): print("Exercise 3.3: correct.")
        def unanswered_ids(messages): return []
        def run_loop(model, tools, question, max_steps): ...
        check("3.3", unanswered_ids)
    """
    write_notebook(folder / "=boaster.IPYNB", textwrap.dedent(boasts))
    (folder / "damaged.ipynb").write_text('{"cells": [', encoding="utf-8")
    write_notebook(folder / "unrelated.ipynb", "x = 1")
    rows = marks(folder)
    assert [list(row.values())[:-1] for row in rows.values()] == [
        ["'=boaster", "", "", "", "0", "0", "3"],
        ["damaged", "", "", "", "", "0", "3"],
        ["unrelated", "", "", "", "", "0", "3"],
        ["学生 1", "", "1", "", "1", "2", "3"],
    ]
    assert "could not be read" in rows["damaged"]["problems"]
    assert "code cell 1 raised ZeroDivisionError" in rows["学生 1"]["problems"]
    assert "b.ipynb: repeats exercises" in rows["学生 1"]["problems"]
    reasons = [(row["exercise"], row["status"]) for row in read("grades-feedback.csv")]
    assert reasons[:2] == [("3.2", "not attempted"), ("3.3", "wrong")]


def test_a_hang_or_a_crash_costs_only_its_own_marks(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(kernel, "_INTERRUPT_SECONDS", 3)
    child = tmp_path / "child"
    starts_child = f"""
        import pathlib, subprocess, sys
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        pathlib.Path({str(child)!r}).write_text(str(child.pid))
        import signal
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        while True: pass
    """
    hangs_in_check = "def run_loop(*arguments):\n    while True: pass"
    own_check = "from toolkit.course import check\ncheck('3.2', run_loop)"
    write_notebook(folder / "a.ipynb", RIGHT, "import os; os._exit(1)")
    write_notebook(folder / "b.ipynb", RIGHT, textwrap.dedent(starts_child))
    write_notebook(folder / "c.ipynb", RIGHT, "import time\nwhile True: time.sleep(1)", ALSO_RIGHT)
    write_notebook(folder / "d.ipynb", hangs_in_check, own_check, RIGHT)
    rows = marks(folder, time_limit=5)
    assert [row[COLUMN] for row in rows.values()] == ["0", "0", "1", "1"]
    assert "the kernel died" in rows["a"]["problems"]
    assert "code cell 2, since it ran for over 5 s" in rows["c"]["problems"]
    assert (rows["c"]["3.1 answer_call"], rows["d"]["3.2 run_loop"]) == ("0", "0")
    pid = int(child.read_text(encoding="utf-8"))
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_too_much_memory_ends_the_notebook(folder, monkeypatch):
    monkeypatch.setattr(kernel, "MAX_MEMORY", 2**28)
    write_notebook(folder / "a.ipynb", RIGHT, "import time; big = b'x' * 2**28; time.sleep(600)")
    assert "GB of memory" in marks(folder)["a"]["problems"]


class SlowModel(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(7)
        message = {"role": "assistant", "content": "Hello."}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        with contextlib.suppress(OSError):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def test_waiting_for_the_model_has_a_limit_of_its_own(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), SlowModel) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        asks = f"import toolkit; toolkit.chat_model('m', base_url={url!r}).invoke('Hello.')"
        write_notebook(folder / "a.ipynb", asks, RIGHT)
        patient = marks(folder, time_limit=6)["a"]
        impatient = marks(folder, model_limit=0.5)["a"]
        server.shutdown()
    assert (patient[COLUMN], patient["problems"]) == ("1", "")
    assert "waited over 0.5 s for the model" in impatient["problems"]


@pytest.mark.parametrize("pass_keys", [False, True])
def test_keys_reach_a_notebook_only_when_asked(folder, tmp_path, monkeypatch, pass_keys):
    monkeypatch.delenv("PYTHON_DOTENV_DISABLED", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "from-environment")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # below the .env file, as on Windows
    (tmp_path / ".env").write_text("DEEPSEEK_API_KEY=from-file", encoding="utf-8")
    looks = """
        import dotenv, os
        dotenv.load_dotenv(dotenv.find_dotenv(usecwd=True))
        raise Exception(sorted(name for name in os.environ if name.endswith("_API_KEY")))
    """
    write_notebook(folder / "a" / "a.ipynb", RIGHT, textwrap.dedent(looks))
    (folder / "a" / ".env").write_text("TAVILY_API_KEY=students-own", encoding="utf-8")
    seen = ["DEEPSEEK_API_KEY", "OPENAI_API_KEY"] if pass_keys else []
    assert marks(folder, pass_keys=pass_keys)["a"]["problems"].endswith(f"Exception: {seen}")


def test_a_notebook_gets_settings_and_no_secret(folder, tmp_path, monkeypatch):
    given = {
        "REDIS_URL": "redis://:swordfish@cache",
        "ANY_NAME": "swordfish",
        "https_proxy": "http://me:sword@fish@proxy.example:3128",
        "ALL_PROXY": "me:sword?fish@proxy.example",
        "TOOLKIT_BASE_URL": "https://gateway.example/v1?key=swordfish&deployment=small",
        "TOOLKIT_MODEL": "small",
        "SystemRoot": os.environ.get("SYSTEMROOT", "C:/Windows"),
    }
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    seen = tmp_path / "seen.json"
    looks = f"import json, os; open({str(seen)!r}, 'w').write(json.dumps(dict(os.environ)))"
    write_notebook(folder / "a.ipynb", RIGHT, looks)
    assert marks(folder)["a"][COLUMN] == "1"
    variables = {name.upper(): text for name, text in json.loads(seen.read_bytes()).items()}
    assert [variables.get(name.upper()) for name in given] == [
        None,
        None,
        "http://proxy.example:3128",
        None,
        "https://gateway.example/v1?deployment=small",
        "small",
        given["SystemRoot"],
    ]


def test_marks_and_comments_that_were_edited_are_kept(folder, monkeypatch):
    marked = [Feedback("3.3", "correct")], []
    monkeypatch.setattr("toolkit.course.grading._mark", lambda *arguments: marked)
    write_notebook(folder / "a.ipynb", RIGHT)
    for edit in (b"first edit", b"second edit"):
        for name in ("grades.csv", "grades-feedback.csv"):
            Path(name).write_bytes(edit)
        grade(folder)
    assert marks(folder)["a"]["total"] == "1"  # The same marks again need no copy.
    assert {path.name: path.read_bytes() for path in Path().glob("*earlier*")} == {
        "grades-earlier-1.csv": b"first edit",
        "grades-earlier-2.csv": b"second edit",
        "grades-feedback-earlier-1.csv": b"first edit",
        "grades-feedback-earlier-2.csv": b"second edit",
    }


def test_an_instructors_file_beats_the_students_copy_of_it(folder, tmp_path):
    file = tmp_path / "homework.py"
    file.write_text(
        "from toolkit.course import exercise, require\n"
        "@exercise('20.1', answer='dozen', hint='', solution='dozen = 12')\n"
        "def dozen(answer): require(answer == 12, 'Count again.')\n",
        encoding="utf-8",
    )
    write_notebook(folder / "a" / "a.ipynb", "import homework", "dozen = 13")
    (folder / "a" / "homework.py").write_text("raise Exception('edited')", encoding="utf-8")
    try:
        row = marks(folder, exercises=[file])["a"]
    finally:
        EXERCISES.pop("20.1", None)
    assert (row["20.1 dozen"], row["problems"]) == ("0", "")


def test_an_untouched_lesson_is_not_attempted(folder):
    folder.mkdir()
    shutil.copy(NOTEBOOKS / "02_function_to_schema.ipynb", folder / "a.ipynb")
    assert list(marks(folder)["a"].values()) == ["a", "", "", "", "", "", "0", "4", ""]


def test_an_interrupt_keeps_the_finished_marks_and_the_earlier_table(folder, monkeypatch):
    def marks_only_the_first(notebook, *others):
        if notebook.stem == "b":
            raise KeyboardInterrupt
        return [Feedback("3.3", "correct")], []

    for name in "ab":
        write_notebook(folder / f"{name}.ipynb", RIGHT)
    Path("grades.csv").write_text("student\nearlier\n", encoding="utf-8")
    monkeypatch.setattr("toolkit.course.grading._mark", marks_only_the_first)
    with pytest.raises(KeyboardInterrupt):
        grade(folder)
    assert [(row["student"], row["total"]) for row in read("grades-unfinished.csv")] == [("a", "1")]
    assert read("grades.csv") == [{"student": "earlier"}]


def test_bad_input_is_refused_before_any_notebook_runs(folder, tmp_path):
    with pytest.raises(ToolkitError, match="not a folder"):
        grade(folder)
    folder.mkdir()
    with pytest.raises(ToolkitError, match=r"no \.ipynb"):
        grade(folder)
    write_notebook(folder / "a.ipynb", RIGHT)
    for options, message in [
        ({"time_limit": 0}, "above 0"),
        ({"output": tmp_path}, "cannot be written"),
        ({"exercises": [tmp_path / "missing.py"]}, "did not load"),
    ]:
        with pytest.raises(ToolkitError, match=message):
            grade(folder, **options)
