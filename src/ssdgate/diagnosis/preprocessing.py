"""Mistakes in how a file is fed, proved by feeding it another way."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import get_args

from ssdgate.base.findings import Cause, Figure, Judgement, fails, inconclusive
from ssdgate.base.remedies import (
    ChangeApplication,
    Declare,
    Remedy,
    Rescale,
    ReverseChannels,
    SetInputSize,
    WriteMetadata,
)
from ssdgate.base.scaling import COMMON_SCALINGS, PIXELS, SIGNED_UNIT, UNIT, Scaling
from ssdgate.base.wording import declaring
from ssdgate.diagnosis.pair import Pair, simplest_repair
from ssdgate.evaluation.comparison import Comparison
from ssdgate.formats.detector import METADATA
from ssdgate.images.picture import Resize, width_by_height
from ssdgate.release.spec import IOSpec
from ssdgate.subjects.model import ModelSubject

# On every model measured, swapping channels at least doubled the error.
_IMPROVEMENT = 0.5
# Below this, halving a quantized export's error is luck.
_LEAST_GAIN = 0.03
# Pixels that survive being normalized one time too many.
INVERSES = (SIGNED_UNIT.inverse, UNIT.inverse)


def wrong_size(pair: Pair) -> list[Judgement]:
    ours, theirs = pair.own.spec.size.value, pair.reference.spec.size.value
    if ours == theirs or not pair.disagrees:
        return []
    inner, its = (r.spec.network_size for r in (pair.own, pair.reference))
    if inner == its:
        evidence = (
            f"It is fed {width_by_height(ours)} images and the reference {width_by_height(theirs)}"
            f". Both networks take {width_by_height(its)}, so they get differently resized pixels."
        )
        fix = f"To compare them, export both for {width_by_height(its)} images, or for any size."
        return [inconclusive(evidence, fix)]
    ours, theirs = inner, its
    swapped = ": height and width are swapped" if ours == theirs[::-1] else ""
    evidence = (
        f"It takes {width_by_height(ours)} images, and the reference "
        f"{width_by_height(theirs)}{swapped}."
    )
    return [fails(evidence, SetInputSize(theirs), Cause.INPUT_SIZE)]


def wrong_feed(pair: Pair, *, channels_only: bool, partly: bool) -> list[Judgement]:
    """With `partly`, another mistake is known, so that no feed can remove all of the error."""
    if pair.comparison.anchors_correspond and pair.comparison.heads.score_error < _least_gain(pair):
        return []
    before = _error(pair.compare())
    # Swapping the channels of either side restores agreement, so suspect first what a user
    # declared, then what was guessed. A reference fed on evidence is not a suspect at all.
    suspects = [
        pair.own,
        *([pair.reference] if _doubt(pair.reference.spec) else []),
    ]
    for subject in sorted(suspects, key=lambda subject: -_doubt(subject.spec)):
        options = _alternatives(
            subject.spec,
            channels_only,
            fixed=subject is pair.reference,
            trained=_network_input(pair, subject),
        )
        errors, restoring = {}, {}
        for spec in options:
            predictions = pair.rerun(subject, spec)
            if _restored(result := pair.compare({subject: predictions}), partly):
                errors[spec], restoring[spec] = _error(result), predictions
        if best := _best(pair, before, errors):
            pair.correct(subject, best[0], restoring[best[0]])
            return list(_explain(pair, subject, *best, before))
    return []


def _doubt(spec: IOSpec) -> int:
    terms = (spec.channels, spec.scaling)
    return max(
        spec.scaling.source == METADATA,
        2 * spec.resize.declared,
        *(2 * term.declared + term.guessed for term in terms),
    )


def _least_gain(pair: Pair) -> float:
    tolerance = pair.tolerance
    return _LEAST_GAIN if tolerance.precision.quantized else tolerance.scores.fine


def other_feeds(spec: IOSpec) -> Iterator[IOSpec]:
    return (c for c in _alternatives(spec, False, fixed=False) if c.resize == spec.resize)


def _alternatives(
    spec: IOSpec, channels_only: bool, *, fixed: bool, trained: Scaling | None = None
) -> Iterator[IOSpec]:
    """Fewest changes first. With `fixed`, only what was declared or guessed may change."""
    channels, scaling, tensor = spec.channels, spec.scaling, spec.input.tensor
    orders, scalings = [channels.value], [scaling.value]
    if not fixed or channels.declared or channels.guessed:
        orders.append("rgb" if channels.value == "bgr" else "bgr")
    if not channels_only and (
        not fixed or scaling.declared or scaling.guessed or scaling.source == METADATA
    ):
        others: tuple[Scaling, ...] = (
            (PIXELS,) if "float" not in tensor.dtype else (*COMMON_SCALINGS, *INVERSES)
        )
        others += _making_up_for_it(spec, trained)
        scalings += [other for other in others if not other.is_close(scaling.value)]
    if spec.resize.declared:
        for resize in (other for other in get_args(Resize) if other != spec.resize.value):
            yield replace(spec, resize=replace(spec.resize, value=resize))
    pairs = [*product(orders, scalings)][1:]
    for order, other in sorted(pairs, key=lambda p: (p[0] != orders[0]) + (p[1] != scalings[0])):
        yield replace(
            spec, channels=replace(channels, value=order), scaling=replace(scaling, value=other)
        )


def _network_input(pair: Pair, suspect: ModelSubject) -> Scaling:
    """What the other side's network gets."""
    other = (pair.own if suspect is pair.reference else pair.reference).spec
    return other.input.own_scaling or other.scaling.value


def _making_up_for_it(spec: IOSpec, trained: Scaling | None) -> tuple[Scaling, ...]:
    """The feed that gives its network `trained`, through whatever it does itself."""
    image = spec.input
    if trained is None or "float" not in image.tensor.dtype:
        return ()
    own, takes = (image.own_scaling, image.scales_from) if image.own_scaling else (PIXELS, PIXELS)
    needed = trained.then(own.inverse).then(takes)
    return () if any(map(needed.is_close, (*COMMON_SCALINGS, *INVERSES))) else (needed,)


def _error(comparison: Comparison | None) -> float:
    return comparison.error if comparison else math.inf


def _restored(comparison: Comparison | None, partly: bool) -> bool:
    """Agreement on a blank answer restores nothing: a ruined input can silence both sides."""
    if comparison is None:
        return False
    if comparison.anchors_correspond:
        return comparison.heads_vary and (
            partly or comparison.error <= comparison.tolerance.scores.broken
        )
    return comparison.detections_within_tolerance


def _best(pair: Pair, before: float, errors: dict[IOSpec, float]) -> tuple[IOSpec, float] | None:
    least = min(errors.values(), default=math.inf)
    if not least < min(_IMPROVEMENT * before, before - _least_gain(pair)) or math.isinf(before):
        return None
    spec = simplest_repair(errors)
    return spec, errors[spec]


def _explain(
    pair: Pair, subject: ModelSubject, better: IOSpec, after: float, before: float
) -> Iterator[Judgement]:
    fed, name = subject.spec, pair.name_of(subject)
    proof = (
        f"On {len(pair.evaluation.sample)} images, {pair.comparison.measure} {before:.2f} "
        f"when fed {fed.summary}; {after:.2f} when fed {better.summary}."
    )
    limits, aligned = pair.tolerance, pair.comparison.anchors_correspond
    limit = limits.scores.fine if aligned else limits.disagreement.broken
    figure = Figure(pair.comparison.measure, before, limit, after)
    channels, scaling = better.channels.value, better.scaling.value
    declaration = Declare(channels=channels, scaling=scaling)
    for cause, was, now in (
        (Cause.CHANNEL_ORDER, fed.channels, better.channels),
        (Cause.NORMALIZATION, fed.scaling, better.scaling),
        (Cause.RESIZE_MODE, fed.resize, better.resize),
    ):
        if was == now:
            continue
        evidence = f"{proof} Its {cause.replace('-', ' ')} was chosen on this ground: {was.source}."
        if was.guessed:
            yield inconclusive(evidence, declaration, about=name, figure=figure)
            continue
        fix, also = _remedy(cause, fed, better), ""
        if isinstance(fix, ReverseChannels | Rescale) and (
            cause is Cause.CHANNEL_ORDER or scaling in COMMON_SCALINGS
        ):
            meant = channels.upper() if cause is Cause.CHANNEL_ORDER else scaling
            also = f"If it is meant to take {meant}, {declaring(declaration)}."
        yield fails(evidence, fix, cause, also=also, about=name, figure=figure)


def wrong_preprocessing(fed: IOSpec, better: IOSpec, evidence: str) -> Judgement:
    """For proof that `better` is right. If `fed` was a guess, it is ssdgate that was wrong."""
    swapped = better.channels != fed.channels
    if (fed.channels if swapped else fed.scaling).guessed:
        return inconclusive(
            evidence, Declare(channels=better.channels.value, scaling=better.scaling.value)
        )
    cause = Cause.CHANNEL_ORDER if swapped else Cause.NORMALIZATION
    return fails(evidence, _remedy(cause, fed, better), cause)


def _remedy(cause: Cause, fed: IOSpec, better: IOSpec) -> Remedy:
    channels, scaling = better.channels.value, better.scaling.value
    if cause is Cause.RESIZE_MODE:
        return ChangeApplication(resize=better.resize.value)
    if cause is Cause.CHANNEL_ORDER:
        return ChangeApplication(channels=channels) if fed.channels.declared else ReverseChannels()
    if fed.scaling.declared:
        return ChangeApplication(scaling=scaling)
    if fed.scaling.source == METADATA:
        return WriteMetadata(scaling=scaling)
    return Rescale(takes=scaling, should_take=fed.scaling.value)
