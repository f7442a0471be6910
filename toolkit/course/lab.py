"""`toolkit lab`: give the student a copy of the lessons, and open the first in JupyterLab."""

import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from toolkit.paths import NOTEBOOKS
from toolkit.util.errors import ToolkitError
from toolkit.util.language import language, tr


def lessons(language: str = "en") -> list[Path]:
    """The packaged lessons, in teaching order."""
    folder = NOTEBOOKS if language == "en" else NOTEBOOKS / language
    return sorted(folder.glob("*.ipynb"), key=lambda lesson: lesson.name)


def copy_lessons(folder: Path, language: str = "en") -> list[Path]:
    """Copy each lesson that the folder lacks, and give the new files. No file is ever replaced."""
    copied = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for lesson in lessons(language):
            target = folder / lesson.name
            if target.exists() or target.is_symlink():
                continue
            # Half a file, left by a full disk, would later pass for the student's own edit.
            partial = folder / f".{lesson.name}.partial"
            shutil.copyfile(lesson, partial)
            copied.append(partial.rename(target))
    except OSError as error:
        raise ToolkitError(
            f"The lessons cannot be copied to {folder}: {error.strerror}. "
            "Name another folder: toolkit lab FOLDER"
        ) from error
    return copied


def lab(
    folder: Path | None = None,
    *,
    start: bool = True,
    jupyter_arguments: Sequence[str] = (),
) -> int:
    """Copy the lessons, run JupyterLab until the student stops it, and give its exit code."""
    edition = language()
    # The editions' files have the same names, so each has a folder of its own.
    folder = folder or Path("toolkit-lessons" if edition == "en" else f"toolkit-lessons-{edition}")
    folder = folder.expanduser().resolve()
    copied, total = copy_lessons(folder, edition), len(lessons(edition))
    _trust(copied)
    said = tr(
        "Copied {number} of {total} lessons to {folder}",
        number=len(copied),
        total=total,
        folder=folder,
    )
    print(said, flush=True)
    if len(copied) < total:
        print(
            tr("The others were there, and are untouched. Rename one to get a new copy."),
            flush=True,
        )
    if not start:
        return 0
    if importlib.util.find_spec("jupyterlab") is None:
        raise ToolkitError(
            f'JupyterLab is missing. Run: "{sys.executable}" -m pip install jupyterlab'
        )
    first = f"--LabApp.default_url=/lab/tree/{lessons()[0].name}"
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={folder}", first]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--allow-root")  # In a container, root is often the only user.
    with subprocess.Popen([*command, *jupyter_arguments], cwd=folder) as server:
        while True:
            try:
                return server.wait()
            except KeyboardInterrupt:
                continue  # JupyterLab got the same Ctrl-C, and asks whether to shut down.


def _trust(notebooks: Sequence[Path]) -> None:
    """Sign our own copies, as `jupyter trust` does, or Jupyter strips the saved outputs' styles."""
    if not notebooks or importlib.util.find_spec("nbformat") is None:
        return
    command = [sys.executable, "-c", "from nbformat.sign import main; main()", *map(str, notebooks)]
    # An unsigned lesson still opens and runs, so a failure here need not stop the class.
    subprocess.run(command, capture_output=True, check=False)
