"""The order of the diagnoses. A new family of causes is one module and one line here."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ssdgate.base.findings import Judgement, ModelError
from ssdgate.diagnosis import decoding, layers, output_layout, preprocessing, quantization, weights
from ssdgate.diagnosis.constants import only_class_heads_differ
from ssdgate.diagnosis.layers import LayerError
from ssdgate.diagnosis.pair import Pair
from ssdgate.diagnosis.ranges import wrong_ranges
from ssdgate.evaluation.case import Case


@dataclass(frozen=True)
class Mistakes:
    after_nms: Sequence[Judgement]
    ahead_of_nms: Sequence[Judgement]


def diagnose_alone(case: Case) -> list[Judgement]:
    """Return why a file's outputs are invalid, or do not follow from its own candidates."""
    return [*decoding.missing_converter(case), *output_layout.misread(case)]


def diagnose(pair: Pair) -> Mistakes:
    """Return every proven mistake, even in a quantized export that is within its tolerance."""
    late = [
        replace(found, about=side.name)
        for side in (pair.reference_case, pair.case)
        for found in output_layout.misread(side)
    ]
    early: list[Judgement] = []
    # If a re-run crashes, the disagreement simply stays unexplained.
    with contextlib.suppress(ModelError):
        if pair.disagrees or pair.tolerance.precision.quantized:
            _ahead_of_nms(pair, early)
        if not (late or early):
            late = output_layout.other_layout(pair)
    return Mistakes(late, early)


def _ahead_of_nms(pair: Pair, found: list[Judgement]) -> None:
    ranges, weight_layers = wrong_ranges(pair), weights.compare_weights(pair)
    found += [*ranges, *preprocessing.wrong_size(pair)]
    # Other preprocessing can partly make up for a wrong range, which would report it twice.
    partly = bool(weights.other_weights(pair, weight_layers))
    if not (pair.disagrees and only_class_heads_differ(pair, weight_layers)):
        found += preprocessing.find_wrong_preprocessing(
            pair, channels_only=bool(ranges), partly=partly
        )
    found += decoding.wrong_converter(pair) or decoding.shifted_classes(pair)
    found += decoding.wrong_coder(pair)
    found += weights.other_weights(pair, weight_layers)


def diagnose_layers(pair: Pair) -> tuple[list[Judgement], list[LayerError]]:
    """Locate a disagreement that no mistake explains. This names a cause, not an outcome."""
    with contextlib.suppress(ModelError):
        if found := decoding.reordered_classes(pair) or quantization.faulty_kernels(pair):
            return found, []
    with contextlib.suppress(ModelError):
        if not pair.comparison.scores_agree:
            errors = layers.layer_errors(pair)
            found = layers.coarse_logits(pair) or layers.explain_layers(pair, errors)
            return quantization.attribute_to_quantization(pair, found), errors
    return [], []
