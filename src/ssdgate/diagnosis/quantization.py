"""Measures what quantization costs, by comparing a file with its dequantized weights."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ssdgate.base.findings import (
    Cause,
    Figure,
    Judgement,
    ModelError,
    Outcome,
    fails,
    inconclusive,
    passes,
)
from ssdgate.base.remedies import AvoidFastKernels, Declare, QuantizePerChannel, Recalibrate
from ssdgate.base.scaling import UNIT, calibration_gap
from ssdgate.base.tolerances import AMPLE_EVIDENCE, GROSS_DISAGREEMENT, IMPROVEMENT, LOSSY_LAYER
from ssdgate.base.wording import declaring, plural
from ssdgate.diagnosis import layers
from ssdgate.diagnosis.experiments import SCALING, search
from ssdgate.diagnosis.layers import LayerError
from ssdgate.diagnosis.pair import Pair
from ssdgate.diagnosis.ranges import wrong_ranges
from ssdgate.evaluation.case import Case, once
from ssdgate.evaluation.dequantized import evaluate_dequantized
from ssdgate.graph.io_spec import IOSpec


@dataclass(frozen=True)
class QuantizationVerdict:
    pair: Pair
    judgements: Sequence[Judgement]
    layers: Sequence[LayerError] = ()


@once
def judge_quantization(case: Case) -> QuantizationVerdict | None:
    """Judge a file against its dequantized weights. An error between the limits warns."""
    if (pair := pair_with_dequantized(case)) is None:
        return None
    comparison, (words, figure) = pair.comparison, _errors(pair)
    with contextlib.suppress(ModelError):
        if ranges := wrong_ranges(pair):
            judgements = [replace(r, message=f"{r.message} {words}") for r in ranges]
            return QuantizationVerdict(pair, [_or_declare(case, r) for r in judgements])
    if comparison.agrees:
        return QuantizationVerdict(pair, [passes(words, figure=figure)])
    loss, errors = explain_loss(pair)
    gross = comparison.matches.disagreement > GROSS_DISAGREEMENT and not case.images.generated
    broken = comparison.heads_broken or (gross and comparison.matches.evidence >= AMPLE_EVIDENCE)
    outcome, message = loss.outcome if broken else Outcome.WARN, f"{words} {loss.message}".strip()
    judgement = replace(loss, outcome=outcome, message=message, figure=loss.figure or figure)
    return QuantizationVerdict(pair, [judgement], errors)


def _errors(pair: Pair) -> tuple[str, Figure]:
    comparison, limits = pair.comparison, pair.tolerance
    if not comparison.anchors_correspond:
        figure = Figure("disagreement", comparison.matches.disagreement, limits.disagreement.broken)
    elif comparison.scores_agree and not comparison.boxes_agree:
        figure = Figure("box error", comparison.heads.box_error, limits.boxes.fine)
    else:
        figure = Figure("score error", comparison.heads.score_error, limits.scores.fine)
    words = (
        f"Against its dequantized weights, with {pair.reference.spec.summary}, its "
        f"{figure.measure} is {figure.measured:.3f} (tolerance {figure.limit:g})"
    )
    if (matches := comparison.matches).missing:
        expected = plural(matches.expected, "confident detection")
        words += f", and it loses {matches.missing} of {expected}"
    return f"{words}.", figure


def _or_declare(case: Case, judgement: Judgement) -> Judgement:
    """Add advice to declare 0..1, since the usual range may not be this model's."""
    calibrated = case.export.detector.input.calibrated
    if judgement.also or case.export.training.is_documented or not calibrated:
        return judgement
    if judgement.cause is not Cause.INPUT_RANGE or calibration_gap(calibrated, UNIT) > 0.02:
        return judgement
    also = f"If training did use {UNIT}, {declaring(Declare(scaling=UNIT))}."
    return replace(judgement, also=also)


@once
def pair_with_dequantized(case: Case) -> Pair | None:
    sides = evaluate_dequantized(case)
    pair = Pair(*sides) if sides else None
    compared = pair and (pair.comparison.heads.images or pair.comparison.settings)
    return pair if compared else None


def explain_loss(pair: Pair) -> tuple[Judgement, list[LayerError]]:
    """Return why a file disagrees with its dequantized weights."""
    errors: list[LayerError] = []
    found: list[Judgement] = []
    with contextlib.suppress(ModelError):
        if found := faulty_kernels(pair) or _other_guess(pair):
            return found[0], []
    with contextlib.suppress(ModelError):
        errors = layers.layer_errors(pair)
        found = layers.coarse_logits(pair) or layers.explain_layers(pair, errors)
    if errors and errors[0].name == layers.THE_INPUT and errors[0].clipped > LOSSY_LAYER:
        evidence = f"Its input's quantization range clips {errors[0].clipped:.0%} of the image."
        fix = Recalibrate("wrong-range", pair.reference.spec.scaling.value)
        judge = inconclusive if pair.own.spec.scaling.guessed else fails
        return judge(evidence, fix, Cause.INPUT_RANGE), errors
    if found and found[0].cause is not Cause.UNEXPLAINED:
        return found[0], errors
    worst = sorted(errors, key=lambda layer: -layer.quantized)[:3]
    listed = ", ".join(f"{layer.name} ({layer.quantized:.0%})" for layer in worst)
    where = found[0].message if found else f"Most is lost in {listed}." if worst else ""
    remedy = layers.less_rounding(pair.own.detector.precision, Recalibrate("atypical-images"))
    return fails(where, remedy, Cause.QUANTIZATION_LOSS), errors


def _other_guess(pair: Pair) -> list[Judgement]:
    """Report if they agree under another guess of the normalization that both get."""
    sides, before = (pair.own, pair.reference), pair.compare()
    if not (pair.own.spec.scaling.guessed and before):
        return []

    def error(spec: IOSpec) -> float:
        alike = {side: replace(side.spec, scaling=spec.scaling) for side in sides}
        after = pair.compare({s: s.predict(pair.images.sample, spec) for s, spec in alike.items()})
        halved = after and after.heads_agree and after.error < IMPROVEMENT * before.error
        return after.error if after and halved else math.inf

    if not (trial := search(pair.own.spec, [SCALING], error, enough=before.error)):
        return []
    evidence = (
        f"That it takes {pair.own.spec.summary} is a guess. With {trial.setup.summary}, the error "
        f"is {trial.error:.2f}."
    )
    return [inconclusive(evidence, Declare(scaling=trial.setup.scaling.value))]


def attribute_to_quantization(pair: Pair, found: list[Judgement]) -> list[Judgement]:
    """Return `found`, saying whether the fault is in quantization or already in the weights."""
    own_pair = pair_with_dequantized(pair.case) if pair.tolerance.precision.quantized else None
    before = pair.compare()
    after = own_pair and pair.compare({pair.own: own_pair.samples[own_pair.reference]})
    if not (own_pair and before and after and before.anchors_correspond) or before.scores_agree:
        return found
    detail = found[0].message if found else ""
    if after.scores_agree and after.error < IMPROVEMENT * before.error:
        proof = f"Dequantized, it agrees with the reference (score error {after.error:.3f})."
        named = found and found[0].cause is Cause.QUANTIZATION_LOSS
        loss = found[0] if named else explain_loss(own_pair)[0]
        figure = Figure("score error", before.error, before.tolerance.scores.fine, after.error)
        return [replace(loss, message=f"{proof} {loss.message}".strip(), figure=figure)]
    if own_pair.comparison.scores_agree and not after.scores_agree:
        proof = (
            f"Dequantized, it is as far off (score error {after.error:.3f}), so the fault lies in "
            "its weights or layers, not in its calibration."
        )
        if found and not isinstance(found[0].fix, str | QuantizePerChannel | None):
            return [fails(proof, None, Cause.UNEXPLAINED)]  # recalibrating would not help
        first = found[0] if found else fails("", None, Cause.UNEXPLAINED)
        return [replace(first, message=f"{proof} {detail}".strip())]
    return found


def faulty_kernels(pair: Pair) -> list[Judgement]:
    before = pair.compare()
    for suspect in (pair.own, pair.reference):
        if before is None or not (fast_kernels := suspect.worker.runtime.fast_kernels):
            continue
        spec = pair.corrected.get(suspect)
        plain = suspect.with_plain_kernels().predict(pair.images.sample, spec)
        after = pair.compare({suspect: plain})
        halved = after and after.error < IMPROVEMENT * before.error
        if after and halved and not (before.agrees or after.heads_broken):
            evidence = (
                f"The file is correct, but this runtime computes it wrongly: {before.measure} "
                f"{before.error:.2f}; {after.error:.2f} with the {fast_kernels} off."
            )
            figure = Figure(before.measure, before.error, before.tolerance.scores.fine, after.error)
            found = fails(evidence, AvoidFastKernels(), Cause.RUNTIME_KERNELS, figure=figure)
            return [replace(found, about=suspect.name)]
    return []
