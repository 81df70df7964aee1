"""The user's own function from an image to detections, against the release."""

import math
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from PIL import Image

from ssdgate.base.errors import UsageError
from ssdgate.base.findings import Answer, Cause, Check, Finding, NotRun, Outcome
from ssdgate.base.paths import real
from ssdgate.checks.heads import heads_agree
from ssdgate.checks.preconditions import BRING_IMAGES
from ssdgate.detection.types import Detections
from ssdgate.diagnosis.application import SAME_ANSWERS, Returned, diagnoses, explain, wrong_resize
from ssdgate.diagnosis.experiment import as_findings
from ssdgate.images.picture import Picture, Pixels, Size, picture_of
from ssdgate.images.scenes import black_picture
from ssdgate.survey.measurements import Observed
from ssdgate.survey.subject import Subject
from ssdgate.survey.survey import Survey
from ssdgate.survey.tolerance import LEAST_EVIDENCE

Detect = Callable[[Pixels], Any]

_PICTURES = 24
_OTHER_KERNEL = 0.4  # healthy pairs reach 0.36 with another resize kernel


def application_agrees(
    survey: Survey, detect: Detect, *, model: str | Path | None = None, class_base: int = 0
) -> Answer:
    """`detect` takes RGB bytes, height x width x 3, and returns boxes, classes and scores."""
    name = getattr(detect, "__qualname__", "the application")
    survey.cover(survey.kin)
    exports = {o.runner: o for o in _exports(survey, model) if o.runner and o.sound}
    if not exports:
        message, fix = "It was not checked: no export runs.", "Run `ssdgate check` on the release."
        return [Finding(Check.APPLICATION, name, Outcome.INCONCLUSIVE, message, fix=fix)]
    photos = [*islice(survey.open_pictures([]), _PICTURES)]
    height, width = next(iter(exports)).contract.size.value
    # At the model's own size the application's resizing changes nothing. Black leaves rows empty.
    pictures = _resized([*photos, black_picture()], (height, width))
    found = explain([*exports], pictures, _ask(detect, pictures, class_base))
    export = exports[found.runner]

    def finding(outcome: Outcome, message: str, fix: str | None = None) -> Finding:
        cause = Cause.UNEXPLAINED if outcome is Outcome.FAIL else None
        return Finding(Check.APPLICATION, name, outcome, message, cause, fix)

    if found.tally and found.tally.evidence < LEAST_EVIDENCE:
        message = f"{found.tally.evidence} confident detections are too few to judge it by."
        return [finding(Outcome.INCONCLUSIVE, message, BRING_IMAGES)]
    if found.error > SAME_ANSWERS:
        how = f"disagreement {found.error:.2f}" if found.tally else "they are no valid detections"
        message = f"Its answers are not those of {export.export.name}: {how}."
        fix = f"Compare it with the code that `ssdgate inspect {export.export.name}` prints."
        return [finding(Outcome.FAIL, message, fix)]
    mistakes = [*diagnoses(found, export.export.name)]
    wide = _resized(photos, (height, width * 3 // 2))
    error, resizing = wrong_resize(found, wide, _ask(detect, wide, class_base))
    findings = as_findings([*mistakes, *resizing], Check.APPLICATION, name)
    if not findings and _OTHER_KERNEL < error < math.inf:
        message = (
            f"It agrees on images of the model's size, but on others disagreement is {error:.2f}."
        )
        findings = [finding(Outcome.FAIL, message, "Resize the whole image, with no crop.")]
    # Following a faulty export faithfully is no agreement with the reference.
    if not isinstance(parity := heads_agree(Subject(survey, export)), NotRun):
        findings += [
            replace(f, check=Check.APPLICATION) for f in parity if f.outcome is not Outcome.PASS
        ]
    message = f"Its answers are those of {export.export.name} (disagreement {found.error:.2f})."
    return findings or [finding(Outcome.PASS, message)]


def _exports(survey: Survey, model: str | Path | None) -> list[Observed]:
    if model is None:
        return survey.kin
    wanted = real(survey.release.request.locate(Path(model)))
    named = [
        o
        for o in survey.kin
        if real(o.export.artifact.path) == wanted or o.export.short_name == str(model)
    ]
    if not named:
        raise UsageError(f"model={str(model)!r} is not in the release. Give its path.")
    return named


def _resized(pictures: Sequence[Picture], size: Size) -> list[Picture]:
    return [picture_of(p.name, Image.fromarray(p.pixels(size))) for p in pictures]


def _ask(detect: Detect, pictures: Sequence[Picture], class_base: int) -> list[Returned]:
    answers = []
    for picture in pictures:
        answer = detect(picture.pixels(picture.size).copy())
        parts = (
            (answer.boxes, answer.classes, answer.scores)
            if isinstance(answer, Detections)
            else answer
        )
        try:
            with np.errstate(invalid="ignore"):  # rows past the count can hold any bits
                boxes, classes, scores = (np.array(part, float) for part in parts)
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"The application must return boxes, classes and scores: {error}."
            ) from error
        answers.append((boxes, classes - class_base, scores))
    return answers
