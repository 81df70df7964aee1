"""Evidence of the range and size that the network was trained on, strongest first."""

from collections.abc import Sequence

from ssdgate.formats.artifact import COMMON_SCALINGS, SIGNED_UNIT, Detector, Scaling
from ssdgate.formats.pipeline import Pipeline
from ssdgate.images.picture import Size
from ssdgate.release.contract import CALIBRATION, Sourced, Training

_USUAL_SIZE = (300, 300)


def weigh_evidence(detectors: Sequence[Detector], pipelines: Sequence[Pipeline]) -> Training:
    """`detectors` come most faithful first."""
    return Training(scaling=_scaling(detectors, pipelines), size=_size(detectors, pipelines))


def holds(calibrated: tuple[float, float], scaling: Scaling) -> bool:
    """Whether a quantizer's range is that of a scaling, give or take what calibration saw."""
    low, high = scaling.span
    return max(abs(calibrated[0] - low), abs(calibrated[1] - high)) <= 0.1 * (high - low)


def _scaling(detectors: Sequence[Detector], pipelines: Sequence[Pipeline]) -> Sourced[Scaling]:
    # Only TensorFlow's own graphs count: a converted file's scaling may be the very mistake.
    for detector in detectors:
        if detector.runtime == "tensorflow" and detector.input.own_scaling:
            return Sourced(detector.input.own_scaling, "the TensorFlow graph's preprocessing")
    for pipeline in pipelines:
        if pipeline.scaling:
            return Sourced(pipeline.scaling, "the feature extractor in pipeline.config")
    ranges = [d.input.calibrated for d in detectors if d.input.calibrated]
    for scaling in COMMON_SCALINGS:
        if any(holds(calibrated, scaling) for calibrated in ranges):
            return Sourced(scaling, CALIBRATION)
    return Sourced(SIGNED_UNIT, "the convention of MobileNets")


def _size(detectors: Sequence[Detector], pipelines: Sequence[Pipeline]) -> Sourced[Size]:
    for pipeline in pipelines:
        if pipeline.size:
            return Sourced(pipeline.size, "pipeline.config")
    for detector in detectors:
        if detector.input.size:
            return Sourced(detector.input.size, "another export")
    return Sourced(_USUAL_SIZE, "a guess: the usual size", guessed=True)
