"""The verdict on a file that has only its own float twin to answer to."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ssdgate.base.findings import Cause, Figure, Judgement, ModelError, Outcome, passes
from ssdgate.base.remedies import Declare
from ssdgate.base.scaling import UNIT, calibration_gap
from ssdgate.base.tolerances import AMPLE_EVIDENCE, GROSS_DISAGREEMENT
from ssdgate.base.wording import declaring
from ssdgate.diagnosis.diagnose import wrong_ranges
from ssdgate.diagnosis.layers import LayerError
from ssdgate.diagnosis.pair import Pair
from ssdgate.diagnosis.quantization_loss import explain_loss, pair_with_dequantized
from ssdgate.evaluation.case import Case, once


@dataclass(frozen=True)
class QuantizationVerdict:
    pair: Pair
    judgements: Sequence[Judgement]
    layers: Sequence[LayerError] = ()


@once
def judge_quantization(case: Case) -> QuantizationVerdict | None:
    """An error that is neither fine nor broken warns."""
    if (pair := pair_with_dequantized(case)) is None:
        return None
    comparison, (words, figure) = pair.comparison, _errors(pair)
    with contextlib.suppress(ModelError):
        if ranges := wrong_ranges(pair):
            judgements = [replace(r, message=f"{r.message} {words}") for r in ranges]
            return QuantizationVerdict(pair, [_or_declare(case, r) for r in judgements])
    if comparison.agrees:
        return QuantizationVerdict(pair, [passes(words, figure=figure)])
    loss = explain_loss(pair)
    gross = comparison.matches.disagreement > GROSS_DISAGREEMENT and not case.images.generated
    broken = comparison.heads_broken or (gross and comparison.matches.evidence >= AMPLE_EVIDENCE)
    judgement = replace(
        loss.judgement,
        outcome=loss.judgement.outcome if broken else Outcome.WARN,
        message=f"{words} {loss.judgement.message}".strip(),
        figure=loss.judgement.figure or figure,
    )
    return QuantizationVerdict(pair, [judgement], loss.layers)


def _errors(pair: Pair) -> tuple[str, Figure]:
    comparison, limits = pair.comparison, pair.tolerance
    if not comparison.anchors_correspond:
        figure = Figure("disagreement", comparison.matches.disagreement, limits.disagreement.broken)
    elif comparison.scores_agree and not comparison.boxes_agree:
        figure = Figure("box error", comparison.heads.box_error, limits.boxes.fine)
    else:
        figure = Figure("score error", comparison.heads.score_error, limits.scores.fine)
    words = (
        f"Against its own weights in float, fed {pair.reference.spec.summary}, its "
        f"{figure.measure} is {figure.measured:.3f} (tolerance {figure.limit:g})"
    )
    if (matches := comparison.matches).missing:
        words += f", and {matches.missing} of {matches.expected} confident detections are lost"
    return f"{words}.", figure


def _or_declare(case: Case, judgement: Judgement) -> Judgement:
    """A convention can be wrong about one model."""
    calibrated = case.export.detector.input.calibrated
    if judgement.also or case.export.training.is_documented or not calibrated:
        return judgement
    if judgement.cause is not Cause.INPUT_RANGE or calibration_gap(calibrated, UNIT) > 0.02:
        return judgement
    also = f"If training did use {UNIT}, {declaring(Declare(scaling=UNIT))}."
    return replace(judgement, also=also)
