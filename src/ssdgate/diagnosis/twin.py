"""What quantization alone does to a file, shown on its float twin."""

import contextlib
from dataclasses import dataclass, replace

from ssdgate.base.findings import ArtifactError, Cause, Figure, Judgement, doubts, fails
from ssdgate.base.remedies import Declare, Recalibrate
from ssdgate.diagnosis import kernels, layers
from ssdgate.diagnosis.experiment import Experiment
from ssdgate.diagnosis.feeding import other_feeds
from ssdgate.diagnosis.layers import LayerError
from ssdgate.survey.subject import Subject, once
from ssdgate.survey.twins import survey_twin


@dataclass(frozen=True)
class Loss:
    judgement: Judgement
    layers: list[LayerError]


@once
def beside_its_twin(subject: Subject) -> Experiment | None:
    pair = survey_twin(subject)
    experiment = Experiment(*pair) if pair else None
    compared = experiment and (experiment.comparison.heads.images or experiment.comparison.settings)
    return experiment if compared else None


def explain_loss(experiment: Experiment) -> Loss:
    """For a file that disagrees with its twin, whose weights are its own."""
    errors: list[LayerError] = []
    found: list[Judgement] = []
    with contextlib.suppress(ArtifactError):
        if found := kernels.faulty_kernels(experiment) or _other_guess(experiment):
            return Loss(found[0], [])
    with contextlib.suppress(ArtifactError):
        errors = layers.layer_errors(experiment)
        found = layers.coarse_logits(experiment) or layers.explain_layers(experiment, errors)
    if errors and errors[0].name == layers.THE_INPUT and errors[0].clipped > layers.LOSSY:
        evidence = (
            f"The range of its input's quantizer cuts off {errors[0].clipped:.0%} of the image."
        )
        fix = Recalibrate("wrong-range", experiment.reference.contract.scaling.value)
        judge = doubts if experiment.own.contract.scaling.guessed else fails
        return Loss(judge(evidence, fix, Cause.INPUT_RANGE), errors)
    if found and found[0].cause is not Cause.UNEXPLAINED:
        return Loss(found[0], errors)
    worst = sorted(errors, key=lambda layer: -layer.quantized)[:3]
    listed = ", ".join(f"{layer.name} ({layer.quantized:.0%})" for layer in worst)
    where = found[0].message if found else f"Most is lost in {listed}." if worst else ""
    remedy = layers.less_rounding(experiment.own.detector.precision, Recalibrate("atypical-images"))
    return Loss(fails(where, remedy, Cause.QUANTIZATION_LOSS), errors)


def _other_guess(experiment: Experiment) -> list[Judgement]:
    """Both may have been fed what neither was made for."""
    own, twin, before = experiment.own, experiment.reference, experiment.compare()
    if not (own.contract.scaling.guessed and before):
        return []
    for feed in (c for c in other_feeds(own.contract) if c.channels == own.contract.channels):
        alike = replace(twin.contract, scaling=feed.scaling)
        after = experiment.compare(
            {own: experiment.rerun(own, feed), twin: experiment.rerun(twin, alike)}
        )
        if after and after.heads_agree and after.error < before.error / 2:
            evidence = (
                f"That it is fed {own.contract.summary} is a guess. Fed {feed.summary}, the error "
                f"is {after.error:.2f}."
            )
            return [doubts(evidence, Declare(scaling=feed.scaling.value))]
    return []


def part_of_quantization(experiment: Experiment, found: list[Judgement]) -> list[Judgement]:
    """Beside a real reference: is it quantized badly, or wrong in float already?"""
    twin = beside_its_twin(experiment.subject) if experiment.tolerance.precision.quantized else None
    before = experiment.compare()
    after = twin and experiment.compare({experiment.own: twin.sample(twin.reference)})
    if not (twin and before and after and before.anchors_correspond) or before.scores_agree:
        return found
    said = found[0].message if found else ""
    if after.scores_agree and after.error < before.error / 2:
        proof = f"Its float twin agrees with the reference (score error {after.error:.3f})."
        named = found and found[0].cause is Cause.QUANTIZATION_LOSS
        loss = found[0] if named else explain_loss(twin).judgement
        figure = Figure("score error", before.error, before.tolerance.scores.fine, after.error)
        return [replace(loss, message=f"{proof} {loss.message}".strip(), figure=figure)]
    if twin.comparison.scores_agree and not after.scores_agree:
        proof = (
            f"Its float twin is as far off (score error {after.error:.3f}), so the fault lies in "
            "its weights or layers, not in its calibration."
        )
        if found and found[0].fix and not isinstance(found[0].fix, str):
            return [fails(proof, None, Cause.UNEXPLAINED)]  # recalibrating would not help
        first = found[0] if found else fails("", None, Cause.UNEXPLAINED)
        return [replace(first, message=f"{proof} {said}".strip())]
    return found
