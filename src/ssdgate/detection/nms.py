"""Greedy non-maximum suppression that can reproduce how a runtime broke ties.

Quantized scores often tie, runtimes break ties differently, and one different winner changes every
later decision. No tolerance on the final lists can absorb that. So the caller may name the
candidates that the runtime kept. Those win near ties, and get no other advantage.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ssdgate.detection.boxes import area, clip, iou
from ssdgate.detection.types import Array, Candidates, Detections, Nms

USUAL_NMS = Nms(max_detections=100)
_NONE = np.empty(0, int)
_BATCH = 96
_ANCHORS_PER_SLOT = 8
# This is less than a pixel. An FP16 graph that rescales its boxes after NMS rounds the factor.
_SAME_BOX = 2e-3
# Batched NMS offsets each class's boxes. At the 90th class, float32 has steps of 0.002 pixels.
_SHIFTED_IOU = 2e-3


@dataclass(frozen=True)
class Favoured:
    """Flat (anchor, class) indices that win when a score or an IoU is within `slack`."""

    indices: Array
    slack: float


def suppress(
    heads: Candidates, nms: Nms, *, floor: float = 0.0, favoured: Favoured | None = None
) -> Array:
    """Return the flat (anchor, class) indices that survive NMS and reach `floor`, best first."""
    if heads.top_score < floor:
        return _NONE
    if favoured is not None:
        return _suppress_fast(heads, nms, floor, favoured)
    # No candidate suppresses a better one, so the result for a lower floor holds this one.
    lowest, survivors = heads.survivors.get(nms, (np.inf, _NONE))
    if floor < lowest:
        lowest, survivors = heads.survivors[nms] = floor, _suppress_fast(heads, nms, floor, None)
    return survivors if floor == lowest else survivors[heads.scores.take(survivors) >= floor]


def _suppress_fast(heads: Candidates, nms: Nms, floor: float, favoured: Favoured | None) -> Array:
    # The best few anchors usually give max_detections, and then the others cannot matter.
    few = _ANCHORS_PER_SLOT * (nms.max_detections or 0)
    if not floor and 0 < few < len(heads.scores):
        cut = float(np.partition(heads.best_scores, -few)[-few])
        if cut > floor and len(shown := _suppress(heads, nms, cut, favoured)) == nms.max_detections:
            slack = favoured.slack if favoured else 0.0
            if float(heads.scores.flat[shown].min()) >= cut + slack:
                return shown
    return _suppress(heads, nms, floor, favoured)


def _suppress(heads: Candidates, nms: Nms, floor: float, favoured: Favoured | None) -> Array:
    kept: list[int] = []
    shown: list[int] = []
    per_class: Counter[int] = Counter()
    classes = heads.scores.shape[1]
    wins = np.zeros(0 if favoured is None else heads.scores.size, bool)
    if favoured is not None:
        wins[favoured.indices] = True

    for batch in _best_first(*_eligible(heads, nms, floor, wins, favoured)):
        limits = np.full(len(batch), nms.iou)
        if favoured is not None:
            slack = favoured.slack + nms.shifts_boxes * _SHIFTED_IOU
            limits += np.where(wins[batch], slack, -slack)
        rivals = np.concatenate([np.array(kept, int), batch])
        boxes = heads.boxes[rivals // classes]
        boxes = clip(boxes) if nms.clip_first else boxes
        own = boxes[len(kept) :]
        visible = area(clip(own)) > 0 if nms.drops_empty else np.ones(len(own), bool)
        beats = iou(boxes[:, None], own) > limits
        labels = rivals % classes
        if nms.per_class:
            beats &= labels[:, None] == labels[len(kept) :]
        beaten, beats = np.asarray(beats[: len(kept)].any(axis=0)), beats[len(kept) :]
        for position in np.flatnonzero(~beaten).tolist():
            index = int(batch[position])
            if len(shown) == nms.max_detections:
                break
            if beaten[position] or per_class[index % classes] == nms.max_per_class:
                continue
            beaten |= beats[position]
            kept.append(index)
            per_class[index % classes] += 1
            if visible[position]:
                shown.append(index)
        if len(shown) == nms.max_detections:
            break
    return np.array(shown, int)


def gather(heads: Candidates, indices: Array) -> Detections:
    anchors, classes = np.divmod(indices, heads.scores.shape[1])
    return Detections(heads.boxes[anchors], heads.scores[anchors, classes], classes)


def are_the_same(a: Detections, b: Detections, *, step: float = 0.0) -> bool:
    """Return whether two lists of detections are equal row by row, apart from rounding."""
    if len(a) != len(b) or not len(a):
        return len(a) == len(b)
    return bool(
        (a.classes == b.classes).all()
        and abs(a.scores - b.scores).max() <= 1e-6 + step
        and abs(clip(a.boxes) - clip(b.boxes)).max() <= _SAME_BOX + step
    )


def locate(detections: Detections, heads: Candidates, *, step: float = 0.0) -> Array:
    """Return each detection's flat index among the candidates, or -1 if it is not there.

    `step` is the quantization step of the detections, for a file with quantized outputs.
    """
    found = np.full(len(detections), -1)
    classes, within = heads.scores.shape[1], 1e-6 + step
    for start in range(0, len(detections), _BATCH):
        some = detections.where(np.arange(start, min(start + _BATCH, len(detections))))
        # Only the few highest scores can be those of detections.
        high = np.flatnonzero(heads.scores.ravel() >= some.scores.min() - within)
        same = np.abs(heads.scores.flat[high] - some.scores[:, None]) <= within
        rows, columns = np.nonzero(same & (high % classes == some.classes[:, None]))
        indices = high[columns]
        ours, theirs = some.boxes[rows], heads.boxes[indices // classes]
        near = np.abs(clip(ours) - clip(theirs)).max(axis=1) <= _SAME_BOX + step
        # Some formats clip their boxes and some do not, so an unclipped match only breaks ties.
        distances = np.abs(ours - theirs).max(axis=1)[near]
        order = np.flatnonzero(near)[np.argsort(distances, kind="stable")]
        taken = set(found.tolist())
        for row, index in zip((start + rows[order]).tolist(), indices[order].tolist(), strict=True):
            # Two anchors can give the very same detection; each may explain only one row.
            if found[row] < 0 and index not in taken:
                found[row] = index
                taken.add(index)
    return found


def _eligible(
    heads: Candidates, nms: Nms, floor: float, wins: Array, favoured: Favoured | None
) -> tuple[Array, Array]:
    """Return the flat indices and the sort keys of the candidates that enter NMS."""
    anchors, classes = np.flatnonzero(heads.best_scores >= floor), heads.scores.shape[1]
    scores = heads.scores[anchors]
    ranks = scores.astype(np.float64)
    if favoured is not None:
        ranks[wins.reshape(-1, classes)[anchors]] += favoured.slack
    eligible = (ranks > nms.score_threshold) & (scores >= floor)
    if nms.best_class_only or not nms.per_class:
        eligible &= ranks == ranks.max(axis=1, keepdims=True)
    if nms.top_k is not None and nms.top_k < len(scores):
        rivals = heads.best_scores[anchors] if nms.best_class_only else scores
        first_out = np.partition(rivals, -nms.top_k - 1, axis=0)[-nms.top_k - 1]
        if favoured is None:
            # Of the candidates that tie at the limit, the first ones take the places that are left.
            above, tied = rivals > first_out, rivals == first_out
            enter = above | (tied & (tied.cumsum(axis=0) <= nms.top_k - above.sum(axis=0)))
            eligible &= enter.reshape(len(scores), -1)
        else:
            eligible &= ranks > first_out
    indices = anchors[:, None] * classes + np.arange(classes)
    return indices[eligible], ranks[eligible]


def _best_first(indices: Array, ranks: Array) -> Iterator[Array]:
    """Yield batches in score order, sorting lazily: NMS rarely needs more than a few hundred."""
    while len(indices):
        cut = np.partition(ranks, -_BATCH)[-_BATCH] if len(ranks) > _BATCH else -np.inf
        best = ranks >= cut
        ordered = indices[best][np.argsort(-ranks[best], kind="stable")]
        for start in range(0, len(ordered), _BATCH):
            yield ordered[start : start + _BATCH]
        indices, ranks = indices[~best], ranks[~best]
