"""Quantization ranges that are wrong on their face, or that explain a disagreement."""

from ssdgate.base.findings import Cause, Figure, Judgement, fails, passes, warns
from ssdgate.base.remedies import Recalibrate
from ssdgate.base.scaling import Scaling
from ssdgate.formats.detector import Detector
from ssdgate.release.contract import Training
from ssdgate.release.release import Export
from ssdgate.release.training import USUAL_CALIBRATION_GAP, calibration_gap

# No set of real images leaves a quarter of the range unseen.
_CONTRADICTION = 0.25
_GAP = "gap to the training range, as a share of it"


def input_range(
    detector: Detector, training: Training, *, disagrees: bool = False, witnessed: bool = False
) -> list[Judgement]:
    """With `witnessed`, a reference that is fed by the convention stands for a document."""
    image, scaling = detector.input, training.scaling.value
    if image.calibrated is None or image.own_scaling:
        return []
    gap = calibration_gap(image.calibrated, scaling)
    limit = USUAL_CALIBRATION_GAP if disagrees else _CONTRADICTION
    if not ((disagrees or witnessed or training.is_documented) and gap > limit):
        return []
    evidence = (
        f"Its input is quantized for {Scaling.between(*image.calibrated)}, but the network takes "
        f"{scaling} ({training.scaling.source})."
    )
    fix = Recalibrate("wrong-range", scaling)
    return [fails(evidence, fix, Cause.INPUT_RANGE, figure=Figure(_GAP, gap, limit))]


def odd_range(detector: Detector, training: Training) -> list[Judgement]:
    """Against its exporter's convention alone. With a reference that is fed so, it fails."""
    calibrated = detector.input.calibrated
    if not (calibrated and detector.takes_training_range and training.by_convention):
        return []
    if (gap := calibration_gap(calibrated, training.scaling.value)) <= _CONTRADICTION:
        return [passes(f"Its input is quantized for the usual range, {training.scaling.value}.")]
    evidence = (
        f"Its input is quantized for {Scaling.between(*calibrated)}, but the Object Detection "
        "API's MobileNets train on -1..1. Nothing else in the release says which is right."
    )
    fix = "Check it together with its pipeline.config, frozen graph or SavedModel."
    return [warns(evidence, fix, Cause.INPUT_RANGE, figure=Figure(_GAP, gap, _CONTRADICTION))]


def dummy_ranges(detector: Detector, *, disagrees: bool = False) -> list[Judgement]:
    ranges = detector.head_ranges
    # Box offsets and class logits have nothing in common, so one range for both was not measured.
    if ranges is None or ranges[0] != ranges[1]:
        return []
    low, high = ranges[0]
    if low < 0 and not disagrees:
        return []
    effect = ", so neither can be negative" if low >= 0 else ""
    evidence = f"Its box offsets and class logits share the range {low:.3g}..{high:.3g}{effect}."
    return [fails(evidence, Recalibrate("default-ranges"), Cause.DUMMY_RANGES)]


def wrong_on_its_face(export: Export) -> bool:
    detector = export.artifact.detector
    return bool(detector and (input_range(detector, export.training) or dummy_ranges(detector)))
