"""The page, the Markdown and the workbook."""

import re
from html.parser import HTMLParser

import pytest
from hypothesis import given, strategies as st
from markdown_it import MarkdownIt
from openpyxl import load_workbook

from tests.experiments.fakes import TOOLS, VARIANTS, Chooser, cases, reader
from toolkit import ScriptedModel, Variant, compare, evaluate
from toolkit.experiments.reports.markdown import markdown

HOSTILE = '<script>x</script> | ![a](http://a.test/b) @team #12 `c` **d** $e$ &amp; "北京" \\'
OUR_TAGS = {"h2", "h3", "p", "strong", "blockquote", "code", "del", "ins"}
OUR_TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.addresses, self.pieces = set(), [], []
        self.feed(source)
        self.text = "".join(self.pieces)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.pieces.append(data)


def read(result, path):
    result.export(path)
    source = path.read_text("utf-8")
    return rendered(source) if path.suffix == ".md" else Page(source)


def rendered(source):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(source))


@pytest.mark.parametrize("name", ["r.html", "r.md"])
def test_a_report_has_every_part(tmp_path, name):
    result = compare(TOOLS, VARIANTS, cases(24), model=Chooser(), seed=7)
    page = read(result, tmp_path / name)
    for part in (
        result.verdict,
        "Does things Get the weather.",
        "weather 21",
        "8 fixed",
        "chooser",
    ):
        assert part in page.text
    assert re.search(r"seed\s*7", page.text) and {"del", "ins"} <= page.tags
    assert [each[:15] for each in page.addresses] == ["data:image/png;"] * 2 * (name == "r.html")


@pytest.mark.parametrize("name", ["r.html", "r.md"])
def test_text_stays_text(tmp_path, name):
    variants = {"old": {}, HOSTILE: Variant({"search": HOSTILE}, system_prompt=HOSTILE)}
    model = ScriptedModel(["Hi.", {"name": HOSTILE}])
    page = read(compare(TOOLS, variants, [(HOSTILE, None)], model=model), tmp_path / name)
    assert page.text.count(HOSTILE) >= 5 and not page.tags & {"script", "a"}
    assert all(each.startswith("data:") for each in page.addresses)
    if name == "r.md":
        assert not any(re.search(r"@\w|#\d|://", piece) for piece in page.pieces)


@given(st.text("\\`*_[]()<>|~&$#@:!-w.a北 \n", min_size=1).filter(str.strip))
def test_markdown_shows_any_query_as_it_is(query):
    result = evaluate(TOOLS, [(query, "search")], model=ScriptedModel("No."))
    page = rendered(markdown(result, None))
    assert page.tags <= OUR_TAGS and f"\n{' '.join(query.split())}\nsearch\n" in page.text


def test_a_change_deep_in_a_long_description_is_shown(tmp_path):
    start = " ".join(f"word{number}" for number in range(3000))
    variants = {"old": {"search": f"{start} before"}, "new": {"search": f"{start} after"}}
    source = markdown(compare(TOOLS, variants, cases(1), model=reader()), None)
    assert "word2999 <del>before</del> <ins>after</ins>" in source and len(source) < 3000


def test_reports_of_many_cases_stay_small_and_say_what_they_leave_out(tmp_path):
    many = [(f"{query} {'_*' * 200}", name) for query, name in cases(3000)]
    result = compare(TOOLS, dict(reversed(VARIANTS.items())), many, model=reader())
    for name, most in [("r.html", 600_000), ("r.md", 60_000)]:
        assert "of 1,000 rows" in read(result, tmp_path / name).text
        assert (tmp_path / name).stat().st_size < most


def test_a_report_of_failed_requests_says_so(tmp_path):
    model = ScriptedModel(["Hi.", OSError("down")])
    result = compare(TOOLS, VARIANTS, cases(1), model=model)
    for name in ("r.html", "r.md"):
        assert "request failed" in read(result, tmp_path / name).text


def test_the_workbook_says_what_was_compared_in_words(tmp_path):
    rows = [{"query": query, "tool": name, "my_id": query[-1]} for query, name in cases(6)]
    compare(TOOLS, VARIANTS, rows, model=reader()).export(tmp_path / "r.xlsx")
    workbook = load_workbook(tmp_path / "r.xlsx")
    values = {sheet.title: list(sheet.values) for sheet in workbook}
    assert values["summary"][0][:4] == ("Variant", "Cases", "Accuracy", "Accuracy, 95% low")
    assert workbook["summary"]["D2"].number_format == "0.0%"
    assert values["descriptions"][1] == ("vague", "weather", "weather", "Does things.")
    assert values["confusions"][1:] == [("vague", "weather", "search", 2)]
    assert values["changes"][1][3:] == ("Does things.", "Get the weather.", 1)
    assert values["trials"][0][-1] == "my_id"
