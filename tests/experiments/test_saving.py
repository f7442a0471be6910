import csv
import json
from pathlib import Path

import pandas as pd
import pytest
from openpyxl import load_workbook

from tests.experiments.fakes import TOOLS, VARIANTS, Chooser, cases, reader, search
from toolkit import Comparison, ScriptedModel, compare, evaluate, load_cases
from toolkit.experiments import ExperimentError
from toolkit.util.secrets import remember

VERSION_1 = Path(__file__).with_name("comparison-version-1.json")
FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@here", '=HYPERLINK("x")']


def test_a_result_comes_back_whole(tmp_path):
    rows = [
        {"query": "weather 北京", "expected": "weather", "arguments": {"city": "北京"}},
        {"query": "search it", "expected": "search", "tools": [search], "kind": "own"},
        {"query": "hello", "expected": None},
    ]
    variants = {**VARIANTS, "renamed": {"clock": TOOLS[2].replace(name="time")}}
    result = compare(TOOLS, variants, rows, model=Chooser(), repeats=2)
    result.save(tmp_path / "result.json")
    loaded = Comparison.load(tmp_path / "result.json")
    pd.testing.assert_frame_equal(loaded.trials, result.trials)
    pd.testing.assert_frame_equal(loaded.cases, result.cases)
    assert repr(loaded) == repr(result)
    assert loaded.recording_keys == result.recording_keys != []
    assert [tool.name for tool in loaded.tools_of("renamed")] == ["weather", "search", "time"]
    assert loaded.rerun(loaded.variants, model=Chooser()).summary.equals(result.summary)


def test_version_1_still_loads():
    result = Comparison.load(VERSION_1)
    assert result.summary["accuracy"].tolist() == pytest.approx([2 / 3, 1])
    assert result.summary["decision"].tolist() == ["baseline", "unsure"]
    assert result.flips["query"].tolist() == ["weather 0", "weather 3"]
    assert result.tools_of("vague")[0].description == "Does things."


def test_version_2_still_loads():
    result = Comparison.load(VERSION_1.with_name("comparison-version-2.json"))
    assert result.trials["outcome"].tolist() == ["wrong order", "right", "right", "right"]
    assert result.trials["id"].tolist() == ["c1", "h1"] * 2
    assert result.summary["valid"].tolist() == [1, 2 / 3]
    assert result.system_prompt_of("new") == "Search first."
    assert result.cases["history"][1][0] == {"role": "user", "content": "北京天气怎么样？"}


def test_a_file_does_not_choose_the_model_to_ask():
    with pytest.raises(ExperimentError, match="came from scripted"):
        Comparison.load(VERSION_1).probabilities(0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda saved: saved.update(version=4), "format version 4.*Upgrade"),
        (lambda saved: saved.pop("format"), "not a file that Comparison.save wrote"),
        (lambda saved: saved.pop("cases"), "damaged.*cases"),
        (lambda saved: saved["cases"].pop(), "damaged.*do not match"),
        (lambda saved: saved["trials"]["outcome"].pop(), "damaged"),
        (lambda saved: saved["trials"].update(outcome=["fine"] * 12), "damaged.*outcome"),
    ],
)
def test_another_version_or_a_damaged_file_is_refused(tmp_path, change, message):
    saved = json.loads(VERSION_1.read_text(encoding="utf-8"))
    change(saved)
    (tmp_path / "result.json").write_text(json.dumps(saved), encoding="utf-8")
    with pytest.raises(ExperimentError, match=message):
        Comparison.load(tmp_path / "result.json")


def test_a_full_disk_keeps_the_earlier_file(tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    path = tmp_path / "result.json"
    path.write_text("earlier", encoding="utf-8")
    monkeypatch.setattr(Path, "replace", full)
    with pytest.raises(ExperimentError, match="No space left"):
        Comparison.load(VERSION_1).save(path)
    assert [file.read_text(encoding="utf-8") for file in tmp_path.iterdir()] == ["earlier"]


def test_a_key_is_masked_in_errors_and_no_query_or_reply_is_changed(tmp_path):
    remember(key := "sk-experiment-0123456789")
    remember(word := "swordfish")
    query, arguments = f"cook {word}", {"query": word}
    model = ScriptedModel([OSError(f"bad {key}"), {"name": "search", "args": arguments}])
    variants = {word: {}}
    result = compare(TOOLS, variants, [("a", None), (query, "search")], model=model)
    result.save(tmp_path / "result.json")
    result.export(tmp_path / "result.csv")
    texts = [repr(result), *(file.read_text(encoding="utf-8") for file in tmp_path.iterdir())]
    assert key not in "".join(texts)
    loaded = Comparison.load(tmp_path / "result.json")
    for trials in (result.trials, loaded.trials):
        assert trials.loc[1, ["query", "arguments"]].tolist() == [query, arguments]
    assert loaded.baseline == word
    row = pd.read_csv(tmp_path / "result.csv").loc[1]
    assert (row["query"], json.loads(row["arguments"])) == (query, arguments)


def test_a_workbook_holds_text_as_text(tmp_path):
    queries = [*FORMULAS, "007", "北京", "#N/A", "bell\a"]
    result = compare(
        TOOLS, {"=a": {}, "b": {}}, [(query, None) for query in queries], model=reader()
    )
    result.export(tmp_path / "result.xlsx")
    workbook = load_workbook(tmp_path / "result.xlsx")
    assert workbook.sheetnames == [
        *("summary", "verdict", "changes", "descriptions", "confusions"),
        *("flips", "settings", "trials"),
    ]
    assert {cell.data_type for sheet in workbook for row in sheet for cell in row} == {
        "s",
        "n",
        "b",
    }
    assert [cell.value for cell in workbook["trials"]["D"]][1:9] == queries[:-1]
    assert workbook["summary"]["C2"].value == 1


@pytest.mark.parametrize(("name", "delimiter"), [("result.csv", ","), ("result.TSV", "\t")])
def test_delimited_text_has_a_mark_and_no_formula(tmp_path, name, delimiter):
    result = evaluate(TOOLS, [(query, None) for query in [*FORMULAS, "北京"]], model=reader())
    result.export(tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / name).open(encoding="utf-8-sig", newline="") as file:
        queries = [row["query"] for row in csv.DictReader(file, delimiter=delimiter)]
    assert queries == [*(f"'{formula}" for formula in FORMULAS), "北京"]


def test_exported_trials_can_be_read_as_cases(tmp_path):
    rows = [*cases(3), ("hello", None)]
    evaluate(TOOLS, rows, model=reader()).export(tmp_path / "result.csv")
    assert load_cases(tmp_path / "result.csv")["expected"].tolist() == [name for _, name in rows]


def test_save_and_export_refuse_each_other_s_files(tmp_path):
    result = Comparison.load(VERSION_1)
    with pytest.raises(ExperimentError, match="export"):
        result.save(tmp_path / "cases.csv")
    with pytest.raises(ExperimentError, match="xlsx"):
        result.export(tmp_path / "result.json")
