"""The order of the diagnoses. A new family of causes is one module and one line here."""

import contextlib
from dataclasses import replace
from functools import cache

from ssdgate.diagnosis import decoding, feeding, kernels, layers, listing, quantization, weights
from ssdgate.diagnosis.case import Diagnosis, Pair
from ssdgate.findings import ArtifactError
from ssdgate.survey.observed import Observed
from ssdgate.survey.survey import Survey


def diagnose_alone(survey: Survey, observed: Observed) -> tuple[Diagnosis, ...]:
    """Why a file's outputs are invalid, or are not those of its own heads."""
    return (*decoding.missing_converter(observed), *listing.misread(survey, observed))


@cache
def diagnose(pair: Pair) -> tuple[Diagnosis, ...]:
    """Every proven mistake. It may find one in a quantized export that is within its limits."""
    found: list[Diagnosis] = []
    for observed in pair.survey.observed:
        if observed.runner in (pair.own, pair.reference):
            in_reference = observed.runner is pair.reference
            found += (
                replace(d, in_reference=in_reference)
                for d in listing.misread(pair.survey, observed)
            )
    # If a re-run crashes, the disagreement simply stays unexplained.
    with contextlib.suppress(ArtifactError):
        if pair.disagrees or pair.comparison.tolerance.precision.quantized:
            _ahead_of_nms(pair, found)
        if not found:
            found += listing.other_listing(pair)
    pair.forget_reruns()
    return tuple(found)


def _ahead_of_nms(pair: Pair, found: list[Diagnosis]) -> None:
    ranges, kernel_turns = quantization.wrong_ranges(pair), weights.compare_weights(pair)
    found += [*ranges, *feeding.wrong_size(pair)]
    # Another feed can partly make up for a wrong range, which would be one mistake twice.
    found += feeding.wrong_feed(
        pair, channels_only=bool(ranges), partly=bool(weights.other_weights(pair, kernel_turns))
    )
    found += decoding.wrong_converter(pair) or decoding.shifted_classes(pair)
    found += decoding.wrong_coder(pair)
    found += weights.other_weights(pair, kernel_turns)


@cache
def look_inside(pair: Pair) -> tuple[Diagnosis, ...]:
    """For a disagreement that no mistake explains. It names a cause, and decides no outcome."""
    found: list[Diagnosis] = []
    with contextlib.suppress(ArtifactError):
        found = kernels.faulty_kernels(pair)
    if not found and not pair.comparison.scores_agree:
        with contextlib.suppress(ArtifactError):
            errors = layers.layer_errors(pair)
            pair.comparison.layer_errors = {layer.name: layer.error for layer in errors}
            found = layers.explain_layers(pair, errors)
    pair.forget_reruns()
    return tuple(found)
