"""The two ends of a network against its checkpoint: equal weights can still be wired wrongly."""

import math
from dataclasses import replace

import numpy as np

from ssdgate.base.findings import Cause, Figure, Judgement, doubts, fails, passes
from ssdgate.base.scaling import COMMON_SCALINGS, Scaling, calibration_gap
from ssdgate.detection.boxes import swap_axes
from ssdgate.detection.types import Array
from ssdgate.diagnosis.feeding import INVERSES, misfed
from ssdgate.diagnosis.source import ADD_A_GRAPH
from ssdgate.formats.kernels import Kernel
from ssdgate.images.picture import Picture
from ssdgate.images.scenes import Scene
from ssdgate.inspection.provenance import Match
from ssdgate.release.contract import Contract
from ssdgate.survey.outputs import dequantize
from ssdgate.survey.runner import Runner
from ssdgate.survey.subject import Subject

_GREY, _BRIGHTER = 64, 128
_SAME = 0.03
_SAME_IF_QUANTIZED = 0.25  # as far as a calibrated range may fall short


def first_layer(subject: Subject, match: Match, trained: Scaling | None) -> Judgement:
    """What it makes of a picture's pixels, through the feed, the graph and its folded weights."""
    runner = subject.runner
    assert runner
    pairs = zip(runner.detector.kernels(), match.kernels, strict=True)
    own, peer = next(((k, peer) for k, peer in pairs if not (k.after or k.head)), (None, None))
    tappable = own and (own.reads or own.reads_the_input) and not own.filters.shape[1] % 3
    if not (own and tappable and peer and trained) or peer.gain is None:
        return doubts("Its preprocessing could not be held against the checkpoint.", ADD_A_GRAPH)
    colours = _GREY + _BRIGHTER * np.eye(4, 3, -1, int)
    flat = (
        Scene(colour, colour).picture("a flat frame") for colour in map(tuple, colours.tolist())
    )
    grey, *tinted = (_centre(_input_of(own, runner, picture)) for picture in flat)
    ours, theirs = (_taps(kernel) for kernel in (own, peer))
    found = ours @ (np.stack(tinted, axis=1) - grey) / _BRIGHTER  # by red, green and blue
    limit = _SAME_IF_QUANTIZED if runner.detector.precision.quantized else _SAME
    errors = {}
    for reverse in (False, True):
        seen = found[..., ::-1] if reverse else found
        gains = (seen * theirs).sum(axis=(0, 1)) / (theirs**2).sum(axis=(0, 1))
        errors[reverse] = np.linalg.norm(seen - theirs * gains) / np.linalg.norm(seen), gains
    reversed_ = bool(errors[True][0] < errors[False][0] / 2)
    misfit, gains = errors[reversed_]
    if not misfit <= limit or own.bias is None or peer.bias is None:
        return doubts("Its first layer is not the checkpoint's under any scaling.", ADD_A_GRAPH)
    # What the network gets for grey, less what it should, as a share of the trained range.
    expected = (_GREY - np.array(trained.mean)) / trained.std
    surplus = ours.sum(axis=1) @ grey + own.bias - theirs.sum(axis=1) @ expected - peer.bias
    along = theirs.sum(axis=(1, 2))
    shift = float(surplus @ along / (along @ along)) * np.mean(trained.std) / 255
    error = max(float(np.abs(gains * trained.std - 1).max()), abs(shift))
    figure = Figure("error of the range that its network gets", error, limit)
    fed = subject.export.fed
    if reversed_:
        other = replace(fed.channels, value="rgb" if fed.channels.value == "bgr" else "bgr")
        return _fed_wrongly(fed, replace(fed, channels=other), "red and blue swapped")
    if error <= limit:
        return passes(f"Its network gets RGB in {trained}, as in training.", figure=figure)
    low = float(np.mean(expected) + shift * 255 / np.mean(trained.std) - _GREY * gains.mean())
    gets = Scaling.between(low, low + 255 * float(gains.mean()))
    scaling = replace(fed.scaling, value=_making_up_for(fed.scaling.value, gets, trained))
    wrong = _fed_wrongly(fed, replace(fed, scaling=scaling), f"{gets}, not {trained}")
    return replace(wrong, figure=figure)


def _fed_wrongly(fed: Contract, better: Contract, gets: str) -> Judgement:
    return misfed(fed, better, f"When it is fed {fed.summary}, its network gets {gets}.")


def _making_up_for(fed: Scaling, gets: Scaling, trained: Scaling) -> Scaling:
    """The feed that would give its network the trained range."""
    gain = (fed.span[1] - fed.span[0]) / (gets.span[1] - gets.span[0])
    needed = Scaling.between(*(fed.span[0] + (end - gets.span[0]) * gain for end in trained.span))
    known = (*COMMON_SCALINGS, *INVERSES)
    return next((s for s in known if calibration_gap(needed.span, s) < _SAME), needed)


def box_heads(subject: Subject, match: Match) -> Judgement | None:
    """The checkpoint's offsets for one cell must be among those that the file decodes."""
    runner, reading = subject.runner, next(iter(subject.measured.sample), None)
    assert runner
    if not (reading and reading.tapped) or reading.tapped.encodings is None:
        return None
    decoded, errors = reading.tapped.encodings.reshape(-1, 4), np.zeros(2)
    for own, peer in zip(runner.detector.kernels(), match.kernels, strict=True):
        if own.head != "boxes" or not (own.reads and peer) or peer.bias is None:
            continue
        values = _input_of(own, runner, subject.survey.first_picture)
        side = math.isqrt(peer.filters.shape[1] // values.shape[-1])
        patch = values[:side, :side].ravel()
        if patch.size == peer.filters.shape[1] and not len(peer.filters) % 4:
            rows = (peer.filters @ patch * peer.gain + peer.bias).reshape(-1, 1, 4)
            errors += [
                np.abs(decoded - r).sum(axis=2).min(axis=1).sum() for r in (rows, swap_axes(rows))
            ]
    if errors[1] < errors[0] / 2 and errors[0] > 0.01:
        fix = "Reorder the offsets: TensorFlow has y, x, h, w, and DetectionOutput x, y, w, h."
        return fails("Its box offsets are decoded with x and y swapped.", fix, Cause.BOX_ORDER)
    return (
        passes("Its box offsets are decoded in the checkpoint's order.") if errors.any() else None
    )


def _taps(kernel: Kernel) -> Array:
    """By filter, position and channel, with batch norm folded in."""
    gain = np.ones(len(kernel.filters)) if kernel.gain is None else kernel.gain
    return np.asarray((kernel.filters * gain[:, None]).reshape(len(gain), -1, 3), float)


def _input_of(kernel: Kernel, runner: Runner, picture: Picture) -> Array:
    """Height, width, channels."""
    contract = runner.contract
    if kernel.reads and not kernel.reads_the_input:
        (values,), planar = (
            runner.tap([kernel.reads], picture, contract),
            runner.worker.runtime.planar,
        )
    else:
        values = dequantize(contract.feed(picture), contract.input.tensor)
        planar = contract.input.layout == "NCHW"
    values = values.reshape(values.shape[-3:]) if values.ndim < 4 else values[0]
    return np.moveaxis(values, 0, -1) if planar else np.asarray(values)


def _centre(values: Array) -> Array:
    """Of the picture, which may be padded below and to the right."""
    return np.asarray(values[values.shape[0] // 3, values.shape[1] // 3], float)
