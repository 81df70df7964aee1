"""Writes the part of a snippet that turns an SSD's raw outputs into detections."""

import math
from collections.abc import Iterator

import numpy as np

from ssdgate.detection.anchors import generate_anchors
from ssdgate.detection.boxes import STANDARD_SCALES, BoxCoder
from ssdgate.detection.types import Array
from ssdgate.graph.io_spec import IOSpec
from ssdgate.heads.head import Head, Hints
from ssdgate.heads.snippets import guess, nms_lines

_EXACT = 1e-5


def decoding_lines(head: Head, spec: IOSpec, hints: Hints) -> Iterator[str]:
    config, (count, width) = hints.config, _rows(head)
    y_first = "[:, [1, 0, 3, 2]]" if spec.x_first else ""
    stated = spec.box_order.declared or head.coder or config
    order = [] if stated else [guess(f"the boxes are ordered {spec.box_order.value}", "box_order")]
    if "boxes" in head.tensors:
        yield from order
        yield f"boxes = boxes.reshape(-1, 4){y_first}"
    elif "corner_anchors" in head.tensors:
        yield "anchors = corner_anchors.reshape(-1, 4)"
        yield "sizes = np.tile(anchors[:, 2:] - anchors[:, :2], 2)"
        yield from order
        yield f"boxes = (anchors + encodings.reshape(-1, 4) * sizes){y_first}"
    elif hints.from_pytorch and hints.anchors is None:
        yield "# Raw heads. For the lines that decode them, declare its anchors in ssdgate.toml."
        return
    elif found := _coder(head, spec, hints, count):
        yield from order
        if not head.coder and hints.anchors is not None and not hints.box_scales:
            yield guess("the offsets have the usual scales", "box_scales")
        yield from _decode(*found, width, x_first=spec.x_first)
    else:
        yield "# Raw heads. For the lines that decode them, give its pipeline.config too, or"
        yield "# declare its anchors in ssdgate.toml."
        return
    yield "scores = scores.reshape(len(boxes), -1).astype(float)"
    converter = head.converter or hints.converter or (config and config.converter)
    if head.logits and not converter:
        yield guess("the function that turns logits into scores", "score_converter")
    converter = converter or ("softmax" if hints.from_pytorch else None)
    if head.logits and converter == "softmax":
        yield "scores = np.exp(scores - scores.max(axis=1, keepdims=True))"
        yield "scores /= scores.sum(axis=1, keepdims=True)"
    elif head.logits:
        yield "scores = 0.5 + 0.5 * np.tanh(scores / 2)  # a sigmoid"
    background, known = _has_background(head, hints, count)
    if not known:
        yield guess(f"{'column 0' if background else 'no column'} is the background", "background")
    if background:
        yield "scores = scores[:, 1:]  # column 0 is the background"
    if not (config and config.nms):
        yield guess("NMS uses the usual IoU limit of 0.6, since no pipeline.config gives one")
    yield from nms_lines(spec, config.nms.iou if config and config.nms else 0.6)


def _rows(head: Head) -> tuple[int, int]:
    """Return the number of anchors (0 if it is unknown) and the width of each box row."""
    shape = head.tensors.get("boxes", head.tensors.get("encodings", head.tensors["scores"])).shape
    sides = [side or 0 for side in (shape or (1, 0))[1:]]
    width = (sides[-1] if len(sides) > 1 else 4) or 4
    return math.prod(sides) // width, width


def _coder(head: Head, spec: IOSpec, hints: Hints, count: int) -> tuple[BoxCoder, str] | None:
    config = hints.config
    if head.coder:
        return head.coder, "its metadata"
    if hints.anchors is not None and head.takes_anchors:
        scales = np.array(hints.box_scales or STANDARD_SCALES)
        return BoxCoder(hints.anchors, scales), "the declared anchors"
    if not (config and config.anchors and head.takes_anchors):
        return None
    anchors = generate_anchors(config.anchors, spec.network_size, count or None)
    coder = None if anchors is None else BoxCoder(anchors, np.array(config.box_scales))
    return (coder, "pipeline.config") if coder else None


def _decode(coder: BoxCoder, source: str, width: int, *, x_first: bool) -> Iterator[str]:
    if grids := _grids(coder.anchors):
        yield f"grids = [  # from {source}: rows, columns, first centre, step, sizes"
        yield from (f"    {grid}," for grid in grids)
        yield "]"
        yield "anchors = np.array([(y + row * dy, x + column * dx, height, width)"
        yield "    for rows, columns, (y, x), (dy, dx), sizes in grids"
        yield "    for row in range(rows) for column in range(columns) for height, width in sizes])"
    else:
        yield f"anchors = np.array({_rounded(coder.anchors)})  # from {source}"
    columns = "[1, 0, 3, 2]" if x_first else ":4"
    yield f"offsets = encodings.reshape(-1, {width})[:, {columns}] / {_rounded(coder.scales)}"
    yield "centres = anchors[:, :2] + offsets[:, :2] * anchors[:, 2:]"
    yield "halves = np.exp(offsets[:, 2:]) * anchors[:, 2:] / 2"
    yield "boxes = np.hstack([centres - halves, centres + halves])"


def _grids(anchors: Array) -> list[tuple[object, ...]]:
    """Return the feature maps that generate these anchors, or nothing if no grids do."""
    grids: list[tuple[object, ...]] = []
    while len(anchors):
        same = np.abs(anchors - anchors[0]) < _EXACT
        shapes = _leading(same[:, :2].all(axis=1))
        cells = anchors[: len(anchors) // shapes * shapes].reshape(-1, shapes, 4)
        same_sizes = np.abs(cells[..., 2:] - cells[0, :, 2:]).max(axis=(1, 2)) < _EXACT
        cells = cells[: _leading(same_sizes)]
        columns = _leading(np.abs(cells[:, 0, 0] - cells[0, 0, 0]) < _EXACT)
        rows, first = len(cells) // columns, cells[0, 0, :2]
        step = (cells[-1, 0, :2] - first) / np.maximum([rows - 1, columns - 1], 1)
        centres = np.indices((rows, columns)).reshape(2, -1, 1).transpose(1, 2, 0) * step + first
        fits = len(centres) == len(cells) and len(grids) <= 16
        if not fits or np.abs(cells[..., :2] - centres).max() > _EXACT:
            return []
        grids.append((rows, columns, _rounded(first), _rounded(step), _rounded(cells[0, :, 2:])))
        anchors = anchors[len(cells) * shapes :]
    return grids


def _leading(flags: Array) -> int:
    return max(int(np.argmin(np.append(flags, False))), 1)


def _rounded(values: Array) -> object:
    return np.round(values.astype(float), 7).tolist()


def _has_background(head: Head, hints: Hints, count: int) -> tuple[bool, bool]:
    """Return whether the first column of scores is the background, and whether that is known."""
    shape = head.tensors["scores"].shape or (None,)
    columns = math.prod(side or 1 for side in shape[1:]) // count if count else shape[-1]
    if hints.background is not None:
        return hints.background, True
    named = max(hints.class_names(columns - 1, columns), default=-1) + 1 if columns else 0
    classes = (hints.config and hints.config.classes) or named
    if classes and columns and columns - classes in (0, 1):
        return columns > classes, True
    softmax = hints.converter in (None, "softmax") and head.logits
    usual = head.background == 0 or (hints.from_pytorch and softmax)
    return usual and columns != 1, columns == 1
