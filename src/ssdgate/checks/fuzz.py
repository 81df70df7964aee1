"""Properties that hold on every single scene, searched by Hypothesis."""

import contextlib

from hypothesis import HealthCheck, Verbosity, given, settings
from hypothesis.errors import Flaky
from hypothesis.strategies import SearchStrategy

from ssdgate.checks.preconditions import paired, sound
from ssdgate.checks.validity import MEND_THE_OUTPUTS
from ssdgate.detection.heads import HeadTally
from ssdgate.diagnosis.case import Pair
from ssdgate.findings import Answer, ArtifactError, Check, Finding, NotRun, Outcome
from ssdgate.formats.artifact import Precision
from ssdgate.images.picture import Picture
from ssdgate.images.scenes import Scene
from ssdgate.survey.runner import Runner
from ssdgate.survey.survey import Subject
from ssdgate.survey.tolerance import tolerance_for

_SINGLE_IMAGE_LIMIT = 0.01


class _CounterexampleError(Exception):
    pass


def holds_on_any_scene(subject: Subject, scenes: SearchStrategy[Scene]) -> Answer:
    if not (examples := subject.survey.release.request.fuzz):
        return NotRun("fuzzing is off")
    if isinstance(runner := sound(subject), NotRun):
        return runner
    pair = paired(subject)
    # Healthy exports of lower precision can be far off on one flat frame.
    exact = isinstance(pair, Pair) and pair.comparison.tolerance == tolerance_for(Precision.FLOAT32)
    reference = (
        pair.reference if isinstance(pair, Pair) and exact and pair.comparison.heads_agree else None
    )
    failures: list[Finding] = []

    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )
    @given(scenes)
    def search(scene: Scene) -> None:
        try:
            _examine(runner, reference, scene.picture("a drawn scene"))
        except ArtifactError as error:
            message = f"{error} The smallest such scene is {scene}."
            failures.append(
                Finding(Check.FUZZ, subject.name, Outcome.FAIL, message, error.cause, error.fix)
            )
            raise _CounterexampleError from error

    with contextlib.suppress(_CounterexampleError, Flaky):
        search()
    held = "It keeps its contract" + (" and agrees with the reference" if reference else "")
    message = f"{held} on {examples} drawn scenes."
    return failures[-1:] or [Finding(Check.FUZZ, subject.name, Outcome.PASS, message)]


def _examine(runner: Runner, reference: Runner | None, picture: Picture) -> None:
    reading = runner.read(picture)
    if reading.violations:
        raise ArtifactError(f"On a drawn scene, {reading.violations[0]}.", fix=MEND_THE_OUTPUTS)
    try:
        expected = reference.read(picture) if reference else None
    except ArtifactError:
        return  # the reference's own search reports this
    if expected and expected.heads and reading.heads and not expected.violations:
        tally = HeadTally()
        tally.add(expected.heads, reading.heads)
        if (error := max(tally.score_error, tally.box_error)) > _SINGLE_IMAGE_LIMIT:
            raise ArtifactError(
                f"On a drawn scene its heads are off by {error:.3f} (limit {_SINGLE_IMAGE_LIMIT}).",
                fix="Export it again from the reference's checkpoint.",
            )
