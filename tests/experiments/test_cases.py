import csv
import json
import re
import zipfile

import pandas as pd
import pytest
from hypothesis import given, strategies as st
from openpyxl import Workbook
from openpyxl.styles import Font

from tests.experiments.fakes import TOOLS, reader
from toolkit import case_set, evaluate, load_cases, sample_cases, split_cases
from toolkit.experiments import ExperimentError, cases
from toolkit.experiments.files import records

ROWS = [
    ["北京今天天气怎么样？", "weather"],
    ['Find "tea", near me; now\tplease', "search"],
    ["None", "search"],
    ["NA", "search"],
    ["007", "search"],
    ["two\nlines", None],
]


def write_text(path, rows, encoding="utf-8", delimiter=","):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


def write_workbook(path, **sheets):
    workbook = Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return workbook


def read(source, **options):
    return load_cases(source, **options)[["query", "expected"]].to_numpy().tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "header", [["query", "expected"], [" Query ", "TOOL"], ["问题", "期望工具"]]
)
def test_delimited_text(tmp_path, encoding, delimiter, header):
    rows = [["My cases, first draft"], [], header, *ROWS[:3], ["", ""], header, *ROWS[3:], []]
    assert read(write_text(tmp_path / "cases.csv", rows, encoding, delimiter)) == ROWS


@pytest.mark.parametrize(
    ("query", "encoding"),
    [("考试前太紧张怎么办？", "gbk"), ("∑∫√≈", "utf-8"), ("What’s on in Zürich?", "cp1252")],
)
def test_one_odd_row_among_many_plain_ones(tmp_path, query, encoding):
    plain = [[f"plain question number {number}", "a"] for number in range(200)]
    rows = [*plain[:7], [query, "a"], *plain[7:]]
    assert read(write_text(tmp_path / "cases.csv", [["query", "tool"], *rows], encoding)) == rows


def test_an_encoding_can_be_named(tmp_path):
    path = write_text(tmp_path / "cases.csv", [["query", "tool"], ["São Paulo", "a"]], "cp1252")
    assert read(path, encoding="cp1252") == [["São Paulo", "a"]]


@given(
    st.lists(
        st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1)
        .map(str.strip)
        .filter(bool),
        min_size=1,
    )
)
def test_any_query_survives_a_csv_file(tmp_path, queries):
    rows = [[query, "a"] for query in queries]
    assert read(write_text(tmp_path / "cases.csv", [["query", "expected"], *rows])) == rows


@given(
    st.binary(max_size=60), st.sampled_from([b"", b"query,tool\n", b'[{"query":', b"PK\x03\x04"])
)
def test_any_bytes_give_cases_or_a_plain_error(tmp_path, tail, head):
    path = tmp_path / "cases.txt"
    path.write_bytes(head + tail)
    try:
        assert all(load_cases(path)["query"])
    except ExperimentError as error:
        assert "cases" in str(error)


RECORDS = [{"query": query, "expected": expected} for query, expected in ROWS]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS, indent=2),
        json.dumps({"title": "mine", "cases": RECORDS}),
        json.dumps(ROWS),
        json.dumps(dict(ROWS)),
        "\n\n".join(map(json.dumps, RECORDS)),
        pd.DataFrame(RECORDS).to_json(),
    ],
)
def test_json_shapes(tmp_path, text):
    (tmp_path / "cases.json").write_text(text, encoding="utf-8-sig")
    assert read(tmp_path / "cases.json") == ROWS


def test_objects_in_memory():
    frame = pd.DataFrame(ROWS, columns=["Query", "Tool"]).assign(kind="easy")
    assert read(frame) == read(frame.convert_dtypes()) == read(iter(ROWS)) == read(RECORDS) == ROWS
    assert set(load_cases(frame)["kind"]) == {"easy"}
    assert read([("a", TOOLS[0]), ("b", {"y", "x"}), ("c", [])]) == [
        ["a", "weather"],
        ["b", "x | y"],
        ["c", None],
    ]


@pytest.mark.parametrize("word", ["", " ", "none", "None", "N/A", "-", "无", "no tool"])
def test_words_for_no_tool(word):
    assert read([("hello", word)]) == [["hello", None]]


def test_workbook_with_a_title_notes_and_merged_cells(tmp_path):
    rows = [["Cases"], [], [None, "Query", "Tool"], *([None, *row] for row in ROWS)]
    workbook = write_workbook(tmp_path / "cases.xlsx", notes=[["Read me"]], cases=rows)
    workbook["cases"].merge_cells("C5:C8")
    workbook.save(tmp_path / "cases.xlsx")
    assert read(tmp_path / "cases.xlsx") == ROWS


def write_table(path, rows):
    if path.suffix == ".csv":
        return write_text(path, rows)
    write_workbook(path, cases=rows)
    return path


@pytest.mark.parametrize("name", ["cases.csv", "cases.xlsx"])
@pytest.mark.parametrize(
    "remark",
    [
        "# to do",
        "#later",
        "--- Search ---",
        "Weather tests",
        "合计：2",
        "Total",
        "二、天气",
        "Easy:",
    ],
)
def test_a_row_like_a_remark_is_refused_until_it_names_no_tool(tmp_path, name, remark):
    rows = [["query", "tool"], ["Find tea", "search"], [remark, ""], ["Find jam", "search"]]
    with pytest.raises(ExperimentError, match=r"row 3 .*write none"):
        load_cases(write_table(tmp_path / name, rows))
    rows[2][1] = "none"
    assert read(write_table(tmp_path / name, rows))[1] == [remark, None]


@pytest.mark.parametrize("name", ["cases.csv", "cases.xlsx"])
@pytest.mark.parametrize("gap", [[], [[]]])
def test_real_cases_are_not_taken_for_remarks(tmp_path, name, gap):
    chat = ["hello", "# of legs on a spider?", "Sum it all up for me", "谢谢", "Total nonsense"]
    rows = [["#1 song this week", "search"], *([query, None] for query in chat)]
    spaced = [line for row in rows for line in (*gap, row)]
    assert read(write_table(tmp_path / name, [["query", "tool"], *spaced])) == rows


def test_headings_in_a_workbook(tmp_path):
    path, rows = tmp_path / "cases.xlsx", [["a", "x"], ["Shopping"], ["b", "y"]]
    workbook = write_workbook(path, cases=[["query", "tool"], *rows[:1], [], *rows[1:]])
    with pytest.raises(ExperimentError, match=r"row 4 .*heading"):
        load_cases(path)
    workbook["cases"].delete_rows(3)
    workbook["cases"]["A3"].font = Font(bold=True)
    workbook.save(path)
    with pytest.raises(ExperimentError, match=r"row 3 .*heading"):
        load_cases(path)
    workbook["cases"].merge_cells("A3:B3")
    workbook.save(path)
    assert read(path) == rows[::2]


def test_plain_comments_are_left_out(tmp_path):
    rows = [["id", "query", "tool"], ["# first"], ["# second", "", ""], ["#3", "a", "x"]]
    assert read(write_text(tmp_path / "cases.csv", rows)) == [["a", "x"]]


@pytest.mark.parametrize(("saved", "tool"), [("<v>x</v>", "x"), ("<v></v>", None)])
def test_a_formula_counts_only_with_a_saved_value(tmp_path, saved, tool):
    path = tmp_path / "cases.xlsx"
    write_workbook(path, cases=[["query", "tool", "note"], ["a", "=D1", "=1+1"]])
    with pytest.raises(ExperimentError, match="formula in B2 has no saved value"):
        load_cases(path)
    computed = f'<c r="B2" t="str"><f>D1</f>{saved}</c>'.encode()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as new:
        for part in old.namelist():
            new.writestr(part, re.sub(rb'<c r="B2".*?</c>', computed, old.read(part)))
    assert read(tmp_path / "saved.xlsx") == [["a", tool]]


@pytest.mark.parametrize("column", ["params", "Parameters", "tool_input", "参数"])
def test_other_names_for_arguments(tmp_path, column):
    record = {"query": "a", "tool": "x", column: '{"city": "Rome"}'}
    path = write_text(tmp_path / "cases.csv", [record, record.values()])
    for source in ([record], pd.DataFrame([record]), path):
        assert list(load_cases(source)["arguments"]) == [{"city": "Rome"}]
    with pytest.raises(ExperimentError, match="holds a schema"):
        load_cases([record | {column: {"type": "object", "properties": {}}}])


def test_a_long_cell_leaves_the_limit_of_csv_alone(tmp_path):
    rows, limit = [["word " * 60_000 + "end", "a"]], csv.field_size_limit()
    assert read(write_text(tmp_path / "cases.csv", [["query", "tool"], *rows])) == rows
    assert csv.field_size_limit() == limit < len(rows[0][0])


def test_a_doubtful_encoding_is_named(tmp_path):
    path = write_text(tmp_path / "cases.csv", [["query", "tool"], ["订单", "a"]], "gbk")
    with pytest.raises(ExperimentError, match=r"in doubt .*encoding="):
        load_cases(path)
    assert read(path, encoding="gbk") == [["订单", "a"]]


def test_several_sheets_of_cases_need_a_choice(tmp_path):
    path, header = tmp_path / "cases.xlsx", ["query", "tool"]
    write_workbook(path, tune=[header, ["a", "x"]], test=[header, ["b", "y"]])
    with pytest.raises(ExperimentError, match="several sheets: tune, test"):
        load_cases(path)
    assert read(path, sheet="test") == [["b", "y"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"a,b\n1,2\n", "no header"),
        (b"query,tool\n", "no cases"),
        (b"query,tool\nHello, world,search\n", "row 2.*double quotes"),
        (b"query,tool,\nHello, world,search\n", "row 2.*double quotes"),
        (b"query,tool\na,b\nTotal: 1\n", "row 3.*not cases"),
        (b'query,tool\n"open,search\nb,search\n', "row 2.*Close each quoted cell"),
        (b"query,tool\n,search\n", "row 2 has no query"),
        (b"query,tool,tool\na,b,c\n", "two columns called 'tool'"),
        (b"prompt,question,tool\na,b,c\n", "could be 'query'"),
        (b"query,tool,args\na,b,city=Rome\n", "row 2.*not valid JSON"),
        (
            b'{"query": "a", "expected": "b"}\n{"query": "a", "expcted": "b"}',
            "line 2 has no 'expected'",
        ),
        (b'[{"query": "a", "tool": ["b", "c"]}]', "lists several tools"),
        (b'{"a": ' * 100_000, "nested too deeply"),
        (b"\xd0\xcf\x11\xe0 old", "Save it as plain .xlsx"),
        (b"PK\x03\x04 broken", "not a readable .xlsx"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_file_names_its_cause(tmp_path, content, message):
    (tmp_path / "cases.csv").write_bytes(content)
    with pytest.raises(ExperimentError, match=message):
        load_cases(tmp_path / "cases.csv")


def test_an_unknown_tool_is_reported_with_its_row_in_the_file(tmp_path):
    rows = [["Title"], ["query", "tool"], [], ["a", "search"], ["b", "clok"]]
    with pytest.raises(ExperimentError, match=r"cases\.csv, row 5 .*nearest name is 'clock'"):
        evaluate(TOOLS, write_text(tmp_path / "cases.csv", rows), model=reader())


def test_limits(tmp_path, monkeypatch):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(records.MAX_FILE_BYTES + 1)
    workbook = write_workbook(tmp_path / "sparse.xlsx", cases=[["query", "tool"]])
    workbook["cases"]["XFD1000000"] = "far away"
    workbook.save(tmp_path / "sparse.xlsx")
    for name, message in [
        ("big.csv", "200 MB"),
        ("sparse.xlsx", "cells"),
        ("gone.csv", "Cannot read"),
    ]:
        with pytest.raises(ExperimentError, match=message):
            load_cases(tmp_path / name)
    monkeypatch.setattr(records, "MAX_FILE_BYTES", 10**6)
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet", bytes(2 * 10**6))
    with pytest.raises(ExperimentError, match="unpacks to over"):
        load_cases(tmp_path / "packed.xlsx")
    monkeypatch.setattr(cases, "MAX_CASES", 10)
    with pytest.raises(ExperimentError, match="over 10 cases"):
        load_cases(iter(lambda: ("endless", None), 0))


def test_a_bfcl_row_with_its_answers(tmp_path):
    size = {"type": "tuple", "items": {"type": "float"}}
    function = {"name": "a.b", "parameters": {"type": "dict", "properties": {"size": size}}}
    question = [[{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Go"}]]
    path, answers = tmp_path / "rows.json", tmp_path / "answers.json"
    path.write_text(
        json.dumps({"id": "x_0", "question": question, "function": [function]}), "utf-8"
    )
    answers.write_text(
        json.dumps({"id": "x_0", "ground_truth": [{"a.b": {"size": [""]}}]}), "utf-8"
    )
    with pytest.raises(ExperimentError, match="answers are not at"):
        load_cases(path)
    [case] = load_cases(path, answers=answers).to_dict("records")
    assert (case["query"], case["expected"], case["system"]) == ("Go", "a.b", "Be brief.")
    assert case["arguments"][0]["size"]["$optional"]
    properties = case["tools"][0]["parameters"]["properties"]
    assert properties == {"size": {"type": "array", "items": {"type": "number"}}}


def test_metatool_loads_as_it_is(public_data):
    frame = load_cases(public_data / "metatool" / "all_clean_data.csv")
    assert (len(frame), frame["expected"].nunique()) == (20_614, 199)
    tools = public_data / "metatool" / "plugin_des.json"
    result = evaluate(tools, sample_cases(frame, 50), model=reader())
    assert len(result.trials["offered"][0]) == 199


@given(st.integers(0, 100), st.floats(0.1, 0.9))
def test_a_split_is_stratified_and_leaks_no_query(seed, share):
    whole = case_set("shop").cases
    tune, held = split_cases(pd.concat([whole, whole]), share, seed)
    assert len(tune) + len(held) == 144
    assert not set(tune["query"]) & set(held["query"])
    counts = (
        held["expected"].value_counts().reindex(whole["expected"].dropna().unique(), fill_value=0)
    )
    assert counts.max() - counts.min() <= 2


def test_a_sample_is_seeded_and_covers_every_tool():
    whole = case_set("shop").cases
    assert sample_cases(whole, 16)["expected"].nunique(dropna=False) == 7
    assert sample_cases(whole, 16).equals(sample_cases(whole, 16))
    assert not sample_cases(whole, 16).equals(sample_cases(whole, 16, seed=1))
