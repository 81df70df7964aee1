"""The user's own function from an image to detections, against the release."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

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
from ssdgate.base.tolerances import LEAST_EVIDENCE, OTHER_RESIZE_KERNEL, SAME_ANSWERS
from ssdgate.base.wording import BRING_IMAGES
from ssdgate.checks.answers import NotRun, all_of
from ssdgate.checks.heads import heads_match
from ssdgate.checks.parts import decoding_is_the_references, filters_are_the_references
from ssdgate.checks.rules import NotRunError, Results, a_release, rule
from ssdgate.diagnosis.application import Answers, diagnoses, explain, wrong_resize
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.images.picture import Picture, Size, picture_of
from ssdgate.images.scenes import black_picture
from ssdgate.release.release import Export, Release
from ssdgate.subjects.function import Detect, FunctionSubject

_MAX_IMAGES = 24


@rule(Check.APPLICATION, a_release)
def matches_an_export(
    evaluation: Evaluation,
    release: Release,
    detect: Detect,
    model: str | Path | None,
    class_base: int,
) -> Results:
    if release.others and not _is_in_this_group(evaluation, model):
        raise NotRunError("the application uses a model of another group")
    application = FunctionSubject(detect, class_base=class_base)
    for result in _compare(evaluation, application, model):
        yield replace(result, about=application.name) if isinstance(result, Judgement) else result


def _compare(
    evaluation: Evaluation, application: FunctionSubject, model: str | Path | None
) -> Results:
    exports = {case.subject: case for case in _exports(evaluation, model) if case.valid}
    if not exports:
        fix = "Run `ssdgate check` on the release."
        return [inconclusive("It was not checked: no export runs.", fix)]
    photos = [*evaluation.images.take(_MAX_IMAGES)]
    height, width = next(iter(exports)).spec.size.value
    # At the model's size no resizing happens. A black image leaves rows past the count unwritten.
    pictures = _resized([*photos, black_picture()], (height, width))
    found = explain([*exports], Answers.of(application, pictures))
    export, figure = exports[found.model], Figure("disagreement", found.error, SAME_ANSWERS)
    if found.tally and found.tally.evidence < LEAST_EVIDENCE:
        message = f"It has too few confident detections to judge it by ({found.tally.evidence})."
        return [inconclusive(message, BRING_IMAGES)]
    if found.error > SAME_ANSWERS:
        how = f"disagreement {found.error:.2f}" if found.tally else "they are not valid detections"
        message = f"Its answers are not those of {export.name}: {how}."
        fix = f"Compare it with the code that `ssdgate inspect {export.name}` prints."
        return [fails(message, fix, Cause.UNEXPLAINED, figure=figure if found.tally else None)]
    wide = _resized(photos, (height, width * 3 // 2))
    error, resizing = wrong_resize(found, Answers.of(application, wide))
    results: list[Judgement | Finding] = [*diagnoses(found, application), *resizing]
    if not results and OTHER_RESIZE_KERNEL < error < math.inf:
        message = f"It agrees at the model's size, but at other sizes disagreement is {error:.2f}."
        figure = Figure("disagreement", error, OTHER_RESIZE_KERNEL)
        fix = "Resize the whole image, with no crop."
        results = [fails(message, fix, Cause.UNEXPLAINED, figure=figure)]
    # An application that matches a faulty export has that export's faults.
    rules = heads_match, filters_are_the_references, decoding_is_the_references
    if not isinstance(parity := all_of(*(one(export) for one in rules)), NotRun):
        faults = (finding for finding in parity if finding.outcome is not Outcome.PASS)
        results += (structs.replace(finding, check=Check.APPLICATION) for finding in faults)
    message = f"Its answers are those of {export.name} (disagreement {found.error:.2f})."
    return results or [passes(message, figure=figure)]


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
