"""What quantization alone does to a file, shown on its float twin."""

import contextlib
import math
from dataclasses import dataclass, replace

from ssdgate.base.findings import Cause, Figure, Judgement, ModelError, fails, inconclusive
from ssdgate.base.remedies import Declare, Recalibrate
from ssdgate.base.tolerances import IMPROVEMENT, LOSSY_LAYER
from ssdgate.diagnosis import layers, runtime_kernels
from ssdgate.diagnosis.experiments import SCALING, search
from ssdgate.diagnosis.layers import LayerError
from ssdgate.diagnosis.pair import Pair
from ssdgate.evaluation.case import Case, once
from ssdgate.evaluation.dequantized import evaluate_dequantized
from ssdgate.graph.io_spec import IOSpec


@dataclass(frozen=True)
class Loss:
    judgement: Judgement
    layers: list[LayerError]


@once
def pair_with_dequantized(case: Case) -> Pair | None:
    sides = evaluate_dequantized(case)
    pair = Pair(*sides) if sides else None
    compared = pair and (pair.comparison.heads.images or pair.comparison.settings)
    return pair if compared else None


def explain_loss(pair: Pair) -> Loss:
    """For a file that disagrees with its twin, whose weights are its own."""
    errors: list[LayerError] = []
    found: list[Judgement] = []
    with contextlib.suppress(ModelError):
        if found := runtime_kernels.faulty_kernels(pair) or _other_guess(pair):
            return Loss(found[0], [])
    with contextlib.suppress(ModelError):
        errors = layers.layer_errors(pair)
        found = layers.coarse_logits(pair) or layers.explain_layers(pair, errors)
    if errors and errors[0].name == layers.THE_INPUT and errors[0].clipped > LOSSY_LAYER:
        evidence = (
            f"The range of its input's quantizer cuts off {errors[0].clipped:.0%} of the image."
        )
        fix = Recalibrate("wrong-range", pair.reference.spec.scaling.value)
        judge = inconclusive if pair.own.spec.scaling.guessed else fails
        return Loss(judge(evidence, fix, Cause.INPUT_RANGE), errors)
    if found and found[0].cause is not Cause.UNEXPLAINED:
        return Loss(found[0], errors)
    worst = sorted(errors, key=lambda layer: -layer.quantized)[:3]
    listed = ", ".join(f"{layer.name} ({layer.quantized:.0%})" for layer in worst)
    where = found[0].message if found else f"Most is lost in {listed}." if worst else ""
    remedy = layers.less_rounding(pair.own.detector.precision, Recalibrate("atypical-images"))
    return Loss(fails(where, remedy, Cause.QUANTIZATION_LOSS), errors)


def _other_guess(pair: Pair) -> list[Judgement]:
    """Report if they agree under another guess of the normalization that both get."""
    sides, before = (pair.own, pair.reference), pair.compare()
    if not (pair.own.spec.scaling.guessed and before):
        return []

    def error(spec: IOSpec) -> float:
        alike = {side: replace(side.spec, scaling=spec.scaling) for side in sides}
        after = pair.compare(
            {side: side.predict(pair.images.sample, alike[side]) for side in sides}
        )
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
    """Beside a real reference: is it quantized badly, or wrong in float already?"""
    own_pair = pair_with_dequantized(pair.case) if pair.tolerance.precision.quantized else None
    before = pair.compare()
    after = own_pair and pair.compare({pair.own: own_pair.samples[own_pair.reference]})
    if not (own_pair and before and after and before.anchors_correspond) or before.scores_agree:
        return found
    detail = found[0].message if found else ""
    if after.scores_agree and after.error < before.error / 2:
        proof = f"Its float twin agrees with the reference (score error {after.error:.3f})."
        named = found and found[0].cause is Cause.QUANTIZATION_LOSS
        loss = found[0] if named else explain_loss(own_pair).judgement
        figure = Figure("score error", before.error, before.tolerance.scores.fine, after.error)
        return [replace(loss, message=f"{proof} {loss.message}".strip(), figure=figure)]
    if own_pair.comparison.scores_agree and not after.scores_agree:
        proof = (
            f"Its float twin is as far off (score error {after.error:.3f}), so the fault lies in "
            "its weights or layers, not in its calibration."
        )
        if found and found[0].fix and not isinstance(found[0].fix, str):
            return [fails(proof, None, Cause.UNEXPLAINED)]  # recalibrating would not help
        first = found[0] if found else fails("", None, Cause.UNEXPLAINED)
        return [replace(first, message=f"{proof} {detail}".strip())]
    return found
