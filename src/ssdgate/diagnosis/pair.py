"""An export and its reference, which diagnosis compares again on a sample of the images."""

from collections.abc import Iterator, Mapping, Sequence

from ssdgate.base.tolerances import Tolerance
from ssdgate.detection.boxes import BoxCoder
from ssdgate.detection.nms import USUAL_NMS
from ssdgate.detection.types import Candidates, Nms
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.comparison import Comparison
from ssdgate.graph.io_spec import IOSpec
from ssdgate.heads.head import RawOutput
from ssdgate.subjects.model import ModelSubject
from ssdgate.subjects.prediction import Prediction


def compare(
    tolerance: Tolerance,
    theirs: Sequence[Prediction],
    ours: Sequence[Prediction],
    usual: Nms = USUAL_NMS,
) -> Comparison | None:
    """Compare two lists of predictions. Return None if either has invalid outputs."""
    comparison, earlier = Comparison.empty(tolerance, usual), None
    for reference, own in zip(theirs, ours, strict=True):
        if reference.violations or own.violations:
            return None
        comparison, earlier = comparison.plus(reference, own, earlier), reference
    return comparison


class Pair:
    """An export and its reference, which both run and give valid outputs."""

    def __init__(self, case: Case, reference_case: Case) -> None:
        assert case.measured.comparison
        self.case, self.reference_case, self.images = case, reference_case, case.images
        self.own, self.reference = case.subject, reference_case.subject
        self.comparison = case.measured.comparison
        self.tolerance = self.comparison.tolerance
        # Preprocessing that diagnosis found right, used from then on to look for a second mistake.
        self.corrected: dict[ModelSubject, IOSpec] = {}
        self.samples: dict[ModelSubject, Sequence[Prediction]] = {
            self.own: case.measured.sample,
            self.reference: reference_case.measured.sample,
        }

    @property
    def as_tensors(self) -> bool:
        """Whether the outputs of either side are in an unknown layout."""
        return any(side.detector.head.unknown_outputs for side in (self.own, self.reference))

    @property
    def coders(self) -> list[BoxCoder | None]:
        """The reference's own box coder, and the export's."""
        return [s.own_decoder.coder if s.own_decoder else None for s in (self.reference, self.own)]

    @property
    def disagrees(self) -> bool:
        return not self.comparison.agrees

    @property
    def still_disagrees(self) -> bool:
        """Whether they disagree even with the preprocessing that diagnosis found right."""
        comparison = self.compare() if self.corrected else self.comparison
        return not (comparison and comparison.agrees)

    def compare(
        self, changed: Mapping[ModelSubject, Sequence[Prediction]] = {}
    ) -> Comparison | None:
        """Compare the two samples, with `changed` in place of either."""
        samples = {**self.samples, **changed}
        return compare(
            self.tolerance, samples[self.reference], samples[self.own], self.own.spec.nms
        )

    def candidates(self) -> Iterator[tuple[Candidates, RawOutput]]:
        """Yield the reference's candidates and the export's raw output, image by image."""
        for theirs, ours in zip(self.samples[self.reference], self.samples[self.own], strict=True):
            if theirs.candidates and ours.raw:
                yield theirs.candidates, ours.raw
