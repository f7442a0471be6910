import matplotlib
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from tests.experiments.fakes import TOOLS, VARIANTS, Chooser, cases, reader
from toolkit import (
    ScriptedModel,
    compare,
    evaluate,
    probabilities,
    sentence_effects,
    sweep_position,
)
from toolkit.experiments import ExperimentError
from toolkit.experiments.plots import figures

# A missing glyph and a collapsed layout are both warnings.
pytestmark = pytest.mark.filterwarnings("error::UserWarning")
KINDS = ["accuracy", "differences", "confusion", "tools", "outcomes"]
ODD = r"$\frac{ and $"


def drawn(figure):
    """Draw the figure, and give all its text."""
    assert isinstance(figure, Figure)
    assert figure._repr_png_().startswith(b"\x89PNG")
    return "\n".join(text.get_text() for text in figure.findobj(Text))


@pytest.fixture(scope="module")
def odd():
    tools = {"天气": "查天气。", ODD: "Odd.", "very_" * 30 + "long": "Long.", "search": "Search."}
    rows = [(f"{name} {number}", name) for name in tools for number in range(3)]
    variants = {"模糊": {"天气": "Does things."}, "_" + "long " * 40: {}, ODD: {}}
    return compare(tools, variants, rows, model=reader())


def test_the_plot_shows_the_summary_under_the_verdict():
    result = compare(TOOLS, VARIANTS, cases(30), model=reader())
    settings = dict(matplotlib.rcParams)
    figure = result.plot()
    span, dot = figure.axes[0].lines[:2]
    assert [*span.get_xdata(), *dot.get_xdata()] == result.summary.loc[
        "vague", ["ci_low", "ci_high", "accuracy"]
    ].tolist()
    assert figure.get_suptitle().replace("\n", " ") == result.verdict
    assert dict(matplotlib.rcParams) == settings


@pytest.mark.parametrize("kind", KINDS)
def test_odd_labels_stay_text(odd, kind):
    assert ODD in drawn(odd.plot(kind))


def test_chinese_is_drawn_where_there_is_a_font(odd):
    if not figures._installed_cjk_fonts():
        pytest.skip("no CJK font is installed")
    text = drawn(odd.plot())
    assert "模糊" in text
    assert figures.FONT_HINT not in text


@pytest.mark.parametrize("kind", ["accuracy", "confusion", "tools"])
def test_without_a_font_there_is_one_hint_and_no_box(odd, kind, monkeypatch):
    monkeypatch.setattr(figures, "_CJK_FONTS", ())
    text = drawn(odd.plot(kind))
    assert text.count(figures.FONT_HINT) == 1
    assert not set("模糊天气") & set(text)


def test_why_and_sweep_plots():
    tools = {"weather": f"Costs {ODD}. It does things. 查天气。", "search": "Search."}
    assert "70.0%" in drawn(probabilities(tools, f"weather {ODD}", model=Chooser()).plot())
    assert "+100 points" in drawn(
        sentence_effects(tools, "weather", "weather", model=reader()).plot()
    )
    assert "position 3" in drawn(sweep_position(TOOLS, cases(6), model=reader()).plot())


@pytest.mark.parametrize("kind", ["confusion", "tools"])
def test_many_tools_are_cut_to_what_can_be_read(kind):
    tools = {f"tool_{number}": "A tool." for number in range(200)}
    result = evaluate(
        tools, [(name, name) for name in tools], model=ScriptedModel("No.", loop=True)
    )
    figure = result.plot(kind)
    assert len(figure.axes[0].get_yticks()) == 15
    assert "most mistakes" in drawn(figure) or "15 of 200 tools" in drawn(figure)


@pytest.mark.parametrize("kind", KINDS)
def test_a_variant_with_no_answers_can_be_drawn(kind):
    result = compare(TOOLS, VARIANTS, cases(1), model=ScriptedModel(["No.", TimeoutError()]))
    text = drawn(result.plot(kind))
    assert "1 failed request left out" in text
    assert "nan" not in text


def test_an_unknown_plot_lists_the_known_ones(odd):
    with pytest.raises(ExperimentError, match="accuracy, differences"):
        odd.plot("pie")


def test_long_names_that_differ_in_the_middle_get_different_labels():
    names = [f"get_customer_account_{kind}_balance_by_identifier" for kind in ("open", "closed")]
    tools, own = dict.fromkeys(names, "A."), [(f"{name} 1", name) for name in names]
    axes = compare(tools, {"a": {}}, own, model=reader()).plot("confusion").axes[0]
    labels = [label.get_text() for label in axes.get_yticklabels()]
    assert "open" in labels[0] and "clos" in labels[1]
