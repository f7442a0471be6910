"""Gets each trial its answer: from a recording where that is fair, and else from the model.

A hosted model can change under its name. If a case's recorded answer were compared with a much
later one, that drift would be credited to the edit. So such a recording is asked again.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace

from toolkit.core.model import ChatModel
from toolkit.experiments.answers import NO_ANSWER, Answer, answer
from toolkit.experiments.cost import Cost, Meter, expected_cost
from toolkit.experiments.design import Trial
from toolkit.experiments.errors import Stopped
from toolkit.experiments.judging import RIGHT
from toolkit.experiments.options import Options
from toolkit.experiments.progress import Tracker, reporter
from toolkit.experiments.scheduling import ask_live
from toolkit.util.errors import ModelError, ReplayMiss, ToolkitError

DAY = 24 * 60 * 60
MOST_FAILURES_IN_A_ROW = 20
# Faults that the next request may not have. Any other, such as a bad key, stops the experiment.
_PASSING = {"rate_limit", "server", "timeout", "bad_reply", "context", "truncated"}
_PASSING |= {"bad_request", "other"}


def run_trials(trials: Sequence[Trial], options: Options) -> list[str]:
    """Fill in each trial's `answer`, and give notes on what was asked again and what was spent."""
    firsts, rivals = _distinct(trials)
    meter = Meter(options.budget)
    is_paid = any(trial.arm.model.kind == "hosted" for trial in firsts)

    def spent() -> list[str]:
        about = "" if meter.is_counted else ", by estimate, as the server counts no tokens"
        return [f"Spent{about}: {cost}."] if is_paid and (cost := meter.spent).requests else []

    with reporter(options.progress) as report:
        tracker = Tracker(report, options.stop)
        for label in dict.fromkeys(trial.arm.label for trial in trials):
            tracker.score(label, 0, 0)
        try:
            with tracker.resumable():
                again = _answer_all(firsts, rivals, options, tracker, meter)
        except (KeyboardInterrupt, ModelError, Stopped) as error:
            for note in spent():
                error.add_note(note)
            raise
    note = f"Recorded answers asked for again, because the model may have changed since: {again:,}."
    return [note] * bool(again) + spent()


def estimate_trials(trials: Sequence[Trial], options: Options) -> Cost:
    """Give the cost of the requests that `run_trials` would send, and send none."""
    firsts, rivals = _distinct(trials)
    for trial in firsts:
        trial.replay = "only"
    live = _replay(firsts, rivals, options, Tracker(lambda _: None, options.stop))
    return expected_cost(live, len(firsts) - len(live))


def _distinct(trials: Sequence[Trial]) -> tuple[list[Trial], list[list[Trial]]]:
    """Give one trial for each different request, and the groups of them that are compared."""
    for model in {id(trial.arm.model): trial.arm.model for trial in trials}.values():
        model.begin_experiment()
    firsts: dict[object, Trial] = {}
    rivals: dict[object, list[Trial]] = defaultdict(list)
    for trial in trials:
        first = firsts.setdefault(trial.key if trial.arm.model.is_recorded else trial, trial)
        if trial is not first:
            first.twins.append(trial)
        if trial.arm.model.may_drift:
            rivals[id(trial.arm.model), trial.case.number].append(first)
    return [*firsts.values()], [*rivals.values()]


def _give(first: Trial, result: Answer, tracker: Tracker) -> None:
    """Give a trial and its twins their answer, which replaces any earlier one in the scores."""
    for trial in (first, *first.twins):
        _count(trial, -1, tracker)
        trial.answer = result
        _count(trial, 1, tracker)


def _count(trial: Trial, sign: int, tracker: Tracker) -> None:
    if trial.case.calls and _is_answered(trial):  # A question from `why` expects nothing.
        tracker.score(trial.arm.label, sign * (trial.outcome == RIGHT), sign)


def _replay(
    trials: list[Trial], rivals: list[list[Trial]], options: Options, tracker: Tracker
) -> list[Trial]:
    """Answer from recordings, and give the trials that are left for a model."""
    for trial in trials:
        tracker.check()
        model, request = trial.arm.model, trial.request()
        if options.refresh:
            trial.replay = "refresh"
        elif model.has_recording(request, trial.want):
            # A chain may have recordings of only its first replies.
            found = answer(model, replace(request, replay="only"), trial.want, trial.chain)
            if not isinstance(found.error, ReplayMiss):
                _give(trial, found, tracker)
    old = _mark_stale(rivals)
    return [trial for trial in trials if trial.answer is NO_ANSWER or trial in old]


def _answer_all(
    trials: list[Trial], rivals: list[list[Trial]], options: Options, tracker: Tracker, meter: Meter
) -> int:
    # Recordings come first, so that the number of live requests is known at once.
    live = _replay(trials, rivals, options, tracker)
    old = {trial for trial in live if trial.answer is not NO_ANSWER}
    paid = [trial for trial in live if trial.arm.model.kind == "hosted"]
    estimate = f"Estimate: {expected_cost(paid)}." if paid and options.progress else ""
    tracker.started = time.monotonic()
    tracker.expect(len(live), len(trials) - len(live), estimate)
    _ask(live, trials, options, tracker, meter)

    # Only a new answer can show that the model's id has changed.
    if superseded := _mark_stale(rivals):
        tracker.expect(len(superseded))
        _ask([trial for trial in trials if trial in superseded], trials, options, tracker, meter)
    if all(trial.answer.error for trial in trials) and (error := trials[0].answer.error):
        error.add_note("Every request failed, so there is nothing to compare.")
        raise error
    return len(old | superseded)


def _mark_stale(rivals: list[list[Trial]]) -> set[Trial]:
    """Mark recorded answers that are a day older than a rival's, or from another model id."""
    stale: set[Trial] = set()
    for group in rivals:
        if not (dated := [trial.answer for trial in group if _is_answered(trial)]):
            continue
        newest = max(dated, key=lambda each: each.created)
        is_complete = all(trial.answer is not NO_ANSWER for trial in group)
        latest = newest.created if is_complete else time.time()
        for trial in group:
            is_old = trial.answer.created < latest - DAY or trial.answer.model != newest.model
            if trial.answer.source == "replayed" and is_old:
                trial.replay = "refresh"
                stale.add(trial)
    return stale


def _is_answered(trial: Trial) -> bool:
    return trial.answer is not NO_ANSWER and trial.answer.error is None


def _ask(
    live: list[Trial], trials: list[Trial], options: Options, tracker: Tracker, meter: Meter
) -> None:
    """Put the `live` trials to their models, unless a model has stopped answering.

    Failures in a row do not show that it has: on a second run, only the requests that always fail
    are left. So before giving up, ask something that the model is known to answer.
    """
    answered = {id(trial.arm.model): trial for trial in trials if _is_answered(trial)}

    def still_answers(model: ChatModel) -> bool:
        if (trial := answered.get(id(model))) is None:
            return False
        # "default" asks a server live, and leaves the recording as it is.
        check = replace(trial, replay="default" if model.may_drift else "refresh")
        [(_, result)] = ask_live([check], options, tracker, meter, lambda _: False)
        return result.error is None

    live, failures = _grouped(live), 0
    last = {id(trial.arm.model): trial for trial in live}
    with closing(ask_live(live, options, tracker, meter, still_answers)) as results:
        for trial, result in results:
            model, error = trial.arm.model, result.error
            if isinstance(error, ToolkitError) and getattr(error, "kind", None) not in _PASSING:
                raise error
            failures = failures + 1 if error else 0
            if error is None:
                answered[id(model)] = trial
            elif failures + 1 == MOST_FAILURES_IN_A_ROW:
                # If nothing is answered yet, the far end is the least like what has failed.
                answered.setdefault(id(model), last[id(model)])
                if not still_answers(model):
                    error.add_note(
                        f"{failures + 1} requests in a row failed, so the experiment stopped."
                    )
                    raise error
                failures = 0
            _give(trial, result, tracker)
            tracker.advance(failed=error is not None)


def _grouped(trials: Iterable[Trial]) -> list[Trial]:
    """Put like requests together: a model then reads each list of tools only once.

    Lists that start at the same case are neighbours, so the variants' running scores keep pace.
    """
    groups: dict[object, dict[str, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        model = trial.arm.model
        groups[id(model), trial.want][trial.menu.text if model.is_recorded else ""].append(trial)
    return [
        trial
        for group in groups.values()
        for sharing in sorted(group.values(), key=lambda each: each[0].case.number)
        for trial in sharing
    ]
