"""Detections beside their annotations, and the guesses on which that can rest."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from ssdgate.base.findings import Cause, Judgement, ModelError, fails, inconclusive
from ssdgate.base.wording import plural
from ssdgate.checks.answers import MeanAP
from ssdgate.detection.accuracy import Scored, average_precisions, mean_of
from ssdgate.diagnosis.application import detect_all
from ssdgate.diagnosis.experiments import CHANNELS, SCALING, Experiment, other_scalings, search
from ssdgate.diagnosis.preprocessing import declaration_of
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.measurements import Found
from ssdgate.graph.io_spec import IOSpec
from ssdgate.heads.ssd_outputs import TORCHVISION
from ssdgate.release.ground_truth import GroundTruth
from ssdgate.sidefiles.annotations import Id

ADD_LABELS = "Add the label map that training used."
# COCO ignores an object of this area, and a detection that matches it by IoU.
_BEYOND_EVERY_RANGE = 1e11
_MAX_IMAGES = 32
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


def describe_guesses(case: Case, own: Scoring) -> str:
    guesses = [] if own.by_name else ["categories are tied to classes by their ids"]
    guesses += [f"it is fed {case.export.spec.summary}"] if _possible_experiments(case) else []
    return f" It rests on a guess: {', and '.join(guesses)}." if guesses else ""


def other_classes(case: Case, own: Scoring) -> Judgement | None:
    truth, found = own.truth, case.measured.found
    mapped = truth.classes_by_overlap(found)
    moved = [category for category, number in mapped.items() if own.classes.get(category) != number]
    if not (moved and own.classes.keys() >= {*moved}):
        return None
    # One whose class is taken gets one that nothing detects, so that its objects still count.
    others = {c: n if n not in mapped.values() else n + _UNUSED for c, n in own.classes.items()}
    better = _map(truth, others | mapped, found)
    if not _clearly_better(better, own.result.map):
        return None
    how = "the label map" if own.by_name else "their ids, which is a guess"
    message = (
        f"{own}, with categories tied to classes by {how}. With {truth.categories[moved[0]]} as "
        f"class {mapped[moved[0]] + 1}, and so on, it is {better:.3f}."
    )
    if own.by_name:
        return fails(message, "Ship the label map that training used.", Cause.LABEL_MAP)
    return inconclusive(message, ADD_LABELS, Cause.LABEL_MAP)


def other_preprocessing(case: Case, own: Scoring) -> Judgement | None:
    """Report if preprocessing that no evidence rules out gives a clearly higher mAP."""
    if not (experiments := _possible_experiments(case)):
        return None
    found = case.measured.found
    pictures = [*islice((p for p in case.images.open() if p.name in found), _MAX_IMAGES)]
    usual, trial = _map(own.truth, own.classes, {p.name: found[p.name] for p in pictures}), None

    def shortfall(spec: IOSpec) -> float:
        listed = zip(pictures, detect_all(case.subject, spec, pictures), strict=True)
        return 1 - _map(own.truth, own.classes, {p.name: (p.size, d) for p, d in listed})

    with contextlib.suppress(ModelError):
        trial = search(case.subject.spec, experiments, shortfall, margin=1)
    if trial is None or not _clearly_better(1 - trial.error, usual):
        return None
    message = (
        f"Nothing says how to preprocess its input. On {plural(len(pictures), 'image')} its mAP is "
        f"{usual:.3f} with {case.export.spec.summary}, which was the guess, and "
        f"{1 - trial.error:.3f} with {trial.setup.summary}."
    )
    return inconclusive(message, declaration_of(trial.setup))


def _possible_experiments(case: Case) -> list[Experiment]:
    """Return the experiments on preprocessing that no evidence rules out."""
    spec, training = case.export.spec, case.export.training
    unstated = training.by_convention or training.from_calibration
    scaling = spec.scaling.guessed or (unstated and spec.scaling == training.scaling)
    scaling = (scaling or spec.scaling.source == TORCHVISION) and bool(other_scalings(spec))
    channels = spec.channels.guessed or (spec.scaling.guessed and spec.channels == IOSpec.channels)
    return [SCALING] * scaling + [CHANNELS] * channels


def _map(truth: GroundTruth, classes: Mapping[Id, int], found: Found) -> float:
    return mean_of(average_precisions(scored(truth, classes, found)))


def _clearly_better(other: float, usual: float) -> bool:
    return other > max(1.25 * usual, usual + 0.05)
