"""Latency, by pytest-benchmark, on the worker's clock."""

import contextlib
from collections.abc import Callable

from ssdgate.base.findings import (
    ArtifactError,
    Cause,
    Check,
    Figure,
    Judgement,
    Outcome,
    doubts,
    fails,
    passes,
)
from ssdgate.checks.answers import Latency
from ssdgate.checks.rules import Said, rule, running
from ssdgate.survey.runner import Runner
from ssdgate.survey.subject import Subject
from ssdgate.survey.timing import Estimate, Turns

WARMUP_ROUNDS = 2
ROUNDS = 11
# More rounds, unless the outcome so far is one of these.
_AGAIN = ((31, {Outcome.PASS}), (101, {Outcome.PASS, Outcome.FAIL}))


class _WorkerClock:
    """Advances only by the time that a worker reports, which leaves out the pipe."""

    __name__ = "worker_clock"  # pytest-benchmark prints its timer's name

    def __init__(self) -> None:
        self.seconds = 0.0

    def __call__(self) -> float:
        return self.seconds


WORKER_CLOCK = _WorkerClock()


# Calls its argument: twice to warm up, and then for each round.
Timer = Callable[[Callable[[], None]], object]


@rule(Check.LATENCY, running, otherwise="measured, but there is no budget to hold it to")
def within_its_milliseconds(subject: Subject, runner: Runner, timer: Timer) -> Said:
    release = subject.survey.release
    limit = (
        release.request.max_latency_ms
        or subject.export.declared.max_latency_ms
        or release.config.settings.max_latency_ms
    )
    turns = Turns(runner, None, subject.survey.first_picture)

    def infer() -> None:
        WORKER_CLOCK.seconds += turns.take()

    try:
        timer(infer)
        _settle(turns, limit)
    except ArtifactError as error:
        yield error.finding(subject.name)
        return
    yield Latency(turns.estimate().median, turns.p90_ms(), 1000 * runner.load_seconds)
    if limit:
        words = (
            f"It takes {turns.estimate()} ms an image on one thread; the budget is {limit:g} ms."
        )
        figure = Figure("milliseconds", turns.estimate().median, limit)
        yield _judgement(turns, words, figure, crowded=subject.survey.shares_machine)


@rule(Check.LATENCY, running, otherwise="it has no such budget")
def within_its_ratio_to_the_reference(subject: Subject, runner: Runner) -> Said:
    release, reference = subject.survey.release, subject.survey.reference
    ratio = subject.export.declared.max_latency_ratio or release.config.settings.max_latency_ratio
    # A ratio that was set for one machine says nothing between two.
    if release.generated and reference and not (subject.export.runtime or reference.export.runtime):
        ratio = ratio or release.generated.max_latency_ratio
    return _in_turns(subject, runner, reference, "the reference", ratio)


@rule(Check.LATENCY, running, otherwise="it has no baseline that runs")
def within_its_ratio_to_the_baseline(subject: Subject, runner: Runner) -> Said:
    ratio = subject.survey.release.config.settings.baseline_latency_ratio
    return _in_turns(subject, runner, subject.previous, "its baseline", ratio)


def judge_time(measured: Estimate, limit: float) -> Outcome:
    if measured.median + measured.noise <= limit:
        return Outcome.PASS
    return Outcome.FAIL if measured.median - measured.noise > limit else Outcome.INCONCLUSIVE


def _in_turns(
    subject: Subject, runner: Runner, rival: Subject | None, name: str, limit: float | None
) -> Said:
    if not (limit and rival) or rival is subject or rival.problem:
        return []
    turns = Turns(runner, rival.runner, subject.survey.first_picture)
    try:
        _settle(turns, limit)
    except ArtifactError as error:
        return [error.finding(subject.name)]
    words = f"It takes {turns.estimate()} times as long as {name} (limit {limit:g})."
    return [_judgement(turns, words, Figure(f"time over {name}", turns.estimate().median, limit))]


def _settle(turns: Turns, limit: float | None) -> None:
    # Under xdist pytest-benchmark makes only one call.
    turns.measure(ROUNDS, fresh=WARMUP_ROUNDS + ROUNDS - turns.taken)
    # A slow spell passes, so nothing fails on its first measurement.
    for rounds, settled in _AGAIN:
        if limit is None or judge_time(turns.estimate(), limit) in settled:
            return
        turns.measure(rounds, fresh=rounds)


def _judgement(turns: Turns, message: str, figure: Figure, *, crowded: bool = False) -> Judgement:
    outcome = judge_time(turns.estimate(), figure.limit or 0)
    if outcome is Outcome.PASS:
        return passes(message, figure=figure)
    if outcome is Outcome.INCONCLUSIVE or crowded:
        why = "Other xdist workers were running" if crowded else "That is within the noise"
        fix = "Time it on a quiet machine without xdist, or leave more room in the budget."
        return doubts(f"{message} {why}.", fix, figure=figure)
    share = None
    with contextlib.suppress(ArtifactError):
        share = turns.network_share(ROUNDS)
    fix = "Quantize it, or shrink its input or its backbone; or raise the budget."
    if share is None:
        message += " Its network cannot be timed apart from its post-processing."
    else:
        message += (
            f" The network takes {share:.0%} of the time, and post-processing {1 - share:.0%}."
        )
        if share <= 0.5:
            fix = "Export it with a higher score threshold, or lower caps."
    return fails(message, fix, Cause.TOO_SLOW, figure=figure)
