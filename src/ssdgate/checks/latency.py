"""Latency, by pytest-benchmark, on the worker's clock."""

import contextlib
from collections.abc import Callable

from ssdgate.base.findings import (
    Cause,
    Check,
    Figure,
    Judgement,
    ModelError,
    Outcome,
    fails,
    inconclusive,
    passes,
)
from ssdgate.checks.answers import Latency
from ssdgate.checks.rules import Results, rule, running
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.timing import Estimate, Turns
from ssdgate.subjects.subject import Capability

WARMUP_ROUNDS = 2
ROUNDS = 11
# Pairs of a number of further rounds, and the outcomes that make them unnecessary.
_RETRIES = ((31, {Outcome.PASS}), (101, {Outcome.PASS, Outcome.FAIL}))


class _WorkerClock:
    """A clock that advances only by the inference time that a worker reports."""

    __name__ = "worker_clock"  # pytest-benchmark prints its timer's name

    def __init__(self) -> None:
        self.seconds = 0.0

    def __call__(self) -> float:
        return self.seconds


WORKER_CLOCK = _WorkerClock()


# Calls its argument: twice to warm up, and then for each round.
Timer = Callable[[Callable[[], None]], object]


@rule(Check.LATENCY, running, Capability.TIMING, otherwise="measured, but there is no budget")
def within_its_milliseconds(case: Case, timer: Timer) -> Results:
    release = case.release
    limit = release.request.max_latency_ms or case.export.declared.max_latency_ms
    limit = limit or release.config.settings.max_latency_ms
    turns = Turns(case.subject, None, case.images.first)

    def infer() -> None:
        WORKER_CLOCK.seconds += turns.take()

    try:
        timer(infer)
        _measure_until_clear(turns, limit)
    except ModelError as error:
        yield error.finding(case.name)
        return
    yield Latency(turns.estimate().median, turns.p90_ms(), 1000 * case.subject.load_seconds)
    if limit:
        words = f"It takes {turns.estimate()} ms an image on one thread"
        figure = Figure("milliseconds", turns.estimate().median, limit)
        message = f"{words}; the budget is {limit:g} ms."
        yield _judgement(turns, message, figure, crowded=case.shares_machine)


@rule(Check.LATENCY, running, Capability.TIMING, otherwise="it has no such budget")
def within_its_ratio_to_the_reference(case: Case) -> Results:
    release, reference = case.release, case.reference
    ratio = case.export.declared.max_latency_ratio or release.config.settings.max_latency_ratio
    # A ratio that was set for one machine says nothing between two.
    if release.generated and reference and not (case.export.python or reference.export.python):
        ratio = ratio or release.generated.max_latency_ratio
    return _compare_times(case, reference, "the reference", ratio)


@rule(Check.LATENCY, running, Capability.TIMING, otherwise="it has no baseline that runs")
def within_its_ratio_to_the_baseline(case: Case) -> Results:
    ratio = case.release.config.settings.baseline_latency_ratio
    return _compare_times(case, case.previous, "its baseline", ratio)


def judge_time(measured: Estimate, limit: float) -> Outcome:
    if measured.median + measured.noise <= limit:
        return Outcome.PASS
    return Outcome.FAIL if measured.median - measured.noise > limit else Outcome.INCONCLUSIVE


def _compare_times(case: Case, other: Case | None, name: str, limit: float | None) -> Results:
    if not (limit and other) or other is case or other.problem:
        return []
    turns = Turns(case.subject, other.subject, case.images.first)
    try:
        _measure_until_clear(turns, limit)
    except ModelError as error:
        return [error.finding(case.name)]
    words = f"It takes {turns.estimate()} times as long as {name} (limit {limit:g})."
    return [_judgement(turns, words, Figure(f"time over {name}", turns.estimate().median, limit))]


def _measure_until_clear(turns: Turns, limit: float | None) -> None:
    # Under xdist pytest-benchmark makes only one call.
    turns.measure(ROUNDS, fresh=WARMUP_ROUNDS + ROUNDS - turns.taken)
    # A machine can be slow for a moment, so nothing fails on its first measurement.
    for rounds, settled in _RETRIES:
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
        return inconclusive(f"{message} {why}.", fix, figure=figure)
    share = None
    with contextlib.suppress(ModelError):
        share = turns.network_share(ROUNDS)
    fix = "Quantize it, or shrink its input or its backbone; or raise the budget."
    if share is None:
        message += " Its network cannot be timed apart from its post-processing."
    else:
        message += (
            f" The network takes {share:.0%} of the time, and post-processing {1 - share:.0%}."
        )
        if share <= 0.5:
            fix = "Export it with a higher score threshold, or lower max detections."
    return fails(message, fix, Cause.TOO_SLOW, figure=figure)
