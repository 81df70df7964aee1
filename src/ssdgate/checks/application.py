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
    fails,
    inconclusive,
    passes,
)
from ssdgate.base.paths import real
from ssdgate.base.tolerances import LEAST_EVIDENCE
from ssdgate.base.wording import BRING_IMAGES
from ssdgate.checks.answers import NotRun, all_of
from ssdgate.checks.heads import heads_match
from ssdgate.checks.parts import decoding_is_the_references, filters_are_the_references
from ssdgate.checks.rules import NotRunError, Results, a_release, rule
from ssdgate.detection.types import Detections
from ssdgate.diagnosis.application import SAME_ANSWERS, Returned, diagnoses, explain, wrong_resize
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.images.picture import Picture, Pixels, Size, picture_of
from ssdgate.images.scenes import black_picture
from ssdgate.release.release import Export, Release

Detect = Callable[[Pixels], Any]

_PICTURES = 24
_OTHER_KERNEL = 0.4  # healthy pairs reach 0.36 with another resize kernel


@rule(Check.APPLICATION, a_release)
def gives_an_exports_answers(
    evaluation: Evaluation,
    release: Release,
    detect: Detect,
    model: str | Path | None,
    class_base: int,
) -> Results:
    if release.others and not _is_in_this_group(evaluation, model):
        raise NotRunError("the application uses a model of another group")
    name = getattr(detect, "__qualname__", "the application")
    for said in _compare(evaluation, detect, model, class_base):
        yield replace(said, about=name) if isinstance(said, Judgement) else said


def _compare(
    evaluation: Evaluation, detect: Detect, model: str | Path | None, class_base: int
) -> Results:
    evaluation.run(evaluation.same_network)
    exports = {s.subject: s for s in _exports(evaluation, model) if s.subject and s.valid}
    if not exports:
        return [
            inconclusive(
                "It was not checked: no export runs.", "Run `ssdgate check` on the release."
            )
        ]
    photos = [*islice(evaluation.open_pictures([]), _PICTURES)]
    height, width = next(iter(exports)).spec.size.value
    # At the model's own size the application's resizing changes nothing. Black leaves rows empty.
    pictures = _resized([*photos, black_picture()], (height, width))
    found = explain([*exports], pictures, _ask(detect, pictures, class_base))
    export, figure = exports[found.subject], Figure("disagreement", found.error, SAME_ANSWERS)
    if found.tally and found.tally.evidence < LEAST_EVIDENCE:
        message = f"{found.tally.evidence} confident detections are too few to judge it by."
        return [inconclusive(message, BRING_IMAGES)]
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


def _is_in_this_group(evaluation: Evaluation, model: str | Path | None) -> bool:
    if model is None:
        return evaluation.release.group == 0
    return not any(_is_named(export, evaluation, model) for export in evaluation.release.others)


def _is_named(export: Export, evaluation: Evaluation, model: str | Path) -> bool:
    wanted = real(evaluation.release.locate(Path(model)))
    return real(export.model.path) == wanted or export.short_name == str(model)


def _exports(evaluation: Evaluation, model: str | Path | None) -> list[Case]:
    if model is None:
        return evaluation.same_network
    named = [s for s in evaluation.same_network if _is_named(s.export, evaluation, model)]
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
