"""Compares an export with its own dequantized model."""

from dataclasses import replace

from ssdgate.base.findings import ModelError, describe
from ssdgate.base.scaling import PIXELS, Scaling
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.measurements import Accumulator
from ssdgate.formats.dequantized import dequantized_model
from ssdgate.graph.io_spec import Sourced
from ssdgate.release.release import Export
from ssdgate.subjects.model import ModelSubject

PICTURES = 32


def evaluate_dequantized(case: Case) -> tuple[Case, Case] | None:
    """Return cases for the export and its dequantized model, or None if that cannot be run."""
    if not (case.subject.readable and (export := dequantized_export(case.export))):
        return None
    own, in_float = case.subject, ModelSubject(export, case.subject.worker)
    in_float.reader.shared_decoder = own.shared_decoder
    ours = Accumulator(own, case.tolerance_with(in_float), None)
    theirs, earlier = Accumulator(in_float, None, None), None
    try:
        in_float.start(case.images.probes)
        for picture, prediction in case.predictions(PICTURES):
            expected = in_float.predict_one(picture)
            theirs.add(picture, expected, None, None)
            ours.add(picture, prediction, expected, earlier)
            earlier = expected
    except ModelError:
        return None
    reference = replace(case, subject=in_float, measured=theirs.measurements(), cache={})
    compared = replace(case, measured=ours.measurements(), cache={})
    return (compared, reference) if reference.valid else None


def dequantizing_error(export: Export) -> str | None:
    """Return the error that prevents dequantizing a file, if there is one."""
    try:
        dequantized_model(export.detector)
    except Exception as error:
        return describe(error)
    return None


def dequantized_export(export: Export) -> Export | None:
    """Return a file's dequantized model, or None if it has none or it cannot be built."""
    try:
        detector = dequantized_model(export.detector)
    except Exception:  # reported through `dequantizing_error`
        return None
    if detector is None:
        return None
    fingerprint = f"dequantized {export.model.fingerprint}"
    return replace(
        export,
        model=replace(export.model, detector=detector, fingerprint=fingerprint),
        spec=replace(export.spec, input=detector.input, scaling=_scaling(export)),
    )


def _scaling(export: Export) -> Sourced[Scaling]:
    """Return training's normalization if it is known, or else the input's quantization range."""
    image, given, training = export.detector.input, export.spec.scaling, export.training
    if image.tensor.value_range is None or given.value != PIXELS:
        return given
    told = training.is_documented or training.by_convention or training.from_metadata
    trained = training.scaling.value
    # One 8-bit range cannot hold a mean for each channel, which is no fault of calibration.
    if (told or training.from_calibration) and not image.own_scaling and len({*trained.mean}) == 1:
        return training.scaling
    return Sourced(Scaling.between(*image.tensor.value_range), "its input's quantization")
