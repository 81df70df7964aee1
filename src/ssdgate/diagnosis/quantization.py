"""Quantization ranges that are wrong on their face, or that explain a disagreement."""

from ssdgate.base.findings import Cause, Outcome
from ssdgate.diagnosis.experiment import Diagnosis, Experiment
from ssdgate.formats.artifact import SIGNED_UNIT, Detector, Scaling
from ssdgate.release.contract import Training, is_api_converter_export
from ssdgate.release.training import USUAL_CALIBRATION_GAP, calibration_gap

# No set of real images leaves a quarter of the range unseen.
_CONTRADICTION = 0.25


def wrong_ranges(experiment: Experiment) -> list[Diagnosis]:
    detector, training = experiment.own.detector, experiment.survey.release.exports[0].training
    # With no word on training, only a reference that was fed that range bears witness to it.
    fed_alike = experiment.reference.contract.scaling.value == training.scaling.value
    witnessed = experiment.disagrees and (training.is_documented or fed_alike)
    return [
        *input_range(detector, training, disagrees=witnessed),
        *dummy_ranges(detector, disagrees=experiment.disagrees),
    ]


def input_range(
    detector: Detector, training: Training, *, disagrees: bool = False
) -> list[Diagnosis]:
    image, scaling = detector.input, training.scaling.value
    if image.calibrated is None or image.own_scaling:
        return []
    gap = calibration_gap(image.calibrated, scaling)
    contradicted = training.is_documented and gap > _CONTRADICTION
    if not (contradicted or (disagrees and gap > USUAL_CALIBRATION_GAP)):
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


def odd_range(detector: Detector, training: Training) -> list[Diagnosis]:
    """A calibrated range that is the only evidence is followed, so parity cannot fault it."""
    calibrated = detector.input.calibrated
    if not (calibrated and is_api_converter_export(detector) and training.from_calibration):
        return []
    usual = calibration_gap(calibrated, SIGNED_UNIT) <= USUAL_CALIBRATION_GAP
    if usual or training.scaling.value == SIGNED_UNIT:
        return []
    evidence = (
        f"Its input is quantized for {Scaling.between(*calibrated)}, but the Object Detection "
        "API's MobileNets train on -1..1. Nothing else in the release says which is right."
    )
    fix = "Check it together with its pipeline.config, frozen graph or SavedModel."
    return [Diagnosis(Cause.INPUT_RANGE, evidence, fix, Outcome.WARN)]


def dummy_ranges(detector: Detector, *, disagrees: bool = False) -> list[Diagnosis]:
    ranges = detector.head_ranges
    # Box offsets and class logits have nothing in common, so one range for both was not measured.
    if ranges is None or ranges[0] != ranges[1]:
        return []
    low, high = ranges[0]
    if low < 0 and not disagrees:
        return []
    effect = ", so neither can be negative" if low >= 0 else ""
    evidence = f"Its box offsets and class logits share the range {low:.3g}..{high:.3g}{effect}."
    fix = (
        "Drop --default_ranges_min and --default_ranges_max. Calibrate with "
        "converter.representative_dataset, or train quantization-aware."
    )
    return [Diagnosis(Cause.DUMMY_RANGES, evidence, fix)]
