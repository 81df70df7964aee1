"""The `ssd_target` fixture's value."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

from ssdgate.base.errors import UsageError
from ssdgate.base.findings import ModelError
from ssdgate.detection.types import Detections
from ssdgate.evaluation.measurements import Measurements
from ssdgate.images.files import ImageLike, as_picture
from ssdgate.release.release import Export
from ssdgate.subjects.model import ModelSubject

if TYPE_CHECKING:
    from ssdgate.evaluation.evaluation import Evaluation

T = TypeVar("T")


@dataclass(eq=False, repr=False)
class Case:
    """One export within the survey of its release. Only the survey sets its attributes."""

    evaluation: "Evaluation"
    export: Export
    subject: ModelSubject | None  # None if its file could not be read
    problem: ModelError | None  # what stopped it
    measured: Measurements = field(default_factory=Measurements)
    previous: "Case | None" = None  # its counterpart in the baseline
    cache: dict[object, Any] = field(default_factory=dict)  # see `once`

    def __repr__(self) -> str:
        return f"<{self.name}>"

    @property
    def name(self) -> str:
        return self.export.name

    @property
    def valid(self) -> bool:
        """It runs and keeps its output contract, so it can be compared."""
        return self.problem is None and not self.measured.violations

    @property
    def class_names(self) -> dict[int, str]:
        return self.evaluation.class_names()

    def detect(self, image: ImageLike) -> Detections:
        subject, picture = self.subject, as_picture(image)
        if subject is None or self.problem:
            raise UsageError(f"{self.name} does not run: {self.problem}")
        prediction = subject.predict_one(picture)
        if (found := subject.detections_in(picture, prediction)) is None:
            why = "; ".join(prediction.violations.values())
            why = why or "it returns raw heads, and nothing gives anchors"
            raise UsageError(f"{self.name} gives no detections: {why}.")
        return found.where((-found.scores).argsort(kind="stable"))


def once(work: Callable[[Case], T]) -> Callable[[Case], T]:
    """For work that several rules share. Its result stays with the subject, and ends with it."""

    @wraps(work)
    def recall(case: Case) -> T:
        if work not in case.cache:
            case.cache[work] = work(case)
        result: T = case.cache[work]
        return result

    return recall
