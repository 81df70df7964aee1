"""COCO mAP on the user's annotations: against a floor, the reference and the baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ssdgate.base.findings import Cause, Check, Figure, Judgement, doubts, fails, passes
from ssdgate.checks.answers import MeanAP
from ssdgate.checks.blame import blame, failures
from ssdgate.checks.rules import NotRunError, Said, paired, rule, running, sound
from ssdgate.detection.accuracy import Scored, average_precisions, mean_of
from ssdgate.formats.side_files.annotations import Id
from ssdgate.release.release import Release
from ssdgate.release.truth import GroundTruth
from ssdgate.survey.measurements import Found
from ssdgate.survey.runner import Runner
from ssdgate.survey.subject import Subject, once

_LEAST_IMAGES, _LEAST_OBJECTS = 20, 30
_FINDS_NOTHING = 0.02
_GROUPS = 8  # of the jackknife
_MORE = "Annotate more images: a few hundred tell most drops from noise."
_ADD_LABELS = "Add the label map that training used."


@dataclass(frozen=True)
class _Scoring:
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


@once
def _scoring(subject: Subject) -> _Scoring | Judgement:
    release, found = subject.survey.release, subject.measured.found
    if (truth := release.truth) is None:
        raise NotRunError("there are no annotations")
    runner = sound(subject)
    if not found:
        message = "Its mAP was not measured: no annotated image gave detections that can be read."
        return doubts(message, "For raw heads, declare their anchors.")
    classes, by_name = _classes(release, truth, runner)
    if classes is None:
        message = "Its mAP was not measured: nothing ties the annotations' names to its classes."
        return doubts(message, _ADD_LABELS)
    images = _scored(truth, classes, found)
    per_class, objects = average_precisions(images), sum(len(image.objects) for image in images)
    result = MeanAP(mean_of(per_class), per_class, len(images), objects)
    return _Scoring(truth, classes, by_name, images, result)


def _doubt(subject: Subject, own: _Scoring) -> Judgement | None:
    if own.result.images < _LEAST_IMAGES or own.result.objects < _LEAST_OBJECTS:
        return doubts(
            f"{own}: too few to tell; it takes {_LEAST_IMAGES} and {_LEAST_OBJECTS}.", _MORE
        )
    no_floor = subject.survey.release.config.settings.accuracy.min_map is None
    if no_floor and not own.by_name and own.result.map < _FINDS_NOTHING:
        message = f"{own}, but its classes were tied to the categories by their ids alone."
        return doubts(message, _ADD_LABELS)
    return None


def _with_a_map(subject: Subject) -> _Scoring:
    if isinstance(own := _scoring(subject), Judgement) or _doubt(subject, own):
        raise NotRunError("blocked: its mAP cannot be told")
    return own


@rule(Check.ACCURACY, _scoring)
def map_can_be_told(subject: Subject, own: _Scoring | Judgement) -> Said:
    if isinstance(own, Judgement):
        return [own]
    figure = Figure("mAP", own.result.map)
    return [own.result, _doubt(subject, own) or passes(f"{own}.", figure=figure)]


@rule(Check.ACCURACY, _with_a_map)
def map_reaches_the_floor(subject: Subject, own: _Scoring) -> Said:
    floor = subject.survey.release.config.settings.accuracy.min_map
    figure = Figure("mAP", own.result.map, floor := _FINDS_NOTHING if floor is None else floor)
    if own.result.map >= floor:
        return [passes(f"Its mAP reaches the floor of {floor:g}.", figure=figure)]
    fix = "Check the checkpoint, the label map and how the file is fed."
    return _drop(subject, f"{own}, under the floor of {floor:g}.", fix, figure)


@rule(Check.ACCURACY, _with_a_map)
def map_is_near_the_references(subject: Subject, own: _Scoring) -> Said:
    shares = subject.survey.release.config.settings.accuracy
    coarse = paired(subject).tolerance.precision.quantized
    share = shares.quantized_share if coarse else shares.float_share
    rival = _scored(own.truth, own.classes, subject.measured.allowed)
    return _against(subject, own, "the reference under its NMS settings", rival, share)


@rule(Check.ACCURACY, _with_a_map, otherwise="it has no baseline that runs")
def map_is_near_the_baselines(subject: Subject, own: _Scoring) -> Said:
    release, previous = subject.survey.release, subject.previous
    if not (release.baseline and previous) or previous.problem:
        return []
    earlier, by_name = _classes(release.baseline, own.truth, running(previous))
    classes = earlier if earlier and by_name else own.classes
    rival = _scored(own.truth, classes, previous.measured.found)
    share = release.config.settings.accuracy.baseline_share
    return _against(subject, own, "its baseline", rival, share)


def _against(
    subject: Subject, own: _Scoring, name: str, rival: Sequence[Scored], share: float
) -> Said:
    if len(rival) < len(own.images):
        message = (
            f"{own}, but that was not compared with {name}, which gives readable detections on "
            f"{len(rival)} of them."
        )
        fix = "Check that file on its own. If it returns raw heads, declare their anchors."
        return [doubts(message, fix)]
    theirs = mean_of(average_precisions(rival))
    figure = Figure("mAP", own.result.map, share * theirs)
    message = f"{own}, against {theirs:.3f} for {name}; it must reach {share:.0%} of that."
    if (shortfall := share * theirs - own.result.map) <= 0:
        return [passes(message, figure=figure)]
    if shortfall <= 2 * _standard_error(own.images, rival, share):
        message += " It does not, but these images are too few to tell that from noise."
        return [doubts(message, _MORE, figure=figure)]
    fix = "Compare the AP of each class, in the JSON or HTML report."
    return _drop(subject, message, fix, figure)


def _drop(subject: Subject, message: str, fix: str, figure: Figure) -> Said:
    symptom = fails(message, fix, Cause.ACCURACY_DROP, figure=figure)
    return failures(blame(subject, Check.ACCURACY, symptom)) or [symptom]


def _classes(
    release: Release, truth: GroundTruth, runner: Runner
) -> tuple[dict[Id, int] | None, bool]:
    """The class of each category, and whether names settle that."""
    counts = runner.class_counts
    by_name = truth.classes_by_name(release.class_names(*counts))
    return by_name or truth.classes_by_id(counts[0] if counts else None), by_name is not None


def _scored(truth: GroundTruth, classes: Mapping[Id, int], found: Found) -> list[Scored]:
    return [
        Scored(
            truth.images[name].size or size,
            [
                {
                    "category_id": classes[t.category],
                    "bbox": [*t.box],
                    "area": t.area,
                    "iscrowd": int(t.ignored),
                }
                for t in truth.images[name].truths
                if t.category in classes
            ],
            detections,
        )
        for name, (size, detections) in found.items()
    ]


def _standard_error(own: Sequence[Scored], rival: Sequence[Scored], share: float) -> float:
    def without(images: Sequence[Scored], group: int) -> float:
        return mean_of(
            average_precisions([i for n, i in enumerate(images) if n % _GROUPS != group])
        )

    gaps = [share * without(rival, group) - without(own, group) for group in range(_GROUPS)]
    return float(np.std(gaps) * np.sqrt(_GROUPS - 1))
