"""A synthetic export against the answers of the float64 oracle."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from ssdgate.base.findings import Answer, ArtifactError, Check, Finding, NotRun, Outcome
from ssdgate.checks.blame import blame, blame_alone, unproven
from ssdgate.checks.postprocess import settings_agree
from ssdgate.checks.preconditions import sound
from ssdgate.detection.boxes import clip
from ssdgate.detection.matching import pair
from ssdgate.detection.nms import gather, suppress
from ssdgate.detection.types import Detections, Nms
from ssdgate.images.files import UnreadableImageError, open_picture
from ssdgate.release.generated import Generated
from ssdgate.release.golden import Golden, GoldenCase, GoldenDetection, pixels_sha256
from ssdgate.survey.reading import Reading
from ssdgate.survey.runner import Runner, limits_for
from ssdgate.survey.subject import Subject

_FIX = "If neither the release nor its goldens were changed, the toolchain is at fault."


def matches_goldens(subject: Subject) -> Answer:
    release = subject.survey.release.generated
    if release is None:
        return NotRun("the release has no goldens")
    if isinstance(runner := sound(subject), NotRun):
        return runner
    try:
        findings = _compare(subject, runner, release)
    except ArtifactError as error:
        return [error.finding(subject.name)]
    if release.golden.weights_sha256 != release.manifest.weights_sha256:
        message = "The goldens were computed from other weights than this release's checkpoint."
        fix = "If the model was changed on purpose, rewrite them: python -m generators golden."
        findings.append(Finding(Check.GOLDEN, subject.name, Outcome.FAIL, message, fix=fix))
    return findings


def _compare(subject: Subject, runner: Runner, release: Generated) -> list[Finding]:
    limits = limits_for(runner)
    total = missing = extra = 0
    score_error = corner_error = 0.0
    for case in release.golden.cases:
        reading = _read(runner, release, case)
        found = _detections(reading, release.golden)
        class_blind = reading.nms is not None and not reading.nms.per_class
        expected = _as_detections(case.class_blind if class_blind else case.per_class)
        rows, columns, _ = pair(expected, found)
        total += len(expected)
        missing += len(expected) - len(rows)
        extra += len(found) - len(rows)
        score_error = np.abs(expected.scores[rows] - found.scores[columns]).max(initial=score_error)
        corners = expected.boxes[rows] - clip(found.boxes[columns])
        corner_error = np.abs(corners).max(initial=corner_error)
    figures = (
        f"{missing} of {total} detections missing, {extra} extra, largest score error "
        f"{score_error:.2g} (limit {limits.golden_score:g}), corner error {corner_error:.2g} "
        f"(limit {limits.golden_corner:g})."
    )
    close = score_error <= limits.golden_score and corner_error <= limits.golden_corner
    if total and close and not missing and not extra:
        return [
            Finding(Check.GOLDEN, subject.name, Outcome.PASS, f"It matches the goldens: {figures}")
        ]
    message = f"Its outputs differ from the goldens: {figures}"
    proven = [f for f in blame(subject, Check.GOLDEN, message) if f.outcome is Outcome.FAIL]
    if not proven and not isinstance(settings := settings_agree(subject), NotRun):
        # Class-blind NMS and clipping only ever warn, and the goldens allow for them.
        costly = (f for f in settings if f.outcome is Outcome.FAIL and f.artifact == subject.name)
        proven = [replace(f, check=Check.GOLDEN, message=message) for f in costly]
    return (
        proven
        or blame_alone(subject, Check.GOLDEN, message)
        or unproven(subject, Check.GOLDEN, message, _FIX)
    )


def _read(runner: Runner, release: Generated, case: GoldenCase) -> Reading:
    try:
        picture = open_picture(release.folder / case.image)
        if pixels_sha256(picture.pixels(runner.contract.size.value)) == case.pixels_sha256:
            return runner.read(picture)
        reason = "it would not get the pixels that they were computed from"
    except UnreadableImageError as error:
        reason = str(error)
    raise ArtifactError(
        f"The goldens of {case.image} do not apply: {reason}.",
        check=Check.GOLDEN,
        outcome=Outcome.INCONCLUSIVE,
        fix="Write the release again with `ssdgate generate`.",
    )


def _detections(reading: Reading, golden: Golden) -> Detections:
    if reading.detections is not None:
        return reading.detections.where(reading.detections.scores >= golden.min_score)
    if reading.heads and reading.heads.decoded and not reading.violations:
        nms = Nms(iou=golden.nms_iou, cap=golden.max_detections)
        return gather(reading.heads, suppress(reading.heads, nms, floor=golden.min_score))
    return _as_detections(())


def _as_detections(listed: Sequence[GoldenDetection]) -> Detections:
    return Detections(
        np.array([detection.box for detection in listed]).reshape(-1, 4),
        np.array([detection.score for detection in listed]),
        np.array([detection.label for detection in listed], int),
    )
