"""The order of the diagnoses. A new family of causes is one module and one line here."""

import contextlib
from dataclasses import replace
from functools import cache

from ssdgate.base.findings import ArtifactError
from ssdgate.diagnosis import decoding, feeding, kernels, layers, listing, quantization, weights
from ssdgate.diagnosis.experiment import Diagnosis, Experiment
from ssdgate.survey.measurements import Observed
from ssdgate.survey.survey import Survey


def diagnose_alone(survey: Survey, observed: Observed) -> tuple[Diagnosis, ...]:
    """Why a file's outputs are invalid, or are not those of its own heads."""
    return (*decoding.missing_converter(observed), *listing.misread(survey, observed))


@cache
def diagnose(experiment: Experiment) -> tuple[Diagnosis, ...]:
    """Every proven mistake. It may find one in a quantized export that is within its limits."""
    found: list[Diagnosis] = []
    for observed in experiment.survey.observed:
        if observed.runner in (experiment.own, experiment.reference):
            in_reference = observed.runner is experiment.reference
            found += (
                replace(d, in_reference=in_reference)
                for d in listing.misread(experiment.survey, observed)
            )
    # If a re-run crashes, the disagreement simply stays unexplained.
    with contextlib.suppress(ArtifactError):
        if experiment.disagrees or experiment.comparison.tolerance.precision.quantized:
            _ahead_of_nms(experiment, found)
        if not found:
            found += listing.other_listing(experiment)
    experiment.forget_reruns()
    return tuple(found)


def _ahead_of_nms(experiment: Experiment, found: list[Diagnosis]) -> None:
    ranges, kernel_turns = (
        quantization.wrong_ranges(experiment),
        weights.compare_weights(experiment),
    )
    found += [*ranges, *feeding.wrong_size(experiment)]
    # Another feed can partly make up for a wrong range, which would be one mistake twice.
    found += feeding.wrong_feed(
        experiment,
        channels_only=bool(ranges),
        partly=bool(weights.other_weights(experiment, kernel_turns)),
    )
    found += decoding.wrong_converter(experiment) or decoding.shifted_classes(experiment)
    found += decoding.wrong_coder(experiment)
    found += weights.other_weights(experiment, kernel_turns)


@cache
def look_inside(experiment: Experiment) -> tuple[Diagnosis, ...]:
    """For a disagreement that no mistake explains. It names a cause, and decides no outcome."""
    found: list[Diagnosis] = []
    with contextlib.suppress(ArtifactError):
        found = kernels.faulty_kernels(experiment)
    if not found and not experiment.comparison.scores_agree:
        with contextlib.suppress(ArtifactError):
            errors = layers.layer_errors(experiment)
            experiment.comparison.layer_errors = {layer.name: layer.error for layer in errors}
            found = layers.explain_layers(experiment, errors)
    experiment.forget_reruns()
    return tuple(found)
