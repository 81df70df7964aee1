"""The end of a snippet for raw heads: from offsets and scores to detections."""

import math
from collections.abc import Iterator

import numpy as np

from ssdgate.base.wording import CONFIG_NAME
from ssdgate.detection.anchors import generate_anchors
from ssdgate.detection.boxes import STANDARD_SCALES, BoxCoder
from ssdgate.detection.types import FAINT, Array
from ssdgate.formats.detector import HeadTaps
from ssdgate.release.release import Export, Release
from ssdgate.sidefiles.pipeline import Pipeline

PRINT = "print(ids, scores, boxes)  # ymin, xmin, ymax, xmax, normalized to 0..1"
THRESHOLD = f"threshold = {FAINT}  # the lowest score to keep; choose it for your application"
_NMS = """\
rows, classes = np.nonzero(scores >= threshold)
order = np.argsort(-scores[rows, classes], kind="stable")
boxes, scores, ids = boxes[rows[order]], scores[rows, classes][order], classes[order] + 1
areas, kept = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1), np.ones(len(ids), bool)
for n in range(len(ids)):  # NMS within each class
    sides = np.minimum(boxes[n, 2:], boxes[:, 2:]) - np.maximum(boxes[n, :2], boxes[:, :2])
    shared = sides.clip(0).prod(axis=1)
    beaten = kept[n] & (ids == ids[n]) & (shared > {iou:.3g} * (areas[n] + areas - shared))
    kept[n + 1 :] &= ~beaten[n + 1 :]
ids, scores, boxes = ids[kept], scores[kept], boxes[kept]  # ids as in a label map, from 1"""
_EXACT = 1e-5


def guess(what: str, *keys: str) -> str:
    """Return the comment that marks the next line's value as a guess, and says how to settle it."""
    settle = f" Declare {' and '.join(keys)} in {CONFIG_NAME}." if keys else ""
    return f"# GUESS: {what}.{settle}"


def decoding_lines(export: Export, release: Release) -> Iterator[str]:
    detector, declared = export.detector, export.declared
    if (heads := detector.heads) is None:
        yield "# Their layout is not known. Decode them as the training code does, drop the scores"
        yield f"# under a threshold such as {FAINT}, and apply NMS."
        yield f"print([output.shape for output in ({', '.join(detector.returned)})])"
        return
    config = next(iter(release.pipelines.values()), None)
    count, width = _rows(heads)
    y_first = "[:, [1, 0, 3, 2]]" if export.spec.layout.x_first else ""
    stated = declared.box_order or heads.coder or config
    order = (
        []
        if stated
        else [guess(f"the boxes are ordered {export.spec.layout.box_order}", "box_order")]
    )
    if "boxes" in heads.tensors:
        yield from order
        yield f"boxes = boxes.reshape(-1, 4){y_first}"
    elif "corner_anchors" in heads.tensors:
        yield "anchors = corner_anchors.reshape(-1, 4)"
        yield "sizes = np.tile(anchors[:, 2:] - anchors[:, :2], 2)"
        yield from order
        yield f"boxes = (anchors + encodings.reshape(-1, 4) * sizes){y_first}"
    elif export.training.from_pytorch and export.anchors is None:
        yield "# Raw heads. For the lines that decode them, declare its anchors in ssdgate.toml."
        return
    elif found := _coder(export, config, count):
        yield from order
        if not heads.coder and export.anchors is not None and not declared.box_scales:
            yield guess("the offsets have the usual scales", "box_scales")
        yield from _decode(*found, width, x_first=export.spec.layout.x_first)
    else:
        yield "# Raw heads. For the lines that decode them, give its pipeline.config too, or"
        yield "# declare its anchors in ssdgate.toml."
        return
    yield "scores = scores.reshape(len(boxes), -1).astype(float)"
    converter = heads.converter or declared.score_converter or (config and config.converter)
    if heads.logits and not converter:
        yield guess("the function that turns logits into scores", "score_converter")
    converter = converter or ("softmax" if export.training.from_pytorch else None)
    if heads.logits and converter == "softmax":
        yield "scores = np.exp(scores - scores.max(axis=1, keepdims=True))"
        yield "scores /= scores.sum(axis=1, keepdims=True)"
    elif heads.logits:
        yield "scores = 0.5 + 0.5 * np.tanh(scores / 2)  # a sigmoid"
    background, known = _has_background(export, release, config, count)
    if not known:
        yield guess(f"{'column 0' if background else 'no column'} is the background", "background")
    if background:
        yield "scores = scores[:, 1:]  # column 0 is the background"
    yield THRESHOLD
    if not (config and config.nms):
        yield guess("NMS uses the usual IoU limit of 0.6, since no pipeline.config gives one")
    yield _NMS.format(iou=config.nms.iou if config and config.nms else 0.6)
    yield PRINT


def _rows(heads: HeadTaps) -> tuple[int, int]:
    """How many anchors there are, or 0 if no shape says; and the numbers for each."""
    shape = heads.tensors.get(
        "boxes", heads.tensors.get("encodings", heads.tensors["scores"])
    ).shape
    sides = [side or 0 for side in (shape or (1, 0))[1:]]
    width = (sides[-1] if len(sides) > 1 else 4) or 4
    return math.prod(sides) // width, width


def _coder(export: Export, config: Pipeline | None, count: int) -> tuple[BoxCoder, str] | None:
    heads = export.detector.heads
    assert heads
    if heads.coder:
        return heads.coder, "its metadata"
    if export.anchors is not None and heads.decodable:
        scales = np.array(export.declared.box_scales or STANDARD_SCALES)
        return BoxCoder(export.anchors, scales), "the declared anchors"
    if not (config and config.anchors and heads.decodable):
        return None
    anchors = generate_anchors(config.anchors, export.spec.network_size, count or None)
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
    """The feature maps that give these anchors, row by row. Empty if they lie on no grids."""
    grids: list[tuple[object, ...]] = []
    while len(anchors):
        same = np.abs(anchors - anchors[0]) < _EXACT
        shapes = _leading(same[:, :2].all(axis=1))
        cells = anchors[: len(anchors) // shapes * shapes].reshape(-1, shapes, 4)
        cells = cells[
            : _leading(np.abs(cells[..., 2:] - cells[0, :, 2:]).max(axis=(1, 2)) < _EXACT)
        ]
        columns = _leading(np.abs(cells[:, 0, 0] - cells[0, 0, 0]) < _EXACT)
        rows, first = len(cells) // columns, cells[0, 0, :2]
        step = (cells[-1, 0, :2] - first) / np.maximum([rows - 1, columns - 1], 1)
        centres = np.indices((rows, columns)).reshape(2, -1, 1).transpose(1, 2, 0) * step + first
        if (
            len(centres) != len(cells)
            or len(grids) > 16
            or np.abs(cells[..., :2] - centres).max() > _EXACT
        ):
            return []
        grids.append((rows, columns, _rounded(first), _rounded(step), _rounded(cells[0, :, 2:])))
        anchors = anchors[len(cells) * shapes :]
    return grids


def _leading(flags: Array) -> int:
    return max(int(np.argmin(np.append(flags, False))), 1)


def _rounded(values: Array) -> object:
    return np.round(values.astype(float), 7).tolist()


def _has_background(
    export: Export, release: Release, config: Pipeline | None, count: int
) -> tuple[bool, bool]:
    """Return whether the first column of scores is the background, and whether that is known."""
    heads = export.detector.heads
    assert heads
    shape = heads.tensors["scores"].shape or (None,)
    columns = math.prod(side or 1 for side in shape[1:]) // count if count else shape[-1]
    if export.declared.background is not None:
        return export.declared.background, True
    named = max(release.class_names(columns - 1, columns), default=-1) + 1 if columns else 0
    classes = (config and config.classes) or named
    if classes and columns and columns - classes in (0, 1):
        return columns > classes, True
    softmax = export.declared.score_converter in (None, "softmax") and heads.logits
    usual = heads.background == 0 or (export.training.from_pytorch and softmax)
    return usual and columns != 1, columns == 1
