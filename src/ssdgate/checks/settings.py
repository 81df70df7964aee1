"""Whether a file follows its own NMS settings, and what they cost against the reference's."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

from ssdgate.base.findings import (
    Cause,
    Check,
    Cost,
    Figure,
    Judgement,
    Outcome,
    fails,
    passes,
    warns,
)
from ssdgate.base.remedies import Remedy, SetNms, WriteMetadata
from ssdgate.base.tolerances import (
    FEWEST_MAX_DETECTIONS,
    LEAST_EVIDENCE,
    MOST_UNEXPLAINED_BY_NMS,
    SAME_NMS_IOU,
    SAME_THRESHOLD,
    SETTING_COST,
)
from ssdgate.base.wording import BRING_IMAGES, plural
from ssdgate.checks.causes import with_own_causes
from ssdgate.checks.rules import NotRunError, Results, paired, rule, valid
from ssdgate.detection.types import CONFIDENT, Nms
from ssdgate.diagnosis.pair import Pair
from ssdgate.diagnosis.source import training_config
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.costs import DetectionChange, Setting
from ssdgate.evaluation.dequantized import PICTURES
from ssdgate.formats.host_limits import needs_class_blind_nms
from ssdgate.subjects.model import ModelSubject

_TRY_IT = "Try it in the Task Library, on images with the objects in them."
_SET_BY_AN_INPUT = {
    "iou": Setting.IOU,
    "score_threshold": Setting.THRESHOLD,
    "max_detections": Setting.CAP,
}


@dataclass(frozen=True)
class _Option:
    noun: str
    cause: Cause
    # Each takes the settings under review, then those of the other file.
    describe: Callable[[Nms, Nms], str]
    fix: Callable[[Nms, Nms], Remedy | str]
    # An exporter's default, which generated scenes cannot show to be harmful.
    customary: Callable[[Nms, Nms], bool] = lambda ours, theirs: True
    # Worth a warning even if it costs no confident detection here.
    notable: Callable[[Nms, Nms], bool] = lambda ours, theirs: False
    can_fail: bool = True


def _max_detections(nms: Nms) -> int:
    limits = nms.max_detections, nms.max_per_class, nms.top_k
    return min(filter(None, limits), default=sys.maxsize)


def _raise_max_detections(ours: Nms, theirs: Nms) -> SetNms:
    """Return the remedy that raises the lowest limit on the number of detections."""
    if ours.max_detections == _max_detections(ours):
        return SetNms("cap", theirs.max_detections or 100)
    if ours.max_per_class == _max_detections(ours):
        return SetNms("class_cap", theirs.max_per_class or theirs.max_detections or 100)
    return SetNms("top_k", theirs.top_k or 400)


_OPTIONS = {
    Setting.CLASS_BLIND: _Option(
        "NMS mode",
        Cause.NMS_MODE,
        lambda ours, _: (
            "Its NMS keeps only each anchor's best class, so it drops detections of others"
            if ours.best_class_only
            else "Its NMS ignores classes, so it drops overlapping detections of other classes"
        ),
        lambda *_: SetNms("per_class", True),
        can_fail=False,
    ),
    Setting.CLIPPING: _Option(
        "clipping",
        Cause.NMS_MODE,
        lambda ours, _: f"It clips boxes {'before' if ours.clip_first else 'only after'} NMS",
        lambda *_: "If objects at the edge of the frame matter, export both to clip alike.",
        can_fail=False,
    ),
    Setting.IOU: _Option(
        "IoU limit",
        Cause.NMS_MODE,
        lambda ours, theirs: f"Its NMS IoU limit is {ours.iou:.2g}, not {theirs.iou:.2g}",
        lambda _, theirs: SetNms("iou", theirs.iou),
        customary=lambda ours, theirs: abs(ours.iou - theirs.iou) < SAME_NMS_IOU,
        notable=lambda ours, theirs: abs(ours.iou - theirs.iou) >= SAME_NMS_IOU,
    ),
    Setting.THRESHOLD: _Option(
        "score threshold",
        Cause.SCORE_THRESHOLD,
        lambda ours, _: f"It has a score threshold of {ours.score_threshold:.3g} built in",
        lambda _, theirs: SetNms("score_threshold", theirs.score_threshold),
        customary=lambda ours, _: ours.score_threshold <= CONFIDENT,
        notable=lambda ours, theirs: ours.score_threshold > theirs.score_threshold + SAME_THRESHOLD,
    ),
    Setting.CAP: _Option(
        "limit on detections",
        Cause.DETECTION_CAP,
        lambda ours, _: f"It keeps at most {plural(_max_detections(ours), 'detection')}",
        _raise_max_detections,
        customary=lambda ours, _: _max_detections(ours) >= FEWEST_MAX_DETECTIONS,
        notable=lambda ours, theirs: (
            _max_detections(ours) < min(FEWEST_MAX_DETECTIONS, _max_detections(theirs))
        ),
    ),
}


@rule(Check.POSTPROCESS, valid)
def costs_few_detections(case: Case, setting: Setting) -> Results:
    stated = _threshold_in_metadata(case) if setting is Setting.THRESHOLD else []
    try:
        return [*_against_the_reference(case, paired(case), setting), *stated]
    except NotRunError:
        if not stated:
            raise
        return stated


def _against_the_reference(case: Case, pair: Pair, setting: Setting) -> Results:
    comparison = pair.comparison
    if comparison.settings is None or pair.own.detector.outputs is None:
        raise NotRunError("it leaves post-processing to the application")
    given = (n.setting for side in (pair.own, pair.reference) for n in side.spec.input.nms_inputs)
    if setting in map(_SET_BY_AN_INPUT.get, given):
        raise NotRunError("the application sets it, through an input of the model")
    (theirs, ours), name = comparison.settings, None
    change = comparison.costs.get(setting, DetectionChange())
    if setting is not Setting.IOU and change.gained > change.lost:
        # The reference is the one with the tighter limit.
        total = change.total + change.gained - change.lost
        change = DetectionChange(total, change.gained, change.lost)
        theirs, ours, name = ours, theirs, pair.reference.name
    judgement = judge_cost(setting, change, ours, theirs, generated=case.images.generated)
    targets = (target.name for target in case.release.targets)
    if judgement.fix == SetNms("per_class", True) and needs_class_blind_nms(targets):
        judgement = replace(judgement, also="But that can crash MediaPipe 0.10.18 and older.")
    return [replace(judgement, about=name)]


def _threshold_in_metadata(case: Case) -> list[Judgement]:
    """Judge the threshold that a host library applies to the file's detections by default."""
    metadata, nms = (case.subject.detector.metadata, case.subject.detector.nms or Nms())
    if (stated := metadata.score_threshold) is None or stated <= nms.score_threshold:
        return []
    lead = f"Its metadata has a score threshold of {stated:.3g}, which the Task Library applies"
    if metadata.calibrates_scores:
        message = f"{lead} to calibrated scores. What that costs was not measured."
        return [warns(message, _TRY_IT, Cause.SCORE_THRESHOLD)] if stated > CONFIDENT else []
    readable = (c.subject for c in case.same_network if c.subject.readable and c is not case)
    others = [*map(_highest_threshold, readable)]
    if (config := training_config(case.release)) and config[1].nms:
        others.append(config[1].nms.score_threshold)
    # If no other file has a lower threshold, this one may be meant.
    lower = min((other for other in others if other < stated), default=None)
    if lower is None and stated <= CONFIDENT:
        return []
    floor = max(nms.score_threshold, lower or 0.0)
    judgement = judge_cost(
        Setting.THRESHOLD,
        _lost_below(case, stated, floor=max(floor, CONFIDENT)),
        replace(nms, score_threshold=stated),
        replace(nms, score_threshold=floor),
        generated=case.images.generated,
        description=f"{lead} by default",
    )
    if judgement.outcome is Outcome.PASS:
        return [judgement]
    outcome = Outcome.WARN if lower is None else judgement.outcome
    return [replace(judgement, outcome=outcome, fix=WriteMetadata(score_threshold=floor))]


def _highest_threshold(subject: ModelSubject) -> float:
    nms, metadata = subject.detector.nms or Nms(), subject.detector.metadata
    return max(nms.score_threshold, metadata.score_threshold or 0.0)


def _lost_below(case: Case, threshold: float, *, floor: float) -> DetectionChange:
    """Count the file's detections from `floor` up, and those of them that `threshold` drops."""
    total = lost = 0
    for _, prediction in case.predictions(PICTURES):
        if (found := prediction.detections) is not None:
            scores = found.scores[found.scores >= floor]
            total, lost = total + len(scores), lost + int((scores < threshold).sum())
    return DetectionChange(total, lost)


def judge_cost(
    setting: Setting,
    change: DetectionChange,
    ours: Nms,
    theirs: Nms,
    *,
    generated: bool,
    description: str = "",
) -> Judgement:
    option, changed = _OPTIONS[setting], max(change.lost, change.gained)
    limit = SETTING_COST if option.can_fail else None
    figure = Figure("share of confident detections changed", changed / max(change.total, 1), limit)
    if not changed and not option.notable(ours, theirs):
        return passes(f"Its {option.noun} costs no confident detection.", figure=figure)
    adds = change.gained > change.lost
    effect = f"adds {change.gained} to" if adds else f"loses {change.lost} of"
    message = f"{description or option.describe(ours, theirs)}."
    words = f"That alone {effect} {plural(change.total, 'confident detection')}"
    where = " on generated scenes" if generated else ""
    cost = Cost(f"{words}{where}.", change.total, change.lost, change.gained)
    # TFLite's operator has no option for it, so a small cost is nothing that its owner can act on.
    if setting is Setting.CLIPPING and changed <= max(SETTING_COST * change.total, 1):
        return passes(message, figure=figure, cost=cost)
    outcome, also = Outcome.WARN, ""
    if generated or change.total < LEAST_EVIDENCE:
        if not option.customary(ours, theirs):
            outcome, also = Outcome.INCONCLUSIVE, f"To measure its real cost: {BRING_IMAGES}"
    elif option.can_fail and changed > SETTING_COST * change.total:
        outcome = Outcome.FAIL
    fix = option.fix(ours, theirs)
    return Judgement(outcome, message, fix, option.cause, also=also, figure=figure, cost=cost)


@rule(Check.POSTPROCESS, valid, otherwise="its score threshold is not known")
def no_score_is_under_its_threshold(case: Case) -> Results:
    figure = Figure("detections under its threshold", case.measured.below_threshold, 0)
    if not figure.measured:
        claim = passes("No detection scores below its own threshold.", figure=figure)
        return [claim] if case.subject.detector.nms else []
    symptom = fails(
        f"It returns {plural(case.measured.below_threshold, 'detection')} below its own threshold, "
        "which cannot have come through its NMS.",
        "If NMS pads its result, as TFLite's built-in one does, mask the padding by the count.",
        Cause.UNEXPLAINED,
        figure=figure,
    )
    return with_own_causes(case, symptom) or [symptom]


@rule(Check.POSTPROCESS, valid)
def detections_are_nms_of_its_candidates(case: Case) -> Results:
    wrong, total = case.measured.replayed_wrong, case.measured.replayed
    listed = case.measured.listed
    if case.measured.below_threshold:
        raise NotRunError("blocked: it has scores under its own threshold")
    if not total:
        raise NotRunError("it has no NMS that can be replayed on its scores and boxes")
    share = wrong / listed
    figure = Figure("share of detections that do not replay", share, MOST_UNEXPLAINED_BY_NMS)
    if not wrong:
        message = f"Replaying its NMS gives the same result, on {plural(total, 'detection')}."
        return [passes(message, figure=figure)]
    # NMS built from many operators may be a variant that ssdgate cannot replay. So it only fails
    # if the reference's NMS does replay.
    reference = case.reference
    modelled = reference and reference.measured.replayed and not reference.measured.replayed_wrong
    symptom = warns(
        f"Replaying its NMS does not give {wrong} of its {plural(listed, 'detection')}.",
        "Check its post-processing: NMS, the class offset and the order of the corners.",
        figure=figure,
    )
    if (case.subject.detector.head.nms_op or modelled) and wrong > MOST_UNEXPLAINED_BY_NMS * listed:
        symptom = replace(symptom, outcome=Outcome.FAIL, cause=Cause.UNEXPLAINED)
    return with_own_causes(case, symptom) or [symptom]
