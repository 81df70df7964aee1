"""What one export does on single drawn images. Each is examined once, for every rule."""

import contextlib
from dataclasses import dataclass

import numpy as np

from ssdgate.base.findings import ArtifactError
from ssdgate.detection.heads import HeadTally
from ssdgate.images.picture import Picture
from ssdgate.survey.drawings import Drawings, Drawn
from ssdgate.survey.reading import Reading
from ssdgate.survey.runner import Runner, tolerance_between

_SAME = 1e-5


@dataclass(frozen=True)
class Examined:
    refusal: ArtifactError | None = None  # it did not run
    violation: str | None = None
    leaves_a_trace: bool = False  # in the result of the next image
    error: float = 0.0  # of its heads, as in the heads check
    largest_gap: float = 0.0  # between one of its scores and the reference's

    @property
    def valid(self) -> bool:
        return not (self.refusal or self.violation)


class Examiner:
    def __init__(
        self, runner: Runner, witness: Picture, drawings: Drawings, *, compares: bool
    ) -> None:
        """`witness` is the fixed image that it runs again after each drawn one."""
        self._runner, self.witness, self._drawings = runner, witness, drawings
        self._reference = drawings.reference if compares else None
        self.tolerance = tolerance_between(runner, self._reference) if self._reference else None
        runner.read(witness)
        self._usual = runner.read(witness)
        self.repeatable = not _differ(runner.read(witness), self._usual, _SAME)
        self.examined: dict[Drawn, Examined] = {}

    def examine(self, drawn: Drawn) -> Examined:
        if drawn not in self.examined:
            try:
                self.examined[drawn] = self._examine(self._drawings.picture(drawn))
            except ArtifactError as error:
                self.examined[drawn] = Examined(refusal=error)
        return self.examined[drawn]

    def same_in_a_batch(self, drawn: Drawn) -> bool | None:
        """None if it takes no batch. Many files declare any batch size, and take only 1."""
        picture = self._drawings.picture(drawn)
        with contextlib.suppress(ArtifactError):
            alone = self._runner.read(picture), self._usual
            if together := self._runner.read_together([picture, self.witness]):
                noise = max(tolerance_between(self._runner).tie, 1e-3)
                return not any(_differ(a, b, noise) for a, b in zip(alone, together, strict=True))
        return None

    def _examine(self, picture: Picture) -> Examined:
        reading = self._runner.read(picture)
        if trace := _differ(self._runner.read(self.witness), self._usual, _SAME):
            self._runner.read(self.witness)  # so that the next picture starts alike
        if reading.violations:
            return Examined(violation=next(iter(reading.violations.values())))
        if self._runner is self._drawings.reference:
            self._drawings.note(picture, reading)
        expected = None
        with contextlib.suppress(ArtifactError):  # the reference's own search reports this
            expected = self._drawings.expected(picture) if self._reference else None
        if not (expected and reading.heads and self.tolerance):
            return Examined(leaves_a_trace=trace)
        tally = HeadTally(self.tolerance.score_step).plus(expected, reading.heads)
        # Borrowed anchors may be rounded, which is no fault of this file's.
        exact_boxes = self.tolerance.boxes.fine <= self.tolerance.scores.fine
        return Examined(
            leaves_a_trace=trace,
            error=max(tally.score_error, tally.box_error if exact_boxes else 0),
            largest_gap=float(np.abs(expected.scores - reading.heads.scores).max()),
        )


def _differ(a: Reading, b: Reading, within: float) -> bool:
    if not (a.listed or a.tapped):
        tensors = zip(a.returned.values(), b.returned.values(), strict=True)
        return not all(np.allclose(x, y, within, within) for x, y in tensors)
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
