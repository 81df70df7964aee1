"""What one subject returned for one image."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ssdgate.detection.nms import Favoured, are_the_same, gather, locate, suppress
from ssdgate.detection.types import Array, Candidates, Detections, Nms
from ssdgate.graph.io_spec import IOSpec
from ssdgate.heads.detections import FinalOutput, Violation, Violations
from ssdgate.heads.head import RawOutput
from ssdgate.images.picture import Picture
from ssdgate.subjects.preprocessing import to_image_coords

# Rounding in float32, where the runtime and NumPy start from the very same numbers.
_EXACT_TIE = 2e-6
_MAX_REPLAYED = 5000  # the replay is quadratic


@dataclass(frozen=True)
class Replay:
    """A model's detections, compared with NumPy's NMS of its candidates under its settings."""

    kept: Array  # the index of each detection among the candidates
    total: int
    wrong: int


@dataclass(frozen=True)
class Prediction:
    final: FinalOutput | None
    raw: RawOutput | None
    nms: Nms | None
    # Its outputs as they came, so that they can be read in another layout without another run.
    tensors: Mapping[str, Array] = field(default_factory=dict)
    floor: float = 0.0  # the lowest score that is replayed

    @property
    def detections(self) -> Detections | None:
        return self.final.detections if self.final else None

    @property
    def candidates(self) -> Candidates | None:
        return self.raw.candidates if self.raw else None

    @cached_property
    def violations(self) -> Violations:
        parts = (self.final, self.raw)
        if not any(parts) and not all(np.isfinite(a).all() for a in self.tensors.values()):
            return {Violation.TENSORS: "a value is not finite"}
        return {b: words for part in parts if part for b, words in part.violations.items()}

    @cached_property
    def replay(self) -> Replay | None:
        detections, candidates = self.detections, self.candidates
        if self.violations or not (self.final and candidates and self.nms) or detections is None:
            return None
        if len(detections) > _MAX_REPLAYED:
            return None
        if self.floor:
            detections = detections.where(detections.scores >= self.floor)
            plain = suppress(candidates, self.nms, floor=self.floor)
            if are_the_same(detections, gather(candidates, plain), step=self.final.step):
                return Replay(plain, len(plain), 0)
        located = locate(detections, candidates, step=self.final.step)
        kept = located[located >= 0]
        favoured = Favoured(kept, _EXACT_TIE + self.final.step)
        expected = suppress(candidates, self.nms, floor=self.floor, favoured=favoured)
        total = max(len(expected), len(detections))
        return Replay(kept, total, total - len(np.intersect1d(expected, kept)))


def detections_in(picture: Picture, prediction: Prediction, spec: IOSpec) -> Detections | None:
    """Return the detections, normalized to the image. Raw outputs go through the usual NMS."""
    found, candidates = prediction.detections, prediction.candidates
    if prediction.final is None and candidates and candidates.decoded and not prediction.violations:
        found = gather(candidates, suppress(candidates, spec.nms))
    return None if found is None else to_image_coords(spec, picture, found)
