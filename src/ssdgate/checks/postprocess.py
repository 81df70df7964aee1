"""Post-processing: does a file follow its own settings, and what do those cost?"""

from collections.abc import Callable
from dataclasses import dataclass

from ssdgate.base.findings import Answer, Cause, Check, Finding, NotRun, Outcome
from ssdgate.checks.blame import blame_alone
from ssdgate.checks.preconditions import BRING_IMAGES, paired, sound
from ssdgate.detection.types import CONFIDENT, Nms
from ssdgate.survey.costs import Cost, Setting
from ssdgate.survey.subject import Subject
from ssdgate.survey.tolerance import LEAST_EVIDENCE, SETTING_COST

_EXPORTER_CAP = 10
_REPLAY_LIMIT = 0.01


@dataclass(frozen=True)
class _Rule:
    cause: Cause
    # Each takes the settings under review, then those of the other file.
    describe: Callable[[Nms, Nms], str]
    fix: Callable[[Nms, Nms], str]
    # An exporter's default, which generated scenes cannot show to be harmful.
    customary: Callable[[Nms, Nms], bool]
    # Worth a warning even if it costs no confident detection here.
    notable: Callable[[Nms, Nms], bool] = lambda ours, theirs: False
    can_fail: bool = True


def _tightest(nms: Nms) -> float:
    return min(filter(None, (nms.cap, nms.class_cap, nms.top_k)), default=float("inf"))


_RULES = {
    Setting.CLASS_BLIND: _Rule(
        Cause.NMS_MODE,
        lambda *_: (
            "Default TFLite NMS ignores classes, so it drops overlapping detections "
            "of other classes"
        ),
        lambda *_: "To keep them, export with --use_regular_nms=true (TF2: --ssd_use_regular_nms).",
        customary=lambda *_: True,
        can_fail=False,
    ),
    Setting.CLIPPING: _Rule(
        Cause.NMS_MODE,
        lambda ours, _: f"It clips boxes {'before' if ours.clip_first else 'only after'} NMS",
        lambda *_: "Nothing, unless objects at the edge of the frame matter.",
        customary=lambda *_: True,
        can_fail=False,
    ),
    Setting.IOU: _Rule(
        Cause.NMS_MODE,
        lambda ours, theirs: f"Its NMS IoU limit is {ours.iou:.2g}, not {theirs.iou:.2g}",
        lambda _, theirs: f"Export with iou_threshold: {theirs.iou:.2g} in pipeline.config.",
        customary=lambda ours, theirs: abs(ours.iou - theirs.iou) < 0.005,
        notable=lambda ours, theirs: abs(ours.iou - theirs.iou) >= 0.005,
    ),
    Setting.THRESHOLD: _Rule(
        Cause.SCORE_THRESHOLD,
        lambda ours, _: f"It has a score threshold of {ours.score_threshold:.2g} built in",
        lambda _, theirs: (
            f"Export with score_threshold: {theirs.score_threshold:.2g} in "
            "pipeline.config, and filter by score in the application."
        ),
        customary=lambda ours, _: ours.score_threshold <= CONFIDENT,
        notable=lambda ours, theirs: ours.score_threshold > theirs.score_threshold + 0.05,
    ),
    Setting.CAP: _Rule(
        Cause.DETECTION_CAP,
        lambda ours, _: f"It keeps at most {_tightest(ours):g} detections",
        lambda _, theirs: (
            f"Export with --max_detections={theirs.cap or 100} for TFLite, and "
            "raise max_total_detections and max_detections_per_class in pipeline.config."
        ),
        customary=lambda ours, _: _tightest(ours) >= _EXPORTER_CAP,
        notable=lambda ours, theirs: _tightest(ours) < min(_EXPORTER_CAP, _tightest(theirs)),
    ),
}


def follows_own_settings(subject: Subject) -> Answer:
    if isinstance(runner := sound(subject), NotRun):
        return runner
    observed, reference = subject.observed, subject.survey.reference
    if observed.below_threshold:
        message = (
            f"{observed.below_threshold} of its detections score below its own threshold, "
            "so they cannot have come through its NMS."
        )
        fix = (
            "If NMS pads its result, as TFLite's built-in one does, mask the padding by the count."
        )
        unknown = Finding(
            Check.POSTPROCESS, subject.name, Outcome.FAIL, message, Cause.UNEXPLAINED, fix
        )
        return blame_alone(subject, Check.POSTPROCESS, message) or [unknown]
    if not observed.replayed:
        return NotRun("it has no NMS that can be replayed on its heads")
    wrong, total = observed.replayed_wrong, observed.replayed
    if not wrong:
        message = f"All {total} detections are what its NMS settings make of its own heads."
        return [Finding(Check.POSTPROCESS, subject.name, Outcome.PASS, message)]
    # NMS built from many operators may be a variant that NumPy does not model. It is at fault
    # only if the reference, whose export it should be, is modelled.
    modelled = reference is not None and reference.replayed > 0 and not reference.replayed_wrong
    at_fault = (runner.detector.nms_op or modelled) and wrong > _REPLAY_LIMIT * total
    outcome, cause = (Outcome.FAIL, Cause.UNEXPLAINED) if at_fault else (Outcome.WARN, None)
    message = f"{wrong} of {total} detections are not what its NMS settings make of its own heads."
    fix = "Look at what comes after the heads: NMS, the class offset and the order of the corners."
    unknown = Finding(Check.POSTPROCESS, subject.name, outcome, message, cause, fix)
    return blame_alone(subject, Check.POSTPROCESS, message) or [unknown]


def settings_agree(subject: Subject) -> Answer:
    if isinstance(pair := paired(subject), NotRun):
        return pair
    if pair.comparison.settings is None or pair.own.detector.outputs is None:
        return NotRun("it leaves post-processing to the application")
    theirs, ours = pair.comparison.settings
    findings = []
    for setting, cost in pair.comparison.costs.items():
        if setting is not Setting.IOU and cost.gained > cost.lost:
            # The reference is the one with the tighter limit.
            cost = Cost(cost.total + cost.gained - cost.lost, cost.gained, cost.lost)
            findings += _judge(subject, pair.reference_name, _RULES[setting], cost, theirs, ours)
        else:
            findings += _judge(subject, subject.name, _RULES[setting], cost, ours, theirs)
    message = "Its post-processing settings cost none of the reference's confident detections."
    return findings or [Finding(Check.POSTPROCESS, subject.name, Outcome.PASS, message)]


def _judge(
    subject: Subject, name: str, rule: _Rule, cost: Cost, ours: Nms, theirs: Nms
) -> list[Finding]:
    changed, notable = max(cost.lost, cost.gained), rule.notable(ours, theirs)
    if not changed and not notable:
        return []
    effect = f"adds {cost.gained} to" if cost.gained > cost.lost else f"loses {cost.lost} of"
    message = (
        f"{rule.describe(ours, theirs)}: that alone {effect} {cost.total} confident detections"
    )
    fix, outcome = rule.fix(ours, theirs), Outcome.WARN
    if subject.survey.generated or cost.total < LEAST_EVIDENCE:
        message += " on generated scenes" if subject.survey.generated else ""
        if not rule.customary(ours, theirs):
            outcome, fix = Outcome.INCONCLUSIVE, f"{fix} To measure its real cost: {BRING_IMAGES}"
    elif rule.can_fail and changed > SETTING_COST * cost.total:
        outcome = Outcome.FAIL
    return [Finding(Check.POSTPROCESS, name, outcome, f"{message}.", rule.cause, fix)]
