"""Record and execute the lessons again: `python -m toolkit.course.recording [01 07 ...]`.

Each lesson runs twice. The first run asks the model whatever has no recording yet, for the lesson
and for its solutions. The second may only replay, and its outputs are the ones that are saved. The
Chinese edition then gets the same code, and is saved from a replay of its own. An interrupted
first run loses nothing, since the answers so far are in the user's own cache.
"""

import argparse
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode

from toolkit.course.editions import in_step
from toolkit.course.exercises import EXERCISES
from toolkit.course.lab import lessons
from toolkit.models import recordings
from toolkit.models.notebook_runs import own_kernel
from toolkit.models.sharing import export_recordings

# Nothing about the machine or its Python, so that a lesson changes only when its content does.
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


@contextmanager
def recorded(target: Path) -> Iterator[None]:
    """Write exactly the recordings that this process uses in the block, unless the block fails."""
    with recordings.track() as keys:
        yield
    if keys:
        export_recordings(target, sorted(keys))
        target.chmod(0o644)  # An export is private, but this one ships with the package.
    else:
        target.unlink(missing_ok=True)


def record_lesson(lesson: Path, folder: Path = recordings.PACKAGED) -> None:
    """Bring one lesson's recordings and saved outputs up to date."""
    notebook = nbformat.read(lesson, as_version=4)
    number = lesson.name.partition("_")[0].lstrip("0")
    target = folder.resolve() / f"{lesson.stem}.jsonl"
    start = (
        "import pathlib, toolkit.course.recording\n"
        f"_recording = toolkit.course.recording.recorded(pathlib.Path({str(target)!r}))\n"
        "_recording.__enter__()"
    )
    solutions = [
        f"{task.solution}\n_feedback = toolkit.course.check({task.number!r}, {task.answer})\n"
        "assert _feedback, _feedback"
        for task in EXERCISES.values()
        if task.lesson == number
    ]
    end = "_recording.__exit__(None, None, None)"
    first_run = nbformat.v4.new_notebook()
    first_run.cells = [*_cells([start]), *notebook.cells, *_cells([*solutions, end])]
    _execute(first_run, "auto")
    _save(notebook, lesson, "en")
    if (chinese := lesson.parent / "zh" / lesson.name).parent.is_dir():
        earlier = nbformat.read(chinese, as_version=4) if chinese.is_file() else None
        _save(in_step(notebook, earlier), chinese, "zh")


def _save(notebook: NotebookNode, path: Path, language: str) -> None:
    _execute(notebook, "only", language)
    notebook.metadata = nbformat.from_dict(METADATA)
    path.write_text(f"{nbformat.writes(notebook)}\n", encoding="utf-8", newline="\n")


def _cells(sources: Sequence[str]) -> list[NotebookNode]:
    return [nbformat.v4.new_code_cell(source) for source in sources]


def _execute(notebook: NotebookNode, replay: str, language: str = "en") -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        settings = {
            "TOOLKIT_MODEL": "local",
            "TOOLKIT_REPLAY": replay,
            "TOOLKIT_LANGUAGE": language,
            "TOOLKIT_WIDGETS": "off",
            "IPYTHONDIR": str(Path(folder) / ".ipython"),
        }
        inherited = {
            name: value for name, value in os.environ.items() if name != "TOOLKIT_BASE_URL"
        }
        client = NotebookClient(
            notebook, km=own_kernel(), record_timing=False, coalesce_streams=True, timeout=None
        )
        client.extra_arguments = ["--log-level=ERROR"]
        client.execute(cwd=folder, env={**inherited, **settings}, cleanup_kc=True)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("starts", nargs="*", help="how the lessons' names start; all by default")
    starts = parser.parse_args(arguments).starts
    for start in starts:
        if not any(lesson.name.startswith(start) for lesson in lessons()):
            parser.error(f"No lesson's name starts with {start!r}. Try a number such as 07.")
    for lesson in lessons():
        if lesson.name.startswith(tuple(starts or [""])):
            print(lesson.name, flush=True)
            record_lesson(lesson)
    current = {lesson.stem for lesson in lessons()}
    for file in recordings.PACKAGED.glob("[0-9]*.jsonl"):
        if file.stem not in current:
            file.unlink()


if __name__ == "__main__":
    main()
