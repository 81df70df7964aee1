"""The SSD head: a score for each anchor and class, and box offsets from each anchor."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import ClassVar

import numpy as np

from ssdgate.base.findings import Cause, Check, ModelError, cannot_run
from ssdgate.base.scaling import UNIT
from ssdgate.detection.boxes import STANDARD_SCALES, BoxCoder, centre_size, swap_axes
from ssdgate.detection.types import Array, Candidates
from ssdgate.graph.io_spec import IOSpec, by_convention
from ssdgate.heads.decoding import Decoding
from ssdgate.heads.detections import bad_shapes
from ssdgate.heads.head import Decoder, Head, Hints, Network, RawOutput
from ssdgate.heads.ssd_decoding import describe_ssd
from ssdgate.heads.ssd_graph import has_a_row_per_anchor
from ssdgate.heads.ssd_layouts import Piece, joined
from ssdgate.heads.ssd_outputs import TORCHVISION, recognise_ssd


@dataclass(frozen=True, kw_only=True)
class SsdHead(Head):
    """Its tensors are scores, and boxes or encodings, perhaps with anchors or priors."""

    name: ClassVar[str] = "ssd"

    background: int | None = 0
    takes_anchors: bool = True  # false for box tensors in an encoding that is not known
    scales: tuple[float, ...] = STANDARD_SCALES
    by_torchvision: bool = False  # a whole model, with torchvision's own post-processing
    # Where the scores, encodings and keypoints are in `tensors`, if those are not just the two.
    pieces: Mapping[str, tuple[Piece, ...]] = field(default_factory=dict)

    @classmethod
    def recognise(cls, network: Network) -> Head | None:
        fields = recognise_ssd(network)
        return None if fields is None else cls(**fields)

    def conventions(self, spec: IOSpec) -> IOSpec:
        if self.by_torchvision and spec.scaling.assumed:
            spec = replace(spec, scaling=by_convention(UNIT, TORCHVISION))
        return super().conventions(spec)

    def decode(
        self, values: Mapping[str, Array], spec: IOSpec, shared: Decoder | None
    ) -> RawOutput:
        values = joined(self.pieces, values) or values
        return _decode(self, values, self.x_first if self.outputs else spec.x_first, shared)

    def keypoints(self, values: Mapping[str, Array]) -> Array | None:
        if self.pieces:
            return joined(self.pieces, values).get("keypoints")
        return values["encodings"][..., 4:] if self.has_keypoints else None

    @property
    def has_keypoints(self) -> bool:
        shape = self.tensors["encodings"].shape if "encodings" in self.tensors else None
        in_rows = shape and len(shape) == 3 and (shape[-1] or 0) > 4 and not self.outputs
        return bool(in_rows) or "keypoints" in self.pieces

    @property
    def score_columns(self) -> int | None:
        if self.classes or not self.pieces:
            return super().score_columns
        return self.pieces["scores"][0].stop - self.pieces["scores"][0].start

    def describe_candidates(self, spec: IOSpec, hints: Hints) -> Decoding:
        return describe_ssd(self, spec, hints)


def _decode(
    head: SsdHead, values: Mapping[str, Array], x_first: bool, shared: Decoder | None
) -> RawOutput:
    boxes = values.get("boxes", values.get("encodings"))
    assert boxes is not None
    # Rows wider than four hold keypoints after the box.
    in_rows = boxes.ndim > 2 and values.keys().isdisjoint({"boxes", "priors"})
    if in_rows and not has_a_row_per_anchor(boxes.shape, values["scores"].shape):
        # A file that states such shapes is compared as tensors, and does not get here.
        raise cannot_run(
            f"It was not checked: its boxes {list(boxes.shape)} and scores "
            f"{list(values['scores'].shape)} do not have one row for each anchor.",
            fix="Export it with boxes [1, anchors, 4] and scores [1, anchors, classes].",
        )
    width = boxes.shape[-1] if in_rows else 4
    anchors = boxes.size // width if width >= 4 else 0
    if not anchors or boxes.size % width or values["scores"].size % anchors:
        raise bad_shapes(values, "scores [1, anchors, classes] and boxes [1, anchors, 4]")
    if head.coder and len(head.coder.anchors) != anchors:
        raise ModelError(
            f"It has {anchors} anchors, but its metadata lists {len(head.coder.anchors)}.",
            cause=Cause.ANCHORS,
            check=Check.SHAPES,
            fix="Write its metadata again, with the anchors of this model and input size.",
        )
    rows = {"anchors": (4,), "corner_anchors": (4,), "priors": (4, 8)}
    odd = (values[r].size not in (anchors * n for n in rows[r]) for r in rows if r in values)
    if any(odd) or not values["scores"].size:
        raise bad_shapes(values, "scores, boxes and anchors of one length")
    boxes = boxes.reshape(anchors, width)[:, :4]
    boxes = swap_axes(boxes) if x_first else boxes
    encodings = values.get("encodings") if "boxes" in values else boxes
    if x_first and "boxes" in values and encodings is not None and not encodings.size % 4:
        encodings = swap_axes(encodings.reshape(-1, 4))

    with np.errstate(all="ignore"):  # NaN and overflow are reported below
        scores = _foreground(head, values["scores"].reshape(anchors, -1), shared)
        coder = _own_coder(head, values, anchors)
        if "priors" in values:
            encodings = boxes = swap_axes(boxes)
        decoder = coder or (shared.coder if shared and head.takes_anchors else None)
        decoded = "boxes" in values
        if "corner_anchors" in values:
            corners = values["corner_anchors"].reshape(-1, 4)
            corners = swap_axes(corners) if x_first else corners
            boxes, decoded = corners + boxes * np.tile(centre_size(corners)[:, 2:], 2), True
            encodings = None
        if not decoded and decoder and len(decoder.anchors) == anchors:
            boxes, decoded = decoder.decode(boxes), True
    candidates = Candidates(np.ascontiguousarray(scores), boxes, decoded, head.takes_anchors)
    return RawOutput.of(candidates, encodings, coder, values["scores"].size // anchors)


def _foreground(head: SsdHead, scores: Array, shared: Decoder | None) -> Array:
    if head.logits:
        converter = head.converter or (shared.converter if shared else None)
        if converter == "softmax":
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
            scores /= scores.sum(axis=1, keepdims=True)
        else:
            scores = 1 / (1 + np.exp(-scores))
    columns = scores.shape[1]
    classes = head.classes or (shared.classes if shared else None)
    if classes and columns - classes in (0, 1):
        return scores[:, columns - classes :]
    background = shared.background if shared and head.background is None else head.background
    if background is None or not background < columns > 1:
        return scores
    return np.delete(scores, background, axis=1) if background else scores[:, 1:]


def _own_coder(head: SsdHead, values: Mapping[str, Array], anchors: int) -> BoxCoder | None:
    if head.coder:
        return head.coder
    for role in values.keys() & {"anchors", "priors"}:
        return _coder(role, values[role].tobytes(), anchors, head.scales)
    return None


@lru_cache(32)
def _coder(role: str, content: bytes, anchors: int, scales: tuple[float, ...]) -> BoxCoder:
    """Build a box coder. It is cached, since anchors change only with the image size."""
    values = np.frombuffer(content, np.float32)
    if role == "anchors":
        return BoxCoder(values.reshape(-1, 4), np.array(scales))
    corners, *variances = swap_axes(values.reshape(-1, anchors, 4))
    return BoxCoder(centre_size(corners), 1 / variances[0] if variances else np.ones(4))
