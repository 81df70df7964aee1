"""Mistakes in an application's own code, proved by making each of them and getting its answers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ssdgate.base.findings import Cause, Judgement, fails
from ssdgate.base.remedies import ChangeApplication, Remedy
from ssdgate.base.tolerances import LEAST_EVIDENCE
from ssdgate.checks.static.declarations import READ_THE_COUNT
from ssdgate.detection.boxes import swap_axes
from ssdgate.detection.matching import MatchTally
from ssdgate.detection.types import CONFIDENT, FAINT, Array, Detections
from ssdgate.diagnosis.preprocessing import other_feeds
from ssdgate.images.picture import Picture
from ssdgate.release.spec import IOSpec
from ssdgate.subjects.model import ModelSubject

Returned = tuple[Array, Array, Array]  # boxes, classes and scores, as the application gave them

_ROLES = ("boxes", "classes", "scores")
# Given the very pixels that the model takes, only another runtime's rounding is left.
SAME_ANSWERS = 0.1


@dataclass(frozen=True)
class Repair:
    """What must be undone in the application's answers."""

    order: tuple[int, ...] = (0, 1, 2)
    x_first: bool = False
    shift: int = 0
    past_the_count: bool = False

    @property
    def changes(self) -> int:
        return (self.order != (0, 1, 2)) + self.x_first + bool(self.shift) + self.past_the_count


@dataclass(frozen=True)
class Explanation:
    subject: ModelSubject
    spec: IOSpec
    repair: Repair
    tally: MatchTally | None
    same_faint_rows: bool = False  # all that is left to go by when a mistake silences the model

    @property
    def error(self) -> float:
        if self.same_faint_rows:
            return 0.0
        enough = self.tally and self.tally.evidence >= LEAST_EVIDENCE
        return self.tally.disagreement if self.tally and enough else math.inf


def run_export(
    subject: ModelSubject, spec: IOSpec, pictures: Sequence[Picture]
) -> list[Detections]:
    nothing = Detections(np.empty((0, 4)), np.empty(0), np.empty(0, int))
    predictions = ((picture, subject.predict_one(picture, spec)) for picture in pictures)
    return [
        subject.detections_in(picture, prediction, spec) or nothing
        for picture, prediction in predictions
    ]


def tally_of(
    expected: Sequence[Detections], answers: Sequence[Returned], repair: Repair
) -> MatchTally | None:
    """None if the answers, so repaired, are no detections."""
    found = [_repaired(answer, repair, len(e)) for answer, e in zip(answers, expected, strict=True)]
    lists = [detections for detections in found if detections is not None]
    if len(lists) < len(found):
        return None
    # The application may have a threshold of its own.
    lowest = min((float(d.scores.min()) for d in lists if len(d)), default=FAINT)
    tally = MatchTally()
    for theirs, ours in zip(expected, lists, strict=True):
        tally = tally.plus(theirs, ours, cutoffs=(0, lowest - 1e-3 if lowest < 0.9 else 0))
    return tally


def explain(
    subjects: Sequence[ModelSubject], pictures: Sequence[Picture], answers: Sequence[Returned]
) -> Explanation:
    """The fewest mistakes that give the application's answers; if none do, no mistake at all."""
    orders = [(0, 1, 2), (0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)]
    repairs = [Repair(*r) for r in product(orders, (False, True), (0, 1, -1), (False, True))]
    repairs.sort(key=lambda repair: repair.changes)
    plain: list[Explanation] = []
    # As the release says first, and only then fed in other ways.
    feeds = [(subject, subject.spec) for subject in subjects]
    feeds += [(subject, other) for subject in subjects for other in other_feeds(subject.spec)]
    for subject, spec in feeds:
        if len(plain) == len(subjects) and all(
            p.tally and p.tally.evidence < LEAST_EVIDENCE for p in plain
        ):
            break  # the images show too little, even to an export that is fed rightly
        expected = run_export(subject, spec, pictures)
        if spec.scaling != subject.spec.scaling and _same_faint_rows(expected, answers):
            return Explanation(subject, spec, Repair(), None, same_faint_rows=True)
        for repair in repairs:
            found = Explanation(subject, spec, repair, tally_of(expected, answers, repair))
            if spec is subject.spec and not repair.changes:
                plain.append(found)
            if (
                found.error <= SAME_ANSWERS
                and found.tally
                and not _strays(expected, answers, repair, subject)
            ):
                return found
    return min(plain, key=lambda found: found.error)


def _same_faint_rows(expected: Sequence[Detections], answers: Sequence[Returned]) -> bool:
    theirs = np.concatenate([np.sort(detections.scores) for detections in expected])
    ours = np.concatenate([np.sort(scores.ravel()) for *_, scores in answers])
    silent = len(theirs) >= LEAST_EVIDENCE and 0 < theirs.max() < CONFIDENT
    return bool(silent and ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-4, 0))


def _strays(
    expected: Sequence[Detections],
    answers: Sequence[Returned],
    repair: Repair,
    subject: ModelSubject,
) -> bool:
    """Even one row past the count is a mistake, however few detections it spoils."""
    nms = subject.detector.nms
    scores = (answer[repair.order[2]].ravel() for answer in answers)
    past = any(s[len(e) + 1 :].any() for s, e in zip(scores, expected, strict=True))
    return nms is not None and not nms.per_class and past != repair.past_the_count


def _repaired(answer: Returned, repair: Repair, count: int) -> Detections | None:
    boxes, classes, scores = (answer[position] for position in repair.order)
    if not boxes.size == 4 * classes.size == 4 * scores.size:
        return None
    found = Detections(boxes.reshape(-1, 4), scores.ravel(), classes.ravel())
    found = found.where(np.arange(len(found)) < count) if repair.past_the_count else found
    with np.errstate(invalid="ignore"):
        whole = (np.abs(found.classes - np.rint(found.classes)) < 0.1) & (
            np.abs(found.classes) < 1e6
        )
        valid = (
            whole
            & (found.scores >= 0)
            & (found.scores <= 1.01)
            & np.isfinite(found.boxes).all(axis=1)
        )
    if not valid.all():
        return None
    boxes = swap_axes(found.boxes) if repair.x_first else found.boxes
    return Detections(boxes, found.scores, np.rint(found.classes).astype(int) - repair.shift)


def diagnoses(found: Explanation, name: str) -> Iterator[Judgement]:
    right, fed, repair = found.subject.spec, found.spec, found.repair

    def proved(cause: Cause, mistake: str, fix: Remedy | str, also: str = "") -> Judgement:
        evidence = f"Its answers are those of {name} {mistake} (disagreement {found.error:.2f})."
        return fails(evidence, fix, cause, also=also)

    if fed.scaling != right.scaling:
        fix: Remedy | str = ChangeApplication(scaling=right.scaling.value)
        also = f"That range is from: {right.scaling.source}."
        yield proved(Cause.NORMALIZATION, f"when fed {fed.scaling.value}", fix, also)
    if fed.channels != right.channels:
        fix, also = ChangeApplication(channels=right.channels.value), "OpenCV reads images as BGR."
        yield proved(Cause.CHANNEL_ORDER, f"when fed {fed.channels.value.upper()}", fix, also)
    if repair.order != (0, 1, 2):
        given = ", ".join(_ROLES[repair.order.index(position)] for position in range(3))
        fix = f"Take each output by its role: `ssdgate inspect {name}` prints the code."
        yield proved(Cause.OUTPUT_ORDER, f"in the order {given}", fix)
    if repair.x_first:
        yield proved(
            Cause.BOX_ORDER, "with x and y swapped", "Return boxes as ymin, xmin, ymax, xmax."
        )
    if repair.shift:
        fix = f"Add {-repair.shift} to each class, or give the class_base that it means to use."
        yield proved(Cause.CLASS_OFFSET, f"with classes shifted by {repair.shift:+}", fix)
    if repair.past_the_count:
        yield proved(Cause.UNWRITTEN_SLOTS, "and rows past its count", READ_THE_COUNT)


def wrong_resize(
    found: Explanation, pictures: Sequence[Picture], answers: Sequence[Returned]
) -> tuple[float, list[Judgement]]:
    """On images of another shape than the model's. Resize kernels alone differ by up to 0.25."""
    subject, right = found.subject, found.spec.resize

    def error(expected: list[Detections]) -> float:
        return replace(found, tally=tally_of(expected, answers, found.repair)).error

    usual, errors = error(run_export(subject, found.spec, pictures)), {}
    for resize in ("stretch", "pad", "letterbox"):
        spec = replace(found.spec, resize=replace(right, value=resize))
        mapped = run_export(subject, spec, pictures)
        if resize != right.value:
            errors[f"resized by {resize}"] = error(mapped)
        if resize != "stretch":
            size = spec.size.value
            unmapped = [
                replace(d, boxes=p.to_input_coords(d.boxes, size, resize))
                for d, p in zip(mapped, pictures, strict=True)
            ]
            errors[f"resized by {resize}, with boxes left on the padded image"] = error(unmapped)
    best = min(errors, key=errors.__getitem__)
    if not errors[best] < min(usual - SAME_ANSWERS, 0.6 * usual, 0.35):
        return usual, []
    evidence = (
        f"Its answers are those of images {best}: disagreement {errors[best]:.2f}, not {usual:.2f}."
    )
    fix = f"Resize by {right.value} ({right.source}), and return boxes as shares of the image."
    return usual, [fails(evidence, fix, Cause.RESIZE_MODE)]
