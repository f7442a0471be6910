import re
from string import Formatter

import polib
import pytest

from tests.catalogue import CATALOGUE, texts
from tests.experiments.fakes import TOOLS, VARIANTS, cases, reader
from tests.notebook.test_views import Page
from tests.notebook.test_widgets import family
from toolkit import ScriptedModel, ToolkitError, compare, create_agent, improve, tool
from toolkit.course import check, hint
from toolkit.util.language import language


@pytest.fixture
def chinese(monkeypatch):
    monkeypatch.setenv("TOOLKIT_LANGUAGE", "zh")


def test_the_catalogue_has_every_text_with_the_same_fields_and_no_markup():
    def fields(text):
        return {part[1:] for part in Formatter().parse(text) if part[1] is not None}

    entries = polib.pofile(CATALOGUE)
    assert {entry.msgid for entry in entries.translated_entries()} == set(texts())
    for entry in entries:
        assert fields(entry.msgstr) == fields(entry.msgid), entry.msgid
        assert "<" not in entry.msgstr


@pytest.mark.parametrize(("given", "meant"), [("", "en"), (" ZH ", "zh"), ("zh_CN.UTF-8", "zh")])
def test_the_language_is_read_as_people_write_it(monkeypatch, given, meant):
    monkeypatch.setenv("TOOLKIT_LANGUAGE", given)
    assert language() == meant


def test_another_language_is_refused(monkeypatch):
    monkeypatch.setenv("TOOLKIT_LANGUAGE", "fr")
    with pytest.raises(ToolkitError, match="Use one of: en, zh"):
        language()


def english_in(text, *allowed):
    """Give the English words that are not names from the test's own tools and cases."""
    own = {"weather", "search", "clock", "vague", "clear", "scripted", "token", "no", "tool", "try"}
    return set(re.findall(r"[A-Za-z]{2,}", text)) - own - set(allowed)


def test_a_result_its_plots_and_its_lab_are_chinese(chinese, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = compare(TOOLS, VARIANTS, cases(30), model=reader(), progress=False)
    assert result.verdict.startswith("'clear' 优于 'vague'，准确率相差 33 个百分点")
    assert list(result.summary["decision"]) == ["baseline", "better"]
    assert not english_in(Page(result._repr_html_()).text)
    for kind in ("accuracy", "differences", "confusion", "tools", "outcomes"):
        labels = result.plot(kind).findobj(lambda each: hasattr(each, "get_text"))
        words = " ".join(label.get_text() for label in labels)
        assert not english_in(words.partition("No installed font")[0]) or "[1]" in words, kind
    parts = family(result.widget())
    captions = [getattr(part, "description", "") for part in parts]
    assert "采用这一版" in captions and not english_in(" ".join(captions))


def test_a_card_a_trace_and_feedback_are_chinese(chinese, capsys):
    @tool
    def 除(甲: int, 乙: int = 0):
        return 甲 / 乙

    assert "提示：没有描述" in Page(除._repr_html_()).text.replace("提示 ", "提示：")
    run = create_agent(
        ScriptedModel([{"name": "除", "args": {"甲": 1, "乙": 2}}, "七。"]), [除]
    ).invoke("？")
    assert not english_in(Page(run._repr_html_()).text)
    assert repr(check("7.1", lambda low, high: "better")).startswith("练习 7.1：有错。区间为")
    hint("7.1")
    assert not english_in(capsys.readouterr().out)


def test_what_a_model_is_told_does_not_follow_the_language(monkeypatch):
    @tool(max_result_chars=5, cache=60)
    def repeat(text: str, times: int = 2):
        return text * times

    def told(edition):
        monkeypatch.setenv("TOOLKIT_LANGUAGE", edition)
        arguments = [{"text": "abcdef", "times": None}, {"txt": 1}, '{"text']
        calls = [{"name": "repeat", "args": each} for each in arguments]
        model = ScriptedModel([[*calls, {"name": "other"}], "Done."])
        create_agent(model, [repeat]).invoke("Go.")
        writer = ScriptedModel(lambda _: "rain, sun")
        tools = [TOOLS[0].replace(description="Does things."), *TOOLS[1:]]
        improve(tools, cases(12), model=(chooser := reader()), writer=writer, progress=False)
        requests = [*model.requests, *writer.requests, *chooser.requests]
        return [([x.content for x in each.messages], each.tools) for each in requests]

    assert told("zh") == told("en")
