"""`estimate`, the figures that a hosted run shows, and `budget`."""

import pytest

from tests.experiments.fakes import TOOLS, VARIANTS, Chooser, cases, serving
from toolkit import chat_model, compare, estimate, load_tools
from toolkit.experiments import ExperimentError, Stopped

USAGE = {"prompt_tokens": 900, "completion_tokens": 100}


def test_an_estimate_asks_nothing_and_leaves_out_what_is_recorded():
    with serving() as server:
        before = estimate(TOOLS, {**VARIANTS, "copy": {}}, cases(6), model=server.model, repeats=2)
        assert (before.requests, before.recorded, before.price, server.queries) == (24, 0, None, [])
        compare(TOOLS, VARIANTS, cases(4), model=server.model)
        server.queries.clear()
        after = estimate(TOOLS, VARIANTS, cases(6), model=server.model)
        assert (after.requests, after.recorded, server.queries) == (4, 8, [])
        assert estimate(TOOLS, VARIANTS, cases(6), model=server.model, refresh=True).requests == 12


def test_the_price_is_the_seller_s_and_needs_no_key():
    cost = estimate(TOOLS, VARIANTS, cases(300), model="openai:gpt-4o-2024-08-06")
    assert cost.price == pytest.approx(
        (2.5 * cost.input_tokens + 10 * cost.output_tokens) / 1e6, 0.01
    )
    assert f"600 requests with {cost.input_tokens:,} input" in str(cost)
    for model in ("openai:unheard-of", chat_model("gpt-4o", "http://127.0.0.1:9/v1")):
        assert estimate(TOOLS, VARIANTS, cases(3), model=model).price is None
    assert estimate(TOOLS, VARIANTS, cases(3), model="local").price == 0


def test_a_large_real_server_is_seen_to_cost_millions(public_data):
    tools = load_tools(public_data / "mcp-github" / "toolsnaps")
    queries = [(f"question {number}", None) for number in range(50)]
    variants = {"old": {}, "new": {tools[0].name: "New."}}
    assert 2.3e6 < estimate(tools, variants, queries, model="openai:gpt-4o").tokens < 3.5e6


def test_a_hosted_run_says_what_it_will_spend_and_what_it_spent(capsys):
    with serving() as server:
        server.usage = USAGE
        cost = estimate(TOOLS, VARIANTS, cases(6), model=server.model)
        result = compare(TOOLS, VARIANTS, cases(6), model=server.model)
        assert capsys.readouterr().err.startswith(f"Estimate: {cost}.\n")
        assert result.notes[-1].startswith("Spent: 12 requests with 10,800 input and 1,200 output")
        assert list(result.summary["prompt_tokens"]) == [900, 900]
        again = compare(TOOLS, VARIANTS, cases(6), model=server.model)
    assert "Spent" not in repr(again) and list(again.summary["prompt_tokens"]) == [900, 900]


@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_budget_holds_although_the_guess_is_low_and_nothing_is_lost(concurrency):
    with serving() as server:
        server.usage = USAGE
        keywords = {"model": server.model, "concurrency": concurrency, "progress": False}
        with pytest.raises(Stopped, match=r"budget of 5,500\. Stopped with 5 of 12") as stop:
            compare(TOOLS, VARIANTS, cases(6), budget=5500, **keywords)
        assert len(server.queries) == 5 and "Spent: 5 requests" in stop.value.__notes__[0]
        result = compare(TOOLS, VARIANTS, cases(6), budget=7100, **keywords)
    assert result.trials["source"].value_counts().to_dict() == {"live": 7, "replayed": 5}


def test_a_budget_holds_where_no_tokens_are_counted_and_where_choices_are_read():
    with serving() as server:
        for model in (server.model, Chooser()):
            half = estimate(TOOLS, VARIANTS, cases(6), model=model).tokens // 2
            with pytest.raises(Stopped, match=r"Stopped with [56] of 12"):
                compare(TOOLS, VARIANTS, cases(6), model=model, budget=half)


def test_a_budget_that_fits_no_request_sends_none():
    with serving() as server:
        with pytest.raises(Stopped, match="needs about"):
            compare(TOOLS, VARIANTS, cases(6), model=server.model, budget=10)
        with pytest.raises(ExperimentError, match=r"budget is 2\.5"):
            compare(TOOLS, VARIANTS, cases(6), model=server.model, budget=2.5)
    assert server.queries == []
