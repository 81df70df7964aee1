"""What must hold of one export on any single image."""

import contextlib
from dataclasses import dataclass

import numpy as np

from ssdgate.base.findings import ArtifactError, Cause
from ssdgate.detection.heads import HeadTally
from ssdgate.formats.artifact import Precision
from ssdgate.images.picture import Picture
from ssdgate.survey.drawings import Drawings
from ssdgate.survey.reading import Reading
from ssdgate.survey.runner import Runner, limits_for

MEND_THE_OUTPUTS = (
    "Export it again. Scores far from [0, 1] come from a missing score converter, "
    "and NaN from damaged weights or an overflow."
)
# The error on one image that fails. docs/checks.md has the measurements.
_SINGLE_IMAGE_LIMITS = {Precision.FLOAT32: 0.01, Precision.FLOAT16: 0.5}
_SAME = 1e-5


@dataclass(frozen=True)
class Gap:
    error: float = 0.0  # as in the heads check
    largest: float = 0.0  # between two scores


def broken(message: str, fix: str) -> ArtifactError:
    return ArtifactError(message, cause=Cause.UNEXPLAINED, fix=fix)


class Examiner:
    """Raises ArtifactError for a picture on which a property does not hold."""

    def __init__(
        self, runner: Runner, witness: Picture, drawings: Drawings, *, compares: bool
    ) -> None:
        self._runner, self._witness, self._drawings = runner, witness, drawings
        self._reference = drawings.reference if compares else None
        runner.read(witness)
        self._usual = runner.read(witness)
        self.tries_batches = runner.contract.input.batch != 1
        self.batches = 0
        if _differ(runner.read(witness), self._usual, _SAME):
            raise broken(
                "The same image gives another result each time.",
                "Export it for inference: with no dropout, random operator or variable update.",
            )

    def examine(self, picture: Picture) -> Gap:
        reading = self._runner.read(picture)
        after = self._runner.read(self._witness)
        if reading.violations:
            raise broken(f"On a drawn image, {reading.violations[0]}.", MEND_THE_OUTPUTS)
        if _differ(after, self._usual, _SAME):
            self._runner.read(self._witness)  # so that the next picture starts alike
            raise broken(
                f"Its result depends on the image before: after a drawn one, {self._witness.name} "
                "gives another.",
                "Export it without state, or with its state as inputs and outputs.",
            )
        if self._runner is self._drawings.reference:
            self._drawings.note(picture, reading)
        return self._beside_the_reference(picture, reading)

    def examine_in_a_batch(self, picture: Picture) -> Gap:
        alone = self._runner.read(picture), self._usual
        together = None
        # Many files declare any batch size and take only 1, which is all that they are used with.
        with contextlib.suppress(ArtifactError):
            together = self._runner.read_together([picture, self._witness])
        if together:
            self.batches += 1
            noise = max(limits_for(self._runner).tie, 1e-3)
            if any(_differ(a, b, noise) for a, b in zip(alone, together, strict=True)):
                raise broken(
                    "In a batch of two, a drawn image gives another result than alone.",
                    "Export it with is_training=False, or with a batch of 1.",
                )
        return Gap()

    def _beside_the_reference(self, picture: Picture, reading: Reading) -> Gap:
        if self._reference is None:
            return Gap()
        try:
            expected = self._drawings.expected(picture)
        except ArtifactError:
            return Gap()  # the reference's own search reports this
        if not (expected and reading.heads):
            return Gap()
        limits = limits_for(self._runner, self._reference)
        tally = HeadTally(step=limits.score_step)
        tally.add(expected, reading.heads)
        # Borrowed anchors may be rounded, which is no fault of this file's.
        exact_boxes = limits.boxes.fine <= limits.scores.fine
        error = max(tally.score_error, tally.box_error if exact_boxes else 0)
        if error > (limit := _SINGLE_IMAGE_LIMITS.get(limits.precision, np.inf)):
            raise broken(
                f"On a drawn image its heads are off by {error:.3f} (limit {limit}).",
                "Export it again from the reference's checkpoint.",
            )
        return Gap(error, float(np.abs(expected.scores - reading.heads.scores).max()))


def _differ(a: Reading, b: Reading, within: float) -> bool:
    if a.heads and b.heads:
        pairs = [(a.heads.scores, b.heads.scores), (a.heads.boxes, b.heads.boxes)]
        if not all(x.shape == y.shape and np.allclose(x, y, within, within) for x, y in pairs):
            return True
    if a.detections is None or b.detections is None:
        return (a.detections is None) != (b.detections is None)
    # A tie can change which box is kept, and so the end of the list.
    shown = max(len(a.detections), len(b.detections)) if within == _SAME else 1
    ours, theirs = (
        np.sort(np.append(r.scores, np.zeros(shown)))[::-1][:shown]
        for r in (a.detections, b.detections)
    )
    return not np.allclose(ours, theirs, 0, within)
