"""Finds quantization ranges that are wrong in themselves, or that explain a disagreement."""

import math
from functools import cache

from ssdgate.base.findings import Cause, Figure, Judgement, fails, inconclusive, passes, warns
from ssdgate.base.remedies import Declare, DecodeInFloat, Recalibrate, WriteMetadata
from ssdgate.base.scaling import (
    COMMON_SCALINGS,
    IMAGENET,
    PIXELS,
    SIGNED_UNIT,
    Scaling,
    calibration_gap,
)
from ssdgate.base.tolerances import (
    COARSE_SCORE_STEP,
    LEAST_GAINED_SCORES,
    SUSPECT_SCORE_STEP,
    TIMES_AS_MANY_SCORES,
    USUAL_CALIBRATION_GAP,
    WRONG_RANGE_GAP,
    Precision,
)
from ssdgate.base.wording import declaring
from ssdgate.detection.types import CONFIDENT
from ssdgate.diagnosis.experiments import SCALING, search
from ssdgate.diagnosis.pair import Pair
from ssdgate.formats.detector import Detector
from ssdgate.graph.io_spec import IOSpec
from ssdgate.release.release import Export
from ssdgate.release.spec import Training

_GAP = "gap to the training range, as a share of it"
_MAX_IMAGES = 32


def input_range(
    detector: Detector, training: Training, *, disagrees: bool = False, confirmed: bool = False
) -> list[Judgement]:
    """Judge the calibrated input range. `confirmed` means that a reference ran with training's."""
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
    """Warn if the calibrated range is not the one that a convention or metadata gives."""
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
    """Judge the metadata's normalization, if the calibrated range agrees with training."""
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


def shared_range(detector: Detector, *, disagrees: bool = False) -> list[Judgement]:
    """Report scores that share an 8-bit range with far larger values, such as boxes in pixels."""
    shared = detector.score_range().shared if detector.precision is Precision.INT8 else None
    limit = SUSPECT_SCORE_STEP if disagrees else COARSE_SCORE_STEP
    if shared is None or (step := (shared[1] - shared[0]) / 255) <= limit:
        return []
    effect = ", which rounds every score to 0" if step >= 2 else ""
    evidence = (
        f"Its scores share the 8-bit range {shared[0]:.3g}..{shared[1]:.3g} with its boxes, so "
        f"they are stored in steps of {step:.3g}{effect}."
    )
    figure = Figure("step between two scores", step, limit)
    return [fails(evidence, DecodeInFloat(), Cause.SHARED_RANGE, figure=figure)]


def has_wrong_ranges(export: Export) -> bool:
    detector = export.model.detector
    if detector is None:
        return False
    return bool(
        input_range(detector, export.training) or dummy_ranges(detector) or shared_range(detector)
    )


def verify_undocumented_range(pair: Pair, found: list[Judgement]) -> list[Judgement]:
    """Return `found`, corrected if the reference finds far more with another input range."""
    training, used = pair.case.export.training, pair.reference.spec
    calibrated = pair.own.detector.input.calibrated
    if calibrated is None or pair.images.generated or used.scaling.declared:
        return found
    if used.scaling.value != training.scaling.value:
        return found
    gaps = ((scaling, calibration_gap(calibrated, scaling)) for scaling in COMMON_SCALINGS)
    own = next((scaling for scaling, gap in gaps if gap <= USUAL_CALIBRATION_GAP), None)
    undocumented = training.by_convention or training.from_metadata
    if found and undocumented and own and (better := _finds_more_with(pair, own)):
        evidence = f"It is quantized for {own}, against {training.scaling.source}. But {better[1]}."
        return [inconclusive(evidence, Declare(scaling=own), about=pair.reference.name)]
    unproved = training.from_calibration or training.from_metadata
    usual = (IMAGENET, SIGNED_UNIT) if training.from_pytorch else (SIGNED_UNIT,)
    if unproved and not found and (better := _finds_more_with(pair, *usual)):
        evidence = f"Its input is quantized for {Scaling.between(*calibrated)}, but {better[1]}."
        also = f"If training did use that range, {declaring(Declare(scaling=used.scaling.value))}."
        fix = Recalibrate("wrong-range", better[0])
        return [fails(evidence, fix, Cause.INPUT_RANGE, also=also)]
    return found


def _finds_more_with(pair: Pair, *scalings: Scaling) -> tuple[Scaling, str] | None:
    """Return a scaling under which the reference finds far more, and the proof of that.

    A network that gets too faint an image finds the same objects, but fewer of them.
    """
    reference, counts = pair.reference, [0, 0]
    known = cache(lambda: [*pair.reference_case.predictions(_MAX_IMAGES)])

    def share_found_now(spec: IOSpec) -> float:
        now = then = kept = 0
        for picture, usual in known():
            changed = reference.predict_one(picture, spec)
            if usual.candidates and changed.candidates and not changed.violations:
                old, new = (c.scores >= CONFIDENT for c in (usual.candidates, changed.candidates))
                now, then, kept = now + old.sum(), then + new.sum(), kept + (old & new).sum()
        counts[:] = now, then
        return now / then if then >= LEAST_GAINED_SCORES and 2 * kept > now else math.inf

    experiment, enough = SCALING.among(*scalings), 1 / TIMES_AS_MANY_SCORES
    trial = search(reference.spec, [experiment], share_found_now, enough=enough)
    if trial is None or trial.error > enough:
        return None
    scaling = trial.setup.scaling.value
    return scaling, (
        f"in float it has {counts[1]} confident scores with pixels in {scaling}, and only "
        f"{counts[0]} with {reference.spec.scaling.value}"
    )


def wrong_ranges(pair: Pair) -> list[Judgement]:
    detector, training = pair.own.detector, pair.case.export.training
    # If the training range is undocumented, trust it only when the reference was run with it.
    same_scaling = pair.reference.spec.scaling.value == training.scaling.value
    disagrees = pair.disagrees and (training.is_documented or same_scaling)
    confirmed = same_scaling and (training.by_convention or training.from_metadata)
    found = input_range(detector, training, disagrees=disagrees, confirmed=confirmed)
    found = verify_undocumented_range(pair, found)
    found += dummy_ranges(detector, disagrees=pair.disagrees)
    return [*found, *shared_range(detector, disagrees=pair.disagrees)]
