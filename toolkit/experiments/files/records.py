"""Reads the records of a case file as people save it: delimited text, a workbook, YAML or JSON.

Every cell stays text, so a query of `None` or `007` is asked as it was typed. Each record comes
with its place in the file, for error messages.
"""

import importlib.util
import io
import json
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from toolkit.experiments.errors import ExperimentError
from toolkit.experiments.files.remarks import Row, without_remarks
from toolkit.interop.definitions import LoadError, parse_yaml
from toolkit.util.files import decode_text

MAX_FILE_BYTES = 200_000_000
MAX_WORKBOOK_CELLS = 5_000_000
_HEADER_WITHIN = 50
_SPELLINGS = {
    "query": "query queries question questions prompt input text request utterance userquery "
    "message 问题 查询 提问 输入 请求 用户问题 用户输入 用户提问 查询语句 問題 查詢",
    "expected": "expected expectedtool expectedtools tool toolname correcttool target label answer "
    "工具 期望 预期 期望工具 预期工具 正确工具 目标工具 工具名 工具名称 答案 标签 預期 預期工具",
    "arguments": "arguments args expectedarguments expectedargs argument params parameters kwargs "
    "expectedparams expectedparameters toolargs toolarguments toolparams toolparameters toolinput "
    "参数 期望参数 预期参数 工具参数 调用参数 參數 預期參數",
    "tools": "tools functions availabletools 可用工具 工具列表",
    "system": "system systemprompt systemmessage 系统提示 系统提示词 系統提示",
    "history": "history chathistory conversationhistory messagehistory conversation messages turns "
    "previousmessages priormessages earliermessages previousturns dialog dialogue "
    "历史 对话历史 历史对话 历史消息 历史记录 聊天记录 歷史 對話歷史",
    "results": "results toolresults 工具结果 工具返回 工具結果",
}
_FIELDS = {word: field for field, words in _SPELLINGS.items() for word in words.split()}
_NO_HEADER = (
    "has no header that names a query column and an expected column. Call them 'query' and "
    "'expected' (or 'Query' and 'Tool', or '问题' and '工具')."
)

Record = tuple[str, Any]


def _read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > limit
            data = b"" if too_large else file.read(limit + 1)
    except OSError as error:
        raise ExperimentError(f"Cannot read {path.absolute()}: {error.strerror}.") from None
    if too_large or len(data) > limit:
        raise ExperimentError(f"{path.name} is over the limit of {limit // 10**6} MB.")
    return data


def _text(data: bytes, name: str, encoding: str | None = None, other_fix: str = "") -> str:
    try:
        return decode_text(data, encoding)
    except UnicodeError as error:
        raise ExperimentError(f"{name} {error}. Save it as UTF-8{other_fix}.") from None


def read_text(path: Path) -> str:
    return _text(_read_bytes(path), path.name)


def read_json(path: Path, limit: int = MAX_FILE_BYTES) -> Any:
    """Give the one value in a JSON file, or None if it holds none or several."""
    values = list(_json_values(_text(_read_bytes(path, limit), path.name), path.name))
    return values[0][1] if len(values) == 1 else None


def read_records(
    path: Path, sheet: str | None = None, encoding: str | None = None
) -> Iterator[Record]:
    """Yield each record of the file with its place, such as "cases.csv, row 3"."""
    data = _read_bytes(path)
    if data.startswith(b"PK\x03\x04"):
        return _under_header(_workbook_rows(data, path.name, sheet), path.name)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise ExperimentError(f"{path.name} is an old or locked workbook. Save it as plain .xlsx.")
    text = _text(data, path.name, encoding, ", or use load_cases(path, encoding=...)")
    if not text.strip():
        raise ExperimentError(f"{path.name} is empty.")
    if path.suffix.lower() in (".yaml", ".yml"):
        return _yaml_records(text, path.name)
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'[\s\[]*\{\s*"', text):
        return _json_records(text, path.name)
    return _under_header(_delimited_rows(text, path.name), path.name)


@lru_cache(maxsize=256)
def find_columns(headers: tuple[Any, ...]) -> dict[str, list[int]]:
    """Give the places of the headers that could be each field. Its own name beats other words."""
    words = [unicodedata.normalize("NFKC", str(header)).casefold() for header in headers]
    words = [re.sub(r"\(.*?\)|[\W_]", "", word[:100]) for word in words]
    found: dict[str, list[int]] = {}
    for place, word in enumerate(words):
        if (field := _FIELDS.get(word)) and (word == field or field not in words):
            found.setdefault(field, []).append(place)
    if "expected" not in found and "tools" in found:
        found["expected"] = found.pop("tools")
    return found


def _is_header(cells: Iterable[Any]) -> bool:
    return {"query", "expected"} <= find_columns(tuple(cells)).keys()


def _header_row(rows: Iterable[Sequence[Any]]) -> int | None:
    near_top = enumerate(islice(rows, _HEADER_WITHIN))
    return next((number for number, row in near_top if _is_header(row)), None)


def _under_header(rows: Iterable[Row], name: str) -> Iterator[Record]:
    """Turn numbered rows, the first of which is the header, into records."""
    rows = iter(rows)
    header = next(rows).cells
    if twice := [cell for cell in header if cell and header.count(cell) > 1]:
        raise ExperimentError(f"{name} has two columns called {twice[0]!r}. Rename one.")
    columns = find_columns(tuple(header))
    needed = max(columns["query"] + columns["expected"]) + 1
    width = max(place for place, cell in enumerate(header) if cell) + 1
    rows = (row for row in rows if row.cells != header)
    for where, cells, _ in without_remarks(rows, columns["query"][0], columns["expected"][0]):
        if any(cells[width:]) or len(cells) < needed:
            raise ExperimentError(
                f"{where} ({cells[0][:40]!r}) does not fit the header's {width} columns. Put a "
                "query that holds the separator in double quotes, keep the separator before an "
                "empty cell, and delete rows that are not cases."
            )
        yield (
            where,
            {key: cell for key, cell in zip(header, [*cells, *[""] * width], strict=False) if key},
        )


@cache
def _own_csv() -> Any:
    """Load a second copy of csv's parser, since its limit on a cell holds for all who share it."""
    spec = importlib.util.find_spec("_csv")
    assert spec and spec.loader
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(MAX_FILE_BYTES)
    return parser


def _delimited_rows(text: str, name: str) -> Iterator[Row]:
    lines, csv = io.StringIO(text).readlines(), _own_csv()
    # The header is the one row whose words are known, so it settles the separator.
    for separator in ",\t;|，；":
        top = (line[:5000].split(separator) for line in lines)
        if (start := _header_row(top)) is not None:
            break
    else:
        raise ExperimentError(f"{name} {_NO_HEADER}")
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for row in reader:
            yield Row(f"{name}, row {number}", [cell.strip() for cell in row])
            number += 1
    except csv.Error as error:
        raise ExperimentError(
            f"{name}, row {number} cannot be read ({error}). Close each quoted cell, and double "
            "any quotation mark inside it."
        ) from None


def _workbook_rows(data: bytes, name: str, wanted: str | None) -> Iterator[Row]:
    sheets = {sheet.title: sheet for sheet in _open_workbook(data, name).worksheets}
    if wanted is not None and wanted not in sheets:
        raise ExperimentError(f"{name} has no sheet {wanted!r}. It has: {', '.join(sheets)}.")
    starts = {}
    for title in [wanted] if wanted else sheets:
        top = sheets[title].iter_rows(max_row=_HEADER_WITHIN, values_only=True)
        if sheets[title].max_row * sheets[title].max_column > MAX_WORKBOOK_CELLS:
            raise ExperimentError(f"{name} has a sheet of over {MAX_WORKBOOK_CELLS:,} cells.")
        if (start := _header_row(top)) is not None:
            starts[title] = start + 1
    if not starts:
        raise ExperimentError(f"{name} {_NO_HEADER}")
    if len(starts) > 1:
        raise ExperimentError(
            f"{name} has cases on several sheets: {', '.join(starts)}. Choose one with "
            f"load_cases(path, sheet={next(iter(starts))!r})."
        )
    [(title, first)] = starts.items()
    typed = _open_workbook(data, name, values=False) if _has_formulas(data) else sheets
    yield from _sheet_rows(sheets[title], typed[title], first, name)


def _has_formulas(data: bytes) -> bool:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = (archive.read(part) for part in archive.namelist() if "worksheets/" in part)
        return any(re.search(rb"<(\w+:)?f[ >/]", part) for part in parts)


def _sheet_rows(sheet: Any, formulas: Any, first: int, name: str) -> Iterator[Row]:
    """`sheet` has each formula's saved value, and `formulas` is the same sheet as it was typed."""
    columns = find_columns(tuple(cell.value for cell in sheet[first]))
    fields = [place for places in columns.values() for place in places]
    ends = sorted((columns["query"][0] + 1, columns["expected"][0] + 1))
    merged: dict[tuple[int, int], Any] = {}
    banners: set[int] = set()
    for area in sheet.merged_cells.ranges:
        numbers = range(area.min_row, area.max_row + 1)
        if area.min_col <= ends[0] and ends[1] <= area.max_col:
            banners.update(numbers)
        # A tool's name merged down beside its queries is stored in the first of those rows only.
        merged |= {(row, area.min_col): sheet.cell(area.min_row, area.min_col) for row in numbers}
    for number, row in enumerate(sheet.iter_rows(min_row=first), first):
        if number in banners:
            continue
        where = f"{name}, row {number}"
        cells = [merged.get((number, cell.column), cell) for cell in row]
        for cell in (cells[place] for place in fields):
            # A formula whose value is empty text has the type of text.
            unsaved = cell.value is None and cell.data_type == "n"
            if unsaved and formulas.cell(cell.row, cell.column).data_type == "f":
                raise ExperimentError(
                    f"{where}: the formula in {cell.coordinate} has no saved value. Open the "
                    "workbook in a spreadsheet program and save it, or type the value."
                )
        texts = ["" if cell.value is None else str(cell.value).strip() for cell in cells]
        yield Row(where, texts, bool(cells[columns["query"][0]].font.bold))


def _open_workbook(data: bytes, name: str, values: bool = True) -> Any:
    from openpyxl import load_workbook

    try:
        size = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
        if size <= MAX_FILE_BYTES:
            return load_workbook(io.BytesIO(data), data_only=values)
    except Exception as error:  # A damaged archive can fail in any of openpyxl's parsers.
        raise ExperimentError(f"{name} is not a readable .xlsx workbook ({error}).") from None
    raise ExperimentError(f"{name} unpacks to over the limit of {MAX_FILE_BYTES // 10**6} MB.")


def _json_values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value with its line: one for JSON, many for JSON Lines."""
    decoder, start, line, counted = json.JSONDecoder(), re.compile(r"\S"), 1, 0
    position = 0
    while found := start.search(text, position):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        try:
            value, position = decoder.raw_decode(text, found.start())
        except ValueError as error:
            raise ExperimentError(f"{name} is not valid JSON: {error}.") from None
        except RecursionError:
            raise ExperimentError(f"{name}, line {line} is nested too deeply.") from None
        yield line, value


def _json_records(text: str, name: str) -> Iterator[Record]:
    values = list(_json_values(text, name))
    if len(values) > 1:
        return ((f"{name}, line {line}", value) for line, value in values)
    return ((f"{name}, {where}", value) for where, value in records_in(values[0][1]))


def _yaml_records(text: str, name: str) -> Iterator[Record]:
    try:
        documents = parse_yaml(text)
    except (LoadError, RecursionError) as error:
        raise ExperimentError(f"Cannot read {name}. {error}") from None
    rows = records_in(documents[0] if len(documents) == 1 else documents)
    return ((f"{name}, {where}", value) for where, value in rows)


def records_in(value: Any) -> Iterator[Record]:
    """Yield the records of a list, a mapping of columns, a wrapper or a `{query: tool}` mapping."""
    if isinstance(value, Mapping):
        value = _unwrap(value)
    return (
        (f"row {number}", record)
        for number, record in enumerate(value if isinstance(value, Iterable) else [value], 1)
    )


def _unwrap(value: Mapping[Any, Any]) -> Iterable[Any]:
    if "id" in value and value.keys() & {"function", "ground_truth"}:  # One row of BFCL.
        return [value]
    if isinstance(value.get("messages"), list) and "query" not in find_columns(tuple(value)):
        return [value]
    if _is_header(value):
        if not all(isinstance(column, list | Mapping) for column in value.values()):
            return [value]
        columns = [
            list(item.values() if isinstance(item, Mapping) else item) for item in value.values()
        ]
        if len({len(column) for column in columns}) > 1:
            raise ExperimentError("The columns of the cases differ in length.")
        return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
    lists = [item for item in value.values() if isinstance(item, list) and item]
    lists = [item for item in lists if isinstance(item[0], Mapping | list | tuple)]
    return lists[0] if len(lists) == 1 else value.items()
