"""From tapped tensors to heads."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ssdgate.base.findings import Cause, Check, ModelError, cannot_run
from ssdgate.detection.boxes import BoxCoder, centre_size, swap_axes
from ssdgate.detection.types import Array, Candidates
from ssdgate.formats.detector import HeadTaps, Precision, ScoreActivation
from ssdgate.heads.ssd_graph import has_a_row_per_anchor
from ssdgate.subjects.final_output import (
    Violation,
    Violations,
    bad_shapes,
    dequantize,
    score_violations,
)


@dataclass(frozen=True)
class Decoder:
    """What raw heads lack, and borrow from another export of the release."""

    coder: BoxCoder | None
    classes: int | None
    converter: ScoreActivation | None
    precision: Precision  # of the lender, which may have rounded its anchors
    source: str = "another export"
    background: int | None = None  # its column, where `classes` is not known


@dataclass(frozen=True)
class RawOutput:
    candidates: Candidates
    violations: Violations
    encodings: Array | None
    coder: BoxCoder | None  # the file's own
    columns: int  # of its scores, with any background


def decode_raw_output(
    taps: HeadTaps, arrays: Mapping[str, Array], shared_decoder: Decoder | None
) -> RawOutput:
    values = {
        role: dequantize(array, taps.tensors.get(role) or taps.inner[role])
        for role, array in arrays.items()
    }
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
        raise bad_shapes(arrays, "scores [1, anchors, classes] and boxes [1, anchors, 4]")
    if taps.coder and len(taps.coder.anchors) != anchors:
        raise ModelError(
            f"It has {anchors} anchors, but its metadata lists {len(taps.coder.anchors)}.",
            cause=Cause.ANCHORS,
            check=Check.SHAPES,
            fix="Write its metadata again, with the anchors of this model and input size.",
        )
    rows = {"anchors": (4,), "corner_anchors": (4,), "priors": (4, 8)}
    odd = (values[r].size not in (anchors * n for n in rows[r]) for r in rows if r in values)
    if any(odd) or not values["scores"].size:
        raise bad_shapes(arrays, "scores, boxes and anchors of one length")
    boxes = boxes.reshape(anchors, width)[:, :4]
    boxes = swap_axes(boxes) if taps.x_first else boxes
    encodings = values.get("encodings") if "boxes" in values else boxes
    if taps.x_first and "boxes" in values and encodings is not None and not encodings.size % 4:
        encodings = swap_axes(encodings.reshape(-1, 4))

    with np.errstate(all="ignore"):  # NaN and overflow are reported below
        scores = _foreground(taps, values["scores"].reshape(anchors, -1), shared_decoder)
        coder = _own_coder(taps, values, anchors)
        if "priors" in values:
            encodings = boxes = swap_axes(boxes)
        decoder = coder or (shared_decoder.coder if shared_decoder and taps.decodable else None)
        decoded = "boxes" in values
        if "corner_anchors" in values:
            corners = values["corner_anchors"].reshape(-1, 4)
            corners = swap_axes(corners) if taps.x_first else corners
            boxes, decoded = corners + boxes * np.tile(centre_size(corners)[:, 2:], 2), True
            encodings = None
        if not decoded and decoder and len(decoder.anchors) == anchors:
            boxes, decoded = decoder.decode(boxes), True
    # NMS drops a NaN score without a word, so the detections alone would look sound.
    violations = score_violations(scores, Violation.HEAD_SCORES, "a score ahead of NMS")
    if not np.isfinite(boxes).all():
        violations[Violation.HEAD_BOXES] = "a box ahead of NMS is not finite"
    return RawOutput(
        Candidates(np.ascontiguousarray(scores), boxes, decoded, offsets=taps.decodable),
        violations,
        encodings,
        coder,
        values["scores"].size // anchors,
    )


def _foreground(taps: HeadTaps, scores: Array, shared_decoder: Decoder | None) -> Array:
    if taps.logits:
        converter = taps.converter or (shared_decoder.converter if shared_decoder else None)
        if converter == "softmax":
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
            scores /= scores.sum(axis=1, keepdims=True)
        else:
            scores = 1 / (1 + np.exp(-scores))
    columns = scores.shape[1]
    classes = taps.classes or (shared_decoder.classes if shared_decoder else None)
    if classes and columns - classes in (0, 1):
        return scores[:, columns - classes :]
    background = (
        shared_decoder.background if shared_decoder and taps.background is None else taps.background
    )
    if background is None or not background < columns > 1:
        return scores
    return np.delete(scores, background, axis=1) if background else scores[:, 1:]


def _own_coder(taps: HeadTaps, values: Mapping[str, Array], anchors: int) -> BoxCoder | None:
    if taps.coder:
        return taps.coder
    for role in values.keys() & {"anchors", "priors"}:
        return _coder(role, values[role].tobytes(), anchors, taps.scales)
    return None


@lru_cache(32)
def _coder(role: str, content: bytes, anchors: int, scales: tuple[float, ...]) -> BoxCoder:
    """They are the same for every image, unless its size changes."""
    values = np.frombuffer(content, np.float32)
    if role == "anchors":
        return BoxCoder(values.reshape(-1, 4), np.array(scales))
    corners, *variances = swap_axes(values.reshape(-1, anchors, 4))
    return BoxCoder(centre_size(corners), 1 / variances[0] if variances else np.ones(4))
