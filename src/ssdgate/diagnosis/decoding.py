"""Mistakes between the network and NMS: the score converter, the anchors and the box coder."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ssdgate.base.findings import Cause, Outcome
from ssdgate.detection.boxes import BoxCoder, swap_axes
from ssdgate.detection.heads import HeadTally
from ssdgate.detection.types import Array, Heads
from ssdgate.diagnosis.experiment import Diagnosis, Experiment, simplest_repair
from ssdgate.release.contract import is_api_converter_export
from ssdgate.survey.measurements import Observed
from ssdgate.survey.taps import Tapped


def missing_converter(observed: Observed) -> list[Diagnosis]:
    detector = observed.export.artifact.detector
    if (
        not (observed.scores_out_of_range and detector and detector.heads)
        or detector.heads.converter
    ):
        return []
    evidence = "No sigmoid or softmax lies between its network and its NMS."
    fix = "Export it with the score_converter that training used: SIGMOID or SOFTMAX."
    return [Diagnosis(Cause.SCORE_CONVERTER, evidence, fix)]


def shifted_classes(experiment: Experiment) -> list[Diagnosis]:
    """The background was taken for a class, or the first class for the background."""
    shapes, limits = experiment.comparison.head_shapes, experiment.comparison.tolerance
    if (
        not shapes
        or experiment.comparison.other_network
        or (shapes[0] == shapes[1] and experiment.comparison.scores_agree)
    ):
        return []

    def error(theirs: int, ours: int) -> float:
        """With so many leading columns of each side left out."""
        width = min(shapes[0][1] - theirs, shapes[1][1] - ours)
        tally = HeadTally(step=limits.score_step)
        for a, b in zip(
            experiment.sample(experiment.reference), experiment.sample(experiment.own), strict=True
        ):
            if a.heads and b.heads and width:
                tally.add(
                    replace(a.heads, scores=a.heads.scores[:, theirs:][:, :width]),
                    replace(b.heads, scores=b.heads.scores[:, ours:][:, :width]),
                )
        return tally.score_error if tally.images else math.inf

    before, errors = error(0, 0), {"high": error(0, 1), "low": error(1, 0)}
    way = min(errors, key=errors.__getitem__)
    # Raw heads do not say whether they have a background, so theirs is only a guess.
    both_list = experiment.own.detector.outputs and experiment.reference.detector.outputs
    if (
        not both_list
        or errors[way] > min(limits.scores.fine, before / 4)
        or before < limits.scores.broken
    ):
        return []
    evidence = (
        f"Its class ids are one too {way}: score error {before:.2f}; "
        f"{errors[way]:.3f} when shifted."
    )
    fix = "Export it with the background in column 0, and left out of num_classes."
    return [Diagnosis(Cause.CLASS_OFFSET, evidence, fix)]


def wrong_converter(experiment: Experiment) -> list[Diagnosis]:
    ours, theirs = experiment.own.detector.heads, experiment.reference.detector.heads
    comparison = experiment.comparison
    if not (ours and theirs and theirs.converter and comparison.anchors_correspond):
        return []
    if comparison.scores_agree or not ours.converter:
        return []
    fix = f"Export it with score_converter: {theirs.converter.upper()}, and apply that only once."
    if ours.converter != theirs.converter:
        evidence = (
            f"Its scores come from a {ours.converter}, the reference's from a {theirs.converter}."
        )
        return [Diagnosis(Cause.SCORE_CONVERTER, evidence, fix)]

    def undo_sigmoid(own: Tapped) -> Heads:
        scores = np.clip(own.heads.scores, 1e-6, 1 - 1e-6)
        return replace(own.heads, scores=np.log(scores / (1 - scores)))

    error = _retry(experiment, undo_sigmoid).score_error
    if error > min(comparison.tolerance.scores.fine, comparison.heads.score_error / 2):
        return []
    evidence = f"Its scores went through one sigmoid too many: without it the error is {error:.3f}."
    return [Diagnosis(Cause.SCORE_CONVERTER, evidence, fix)]


def wrong_coder(experiment: Experiment) -> list[Diagnosis]:
    comparison, limits = experiment.comparison, experiment.comparison.tolerance
    theirs = experiment.reference.lends.coder if experiment.reference.lends else None
    ours = experiment.own.lends.coder if experiment.own.lends else None
    raw = experiment.own.detector.outputs is None and comparison.heads.has_boxes
    ours = (
        theirs
        if raw
        and experiment.own.detector.heads
        and "encodings" in experiment.own.detector.heads.tensors
        else ours
    )
    if theirs is None or ours is None or comparison.boxes_agree or not comparison.heads.images:
        return []
    if len(ours.anchors) != len(theirs.anchors):
        return []
    repairs = {
        (Cause.ANCHORS,): _decoded_by(BoxCoder(theirs.anchors, ours.scales)),
        (Cause.BOX_CODER,): _decoded_by(BoxCoder(ours.anchors, theirs.scales)),
        (Cause.BOX_ORDER,): _decoded_by(ours, swap_axes),
        (Cause.ANCHORS, Cause.BOX_CODER): _decoded_by(theirs),
    }
    before = _retry(experiment, lambda own: own.heads).box_error
    errors = {causes: _retry(experiment, repair).box_error for causes, repair in repairs.items()}
    # Other weights leave an error that no decoding removes.
    fine = limits.boxes.fine if comparison.scores_agree or experiment.corrected else before / 4
    if min(errors.values()) > min(max(fine, limits.boxes.fine), before / 2):
        return []
    causes = simplest_repair(errors)
    if causes == (Cause.BOX_ORDER,):
        evidence = (
            f"Its box offsets have x and y swapped: box error {before:.3f}; "
            f"{errors[causes]:.3f} when swapped back."
        )
        if raw and not is_api_converter_export(experiment.own.detector):
            fix = 'If the application reads them so, declare it: box_order = "xyxy" or "yxyx".'
            return [Diagnosis(None, evidence, fix, Outcome.INCONCLUSIVE)]
        fix = "Reorder the offsets: TensorFlow has y, x, h, w, and DetectionOutput x, y, w, h."
        return [Diagnosis(Cause.BOX_ORDER, evidence, fix)]
    proof = f"box error {before:.3f}; {errors[causes]:.3f} with the reference's."
    own_scales, scales = (_listed(coder) for coder in (ours, theirs))
    diagnoses = {
        Cause.ANCHORS: (
            f"It has other anchors: {proof}",
            "Export it with the anchor_generator of the pipeline.config that training used.",
        ),
        Cause.BOX_CODER: (
            f"Its box scales are {own_scales}, not {scales}: {proof}",
            f"Export it with y_scale, x_scale, height_scale and width_scale of {scales}.",
        ),
    }
    return [Diagnosis(cause, *diagnoses[cause]) for cause in causes]


def _decoded_by(
    coder: BoxCoder, reorder: Callable[[Array], Array] = np.asarray
) -> Callable[[Tapped], Heads]:
    def decode(own: Tapped) -> Heads:
        assert own.encodings is not None
        return replace(own.heads, boxes=coder.decode(reorder(own.encodings.reshape(-1, 4))))

    return decode


def _retry(experiment: Experiment, change: Callable[[Tapped], Heads]) -> HeadTally:
    tally = HeadTally(step=experiment.comparison.tolerance.score_step)
    for reference, own in zip(
        experiment.sample(experiment.reference), experiment.sample(experiment.own), strict=True
    ):
        assert reference.heads and own.tapped  # noqa: PT018
        tally.add(reference.heads, change(own.tapped))
    return tally


def _listed(coder: BoxCoder) -> str:
    return ", ".join(f"{scale:.3g}" for scale in coder.scales.reshape(-1, 4)[0])
