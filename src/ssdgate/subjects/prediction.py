"""What one target returned for one picture."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ssdgate.detection.nms import Favoured, are_the_same, gather, locate, suppress
from ssdgate.detection.types import Array, Candidates, Detections, Nms
from ssdgate.subjects.final_output import FinalOutput, Violation, Violations
from ssdgate.subjects.raw_output import RawOutput

# Rounding in float32, where the runtime and NumPy start from the very same numbers.
_EXACT_TIE = 2e-6
_MOST_REPLAYED = 5000  # the replay is quadratic


@dataclass(frozen=True)
class Replay:
    """A file's detections beside a NumPy NMS of its own heads, under its own settings."""

    kept: Array  # where its detections are in its heads
    total: int
    wrong: int


@dataclass(frozen=True)
class Prediction:
    final: FinalOutput | None
    raw: RawOutput | None
    nms: Nms | None
    # Its outputs as they came, so that they can be read in another layout without another run.
    returned: Mapping[str, Array] = field(default_factory=dict)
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
        if not any(parts) and not all(np.isfinite(a).all() for a in self.returned.values()):
            return {Violation.TENSORS: "a value is not finite"}
        return {b: words for part in parts if part for b, words in part.violations.items()}

    @cached_property
    def replay(self) -> Replay | None:
        detections, heads = self.detections, self.candidates
        if self.violations or not (self.final and heads and self.nms) or detections is None:
            return None
        if len(detections) > _MOST_REPLAYED:
            return None
        if self.floor:
            detections = detections.where(detections.scores >= self.floor)
            plain = suppress(heads, self.nms, floor=self.floor)
            if are_the_same(detections, gather(heads, plain), step=self.final.step):
                return Replay(plain, len(plain), 0)
        located = locate(detections, heads, step=self.final.step)
        kept = located[located >= 0]
        favoured = Favoured(kept, _EXACT_TIE + self.final.step)
        expected = suppress(heads, self.nms, floor=self.floor, favoured=favoured)
        total = max(len(expected), len(detections))
        return Replay(kept, total, total - len(np.intersect1d(expected, kept)))
