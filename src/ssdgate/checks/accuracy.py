"""COCO mAP on the user's annotations: against a floor, the reference and the baseline."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ssdgate.base.findings import (
    Cause,
    Check,
    Cost,
    Figure,
    Judgement,
    fails,
    inconclusive,
    passes,
    warns,
)
from ssdgate.base.remedies import Declare
from ssdgate.base.tolerances import LEAST_MAP, MAP_IMAGES, MAP_OBJECTS
from ssdgate.base.wording import named_classes
from ssdgate.checks.answers import MeanAP
from ssdgate.checks.blame import blame, constants_of, failures
from ssdgate.checks.rules import NotRunError, Results, paired, rule, running, valid
from ssdgate.checks.scoring import (
    ADD_LABELS,
    Scoring,
    other_classes,
    other_preprocessing,
    rests_on,
    scored,
)
from ssdgate.detection.accuracy import Scored, average_precisions, mean_of
from ssdgate.evaluation.case import Case, once
from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.release.ground_truth import GroundTruth
from ssdgate.release.release import Release
from ssdgate.sidefiles.annotations import Id
from ssdgate.subjects.model import ModelSubject

_GROUPS = 8  # of the jackknife
_MORE = "Annotate more images: a few hundred tell most drops from noise."


@once
def _scoring(case: Case) -> Scoring | Judgement:
    release, found = case.release, case.measured.found
    if (truth := release.truth) is None:
        raise NotRunError("there are no annotations")
    subject = valid(case)
    if not found:
        message = "Its mAP was not measured: no annotated image gave detections that can be read."
        return inconclusive(message, "For raw heads, declare their anchors.")
    classes, by_name = _classes(release, truth, subject)
    if classes is None:
        message = "Its mAP was not measured: nothing ties the annotations' names to its classes."
        return inconclusive(message, ADD_LABELS)
    images = scored(truth, classes, found)
    per_class, objects = average_precisions(images), sum(len(image.objects) for image in images)
    allowed = scored(truth, classes, case.measured.allowed)
    theirs = mean_of(average_precisions(allowed)) if len(allowed) == len(images) else None
    result = MeanAP(mean_of(per_class), per_class, len(images), objects, theirs)
    return Scoring(truth, classes, by_name, images, result)


def _doubt(case: Case, own: Scoring) -> Judgement | None:
    if own.result.images < MAP_IMAGES or own.result.objects < MAP_OBJECTS:
        message = f"{own}: too few to tell; it takes {MAP_IMAGES} and {MAP_OBJECTS}."
        return inconclusive(message, _MORE)
    reference = case.reference
    judged = reference if reference and reference.valid and not case.export.family else case
    if guess := _better_guess(judged):
        rests = f"{own}, but that rests on the same guess as the reference's."
        return guess if judged is case else replace(guess, message=rests)
    no_floor = case.release.config.settings.accuracy.min_map is None
    if not no_floor or own.result.map >= LEAST_MAP:
        return None
    if not own.by_name:
        message = f"{own}, but its classes were tied to the categories by their ids alone."
        return inconclusive(message, ADD_LABELS)
    if (fed := case.export.spec).scaling.guessed:
        message = f"{own}, but that it is fed {fed.summary} is a guess."
        return inconclusive(message, "Declare its mean, std and channels in ssdgate.toml.")
    return None


@once
def _better_guess(case: Case) -> Judgement | None:
    if isinstance(own := _scoring(case), Judgement):
        return None
    return other_classes(case, own) or other_preprocessing(case, own)


def _with_a_map(case: Case) -> Scoring:
    if isinstance(own := _scoring(case), Judgement) or _doubt(case, own):
        raise NotRunError("blocked: its mAP cannot be told")
    return own


@rule(Check.ACCURACY, _scoring)
def map_can_be_told(case: Case, own: Scoring | Judgement) -> Results:
    if isinstance(own, Judgement):
        return [own]
    figure = Figure("mAP", own.result.map)
    return [
        own.result,
        _doubt(case, own) or passes(f"{own}.{rests_on(case, own)}", figure=figure),
    ]


def _for_the_reference(evaluation: Evaluation) -> Scoring:
    if evaluation.reference is None or isinstance(own := _scoring(evaluation.reference), Judgement):
        raise NotRunError("blocked: the reference has no mAP")
    return own


@rule(Check.ACCURACY, _for_the_reference)
def every_category_has_a_class(evaluation: Evaluation, own: Scoring) -> Results:
    truth, names = own.truth, evaluation.class_names()
    dropped = sorted(truth.categories[c] for c in truth.used() - own.classes.keys())
    if not dropped:
        return [passes("Every annotated category is tied to a class.")]
    message = f"No class is tied to {', '.join(dropped[:10])}, so mAP leaves those objects out."
    if spare := sorted(names.keys() - own.classes.values()):
        message += f" No category is tied to {named_classes(spare, names)}."
        return [
            inconclusive(message, "Spell them alike, or delete those objects.", Cause.LABEL_MAP)
        ]
    return [warns(message, "If it is not meant to find them, delete them.", Cause.LABEL_MAP)]


@rule(Check.ACCURACY, _for_the_reference, otherwise="it takes names and ids on both sides")
def category_ids_are_the_label_maps(_: Evaluation, own: Scoring) -> Results:
    numbered = sorted((c, number) for c, number in own.classes.items() if isinstance(c, int))
    if not (own.by_name and numbered):
        return []
    if all(a[1] < b[1] for a, b in pairwise(numbered)):
        return [passes("The annotations number their categories in the label map's order.")]
    message = "The annotations number their categories in another order than the label map."
    fix = "Names were followed. If training went by the annotations' ids, mend the label map."
    return [warns(message, fix, Cause.LABEL_MAP)]


@rule(Check.ACCURACY, _with_a_map)
def map_reaches_the_floor(case: Case, own: Scoring) -> Results:
    floor = case.release.config.settings.accuracy.min_map
    figure = Figure("mAP", own.result.map, floor := LEAST_MAP if floor is None else floor)
    if own.result.map >= floor:
        return [passes(f"Its mAP reaches the floor of {floor:g}.", figure=figure)]
    fix = "Check the checkpoint, the label map and how the file is fed."
    return _drop(case, f"{own}, under the floor of {floor:g}.", fix, figure)


@rule(Check.ACCURACY, _with_a_map)
def map_is_near_the_references(case: Case, own: Scoring) -> Results:
    shares = case.release.config.settings.accuracy
    coarse = paired(case).tolerance.precision.quantized
    share = shares.quantized_share if coarse else shares.float_share
    rival = scored(own.truth, own.classes, case.measured.allowed)
    return _against(case, own, "the reference under its NMS settings", rival, share)


def _fed_as_its_baseline(case: Case) -> Scoring:
    """A feed that is in doubt is still that of an application written for the baseline."""
    own, previous = _scoring(case), case.previous
    doubt = None if isinstance(own, Judgement) else _doubt(case, own)
    alike = (
        previous
        and previous.subject.readable
        and previous.export.spec.summary == case.export.spec.summary
    )
    if isinstance(own, Scoring) and doubt and isinstance(doubt.fix, Declare) and alike:
        return own
    return _with_a_map(case)


@rule(Check.ACCURACY, _fed_as_its_baseline, otherwise="it has no baseline that runs")
def map_is_near_the_baselines(case: Case, own: Scoring) -> Results:
    release, previous = case.release, case.previous
    if not (release.baseline and previous) or previous.problem:
        return []
    earlier, by_name = _classes(release.baseline, own.truth, running(previous))
    classes = earlier if earlier and by_name else own.classes
    rival = scored(own.truth, classes, previous.measured.found)
    share = release.config.settings.accuracy.baseline_share
    return _against(case, own, "its baseline", rival, share)


def _against(case: Case, own: Scoring, name: str, rival: Sequence[Scored], share: float) -> Results:
    if len(rival) < len(own.images):
        message = (
            f"{own}, but that was not compared with {name}, which gives readable detections on "
            f"{len(rival)} of them."
        )
        fix = "Check that file on its own. If it returns raw heads, declare their anchors."
        return [inconclusive(message, fix)]
    theirs = mean_of(average_precisions(rival))
    figure = Figure("mAP", own.result.map, share * theirs)
    message = f"{own}, against {theirs:.3f} for {name}; it must reach {share:.0%} of that."
    if (shortfall := share * theirs - own.result.map) <= 0:
        return [passes(message, figure=figure)]
    if shortfall <= 2 * _standard_error(own.images, rival, share):
        message += " It does not, but these images are too few to tell that from noise."
        return [inconclusive(message, _MORE, figure=figure)]
    fix = "Compare the AP of each class, in the JSON or HTML report."
    return _drop(case, message, fix, figure)


def _drop(case: Case, message: str, fix: str, figure: Figure) -> Results:
    cost = Cost(message, map=figure.measured)
    symptom = fails("", fix, Cause.ACCURACY_DROP, figure=figure, cost=cost)
    constants = (replace(c, message="", figure=figure, cost=cost) for c in constants_of(case).wrong)
    return failures(blame(case, Check.ACCURACY, symptom)) or [*constants] or [symptom]


def _classes(
    release: Release, truth: GroundTruth, subject: ModelSubject
) -> tuple[dict[Id, int] | None, bool]:
    """The class of each category, and whether names settle that."""
    counts = subject.class_counts
    by_name = truth.classes_by_name(release.class_names(*counts))
    return by_name or truth.classes_by_id(counts[0] if counts else None), by_name is not None


def _standard_error(own: Sequence[Scored], rival: Sequence[Scored], share: float) -> float:
    def without(images: Sequence[Scored], group: int) -> float:
        return mean_of(
            average_precisions([i for n, i in enumerate(images) if n % _GROUPS != group])
        )

    gaps = [share * without(rival, group) - without(own, group) for group in range(_GROUPS)]
    return float(np.std(gaps) * np.sqrt(_GROUPS - 1))
