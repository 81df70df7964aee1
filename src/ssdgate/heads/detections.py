"""Reads and validates the final detections that a model returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from ssdgate.base.findings import Check, ModelError
from ssdgate.base.wording import plural
from ssdgate.detection.boxes import swap_axes
from ssdgate.detection.types import Array, Detections
from ssdgate.graph.graph import Tensor
from ssdgate.graph.io_spec import IOSpec

_ROUNDING = 1e-5
_MAX_NORMALIZED_STEP = 0.05


API_ROLES = {
    "boxes": "detection_boxes",
    "classes": "detection_classes",
    "scores": "detection_scores",
    "count": "num_detections",
}
API_OUTPUTS = (*API_ROLES.values(), "raw_detection_boxes", "raw_detection_scores")


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """The outputs that hold detections: boxes, classes, scores and count, or rows of 7."""

    tensors: Mapping[str, Tensor]
    class_base: int
    classes: int | None = None
    rows_per_detection: int = 1
    source: str
    by_operator: bool = False  # an operator defines the roles, box order and class base
    defined: bool = True  # an operator or standard names define the layout
    x_first: bool = False
    in_pixels: str | None = None  # the evidence that its boxes are in pixels, if there is any
    pixels_are_usual: bool = False  # in its framework
    misnamed: tuple[str, ...] = ()  # the roles whose tensors are named after another role

    @property
    def box_order(self) -> str:
        return "xyxy" if self.x_first else "yxyx"

    @property
    def order(self) -> tuple[str, ...] | None:
        """Return the role of each output in order, if the outputs have positions."""
        roles = {t.position: role for role, t in self.tensors.items() if t.position is not None}
        return tuple(roles.get(n, "other") for n in range(max(roles) + 1)) if roles else None


class Violation(Enum):
    """The ways in which outputs can be invalid, from the network to the final detections."""

    TENSORS = auto()  # in a layout that is not known
    HEAD_SCORES = auto()
    HEAD_BOXES = auto()
    COUNT = auto()
    SCORES = auto()
    CORNERS = auto()
    CLASSES = auto()


Violations = Mapping[Violation, str]  # each with a message that gives the worst value


@dataclass(frozen=True)
class FinalOutput:
    detections: Detections | None  # None if they are invalid
    slots: int | None  # None if the outputs grow with the detections
    violations: Violations
    score_step: float = 0.0  # how coarsely quantized outputs are rounded
    box_step: float = 0.0
    has_stale_rows: bool = False  # rows past the count are not zero

    @property
    def step(self) -> float:
        return max(self.score_step, self.box_step)


def dequantize(array: Array, tensor: Tensor) -> Array:
    if tensor.quantization is None:
        return array.astype(np.float32, copy=False)
    scale, zero = tensor.quantization
    return np.asarray((array.astype(np.float32) - zero) * np.float32(scale))


def bad_shapes(arrays: Mapping[str, Array], expected: str) -> ModelError:
    found = ", ".join(f"{role} {a.dtype}{list(a.shape)}" for role, a in arrays.items())
    return ModelError(
        f"Its outputs are {found}; they should be {expected}.",
        check=Check.SHAPES,
        fix="Export it again, and check which tensors are named as its outputs.",
    )


def score_violations(
    scores: Array, violation: Violation, noun: str, step: float = 0.0
) -> dict[Violation, str]:
    margin = _ROUNDING + step
    if not scores.size or (scores.min() >= -margin and scores.max() <= 1 + margin):
        return {}
    wrong = scores[~((scores >= -margin) & (scores <= 1 + margin))]
    return {violation: f"{noun} is {wrong[np.argmax(np.abs(wrong))]:.3g}, not in [0, 1]"}


def read_outputs(
    outputs: Outputs, arrays: Mapping[str, Array], spec: IOSpec, classes: int | None
) -> FinalOutput:
    if "rows" in arrays:
        return _read_rows(arrays, spec, classes)
    boxes, labels, scores = (arrays[role] for role in ("boxes", "classes", "scores"))
    steps = {role: (t.quantization or (0.0,))[0] for role, t in outputs.tensors.items()}
    valid = (
        boxes.shape == (*scores.shape, 4)
        and labels.shape == scores.shape
        and scores.shape[:-1] in ((1,), ())
        and scores.ndim > 0
        and ("count" not in arrays or arrays["count"].size == 1)
        and all(arrays[role].dtype.kind == "f" or steps[role] for role in ("boxes", "scores"))
    )
    if not valid:
        raise bad_shapes(
            arrays, "float boxes [1, N, 4] and scores [1, N], classes [1, N], count [1]"
        )

    values = {role: dequantize(a, outputs.tensors[role]).ravel() for role, a in arrays.items()}
    stride = outputs.rows_per_detection
    every_row = Detections(_y_first(values["boxes"], spec), values["scores"], values["classes"])
    slots = len(every_row) // stride
    count = float(values["count"][0]) if "count" in values else slots
    margin = _ROUNDING + steps.get("count", 0.0)
    if not (0 <= count < slots + 0.5 and abs(count - round(count)) <= margin):
        message = f"the count is {count:g}, which does not fit {plural(slots, 'slot')}"
        return FinalOutput(None, slots, {Violation.COUNT: message})
    end = round(count) * stride
    # A quantization step in pixels must not widen the margin for scores.
    step = max(steps["boxes"] * (steps["boxes"] < _MAX_NORMALIZED_STEP), steps["scores"])
    found = every_row.where(slice(0, end, stride))
    limit = slots if "count" in values else None
    return FinalOutput(
        *_validated(found, spec, classes, step, steps["classes"], limit),
        score_step=steps["scores"],
        box_step=steps["boxes"],
        has_stale_rows=end < len(every_row) and bool((every_row.scores[end:] != 0).any()),
    )


def _read_rows(arrays: Mapping[str, Array], spec: IOSpec, classes: int | None) -> FinalOutput:
    rows = arrays["rows"]
    if rows.shape[:2] + rows.shape[3:] != (1, 1, 7) or rows.dtype.kind != "f":
        raise bad_shapes(arrays, "float rows [1, 1, N, 7]")
    rows = rows[0, 0].astype(np.float32, copy=False)
    # A full list has no terminator.
    (ends,) = (rows[:, 0] == -1).nonzero()
    used = rows[: ends[0]] if len(ends) else rows
    found = Detections(_y_first(used[:, 3:], spec), used[:, 2], used[:, 1])
    return FinalOutput(*_validated(found, spec, classes, 0.0, 0.0, len(rows)))


def _y_first(boxes: Array, spec: IOSpec) -> Array:
    return swap_axes(boxes.reshape(-1, 4)) if spec.x_first else boxes.reshape(-1, 4)


def _validated(
    found: Detections,
    spec: IOSpec,
    classes: int | None,
    step: float,
    class_step: float,
    slots: int | None,
) -> tuple[Detections | None, int | None, Violations]:
    violations = score_violations(found.scores, Violation.SCORES, "a score", step)
    boxes = found.boxes
    if not (np.isfinite(boxes).all() and (boxes[:, :2] <= boxes[:, 2:]).all()):
        valid = np.isfinite(boxes).all(axis=1) & (boxes[:, :2] <= boxes[:, 2:]).all(axis=1)
        corners = ", ".join(f"{corner:.3g}" for corner in boxes[~valid][0])
        violations[Violation.CORNERS] = f"a box is ({corners}), not finite (ymin, xmin, ymax, xmax)"
    first = spec.class_base.value
    last = first + (classes or np.inf) - 1
    labels = np.rint(found.classes)
    # Quantized outputs turn 7 into 6.98, so round; never truncate.
    with np.errstate(invalid="ignore"):
        nearest = np.minimum(np.maximum(labels, first), last)
        valid = np.abs(found.classes - nearest) <= min(_ROUNDING + class_step, 0.5)
    if not valid.all():
        label = found.classes[~valid][0]
        limit = f"to {last:g}" if classes else "up"
        violations[Violation.CLASSES] = (
            f"a class is {label:g}, not a whole number from {first} {limit}"
        )
    if violations:
        return None, slots, violations
    return Detections(boxes, found.scores, labels.astype(int) - first), slots, {}
