"""Computes the detections that a model must give, in float64 NumPy.

It must share no code with ssdgate or any runtime, so that it is an independent test of both.
"""

from dataclasses import dataclass

import numpy as np

from generators.model import INPUT, Add, Array, Conv, Model
from generators.specs import BATCH_NORM_EPSILON, BOX_SCALES, DFL_BINS, V5_ANCHORS


@dataclass(frozen=True)
class Candidate:
    score: float
    label: int  # from 0
    anchor: int
    box: tuple[float, float, float, float]  # ymin, xmin, ymax, xmax, not clipped


def activations(model: Model, pixels: Array) -> dict[str, Array]:
    pixels = pixels[..., ::-1] if model.spec.bgr else pixels
    maps = {INPUT: (pixels.astype(np.float64) - model.spec.mean) / model.spec.std}
    for layer in model.layers:
        x = maps[layer.source]
        if isinstance(layer, Conv):
            maps[layer.name] = _convolve(model, layer, x)
        elif isinstance(layer, Add):
            maps[layer.name] = x + maps[layer.other]
        else:
            maps[layer.name] = x.repeat(2, axis=0).repeat(2, axis=1)
    return maps


def candidates(model: Model, pixels: Array, min_score: float) -> list[Candidate]:
    """Return every pair of an anchor and a class that reaches `min_score`, best first."""
    maps = activations(model, pixels)
    found = (_yolo_candidates if model.spec.is_yolo else _ssd_candidates)(model, maps, min_score)
    return sorted(found, key=lambda candidate: -candidate.score)


def _ssd_candidates(model: Model, maps: dict[str, Array], min_score: float) -> list[Candidate]:
    columns = model.spec.classes + 1
    logits = np.concatenate([maps[name].reshape(-1, columns) for name in model.class_layers])
    if model.spec.activation == "sigmoid":
        scores = _sigmoid(logits)
    else:
        scores = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    encodings = np.concatenate([maps[name].reshape(-1, 4) for name in model.box_layers])

    found = []
    for anchor, label in np.argwhere(scores[:, 1:] >= min_score).tolist():
        y, x, height, width = model.anchors[anchor].tolist()
        dy, dx, log_height, log_width = encodings[anchor] / BOX_SCALES
        y, x = y + dy * height, x + dx * width
        height, width = height * np.exp(log_height), width * np.exp(log_width)
        box = (y - height / 2, x - width / 2, y + height / 2, x + width / 2)
        found.append(Candidate(float(scores[anchor, label + 1]), label, anchor, box))
    return found


def _yolo_candidates(model: Model, maps: dict[str, Array], min_score: float) -> list[Candidate]:
    found, first_row = [], 0
    for level in range(len(model.class_layers)):
        boxes, scores = _yolo_level(model, maps, level)
        rows, columns = scores.shape[1:3]
        for slot, row, column, label in np.argwhere(scores >= min_score).tolist():
            dx, dy, width, height = boxes[slot, row, column].tolist()
            top, left = row + dy - height / 2, column + dx - width / 2
            box = (top / rows, left / columns, (top + height) / rows, (left + width) / columns)
            anchor = first_row + (slot * rows + row) * columns + column
            found.append(Candidate(float(scores[slot, row, column, label]), label, anchor, box))
        first_row += len(scores) * rows * columns
    return found


def _yolo_level(model: Model, maps: dict[str, Array], level: int) -> tuple[Array, Array]:
    """Return a feature map's boxes and scores, indexed by anchor, row and column.

    A box is its centre's x and y from the cell's corner, its width and its height, all in cells.
    """
    raw, logits = maps[model.box_layers[level]], maps[model.class_layers[level]]
    if model.spec.style == "yolo_v5":
        values = _sigmoid(raw.reshape(*raw.shape[:2], 3, -1).transpose(2, 0, 1, 3))
        sizes = (2 * values[..., 2:4]) ** 2 * np.reshape(V5_ANCHORS, (3, 1, 1, 2))
        boxes = np.concatenate([2 * values[..., :2] - 0.5, sizes], axis=-1)
        return boxes, values[..., 4:5] * values[..., 5:]
    if model.spec.style == "yolox":
        boxes = np.concatenate([raw[..., :2], np.exp(raw[..., 2:])], axis=-1)
        scores = _sigmoid(maps[model.objectness_layers[level]]) * _sigmoid(logits)
        return boxes[None], scores[None]
    odds = np.exp(raw.reshape(*raw.shape[:2], 4, DFL_BINS))
    distances = odds @ np.arange(DFL_BINS) / odds.sum(axis=-1)
    before, after = distances[..., :2], distances[..., 2:]
    boxes = np.concatenate([0.5 + (after - before) / 2, before + after], axis=-1)
    return boxes[None], _sigmoid(logits)[None]


def _sigmoid(logits: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-logits)))


def suppress(ranked: list[Candidate], iou: float, *, per_class: bool) -> list[Candidate]:
    kept: list[Candidate] = []
    for candidate in ranked:
        if not any(overlap(candidate, winner, per_class=per_class) > iou for winner in kept):
            kept.append(candidate)
    return kept


def overlap(a: Candidate, b: Candidate, *, per_class: bool) -> float:
    if per_class and a.label != b.label:
        return 0.0
    height = max(min(a.box[2], b.box[2]) - max(a.box[0], b.box[0]), 0)
    width = max(min(a.box[3], b.box[3]) - max(a.box[1], b.box[1]), 0)
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a.box, b.box))
    return height * width / (areas - height * width)


def _convolve(model: Model, layer: Conv, x: Array) -> Array:
    kernel = model.weights[layer.kernel].astype(np.float64)
    size, stride = len(kernel), layer.stride
    rows, columns = (-(-side // stride) for side in x.shape[:2])
    # TensorFlow's SAME padding puts the extra pixel of an odd total at the end.
    extra = [
        max((n - 1) * stride + size - side, 0)
        for n, side in zip((rows, columns), x.shape, strict=False)
    ]
    x = np.pad(x, [(n // 2, n - n // 2) for n in (*extra, 0)])
    y = np.zeros((rows, columns, kernel.shape[2 if layer.depthwise else 3]))
    for i, j in np.ndindex(size, size):
        patch = x[i::stride, j::stride][:rows, :columns]
        y += patch * kernel[i, j, :, 0] if layer.depthwise else patch @ kernel[i, j]
    if layer.batch_norm:
        gamma, beta, mean, variance = (
            model.weights[n].astype(np.float64) for n in layer.statistics
        )
        y = (y - mean) / np.sqrt(variance + BATCH_NORM_EPSILON) * gamma + beta
    else:
        y += model.weights[layer.bias]
    return np.clip(y, 0, 6) if layer.relu6 else y
