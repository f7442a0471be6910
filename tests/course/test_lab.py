import os
import subprocess
import sys

import nbformat
import pytest
from nbformat.sign import NotebookNotary

from toolkit import ToolkitError
from toolkit.cli import main
from toolkit.course import lab


@pytest.fixture(autouse=True)
def own_jupyter_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "jupyter"))
    monkeypatch.chdir(tmp_path)


def test_only_the_lessons_are_copied_and_they_are_trusted(tmp_path):
    assert lab.lab(start=False) == 0
    copies = sorted((tmp_path / "toolkit-lessons").iterdir())
    assert [copy.name for copy in copies] == [lesson.name for lesson in lab.lessons()]
    assert copies[0].name == "01_quick_start.ipynb"
    assert NotebookNotary().check_signature(nbformat.read(copies[0], 4))


def test_the_chinese_edition_gets_its_own_folder_and_sets_the_language(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLKIT_LANGUAGE", "en")
    assert main(["lab", "--language", "zh", "--copy-only"]) == 0
    first = tmp_path / "toolkit-lessons-zh" / "01_quick_start.ipynb"
    assert "快速入门" in first.read_text("utf-8") and os.environ["TOOLKIT_LANGUAGE"] == "zh"


def test_an_edit_is_kept_and_a_deleted_lesson_comes_back(tmp_path):
    edited, deleted, *_ = lab.copy_lessons(tmp_path / "我的 课程")
    edited.write_text("my work", encoding="utf-8")
    deleted.unlink()
    assert lab.copy_lessons(edited.parent) == [deleted]
    assert edited.read_text(encoding="utf-8") == "my work"


def test_a_copy_that_fails_leaves_no_broken_lesson(tmp_path, monkeypatch):
    def full_disk(source, target):
        target.write_bytes(b"{")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(lab.shutil, "copyfile", full_disk)
    with pytest.raises(ToolkitError, match="No space left"):
        lab.copy_lessons(tmp_path)
    assert not list(tmp_path.glob("*.ipynb"))


def test_a_file_in_the_folders_place_is_refused(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(ToolkitError, match="Name another folder"):
        lab.lab(tmp_path / "taken")


def test_jupyterlab_is_started_on_the_first_lesson(tmp_path, monkeypatch):
    lab.copy_lessons(tmp_path)
    started, popen = [], subprocess.Popen

    def exits_with_three(command, **options):
        started.extend(command)
        return popen([sys.executable, "-c", "raise SystemExit(3)"], **options)

    monkeypatch.setattr(subprocess, "Popen", exits_with_three)
    assert lab.lab(tmp_path, jupyter_arguments=["--no-browser"]) == 3
    assert started[:3] == [sys.executable, "-m", "jupyterlab"]
    assert any("01_quick_start.ipynb" in argument for argument in started)
    assert started[-1] == "--no-browser"
