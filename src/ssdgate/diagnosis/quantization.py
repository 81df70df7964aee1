"""The verdict on a file that has only its own float twin to answer to."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ssdgate.base.findings import ArtifactError, Cause, Figure, Judgement, Outcome, passes
from ssdgate.base.remedies import Declare
from ssdgate.base.scaling import UNIT, calibration_gap
from ssdgate.base.wording import declaring
from ssdgate.diagnosis.diagnose import wrong_ranges
from ssdgate.diagnosis.experiment import Experiment
from ssdgate.diagnosis.layers import LayerError
from ssdgate.diagnosis.twin import beside_its_twin, explain_loss
from ssdgate.survey.subject import Subject, once
from ssdgate.survey.tolerance import AMPLE_EVIDENCE, GROSS_DISAGREEMENT


@dataclass(frozen=True)
class TwinVerdict:
    experiment: Experiment
    said: Sequence[Judgement]
    layers: Sequence[LayerError] = ()


@once
def against_its_twin(subject: Subject) -> TwinVerdict | None:
    """An error that is neither fine nor broken warns."""
    if (experiment := beside_its_twin(subject)) is None:
        return None
    comparison, (words, figure) = experiment.comparison, _errors(experiment)
    with contextlib.suppress(ArtifactError):
        if ranges := wrong_ranges(experiment):
            said = [replace(r, message=f"{r.message} {words}") for r in ranges]
            return TwinVerdict(experiment, [_or_declare(subject, r) for r in said])
    if comparison.agrees:
        return TwinVerdict(experiment, [passes(words, figure=figure)])
    loss = explain_loss(experiment)
    gross = comparison.matches.disagreement > GROSS_DISAGREEMENT and not subject.survey.generated
    broken = comparison.heads_broken or (gross and comparison.matches.evidence >= AMPLE_EVIDENCE)
    judgement = replace(
        loss.judgement,
        outcome=loss.judgement.outcome if broken else Outcome.WARN,
        message=f"{words} {loss.judgement.message}".strip(),
        figure=loss.judgement.figure or figure,
    )
    return TwinVerdict(experiment, [judgement], loss.layers)


def _errors(experiment: Experiment) -> tuple[str, Figure]:
    comparison, limits = experiment.comparison, experiment.tolerance
    if not comparison.anchors_correspond:
        figure = Figure("disagreement", comparison.matches.disagreement, limits.disagreement.broken)
    elif comparison.scores_agree and not comparison.boxes_agree:
        figure = Figure("box error", comparison.heads.box_error, limits.boxes.fine)
    else:
        figure = Figure("score error", comparison.heads.score_error, limits.scores.fine)
    words = (
        f"Against its own weights in float, fed {experiment.reference.contract.summary}, its "
        f"{figure.measure} is {figure.measured:.3f} (tolerance {figure.limit:g})"
    )
    if (matches := comparison.matches).missing:
        words += f", and {matches.missing} of {matches.expected} confident detections are lost"
    return f"{words}.", figure


def _or_declare(subject: Subject, judgement: Judgement) -> Judgement:
    """A convention can be wrong about one model."""
    calibrated = subject.export.detector.input.calibrated
    if judgement.also or subject.export.training.is_documented or not calibrated:
        return judgement
    if judgement.cause is not Cause.INPUT_RANGE or calibration_gap(calibrated, UNIT) > 0.02:
        return judgement
    also = f"If training did use {UNIT}, {declaring(Declare(scaling=UNIT))}."
    return replace(judgement, also=also)
