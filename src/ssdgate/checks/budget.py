"""`--max-map-drop`: the mAP that an export loses against the reference as it is."""

from collections.abc import Sequence
from dataclasses import replace

from ssdgate.base.findings import Check, Cost, Figure, Judgement, inconclusive, passes
from ssdgate.base.tolerances import MAP_IMAGES, MAP_OBJECTS, MAP_STANDARD_ERRORS, SAME_MAP
from ssdgate.base.wording import plural
from ssdgate.checks.accuracy import accuracy_drop, not_compared, scored, scoring_of, why_unreliable
from ssdgate.checks.rules import NotRunError, Results, has_its_own_fault, rule, valid
from ssdgate.detection.accuracy import Scored, as_objects, map_of, standard_error
from ssdgate.evaluation.case import Case

# The measures of this rule's findings, with annotations and without.
MEASURES = ("mAP within the budget", "mAP on the reference's detections")
_NO_ANNOTATIONS = "With no annotations, the reference's confident detections are the labels. "
_MORE_IMAGES = "Give more images: four times as many halve the margin."


def _reference(case: Case) -> Case:
    if case.release.request.max_map_drop is None:
        raise NotRunError("there is no --max-map-drop")
    valid(case)
    reference = case.reference
    if case.export.family:
        raise NotRunError("it is another network than the reference")
    if reference is None or not reference.valid or has_its_own_fault(reference):
        raise NotRunError("blocked: see the checks of the reference")
    return reference


@rule(Check.ACCURACY, _reference, otherwise="it is the reference")
def map_drop_is_within_the_budget(case: Case, reference: Case) -> Results:
    if case.export is reference.export:
        message = "--max-map-drop was not checked, since no other model is compared with this one."
        fix = "Also give the model that it was exported from."
        return [inconclusive(message, fix)] if len(case.same_network) == 1 else []
    if case.images.generated:
        message = "--max-map-drop was not checked, since mAP cannot be measured without images."
        return [inconclusive(message, "Give --images, and --annotations if you have them.")]
    found, expected = case.measured.found, reference.measured.found
    if case.release.truth:
        if isinstance(scoring := scoring_of(case), Judgement):
            raise NotRunError("blocked: its mAP cannot be measured")
        own = scoring.images
        theirs = scored(
            scoring.truth, scoring.classes, {n: expected[n] for n in found if n in expected}
        )
        if len(theirs) < len(own):
            return [not_compared(str(scoring), "the reference", len(theirs))]
        if not _too_few(own) and why_unreliable(case, scoring):
            raise NotRunError("blocked: its mAP cannot be measured reliably")
        return _judge(case, own, theirs)
    if not found or found.keys() != expected.keys():
        message = (
            "--max-map-drop was not checked: it or the reference gives no readable detections."
        )
        return [inconclusive(message, "For raw outputs, declare their anchors.")]
    theirs = [Scored(size, as_objects(size, each), each) for size, each in expected.values()]
    own = [replace(image, found=found[n][1]) for n, image in zip(expected, theirs, strict=True)]
    return _judge(case, own, theirs)


def _too_few(images: Sequence[Scored]) -> bool:
    return len(images) < MAP_IMAGES or sum(len(image.objects) for image in images) < MAP_OBJECTS


def _judge(case: Case, own: Sequence[Scored], theirs: Sequence[Scored]) -> Results:
    budget, unannotated = case.release.request.max_map_drop or 0, case.release.truth is None
    ours, whole = map_of(own), map_of(theirs)
    figure = Figure(MEASURES[unannotated], ours, whole - budget / 100)
    objects = plural(sum(len(image.objects) for image in own), "object")
    message = _NO_ANNOTATIONS * unannotated + (
        f"On {plural(len(own), 'image')} with {objects} its mAP is {ours:.3f} and the reference's "
        f"is {whole:.3f}"
    )
    if _too_few(own):
        message += (
            f". That is too few to tell whether it loses over {budget:g} points, which takes "
            f"{MAP_IMAGES} images and {MAP_OBJECTS} objects."
        )
        return [inconclusive(message, "Give more images that show objects.", figure=figure)]
    margin = MAP_STANDARD_ERRORS * standard_error(own, theirs)
    message += (
        f", so it {'gains' if ours > whole + SAME_MAP else 'loses'} {100 * abs(whole - ours):.1f} "
        f"± {100 * margin:.1f} points. The budget is {budget:g}."
    )
    excess = whole - ours - budget / 100
    if excess + margin <= SAME_MAP:
        return [passes(message, figure=figure)]
    if excess - margin <= SAME_MAP:
        message += " These images are too few to tell whether it keeps to that."
        return [inconclusive(message, _MORE_IMAGES, figure=figure)]
    fix = "Raise the budget, or let `ssdgate export --best size` find a file that keeps to it."
    return accuracy_drop(case, Cost(message, map=ours), fix, figure)
