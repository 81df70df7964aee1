"""Measures how far an application's rows are from an imitation of it.

Rows are paired by their boxes and scores alone, and labels are judged afterwards. The application's
own threshold, limit on rows, NMS settings and rounding do not count against it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ssdgate.application.rows import Row
from ssdgate.detection.boxes import clip, iou, swap_axes
from ssdgate.detection.matching import PAIR_IOU
from ssdgate.detection.types import CONFIDENT, FAINT, NOTHING, Array, Detections
from ssdgate.diagnosis.imitation.running import (
    Feeding,
    Imitation,
    Imitator,
    Reading,
    frame_of,
    place,
)
from ssdgate.heads.yolo import YoloHead
from ssdgate.images.picture import Size
from ssdgate.subjects.application import Answer, Answers
from ssdgate.subjects.model import ModelSubject

_MOST_ROWS = 30  # of one image, which are compared
_TYPICAL_RANK = 10  # if this row in order of score is not confident, all scores are scaled up
_ROUNDED_PIXELS = 1.5  # a corner and a size may each be cut to whole pixels
_ROUNDED_SHARE = 0.005
_SMALLEST_SIDE = 0.02
_NEAR_THRESHOLD = 0.02  # a score this close to a threshold may fall on either side
_STRICTEST_NMS_IOU = 0.25  # no application's NMS removes a box that overlaps less than this
DUPLICATE_IOU = 0.8  # and none keeps a box that overlaps more than this
_HIGHEST_SCORE = 1.01
_NEARLY_AS_ALIKE = 0.8


class LabelPair(NamedTuple):
    number: int  # the model's class
    label: str  # the application's


@dataclass
class Tally:
    shared: float = 0.0
    weight: float = 0.0
    expected: int = 0  # the confident rows of each side
    found: int = 0
    invalid: int = 0
    paired: int = 0
    past_the_count: int = 0  # rows that were taken for such, and so not compared
    duplicates: int = 0  # rows that any NMS would have removed
    pairs: list[LabelPair] = field(default_factory=list)  # where the model's class is beyond doubt
    classes: set[int] = field(default_factory=set)  # of all the rows that have a partner
    lost: list[int] = field(default_factory=list)  # the class of each confident one that has none

    @property
    def evidence(self) -> int:
        return max(self.expected, self.found)

    @property
    def error(self) -> float:
        """0 for equal rows, and 1 for rows with nothing in common."""
        if self.invalid or (self.past_the_count and not self.paired):
            return 1.0
        return max(1 - self.shared / self.weight, 0.0) if self.weight else 0.0


@dataclass(frozen=True)
class Shown:
    """The best valid rows of one image, with y first and in the application's own units."""

    boxes: Array
    scores: Array
    labels: list[str]
    invalid: int
    cutoff: float  # the application would not have shown a lower score


class RowTable:
    """An application's rows, with the threshold, limit and rounding that they show."""

    def __init__(
        self, answers: Answers, factor: float = 1.0, offset: float = 0.0, *, any_score: bool = False
    ) -> None:
        """Each score is read as `(score - offset) * factor`."""
        top = math.inf if any_score else _HIGHEST_SCORE
        rows: dict[Answer, list[Row]] = {}
        invalid: dict[Answer, int] = {}
        for answer in answers.compared:
            read = (row._replace(score=(row.score - offset) * factor) for row in answer.rows)
            # An empty row of the outputs scores 0, or a little less if they are quantized.
            filled = [row for row in read if not -_NEAR_THRESHOLD <= row.score <= 0]
            valid = [r for r in filled if 0 < r.score < top and math.isfinite(sum(r.box))]
            rows[answer] = sorted(valid, key=lambda row: -row.score)[:_MOST_ROWS]
            invalid[answer] = len(filled) - len(valid)
        scores = sorted((r.score for a in rows if not a.is_flat for r in rows[a]), reverse=True)
        self.count, self.confident = len(scores), sum(score >= CONFIDENT for score in scores)
        self.threshold = min((own[-1].score for own in rows.values() if own), default=CONFIDENT)
        limit = max(map(len, rows.values()))
        self.invalid, self.factor = sum(invalid.values()), factor
        # A mistake may leave only low scores, which still show what was done.
        typical = min(scores[:_TYPICAL_RANK], default=1.0)
        self.gain = 1.0 if typical >= CONFIDENT else (1 - FAINT) / max(typical, 1e-9)
        steps = (s for s in (0.1, 0.01) if all(abs(n / s - round(n / s)) < 1e-4 for n in scores))
        self.step = next(steps, 0.0) if self.count >= _TYPICAL_RANK else 0.0
        near = _NEAR_THRESHOLD / self.gain
        # If all its scores are nearly equal, the lowest of them does not show a threshold.
        spread = (float(np.median(scores)) - self.threshold) / 2 if scores else near
        self.noise, cutoff = near + self.step, self.threshold + min(near, spread) + self.step
        self.shown = {
            answer: Shown(
                swap_axes(np.array([row.box for row in own], float).reshape(-1, 4)),
                np.array([row.score for row in own]),
                [row.label for row in own],
                invalid[answer],
                own[-1].score + self.noise if own and len(own) == limit else cutoff,
            )
            for answer, own in rows.items()
        }


def table_of(answers: Answers) -> RowTable:
    """Return the table of the rows as they are, with scores in per cent if they are all such."""
    scores = [row.score for answer in answers.compared for row in answer.rows]
    in_per_cent = scores and max(scores) <= 100 and np.median(scores) > _HIGHEST_SCORE
    return RowTable(answers, 0.01 if in_per_cent else 1.0)


def score_quantization(model: ModelSubject) -> tuple[float, float] | None:
    """Return the scale and zero point of the scores that a model returns, if they have any."""
    head = model.detector.head
    tensors = (head.returned.get(role) for role in ("scores", "candidates", "table"))
    if not (quantization := next((t.quantization for t in tensors if t), None)):
        return None
    squared = isinstance(head, YoloHead) and head.has_objectness  # the product of two outputs
    return quantization[0] ** (1 + squared), quantization[1]


class Comparer:
    """Compares an application's answers with imitations of it by one model."""

    def __init__(self, model: ModelSubject, answers: Answers, table: RowTable) -> None:
        self.model, self.answers, self.table = model, answers, table
        self._tables: dict[str | None, RowTable] = {None: table}
        self._tables["classes"] = RowTable(answers, any_score=True)
        if quantization := score_quantization(model):
            self._tables["quantized"] = RowTable(answers, *quantization)
        self.imitator = Imitator(model, FAINT / table.gain)

    def confident(self, answers: Sequence[Answer], feeding: Feeding) -> int:
        """Return the number of the model's confident detections."""
        found = (
            self.imitator.imitate(answer, feeding).kept for answer in answers if not answer.is_flat
        )
        return sum(int((kept.scores >= CONFIDENT).sum()) for kept in found)

    def tally(self, answers: Sequence[Answer], feeding: Feeding, reading: Reading) -> Tally:
        """Compare the rows on these images."""
        tally, table, classes = Tally(), self._tables[reading.scores], None
        if reading.some_classes:
            every = replace(reading, some_classes=False)
            classes = [*self.tally(answers, feeding, every).classes]
        for answer in answers:
            imitation, shown = self.imitator.imitate(answer, feeding), table.shown[answer]
            frame = self._frame(imitation, feeding, reading)
            image = _Image(table, shown, imitation, feeding, reading, frame)
            own = Tally() if answer.is_flat else tally
            if reading.scores == "classes":
                image.add_classes_as_scores(own, self.model.spec.class_base.value)
            elif reading.scores == "quantized":
                image.add_top_score(own)
            else:
                image.add(own, classes)
            # Agreement on a flat image proves nothing, and small differences on it are noise.
            if own is not tally and (own.invalid or own.shared < own.weight / 2):
                tally.weight += own.weight - own.shared
                tally.invalid += own.invalid
        return tally

    def _frame(self, imitation: Imitation, feeding: Feeding, reading: Reading) -> Size:
        """Return the height and width by which the application multiplies normalized boxes."""
        if reading.units == "input pixels":
            return imitation.input_size
        if reading.units == "scaled twice":
            (height, width), size = frame_of(imitation, feeding, reading), imitation.input_size
            return height * size[0], width * size[1]
        normalized = self.answers.normalized != (reading.units == "other")
        return (1, 1) if normalized else frame_of(imitation, feeding, reading)


@dataclass
class _Image:
    """The comparison on one image."""

    table: RowTable
    shown: Shown
    imitation: Imitation
    feeding: Feeding
    reading: Reading
    frame: Size
    _known: dict[int, tuple[Detections, Array]] = field(default_factory=dict)

    def add(self, tally: Tally, classes: Sequence[int] | None) -> None:
        shown, gain, kept = self.shown, self.table.gain, self.imitation.kept
        kept = kept.where(kept.scores >= FAINT / gain)
        kept = kept if classes is None else kept.where(np.isin(kept.classes, classes))
        left = [*np.flatnonzero(shown.scores >= FAINT / gain)]
        missing, found = np.ones(len(kept), bool), list[Detections]()
        # Under its own NMS settings, the application may keep candidates that ours removed.
        for source in (kept, NOTHING if self.reading.ignores_count else self.imitation.candidates):
            pairs = self._pair(left, source)
            for row, column, closeness in pairs:
                self._add_row(tally, row, source.where(slice(column, column + 1)), closeness)
                left.remove(row)
            columns = np.array([column for _, column, _ in pairs], int)
            found.append(source.where(columns))
            if source is kept:
                missing[columns] = False
        tally.duplicates += _count_duplicates(*found)
        spare = self.imitation.spare_rows * self.reading.ignores_count
        tally.invalid += max(shown.invalid - spare, 0)
        tally.past_the_count += min(shown.invalid + len(left), spare)
        extra = shown.scores[left[max(spare - shown.invalid, 0) :]] * gain
        unexcused = self._unexcused(kept.where(missing), found)
        lost = unexcused.scores * gain
        tally.lost += unexcused.classes[lost >= CONFIDENT].tolist()
        tally.weight += float((extra - FAINT).sum() + (lost - FAINT).sum())
        tally.found += int((extra >= CONFIDENT).sum())
        tally.expected += int((lost >= CONFIDENT).sum())

    def add_top_score(self, tally: Tally) -> None:
        """Compare only the best score, for a mistake that leaves boxes and NMS meaningless."""
        ours = float(self.shown.scores.max(initial=0))
        theirs = float(self.imitation.kept.scores.max(initial=0))
        tally.invalid += self.shown.invalid * (not ours)
        if ours or theirs > self.table.threshold + _NEAR_THRESHOLD:
            self._add_pair(tally, ours, theirs, 1.0)

    def add_classes_as_scores(self, tally: Tally, class_base: int) -> None:
        """Look for each row among the model's, with its score taken for the number of its class."""
        kept, scores = self.imitation.kept, self.shown.scores
        same = scores[:, None] == kept.classes + class_base
        closeness = self._fits(kept) * same
        tally.shared += float(closeness.max(axis=1, initial=0).sum())
        tally.weight += len(scores) or bool((kept.classes + class_base).any())
        tally.found += len(scores)
        tally.paired += int((closeness >= PAIR_IOU).any(axis=1).sum())

    def _add_row(self, tally: Tally, row: int, partner: Detections, closeness: float) -> None:
        """Add a row and its partner, unless another candidate fits it better."""
        ours, number = float(self.shown.scores[row]), int(partner.classes[0])
        theirs = float(partner.scores[0])
        least = _NEARLY_AS_ALIKE * closeness * min(ours, theirs) / max(ours, theirs)
        is_certain = True
        for others in (self.imitation.kept, self.imitation.candidates):
            ratios = np.minimum(ours, others.scores) / np.maximum(ours, others.scores)
            fits = self._fits(others)[row]
            is_certain &= not (fits * ratios >= least)[others.classes != number].any()
            # Where scores nearly tie, another runtime's NMS may keep the neighbouring box.
            tied = (others.classes == number) & (np.abs(others.scores - theirs) <= _NEAR_THRESHOLD)
            closeness = float(fits[tied].max(initial=closeness))
        self._add_pair(tally, ours, theirs, closeness)
        tally.pairs += [LabelPair(number, self.shown.labels[row])] * is_certain
        tally.classes.add(number)

    def _add_pair(self, tally: Tally, ours: float, theirs: float, closeness: float) -> None:
        theirs = ours if abs(ours - theirs) <= self.table.step else theirs
        ours, theirs = (float(score) * self.table.gain for score in (ours, theirs))
        tally.shared += 2 * max(min(ours, theirs) - FAINT, 0) * closeness
        tally.weight += max(ours - FAINT, 0) + max(theirs - FAINT, 0)
        tally.paired += min(ours, theirs) >= FAINT
        tally.found += ours >= CONFIDENT
        tally.expected += theirs >= CONFIDENT

    def _unexcused(self, missing: Detections, found: Sequence[Detections]) -> Detections:
        """Return those that neither a threshold nor a stricter NMS explains."""
        missing, noise = missing.where(missing.scores > self.shown.cutoff), self.table.noise
        if self.feeding.ignores_objectness:  # it may still drop rows by their objectness
            return missing.where(slice(0))
        for rivals in (rivals for rivals in found if len(rivals) and len(missing)):
            overlaps = iou(missing.boxes[:, None], rivals.boxes) > _STRICTEST_NMS_IOU
            beaten = overlaps & (missing.scores[:, None] <= rivals.scores + noise)
            missing = missing.where(np.flatnonzero(~beaten.any(axis=1)))
        return missing

    def _pair(self, rows: Sequence[int], source: Detections) -> list[tuple[int, int, float]]:
        """Pair rows with detections one to one, the most alike first."""
        if not (len(rows) and len(source)):
            return []
        closeness = self._fits(source)[rows]
        scores = self.shown.scores[rows][:, None]
        likeness = closeness * np.minimum(scores, source.scores) / np.maximum(scores, source.scores)
        near = np.nonzero(closeness >= PAIR_IOU)
        pairs: dict[int, tuple[int, int, float]] = {}
        taken = set()
        for best in np.argsort(-likeness[near], kind="stable").tolist():
            row, column = int(near[0][best]), int(near[1][best])
            if row not in pairs and column not in taken:
                pairs[row] = rows[row], column, float(closeness[row, column])
                taken.add(column)
                if len(pairs) == len(rows):
                    break
        return [*pairs.values()]

    def _fits(self, found: Detections) -> Array:
        """Return how well each row fits each box. It resembles IoU, but needs no valid corners."""
        if id(found) not in self._known:
            self._known[id(found)] = found, self._closeness(found.boxes)
        return self._known[id(found)][1]

    def _closeness(self, boxes: Array) -> Array:
        ours, frame = self.shown.boxes, np.array(self.frame * 2)
        if self.reading.columns == "y first":
            ours = swap_axes(ours)
        elif self.reading.columns:
            start = ours[:, :2] - ours[:, 2:] / 2 * (self.reading.columns == "centre and size")
            ours = np.hstack([start, start + ours[:, 2:]])
        theirs = clip(place(boxes, self.imitation, self.feeding, self.reading))
        rounding = _ROUNDED_SHARE if self.frame == (1, 1) else _ROUNDED_PIXELS / frame
        gaps = np.maximum(np.abs(clip(ours / frame)[:, None] - theirs) - rounding, 0)
        sides = np.maximum(np.abs(theirs[:, 2:] - theirs[:, :2]), _SMALLEST_SIDE)
        return np.asarray(np.maximum(1 - (gaps / np.tile(sides, 2)).sum(axis=2), 0))


def _count_duplicates(kept: Detections, others: Detections) -> int:
    """Return how many of the others nearly cover a kept box of their own class."""
    if not (len(kept) and len(others)):
        return 0
    covers = iou(others.boxes[:, None], kept.boxes) > DUPLICATE_IOU
    return int((covers & (others.classes[:, None] == kept.classes)).any(axis=1).sum())
