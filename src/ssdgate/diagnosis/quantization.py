"""Quantization ranges that are wrong on their face."""

from ssdgate.diagnosis.case import Diagnosis, Pair
from ssdgate.findings import Cause
from ssdgate.formats.artifact import Scaling
from ssdgate.release.training import USUAL_CALIBRATION_GAP, calibration_gap

# No set of real images leaves a quarter of the range unseen.
_CONTRADICTION = 0.25


def wrong_ranges(pair: Pair) -> list[Diagnosis]:
    return [*_input_range(pair), *_dummy_ranges(pair)]


def _input_range(pair: Pair) -> list[Diagnosis]:
    image, training = pair.own.detector.input, pair.survey.release.training
    if image.calibrated is None or image.own_scaling:
        return []
    scaling = training.scaling.value
    gap = calibration_gap(image.calibrated, scaling)
    contradicted = training.is_documented and gap > _CONTRADICTION
    # With no word on training, only a reference that was fed that range bears witness to it.
    witnessed = training.is_documented or pair.reference.contract.scaling.value == scaling
    if not (contradicted or (witnessed and pair.disagrees and gap > USUAL_CALIBRATION_GAP)):
        return []
    evidence = (
        f"Its input is quantized for {Scaling.between(*image.calibrated)}, but the network takes "
        f"{scaling} ({training.scaling.source})."
    )
    mean, std = scaling.mean[0], scaling.std[0]
    fix = (
        f"Calibrate on varied images, each as (pixel - {mean:.4g}) / {std:.4g}. For a "
        f"quantization-aware graph, give --mean_values={mean:.4g} --std_dev_values={std:.4g}."
    )
    return [Diagnosis(Cause.INPUT_RANGE, evidence, fix)]


def _dummy_ranges(pair: Pair) -> list[Diagnosis]:
    ranges = pair.own.detector.head_ranges
    # Box offsets and class logits have nothing in common, so one range for both was not measured.
    if ranges is None or ranges[0] != ranges[1]:
        return []
    low, high = ranges[0]
    if low < 0 and not pair.disagrees:
        return []
    effect = ", so neither can be negative" if low >= 0 else ""
    evidence = f"Its box offsets and class logits share the range {low:.3g}..{high:.3g}{effect}."
    fix = (
        "Drop --default_ranges_min and --default_ranges_max. Calibrate with "
        "converter.representative_dataset, or train quantization-aware."
    )
    return [Diagnosis(Cause.DUMMY_RANGES, evidence, fix)]
