"""What holds of a sound export on its own: it loads, and its outputs keep their contract."""

from ssdgate.base.findings import Answer, Cause, Check, Finding, NotRun, Outcome
from ssdgate.checks.blame import blame_alone
from ssdgate.checks.preconditions import running
from ssdgate.diagnosis.experiment import as_findings
from ssdgate.diagnosis.quantization import odd_range
from ssdgate.inspection.declarations import READ_THE_COUNT
from ssdgate.survey.properties import MEND_THE_OUTPUTS
from ssdgate.survey.subject import Subject


def loads(subject: Subject) -> Answer:
    problem, runner = subject.observed.problem, subject.observed.runner
    if problem and problem.check is Check.LOAD:
        return [problem.finding(subject.name)]
    assert runner
    facts = runner.worker.facts
    message = f"It runs on {facts['package']} {facts['version']}."
    return [Finding(Check.LOAD, subject.name, Outcome.PASS, message)]


def shapes_are_valid(subject: Subject) -> Answer:
    problem = subject.observed.problem
    if problem and problem.check is Check.SHAPES:
        return [problem.finding(subject.name)]
    if isinstance(runner := running(subject), NotRun):
        return runner
    kind = "detections" if runner.detector.outputs else "raw heads"
    message = f"Its outputs have the shapes and types of an SSD's {kind}."
    return [
        Finding(Check.SHAPES, subject.name, Outcome.PASS, message),
        *as_findings(
            odd_range(runner.detector, subject.observed.export.training), Check.SHAPES, subject.name
        ),
    ]


def scores_are_valid(subject: Subject) -> Answer:
    if isinstance(runner := running(subject), NotRun):
        return runner
    observed = subject.observed
    if observed.violations:
        picture, violations = next(iter(observed.violations.items()))
        message = (
            f"Its outputs are invalid on {observed.violating_pictures} of {observed.pictures} "
            f"images. On {picture}, {'; '.join(violations)}."
        )
        unknown = Finding(
            Check.SCORES, subject.name, Outcome.FAIL, message, Cause.UNEXPLAINED, MEND_THE_OUTPUTS
        )
        return blame_alone(subject, Check.SCORES, message) or [unknown]
    if observed.pictures_with_leftovers and runner.detector.runtime == "tflite":
        message = "Rows past its count hold garbage or an earlier image's detections."
        outcome = Outcome.WARN if observed.export.declared.reads_count else Outcome.FAIL
        return [
            Finding(
                Check.SCORES, subject.name, outcome, message, Cause.UNWRITTEN_SLOTS, READ_THE_COUNT
            )
        ]
    message = f"Scores, boxes, classes and counts are valid on {observed.pictures} images."
    return [Finding(Check.SCORES, subject.name, Outcome.PASS, message)]
