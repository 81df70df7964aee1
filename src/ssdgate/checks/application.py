"""The user's own function from an image to detections, against the release."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs
from PIL import Image

from ssdgate.base.errors import UsageError
from ssdgate.base.findings import (
    Cause,
    Check,
    Figure,
    Finding,
    Judgement,
    Outcome,
    doubts,
    fails,
    passes,
)
from ssdgate.base.paths import real
from ssdgate.base.wording import BRING_IMAGES
from ssdgate.checks.answers import NotRun, all_of
from ssdgate.checks.heads import heads_match
from ssdgate.checks.parts import decoding_is_the_references, filters_are_the_references
from ssdgate.checks.rules import NotRunError, Said, a_release, rule
from ssdgate.detection.types import Detections
from ssdgate.diagnosis.application import SAME_ANSWERS, Returned, diagnoses, explain, wrong_resize
from ssdgate.images.picture import Picture, Pixels, Size, picture_of
from ssdgate.images.scenes import black_picture
from ssdgate.release.release import Export, Release
from ssdgate.survey.subject import Subject
from ssdgate.survey.survey import Survey
from ssdgate.survey.tolerance import LEAST_EVIDENCE

Detect = Callable[[Pixels], Any]

_PICTURES = 24
_OTHER_KERNEL = 0.4  # healthy pairs reach 0.36 with another resize kernel


@rule(Check.APPLICATION, a_release)
def gives_an_exports_answers(
    survey: Survey, release: Release, detect: Detect, model: str | Path | None, class_base: int
) -> Said:
    if release.others and not _is_in_this_group(survey, model):
        raise NotRunError("the application uses a model of another group")
    name = getattr(detect, "__qualname__", "the application")
    for said in _compare(survey, detect, model, class_base):
        yield replace(said, about=name) if isinstance(said, Judgement) else said


def _compare(survey: Survey, detect: Detect, model: str | Path | None, class_base: int) -> Said:
    survey.cover(survey.kin)
    exports = {s.runner: s for s in _exports(survey, model) if s.runner and s.sound}
    if not exports:
        return [
            doubts("It was not checked: no export runs.", "Run `ssdgate check` on the release.")
        ]
    photos = [*islice(survey.open_pictures([]), _PICTURES)]
    height, width = next(iter(exports)).contract.size.value
    # At the model's own size the application's resizing changes nothing. Black leaves rows empty.
    pictures = _resized([*photos, black_picture()], (height, width))
    found = explain([*exports], pictures, _ask(detect, pictures, class_base))
    export, figure = exports[found.runner], Figure("disagreement", found.error, SAME_ANSWERS)
    if found.tally and found.tally.evidence < LEAST_EVIDENCE:
        message = f"{found.tally.evidence} confident detections are too few to judge it by."
        return [doubts(message, BRING_IMAGES)]
    if found.error > SAME_ANSWERS:
        how = f"disagreement {found.error:.2f}" if found.tally else "they are no valid detections"
        message = f"Its answers are not those of {export.name}: {how}."
        fix = f"Compare it with the code that `ssdgate inspect {export.name}` prints."
        return [fails(message, fix, Cause.UNEXPLAINED, figure=figure if found.tally else None)]
    wide = _resized(photos, (height, width * 3 // 2))
    error, resizing = wrong_resize(found, wide, _ask(detect, wide, class_base))
    said: list[Judgement | Finding] = [*diagnoses(found, export.name), *resizing]
    if not said and _OTHER_KERNEL < error < math.inf:
        message = (
            f"It agrees on images of the model's size, but on others disagreement is {error:.2f}."
        )
        fix, figure = (
            "Resize the whole image, with no crop.",
            Figure("disagreement", error, _OTHER_KERNEL),
        )
        said = [fails(message, fix, Cause.UNEXPLAINED, figure=figure)]
    # Following a faulty export faithfully is no agreement with the reference.
    if not isinstance(
        parity := all_of(
            heads_match(export),
            filters_are_the_references(export),
            decoding_is_the_references(export),
        ),
        NotRun,
    ):
        faults = (finding for finding in parity if finding.outcome is not Outcome.PASS)
        said += (structs.replace(finding, check=Check.APPLICATION) for finding in faults)
    message = f"Its answers are those of {export.name} (disagreement {found.error:.2f})."
    return said or [passes(message, figure=figure)]


def _is_in_this_group(survey: Survey, model: str | Path | None) -> bool:
    if model is None:
        return survey.release.group == 0
    return not any(_is_named(export, survey, model) for export in survey.release.others)


def _is_named(export: Export, survey: Survey, model: str | Path) -> bool:
    wanted = real(survey.release.request.locate(Path(model)))
    return real(export.artifact.path) == wanted or export.short_name == str(model)


def _exports(survey: Survey, model: str | Path | None) -> list[Subject]:
    if model is None:
        return survey.kin
    named = [s for s in survey.kin if _is_named(s.export, survey, model)]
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
