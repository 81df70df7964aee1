"""Quantization ranges that are wrong on their face, or that explain a disagreement."""

from ssdgate.base.findings import Cause, Figure, Judgement, fails, passes, warns
from ssdgate.base.remedies import Recalibrate, WriteMetadata
from ssdgate.base.scaling import PIXELS, Scaling, calibration_gap
from ssdgate.base.tolerances import USUAL_CALIBRATION_GAP, WRONG_RANGE_GAP
from ssdgate.formats.detector import Detector
from ssdgate.release.release import Export
from ssdgate.release.spec import Training

_GAP = "gap to the training range, as a share of it"


def input_range(
    detector: Detector, training: Training, *, disagrees: bool = False, confirmed: bool = False
) -> list[Judgement]:
    """With `confirmed`, a reference that is fed by the convention stands for a document."""
    image, scaling = detector.input, training.scaling.value
    limit = USUAL_CALIBRATION_GAP if disagrees else WRONG_RANGE_GAP
    if image.network_range and image.own_scaling:
        if (gap := calibration_gap(image.network_range, image.own_scaling)) <= limit:
            return []
        evidence = (
            f"Its network's input is quantized for {Scaling.between(*image.network_range)}, but "
            f"its own preprocessing gives {Scaling.between(*image.own_scaling.value_range)}."
        )
        fix = Recalibrate("wrong-range", image.scales_from)
        return [fails(evidence, fix, Cause.INPUT_RANGE, figure=Figure(_GAP, gap, limit))]
    if image.calibrated is None or image.own_scaling:
        return []
    gap = calibration_gap(image.calibrated, scaling)
    if not ((disagrees or confirmed or training.is_documented) and gap > limit):
        return []
    evidence = (
        f"Its input is quantized for {Scaling.between(*image.calibrated)}, but the network takes "
        f"{scaling} ({training.scaling.source})."
    )
    fix = Recalibrate("wrong-range", scaling)
    return [fails(evidence, fix, Cause.INPUT_RANGE, figure=Figure(_GAP, gap, limit))]


def unusual_range(detector: Detector, training: Training) -> list[Judgement]:
    """Against a convention or metadata alone. It fails once a reference or twin was fed so."""
    calibrated = detector.input.calibrated
    customary = detector.takes_training_range and training.by_convention
    if not (calibrated and (customary or training.from_metadata)) or detector.input.own_scaling:
        return []
    if (gap := calibration_gap(calibrated, training.scaling.value)) <= WRONG_RANGE_GAP:
        return [passes(f"Its input is quantized for the usual range, {training.scaling.value}.")]
    says = "the Object Detection API's MobileNets train on" if customary else "its metadata says"
    evidence = (
        f"Its input is quantized for {Scaling.between(*calibrated)}, but {says} "
        f"{training.scaling.value}."
    )
    fix = "Run `ssdgate check` on it, with its pipeline.config if you have that."
    return [warns(evidence, fix, Cause.INPUT_RANGE, figure=Figure(_GAP, gap, WRONG_RANGE_GAP))]


def metadata_range(detector: Detector, training: Training) -> list[Judgement]:
    """Against a calibration that training bears out."""
    image, stated = detector.input, detector.metadata.scaling
    if not (image.calibrated and stated) or image.own_scaling or training.from_metadata:
        return []
    if calibration_gap(image.calibrated, training.scaling.value) > USUAL_CALIBRATION_GAP:
        return []
    takes_pixels, gap = "int" in image.tensor.dtype, calibration_gap(image.calibrated, stated)
    if gap <= WRONG_RANGE_GAP or (takes_pixels and stated == PIXELS):
        return [passes("Its metadata has the range that its input is quantized for.")]
    evidence = (
        f"Its metadata scales pixels to {stated}, but its input is quantized for "
        f"{Scaling.between(*image.calibrated)}."
    )
    judge = warns if takes_pixels else fails  # hosts do not scale an 8-bit input
    fix, figure = WriteMetadata(training.scaling.value), Figure(_GAP, gap, WRONG_RANGE_GAP)
    return [judge(evidence, fix, Cause.METADATA_MISMATCH, figure=figure)]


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


def has_wrong_ranges(export: Export) -> bool:
    detector = export.model.detector
    return bool(detector and (input_range(detector, export.training) or dummy_ranges(detector)))
