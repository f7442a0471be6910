import json
import subprocess
import sys

import pytest

from tests.models.recorded import find, keep
from toolkit.cli import main


def test_recordings_can_be_counted_exported_cleared_and_loaded(tmp_path, capsys):
    key = keep("a model", {"ask": "你好"}, {"say": "hi"}).key
    (saved := tmp_path / "result.json").write_text(json.dumps({"recording_keys": [key]}), "utf-8")
    file = str(tmp_path / "class.jsonl")
    for words in (["export", file, str(saved)], ["clear"], [], ["load", file], ["size"]):
        assert main(["cache", *words]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line[:9] for line in lines] == [
        "Wrote 1 r",
        "Deleted 1",
        "0 recordi",
        "Loaded 1 ",
        "1 recordi",
    ]
    assert find("a model", {"ask": "你好"}).reply == {"say": "hi"}


def test_an_export_needs_a_source_and_keeps_an_earlier_file(tmp_path, capsys):
    file, saved = tmp_path / "class.jsonl", tmp_path / "result.json"
    for text in ("week one", "week two"):
        keys = [keep("m", {"ask": text}, text).key]
        saved.write_text(json.dumps({"recording_keys": keys}), "utf-8")
        assert main(["cache", "export", str(file), str(saved)]) == 0
    assert main(["cache", "export", str(file)]) == 1
    assert "Name what to export" in capsys.readouterr().err
    found = {path.name: json.loads(path.read_bytes())["reply"] for path in tmp_path.glob("*.jsonl")}
    assert found == {"class.jsonl": "week two", "class-earlier-1.jsonl": "week one"}


@pytest.mark.parametrize("command", [["cache", "load"], ["grade"]])
def test_a_fault_is_one_line_and_an_exit_code(command, tmp_path, capsys):
    assert main([*command, str(tmp_path / "missing")]) == 1
    error = capsys.readouterr().err
    assert error.startswith("toolkit: ")
    assert "missing" in error


@pytest.mark.parametrize(("words", "folder"), [([], "None"), (["mine"], "mine")])
def test_jupyters_options_keep_their_values(monkeypatch, words, folder):
    seen = []
    monkeypatch.setattr(
        "toolkit.course.lab.lab", lambda path, **options: seen.append((str(path), options))
    )
    main(["lab", *words, "--port", "8899", "--no-browser"])
    assert seen == [
        (folder, {"start": True, "jupyter_arguments": ["--port", "8899", "--no-browser"]})
    ]


def test_an_unknown_option_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["serve", "--prot", "80"])
    assert "--prot" in capsys.readouterr().err


def test_the_core_loads_no_heavy_library():
    code = "import sys; from toolkit import tool, create_agent, chat_model; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"pandas", "numpy", "matplotlib", "ipywidgets", "openai", "xllamacpp", "langchain_core"}
    assert not heavy & set(loaded)


def test_every_public_name_imports():
    import toolkit

    assert all(getattr(toolkit, name) for name in toolkit.__all__)
