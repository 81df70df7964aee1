"""Does a file's post-processing follow its own settings?"""

from dataclasses import replace

from ssdgate.base.findings import Cause, Check, Figure, Outcome, fails, passes, warns
from ssdgate.base.tolerances import MOST_UNEXPLAINED_BY_NMS
from ssdgate.checks.causes import with_own_causes
from ssdgate.checks.rules import NotRunError, Results, rule, valid
from ssdgate.evaluation.case import Case
from ssdgate.subjects.model import ModelSubject


@rule(Check.POSTPROCESS, valid, otherwise="nothing tells its threshold")
def no_score_is_under_its_threshold(case: Case, subject: ModelSubject) -> Results:
    figure = Figure("detections under its threshold", case.measured.below_threshold, 0)
    if not figure.measured:
        claim = passes("No detection scores below its own threshold.", figure=figure)
        return [claim] if subject.detector.nms else []
    symptom = fails(
        f"{figure.measured} of its detections score below its own threshold, so they cannot have "
        "come through its NMS.",
        "If NMS pads its result, as TFLite's built-in one does, mask the padding by the count.",
        Cause.UNEXPLAINED,
        figure=figure,
    )
    return with_own_causes(case, symptom) or [symptom]


@rule(Check.POSTPROCESS, valid)
def detections_are_nms_of_its_candidates(case: Case, subject: ModelSubject) -> Results:
    wrong, total = case.measured.replayed_wrong, case.measured.replayed
    listed = case.measured.listed
    if case.measured.below_threshold:
        raise NotRunError("blocked: it has scores under its own threshold")
    if not total:
        raise NotRunError("it has no NMS that can be replayed on its heads")
    figure = Figure(
        "share of detections that do not replay", wrong / listed, MOST_UNEXPLAINED_BY_NMS
    )
    if not wrong:
        message = (
            f"All {total} replayed detections are what its NMS settings make of its own heads."
        )
        return [passes(message, figure=figure)]
    # NMS built from many operators may be a variant that NumPy does not model. It is at fault
    # only if the reference, whose export it should be, is modelled.
    reference = case.reference
    modelled = reference and reference.measured.replayed and not reference.measured.replayed_wrong
    symptom = warns(
        f"{wrong} of {listed} detections are not what its NMS settings make of its own heads.",
        "Look at what comes after the heads: NMS, the class offset and the order of the corners.",
        figure=figure,
    )
    if (subject.detector.head.nms_op or modelled) and wrong > MOST_UNEXPLAINED_BY_NMS * listed:
        symptom = replace(symptom, outcome=Outcome.FAIL, cause=Cause.UNEXPLAINED)
    return with_own_causes(case, symptom) or [symptom]
