"""The order of the diagnoses. A new family of causes is one module and one line here."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ssdgate.base.findings import ArtifactError, Judgement
from ssdgate.diagnosis import decoding, feeding, guesses, kernels, layers, listing, twin, weights
from ssdgate.diagnosis.constants import only_class_heads_differ
from ssdgate.diagnosis.experiment import Experiment
from ssdgate.diagnosis.layers import LayerError
from ssdgate.inspection.ranges import dummy_ranges, input_range
from ssdgate.survey.subject import Subject


@dataclass(frozen=True)
class Mistakes:
    after_nms: Sequence[Judgement]  # so that the heads are not to blame
    ahead_of_nms: Sequence[Judgement]


def diagnose_alone(subject: Subject) -> list[Judgement]:
    """Why a file's outputs are invalid, or are not those of its own heads."""
    return [*decoding.missing_converter(subject), *listing.misread(subject)]


def diagnose(experiment: Experiment) -> Mistakes:
    """Every proven mistake. It may find one in a quantized export that is within its tolerance."""
    late = [
        replace(found, about=side.name)
        for side in (experiment.standard, experiment.subject)
        for found in listing.misread(side)
    ]
    early: list[Judgement] = []
    # If a re-run crashes, the disagreement simply stays unexplained.
    with contextlib.suppress(ArtifactError):
        if experiment.disagrees or experiment.tolerance.precision.quantized:
            _ahead_of_nms(experiment, early)
        if not (late or early):
            late = listing.other_layout(experiment)
    return Mistakes(late, early)


def _ahead_of_nms(experiment: Experiment, found: list[Judgement]) -> None:
    ranges, turns = wrong_ranges(experiment), weights.compare_weights(experiment)
    found += [*ranges, *feeding.wrong_size(experiment)]
    # Another feed can partly make up for a wrong range, which would be one mistake twice.
    partly = bool(weights.other_weights(experiment, turns))
    if not (experiment.disagrees and only_class_heads_differ(experiment)):
        found += feeding.wrong_feed(experiment, channels_only=bool(ranges), partly=partly)
    found += decoding.wrong_converter(experiment) or decoding.shifted_classes(experiment)
    found += decoding.wrong_coder(experiment)
    found += weights.other_weights(experiment, turns)


def wrong_ranges(experiment: Experiment) -> list[Judgement]:
    detector, training = experiment.own.detector, experiment.subject.export.training
    # With no word on training, only a reference that was fed that range bears witness to it.
    fed_alike = experiment.reference.contract.scaling.value == training.scaling.value
    disagrees = experiment.disagrees and (training.is_documented or fed_alike)
    witnessed = fed_alike and (training.by_convention or training.from_metadata)
    found = input_range(detector, training, disagrees=disagrees, witnessed=witnessed)
    return [
        *guesses.weigh_range(experiment, found),
        *dummy_ranges(detector, disagrees=experiment.disagrees),
    ]


def look_inside(experiment: Experiment) -> tuple[list[Judgement], list[LayerError]]:
    """For a disagreement that no mistake explains. It names a cause, and decides no outcome."""
    with contextlib.suppress(ArtifactError):
        if found := decoding.reordered_classes(experiment) or kernels.faulty_kernels(experiment):
            return found, []
    with contextlib.suppress(ArtifactError):
        if not experiment.comparison.scores_agree:
            errors = layers.layer_errors(experiment)
            found = layers.coarse_logits(experiment) or layers.explain_layers(experiment, errors)
            return twin.part_of_quantization(experiment, found), errors
    return [], []
