"""What a check needs before it can run. One root problem is reported once, and blocks the rest."""

from functools import cache

from ssdgate.base.findings import NotRun
from ssdgate.diagnosis.experiment import Experiment
from ssdgate.survey.runner import Runner
from ssdgate.survey.subject import Subject

BRING_IMAGES = "Give --images a folder of 30 or more pictures in which the model finds objects."
RECALIBRATE = "Calibrate on more, and more varied, images."


def running(subject: Subject) -> Runner | NotRun:
    observed = subject.observed
    if observed.problem:
        return NotRun(f"blocked: see its {observed.problem.check} check")
    assert observed.runner
    return observed.runner


def sound(subject: Subject) -> Runner | NotRun:
    if subject.observed.violations and not subject.observed.problem:
        return NotRun("blocked: see its scores check")
    return running(subject)


@cache  # a pair keeps the readings of its re-runs
def paired(subject: Subject) -> Experiment | NotRun:
    runner, reference = sound(subject), subject.survey.reference
    if isinstance(runner, NotRun):
        return runner
    if reference is subject.observed:
        return NotRun("it is the reference")
    if subject.observed.export.family:
        return NotRun("it is another network than the reference")
    if reference is None or not reference.sound:
        return NotRun("blocked: see the checks of the reference")
    if not subject.survey.pictures:
        return NotRun("blocked: no image could be read")
    assert subject.observed.comparison and reference.runner  # noqa: PT018
    return Experiment(
        subject.survey, subject.observed.comparison, runner, reference.runner, reference.export.name
    )
