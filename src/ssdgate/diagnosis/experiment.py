"""The one way in which a model is run again: on the sample, with one thing changed."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeVar

from ssdgate.detection.types import Heads
from ssdgate.release.contract import Contract
from ssdgate.survey.comparison import Comparison
from ssdgate.survey.reading import Reading
from ssdgate.survey.runner import Runner
from ssdgate.survey.subject import Subject
from ssdgate.survey.taps import Tapped
from ssdgate.survey.tolerance import Tolerance

T = TypeVar("T")


def simplest_repair(errors: Mapping[T, float]) -> T:
    """The first repair that does about as well as the best. List the smaller repairs first.

    A second change must earn its place, or one mistake would get two causes.
    """
    least = min(errors.values())
    return next(repair for repair, error in errors.items() if error <= 1.5 * least + 1e-4)


def compare(
    tolerance: Tolerance, theirs: Sequence[Reading], ours: Sequence[Reading]
) -> Comparison | None:
    """None if either side breaks its output contract."""
    comparison, earlier = Comparison.empty(tolerance), None
    for reference, own in zip(theirs, ours, strict=True):
        if reference.violations or own.violations:
            return None
        comparison, earlier = comparison.plus(reference, own, earlier), reference
    return comparison


class Experiment:
    """An export and its reference, both sound, as the survey compared them."""

    def __init__(self, subject: Subject, standard: Subject) -> None:
        assert subject.runner and standard.runner and subject.measured.comparison  # noqa: PT018
        self.subject, self.standard, self.survey = subject, standard, subject.survey
        self.own, self.reference = subject.runner, standard.runner
        self.comparison = subject.measured.comparison
        self.tolerance = self.comparison.tolerance
        # A feed that proved right, so that a second mistake shows by itself.
        self.corrected: dict[Runner, Contract] = {}
        self._samples: dict[Runner, Sequence[Reading]] = {
            self.own: subject.measured.sample,
            self.reference: standard.measured.sample,
        }

    @property
    def as_tensors(self) -> bool:
        """The layout of one side's outputs is not known."""
        return bool(self.own.detector.unread or self.reference.detector.unread)

    @property
    def disagrees(self) -> bool:
        return not self.comparison.agrees

    @property
    def still_disagrees(self) -> bool:
        """Even when fed as diagnosis has found right."""
        if not self.corrected:
            return self.disagrees
        comparison = self.compare()
        return not (comparison and comparison.agrees)

    def name_of(self, runner: Runner) -> str:
        return (self.standard if runner is self.reference else self.subject).name

    def sample(self, runner: Runner) -> Sequence[Reading]:
        """As the survey read it, or as corrected since."""
        return self._samples[runner]

    def rerun(self, runner: Runner, contract: Contract | None) -> Sequence[Reading]:
        return [runner.read(picture, contract) for picture in self.survey.sample]

    def both_ways(
        self, runner: Runner, contract: Contract, pictures: int
    ) -> Iterator[tuple[Reading, Reading]]:
        """As usual and as changed, on more pictures than the sample has."""
        known = self.sample(runner)
        for n, picture in enumerate(islice(self.survey.open_pictures([]), pictures)):
            yield (
                known[n] if n < len(known) else runner.read(picture),
                runner.read(picture, contract),
            )

    def correct(self, runner: Runner, contract: Contract, readings: Sequence[Reading]) -> None:
        self.corrected[runner], self._samples[runner] = contract, readings

    def compare(self, changed: Mapping[Runner, Sequence[Reading]] = {}) -> Comparison | None:
        """The two samples, with `changed` in place of either."""
        samples = {**self._samples, **changed}
        return compare(self.tolerance, samples[self.reference], samples[self.own])

    def heads(self) -> Iterator[tuple[Heads, Tapped]]:
        """The reference's and its own, picture by picture."""
        for theirs, ours in zip(self.sample(self.reference), self.sample(self.own), strict=True):
            if theirs.heads and ours.tapped:
                yield theirs.heads, ours.tapped
