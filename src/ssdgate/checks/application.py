"""The user's application against the release: a command, a file of its rows, or a function."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from ssdgate.application.rows import Row
from ssdgate.base.errors import UsageError
from ssdgate.base.findings import Check, Judgement, Outcome, inconclusive
from ssdgate.base.paths import real
from ssdgate.checks.accuracy import scored, scoring_of
from ssdgate.checks.answers import MeanAP, NotRun, all_of
from ssdgate.checks.heads import heads_match
from ssdgate.checks.parts import decoding_is_the_references, filters_are_the_references
from ssdgate.checks.rules import NotRunError, Results, a_release, rule
from ssdgate.detection.accuracy import average_precisions, mean_of
from ssdgate.detection.boxes import swap_axes
from ssdgate.detection.types import Detections
from ssdgate.diagnosis.application import Verdict, judge_application
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.images.picture import Size
from ssdgate.release.release import Export, Release
from ssdgate.subjects.application import APPLICATION, Detect, call_function

_NO_EXPORT = inconclusive(
    "It was not checked: no export runs and gives detections.",
    "Fix what `ssdgate check` reports about the models. For raw outputs, declare their anchors.",
)


def _an_application(evaluation: Evaluation) -> None:
    if not evaluation.release.request.has_application:
        raise NotRunError("neither --app nor --detections was given")


@rule(Check.APPLICATION, _an_application)
def rows_match_an_export(evaluation: Evaluation) -> Results:
    verdict = verdict_on(evaluation)
    judgements = [verdict] if isinstance(verdict, Judgement) else verdict.judgements
    return [replace(judgement, about=APPLICATION) for judgement in judgements]


def verdict_on(evaluation: Evaluation) -> Verdict | Judgement:
    """Return the verdict on the application that the request names, or why there is none."""
    if verdict_on not in evaluation.cache:
        try:
            answers, cases = evaluation.application, _detecting(evaluation.same_network)
            assert answers
            evaluation.cache[verdict_on] = (
                judge_application(cases, answers) if cases else _NO_EXPORT
            )
        except UsageError as error:  # only under pytest: `ssdgate check` has ended before this
            evaluation.cache[verdict_on] = inconclusive(str(error))
    verdict: Verdict | Judgement = evaluation.cache[verdict_on]
    return verdict


def map_of_application(evaluation: Evaluation, verdict: Verdict) -> MeanAP | None:
    """Return the mAP of its rows. It is not judged, since the application's threshold lowers it."""
    case = next(c for c in evaluation.cases if c.subject is verdict.guess.comparer.model)
    if evaluation.release.truth is None or isinstance(own := scoring_of(case), Judgement):
        return None
    found = {
        name: (size, as_detections(verdict.answers.rows.get(name, ()), size, verdict.classes))
        for name, (size, _) in case.measured.found.items()
    }
    per_class = average_precisions(scored(own.truth, own.classes, found))
    return replace(own.result, map=mean_of(per_class), per_class=per_class, reference_map=None)


def as_detections(rows: Sequence[Row], size: Size, classes: Mapping[str, int]) -> Detections:
    """Return the rows that have a known label and finite numbers, normalized to the image."""
    rows = [r for r in rows if r.label in classes and np.isfinite([r.score, *r.box]).all()]
    boxes = swap_axes(np.array([row.box for row in rows], float).reshape(-1, 4)) / (size * 2)
    numbers = np.array([classes[row.label] for row in rows], int)
    return Detections(boxes, np.array([row.score for row in rows], float), numbers)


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
    name = getattr(detect, "__qualname__", APPLICATION)
    if not (cases := _detecting(_exports(evaluation, model))):
        return [replace(_NO_EXPORT, about=name)]
    verdict = judge_application(
        cases, call_function(release, cases[0].subject.spec, detect, class_base)
    )
    judgements = [replace(judgement, about=name) for judgement in verdict.judgements]
    # An application that matches a faulty export has that export's faults.
    export = next(case for case in cases if case.subject is verdict.guess.comparer.model)
    rules = heads_match, filters_are_the_references, decoding_is_the_references
    parity = all_of(*(one(export) for one in rules))
    faults = [
        structs.replace(finding, check=Check.APPLICATION)
        for finding in (() if isinstance(parity, NotRun) or not verdict.is_explained else parity)
        if finding.outcome is not Outcome.PASS
    ]
    return [*(j for j in judgements if not (faults and j.outcome is Outcome.PASS)), *faults]


def _detecting(cases: Sequence[Case]) -> list[Case]:
    """Return the exports that run, and whose outputs can be read as detections."""
    tried = ((case, case.subject.predict_one(case.images.first)) for case in cases if case.valid)
    return [case for case, p in tried if p.final or (p.candidates and p.candidates.decoded)]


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
