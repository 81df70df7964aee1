"""COCO mAP on the user's annotations: against a floor, the reference and the baseline."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ssdgate.base.findings import Answer, Cause, Check, Finding, NotRun, Outcome
from ssdgate.checks.blame import blame
from ssdgate.checks.preconditions import paired, sound
from ssdgate.detection.accuracy import Scored, average_precisions, mean_of
from ssdgate.detection.types import Detections
from ssdgate.diagnosis.experiment import Experiment
from ssdgate.formats.side_files.annotations import Id
from ssdgate.release.release import Release
from ssdgate.release.truth import GroundTruth
from ssdgate.survey.measurements import Accuracy, Observed
from ssdgate.survey.subject import Subject

_LEAST_IMAGES, _LEAST_OBJECTS = 20, 30
_FINDS_NOTHING = 0.02
_GROUPS = 8  # of the jackknife
_MORE = "Annotate more images: a few hundred tell most drops from noise."


def accuracy_holds(subject: Subject) -> Answer:
    release, observed = subject.survey.release, subject.observed
    if release.truth is None:
        return NotRun("there are no annotations")
    if isinstance(blocked := sound(subject), NotRun):
        return blocked

    def finding(outcome: Outcome, message: str, fix: str | None = None) -> list[Finding]:
        return [Finding(Check.ACCURACY, subject.name, outcome, message, fix=fix)]

    if not observed.found:
        message = "Its mAP was not measured: no annotated image gave detections that can be read."
        return finding(Outcome.INCONCLUSIVE, message, "For raw heads, declare their anchors.")
    classes, by_name = _classes(release, release.truth, observed)
    if classes is None:
        message = "Its mAP was not measured: nothing ties the annotations' names to its classes."
        return finding(Outcome.INCONCLUSIVE, message, "Add the label map that training used.")
    own = _scored(release.truth, classes, observed.found)
    per_class, objects = average_precisions(own), sum(len(image.objects) for image in own)
    observed.accuracy = Accuracy(mean_of(per_class), per_class, len(own), objects)
    stated = f"Its mAP is {observed.accuracy.map:.3f} on {len(own)} images with {objects} objects"
    if len(own) < _LEAST_IMAGES or objects < _LEAST_OBJECTS:
        message = f"{stated}: too few to tell; it takes {_LEAST_IMAGES} and {_LEAST_OBJECTS}."
        return finding(Outcome.INCONCLUSIVE, message, _MORE)

    findings = []
    floor = release.config.settings.accuracy.min_map
    if observed.accuracy.map < (_FINDS_NOTHING if floor is None else floor):
        if floor is None and not by_name:
            message = f"{stated}, but its classes were tied to the categories by their ids alone."
            return finding(Outcome.INCONCLUSIVE, message, "Add the label map that training used.")
        fix = "Check the checkpoint, the label map and how the file is fed."
        findings += _drop(
            subject, f"{stated}, under the floor of {floor or _FINDS_NOTHING:g}.", fix
        )
    for name, rival, share in _rivals(subject, classes):
        if len(rival) < len(own):
            message = (
                f"{stated}, but that was not compared with {name}, which gives readable "
                f"detections on {len(rival)} of them."
            )
            fix = "Check that file on its own. If it returns raw heads, declare their anchors."
            findings += finding(Outcome.INCONCLUSIVE, message, fix)
            continue
        theirs = mean_of(average_precisions(rival))
        message = f"{stated}, against {theirs:.3f} for {name}; it must reach {share:.0%} of that."
        if (shortfall := share * theirs - observed.accuracy.map) <= 0:
            findings += finding(Outcome.PASS, message)
        elif shortfall <= 2 * _standard_error(own, rival, share):
            message += " It does not, but these images are too few to tell that from noise."
            findings += finding(Outcome.INCONCLUSIVE, message, _MORE)
        else:
            findings += _drop(
                subject, message, "Compare the AP of each class, in the JSON or HTML report."
            )
    return findings or finding(Outcome.PASS, f"{stated}.")


def _scored(
    truth: GroundTruth,
    classes: Mapping[Id, int],
    found: Mapping[str, tuple[tuple[int, int], Detections]],
) -> list[Scored]:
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


def _classes(
    release: Release, truth: GroundTruth, observed: Observed
) -> tuple[dict[Id, int] | None, bool]:
    """The class of each category, and whether names settle that."""
    counts = observed.runner.class_counts if observed.runner else ()
    by_name = truth.classes_by_name(release.class_names(*counts))
    return by_name or truth.classes_by_id(counts[0] if counts else None), by_name is not None


def _rivals(subject: Subject, classes: dict[Id, int]) -> Iterator[tuple[str, list[Scored], float]]:
    """Each with its name and the share of its mAP to reach. A broken one has its own finding."""
    release, observed = subject.survey.release, subject.observed
    limits, truth, previous = release.config.settings.accuracy, release.truth, observed.previous
    assert truth
    if isinstance(pair := paired(subject), Experiment):
        coarse = pair.comparison.tolerance.precision.quantized
        share = limits.quantized_share if coarse else limits.float_share
        allowed = _scored(truth, classes, observed.allowed)
        yield "the reference under its NMS settings", allowed, share
    if release.baseline and previous and not previous.problem:
        earlier, by_name = _classes(release.baseline, truth, previous)
        found = _scored(truth, earlier if earlier and by_name else classes, previous.found)
        yield "its baseline", found, limits.baseline_share


def _standard_error(own: Sequence[Scored], rival: Sequence[Scored], share: float) -> float:
    def without(images: Sequence[Scored], group: int) -> float:
        return mean_of(
            average_precisions([i for n, i in enumerate(images) if n % _GROUPS != group])
        )

    gaps = [share * without(rival, group) - without(own, group) for group in range(_GROUPS)]
    return float(np.std(gaps) * np.sqrt(_GROUPS - 1))


def _drop(subject: Subject, message: str, fix: str) -> list[Finding]:
    proven = [f for f in blame(subject, Check.ACCURACY, message) if f.outcome is Outcome.FAIL]
    return proven or [
        Finding(Check.ACCURACY, subject.name, Outcome.FAIL, message, Cause.ACCURACY_DROP, fix)
    ]
