"""COCO mAP on the user's annotations: against a floor, the reference and the baseline."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from ssdgate.base.findings import (
    Cause,
    Check,
    Cost,
    Figure,
    Judgement,
    ModelError,
    fails,
    inconclusive,
    passes,
    warns,
)
from ssdgate.base.remedies import Declare
from ssdgate.base.tolerances import (
    BETTER_MAP_GAIN,
    BETTER_MAP_RATIO,
    FLOAT_MAP_SHARE,
    LEAST_MAP,
    MAP_IMAGES,
    MAP_OBJECTS,
    MAP_STANDARD_ERRORS,
    QUANTIZED_MAP_SHARE,
)
from ssdgate.base.wording import named_classes, plural
from ssdgate.checks.answers import MeanAP
from ssdgate.checks.causes import compare_constants, failures, with_causes
from ssdgate.checks.rules import NotRunError, Results, paired, rule, valid
from ssdgate.detection.accuracy import Scored, average_precisions, map_of, mean_of, standard_error
from ssdgate.detection.types import NOTHING
from ssdgate.diagnosis.experiments import CHANNELS, SCALING, Experiment, other_scalings, search
from ssdgate.diagnosis.preprocessing import declaration_of
from ssdgate.evaluation.case import Case, once
from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.evaluation.measurements import Found
from ssdgate.graph.io_spec import IOSpec
from ssdgate.heads.ssd_outputs import TORCHVISION
from ssdgate.release.ground_truth import GroundTruth
from ssdgate.release.release import Release
from ssdgate.sidefiles.annotations import Id
from ssdgate.subjects.model import ModelSubject
from ssdgate.subjects.prediction import detections_in

ANNOTATE_MORE = "Annotate more images: a few hundred separate most drops from noise."
_ONLY_LOOSER = " So it finds the objects, with looser boxes. --max-map-drop sets a limit on those."
ADD_LABELS = "Add the label map that training used."
# COCO ignores an object of this area, and a detection that matches it by IoU.
_BEYOND_EVERY_RANGE = 1e11
_MAX_IMAGES = 32
_UNUSED = 10**6


@dataclass(frozen=True)
class Scoring:
    truth: GroundTruth
    classes: Mapping[Id, int]  # of each category
    by_name: bool
    images: Sequence[Scored]
    result: MeanAP

    def __str__(self) -> str:
        images, objects = plural(self.result.images, "image"), plural(self.result.objects, "object")
        return f"Its mAP is {self.result.map:.3f} on {images} with {objects}"


def scored(truth: GroundTruth, classes: Mapping[Id, int], found: Found) -> list[Scored]:
    return [
        Scored(
            truth.images[name].size or size,
            [
                {
                    "category_id": classes[t.category],
                    "bbox": [*t.box],
                    "area": _BEYOND_EVERY_RANGE if t.difficult else t.area,
                    "iscrowd": int(t.crowd),
                }
                for t in truth.images[name].truths
                if t.category in classes
            ],
            detections,
        )
        for name, (size, detections) in found.items()
    ]


def describe_guesses(case: Case, own: Scoring) -> str:
    guesses = [] if own.by_name else ["categories are mapped to classes by their ids"]
    if _possible_experiments(case):
        guesses.append(f"it is preprocessed as {case.export.spec.summary}")
    return f" It depends on a guess: {', and '.join(guesses)}." if guesses else ""


def other_classes(case: Case, own: Scoring) -> Judgement | None:
    truth, found = own.truth, case.measured.found
    mapped = truth.classes_by_overlap(found)
    moved = [category for category, number in mapped.items() if own.classes.get(category) != number]
    if not (moved and own.classes.keys() >= {*moved}):
        return None
    # A category whose class is taken gets an unused one, so that its objects still count.
    others = {c: n if n not in mapped.values() else n + _UNUSED for c, n in own.classes.items()}
    better = _map(truth, others | mapped, found)
    if not _clearly_better(better, own.result.map):
        return None
    how = "the label map" if own.by_name else "their ids, which is a guess"
    message = (
        f"{own}, with categories mapped to classes by {how}. With {truth.categories[moved[0]]} as "
        f"class {mapped[moved[0]] + 1}, and so on, it is {better:.3f}."
    )
    if own.by_name:
        return fails(message, "Ship the label map that training used.", Cause.LABEL_MAP)
    return inconclusive(message, ADD_LABELS, Cause.LABEL_MAP)


def other_preprocessing(case: Case, own: Scoring) -> Judgement | None:
    """Report if preprocessing that no evidence rules out gives a clearly higher mAP."""
    if not (experiments := _possible_experiments(case)):
        return None
    found = case.measured.found
    pictures = [*islice((p for p in case.images.open() if p.name in found), _MAX_IMAGES)]
    usual, trial = _map(own.truth, own.classes, {p.name: found[p.name] for p in pictures}), None

    def shortfall(spec: IOSpec) -> float:
        listed = ((p, detections_in(p, case.subject.predict_one(p, spec), spec)) for p in pictures)
        return 1 - _map(own.truth, own.classes, {p.name: (p.size, d or NOTHING) for p, d in listed})

    with contextlib.suppress(ModelError):
        trial = search(case.subject.spec, experiments, shortfall, margin=1)
    if trial is None or not _clearly_better(1 - trial.error, usual):
        return None
    message = (
        f"Nothing says how to preprocess its input. On {plural(len(pictures), 'image')} its mAP is "
        f"{usual:.3f} with {case.export.spec.summary}, which was the guess, and "
        f"{1 - trial.error:.3f} with {trial.setup.summary}."
    )
    return inconclusive(message, declaration_of(trial.setup))


def _possible_experiments(case: Case) -> list[Experiment]:
    """Return the experiments on preprocessing that no evidence rules out."""
    spec, training = case.export.spec, case.export.training
    unstated = training.by_convention or training.from_calibration
    scaling = spec.scaling.guessed or (unstated and spec.scaling == training.scaling)
    scaling = (scaling or spec.scaling.source == TORCHVISION) and bool(other_scalings(spec))
    channels = spec.channels.guessed or (spec.scaling.guessed and spec.channels == IOSpec.channels)
    return [SCALING] * scaling + [CHANNELS] * channels


def _map(truth: GroundTruth, classes: Mapping[Id, int], found: Found) -> float:
    return map_of(scored(truth, classes, found))


def _clearly_better(other: float, usual: float) -> bool:
    return other > max(BETTER_MAP_RATIO * usual, usual + BETTER_MAP_GAIN)


@once
def scoring_of(case: Case) -> Scoring | Judgement:
    release, found = case.release, case.measured.found
    if (truth := release.truth) is None:
        raise NotRunError("there are no annotations")
    valid(case)
    if not found:
        message = "Its mAP was not measured: no annotated image gave detections that can be read."
        return inconclusive(message, "For raw outputs, declare their anchors.")
    classes, by_name = _classes(release, truth, case.subject)
    if classes is None:
        message = "Its mAP was not measured: nothing maps the annotations' names to its classes."
        return inconclusive(message, ADD_LABELS)
    images = scored(truth, classes, found)
    per_class, objects = average_precisions(images), sum(len(image.objects) for image in images)
    allowed = scored(truth, classes, case.measured.allowed)
    theirs = map_of(allowed) if len(allowed) == len(images) else None
    result = MeanAP(mean_of(per_class), per_class, len(images), objects, theirs)
    return Scoring(truth, classes, by_name, images, result)


def why_unreliable(case: Case, own: Scoring) -> Judgement | None:
    if own.result.images < MAP_IMAGES or own.result.objects < MAP_OBJECTS:
        message = f"{own}: too few. It takes {MAP_IMAGES} images and {MAP_OBJECTS} objects."
        return inconclusive(message, ANNOTATE_MORE)
    reference = case.reference
    judged = reference if reference and reference.valid and not case.export.family else case
    if guess := _better_guess(judged):
        rests = f"{own}, but that depends on the same guess as the reference's."
        return guess if judged is case else replace(guess, message=rests)
    no_floor = case.release.config.settings.accuracy.min_map is None
    if not no_floor or own.result.map >= LEAST_MAP:
        return None
    if not own.by_name:
        message = f"{own}, but its classes were mapped to the categories by their ids alone."
        return inconclusive(message, ADD_LABELS)
    if (spec := case.export.spec).scaling.guessed:
        message = f"{own}, but its preprocessing as {spec.summary} is a guess."
        return inconclusive(message, "Declare its mean, std and channels in ssdgate.toml.")
    return None


@once
def _better_guess(case: Case) -> Judgement | None:
    if isinstance(own := scoring_of(case), Judgement):
        return None
    return other_classes(case, own) or other_preprocessing(case, own)


def _with_a_map(case: Case) -> Scoring:
    if isinstance(own := scoring_of(case), Judgement) or why_unreliable(case, own):
        raise NotRunError("blocked: its mAP cannot be measured reliably")
    return own


@rule(Check.ACCURACY, scoring_of)
def map_can_be_measured(case: Case, own: Scoring | Judgement) -> Results:
    if isinstance(own, Judgement):
        return [own]
    figure = Figure("mAP", own.result.map)
    claim = passes(f"{own}.{describe_guesses(case, own)}", figure=figure)
    return [own.result, why_unreliable(case, own) or claim]


def _for_the_reference(evaluation: Evaluation) -> Scoring:
    if evaluation.reference is None or isinstance(
        own := scoring_of(evaluation.reference), Judgement
    ):
        raise NotRunError("blocked: the reference has no mAP")
    return own


@rule(Check.ACCURACY, _for_the_reference)
def every_category_has_a_class(evaluation: Evaluation, own: Scoring) -> Results:
    truth, names = own.truth, evaluation.class_names()
    dropped = sorted(truth.categories[c] for c in truth.used() - own.classes.keys())
    if not dropped:
        return [passes("Every annotated category is mapped to a class.")]
    message = f"No class is mapped to {', '.join(dropped[:10])}, so mAP leaves those objects out."
    if spare := sorted(names.keys() - own.classes.values()):
        message += f" No category is mapped to {named_classes(spare, names)}."
        fix = "Use the same names, or delete those objects."
        return [inconclusive(message, fix, Cause.LABEL_MAP)]
    return [warns(message, "If it is not meant to find them, delete them.", Cause.LABEL_MAP)]


@rule(Check.ACCURACY, _for_the_reference, otherwise="it needs names and ids on both sides")
def category_ids_are_the_label_maps(_: Evaluation, own: Scoring) -> Results:
    numbered = sorted((c, number) for c, number in own.classes.items() if isinstance(c, int))
    if not (own.by_name and numbered):
        return []
    if all(a[1] < b[1] for a, b in pairwise(numbered)):
        return [passes("The annotations number their categories in the label map's order.")]
    message = "The annotations number their categories in another order than the label map."
    fix = "Names were followed. If training went by the annotations' ids, fix the label map."
    return [warns(message, fix, Cause.LABEL_MAP)]


@rule(Check.ACCURACY, _with_a_map)
def map_reaches_the_floor(case: Case, own: Scoring) -> Results:
    floor = case.release.config.settings.accuracy.min_map
    figure = Figure("mAP", own.result.map, floor := LEAST_MAP if floor is None else floor)
    if own.result.map >= floor:
        return [passes(f"Its mAP reaches the floor of {floor:g}.", figure=figure)]
    fix = "Check the checkpoint, the label map and the preprocessing."
    cost = Cost(f"{own}, under the floor of {floor:g}.", map=own.result.map)
    return accuracy_drop(case, cost, fix, figure)


@rule(Check.ACCURACY, _with_a_map, otherwise="--max-map-drop sets its limit")
def map_is_near_the_references(case: Case, own: Scoring) -> Results:
    limits = case.release.config.settings.accuracy
    coarse = paired(case).tolerance.precision.quantized
    given = limits.quantized_share if coarse else limits.float_share
    if given is None and case.release.request.max_map_drop is not None:
        return []
    usual = QUANTIZED_MAP_SHARE if coarse else FLOAT_MAP_SHARE
    other = scored(own.truth, own.classes, case.measured.allowed)
    name, share = "the reference under its NMS settings", usual if given is None else given
    known, may_blur = own.result.reference_map, coarse and given is None
    return _against(case, own, name, other, share, its_map=known, may_blur=may_blur)


def _comparable_with_baseline(case: Case) -> Scoring:
    """Return its scoring, even under doubtful preprocessing if the baseline has the same."""
    own, previous = scoring_of(case), case.previous
    problem = None if isinstance(own, Judgement) else why_unreliable(case, own)
    before = previous.export.spec.summary if previous and previous.subject.readable else None
    alike = before == case.export.spec.summary
    if isinstance(own, Scoring) and problem and isinstance(problem.fix, Declare) and alike:
        return own
    return _with_a_map(case)


@rule(Check.ACCURACY, _comparable_with_baseline, otherwise="it has no baseline that runs")
def map_is_near_the_baselines(case: Case, own: Scoring) -> Results:
    release, previous = case.release, case.previous
    if not (release.baseline and previous) or previous.problem:
        return []
    earlier, by_name = _classes(release.baseline, own.truth, previous.subject)
    classes = earlier if earlier and by_name else own.classes
    other = scored(own.truth, classes, previous.measured.found)
    share = release.config.settings.accuracy.baseline_share
    return _against(case, own, "its baseline", other, share)


def _against(
    case: Case,
    own: Scoring,
    name: str,
    other: Sequence[Scored],
    share: float,
    *,
    its_map: float | None = None,
    may_blur: bool = False,
) -> Results:
    """Require a share of the other's mAP. With `may_blur`, it is enough to reach it at IoU 0.5.

    Rounding box coordinates to 8 bits moves them by a pixel or so. That can cost a precise model
    a fifth of its mAP at the strict IoUs, although it still finds every object.
    """
    if len(other) < len(own.images):
        return [not_compared(str(own), name, len(other))]
    ours, theirs = own.result.map, its_map or map_of(other)
    message, measure = f"{own}, against {theirs:.3f} for {name}", "mAP"
    if loose := may_blur and ours < share * theirs:
        ours, theirs = map_of(own.images, loose=True), map_of(other, loose=True)
        message += f". At IoU 0.5 it is {ours:.3f} against {theirs:.3f}"
        measure = "mAP at IoU 0.5"
    figure = Figure(measure, ours, share * theirs)
    message += f"; it must reach {share:.0%} of that."
    if (shortfall := share * theirs - ours) <= 0:
        return [passes(message + _ONLY_LOOSER * loose, figure=figure)]
    noise = MAP_STANDARD_ERRORS * standard_error(own.images, other, share=share, loose=loose)
    if shortfall <= noise:
        message += " It does not, but these images are too few to rule out noise."
        return [inconclusive(message, ANNOTATE_MORE, figure=figure)]
    fix = "Compare the AP of each class, in the JSON or HTML report."
    return accuracy_drop(case, Cost(message, map=own.result.map), fix, figure)


def not_compared(own: str, name: str, readable: int) -> Judgement:
    message = (
        f"{own}, but that was not compared with {name}, which gives readable detections on "
        f"{readable} of them."
    )
    fix = "Check that file on its own. If it returns raw outputs, declare their anchors."
    return inconclusive(message, fix)


def accuracy_drop(case: Case, cost: Cost, fix: str, figure: Figure) -> Results:
    """Return the failure of a low mAP, under the mistakes that explain it if any is proved."""
    symptom = fails("", fix, Cause.ACCURACY_DROP, figure=figure, cost=cost)
    wrong = compare_constants(case).wrong
    constants = [replace(c, message="", figure=figure, cost=cost) for c in wrong]
    return failures(with_causes(case, Check.ACCURACY, symptom)) or constants or [symptom]


def _classes(
    release: Release, truth: GroundTruth, subject: ModelSubject
) -> tuple[dict[Id, int] | None, bool]:
    """Return the class of each category, and whether they were matched by name."""
    counts = subject.class_counts
    by_name = truth.classes_by_name(release.class_names(*counts))
    return by_name or truth.classes_by_id(counts[0] if counts else None), by_name is not None
