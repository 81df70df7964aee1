"""The `ssd_target` fixture's value."""

from dataclasses import dataclass

from ssdgate.base.errors import UsageError
from ssdgate.detection.types import Detections
from ssdgate.images.files import ImageLike, as_picture
from ssdgate.survey.measurements import Observed
from ssdgate.survey.survey import Survey


@dataclass(frozen=True)
class Subject:
    """What a test is about: one target, within the survey of its release."""

    survey: Survey
    observed: Observed

    @property
    def name(self) -> str:
        return self.observed.export.name

    @property
    def class_names(self) -> dict[int, str]:
        return self.survey.class_names()

    def detect(self, image: ImageLike) -> Detections:
        runner, picture = self.observed.runner, as_picture(image)
        if runner is None or self.observed.problem:
            raise UsageError(f"{self.name} does not run: {self.observed.problem}")
        reading = runner.read(picture)
        if (found := runner.detections_in(picture, reading)) is None:
            why = "; ".join(reading.violations) or "it returns raw heads, and nothing gives anchors"
            raise UsageError(f"{self.name} gives no detections: {why}.")
        return found.where((-found.scores).argsort(kind="stable"))
