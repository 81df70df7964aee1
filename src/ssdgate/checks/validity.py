"""What holds of a sound export on its own: it loads, and its outputs keep their contract."""

from ssdgate.base.findings import Cause, Check, Figure, Judgement, fails, passes, warns
from ssdgate.base.remedies import SetNms
from ssdgate.checks.blame import blame_alone, has_proven_mistakes
from ssdgate.checks.rules import (
    NotRunError,
    Said,
    a_file,
    if_paired,
    readable,
    rule,
    running,
    sound,
)
from ssdgate.diagnosis.quantization import against_its_twin
from ssdgate.inspection.declarations import READ_THE_COUNT
from ssdgate.inspection.omissions import unknown_layout
from ssdgate.inspection.ranges import dummy_ranges, input_range, metadata_range, odd_range
from ssdgate.release.release import Export
from ssdgate.survey.outputs import Breach
from ssdgate.survey.runner import Runner
from ssdgate.survey.subject import Subject

MEND_THE_OUTPUTS = (
    "Export it again. Scores far from [0, 1] come from a missing score converter, "
    "and NaN from damaged weights or an overflow."
)


@rule(Check.LOAD, a_file)
def it_loads(subject: Subject, _: Export) -> Said:
    if subject.problem and subject.problem.check is Check.LOAD:
        yield subject.problem.judgement
    elif subject.runner:
        yield passes("It runs on {package} {version}.".format_map(subject.runner.worker.facts))


@rule(Check.SHAPES, readable)
def outputs_are_an_ssds(subject: Subject, _: Export) -> Said:
    if subject.problem and subject.problem.check is Check.SHAPES:
        yield subject.problem.judgement
    else:
        detector = running(subject).detector
        kind = "detections" if detector.outputs else "raw heads"
        yield unknown_layout(detector) or passes(
            f"Its outputs have the shapes and types of an SSD's {kind}."
        )


def _unless_heads_say(subject: Subject, cause: Cause, found: list[Judgement]) -> Said:
    if found and has_proven_mistakes(subject, cause):
        raise NotRunError("its heads check reports it")
    return found


@rule(Check.SHAPES, readable, otherwise="it is not calibrated, or nothing tells training's range")
def calibrated_range_is_trainings(subject: Subject, export: Export) -> Said:
    found = input_range(export.detector, export.training)
    yield from _unless_heads_say(subject, Cause.INPUT_RANGE, found)
    if not found and export.detector.input.calibrated and export.training.is_documented:
        yield passes("Its input is quantized for the training range.")


@rule(Check.SHAPES, running, otherwise="it is not calibrated, or more than a convention tells")
def calibrated_range_is_usual(subject: Subject, runner: Runner) -> Said:
    found = odd_range(runner.detector, subject.export.training)
    if found and subject.sound and not if_paired(subject) and against_its_twin(subject):
        raise NotRunError("its twin check decides")
    return _unless_heads_say(subject, Cause.INPUT_RANGE, found)


@rule(Check.SHAPES, running, otherwise="it takes a calibrated input, and metadata")
def metadata_has_the_calibrated_range(subject: Subject, runner: Runner) -> Said:
    found = metadata_range(runner.detector, subject.export.training)
    return _unless_heads_say(subject, Cause.NORMALIZATION, found)


@rule(Check.SHAPES, readable, otherwise="its heads are not quantized")
def head_ranges_were_measured(subject: Subject, export: Export) -> Said:
    yield from _unless_heads_say(
        subject, Cause.DUMMY_RANGES, found := dummy_ranges(export.detector)
    )
    if not found and export.detector.head_ranges:
        yield passes(
            "Its box offsets and class logits can be negative, or have ranges of their own."
        )


def _with_heads(subject: Subject) -> Runner:
    if not (runner := running(subject)).has_heads:
        raise NotRunError("its heads cannot be tapped")
    return runner


def _with_detections(subject: Subject) -> Runner:
    if (runner := running(subject)).detector.outputs is None:
        raise NotRunError("it returns raw heads")
    return runner


def _with_unread_outputs(subject: Subject) -> Runner:
    if not (runner := running(subject)).detector.unread:
        raise NotRunError("the layout of its outputs is known")
    return runner


def _with_a_valid_count(subject: Subject) -> Runner:
    runner = _with_detections(subject)
    if Breach.COUNT in subject.measured.breaches:
        raise NotRunError("blocked: its count is invalid")
    return runner


def _never(breach: Breach, subject: Subject, claim: str) -> Said:
    measured = subject.measured
    breached = measured.breaches.get(breach)
    figure = Figure("images with invalid outputs", breached.pictures if breached else 0, 0)
    if breached is None:
        return [passes(f"{claim} on {measured.pictures} images.", figure=figure)]
    message = (
        f"Its outputs are invalid on {breached.pictures} of {measured.pictures} images. "
        f"On {breached.first}, {breached.words}."
    )
    symptom = fails(message, MEND_THE_OUTPUTS, Cause.UNEXPLAINED, figure=figure)
    first = next(other for other in Breach if other in measured.breaches)
    return blame_alone(subject, symptom, evidence=breach is first) or [symptom]


@rule(Check.SCORES, _with_unread_outputs)
def tensors_are_finite(subject: Subject, _: Runner) -> Said:
    return _never(Breach.TENSORS, subject, "Its outputs are finite")


@rule(Check.SCORES, _with_heads)
def head_scores_lie_in_0_1(subject: Subject, _: Runner) -> Said:
    return _never(Breach.HEAD_SCORES, subject, "Its scores ahead of NMS lie in [0, 1]")


@rule(Check.SCORES, _with_heads)
def head_boxes_are_finite(subject: Subject, _: Runner) -> Said:
    return _never(Breach.HEAD_BOXES, subject, "Its boxes ahead of NMS are finite")


@rule(Check.SCORES, _with_detections, otherwise="it returns no count")
def count_fits_the_slots(subject: Subject, runner: Runner) -> Said:
    if "count" in runner.detector.returned:
        yield from _never(Breach.COUNT, subject, "Its count fits its slots")


@rule(Check.SCORES, _with_a_valid_count)
def scores_lie_in_0_1(subject: Subject, _: Runner) -> Said:
    return _never(Breach.SCORES, subject, "Its scores lie in [0, 1]")


@rule(Check.SCORES, _with_a_valid_count)
def corners_are_ordered(subject: Subject, _: Runner) -> Said:
    return _never(Breach.CORNERS, subject, "Its corners are finite and ordered")


@rule(Check.SCORES, _with_a_valid_count)
def classes_are_whole_and_in_range(subject: Subject, _: Runner) -> Said:
    return _never(Breach.CLASSES, subject, "Its classes are whole and in range")


@rule(Check.SCORES, sound, otherwise="its runtime writes every row")
def rows_past_the_count_are_empty(subject: Subject, runner: Runner) -> Said:
    figure = Figure("images with rows past the count", subject.measured.pictures_with_leftovers, 0)
    if figure.measured and "count" not in runner.detector.returned:
        message = (
            "When nothing reaches its threshold, it returns one row of garbage instead of none."
        )
        yield warns(message, SetNms("score_threshold", 0.0), Cause.UNWRITTEN_SLOTS, figure=figure)
        return
    if not (runner.worker.runtime.leaves_rows_unwritten and runner.detector.outputs):
        return
    if figure.measured:
        judge = warns if subject.export.declared.reads_count else fails
        message = "Rows past its count hold garbage or an earlier image's detections."
        yield judge(message, READ_THE_COUNT, Cause.UNWRITTEN_SLOTS, figure=figure)
    else:
        yield passes("Rows past its count were empty.", figure=figure)
