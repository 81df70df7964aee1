"""What a repair needs, beyond a pass at the gate, to count as proved."""

import contextlib
from collections.abc import Iterator

from ssdgate.base.findings import ArtifactError, Check, Finding, Outcome
from ssdgate.detection.types import CONFIDENT
from ssdgate.repair.bench import Bench
from ssdgate.survey.subject import Subject
from ssdgate.survey.tolerance import LEAST_EVIDENCE

# The objects of one image share its light and its scale, so they do not count as many.
_LEAST_IMAGES = 5
_BRING_IMAGES = "Give --images a folder of 60 or more pictures in which the model finds objects."


def doubts_about(bench: Bench) -> Iterator[Finding]:
    """Yield an inconclusive finding for each reason why a written file is not proved."""
    for name, deeds in sorted(bench.ledger.deeds.items()):
        for doubt in dict.fromkeys(deed.doubt for deed in deeds if deed.doubt):
            yield Finding(Check.EVIDENCE, name, Outcome.INCONCLUSIVE, doubt)
        calibrated = bench.calibration.images and any(deed.calibrated for deed in deeds)
        if calibrated and (lack := _lack_of_objects(bench.subjects[name])):
            yield Finding(Check.EVIDENCE, name, Outcome.INCONCLUSIVE, lack, fix=_BRING_IMAGES)


def _lack_of_objects(subject: Subject) -> str | None:
    """Return what the images lack for judging a calibration, or None if they are enough.

    Ranges that were measured on images without the objects cut off the activations that the
    objects cause, and on other such images nothing shows that.
    """
    survey, detections, images = subject.survey, 0, 0
    survey.prepare([subject])
    runner = (survey.reference or subject).runner
    assert runner
    if runner.detector.unread:
        return "Its outputs give no detections, so nothing shows that the images hold its objects."
    with contextlib.suppress(ArtifactError):  # the gate has reported it
        for picture in survey.open_pictures([]):
            reading = runner.read(picture)
            if (found := runner.detections_in(picture, reading)) is not None:
                count = int((found.scores >= CONFIDENT).sum())
            else:  # without anchors there is no NMS, so at most one object is certain
                count = int(bool(reading.heads and reading.heads.best_scores.max() >= CONFIDENT))
            detections, images = detections + count, images + bool(count)
            if detections >= LEAST_EVIDENCE and images >= _LEAST_IMAGES:
                return None
    return (
        f"The images that it was judged on show {detections} confident detections, in {images} of "
        f"them. Proving a calibration takes {LEAST_EVIDENCE}, in {_LEAST_IMAGES} images."
    )
