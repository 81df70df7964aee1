"""Turns the arrays that a runtime returns into a `Prediction`, with normalized boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np

from ssdgate.detection.boxes import BoxCoder, area
from ssdgate.detection.types import Array, Candidates, Nms
from ssdgate.graph.io_spec import ROLES, BoxUnits, IOSpec
from ssdgate.heads.detections import FinalOutput, dequantize
from ssdgate.heads.head import Decoder, Head, RawOutput
from ssdgate.images.picture import Size
from ssdgate.subjects.prediction import Prediction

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
        self.of_candidates: BoxUnits | None = None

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
        self.of_candidates = self.of_candidates or units_of(candidates.boxes, self._inner_size)
        if self.of_candidates != "pixels":
            return raw
        coder = coder and BoxCoder(coder.anchors / self._inner, coder.scales)
        candidates = replace(candidates, boxes=candidates.boxes / self._inner)
        return replace(raw, candidates=candidates, coder=coder)


class OutputReader:
    """The arrays are a model's outputs, followed by the intermediate tensors of its head."""

    def __init__(self, head: Head, spec: IOSpec) -> None:
        self.head, self.units = head, BoxUnitConverter(spec.size.value, spec.network_size)
        self.shared_decoder: Decoder | None = None
        self.outputs = dict(head.outputs.tensors if head.outputs else head.unknown_outputs)
        self.head_tensors = {**head.tensors, **head.inner}

    def read(self, arrays: Sequence[Array], spec: IOSpec) -> Prediction:
        raw = None
        if self.head_tensors and (tail := arrays[len(self.outputs) :]):
            values = self.head_values(tail)
            raw = self.units.raw(self.head.decode(values, spec, self.shared_decoder))
        tensors = dict(zip(self.outputs, arrays, strict=False))
        return self.reread(Prediction(None, raw, self.head.nms, tensors), spec)

    def reread(self, prediction: Prediction, spec: IOSpec) -> Prediction:
        outputs, nms, candidates = self.head.outputs, self.head.nms, prediction.candidates
        if outputs is None:
            return prediction
        arrays = dict(prediction.tensors)
        if (order := spec.output_order.value) != ROLES:
            arrays |= {role: arrays[other] for role, other in zip(ROLES, order, strict=True)}
        classes = outputs.classes or (candidates.scores.shape[1] if candidates else None)
        stale = _is_a_stale_row(arrays, candidates, nms, spec.class_base.value)
        arrays = {role: values[:0] for role, values in arrays.items()} if stale else arrays
        final = self.units.final(self.head.decode_detections(arrays, spec, classes))
        final = replace(final, has_stale_rows=True) if stale else final
        if nms and nms.max_detections is None:
            nms = _limited(nms, final.slots)
        return Prediction(final, prediction.raw, nms, prediction.tensors)

    def head_values(self, arrays: Sequence[Array]) -> dict[str, Array]:
        pairs = zip(self.head_tensors.items(), arrays, strict=False)
        return {role: dequantize(array, tensor) for (role, tensor), array in pairs}

    def row(self, arrays: Sequence[Array], row: int, batch: int) -> Sequence[Array]:
        """Return the part of a batch's arrays that belongs to one image."""
        if batch == 1:
            return arrays
        roles, own = [*self.outputs, *self.head_tensors], len(self.outputs) * self.unbatched(arrays)
        rows = (_one_of_batch(a, role, row, batch) for a, role in zip(arrays, roles, strict=False))
        return [*arrays[:own], *islice(rows, own, None)]

    def unbatched(self, arrays: Sequence[Array]) -> bool:
        """Return whether the outputs are the detections of one image, whatever the batch size."""
        return dict(zip(self.outputs, map(np.ndim, arrays), strict=False)).get("scores") == 1


def _one_of_batch(array: Array, role: str, row: int, batch: int) -> Array:
    if role == "rows" and array.ndim == 4:
        final = np.cumsum(array[0, 0, :, 0] == -1) == 0
        own = array[0, 0, final & (array[0, 0, :, 0] == row)]
        missing = max(array.shape[2] // batch - len(own), 0)
        padding = np.full((missing, array.shape[3]), -1, own.dtype)
        return np.concatenate([own, padding])[None, None]
    shared = role in ("anchors", "priors") or array.shape[:1] != (batch,)
    return array if shared else array[row : row + 1]


@cache
def _limited(nms: Nms, max_detections: int | None) -> Nms:
    return replace(nms, max_detections=max_detections)


def _is_a_stale_row(
    arrays: Mapping[str, Array], candidates: Candidates | None, nms: Nms | None, class_base: int
) -> bool:
    """Return whether this is the row of stale memory that OpenVINO gives for an empty list."""
    if "count" in arrays or "scores" not in arrays or arrays["scores"].shape != (1,):
        return False
    if candidates and nms:
        return bool(candidates.scores.max() <= nms.score_threshold)
    return bool(arrays["classes"].max(initial=0) < class_base)
