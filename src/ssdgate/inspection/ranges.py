"""Quantization ranges that are wrong on their face, or that explain a disagreement."""

from ssdgate.base.findings import Cause, Figure, Judgement, fails, passes, warns
from ssdgate.base.remedies import Recalibrate
from ssdgate.base.scaling import SIGNED_UNIT, Scaling
from ssdgate.formats.detector import Detector
from ssdgate.release.contract import Training
from ssdgate.release.training import USUAL_CALIBRATION_GAP, calibration_gap

# No set of real images leaves a quarter of the range unseen.
_CONTRADICTION = 0.25
_GAP = "gap to the training range, as a share of it"


def input_range(
    detector: Detector, training: Training, *, disagrees: bool = False
) -> list[Judgement]:
    image, scaling = detector.input, training.scaling.value
    if image.calibrated is None or image.own_scaling:
        return []
    gap = calibration_gap(image.calibrated, scaling)
    limit = USUAL_CALIBRATION_GAP if disagrees else _CONTRADICTION
    if not ((disagrees or training.is_documented) and gap > limit):
        return []
    evidence = (
        f"Its input is quantized for {Scaling.between(*image.calibrated)}, but the network takes "
        f"{scaling} ({training.scaling.source})."
    )
    fix = Recalibrate("wrong-range", scaling)
    return [fails(evidence, fix, Cause.INPUT_RANGE, figure=Figure(_GAP, gap, limit))]


def odd_range(detector: Detector, training: Training) -> list[Judgement]:
    """A calibrated range that is the only evidence is followed, so parity cannot fault it."""
    calibrated = detector.input.calibrated
    if not (calibrated and detector.takes_training_range and training.from_calibration):
        return []
    gap = calibration_gap(calibrated, SIGNED_UNIT)
    if gap <= USUAL_CALIBRATION_GAP:
        return [passes("Its input is quantized for the usual range, -1..1.")]
    if training.scaling.value == SIGNED_UNIT:
        return []  # another export's range is followed, so parity judges this one
    evidence = (
        f"Its input is quantized for {Scaling.between(*calibrated)}, but the Object Detection "
        "API's MobileNets train on -1..1. Nothing else in the release says which is right."
    )
    fix = "Check it together with its pipeline.config, frozen graph or SavedModel."
    return [
        warns(evidence, fix, Cause.INPUT_RANGE, figure=Figure(_GAP, gap, USUAL_CALIBRATION_GAP))
    ]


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
