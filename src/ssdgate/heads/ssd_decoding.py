"""Describes how an SSD's raw outputs become detections, for the code that ssdgate writes."""

import math
from dataclasses import replace

import numpy as np

from ssdgate.base.errors import CannotError
from ssdgate.base.wording import CONFIG_NAME
from ssdgate.detection.anchors import generate_anchors
from ssdgate.detection.boxes import STANDARD_SCALES, BoxCoder
from ssdgate.detection.types import ScoreActivation
from ssdgate.graph.io_spec import IOSpec
from ssdgate.heads import ssd_layouts
from ssdgate.heads.decoding import ColumnGroup, Columns, RawDecoding, guess
from ssdgate.heads.head import Head, Hints


def describe_ssd(head: Head, spec: IOSpec, hints: Hints) -> RawDecoding:
    role = "boxes" if "boxes" in head.tensors else "encodings"
    config, (boxes, scores, count, columns) = hints.config, _layout(head, role)
    has_corner_anchors, coder, guesses = "corner_anchors" in head.tensors, None, {}
    if not (spec.box_order.declared or head.coder or config):
        guesses["box_order"] = guess(f"the boxes are ordered {spec.box_order.value}", "box_order")
    if role == "encodings" and not has_corner_anchors:
        coder = _coder(head, spec, hints, count)
        if not head.coder and hints.anchors is not None and not hints.box_scales:
            guesses["box_scales"] = guess("the offsets have the usual scales", "box_scales")
    activation, is_known = _activation(head, hints)
    if not is_known:
        guesses["score_converter"] = guess(f"a {activation} gives the scores", "score_converter")
    background, is_known = _background(head, hints, columns)
    if not is_known:
        column = "no column" if background is None else f"column {background}"
        guesses["background"] = guess(f"{column} is the background", "background")
    if not (config and config.nms):
        guesses["iou"] = guess("NMS uses the usual IoU limit, since no pipeline.config gives one")
    return RawDecoding(
        boxes=boxes,
        scores=scores,
        x_first=spec.x_first,
        pixels_of=spec.network_size if spec.box_units.value == "pixels" else None,
        box_form="offsets" if coder else "corner_offsets" if has_corner_anchors else "corners",
        coder=coder,
        corner_anchors=(Columns("corner_anchors"),) if has_corner_anchors else (),
        activation=activation,
        background=background,
        nms=replace(spec.nms, iou=config.nms.iou) if config and config.nms else spec.nms,
        guesses=guesses,
    )


def _layout(head: Head, role: str) -> tuple[ColumnGroup, ColumnGroup, int, int]:
    """Return where the boxes and the scores are, and the numbers of anchors and score columns.

    A number that the file does not state is 0.
    """

    def sides(output: str) -> list[int]:
        return [side or 0 for side in (head.tensors[output].shape or (1, 0))[1:]]

    def described(piece: ssd_layouts.Piece) -> Columns:
        if piece.channels_first:  # each cell's channels are the rows of its anchors, in order
            return Columns(piece.output, sides(piece.output)[0], columns_first=True)
        return Columns(piece.output, piece.width, piece.start, piece.stop)

    if pieces := getattr(head, "pieces", None):
        counts = [math.prod(sides(piece.output)) // piece.width for piece in pieces["encodings"]]
        boxes, scores = (tuple(map(described, pieces[own])) for own in ("encodings", "scores"))
        return boxes, scores, sum(counts) if all(counts) else 0, head.score_columns or 0
    width = (sides(role)[-1] if sides(role)[1:] else 4) or 4
    count = math.prod(sides(role)) // width
    stated = math.prod(side or 1 for side in sides("scores"))
    columns = stated // count if count else sum(sides("scores")[-1:])
    return (Columns(role, width, 0, 4),), (Columns("scores"),), count, columns


def _coder(head: Head, spec: IOSpec, hints: Hints, count: int) -> BoxCoder:
    config, shared = hints.config, hints.shared
    if head.coder:
        return head.coder
    if not head.takes_anchors:
        raise CannotError("It returns boxes in an encoding that ssdgate does not know.")
    if shared and shared.coder:
        scales = shared.coder.scales.reshape(-1, 4)  # DetectionOutput has some for each anchor
        if np.allclose(scales, scales[0]):
            return BoxCoder(shared.coder.anchors, scales[0])
    if hints.anchors is not None:
        return BoxCoder(hints.anchors, np.array(hints.box_scales or STANDARD_SCALES))
    if config and config.anchors and not hints.from_pytorch:
        anchors = generate_anchors(config.anchors, spec.network_size, count or None)
        if anchors is not None:
            return BoxCoder(anchors, np.array(config.box_scales))
    other_way = "" if hints.from_pytorch else ", or give its pipeline.config too"
    raise CannotError(
        f"It returns raw heads. To decode them, declare its anchors in {CONFIG_NAME}{other_way}."
    )


def _activation(head: Head, hints: Hints) -> tuple[ScoreActivation | None, bool]:
    """Return the function that turns its outputs into scores, and whether that is known."""
    if not head.logits:
        return None, True
    stated = head.converter or hints.converter or (hints.config and hints.config.converter) or None
    if shared := hints.shared:
        used = head.converter or shared.converter or "sigmoid"
        return used, used == stated or bool(shared.converter and shared.classes)
    return stated or ("softmax" if hints.from_pytorch else "sigmoid"), stated is not None


def _background(head: Head, hints: Hints, columns: int) -> tuple[int | None, bool]:
    """Return the column of scores that is the background, and whether that is known."""
    named = max(hints.class_names(columns - 1, columns), default=-1) + 1 if columns else 0
    classes = (hints.config and hints.config.classes) or named
    softmax = hints.converter in (None, "softmax") and head.logits
    if hints.background is not None:
        column, is_known = 0 if hints.background else None, True
    elif classes and columns and columns - classes in (0, 1):
        column, is_known = 0 if columns > classes else None, True
    else:
        usual = head.background == 0 or (hints.from_pytorch and softmax)
        column, is_known = 0 if usual and columns != 1 else None, columns == 1
    if not (hints.shared and hints.sample):
        return column, is_known
    has_one = hints.sample.columns > hints.sample.candidates.scores.shape[1]
    used = (hints.shared.background or 0) if has_one else None
    return used, (is_known and used == column) or bool(hints.shared.classes)
