"""Rules on one export: it loads, and its outputs have valid shapes and values."""

from ssdgate.base.findings import Cause, Check, Figure, Judgement, fails, passes, warns
from ssdgate.base.remedies import READ_THE_COUNT, SetNms
from ssdgate.base.wording import plural
from ssdgate.checks.causes import has_proven_mistakes, with_own_causes
from ssdgate.checks.rules import (
    NotRunError,
    Results,
    a_file,
    if_paired,
    readable,
    rule,
    running,
    valid,
)
from ssdgate.checks.static.omissions import unknown_layout
from ssdgate.diagnosis import ranges
from ssdgate.diagnosis.quantization import judge_quantization
from ssdgate.evaluation.case import Case
from ssdgate.heads.detections import Violation
from ssdgate.subjects.subject import Capability

FIX_THE_OUTPUTS = (
    "Export it again. Scores far from [0, 1] come from a missing score converter, "
    "and NaN from damaged weights or an overflow."
)


@rule(Check.LOAD, a_file)
def it_loads(case: Case) -> Results:
    if case.problem and case.problem.check is Check.LOAD:
        yield case.problem.judgement
    elif case.subject.readable:
        yield passes("It runs on {package} {version}.".format_map(case.subject.worker.facts))


@rule(Check.SHAPES, readable)
def outputs_are_a_detectors(case: Case) -> Results:
    if case.problem and case.problem.check is Check.SHAPES:
        yield case.problem.judgement
    else:
        running(case)
        detector = case.subject.detector
        kind = "detections" if detector.outputs else "raw outputs"
        claim = f"Its outputs have the shapes and types of {detector.head.title}'s {kind}."
        yield unknown_layout(detector) or passes(claim)


def _unless_parity_reports(case: Case, cause: Cause, found: list[Judgement]) -> Results:
    if found and has_proven_mistakes(case, cause):
        raise NotRunError("its heads check reports it")
    return found


@rule(Check.SHAPES, readable, otherwise="it is not calibrated, or training's range is unknown")
def calibrated_range_is_trainings(case: Case) -> Results:
    export = case.export
    found = ranges.input_range(export.detector, export.training)
    yield from _unless_parity_reports(case, Cause.INPUT_RANGE, found)
    if not found and export.detector.input.calibrated and export.training.is_documented:
        yield passes("Its input is quantized for the training range.")


@rule(Check.SHAPES, running, otherwise="it is not calibrated, or its range is documented")
def calibrated_range_is_usual(case: Case) -> Results:
    found = ranges.unusual_range(case.subject.detector, case.export.training)
    if found and case.valid and not if_paired(case) and judge_quantization(case):
        raise NotRunError("the comparison with its dequantized weights decides")
    return _unless_parity_reports(case, Cause.INPUT_RANGE, found)


@rule(Check.SHAPES, running, otherwise="it needs a calibrated input, and metadata")
def metadata_has_the_calibrated_range(case: Case) -> Results:
    found = ranges.metadata_range(case.subject.detector, case.export.training)
    return _unless_parity_reports(case, Cause.NORMALIZATION, found)


@rule(Check.SHAPES, readable, otherwise="its raw outputs are not quantized")
def head_ranges_were_measured(case: Case) -> Results:
    found = ranges.dummy_ranges(case.export.detector)
    yield from _unless_parity_reports(case, Cause.DUMMY_RANGES, found)
    if not found and case.export.detector.head_ranges:
        yield passes("Its box offsets and class logits can be negative, or have their own ranges.")


@rule(Check.SHAPES, readable, otherwise="its scores share no quantized tensor")
def scores_have_fine_steps(case: Case) -> Results:
    found = ranges.shared_range(case.export.detector)
    yield from _unless_parity_reports(case, Cause.SHARED_RANGE, found)
    if not found and case.export.detector.score_range().shared:
        yield passes("The quantized tensors that hold its scores have fine enough steps.")


def _with_a_valid_count(case: Case) -> None:
    running(case)
    if Violation.COUNT in case.measured.violations:
        raise NotRunError("blocked: its count is invalid")


def _judge_violation(violation: Violation, case: Case, claim: str) -> Results:
    measured = case.measured
    seen = measured.violations.get(violation)
    figure = Figure("images with invalid outputs", seen.pictures if seen else 0, 0)
    if seen is None:
        return [passes(f"{claim} on {plural(measured.pictures, 'image')}.", figure=figure)]
    message = (
        f"Its outputs are invalid on {seen.pictures} of {plural(measured.pictures, 'image')}. "
        f"On {seen.first}, {seen.words}."
    )
    symptom = fails(message, FIX_THE_OUTPUTS, Cause.UNEXPLAINED, figure=figure)
    first = next(other for other in Violation if other in measured.violations)
    return with_own_causes(case, symptom, evidence=violation is first) or [symptom]


@rule(Check.SCORES, running, Capability.UNKNOWN_OUTPUTS)
def tensors_are_finite(case: Case) -> Results:
    return _judge_violation(Violation.TENSORS, case, "Its outputs are finite")


@rule(Check.SCORES, running, Capability.CANDIDATES)
def head_scores_lie_in_0_1(case: Case) -> Results:
    return _judge_violation(Violation.HEAD_SCORES, case, "Its scores ahead of NMS lie in [0, 1]")


@rule(Check.SCORES, running, Capability.CANDIDATES)
def head_boxes_are_finite(case: Case) -> Results:
    return _judge_violation(Violation.HEAD_BOXES, case, "Its boxes ahead of NMS are finite")


@rule(Check.SCORES, running, Capability.DETECTIONS, otherwise="it returns no count")
def count_fits_the_slots(case: Case) -> Results:
    if "count" in case.subject.detector.head.returned:
        yield from _judge_violation(Violation.COUNT, case, "Its count fits its slots")


@rule(Check.SCORES, _with_a_valid_count, Capability.DETECTIONS)
def scores_lie_in_0_1(case: Case) -> Results:
    return _judge_violation(Violation.SCORES, case, "Its scores lie in [0, 1]")


@rule(Check.SCORES, _with_a_valid_count, Capability.DETECTIONS)
def corners_are_ordered(case: Case) -> Results:
    return _judge_violation(Violation.CORNERS, case, "Its corners are finite and ordered")


@rule(Check.SCORES, _with_a_valid_count, Capability.DETECTIONS)
def classes_are_whole_and_in_range(case: Case) -> Results:
    return _judge_violation(Violation.CLASSES, case, "Its classes are whole and in range")


@rule(Check.SCORES, valid, otherwise="its runtime writes every row")
def rows_past_the_count_are_empty(case: Case) -> Results:
    figure = Figure("images with rows past the count", case.measured.pictures_with_leftovers, 0)
    if figure.measured and "count" not in case.subject.detector.head.returned:
        message = "When nothing reaches its threshold, it returns a row of garbage instead of none."
        yield warns(message, SetNms("score_threshold", 0.0), Cause.UNWRITTEN_SLOTS, figure=figure)
        return
    if not (case.subject.worker.runtime.leaves_rows_unwritten and case.subject.detector.outputs):
        return
    if figure.measured:
        judge = warns if case.export.declared.reads_count else fails
        message = "Rows past its count hold garbage or an earlier image's detections."
        yield judge(message, READ_THE_COUNT, Cause.UNWRITTEN_SLOTS, figure=figure)
    else:
        yield passes("Rows past its count were empty.", figure=figure)
