"""One Hypothesis search for an image on which a property fails, shrunk within a budget."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field

import hypothesis
from hypothesis.errors import Flaky
from hypothesis.strategies import SearchStrategy

from ssdgate.base.findings import ArtifactError, Cause
from ssdgate.images.picture import Picture
from ssdgate.survey.drawings import Drawings, Drawn
from ssdgate.survey.properties import Gap

_SHRINKING_RUNS = 400


class _CounterexampleError(Exception):
    pass


@dataclass
class Search:
    seed: int
    drawings: Drawings
    tried: int = 0
    failure: tuple[Drawn, ArtifactError] | None = None  # the smallest
    widest: tuple[Drawn, Gap] | None = None
    _failures: dict[Drawn, ArtifactError] = field(default_factory=dict)
    _runs_left: int = _SHRINKING_RUNS

    def run(
        self, examine: Callable[[Picture], Gap], strategy: SearchStrategy[Drawn], examples: int
    ) -> None:
        @hypothesis.seed(self.seed)
        @hypothesis.settings(
            max_examples=max(examples, 1),
            database=None,
            deadline=None,
            derandomize=False,
            phases=set(hypothesis.Phase) - {hypothesis.Phase.explain},
            report_multiple_bugs=False,
            verbosity=hypothesis.Verbosity.quiet,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(strategy)
        def search(drawn: Drawn) -> None:
            hypothesis.target(self.try_one(examine, drawn).error)
            if drawn in self._failures:
                raise _CounterexampleError

        with contextlib.suppress(_CounterexampleError, Flaky):
            if examples:
                search()

    def try_one(self, examine: Callable[[Picture], Gap], drawn: Drawn) -> Gap:
        gap = Gap()
        if drawn not in self._failures and self._runs_left > 0:
            self.tried += 1
            self._runs_left -= self.failure is not None
            try:
                gap = examine(self.drawings.picture(drawn))
            except ArtifactError as error:
                self._failures[drawn] = error
                if error.cause is Cause.CORRUPT_FILE:  # each crash costs a new worker
                    self._runs_left -= _SHRINKING_RUNS // 4
        if drawn in self._failures:
            self.failure = drawn, self._failures[drawn]  # Hypothesis ends on the smallest
        elif self.widest is None or gap.largest > self.widest[1].largest:
            self.widest = drawn, gap
        return gap
