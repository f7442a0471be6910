import json
import re
from html.parser import HTMLParser
from typing import Annotated, Literal

import pytest
from hypothesis import given, strategies as st

from toolkit import (
    AIMessage,
    Run,
    ScriptedModel,
    StructuredTool,
    ToolMessage,
    ToolRuntime,
    compare,
    create_agent,
    tool,
)
from toolkit.core.messages import Exchange, HumanMessage
from toolkit.models.embedded.prompt import write_prompt
from toolkit.notebook import show
from toolkit.notebook.hints import hints
from toolkit.notebook.registry import ToolList
from toolkit.notebook.views.card import card_html

HOSTILE = '<img src=x onerror="alert(1)"></pre></style>$x$ &amp; \x1b[2J \u202e'
TAGS = "b br code del details div i ins pre small span style summary table td th tr"


class Page(HTMLParser):
    """Reads a view as a browser would, and fails on any markup that is not ours."""

    def __init__(self, html):
        super().__init__()
        self.open, self.text = [], ""
        self.feed(html)
        assert self.open == []

    def handle_starttag(self, tag, attributes):
        assert tag in TAGS.split()
        assert {name for name, _ in attributes} <= {"class", "style", "open"}
        self.open += [tag] * (tag != "br")

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.text += "" if self.open[-1] == "style" else data


def definition(description="Gives one thing for you.", name="find", **properties):
    schema = {"type": "object", "properties": properties}
    return StructuredTool(None, name, description, args_schema=schema)


def run_of(replies, tools):
    return create_agent(ScriptedModel(replies), tools).invoke("Go")


def long_run(rounds, calls, size):
    messages = [HumanMessage("Go")]
    for _ in range(rounds):
        made = [{"name": "f", "args": {"x": "a" * size}, "id": str(n)} for n in range(calls)]
        messages.append(AIMessage(tool_calls=made, source="live"))
        messages += [ToolMessage("b" * size, tool_call_id=call["id"]) for call in made]
    run = Run({"messages": messages})
    run.stop_reason = "max_steps"
    return run


def test_the_card_shows_what_the_model_is_told():
    @tool(approval=True)
    def book(seat: Annotated[Literal["A", "B"], "座位"], runtime: ToolRuntime, count: int = 1):
        """Book a seat on the train."""

    text = Page(show.html(book)).text
    for expected in (
        '"A" | "B" required座位',
        "default 1",
        "asks first",
        "model: runtime",
        "tokens",
    ):
        assert expected in text
    hosted, embedded = text[text.index("{") :].split("The embedded model")
    assert json.loads(hosted) == book.schema
    assert f"\n{embedded[embedded.index('{') :]}\n" in write_prompt([], [book.schema])


@given(st.text(st.characters(), min_size=1, max_size=30) | st.just(HOSTILE))
def test_text_stays_text_in_every_view(text):
    text = f"x{text}"
    made = definition(text, text, **{text: {"enum": [text], "description": text, "default": text}})
    call = {"name": text, "args": {text: text}, "id": text}
    reply = AIMessage(text, tool_calls=[call], reasoning=text, notes=[text], model=text)
    result = ToolMessage(text, tool_call_id=text, status="error", progress=[text], traceback=text)
    run = Run({"messages": [HumanMessage(text), reply, result]})
    run.stop_reason = "error"
    for subject in (made, ToolList([made]), run):
        for output in (Page(show.html(subject)).text, show.plain(subject)):
            assert not {"\x1b", "\u202e"} & set(output)
            output.encode()
    Page(card_html(made, earlier=definition()))


def test_a_comparison_escapes_its_labels_and_queries():
    model = ScriptedModel(lambda r: {"name": "find"} if "img" in str(r.tools) else "No.")
    result = compare(
        [definition()], {"a": {}, HOSTILE: {"find": HOSTILE}}, [(HOSTILE, "find")], model=model
    )
    html = show.html(result)
    assert Page(html).text.count("<img src=x") >= 2
    assert "mathjax_ignore" in html


def test_calls_are_paired_with_results_and_errors_are_marked():
    def divide(by: int):
        return [6 / number for number in [by]]

    calls = [{"name": "divide", "args": args} for args in ({"by": 2}, {"by": 0}, '{"by": ')]
    run = run_of([calls, "Done."], [divide])
    text = Page(show.html(run)).text
    assert "divide(by=2)✓ [3.0]divide(by=0)✗ exception" in text
    assert 'divide({"by": )✗ bad JSON' in text
    assert "Tracebacktest_views.py, line " in text
    assert "in divide\n    return [6 / number for number in [by]]\nZeroDivisionError" in text
    assert "Model → Tools: divide(by=2)" in text


def test_an_id_that_is_used_again_pairs_within_its_own_reply():
    call = {"name": "f", "args": {}, "id": "0"}
    pairs = [[AIMessage(tool_calls=[call]), ToolMessage(n, tool_call_id="0")] for n in "12"]
    text = show.plain(Run({"messages": [*pairs[0], *pairs[1], ToolMessage("3", tool_call_id="0")]}))
    assert text.splitlines()[:5] == ["Model:", "  f() → 1", "Model:", "  f() → 2", "Tool: 3"]


def test_live_replayed_and_scripted_are_told_apart():
    sources = ["live", "replayed", "scripted"]
    run = Run({"messages": [AIMessage(f"said {n}", source=s) for n, s in enumerate(sources)]})
    for source in sources:
        assert f"Model ({source})" in show.plain(run)
        assert Page(show.html(run)).text.count(source) == 2


def test_extra_prompting_is_shown_once():
    purpose = "Asked again for plain words."
    for notes in ([], [purpose]):
        reply = AIMessage("Hi", exchanges=[Exchange({}, {}, purpose)], notes=notes)
        assert show.html(Run({"messages": [reply]})).count(purpose) == 1


def test_a_view_has_no_timings_or_ids():
    first, second = (run_of([{"name": "f"}, "Done."], [tool(lambda: 1, name="f")]) for _ in "12")
    second.messages[1].seconds = second.messages[2].seconds = 12.0
    assert show.bundle(first) == show.bundle(second)
    assert len(show.html(first)) < 5000


@pytest.mark.parametrize(
    ("result", "answer", "marked"),
    [
        ("100 USD", "80 euros are 92 dollars.", "92"),
        ("sunny", "晴，气温２２度，湿度40%", "２２, 40"),
        (1200.5, "1. It is 1,200.50 for 80.\n2. Done.", ""),
        (60.9179, "About 60.92, or 61.", ""),
        ([1, 200, "07:15"], "200 at 7:15", ""),
        (60.9179, "About 60.8.", "60.8"),
    ],
)
def test_a_number_that_the_model_was_never_given_is_marked(result, answer, marked):
    script = ScriptedModel([{"name": "f", "args": {"guess": 92}}, answer])
    run = create_agent(script, [tool(lambda guess: result, name="f")]).invoke("Change 80 euros.")
    for view in show.bundle(run).values():
        assert re.findall(r"not in the question: ([^<\n]*)", view) == [marked] * bool(marked)
    assert run.answer == answer


def test_a_tools_key_is_masked_and_the_models_words_are_not(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789")
    leak = tool(lambda: "sk-0123456789", name="leak")
    assert "0123456789" not in str(show.bundle(run_of([{"name": "leak"}, "Done."], [leak])))
    assert "sk-0123456789" in show.html(run_of(["It is sk-0123456789."], []))


@pytest.mark.parametrize(
    ("rounds", "calls", "size"), [(1, 1, 10**6), (250, 1, 5000), (1000, 1, 10), (20, 128, 3000)]
)
def test_a_huge_run_is_folded_into_a_small_output(rounds, calls, size):
    bundle = show.bundle(long_run(rounds, calls, size))
    Page(bundle["text/html"])
    assert len(json.dumps(bundle)) < 100_000


def test_a_long_answer_is_shown_whole():
    answer = "All of this matters. " * 400
    assert answer in Page(show.html(run_of([answer], []))).text


def test_a_thousand_tools_give_a_small_output_and_a_whole_frame():
    tools = ToolList(definition(name=f"tool_{number}") for number in range(1000))
    assert len(show.html(tools)) < 50_000
    assert "1,000 tools" in show.plain(tools)
    assert len(tools.to_frame()) == 1000


def test_the_frame_has_a_row_for_each_message_or_call():
    calls = [{"name": "f", "args": {"n": n}, "id": f"c{n}"} for n in (1, 2)]
    reply = AIMessage("Both.", tool_calls=calls, usage={"input_tokens": 7, "output_tokens": 3})
    frame = run_of([reply, "Done."], [tool(lambda n: 1 / (n - 2), name="f")]).to_frame()
    assert list(frame["role"]) == ["user", "assistant", "assistant", "tool", "tool", "assistant"]
    assert list(frame["step"]) == [0, 1, 1, 1, 1, 2]
    assert list(frame["args"].dropna()) == [{"n": 1}, {"n": 2}]
    assert list(frame["status"].dropna()) == ["success", "error"]
    assert frame["input_tokens"].sum() == 7


def text_parameter(description):
    return {"type": "string", "description": description}


@pytest.mark.parametrize(
    ("made", "expected"),
    [
        (definition(""), "no description"),
        (definition("Looks things up."), "thin"),
        (definition("查询。"), "thin"),
        (definition(city={"type": "string"}), "No description for city"),
        (definition(unit=text_parameter("Unit: celsius or fahrenheit.")), "only in prose"),
        (definition(unit=text_parameter('Use "c" or "f" here')), "only in prose"),
        (definition(单位=text_parameter("温度单位：摄氏或华氏")), "only in prose"),
        (
            definition(
                "Sorts the rows. order is one of up and down.", order=text_parameter("How.")
            ),
            "prose",
        ),
        (definition(apiKey=text_parameter("Yours.")), "secret"),
        (definition(密码=text_parameter("用户的")), "secret"),
    ],
)
def test_each_pitfall_gets_its_hint(made, expected):
    (hint,) = hints(made)
    assert expected in hint


@pytest.mark.parametrize(
    "made",
    [
        definition("查询一个城市今天的天气。"),
        definition(city=text_parameter('City name, such as "Paris" or "Rome".')),
        definition(city=text_parameter("城市名，例如：北京、上海")),
        definition(city=text_parameter("A city name or a postcode.")),
        definition(unit={**text_parameter("c or f"), "enum": ["c", "f"]}),
        definition(max_tokens=text_parameter("Limit."), page_token=text_parameter("Cursor.")),
    ],
)
def test_a_good_tool_gets_no_hint(made):
    assert hints(made) == []


@pytest.mark.parametrize(
    ("first", "alike", "unlike"),
    [
        ("Search the shop for products.", "Search products in the shop.", "Cancel a shop order."),
        ("查询指定城市的天气情况", "查询指定城市的天气", "查询一个学生的考试成绩"),
    ],
)
def test_overlap_needs_no_spaces(first, alike, unlike):
    tools = [definition(first, "a"), definition(alike, "b"), definition(unlike, "c")]
    assert hints(tools[0], tools) == ["The description overlaps with b. Say what sets it apart."]


def test_a_trace_names_the_tools_offered_a_first_error_and_a_missing_return():
    @tool
    def prints():
        print("Hello.")

    @tool
    def wraps():
        try:
            return {}["first"]
        except KeyError as error:
            raise ValueError("second") from error

    model = ScriptedModel([[{"name": "prints"}, {"name": "wraps"}], "Done."])
    text = Page(create_agent(model, [prints, wraps]).invoke("Go.")._repr_html_()).text
    assert "Tools offered: prints, wraps" in text and "not what is printed" in text
    assert re.search(r"(?s)KeyError: 'first'.*direct cause.*ValueError: second", text)


def test_a_hint_does_not_ask_for_an_args_section_that_is_there():
    @tool
    def add(left: int, right: int):
        """Add two whole numbers together.

        Args:
            left: One number.
        """

    assert "No description for right. Give each a line" in Page(add._repr_html_()).text
