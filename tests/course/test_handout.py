import json
import os
import subprocess
import sys
import zipfile

from toolkit.cli import main
from toolkit.course.exercises import EXERCISES, HIDDEN

STUDENT = """
import toolkit
from toolkit.course import check, solution
assert "site" in toolkit.__file__
solution("1.1")
read = lambda low, high: "better" if low > 0 else "worse" if high < 0 else "cannot tell"
print(check("7.1", read))
print(check("8.3", "Jobs, employers, CVs and interviews."))
"""


def test_a_handout_installs_and_checks_answers_but_gives_none_away(tmp_path):
    assert main(["handout", str(tmp_path)]) == 0
    [wheel] = tmp_path.glob("*+handout-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "toolkit/_files/notebooks/zh/01_quick_start.ipynb" in archive.namelist()
        text = "".join(archive.read(name).decode(errors="replace") for name in archive.namelist())
        archive.extractall(tmp_path / "site")
    for task in EXERCISES.values():
        assert task.solution not in text and json.dumps(task.solution)[1:-1] not in text
    for file in HIDDEN.glob("*.csv"):
        rows = file.read_text(encoding="utf-8").splitlines()[1:]
        assert not [row for row in rows if row.rpartition(",")[0] in text]
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    command = [sys.executable, "-c", STUDENT]
    said = subprocess.check_output(command, cwd=tmp_path, env=environment, encoding="utf-8")
    assert "no solution" in said and "7.1: correct" in said
    assert "8.3: not checked" in said and "your instructor" in said
