"""What a detector computes, in one form for every format.

Boxes are normalized (ymin, xmin, ymax, xmax). Classes count from 0 and leave out the background.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
ScoreActivation = Literal["sigmoid", "softmax"]

CONFIDENT = 0.5  # an application would show a detection with this score
FAINT = 0.3  # the lowest score that takes part in matching
# Runtimes approximate the sigmoid, so one gives 0 for a very low logit where another gives 1e-7.
SIGMOID_ERROR = 1e-6
_TOP_SCORES = 20
_FEW_CLASSES = 16
# With a score threshold up to this, any real model fills all `max_detections` output rows.
LEAVES_SLOTS = 0.01


@dataclass(frozen=True)
class Detections:
    boxes: Array
    scores: Array
    classes: Array

    def __len__(self) -> int:
        return len(self.scores)

    def where(self, chosen: Array | slice) -> Self:
        return type(self)(self.boxes[chosen], self.scores[chosen], self.classes[chosen])


NOTHING = Detections(np.empty((0, 4)), np.empty(0), np.empty(0, int))


@dataclass(frozen=True)
class Candidates:
    """The scores and the box of every anchor, before NMS."""

    scores: Array  # anchors x classes
    boxes: Array  # anchors x 4
    decoded: bool = True  # if not, `boxes` holds encodings for which no anchors are known
    offsets: bool = True  # if not, the undecoded boxes are in an unknown encoding

    @cached_property
    def best_scores(self) -> Array:
        """The highest score of each anchor. Most anchors score low, and can then be skipped."""
        if self.scores.shape[1] < _FEW_CLASSES:  # NumPy is slow along a short last axis
            return np.asarray(reduce(np.maximum, self.scores.T))
        return np.asarray(self.scores.max(axis=1))

    @cached_property
    def top_score(self) -> float:
        return float(self.best_scores.max(initial=0))

    @cached_property
    def survivors(self) -> dict["Nms", tuple[float, Array]]:
        """The lowest floor that `suppress` was given so far, and its result, for each setting."""
        return {}

    @cached_property
    def highest(self) -> Array:
        """The flat (anchor, class) indices of the top scores, on which models are compared."""
        count = min(_TOP_SCORES, self.scores.size)
        return np.argpartition(self.scores.ravel(), -count)[-count:].copy()

    @classmethod
    def of(cls, detections: Detections) -> Self:
        """Make one candidate of each detection, for a model that exposes nothing before NMS."""
        scores = np.zeros((len(detections), detections.classes.max(initial=0) + 1), np.float32)
        scores[np.arange(len(detections)), detections.classes] = detections.scores
        return cls(scores, detections.boxes)


@dataclass(frozen=True, kw_only=True)
class Nms:
    """Post-processing settings. None means no limit."""

    per_class: bool = True
    best_class_only: bool = False  # of each anchor; class-agnostic NMS always does this
    iou: float = 0.6
    score_threshold: float = 0.0
    max_detections: int | None = None
    max_per_class: int | None = None  # detections of one class
    top_k: int | None = None  # candidates of one class that enter NMS
    clip_first: bool = False
    drops_empty: bool = False  # boxes wholly outside the frame
    shifts_boxes: bool = False  # offsets the boxes by class, as batched_nms does, which rounds them
    free: bool = False  # the model was trained to need no NMS, and only takes its best rows

    @property
    def leaves_slots_empty(self) -> bool:
        """Whether NMS may leave output rows unwritten, which some runtimes do not clear."""
        return not self.per_class and self.score_threshold > LEAVES_SLOTS
