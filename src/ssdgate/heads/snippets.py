"""The parts of the printed Python code that several heads share."""

from collections.abc import Iterator

from ssdgate.base.wording import CONFIG_NAME
from ssdgate.detection.types import FAINT
from ssdgate.graph.io_spec import IOSpec
from ssdgate.heads.detections import Outputs

_PRINT = "print(ids, scores, boxes)  # ymin, xmin, ymax, xmax, normalized to 0..1"
_THRESHOLD = f"threshold = {FAINT}  # the lowest score to keep; choose it for your application"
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


def guess(what: str, *keys: str) -> str:
    """Return the comment that marks the next line's value as a guess, and says how to settle it."""
    settle = f" Declare {' and '.join(keys)} in {CONFIG_NAME}." if keys else ""
    return f"# GUESS: {what}.{settle}"


def nms_lines(spec: IOSpec, iou: float) -> Iterator[str]:
    """Yield code that takes `boxes` [N, 4] and `scores` [N, classes], and prints detections."""
    yield from (_THRESHOLD, _NMS.format(iou=iou), *_last_lines(spec))


def detection_lines(outputs: Outputs, spec: IOSpec) -> Iterator[str]:
    """Yield code that reads and prints the detections that a model returns."""
    if spec.box_order.guessed:
        yield guess(f"it returns boxes ordered {spec.box_order.value}", "box_order")
    if "rows" in outputs.tensors:
        yield "rows = rows[0, 0]"
        yield "rows = rows[np.cumsum(rows[:, 0] != 0) == 0]  # -1, or the next image, ends the list"
        yield "boxes, classes, scores = rows[:, [4, 3, 6, 5]], rows[:, 1], rows[:, 2]"
    else:
        stride = outputs.rows_per_detection
        used = "round(count.ravel()[0])" if "count" in outputs.tensors else "scores.size"
        rows = f"0, {used} * {stride}, {stride}" if stride > 1 else used
        yield f"used = np.arange({rows})  # the other rows may hold garbage"
        yield f"boxes = boxes.reshape(-1, 4)[used]{'[:, [1, 0, 3, 2]]' if spec.x_first else ''}"
        yield "classes, scores = classes.ravel()[used], scores.ravel()[used]"
    if not outputs.defined and spec.box_units.guessed:
        yield guess("its boxes are normalized to 0..1, not in pixels", "box_units")
    if spec.box_units.value == "pixels":
        yield f"boxes = boxes / {spec.size.value * 2}"
    if spec.class_base.guessed:
        yield guess(f"it counts classes from {spec.class_base.value}", "class_base")
    offset = f" + {1 - spec.class_base.value}" if spec.class_base.value != 1 else ""
    yield f"ids = np.rint(classes).astype(int){offset}  # as in a label map, from 1"
    yield _THRESHOLD
    yield "kept = scores >= threshold"
    yield "ids, scores, boxes = ids[kept], scores[kept], boxes[kept]"
    yield from _last_lines(spec)


def _last_lines(spec: IOSpec) -> Iterator[str]:
    if spec.resize.value != "stretch" and not spec.sides:
        yield "# Undo the padding, so that the boxes are normalized to the image itself."
        yield f"boxes = (boxes * {spec.size.value * 2} - (top, left) * 2) / ((height, width) * 2)"
    yield _PRINT
