"""Mistakes between the network and NMS: the score converter, the anchors and the box coder."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ssdgate.detection.boxes import BoxCoder
from ssdgate.detection.heads import HeadTally
from ssdgate.detection.types import Heads
from ssdgate.diagnosis.case import Diagnosis, Pair, simplest_repair
from ssdgate.findings import Cause
from ssdgate.survey.taps import Tapped


def wrong_converter(pair: Pair) -> list[Diagnosis]:
    ours, theirs = pair.own.detector.heads, pair.reference.detector.heads
    comparison = pair.comparison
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

    error = _retry(pair, undo_sigmoid).score_error
    if error > min(comparison.tolerance.scores.fine, comparison.heads.score_error / 2):
        return []
    evidence = f"Its scores went through one sigmoid too many: without it the error is {error:.3f}."
    return [Diagnosis(Cause.SCORE_CONVERTER, evidence, fix)]


def wrong_coder(pair: Pair) -> list[Diagnosis]:
    comparison, limits = pair.comparison, pair.comparison.tolerance
    theirs = pair.reference.lends.coder if pair.reference.lends else None
    ours = pair.own.lends.coder if pair.own.lends else None
    if theirs is None or ours is None or comparison.boxes_agree or not comparison.heads.images:
        return []
    repairs = {
        (Cause.ANCHORS,): BoxCoder(theirs.anchors, ours.scales),
        (Cause.BOX_CODER,): BoxCoder(ours.anchors, theirs.scales),
        (Cause.ANCHORS, Cause.BOX_CODER): theirs,
    }
    before = _retry(pair, lambda own: own.heads).box_error
    errors = {
        causes: _retry(pair, _decoded_by(coder)).box_error for causes, coder in repairs.items()
    }
    if min(errors.values()) > min(limits.boxes.fine, before / 2):
        return []
    causes = simplest_repair(errors)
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


def _decoded_by(coder: BoxCoder) -> Callable[[Tapped], Heads]:
    def decode(own: Tapped) -> Heads:
        assert own.encodings is not None
        return replace(own.heads, boxes=coder.decode(own.encodings.reshape(-1, 4)))

    return decode


def _retry(pair: Pair, change: Callable[[Tapped], Heads]) -> HeadTally:
    tally = HeadTally(step=pair.comparison.tolerance.score_step)
    for reference, own in zip(pair.sample(pair.reference), pair.sample(pair.own), strict=True):
        assert reference.heads and own.tapped  # noqa: PT018
        tally.add(reference.heads, change(own.tapped))
    return tally


def _listed(coder: BoxCoder) -> str:
    return ", ".join(f"{scale:.3g}" for scale in coder.scales.reshape(-1, 4)[0])
