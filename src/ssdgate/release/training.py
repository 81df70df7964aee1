"""Infers the input range and size that the network was trained on."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from ssdgate.base.scaling import (
    COMMON_SCALINGS,
    IMAGENET,
    MEAN_SUBTRACTED,
    PIXELS,
    SIGNED_UNIT,
    Scaling,
    calibration_gap,
)
from ssdgate.base.tolerances import USUAL_CALIBRATION_GAP
from ssdgate.base.wording import CONFIG_NAME
from ssdgate.formats.detector import METADATA, Detector
from ssdgate.formats.model_file import ModelFile
from ssdgate.graph.conv_weights import ConvWeights
from ssdgate.graph.io_spec import IOSpec, Sourced, by_convention
from ssdgate.images.picture import Resize, Size
from ssdgate.release.spec import Training
from ssdgate.sidefiles.pipeline import Pipeline

_DEPTHWISE = 9  # weights in a filter, as MobileNets have
_SMALL_WEIGHTS = 0.1  # the norm of a first layer's weights, divided by that of its biases


def infer_training(
    models: Sequence[ModelFile],
    pipelines: Sequence[Pipeline],
    declared: Sequence[Scaling | None] = (),
) -> Training:
    """Weigh the evidence. `models` come best first, and `declared` is each one's normalization."""
    detectors = [model.detector for model in models if model.detector]
    # Only a head that knows how its kind is preprocessed states a pad value.
    if alike := [d.spec for d in detectors if d.spec.pad_value]:
        return _by_its_kind(min(alike, key=lambda spec: spec.scaling.assumed), detectors)
    # Only training's own graphs count: a converted file's preprocessing may be the very mistake.
    graphs = [m.detector for m in models if m.detector and m.source_rank is not None]
    documented, calibrated = _documented(graphs, pipelines), _calibrated(detectors)
    # A complete model that takes any size still has the preprocessing of the training graph.
    whole = [d for d in detectors if d.input.own_resize and d.outputs]
    # If the exporter has a convention, the file under test must not decide how the reference is
    # normalized, unless it shows the range of another of the API's feature extractors.
    conventional = any(detector.takes_training_range for detector in detectors)
    # If calibration confirms the convention, then metadata that contradicts it is wrong.
    confirmed = conventional and calibrated and calibrated.value == SIGNED_UNIT
    if conventional and calibrated and calibrated.value not in (IMAGENET, MEAN_SUBTRACTED):
        calibrated = None
    stated = (d.metadata.scaling for d in detectors if not (d.input.own_scaling or confirmed))
    described = next((Sourced(s, METADATA) for s in stated if s and s != PIXELS), None)
    for scaling in filter(None, (d.input.own_scaling for d in whole if conventional)):
        if not described and any(map(scaling.is_close, (IMAGENET, MEAN_SUBTRACTED))):
            described = Sourced(scaling, "the preprocessing in a whole model")
    from_pytorch = not graphs and any(d.head.from_pytorch for d in detectors)
    if from_pytorch and not (documented or described) and (known := _in_pytorch(models, declared)):
        described, calibrated = known, None
    depthwise = from_pytorch and any(k.filters.shape[1] == _DEPTHWISE for k in detectors[0].convs())
    usual = by_convention(SIGNED_UNIT, "the convention of MobileNets")
    if from_pytorch and not depthwise:
        usual = by_convention(IMAGENET, "PyTorch's convention")
    if not (conventional or documented or described) and _has_weights_for_pixels(detectors):
        usual = Sourced(PIXELS, "the small weights of its first layer")
        if calibrated and calibrated.value not in (PIXELS, MEAN_SUBTRACTED):
            calibrated = None
    return Training(
        from_pytorch=from_pytorch,
        scaling=documented or described or calibrated or usual,
        size=_size(detectors, pipelines),
        resize=_resize(graphs or whole, pipelines, beside_tflite=conventional),
        sides=next((pipeline.sides for pipeline in pipelines if pipeline.size), None),
        is_documented=documented is not None,
        by_convention=conventional and not (documented or described or calibrated),
        from_calibration=not (documented or described) and calibrated is not None,
    )


def _by_its_kind(convention: IOSpec, detectors: Sequence[Detector]) -> Training:
    """Return the training of a kind of detector whose preprocessing is always the same."""
    size = _size(detectors, ())
    return Training(
        scaling=convention.scaling,
        size=convention.size if size.guessed else size,
        resize=convention.resize,
        sides=None,
        is_documented=not convention.scaling.assumed,
        by_convention=convention.scaling.assumed,
        from_calibration=False,
        from_pytorch=True,
        convention=convention,
    )


def _has_weights_for_pixels(detectors: Sequence[Detector]) -> bool:
    """Return whether every model's first layer would hardly notice an image in 0..1 or -1..1.

    Batch norm scales a first layer so that the training images move its outputs about as much as
    its biases do. docs/inputs.md has the measurements.
    """

    def is_small(first: ConvWeights) -> bool:
        if first.gain is None or first.bias is None:
            return False
        weights = np.linalg.norm(first.filters * first.gain[:, None])
        return bool(weights < _SMALL_WEIGHTS * np.linalg.norm(first.bias))

    if any(detector.input.own_scaling for detector in detectors):
        return False
    firsts = [conv for d in detectors for conv in d.convs()[:1] if conv.sees_the_image]
    return bool(firsts) and all(map(is_small, firsts))


def _documented(
    graphs: Sequence[Detector], pipelines: Sequence[Pipeline]
) -> Sourced[Scaling] | None:
    for detector in graphs:
        if detector.input.own_scaling:
            return Sourced(detector.input.own_scaling, "the TensorFlow graph's preprocessing")
    for pipeline in pipelines:
        if pipeline.scaling:
            return Sourced(pipeline.scaling, "the feature extractor in pipeline.config")
    return None


def _in_pytorch(
    models: Sequence[ModelFile], declared: Sequence[Scaling | None]
) -> Sourced[Scaling] | None:
    """Return the normalization that a complete model contains, or that the config declares."""
    for model, scaling in zip_longest(models, declared):
        if (detector := model.detector) and detector.input.own_scaling:
            return Sourced(detector.input.own_scaling, "the preprocessing in a whole model")
        if detector and scaling and detector.outputs is None:
            return Sourced(scaling, f"declared in {CONFIG_NAME}")
    return None


def _calibrated(detectors: Sequence[Detector]) -> Sourced[Scaling] | None:
    inputs = (detector.input for detector in detectors)
    ranges = [image.calibrated for image in inputs if image.calibrated and not image.own_scaling]
    for scaling in COMMON_SCALINGS:
        if any(calibration_gap(found, scaling) <= USUAL_CALIBRATION_GAP for found in ranges):
            return Sourced(scaling, "a quantized export's input range")
    return None


def _resize(
    graphs: Sequence[Detector], pipelines: Sequence[Pipeline], *, beside_tflite: bool
) -> Sourced[Resize]:
    own = next((graph.input.own_resize for graph in graphs if graph.input.own_resize), None)
    configured = [p.resize for p in pipelines if p.resize]
    # The TFLite exporter cannot pad, so a release may hold a second config that stretches.
    if own and (own in configured or not configured or (own == "pad" and beside_tflite)):
        return Sourced(own, "the graph's own preprocessing")
    if configured:
        return Sourced(configured[0], "the image resizer in pipeline.config")
    return IOSpec.resize


def _size(detectors: Sequence[Detector], pipelines: Sequence[Pipeline]) -> Sourced[Size]:
    for pipeline in pipelines:
        if pipeline.size:
            return Sourced(pipeline.size, "pipeline.config")
    for detector in detectors:
        if detector.input.network_size:
            return Sourced(detector.input.network_size, "another export")
    return IOSpec.size
