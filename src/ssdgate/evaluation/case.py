"""What a rule is given: one subject with its measurements. It is the `ssd_target` fixture."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

from ssdgate.base.errors import UsageError
from ssdgate.base.findings import ModelError
from ssdgate.base.tolerances import Tolerance
from ssdgate.detection.types import Detections
from ssdgate.evaluation.image_set import ImageSet
from ssdgate.evaluation.measurements import Measurements
from ssdgate.images.files import ImageLike, as_picture
from ssdgate.images.picture import Picture
from ssdgate.release.release import Export, Release
from ssdgate.subjects.model import ModelSubject, tolerance_between
from ssdgate.subjects.prediction import Prediction, detections_in

T = TypeVar("T")


@dataclass(eq=False, repr=False)
class Case:
    """One export under test. `Evaluation` sets its attributes, and rules only read them."""

    subject: ModelSubject
    release: Release
    images: ImageSet
    measured: Measurements = field(default_factory=Measurements)
    reference: "Case | None" = None  # None if no model runs
    same_network: Sequence["Case"] = ()  # the reference and all that are compared with it
    previous: "Case | None" = None  # its counterpart in the baseline
    shares_machine: bool = False  # with other xdist workers
    cache: dict[object, Any] = field(default_factory=dict)  # see `once`

    def __repr__(self) -> str:
        return f"<{self.name}>"

    @property
    def name(self) -> str:
        return self.subject.name

    @property
    def path(self) -> Path:
        return self.export.model.path

    @property
    def size_bytes(self) -> int:
        return self.export.model.size

    @property
    def export(self) -> Export:
        return self.subject.export

    @property
    def problem(self) -> ModelError | None:
        return self.subject.problem

    @property
    def valid(self) -> bool:
        """Whether it runs and gives valid outputs, so that it can be compared."""
        return self.problem is None and not self.measured.violations

    @property
    def class_names(self) -> dict[int, str]:
        counts = self.reference.subject.class_counts if self.reference else ()
        return self.release.class_names(*counts)

    def tolerance_with(self, other: ModelSubject) -> Tolerance:
        usual = tolerance_between(self.subject, other, generated=self.images.generated)
        return self.release.config.settings.override(usual)

    def predictions(self, count: int) -> Iterator[tuple[Picture, Prediction]]:
        """Yield its predictions on the first images. Only those beyond the sample are run."""
        known = self.measured.sample
        for n, picture in enumerate(self.images.take(count)):
            yield picture, known[n] if n < len(known) else self.subject.predict_one(picture)

    def detect(self, image: ImageLike) -> Detections:
        if self.problem:
            raise UsageError(f"{self.name} does not run: {self.problem}")
        prediction = self.subject.predict_one(picture := as_picture(image))
        if (found := detections_in(picture, prediction, self.subject.spec)) is None:
            why = "; ".join(prediction.violations.values())
            why = why or "it returns raw outputs, and nothing gives their anchors"
            raise UsageError(f"{self.name} gives no detections: {why}.")
        return found.where((-found.scores).argsort(kind="stable"))


def once(work: Callable[[Case], T]) -> Callable[[Case], T]:
    """Cache a function's result in the case, for work that several rules share."""

    @wraps(work)
    def recall(case: Case) -> T:
        if work not in case.cache:
            case.cache[work] = work(case)
        result: T = case.cache[work]
        return result

    return recall
