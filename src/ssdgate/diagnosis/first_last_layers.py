"""Checks the first layer's input and the box heads' output against the checkpoint."""

import math
from dataclasses import replace

import numpy as np

from ssdgate.base.findings import Cause, Figure, Judgement, fails, inconclusive, passes
from ssdgate.base.scaling import COMMON_SCALINGS, Scaling, calibration_gap
from ssdgate.base.tolerances import (
    IMPROVEMENT,
    INPUT_RANGE_ERROR,
    LEAST_OFFSET_ERROR,
    QUANTIZED_INPUT_RANGE_ERROR,
)
from ssdgate.detection.boxes import swap_axes
from ssdgate.detection.types import Array
from ssdgate.diagnosis.checkpoint_match import Match
from ssdgate.diagnosis.decoding import REORDER_OFFSETS
from ssdgate.diagnosis.experiments import INVERSE_SCALINGS
from ssdgate.diagnosis.preprocessing import wrong_preprocessing
from ssdgate.diagnosis.source import ADD_A_GRAPH
from ssdgate.evaluation.case import Case
from ssdgate.graph.conv_weights import ConvWeights
from ssdgate.graph.io_spec import IOSpec
from ssdgate.heads.detections import dequantize
from ssdgate.images.picture import Picture
from ssdgate.images.scenes import Scene
from ssdgate.subjects.model import ModelSubject
from ssdgate.subjects.preprocessing import preprocess

_GREY, _BRIGHTER = 64, 128


def first_layer(case: Case, match: Match, trained: Scaling | None) -> Judgement:
    """Judge whether the first layer gets training's channel order and range."""
    subject = case.subject
    pairs = zip(subject.detector.convs(), match.convs, strict=True)
    own, peer = next(((k, peer) for k, peer in pairs if not (k.after or k.head)), (None, None))
    readable = own and (own.reads or own.reads_the_input) and not own.filters.shape[1] % 3
    if not (own and readable and peer and trained) or peer.gain is None:
        message = "Its preprocessing could not be compared with the checkpoint."
        return inconclusive(message, ADD_A_GRAPH)
    colours = _GREY + _BRIGHTER * np.eye(4, 3, -1, int)
    flat = (Scene(rgb, rgb).picture("a flat frame") for rgb in map(tuple, colours.tolist()))
    grey, *tinted = (_centre(_input_of(own, subject, picture)) for picture in flat)
    ours, theirs = (_folded_filters(conv) for conv in (own, peer))
    found = ours @ (np.stack(tinted, axis=1) - grey) / _BRIGHTER  # by red, green and blue
    quantized = subject.detector.precision.quantized
    limit = QUANTIZED_INPUT_RANGE_ERROR if quantized else INPUT_RANGE_ERROR
    errors = {}
    for reverse in (False, True):
        seen = found[..., ::-1] if reverse else found
        gains = (seen * theirs).sum(axis=(0, 1)) / (theirs**2).sum(axis=(0, 1))
        errors[reverse] = np.linalg.norm(seen - theirs * gains) / np.linalg.norm(seen), gains
    reversed_ = bool(errors[True][0] < IMPROVEMENT * errors[False][0])
    misfit, gains = errors[reversed_]
    if not misfit <= limit or own.bias is None or peer.bias is None:
        message = "Its first layer is not the checkpoint's under any scaling."
        return inconclusive(message, ADD_A_GRAPH)
    # The offset in what the network gets for grey, as a fraction of the training range.
    expected = (_GREY - np.array(trained.mean)) / trained.std
    surplus = ours.sum(axis=1) @ grey + own.bias - theirs.sum(axis=1) @ expected - peer.bias
    along = theirs.sum(axis=(1, 2))
    shift = float(surplus @ along / (along @ along)) * np.mean(trained.std) / 255
    error = max(float(np.abs(gains * trained.std - 1).max()), abs(shift))
    figure = Figure("error of the range that its network gets", error, limit)
    used = case.export.spec
    if reversed_:
        other = replace(used.channels, value="rgb" if used.channels.value == "bgr" else "bgr")
        return _wrong_input(used, replace(used, channels=other), "red and blue swapped")
    if error <= limit:
        return passes(f"Its network gets RGB in {trained}, as in training.", figure=figure)
    low = float(np.mean(expected) + shift * 255 / np.mean(trained.std) - _GREY * gains.mean())
    gets = Scaling.between(low, low + 255 * float(gains.mean()))
    scaling = replace(used.scaling, value=_compensating_scaling(used.scaling.value, gets, trained))
    wrong = _wrong_input(used, replace(used, scaling=scaling), f"{gets}, not {trained}")
    return replace(wrong, figure=figure)


def _wrong_input(used: IOSpec, better: IOSpec, gets: str) -> Judgement:
    return wrong_preprocessing(used, better, f"With {used.summary}, its network gets {gets}.")


def _compensating_scaling(used: Scaling, gets: Scaling, trained: Scaling) -> Scaling:
    """Return the normalization that would give the network its training range."""
    (low, high), (gets_low, gets_high) = used.value_range, gets.value_range
    gain = (high - low) / (gets_high - gets_low)
    needed = Scaling.between(*(low + (end - gets_low) * gain for end in trained.value_range))
    known = (*COMMON_SCALINGS, *INVERSE_SCALINGS)
    close = (s for s in known if calibration_gap(needed.value_range, s) < INPUT_RANGE_ERROR)
    return next(close, needed)


def box_heads(case: Case, match: Match) -> Judgement | None:
    """Judge whether the file decodes the checkpoint's box offsets with y first."""
    subject, prediction = case.subject, next(iter(case.measured.sample), None)
    if not (prediction and prediction.raw) or prediction.raw.encodings is None:
        return None
    decoded, errors = prediction.raw.encodings.reshape(-1, 4), np.zeros(2)
    for own, peer in zip(subject.detector.convs(), match.convs, strict=True):
        if own.head != "boxes" or not (own.reads and peer) or peer.bias is None:
            continue
        values = _input_of(own, subject, case.images.first)
        side = math.isqrt(peer.filters.shape[1] // values.shape[-1])
        patch = values[:side, :side].ravel()
        if patch.size == peer.filters.shape[1] and not len(peer.filters) % 4:
            rows = (peer.filters @ patch * peer.gain + peer.bias).reshape(-1, 1, 4)
            orders = rows, swap_axes(rows)
            errors += [np.abs(decoded - r).sum(axis=2).min(axis=1).sum() for r in orders]
    if errors[1] < IMPROVEMENT * errors[0] and errors[0] > LEAST_OFFSET_ERROR:
        message = "Its box offsets are decoded with x and y swapped."
        return fails(message, REORDER_OFFSETS, Cause.BOX_ORDER)
    claim = passes("Its box offsets are decoded in the checkpoint's order.")
    return claim if errors.any() else None


def _folded_filters(conv: ConvWeights) -> Array:
    """Return the weights by filter, position and channel, with batch norm folded in."""
    gain = np.ones(len(conv.filters)) if conv.gain is None else conv.gain
    return np.asarray((conv.filters * gain[:, None]).reshape(len(gain), -1, 3), float)


def _input_of(conv: ConvWeights, subject: ModelSubject, picture: Picture) -> Array:
    """Return a layer's input for an image, as height x width x channels."""
    spec = subject.spec
    if conv.reads and not conv.reads_the_input:
        (values,) = subject.intermediates([conv.reads], picture, spec)
        planar = subject.worker.runtime.channels_first
    else:
        values = dequantize(preprocess(spec, picture), spec.input.tensor)
        planar = spec.layout == "NCHW"
    values = values.reshape(values.shape[-3:]) if values.ndim < 4 else values[0]
    return np.moveaxis(values, 0, -1) if planar else np.asarray(values)


def _centre(values: Array) -> Array:
    """Return a pixel from inside the image, which may be padded below and to the right."""
    return np.asarray(values[values.shape[0] // 3, values.shape[1] // 3], float)
