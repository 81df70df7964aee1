"""From one export's readings, picture by picture, to its measurements."""

from dataclasses import replace

from ssdgate.detection.types import CONFIDENT, Detections
from ssdgate.images.picture import Picture, Size
from ssdgate.release.truth import GroundTruth
from ssdgate.survey.comparison import Comparison
from ssdgate.survey.measurements import Measurements
from ssdgate.survey.reading import Reading
from ssdgate.survey.runner import Runner
from ssdgate.survey.tolerance import Tolerance

SAMPLE = 8  # pictures on which diagnosis runs the models again


class Pool:
    def __init__(
        self, runner: Runner, tolerance: Tolerance | None, truth: GroundTruth | None
    ) -> None:
        """With no `tolerance`, it is compared with nothing."""
        self._runner, self._annotated = runner, truth.images if truth else {}
        self._measured = Measurements(comparison=Comparison.empty(tolerance) if tolerance else None)
        self._found: dict[str, tuple[Size, Detections]] = {}
        self._allowed: dict[str, tuple[Size, Detections]] = {}

    def validate(self, picture: Picture, own: Reading) -> None:
        self._measured = self._measured.plus(picture.name, own)

    def add(
        self, picture: Picture, own: Reading, expected: Reading | None, earlier: Reading | None
    ) -> None:
        """`expected` is the reference's reading, and `earlier` its one of the picture before."""
        self.validate(picture, own)
        measured, runner = self._measured, self._runner
        comparison, confident = measured.comparison, measured.confident
        if not own.violations:
            scored, annotated = own.heads or own.detections, picture.name in self._annotated
            confident = confident or bool(scored and scored.scores.max() >= CONFIDENT)
            if annotated and (found := runner.detections_in(picture, own)) is not None:
                self._found[picture.name] = picture.size, found
            if comparison and expected and not expected.violations:
                comparison = comparison.plus(expected, own, earlier, picture=picture)
                if annotated and (allowed := comparison.allowed(expected, own)) is not None:
                    self._allowed[picture.name] = picture.size, runner.unfit(picture, allowed)
        sample = (*measured.sample, own)[:SAMPLE]
        self._measured = replace(
            measured, comparison=comparison, confident=confident, sample=sample
        )

    def measurements(self) -> Measurements:
        return replace(self._measured, found=dict(self._found), allowed=dict(self._allowed))
