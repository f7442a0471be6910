import os

import pytest

from tests.experiments.fakes import serving
from toolkit import case_set, compare, probabilities, sample_cases
from toolkit.experiments.demo import demo


def test_the_demo_is_live_each_time_and_overwrites_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOOLKIT_REPLAY", "only")
    (tmp_path / "toolkit-demo.png").write_bytes(b"mine")
    with serving() as server:
        demo(server.model)
        demo(server.model)
    assert len(server.queries) == 2 * (1 + 56)
    assert (tmp_path / "toolkit-demo.png").read_bytes() == b"mine"
    assert (tmp_path / "toolkit-demo-3.png").read_bytes().startswith(b"\x89PNG")
    assert os.environ["TOOLKIT_REPLAY"] == "only"
    shown = capsys.readouterr()
    assert all(text in shown.out for text in ("Human Message", "ci_low", "toolkit-demo-2.png"))
    assert "56 of 56 requests" in shown.err


@pytest.mark.live
def test_the_embedded_model_chooses_and_explains():
    shop = case_set("shop")
    result = compare(shop.tools, {"clear": {}}, sample_cases(shop.cases, 7), orders=1, refresh=True)
    assert set(result.trials["method"]) == {"probabilities"}
    assert result.trials["correct"].any()
    shares = probabilities(shop.tools, "Cancel order 12.").shares
    assert (shares.idxmax(), shares.sum()) == ("cancel_order", pytest.approx(1, abs=0.01))
