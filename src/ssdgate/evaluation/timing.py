"""Times a model on the worker's clock, alternating with any rival so that both see equal load."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pytest_benchmark.stats import Stats

from ssdgate.base.tolerances import LEAST_TIMING_NOISE
from ssdgate.images.picture import Picture
from ssdgate.subjects.model import ModelSubject
from ssdgate.subjects.preprocessing import preprocess

# The notch of a box plot: about a 95% interval for the median.
_NOTCH = 1.58


@dataclass(frozen=True)
class Estimate:
    median: float
    noise: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        stats = Stats()  # type: ignore[no-untyped-call]
        for value in values:
            stats.update(value)  # type: ignore[no-untyped-call]
        noise = _NOTCH * stats.iqr / math.sqrt(stats.rounds)
        return cls(float(stats.median), max(noise, LEAST_TIMING_NOISE * stats.median))

    def __str__(self) -> str:
        return f"{self.median:.3g} ± {self.noise:.1g}"


class Turns:
    def __init__(self, own: ModelSubject, rival: ModelSubject | None, picture: Picture) -> None:
        self._own, self._rival, self.taken = own, rival, 0
        self._inputs = {s: preprocess(s.spec, picture) for s in (own, rival) if s}
        self.seconds: dict[ModelSubject, list[float]] = {subject: [] for subject in self._inputs}

    def take(self) -> float:
        self.taken += 1
        for subject, tensor in self._inputs.items():
            if self._rival:
                subject.time(tensor)  # warm the CPU caches, which the other model just used
            self.seconds[subject].append(subject.time(tensor))
        return self.seconds[self._own][-1]

    def measure(self, rounds: int, *, fresh: int) -> None:
        """Time `fresh` more rounds, and keep the last `rounds`."""
        for _ in range(fresh):
            self.take()
        for seconds in self.seconds.values():
            del seconds[:-rounds]

    def estimate(self) -> Estimate:
        """Return its time in milliseconds, or as a ratio to the rival's."""
        unit = np.maximum(self.seconds[self._rival], 1e-9) if self._rival else 1e-3
        return Estimate.of((np.array(self.seconds[self._own]) / unit).tolist())

    def p90_ms(self) -> float:
        return 1000 * float(np.percentile(self.seconds[self._own], 90))

    def network_share(self, rounds: int) -> float | None:
        """Return the fraction of its time that is spent before post-processing."""
        network, tensor = self._own.without_postprocessing(), self._inputs[self._own]
        if network is None:
            return None
        ratios = [network.time(tensor) / max(self._own.time(tensor), 1e-9) for _ in range(rounds)]
        return min(Estimate.of(ratios[1:]).median, 1.0)
