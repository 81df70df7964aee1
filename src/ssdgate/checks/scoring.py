"""Detections beside their annotations, and the guesses on which that can rest."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from ssdgate.base.findings import Cause, Judgement, ModelError, fails, inconclusive
from ssdgate.base.remedies import Declare
from ssdgate.checks.answers import MeanAP
from ssdgate.detection.accuracy import Scored, average_precisions, mean_of
from ssdgate.diagnosis.application import run_export
from ssdgate.diagnosis.preprocessing import other_feeds
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.measurements import Found
from ssdgate.formats.detector import Conventions
from ssdgate.formats.pytorch import TORCHVISION
from ssdgate.release.ground_truth import GroundTruth
from ssdgate.release.spec import IOSpec
from ssdgate.sidefiles.annotations import Id

ADD_LABELS = "Add the label map that training used."
# COCO ignores an object of this area, and a detection that matches it by IoU.
_BEYOND_EVERY_RANGE = 1e11
_PICTURES = 32
_UNUSED = 10**6


@dataclass(frozen=True)
class Scoring:
    truth: GroundTruth
    classes: Mapping[Id, int]  # of each category
    by_name: bool
    images: Sequence[Scored]
    result: MeanAP

    def __str__(self) -> str:
        result = self.result
        return (
            f"Its mAP is {result.map:.3f} on {result.images} images with {result.objects} objects"
        )


def scored(truth: GroundTruth, classes: Mapping[Id, int], found: Found) -> list[Scored]:
    return [
        Scored(
            truth.images[name].size or size,
            [
                {
                    "category_id": classes[t.category],
                    "bbox": [*t.box],
                    "area": _BEYOND_EVERY_RANGE if t.difficult else t.area,
                    "iscrowd": int(t.crowd),
                }
                for t in truth.images[name].truths
                if t.category in classes
            ],
            detections,
        )
        for name, (size, detections) in found.items()
    ]


def rests_on(case: Case, own: Scoring) -> str:
    guesses = [] if own.by_name else ["categories are tied to classes by their ids"]
    guesses += [f"it is fed {case.export.spec.summary}"] if _feeds(case) else []
    return f" It rests on a guess: {', and '.join(guesses)}." if guesses else ""


def other_classes(case: Case, own: Scoring) -> Judgement | None:
    truth, found = own.truth, case.measured.found
    tied = truth.classes_by_overlap(found)
    moved = [category for category, number in tied.items() if own.classes.get(category) != number]
    if not (moved and own.classes.keys() >= {*moved}):
        return None
    # One whose class is taken gets one that nothing detects, so that its objects still count.
    others = {c: n if n not in tied.values() else n + _UNUSED for c, n in own.classes.items()}
    better = _map(truth, others | tied, found)
    if not _clearly_better(better, own.result.map):
        return None
    how = "the label map" if own.by_name else "their ids, which is a guess"
    message = (
        f"{own}, with categories tied to classes by {how}. With {truth.categories[moved[0]]} as "
        f"class {tied[moved[0]] + 1}, and so on, it is {better:.3f}."
    )
    if own.by_name:
        return fails(message, "Ship the label map that training used.", Cause.LABEL_MAP)
    return inconclusive(message, ADD_LABELS, Cause.LABEL_MAP)


def other_feed(case: Case, own: Scoring) -> Judgement | None:
    if not (feeds := _feeds(case)):
        return None
    found = case.measured.found
    annotated = (p for p in case.evaluation.open_pictures([]) if p.name in found)
    pictures = [*islice(annotated, _PICTURES)]
    usual, maps = _map(own.truth, own.classes, {p.name: found[p.name] for p in pictures}), {}
    with contextlib.suppress(ModelError):
        for feed in feeds:
            assert case.subject
            listed = zip(pictures, run_export(case.subject, feed, pictures), strict=True)
            maps[feed] = _map(own.truth, own.classes, {p.name: (p.size, d) for p, d in listed})
    best = max(maps, key=maps.__getitem__, default=None)
    if best is None or not _clearly_better(maps[best], usual):
        return None
    message = (
        f"Nothing says how it is fed. On {len(pictures)} images its mAP is {usual:.3f} when fed "
        f"{case.export.spec.summary}, which was the guess, and {maps[best]:.3f} when fed "
        f"{best.summary}."
    )
    return inconclusive(message, Declare(channels=best.channels.value, scaling=best.scaling.value))


def _feeds(case: Case) -> list[IOSpec]:
    """The other ways to feed it that no evidence rules out."""
    fed, training = case.export.spec, case.export.training
    unstated = training.by_convention or training.from_calibration
    scaling_open = fed.scaling.guessed or (unstated and fed.scaling == training.scaling)
    scaling_open = scaling_open or fed.scaling.source == TORCHVISION
    channels_open = fed.channels.guessed or (
        fed.scaling.guessed and fed.channels == Conventions().channels
    )
    return [
        other
        for other in other_feeds(fed)
        if (scaling_open or other.scaling == fed.scaling)
        and (channels_open or other.channels == fed.channels)
    ]


def _map(truth: GroundTruth, classes: Mapping[Id, int], found: Found) -> float:
    return mean_of(average_precisions(scored(truth, classes, found)))


def _clearly_better(other: float, usual: float) -> bool:
    return other > max(1.25 * usual, usual + 0.05)
