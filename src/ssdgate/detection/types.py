"""What a detector computes, in one form for every format.

Boxes are normalized (ymin, xmin, ymax, xmax). Classes count from 0 and leave out the background.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# A detection that an application would show, and the least score of its partner in a comparison.
CONFIDENT = 0.5
FAINT = 0.3
_TOP_SCORES = 20
_FEW_CLASSES = 16
# Any real model has `max_detections` candidates above a lower threshold, so no slot stays empty.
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


@dataclass(frozen=True)
class Candidates:
    """The network's answer for every anchor, before NMS."""

    scores: Array  # anchors x classes
    boxes: Array  # anchors x 4
    decoded: bool = True  # if not, `boxes` holds encodings for which no anchors are known
    offsets: bool = True  # if not, those are boxes in a code that is not known

    @cached_property
    def best_scores(self) -> Array:
        """Of each anchor. Few anchors score highly, so most work can skip the others."""
        if self.scores.shape[1] < _FEW_CLASSES:  # NumPy is slow along a short last axis
            return np.asarray(reduce(np.maximum, self.scores.T))
        return np.asarray(self.scores.max(axis=1))

    @cached_property
    def top_score(self) -> float:
        return float(self.best_scores.max(initial=0))

    @cached_property
    def survivors(self) -> dict[tuple["Nms", float], Array]:
        """What `suppress` has found so far. Every export asks for the reference's."""
        return {}

    @cached_property
    def highest(self) -> Array:
        """The flat (anchor, class) indices of the scores by which heads are compared."""
        count = min(_TOP_SCORES, self.scores.size)
        return np.argpartition(self.scores.ravel(), -count)[-count:].copy()

    @classmethod
    def of(cls, detections: Detections) -> Self:
        """Stand in for heads that cannot be tapped: one anchor for each detection."""
        scores = np.zeros((len(detections), detections.classes.max(initial=0) + 1), np.float32)
        scores[np.arange(len(detections)), detections.classes] = detections.scores
        return cls(scores, detections.boxes)


@dataclass(frozen=True, kw_only=True)
class Nms:
    """Post-processing settings. None means no limit."""

    per_class: bool = True
    best_class_only: bool = False  # of each anchor, as class-blind NMS always has it
    iou: float = 0.6
    score_threshold: float = 0.0
    max_detections: int | None = None
    max_per_class: int | None = None  # detections of one class
    top_k: int | None = None  # candidates of one class that enter NMS
    clip_first: bool = False
    drops_empty: bool = False  # boxes wholly outside the frame
    shifts_boxes: bool = False  # class by class, which rounds them

    @property
    def leaves_slots_empty(self) -> bool:
        """Class-blind NMS may leave them unwritten too, where a runtime does not clear them."""
        return not self.per_class and self.score_threshold > LEAVES_SLOTS
