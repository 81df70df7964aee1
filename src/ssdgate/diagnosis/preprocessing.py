"""Finds mistakes in preprocessing, and proves them by running the file with other settings."""

import math
from collections.abc import Callable
from functools import partial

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
from ssdgate.base.scaling import COMMON_SCALINGS, PIXELS
from ssdgate.base.tolerances import IMPROVEMENT, LEAST_QUANTIZED_GAIN
from ssdgate.base.wording import declaring, plural
from ssdgate.diagnosis.experiments import (
    CHANNELS,
    RESIZE,
    SCALING,
    Experiment,
    Trial,
    other_scalings,
    search,
)
from ssdgate.diagnosis.pair import Pair
from ssdgate.formats.detector import METADATA
from ssdgate.graph.io_spec import IOSpec
from ssdgate.images.picture import width_by_height
from ssdgate.subjects.model import ModelSubject


def wrong_size(pair: Pair) -> list[Judgement]:
    ours, theirs = pair.own.spec.size.value, pair.reference.spec.size.value
    if ours == theirs or not pair.disagrees:
        return []
    inner, its = (r.spec.network_size for r in (pair.own, pair.reference))
    if inner == its:
        evidence = (
            f"It takes {width_by_height(ours)} images and the reference {width_by_height(theirs)}"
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


def find_wrong_preprocessing(pair: Pair, *, channels_only: bool, partly: bool) -> list[Judgement]:
    """Diagnose preprocessing. With `partly`, another mistake explains some of the error."""
    tolerance, usual = pair.tolerance, pair.compare()
    least_gain = LEAST_QUANTIZED_GAIN if tolerance.precision.quantized else tolerance.scores.fine
    if pair.comparison.anchors_correspond and pair.comparison.heads.score_error < least_gain:
        return []
    if usual is None or math.isinf(before := usual.error):
        return []
    # Swapping the channels of either side restores agreement, so suspect first what a user
    # declared, then what was guessed. A reference whose spec comes from evidence is trusted.
    suspects = [pair.own, *([pair.reference] if _suspicion(pair.reference.spec) else [])]
    for suspect in sorted(suspects, key=lambda subject: -_suspicion(subject.spec)):
        experiments = _experiments(pair, suspect, channels_only)
        trial = _best_change(suspect.spec, experiments, partial(_error_with, pair, suspect, partly))
        if trial and trial.error < min(IMPROVEMENT * before, before - least_gain):
            pair.corrected[suspect] = trial.setup
            pair.samples[suspect] = suspect.predict(pair.images.sample, trial.setup)
            changed = (e for e in reversed(experiments) if e.cause in trial.causes)
            return [_explain(pair, suspect, experiment, trial, before) for experiment in changed]
    return []


def _best_change(
    spec: IOSpec, experiments: list[Experiment], measure: Callable[[IOSpec], float]
) -> Trial[IOSpec] | None:
    """Search the experiments, and also try a swap of the channels after their normalization.

    That is another input only if the means or stds differ by channel, as ImageNet's do. It is what
    undoes a swap inside the file. A declared order is the application's, which swaps its pixels.
    """
    trials, scaling = [search(spec, experiments, measure)], spec.scaling.value
    if CHANNELS in experiments and not (spec.channels.declared or scaling == scaling.reversed):
        trials.append(search(spec.with_values(scaling=scaling.reversed), [CHANNELS], measure))
    return min(filter(None, trials), key=lambda trial: trial.error, default=None)


def _suspicion(spec: IOSpec) -> int:
    ranks = [2 * term.declared + term.guessed for term in (spec.channels, spec.scaling)]
    return max(spec.scaling.source == METADATA, 2 * spec.resize.declared, *ranks)


def _experiments(pair: Pair, suspect: ModelSubject, channels_only: bool) -> list[Experiment]:
    """Return what to try. For the reference, only what is declared, guessed or metadata."""
    spec, other = suspect.spec, (pair.own if suspect is pair.reference else pair.reference).spec
    scalings, image = other_scalings(spec), spec.input
    if "float" in image.tensor.dtype:
        # Also try the scaling that, after the file's own, gives its network what the other's gets.
        own, takes = (image.own_scaling, image.scales_from) if image.own_scaling else (PIXELS,) * 2
        needed = (other.input.own_scaling or other.scaling.value).then(own.inverse).then(takes)
        if not any(map(needed.is_close, (spec.scaling.value, *scalings))):
            scalings.append(needed)
    wanted = [CHANNELS] if channels_only else [SCALING.among(*scalings), CHANNELS]
    return [RESIZE] * spec.resize.declared + [
        experiment
        for experiment, term in ((e, e.term(spec)) for e in wanted)
        if suspect is pair.own or term.declared or term.guessed or term.source == METADATA
    ]


def _error_with(pair: Pair, suspect: ModelSubject, partly: bool, spec: IOSpec) -> float:
    """Return the error under `spec`, or infinity if they disagree or both outputs are blank."""
    result = pair.compare({suspect: suspect.predict(pair.images.sample, spec)})
    if result is None:
        return math.inf
    restored = result.detections_within_tolerance
    if result.anchors_correspond:
        restored = result.heads_vary and (partly or result.error <= pair.tolerance.scores.broken)
    return result.error if restored else math.inf


def _explain(
    pair: Pair, suspect: ModelSubject, experiment: Experiment, trial: Trial[IOSpec], before: float
) -> Judgement:
    used, better, cause, limits = suspect.spec, trial.setup, experiment.cause, pair.tolerance
    term, measure = experiment.term(used), pair.comparison.measure
    evidence = (
        f"On {plural(len(pair.images.sample), 'image')}, {measure} {before:.2f} with "
        f"{used.summary}; {trial.error:.2f} with {better.summary}. "
        f"Its {cause.replace('-', ' ')} comes from: {term.source}."
    )
    limit = limits.scores.fine if pair.comparison.anchors_correspond else limits.disagreement.broken
    figure, declaration = Figure(measure, before, limit, trial.error), declaration_of(better)
    if term.guessed:
        return inconclusive(evidence, declaration, about=suspect.name, figure=figure)
    fix, also = _remedy(cause, used, better), ""
    if isinstance(fix, ReverseChannels):
        also = f"If it is meant to take {better.channels.value.upper()}, {declaring(declaration)}."
    elif isinstance(fix, Rescale) and fix.takes in COMMON_SCALINGS:
        also = f"If it is meant to take {fix.takes}, {declaring(declaration)}."
    return fails(evidence, fix, cause, also=also, about=suspect.name, figure=figure)


def declaration_of(spec: IOSpec) -> Declare:
    return Declare(channels=spec.channels.value, scaling=spec.scaling.value)


def wrong_preprocessing(used: IOSpec, better: IOSpec, evidence: str) -> Judgement:
    """Judge a proof that `better` is right. If `used` was a guess, the mistake was ssdgate's."""
    experiment = CHANNELS if better.channels != used.channels else SCALING
    if experiment.term(used).guessed:
        return inconclusive(evidence, declaration_of(better))
    return fails(evidence, _remedy(experiment.cause, used, better), experiment.cause)


def _remedy(cause: Cause, used: IOSpec, better: IOSpec) -> Remedy:
    channels, scaling = better.channels.value, better.scaling.value
    if cause is Cause.RESIZE_MODE:
        return ChangeApplication(resize=better.resize.value)
    if cause is Cause.CHANNEL_ORDER:
        return ChangeApplication(channels=channels) if used.channels.declared else ReverseChannels()
    if used.scaling.declared:
        return ChangeApplication(scaling=scaling)
    if used.scaling.source == METADATA:
        return WriteMetadata(scaling=scaling)
    return Rescale(takes=scaling, should_take=used.scaling.value)
