"""The one way in which a model is run again: on the sample, with one thing changed."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeVar

from ssdgate.base.tolerances import Tolerance
from ssdgate.detection.types import Candidates
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.comparison import Comparison
from ssdgate.release.spec import IOSpec
from ssdgate.subjects.model import ModelSubject
from ssdgate.subjects.prediction import Prediction
from ssdgate.subjects.raw_output import RawOutput

T = TypeVar("T")


def simplest_repair(errors: Mapping[T, float]) -> T:
    """The first repair that does about as well as the best. List the smaller repairs first.

    A second change must earn its place, or one mistake would get two causes.
    """
    least = min(errors.values())
    return next(repair for repair, error in errors.items() if error <= 1.5 * least + 1e-4)


def compare(
    tolerance: Tolerance, theirs: Sequence[Prediction], ours: Sequence[Prediction]
) -> Comparison | None:
    """None if either side breaks its output contract."""
    comparison, earlier = Comparison.empty(tolerance), None
    for reference, own in zip(theirs, ours, strict=True):
        if reference.violations or own.violations:
            return None
        comparison, earlier = comparison.plus(reference, own, earlier), reference
    return comparison


class Pair:
    """An export and its reference, both sound, as the survey compared them."""

    def __init__(self, case: Case, reference_case: Case) -> None:
        assert case.subject and reference_case.subject and case.measured.comparison  # noqa: PT018
        self.case, self.reference_case, self.evaluation = case, reference_case, case.evaluation
        self.own, self.reference = case.subject, reference_case.subject
        self.comparison = case.measured.comparison
        self.tolerance = self.comparison.tolerance
        # A feed that proved right, so that a second mistake shows by itself.
        self.corrected: dict[ModelSubject, IOSpec] = {}
        self._samples: dict[ModelSubject, Sequence[Prediction]] = {
            self.own: case.measured.sample,
            self.reference: reference_case.measured.sample,
        }

    @property
    def as_tensors(self) -> bool:
        """The layout of one side's outputs is not known."""
        return bool(self.own.detector.unknown_outputs or self.reference.detector.unknown_outputs)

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

    def name_of(self, subject: ModelSubject) -> str:
        return (self.reference_case if subject is self.reference else self.case).name

    def sample(self, subject: ModelSubject) -> Sequence[Prediction]:
        """As the survey read it, or as corrected since."""
        return self._samples[subject]

    def rerun(self, subject: ModelSubject, spec: IOSpec | None) -> Sequence[Prediction]:
        return [subject.predict_one(picture, spec) for picture in self.evaluation.sample]

    def both_ways(
        self, subject: ModelSubject, spec: IOSpec, pictures: int
    ) -> Iterator[tuple[Prediction, Prediction]]:
        """As usual and as changed, on more pictures than the sample has."""
        known = self.sample(subject)
        for n, picture in enumerate(islice(self.evaluation.open_pictures([]), pictures)):
            yield (
                known[n] if n < len(known) else subject.predict_one(picture),
                subject.predict_one(picture, spec),
            )

    def correct(
        self, subject: ModelSubject, spec: IOSpec, predictions: Sequence[Prediction]
    ) -> None:
        self.corrected[subject], self._samples[subject] = spec, predictions

    def compare(
        self, changed: Mapping[ModelSubject, Sequence[Prediction]] = {}
    ) -> Comparison | None:
        """The two samples, with `changed` in place of either."""
        samples = {**self._samples, **changed}
        return compare(self.tolerance, samples[self.reference], samples[self.own])

    def heads(self) -> Iterator[tuple[Candidates, RawOutput]]:
        """The reference's and its own, picture by picture."""
        for theirs, ours in zip(self.sample(self.reference), self.sample(self.own), strict=True):
            if theirs.candidates and ours.raw:
                yield theirs.candidates, ours.raw
