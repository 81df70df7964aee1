"""Mistakes in how a file is fed, proved by feeding it another way."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import get_args

from ssdgate.base.findings import Cause, Outcome
from ssdgate.diagnosis.experiment import Diagnosis, Experiment, simplest_repair
from ssdgate.formats.artifact import COMMON_SCALINGS, PIXELS, SIGNED_UNIT, UNIT, Scaling
from ssdgate.images.picture import Resize, width_by_height
from ssdgate.release.config import CONFIG_NAME
from ssdgate.release.contract import METADATA, Contract
from ssdgate.survey.comparison import Comparison
from ssdgate.survey.runner import Runner

# On every model measured, swapping channels at least doubled the error.
_IMPROVEMENT = 0.5
# Below this, halving a quantized export's error is luck.
_LEAST_GAIN = 0.03
# Pixels that survive being normalized one time too many.
_INVERSES = (SIGNED_UNIT.inverse, UNIT.inverse)


def wrong_size(experiment: Experiment) -> list[Diagnosis]:
    ours, theirs = experiment.own.contract.size.value, experiment.reference.contract.size.value
    if ours == theirs or not experiment.disagrees:
        return []
    swapped = ": height and width are swapped" if ours == theirs[::-1] else ""
    evidence = (
        f"It takes {width_by_height(ours)} images, and the reference "
        f"{width_by_height(theirs)}{swapped}."
    )
    fix = f"Export it with the input shape 1,{theirs[0]},{theirs[1]},3: height comes first."
    return [Diagnosis(Cause.INPUT_SIZE, evidence, fix)]


def wrong_feed(experiment: Experiment, *, channels_only: bool, partly: bool) -> list[Diagnosis]:
    """With `partly`, another mistake is known, so that no feed can remove all of the error."""
    if (
        experiment.comparison.anchors_correspond
        and experiment.comparison.heads.score_error < _least_gain(experiment)
    ):
        return []
    theirs, ours = experiment.sample(experiment.reference), experiment.sample(experiment.own)
    before = _error(experiment.compare(theirs, ours))
    trials: dict[Runner, Callable[[Contract], Comparison | None]] = {
        experiment.own: lambda contract: experiment.compare(
            theirs, experiment.sample(experiment.own, contract)
        ),
        experiment.reference: lambda contract: experiment.compare(
            experiment.sample(experiment.reference, contract), ours
        ),
    }
    # Swapping the channels of either side restores agreement, so suspect first what a user
    # declared, then what was guessed. A reference fed on evidence is not a suspect at all.
    suspects = [
        experiment.own,
        *([experiment.reference] if _doubt(experiment.reference.contract) else []),
    ]
    for runner in sorted(suspects, key=lambda runner: -_doubt(runner.contract)):
        options = _alternatives(
            runner.contract, channels_only, fixed=runner is experiment.reference
        )
        tried = {contract: trials[runner](contract) for contract in options}
        errors = {c: _error(result) for c, result in tried.items() if _restored(result, partly)}
        if best := _best(experiment, before, errors):
            experiment.corrected[runner] = best[0]
            return list(_explain(experiment, runner, *best, before))
    return []


def _doubt(contract: Contract) -> int:
    terms = (contract.channels, contract.scaling)
    return max(
        contract.scaling.source == METADATA,
        2 * contract.resize.declared,
        *(2 * term.declared + term.guessed for term in terms),
    )


def _least_gain(experiment: Experiment) -> float:
    limits = experiment.comparison.tolerance
    return _LEAST_GAIN if limits.precision.quantized else limits.scores.fine


def other_feeds(contract: Contract) -> Iterator[Contract]:
    return (c for c in _alternatives(contract, False, fixed=False) if c.resize == contract.resize)


def _alternatives(contract: Contract, channels_only: bool, *, fixed: bool) -> Iterator[Contract]:
    """Fewest changes first. With `fixed`, only what was declared or guessed may change."""
    channels, scaling, tensor = contract.channels, contract.scaling, contract.input.tensor
    orders, scalings = [channels.value], [scaling.value]
    if not fixed or channels.declared or channels.guessed:
        orders.append("rgb" if channels.value == "bgr" else "bgr")
    if not channels_only and (
        not fixed or scaling.declared or scaling.guessed or scaling.source == METADATA
    ):
        others = (PIXELS,) if "float" not in tensor.dtype else (*COMMON_SCALINGS, *_INVERSES)
        scalings += [other for other in others if not other.is_close(scaling.value)]
    if contract.resize.declared:
        for resize in (other for other in get_args(Resize) if other != contract.resize.value):
            yield replace(contract, resize=replace(contract.resize, value=resize))
    pairs = [*product(orders, scalings)][1:]
    for order, other in sorted(pairs, key=lambda p: (p[0] != orders[0]) + (p[1] != scalings[0])):
        yield replace(
            contract, channels=replace(channels, value=order), scaling=replace(scaling, value=other)
        )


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
    return comparison.detections_within_limits


def _best(
    experiment: Experiment, before: float, errors: dict[Contract, float]
) -> tuple[Contract, float] | None:
    least = min(errors.values(), default=math.inf)
    if not least < min(_IMPROVEMENT * before, before - _least_gain(experiment)) or math.isinf(
        before
    ):
        return None
    contract = simplest_repair(errors)
    return contract, errors[contract]


def _explain(
    experiment: Experiment, runner: Runner, better: Contract, after: float, before: float
) -> Iterator[Diagnosis]:
    fed, in_reference = runner.contract, runner is experiment.reference
    measure = experiment.comparison.measure
    proof = (
        f"On {len(experiment.survey.sample)} images, {measure} {before:.2f} when fed {fed.summary}; "
        f"{after:.2f} when fed {better.summary}."
    )
    changes = []
    if better.channels != fed.channels:
        changes.append(
            (Cause.CHANNEL_ORDER, fed.channels.source, fed.channels.guessed, _channel_fix)
        )
    if better.scaling != fed.scaling:
        changes.append((Cause.NORMALIZATION, fed.scaling.source, fed.scaling.guessed, _scaling_fix))
    if better.resize != fed.resize:
        changes.append((Cause.RESIZE_MODE, fed.resize.source, False, _resize_fix))
    for cause, source, guessed, fix in changes:
        evidence = f"{proof} Its {cause.replace('-', ' ')} was chosen on this ground: {source}."
        if guessed:
            advice = f"If your application feeds it that way, {_declaration(better)}."
            yield Diagnosis(None, evidence, advice, Outcome.INCONCLUSIVE, in_reference)
        else:
            yield Diagnosis(cause, evidence, fix(runner, better), in_reference=in_reference)


def _declaration(contract: Contract) -> str:
    mean, std = contract.scaling.value.written
    return (
        f'declare channels = "{contract.channels.value}", mean = {mean} and std = {std} '
        f"in {CONFIG_NAME}"
    )


def _channel_fix(runner: Runner, better: Contract) -> str:
    order = better.channels.value.upper()
    if runner.contract.channels.declared:
        return f"Make the application feed {order}, and {_declaration(better)}."
    flag = (
        " (--reverse_input_channels, or reverse_channels())"
        if runner.detector.runtime == "openvino"
        else ""
    )
    return (
        f"Reverse the channels in one place only{flag}. If it is meant to take {order}, "
        f"{_declaration(better)}."
    )


def _resize_fix(runner: Runner, better: Contract) -> str:
    return f'Resize as training did, and declare resize = "{better.resize.value}".'


def _scaling_fix(runner: Runner, better: Contract) -> str:
    scaling: Scaling = better.scaling.value
    if runner.contract.scaling.declared:
        return f"Make the application feed {scaling}, and {_declaration(better)}."
    if runner.contract.scaling.source == METADATA:
        mean, std = scaling.written
        return f"Write its metadata again, with input_norm_mean {mean} and input_norm_std {std}."
    if scaling in _INVERSES:
        return (
            "It normalizes twice. Convert it without --mean_values and --scale_values (or mean() "
            "and scale()): the graph does that itself."
        )
    return (
        f"Export it to take {runner.contract.scaling.value}. If it is meant to take {scaling}, "
        f"{_declaration(better)}."
    )
