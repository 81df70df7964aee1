"""The `ssd_target` fixture's value."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

from ssdgate.base.errors import UsageError
from ssdgate.base.findings import ArtifactError
from ssdgate.detection.types import Detections
from ssdgate.images.files import ImageLike, as_picture
from ssdgate.release.release import Export
from ssdgate.survey.measurements import Measurements
from ssdgate.survey.runner import Runner

if TYPE_CHECKING:
    from ssdgate.survey.survey import Survey

T = TypeVar("T")


@dataclass(eq=False, repr=False)
class Subject:
    """One export within the survey of its release. Only the survey sets its attributes."""

    survey: "Survey"
    export: Export
    runner: Runner | None  # None if its file could not be read
    problem: ArtifactError | None  # what stopped it
    measured: Measurements = field(default_factory=Measurements)
    previous: "Subject | None" = None  # its counterpart in the baseline
    worked_out: dict[object, Any] = field(default_factory=dict)  # see `once`

    def __repr__(self) -> str:
        return f"<{self.name}>"

    @property
    def name(self) -> str:
        return self.export.name

    @property
    def sound(self) -> bool:
        """It runs and keeps its output contract, so it can be compared."""
        return self.problem is None and not self.measured.breaches

    @property
    def class_names(self) -> dict[int, str]:
        return self.survey.class_names()

    def detect(self, image: ImageLike) -> Detections:
        runner, picture = self.runner, as_picture(image)
        if runner is None or self.problem:
            raise UsageError(f"{self.name} does not run: {self.problem}")
        reading = runner.read(picture)
        if (found := runner.detections_in(picture, reading)) is None:
            why = "; ".join(reading.violations.values())
            why = why or "it returns raw heads, and nothing gives anchors"
            raise UsageError(f"{self.name} gives no detections: {why}.")
        return found.where((-found.scores).argsort(kind="stable"))


def once(work: Callable[[Subject], T]) -> Callable[[Subject], T]:
    """For work that several rules share. Its result stays with the subject, and ends with it."""

    @wraps(work)
    def recall(subject: Subject) -> T:
        if work not in subject.worked_out:
            subject.worked_out[work] = work(subject)
        result: T = subject.worked_out[work]
        return result

    return recall
