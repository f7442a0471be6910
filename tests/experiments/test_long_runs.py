import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import IPython
import nbformat
import pytest
from nbclient import NotebookClient

from tests.experiments.fakes import TOOLS, VARIANTS, Chooser, cases, reader, serving
from toolkit import ModelError, ReplayMiss, ScriptedModel, compare, evaluate, export_recordings
from toolkit.experiments import Stopped, runner
from toolkit.models import recordings

EDITED = {**VARIANTS, "clear": {"weather": "Get the forecast."}}
ROOT = Path(__file__).parents[2]

# Before it replays, an experiment asks one's own server which model is loaded.
CHECK = 1


@pytest.fixture
def server():
    with serving() as state:
        yield state


def asked(server, variants=VARIANTS, **options):
    """Run twelve cases, and give the result with the number of requests that it sent."""
    before = len(server.queries)
    result = compare(TOOLS, variants, cases(12), model=server.model, **options)
    return result, len(server.queries) - before


def age_recordings(days):
    for key in recordings.own_keys():
        old = recordings.read(key)
        recordings.save(old._replace(created=old.created - days * runner.DAY))


def test_a_rerun_asks_once_and_an_edit_asks_only_its_variant(server, capsys, tmp_path):
    first, sent = asked(server)
    assert sent == 24
    assert "0 of 24 requests" in capsys.readouterr().err
    again, sent = asked(server)
    assert (sent, tuple(capsys.readouterr())) == (CHECK, ("", ""))
    assert again.summary.equals(first.summary)
    assert again.notes == ["Replayed from recordings: 24 of 24 answers."]
    assert export_recordings(tmp_path / "kept.jsonl", again) == 24
    seen = []
    assert asked(server, EDITED, progress=seen.append)[1] == 12 + CHECK
    assert seen[0].text == "12 of 24 requests, 12 from recordings"
    assert [progress.done for progress in seen] == list(range(12, 25))
    assert seen[1].seconds_left > 0
    assert asked(server, refresh=True)[1] == 24


def test_identical_variants_share_their_requests(server):
    result, sent = asked(server, {"a": {}, "b": {}})
    assert (sent, len(result.trials)) == (12, 24)
    assert result.notes[0] == "'b' offers exactly the same tools as 'a'."
    assert result.notes[1].startswith("Spent, by estimate, as the server counts no tokens: 12 req")


def test_a_changed_model_id_is_not_credited_to_the_edit(server):
    asked(server)
    server.model_id = "mock-2"
    result, sent = asked(server, EDITED)
    assert (sent, set(result.trials["model"])) == (24 + CHECK, {"mock-2"})
    assert set(result.trials["source"]) == {"live"}
    assert asked(server, EDITED)[1] == CHECK
    # The first edit's answers are now the odd ones out.
    assert asked(server)[1] == 12 + CHECK


def test_an_old_baseline_is_asked_again_only_when_it_meets_new_answers(server):
    asked(server)
    age_recordings(2)
    assert asked(server)[1] == CHECK
    seen = []
    assert asked(server, EDITED, progress=seen.append)[1] == 24 + CHECK
    assert seen[0].text == "0 of 24 requests"


def test_the_embedded_kind_of_model_never_goes_stale():
    compare(TOOLS, VARIANTS, cases(6), model=Chooser())
    age_recordings(400)
    model = Chooser()
    compare(TOOLS, EDITED, cases(6), model=model)
    assert sum(map(len, model.batches)) == 6


def test_failed_requests_are_left_out_of_the_pairs_and_retried(server):
    server.status = lambda query: 500 if query == "weather 0" else 200
    result, _ = asked(server)
    assert result.summary[["n", "errors"]].to_numpy().tolist() == [[11, 1], [11, 1]]
    assert result.summary.loc["clear", "diff"] == pytest.approx(3 / 11)
    assert result.trials["correct"].isna().sum() == 2
    assert "2 of 24 requests failed" in result.notes[0]
    server.status = lambda query: 200
    assert asked(server)[1] == 2 + CHECK


def test_a_failure_on_one_side_is_no_flip():
    model = ScriptedModel(
        [TimeoutError(), {"name": "search"}, {"name": "weather"}, {"name": "search"}]
    )
    result = compare(TOOLS, VARIANTS, cases(2), model=model)
    assert result.flips.empty
    assert result.summary["n"].tolist() == [1, 2]
    assert result.summary.loc["clear", "diff"] == 0


def test_one_failed_choice_does_not_spoil_its_batch():
    class Cramped(Chooser):
        def choose(self, requests):
            for request in requests:
                if request.messages[-1].content == "search 1":
                    raise ModelError("The prompt is too long.", "context")
                yield from super().choose([request])

    table = evaluate(TOOLS, cases(4), model=Cramped(), orders=1).trials
    assert table["outcome"].tolist() == ["right", "request failed", "right", "right"]


def test_a_variant_with_no_answers_has_no_verdict():
    result = compare(TOOLS, VARIANTS, cases(1), model=ScriptedModel(["no", TimeoutError()]))
    assert result.verdict.startswith("No case was answered under both")


@pytest.mark.parametrize(("status", "most"), [(401, 1), (400, runner.MOST_FAILURES_IN_A_ROW)])
def test_a_hopeless_run_stops_early(server, status, most):
    server.status = lambda query: status
    with pytest.raises(ModelError):
        evaluate(TOOLS, cases(300), model=server.model, concurrency=1)
    assert len(server.queries) == most


@pytest.mark.parametrize("status", [400, 429, 500])
@pytest.mark.parametrize("failing", [range(0, 135, 3), range(45)])
def test_lasting_failures_give_the_same_result_every_time(server, status, failing):
    server.retry_after = "0"
    server.status = lambda query: status if int(query.split()[1]) in failing else 200
    if status == 429:  # A server that has never answered is taken to refuse everything.
        evaluate(TOOLS, cases(135)[-1:], model=server.model, orders=1)
    first, *later = (evaluate(TOOLS, cases(135), model=server.model, orders=1) for _ in range(3))
    assert first.summary.loc["tools", ["n", "errors"]].tolist() == [90, 45]
    assert all(result.summary.equals(first.summary) for result in later)


def test_recorded_answers_do_not_hide_a_server_that_is_down(server):
    evaluate(TOOLS, cases(30), model=server.model)
    server.status = lambda query: 503
    with pytest.raises(ModelError, match="in a row"):
        evaluate(TOOLS, cases(300), model=server.model, concurrency=1)
    assert len(server.queries) == 30 + CHECK + runner.MOST_FAILURES_IN_A_ROW


def test_no_result_is_made_of_failures_alone():
    with pytest.raises(TimeoutError, match="Every request failed"):
        evaluate(TOOLS, cases(3), model=ScriptedModel([TimeoutError("slow")], loop=True))


def test_a_replay_miss_is_an_error_not_a_score(server, monkeypatch):
    monkeypatch.setenv("TOOLKIT_REPLAY", "only")
    with pytest.raises(ReplayMiss):
        asked(server)
    assert not server.queries


def test_concurrency_backs_off_to_what_the_server_allows(server):
    seats = threading.Semaphore(2)

    def two_at_a_time(query):
        if not seats.acquire(blocking=False):
            return 429
        time.sleep(0.01)
        seats.release()
        return 200

    server.status = two_at_a_time
    result = evaluate(TOOLS, cases(60), model=server.model, concurrency=16)
    assert result.summary.loc["tools", ["n", "errors"]].tolist() == [60, 0]
    assert len(server.queries) < 150


def test_a_request_that_is_always_refused_fails_alone(server):
    server.status, server.retry_after = lambda query: 429 if query == "weather 0" else 200, "0"
    assert asked(server)[0].summary["errors"].tolist() == [1, 1]


def test_a_very_long_wait_is_refused_with_the_reason(server):
    server.status, server.retry_after = lambda query: 429, "3600"
    with pytest.raises(ModelError, match="keeps refusing"):
        asked(server, concurrency=1)
    assert len(server.queries) == 1


@pytest.mark.parametrize("how", [KeyboardInterrupt, Stopped])
def test_an_ended_run_resumes(server, how):
    stop = threading.Event()

    def end(progress):
        if progress.done == 10:
            if how is KeyboardInterrupt:
                raise KeyboardInterrupt
            stop.set()

    model = Chooser()
    for each in (server.model, model):
        stop.clear()
        with pytest.raises(how, match="10 of 24 requests answered"):
            compare(TOOLS, VARIANTS, cases(12), model=each, concurrency=1, progress=end, stop=stop)
        assert compare(TOOLS, VARIANTS, cases(12), model=each).summary["n"].tolist() == [12, 12]
    assert len(server.queries) - CHECK == sum(map(len, model.batches)) == 24


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_stop_does_not_wait_for_a_slow_server(server, concurrency):
    stop, release, seen = threading.Event(), threading.Event(), []
    server.status = lambda query: stop.set() or (200 if release.wait(20) else 500)
    try:
        with pytest.raises(Stopped):
            asked(server, stop=stop, concurrency=concurrency, progress=seen.append)
        assert seen[-1].done == 0
    finally:
        release.set()


def test_a_killed_process_loses_no_finished_answer(server):
    code = f"""
import os
from tests.experiments.fakes import *
from toolkit import compare
model = chat_model("mock", base_url={server.url!r}, concurrency=1)
compare(TOOLS, VARIANTS, cases(12), model=model, progress=lambda p: p.done == 9 and os._exit(3))
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=False).returncode == 3
    assert asked(server)[1] == 15 + CHECK


def test_a_corrupt_recording_is_asked_again(server):
    asked(server)
    recordings.path_of(min(recordings.own_keys())).write_bytes(b'{"key": "tru')
    lost = 24 - len(recordings.own_keys())
    assert asked(server)[1] - CHECK == lost > 0


def test_thread_and_process_executors(server):
    expected = compare(TOOLS, VARIANTS, cases(12), model=reader()).summary
    for executor in (ThreadPoolExecutor(3), ProcessPoolExecutor(1, get_context("spawn"))):
        with executor:
            result, sent = asked(server, executor=executor, refresh=True)
            assert executor.submit(abs, -1).result() == 1
        assert sent == 24
        assert result.summary.equals(expected)


def test_a_dask_cluster(server):
    distributed = pytest.importorskip("distributed")
    refused = set()
    server.status = lambda query: 200 if query in refused else refused.add(query) or 429
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with distributed.Client(**options, host="127.0.0.1") as client:
        result, sent = asked(server, executor=client.get_executor())
        assert (sent, result.summary["errors"].sum()) == (36, 0)
        assert asked(server, EDITED, executor=client)[1] == 12 + CHECK
    assert result.summary["accuracy"].tolist() == pytest.approx([2 / 3, 1])


def test_progress_in_a_kernel_leaves_nothing_and_an_interrupt_resumes(server):
    setup = f"""
import _thread, sys, toolkit
# IPython 7 puts a package named tests on the path.
sys.path = [folder for folder in sys.path if not folder.endswith("extensions")]
from tests.experiments.fakes import *
model = chat_model("mock", base_url={server.url!r})
run = lambda **options: toolkit.compare(TOOLS, VARIANTS, cases(12), model=model, **options)
"""
    interrupted = "run(concurrency=1, progress=lambda p: p.done == 5 and _thread.interrupt_main())"
    cells = [
        nbformat.v4.new_code_cell(code) for code in (setup, interrupted, "a = run()", "b = run()")
    ]
    notebook = nbformat.v4.new_notebook(cells=cells)
    client = NotebookClient(notebook, allow_errors=True, resources={"metadata": {"path": ROOT}})
    client.on_notebook_start = lambda notebook: setattr(client.kc, "allow_stdin", True)
    client.execute()
    _, [error], live, replayed = (cell.outputs for cell in notebook.cells)
    assert error.ename == "KeyboardInterrupt"
    if IPython.version_info >= (8,):  # IPython 7 does not show an exception's notes.
        assert "5 of 24 requests answered" in "".join(error.traceback)
    assert replayed == []
    assert live == [{"output_type": "display_data", "data": {}, "metadata": {}}]
    assert len(server.queries) == 24 + 2 * CHECK
