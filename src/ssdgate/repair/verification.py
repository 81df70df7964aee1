"""What a repair needs, beyond a pass at the gate, to count as proved."""

import contextlib
import math
from collections.abc import Iterator

from ssdgate.base.findings import Check, Finding, ModelError, Outcome
from ssdgate.base.tolerances import LEAST_EVIDENCE
from ssdgate.detection.types import CONFIDENT
from ssdgate.evaluation.case import Case
from ssdgate.repair.regressions import limit_on_scores, regressions
from ssdgate.repair.rounds import RepairRound
from ssdgate.subjects.prediction import detections_in

# The objects of one image share its light and its scale, so they do not count as many.
_MIN_IMAGES = 5
# Any model raises a false alarm now and then, so a few detections in many images show nothing.
_MIN_FRACTION, _MAX_IMAGES = 1 / 3, 100
_BRING_IMAGES = "Give --images a folder of 60 or more pictures in which the model finds objects."


def unverified_repairs(current: RepairRound) -> Iterator[Finding]:
    """Yield an inconclusive finding for each reason why a written file is not proved."""
    for name, applied in sorted(current.log.applied.items()):
        old, new = current.before_and_after(name)
        calibrated = any(repair.calibrated for repair in applied)
        inconclusive: list[str | None] = [repair.caveat for repair in applied]
        if new:
            inconclusive += regressions(
                old, new, {repair.finding.cause for repair in applied if repair.finding}
            )
            inconclusive.append(limit_on_scores(new) if calibrated else None)
        for caveat in dict.fromkeys(filter(None, inconclusive)):
            yield Finding(Check.EVIDENCE, name, Outcome.INCONCLUSIVE, caveat)
        on_photos = new and calibrated and current.calibration.images
        if on_photos and (lack := _lack_of_objects(current, current.cases[name])):
            yield Finding(Check.EVIDENCE, name, Outcome.INCONCLUSIVE, lack, fix=_BRING_IMAGES)


def _lack_of_objects(current: RepairRound, case: Case) -> str | None:
    """Return what the images lack for judging a calibration, or None if they are enough.

    Ranges that were measured on images without the objects cut off the activations that the
    objects cause, and on other such images nothing shows that.
    """
    current.session.evaluator.prepare(case)
    counts = list[int]()
    subject = (case.reference or case).subject
    if subject.detector.head.unknown_outputs:
        return "Its outputs give no detections, so nothing shows that the images hold its objects."
    with contextlib.suppress(ModelError):  # the gate has reported it
        for picture in case.images.take(_MAX_IMAGES):
            prediction = subject.predict_one(picture)
            if (found := detections_in(picture, prediction, subject.spec)) is not None:
                counts.append(int((found.scores >= CONFIDENT).sum()))
            else:  # without anchors there is no NMS, so at most one object is certain
                counts.append(
                    bool(
                        prediction.candidates
                        and prediction.candidates.best_scores.max() >= CONFIDENT
                    )
                )
    detections, images = sum(counts), sum(map(bool, counts))
    needed = max(_MIN_IMAGES, math.ceil(_MIN_FRACTION * len(counts)))
    if detections >= LEAST_EVIDENCE and images >= needed:
        return None
    return (
        f"Of the {len(counts)} images that it was verified on, {images} show an object, with "
        f"{detections} confident detections. Proving a calibration takes {LEAST_EVIDENCE} "
        f"detections in {needed} images."
    )
