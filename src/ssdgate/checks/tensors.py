"""Parity of the outputs that ssdgate does not decode: unknown layouts, and landmarks."""

import math
from dataclasses import replace

import numpy as np

from ssdgate.base.findings import (
    Cause,
    Check,
    Figure,
    Judgement,
    ModelError,
    fails,
    inconclusive,
    passes,
)
from ssdgate.base.remedies import Declare
from ssdgate.base.scaling import COMMON_SCALINGS
from ssdgate.base.tolerances import IMPROVEMENT, ON_TENSORS
from ssdgate.base.wording import BRING_IMAGES
from ssdgate.checks.causes import compare_constants
from ssdgate.checks.rules import NotRunError, Results, paired, rule
from ssdgate.detection.tensors import Tensors, gaps, tile
from ssdgate.detection.types import Array
from ssdgate.diagnosis import weights
from ssdgate.diagnosis.experiments import CHANNELS, SCALING, search
from ssdgate.diagnosis.pair import Pair
from ssdgate.diagnosis.preprocessing import wrong_preprocessing
from ssdgate.diagnosis.ranges import input_range
from ssdgate.evaluation.case import Case
from ssdgate.graph.io_spec import IOSpec
from ssdgate.subjects.model import ModelSubject

_LISTED = 2**16  # the most values of a list of detections that are compared


def _as_tensors(case: Case) -> Pair:
    pair = paired(case)
    have_keypoints = all(side.detector.head.has_keypoints for side in (pair.own, pair.reference))
    if not (pair.as_tensors or (have_keypoints and not pair.disagrees)):
        raise NotRunError("the layouts of both files are known")
    return pair


@rule(Check.HEADS, _as_tensors)
def tensors_match(case: Case, pair: Pair) -> Results:
    try:
        return _judge(pair)
    except ModelError as error:
        return [error.judgement]


def _judge(pair: Pair) -> list[Judgement]:
    own, limits = pair.own, ON_TENSORS[pair.tolerance.precision]
    theirs = _run(pair, pair.reference)
    if (worst := _worst(pair, theirs, _run(pair, own))) is None:
        message = "Its outputs cannot be paired with the reference's by their sizes."
        return [inconclusive(message, "Export both with the same outputs, at one input size.")]
    name, error = worst
    if math.isinf(error):
        message = "The reference's outputs do not change from image to image."
        return [inconclusive(message, BRING_IMAGES)]
    figure = Figure("tensor error", error, limits.fine)
    words = (
        f"As tensors, the RMS difference is {error:.2%} of the variation between images, in {name} "
        f"(tolerance {limits.fine:.1%} for {pair.tolerance.precision})."
    )
    if error <= limits.fine:
        return [passes(words, figure=figure)]
    training = pair.case.export.training
    if ranges := input_range(own.detector, training, disagrees=True):
        return [replace(ranges[0], message=f"{ranges[0].message} {words}")]
    if found := weights.other_weights(pair, weights.compare_weights(pair), differs=True):
        return [replace(found[0], message=f"{found[0].message} {words}", figure=figure)]
    if wrong := compare_constants(pair.case).wrong:
        return [replace(wrong[0], message=words, figure=figure)]
    if guessed := _under_another_guess(pair, limits.fine):
        return [guessed]
    enough = min(limits.fine, IMPROVEMENT * error)
    trial = search(
        own.spec,
        [SCALING, CHANNELS],
        lambda spec: _error(pair, theirs, _run(pair, own, spec), enough),
        enough=enough,
    )
    if trial:
        proof = f"{words} With {trial.setup.summary}, it is {trial.error:.2%}."
        mistake = wrong_preprocessing(own.spec, trial.setup, proof)
        return [replace(mistake, figure=figure._replace(after=trial.error))]
    if _has_lists(pair):
        message = f"{words} But a list of detections can differ in its order alone."
        fix = "Export both without their NMS or top-k, so that every candidate is compared."
        return [inconclusive(message, fix, figure=figure)]
    if error <= limits.broken:
        message = f"{words} That is too much to pass, and too little to fail."
        return [inconclusive(message, BRING_IMAGES, figure=figure)]
    fix = "Export it again from the reference's checkpoint."
    return [fails(words, fix, Cause.UNEXPLAINED, figure=figure)]


def _under_another_guess(pair: Pair, limit: float) -> Judgement | None:
    """Report if the files agree under another guess of the normalization that both get.

    That is not a pass: a wrong normalization can exaggerate rounding, but can also hide a fault.
    """
    sides = pair.reference, pair.own
    if not all(side.spec.scaling.guessed for side in sides):
        return None

    def error(spec: IOSpec) -> float:
        theirs, ours = (_run(pair, s, replace(s.spec, scaling=spec.scaling)) for s in sides)
        return _error(pair, theirs, ours, limit)

    if not (trial := search(pair.own.spec, [SCALING.among(*COMMON_SCALINGS)], error, enough=limit)):
        return None
    scaling = trial.setup.scaling.value
    message = (
        f"Nothing says how to normalize its input. With {scaling} for both files, the RMS "
        f"difference is {trial.error:.2%} of the variation between images (tolerance {limit:.1%})."
    )
    figure = Figure("tensor error", trial.error, limit)
    return inconclusive(message, Declare(scaling=scaling), figure=figure)


def _error(pair: Pair, theirs: Tensors, ours: Tensors, limit: float) -> float:
    worst = _worst(pair, theirs, ours)
    return worst[1] if worst and worst[1] <= limit else math.inf


def _run(pair: Pair, subject: ModelSubject, spec: IOSpec | None = None) -> Tensors:
    # The scenes make outputs move even where there is only one photo.
    pictures = [*pair.images.sample, *pair.images.probes[1:3]]
    runs = [subject.raw_tensors(picture, spec) for picture in pictures]
    if not pair.as_tensors:
        found = [subject.detector.head.keypoints(run) for run in runs]
        runs = [{} if values is None else {"its landmarks": values} for values in found]
    if subject.detector.head.in_a_list:  # whose length may follow the image
        runs = [{role: _of_one_length(values) for role, values in run.items()} for run in runs]
    alike = (role for role in runs[0] if len({run[role].shape for run in runs}) == 1)
    return {role: np.stack([run[role] for run in runs]) for role in alike}


def _has_lists(pair: Pair) -> bool:
    return any(side.detector.head.in_a_list for side in (pair.own, pair.reference))


def _of_one_length(values: Array) -> Array:
    return np.pad(values.ravel()[:_LISTED], (0, max(_LISTED - values.size, 0)))


def _worst(pair: Pair, theirs: Tensors, ours: Tensors) -> tuple[str, float] | None:
    """Return the output with the largest error. One file's tensors may be parts of the other's."""
    sides = [(theirs, pair.reference), (ours, pair.own)]
    (wholes, joined), (pieces, subject) = sorted(sides, key=lambda side: len(side[0]))
    tiling = tile(wholes, pieces)
    errors = gaps(tiling, wholes, pieces) if tiling else {}
    # Known heads leave out such extras as keypoints.
    if not errors or (joined.detector.head.unknown_outputs and len(errors) < len(pieces)):
        return None
    role = max(errors, key=errors.__getitem__)
    tensor = subject.detector.head.unknown_outputs.get(role)
    return tensor.label if tensor else role, errors[role]
