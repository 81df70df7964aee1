"""Tells from a model's boxes whether they are normalized to 0..1 or in pixels."""

from dataclasses import replace

import numpy as np

from ssdgate.detection.boxes import BoxCoder, area
from ssdgate.detection.types import Array
from ssdgate.graph.io_spec import BoxUnits
from ssdgate.heads.detections import FinalOutput
from ssdgate.heads.head import RawOutput
from ssdgate.images.picture import Size

# A wrong box coder can make a box huge, but leaves its centre near the image.
_MAX_NORMALIZED_CENTRE = 2.5


def units_of(boxes: Array, size: Size) -> BoxUnits | None:
    """Return the units that the boxes seem to have, or None if no box is valid."""
    with np.errstate(all="ignore"):
        boxes = boxes[np.isfinite(boxes).all(axis=1) & (area(boxes) > 0)]
        reach = (boxes[:, :2] + boxes[:, 2:]).max(axis=1) / 2
    if not len(boxes):
        return None
    return "pixels" if _MAX_NORMALIZED_CENTRE < np.median(reach) <= max(size) else "shares"


class BoxUnitConverter:
    """Normalizes one model's boxes to 0..1. Its first boxes decide the units of all others."""

    def __init__(self, size: Size, network_size: Size) -> None:
        self._size, self._frame = size, np.array(size * 2, np.float32)
        self._inner_size, self._inner = network_size, np.array(network_size * 2, np.float32)
        self.of_detections: BoxUnits | None = None
        self._of_candidates: BoxUnits | None = None

    def final(self, final: FinalOutput) -> FinalOutput:
        if (found := final.detections) is None:
            return final
        self.of_detections = self.of_detections or units_of(found.boxes, self._size)
        if self.of_detections != "pixels":
            return final
        found = replace(found, boxes=found.boxes / self._frame)
        return replace(final, detections=found, box_step=final.box_step / min(self._size))

    def raw(self, raw: RawOutput) -> RawOutput:
        candidates, coder = raw.candidates, raw.coder
        if not candidates.decoded:
            return raw
        self._of_candidates = self._of_candidates or units_of(candidates.boxes, self._inner_size)
        if self._of_candidates != "pixels":
            return raw
        coder = coder and BoxCoder(coder.anchors / self._inner, coder.scales)
        return replace(
            raw, candidates=replace(candidates, boxes=candidates.boxes / self._inner), coder=coder
        )
