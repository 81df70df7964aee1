"""A synthetic export against the answers of the float64 oracle."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from ssdgate.base.findings import (
    Check,
    Figure,
    Finding,
    Judgement,
    ModelError,
    Outcome,
    fails,
    inconclusive,
    passes,
)
from ssdgate.base.wording import CONFIG_NAME, plural
from ssdgate.checks.answers import NotRun, all_of
from ssdgate.checks.causes import failures, with_causes, with_likely_cause, with_own_causes
from ssdgate.checks.rules import NotRunError, Results, rule, valid
from ssdgate.checks.settings import costs_few_detections
from ssdgate.detection.boxes import clip
from ssdgate.detection.matching import match_detections
from ssdgate.detection.nms import gather, suppress
from ssdgate.detection.types import Detections, Nms
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.costs import Setting
from ssdgate.images.files import UnreadableImageError, open_picture
from ssdgate.release.generated import Generated
from ssdgate.release.golden import Golden, GoldenCase, GoldenDetection, pixels_sha256
from ssdgate.release.release import Release
from ssdgate.subjects.model import ModelSubject, tolerance_between
from ssdgate.subjects.prediction import Prediction

_FIX = "If neither the release nor its goldens were changed, the toolchain is at fault."


def _generated(release: Release) -> Generated:
    if release.generated is None:
        raise NotRunError("the release has no goldens")
    return release.generated


def _with_goldens(case: Case) -> Generated:
    generated = _generated(case.release)
    valid(case)
    return generated


@rule(Check.GOLDEN, _generated)
def goldens_are_of_these_weights(_: Release, release: Generated) -> Results:
    if release.golden.weights_sha256 == release.manifest.weights_sha256:
        return [passes("The goldens were computed from this release's checkpoint.")]
    message = "The goldens were computed from other weights than this release's checkpoint."
    fix = "If the model was changed on purpose, rewrite them: python -m generators golden."
    return [fails(message, fix)]


@rule(Check.GOLDEN, _with_goldens)
def detections_are_the_goldens(case: Case, generated: Generated) -> Results:
    if case.subject.detector.head.unknown_outputs:
        message = "It was not compared with the goldens, since its outputs cannot be decoded."
        return [inconclusive(message, f"If you know its head, declare it in {CONFIG_NAME}.")]
    try:
        symptom = _compare(generated, case.subject)
    except ModelError as error:
        return [error.finding(case.name)]
    if symptom.outcome is Outcome.PASS:
        return [symptom]
    return (
        failures(with_causes(case, Check.GOLDEN, symptom))
        or _costly_settings(case, symptom)
        or with_own_causes(case, symptom)
        or with_likely_cause(case, Check.GOLDEN, symptom)
    )


def _costly_settings(case: Case, symptom: Judgement) -> list[Finding]:
    """Return the symptom for each NMS setting that fails against the reference."""
    answer = all_of(*(costs_few_detections(case, setting) for setting in Setting))
    return [
        replace(finding, check=Check.GOLDEN, message=symptom.message)
        for finding in ([] if isinstance(answer, NotRun) else answer)
        if finding.outcome is Outcome.FAIL and finding.artifact == case.name
    ]


def _compare(release: Generated, subject: ModelSubject) -> Judgement:
    tolerance = tolerance_between(subject)
    total = missing = extra = 0
    score_error = corner_error = 0.0
    for golden_case in release.golden.cases:
        prediction = _read(subject, release, golden_case)
        found = _detections(prediction, release.golden)
        class_blind = prediction.nms is not None and not prediction.nms.per_class
        expected = _as_detections(golden_case.class_blind if class_blind else golden_case.per_class)
        rows, columns, _ = match_detections(expected, found)
        total += len(expected)
        missing += len(expected) - len(rows)
        extra += len(found) - len(rows)
        score_error = np.abs(expected.scores[rows] - found.scores[columns]).max(initial=score_error)
        corners = expected.boxes[rows] - clip(found.boxes[columns])
        corner_error = np.abs(corners).max(initial=corner_error)
    counts = f"{missing} of {plural(total, 'detection')} missing, {extra} extra"
    figures = (
        f"{counts}, largest score error "
        f"{score_error:.2g} (tolerance {tolerance.golden_score:g}), "
        f"corner error {corner_error:.2g} (tolerance {tolerance.golden_corner:g})."
    )
    compared = (
        Figure("detections missing or extra", missing + extra, 0),
        Figure("largest score error", score_error, tolerance.golden_score),
        Figure("largest corner error", corner_error, tolerance.golden_corner),
    )
    beyond = next((f for f in compared if not f.measured <= (f.limit or 0)), None)
    if total and not beyond:
        return passes(f"It matches the goldens: {figures}", figure=compared[1])
    if missing + extra:
        figures = f"{counts}."
    elif beyond:
        figures = f"{beyond.measure} {beyond.measured:.2g} (tolerance {beyond.limit:g})."
    return fails(f"Its outputs differ from the goldens: {figures}", _FIX, figure=beyond)


def _read(subject: ModelSubject, release: Generated, golden_case: GoldenCase) -> Prediction:
    try:
        picture = open_picture(release.folder / golden_case.image)
        if pixels_sha256(picture.pixels(subject.spec.size.value)) == golden_case.pixels_sha256:
            return subject.predict_one(picture)
        reason = "it would not get the pixels that they were computed from"
    except UnreadableImageError as error:
        reason = str(error)
    raise ModelError(
        f"The goldens of {golden_case.image} do not apply: {reason}.",
        check=Check.GOLDEN,
        outcome=Outcome.INCONCLUSIVE,
        fix="Write the release again with `ssdgate generate`.",
    )


def _detections(prediction: Prediction, golden: Golden) -> Detections:
    if prediction.detections is not None:
        return prediction.detections.where(prediction.detections.scores >= golden.min_score)
    if prediction.candidates and prediction.candidates.decoded and not prediction.violations:
        nms = Nms(iou=golden.nms_iou, max_detections=golden.max_detections)
        kept = suppress(prediction.candidates, nms, floor=golden.min_score)
        return gather(prediction.candidates, kept)
    return _as_detections(())


def _as_detections(listed: Sequence[GoldenDetection]) -> Detections:
    return Detections(
        np.array([detection.box for detection in listed]).reshape(-1, 4),
        np.array([detection.score for detection in listed]),
        np.array([detection.label for detection in listed], int),
    )
