"""Latency, by pytest-benchmark, on the worker's clock."""

import contextlib
from dataclasses import dataclass
from typing import Any

from ssdgate.base.findings import Answer, ArtifactError, Cause, Check, Finding, NotRun, Outcome
from ssdgate.checks.preconditions import running
from ssdgate.survey.measurements import Latency, Observed
from ssdgate.survey.runner import Runner
from ssdgate.survey.subject import Subject
from ssdgate.survey.timing import Estimate, Turns

_WARMUP_ROUNDS = 2
_ROUNDS = 11
_ROUNDS_AGAIN = (31, 101)


class _WorkerClock:
    """Advances only by the time that a worker reports, which leaves out the pipe."""

    __name__ = "worker_clock"  # pytest-benchmark prints its timer's name

    def __init__(self) -> None:
        self.seconds = 0.0

    def __call__(self) -> float:
        return self.seconds


WORKER_CLOCK = _WorkerClock()


@dataclass(frozen=True)
class _Budget:
    limit: float
    rival: Runner | None = None  # None: the limit is in milliseconds
    rival_name: str = ""

    def judge(self, measured: Estimate) -> Outcome:
        if measured.median + measured.noise <= self.limit:
            return Outcome.PASS
        return (
            Outcome.FAIL if measured.median - measured.noise > self.limit else Outcome.INCONCLUSIVE
        )

    def describe(self, measured: Estimate) -> str:
        figure = f"{measured.median:.3g} ± {measured.noise:.1g}"
        if self.rival:
            return f"It takes {figure} times as long as {self.rival_name} (limit {self.limit:g})."
        return f"It takes {figure} ms an image on one thread; the budget is {self.limit:g} ms."


def within_budget(subject: Subject, benchmark: Any) -> Answer:
    """`benchmark` is pytest-benchmark's fixture, marked with `timer=WORKER_CLOCK`."""
    if isinstance(runner := running(subject), NotRun):
        return runner
    budgets = _budgets(subject)
    rivals = (budget.rival for budget in budgets if budget.rival)
    turns = Turns([runner, *rivals], subject.survey.first_picture)
    try:
        _benchmark(turns, benchmark)
        # A slow spell passes, so nothing fails on its first measurement.
        for rounds in _ROUNDS_AGAIN:
            outcomes = {budget.judge(turns.estimate(budget.rival)) for budget in budgets}
            if outcomes <= {Outcome.PASS} or (
                rounds > _ROUNDS_AGAIN[0] and Outcome.INCONCLUSIVE not in outcomes
            ):
                break
            for _ in range(rounds):
                turns.take()
            turns.keep_last(rounds)
    except ArtifactError as error:
        return [error.finding(subject.name)]
    median = turns.estimate(None).median
    subject.observed.latency = Latency(median, turns.p90_ms(), 1000 * runner.load_seconds)
    findings = [_finding(subject, budget, turns) for budget in budgets]
    return findings or NotRun("measured, but there is no budget to hold it to")


def _benchmark(turns: Turns, benchmark: Any) -> None:
    def infer() -> None:
        WORKER_CLOCK.seconds += turns.take()

    benchmark.pedantic(infer, rounds=_ROUNDS, warmup_rounds=_WARMUP_ROUNDS)
    if benchmark.disabled:  # as under xdist, where it makes one call
        for _ in range(_ROUNDS + _WARMUP_ROUNDS):
            infer()
    turns.keep_last(_ROUNDS)


def _budgets(subject: Subject) -> list[_Budget]:
    release, observed = subject.survey.release, subject.observed
    declared, settings = observed.export.declared, release.config.settings
    budgets = []
    if (
        limit := release.request.max_latency_ms
        or declared.max_latency_ms
        or settings.max_latency_ms
    ):
        budgets.append(_Budget(limit))

    def against(rival: Observed | None, ratio: float | None, name: str) -> None:
        if ratio and rival and rival is not observed and rival.runner and not rival.problem:
            budgets.append(_Budget(ratio, rival.runner, name))

    reference, carried = subject.survey.reference, None
    # A ratio that was set for one machine says nothing between two.
    if (
        release.generated
        and reference
        and not (observed.export.runtime or reference.export.runtime)
    ):
        carried = release.generated.max_latency_ratio
    against(
        reference,
        declared.max_latency_ratio or settings.max_latency_ratio or carried,
        "the reference",
    )
    against(observed.previous, settings.baseline_latency_ratio, "its baseline")
    return budgets


def _finding(subject: Subject, budget: _Budget, turns: Turns) -> Finding:
    measured = turns.estimate(budget.rival)
    outcome, message = budget.judge(measured), budget.describe(measured)
    if outcome is Outcome.PASS:
        return Finding(Check.LATENCY, subject.name, outcome, message)
    crowded = subject.survey.shares_machine and not budget.rival
    if outcome is Outcome.INCONCLUSIVE or crowded:
        why = "Other xdist workers were running" if crowded else "That is within the noise"
        fix = "Time it on a quiet machine without xdist, or leave more room in the budget."
        return Finding(
            Check.LATENCY, subject.name, Outcome.INCONCLUSIVE, f"{message} {why}.", fix=fix
        )
    share = None
    with contextlib.suppress(ArtifactError):
        share = turns.network_share(_ROUNDS)
    fix = "Quantize it, or shrink its input or its backbone; or raise the budget."
    if share is None:
        message += " Its network cannot be timed apart from its post-processing."
    else:
        message += (
            f" The network takes {share:.0%} of the time, and post-processing {1 - share:.0%}."
        )
        fix = (
            fix if share > 0.5 else "Raise score_threshold, or lower the caps, in pipeline.config."
        )
    return Finding(Check.LATENCY, subject.name, outcome, message, Cause.TOO_SLOW, fix)
