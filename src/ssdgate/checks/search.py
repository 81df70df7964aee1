"""Hypothesis's search for an image that breaks one rule, shrunk within a budget."""

import contextlib
from collections.abc import Callable, Sequence

import hypothesis
from hypothesis import strategies as st
from hypothesis.errors import Flaky

from ssdgate.base.findings import Cause, Judgement
from ssdgate.evaluation.fuzz_cache import Drawn
from ssdgate.images.frames import Frame
from ssdgate.images.picture import Picture
from ssdgate.images.scenes import Colour
from ssdgate.images.strategies import scenes

_SHRINKING_RUNS = 400
_TO_FIND_IT_AGAIN = 50

# Returns the failure on an image, if any, and an error for the search to maximize.
Trial = Callable[[Drawn], tuple[Judgement | None, float]]
Test = Callable[[], None]  # under @given


class _CounterexampleError(Exception):
    pass


class Search:
    def __init__(
        self, trial: Trial, *, seed: int, examples: int, photos: Sequence[Picture]
    ) -> None:
        self._trial, self._seed, self._examples = trial, seed, examples
        self.photos = photos
        self.tried = 0
        self.failure: tuple[Drawn, Judgement] | None = None  # the smallest
        self._failures: dict[Drawn, Judgement] = {}
        self._runs_left = _SHRINKING_RUNS

    def holds_on(self, drawn: Drawn) -> None:
        """Raise if the rule fails on this image. Each test under @given calls this."""
        hypothesis.target(self.try_one(drawn))
        if drawn in self._failures:
            raise _CounterexampleError

    def try_flat(self, *colours: Colour) -> None:
        for colour in colours:
            if not self.failure:
                self.try_one(Frame(colour))
                if self.failure:  # Hypothesis shrinks only what it drew itself
                    self._run(self.test_of(_darker_than(colour)), _TO_FIND_IT_AGAIN)

    def share_among(self, *tests: Test) -> None:
        """Run the tests, each on an equal part of the examples."""
        for number, test in enumerate(tests):
            if not self.failure:
                self._run(test, len(range(number, self._examples, len(tests))))

    def test_of(self, strategy: st.SearchStrategy[Drawn]) -> Test:
        @hypothesis.given(strategy)
        def test(drawn: Drawn) -> None:
            self.holds_on(drawn)

        return test

    def try_one(self, drawn: Drawn) -> float:
        figure = 0.0
        if drawn not in self._failures and self._runs_left > 0:
            self.tried += 1
            self._runs_left -= self.failure is not None
            broken, figure = self._trial(drawn)
            if broken:
                self._failures[drawn], figure = broken, 0.0
                # Each crash costs a new worker.
                if broken.cause in (Cause.CORRUPT_FILE, Cause.CANNOT_RUN):
                    self._runs_left -= _SHRINKING_RUNS // 4
        if drawn in self._failures:
            self.failure = drawn, self._failures[drawn]  # Hypothesis ends on the smallest
        return figure

    def _run(self, test: Test, examples: int) -> None:
        settings = hypothesis.settings(
            max_examples=max(examples, 1),
            database=None,
            deadline=None,
            derandomize=False,
            phases=set(hypothesis.Phase) - {hypothesis.Phase.explain},
            report_multiple_bugs=False,
            verbosity=hypothesis.Verbosity.quiet,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        with contextlib.suppress(_CounterexampleError, Flaky):
            if examples:
                hypothesis.seed(self._seed)(settings(test))()


def warm_up_hypothesis() -> None:
    """Run Hypothesis's slow first search, which can be done while the runtimes load."""
    search = Search(lambda drawn: (None, 0.0), seed=0, examples=_TO_FIND_IT_AGAIN // 5, photos=())
    search.share_among(search.test_of(scenes()))


def _darker_than(colour: Colour) -> st.SearchStrategy[Frame]:
    shades = st.integers(0, 255).map(lambda level: tuple(v * level // 255 for v in colour))
    return st.builds(Frame, shades)
