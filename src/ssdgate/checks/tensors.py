"""Parity of outputs whose layout is not known."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ssdgate.base.findings import (
    ArtifactError,
    Cause,
    Check,
    Figure,
    Judgement,
    doubts,
    fails,
    passes,
)
from ssdgate.base.remedies import Declare
from ssdgate.base.scaling import COMMON_SCALINGS
from ssdgate.base.wording import BRING_IMAGES
from ssdgate.checks.blame import constants_of
from ssdgate.checks.rules import NotRunError, Said, paired, rule
from ssdgate.detection.tensors import Tensors, gaps, tile
from ssdgate.diagnosis import weights
from ssdgate.diagnosis.experiment import Experiment
from ssdgate.diagnosis.feeding import misfed, other_feeds
from ssdgate.inspection.ranges import input_range
from ssdgate.release.contract import Contract
from ssdgate.survey.runner import Runner
from ssdgate.survey.subject import Subject
from ssdgate.survey.tolerance import ON_TENSORS


def _as_tensors(subject: Subject) -> Experiment:
    if not (experiment := paired(subject)).as_tensors:
        raise NotRunError("the layouts of both files are known")
    return experiment


@rule(Check.HEADS, _as_tensors)
def tensors_match(subject: Subject, experiment: Experiment) -> Said:
    try:
        return _judge(experiment)
    except ArtifactError as error:
        return [error.judgement]


def _judge(experiment: Experiment) -> list[Judgement]:
    own, limits = experiment.own, ON_TENSORS[experiment.tolerance.precision]
    theirs = _run(experiment, experiment.reference)
    if (worst := _worst(experiment, theirs, _run(experiment, own))) is None:
        message = "Its outputs cannot be paired with the reference's by their sizes."
        return [doubts(message, "Export both with the same outputs, at one input size.")]
    name, error = worst
    if math.isinf(error):
        return [doubts("The reference's outputs do not change from image to image.", BRING_IMAGES)]
    figure = Figure("tensor error", error, limits.fine)
    words = (
        f"As tensors, the outputs are off by at most {error:.4f} of what one image differs from "
        f"another, in {name} (tolerance {limits.fine:g} for {experiment.tolerance.precision})."
    )
    if error <= limits.fine:
        return [passes(words, figure=figure)]
    training = experiment.subject.export.training
    if ranges := input_range(own.detector, training, disagrees=True):
        return [replace(ranges[0], message=f"{ranges[0].message} {words}")]
    if found := weights.other_weights(
        experiment, weights.compare_weights(experiment), differs=True
    ):
        return [replace(found[0], message=f"{found[0].message} {words}", figure=figure)]
    if wrong := constants_of(experiment.subject).wrong:
        return [replace(wrong[0], message=words, figure=figure)]
    if guessed := _under_another_guess(experiment, limits.fine):
        return [guessed]
    for feed in other_feeds(own.contract):
        after = _worst(experiment, theirs, _run(experiment, own, feed))
        if after and after[1] <= min(limits.fine, error / 2):
            proof = f"{words} Fed {feed.summary}, they are off by {after[1]:.4f}."
            mistake = misfed(own.contract, feed, proof)
            return [replace(mistake, figure=figure._replace(after=after[1]))]
    if error <= limits.broken:
        return [
            doubts(f"{words} That is neither fine nor clearly broken.", BRING_IMAGES, figure=figure)
        ]
    fix = "Export it again from the reference's checkpoint."
    return [fails(words, fix, Cause.UNEXPLAINED, figure=figure)]


def _under_another_guess(experiment: Experiment, limit: float) -> Judgement | None:
    """Return a doubt if the files agree under another guess of how both are fed.

    That is no pass: a wrong feed can make rounding look large, but it can also hide a fault.
    """
    sides = experiment.reference, experiment.own
    if not all(side.contract.scaling.guessed for side in sides):
        return None
    for scaling in (s for s in COMMON_SCALINGS if s != experiment.own.contract.scaling.value):
        feeds = (
            replace(s.contract, scaling=replace(s.contract.scaling, value=scaling)) for s in sides
        )
        worst = _worst(experiment, *map(partial(_run, experiment), sides, feeds))
        if worst and worst[1] <= limit:
            message = (
                f"Nothing says how it is fed. As tensors, the outputs are off by at most "
                f"{worst[1]:.4f} when both files are fed {scaling} (tolerance {limit:g})."
            )
            figure = Figure("tensor error", worst[1], limit)
            return doubts(message, Declare(scaling=scaling), figure=figure)
    return None


def _run(experiment: Experiment, runner: Runner, contract: Contract | None = None) -> Tensors:
    # The scenes make outputs move even where there is only one photo.
    pictures = [*experiment.survey.sample, *experiment.survey.probe_pictures[1:3]]
    runs = [runner.raw_tensors(picture, contract) for picture in pictures]
    alike = (role for role in runs[0] if len({run[role].shape for run in runs}) == 1)
    return {role: np.stack([run[role] for run in runs]) for role in alike}


def _worst(experiment: Experiment, theirs: Tensors, ours: Tensors) -> tuple[str, float] | None:
    """Whichever side has fewer tensors holds the wholes."""
    sides = [(theirs, experiment.reference), (ours, experiment.own)]
    (wholes, joined), (pieces, runner) = sorted(sides, key=lambda side: len(side[0]))
    tiling = tile(wholes, pieces)
    errors = gaps(tiling, wholes, pieces) if tiling else {}
    # Known heads leave out such extras as keypoints.
    if not errors or (joined.detector.unread and len(errors) < len(pieces)):
        return None
    role = max(errors, key=errors.__getitem__)
    tensor = runner.detector.unread.get(role)
    return tensor.label if tensor else role, errors[role]
