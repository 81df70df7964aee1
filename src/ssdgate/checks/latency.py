"""Latency, by pytest-benchmark, on the worker's clock."""

from typing import Any

from ssdgate.checks.preconditions import running
from ssdgate.findings import Answer, ArtifactError, Cause, Check, Finding, NotRun, Outcome
from ssdgate.images.scenes import black_picture
from ssdgate.survey.survey import Subject

_WARMUP_ROUNDS = 2
_ROUNDS = 15


class _WorkerClock:
    """Advances only by the time that a worker reports, which leaves out the pipe."""

    __name__ = "worker_clock"  # pytest-benchmark prints its timer's name

    def __init__(self) -> None:
        self.seconds = 0.0

    def __call__(self) -> float:
        return self.seconds


WORKER_CLOCK = _WorkerClock()


def within_budget(subject: Subject, benchmark: Any) -> Answer:
    """`benchmark` is pytest-benchmark's fixture, marked with `timer=WORKER_CLOCK`."""
    if isinstance(runner := running(subject), NotRun):
        return runner
    budget = subject.survey.release.request.max_latency_ms
    feed = runner.contract.feed([*subject.survey.sample, black_picture()][0])

    def infer() -> None:
        WORKER_CLOCK.seconds += runner.time(feed)

    def finding(outcome: Outcome, message: str, fix: str | None = None) -> Answer:
        cause = Cause.TOO_SLOW if outcome is Outcome.FAIL else None
        return [Finding(Check.LATENCY, subject.name, outcome, message, cause, fix)]

    try:
        benchmark.pedantic(infer, rounds=_ROUNDS, warmup_rounds=_WARMUP_ROUNDS)
    except ArtifactError as error:
        return [error.finding(subject.name)]
    if benchmark.disabled:
        message = "It was not timed: pytest-benchmark is off, as it is under xdist."
        fix = "Run the latency suite on its own."
        return NotRun(message) if budget is None else finding(Outcome.INCONCLUSIVE, message, fix)

    median = subject.observed.latency_ms = 1000 * float(benchmark.stats.stats.median)
    if budget is None:
        return NotRun("measured, but there is no budget to hold it to")
    message = f"It takes {median:.3g} ms an image on one thread; the budget is {budget:g} ms."
    if median <= budget:
        return finding(Outcome.PASS, message)
    fix = "Quantize it, shrink its input or raise its score threshold; or raise --max-latency-ms."
    return finding(Outcome.FAIL, message, fix)
