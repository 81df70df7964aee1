"""The user's own Python function, from an RGB array to boxes, classes and scores."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ssdgate.base.errors import UsageError
from ssdgate.detection.boxes import swap_axes
from ssdgate.detection.types import Array, Detections
from ssdgate.graph.io_spec import ROLES, IOSpec
from ssdgate.heads.detections import FinalOutput, Violation
from ssdgate.images.picture import Picture, Pixels
from ssdgate.subjects.prediction import Prediction
from ssdgate.subjects.subject import Capability, Subject

Detect = Callable[[Pixels], Any]


class FunctionSubject(Subject):
    """A function as a subject. It preprocesses for itself, so its spec describes only outputs."""

    def __init__(self, detect: Detect, *, class_base: int = 0) -> None:
        self._detect, self.name = detect, getattr(detect, "__qualname__", "the application")
        self.spec = IOSpec.of_type("uint8").with_values(class_base=class_base)

    @property
    def capabilities(self) -> set[Capability]:
        return {Capability.DETECTIONS}

    def predict(self, images: Sequence[Picture], spec: IOSpec | None = None) -> list[Prediction]:
        answers = (Prediction(None, None, None, self._call(image)) for image in images)
        return [self.reread(answer, spec or self.spec) for answer in answers]

    def reread(self, prediction: Prediction, spec: IOSpec, rows: int | None = None) -> Prediction:
        """Read the outputs as `spec` says, and only the first `rows` if that is given."""
        boxes, classes, scores = (prediction.tensors[role] for role in spec.output_order.value)
        found = None
        if boxes.size == 4 * classes.size == 4 * scores.size:
            found = Detections(boxes.reshape(-1, 4), scores.ravel(), classes.ravel())
            found = _if_valid(found.where(slice(rows)), spec)
        violations = (
            {} if found is not None else {Violation.TENSORS: "they are not valid detections"}
        )
        return replace(prediction, final=FinalOutput(found, None, violations))

    def _call(self, image: Picture) -> dict[str, Array]:
        answer = self._detect(image.pixels(image.size).copy())
        if isinstance(answer, Detections):
            answer = answer.boxes, answer.classes, answer.scores
        try:
            with np.errstate(invalid="ignore"):  # rows past the count can hold any bits
                return {r: np.array(part, float) for r, part in zip(ROLES, answer, strict=True)}
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"The application must return boxes, classes and scores: {error}."
            ) from error


def _if_valid(found: Detections, spec: IOSpec) -> Detections | None:
    with np.errstate(invalid="ignore"):
        classes = np.rint(found.classes)
        whole = (np.abs(found.classes - classes) < 0.1) & (np.abs(classes) < 1e6)
        valid = whole & (found.scores >= 0) & (found.scores <= 1.01)
    if not (valid.all() and np.isfinite(found.boxes).all()):
        return None
    boxes = swap_axes(found.boxes) if spec.x_first else found.boxes
    return Detections(boxes, found.scores, classes.astype(int) - spec.class_base.value)
