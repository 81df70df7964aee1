"""An export beside its own float twin, surveyed as a pair of their own."""

from dataclasses import replace
from itertools import islice

from ssdgate.base.findings import ModelError, describe
from ssdgate.base.scaling import PIXELS, Scaling
from ssdgate.evaluation.accumulator import Accumulator
from ssdgate.evaluation.case import Case
from ssdgate.formats.dequantized import dequantized_model
from ssdgate.formats.detector import Sourced
from ssdgate.release.release import Export
from ssdgate.subjects.model import ModelSubject

PICTURES = 32


def evaluate_dequantized(case: Case) -> tuple[Case, Case] | None:
    """The export as compared with its twin, and the twin. None if it has none that runs."""
    evaluation, own, export = case.evaluation, case.subject, dequantized_export(case.export)
    if not (own and export):
        return None
    dequantized = ModelSubject(export, own.worker)
    dequantized.shared_decoder = own.shared_decoder
    ours, theirs = (
        Accumulator(own, evaluation.tolerance(dequantized, own), None),
        Accumulator(dequantized, None, None),
    )
    try:
        dequantized.start(evaluation.probe_pictures)
        known, earlier = case.measured.sample, None
        for number, picture in enumerate(islice(evaluation.open_pictures([]), PICTURES)):
            expected = dequantized.predict_one(picture)
            theirs.add(picture, expected, None, None)
            prediction = known[number] if number < len(known) else own.predict_one(picture)
            ours.add(picture, prediction, expected, earlier)
            earlier = expected
    except ModelError:
        return None
    reference_case = Case(evaluation, export, dequantized, None, theirs.measurements())
    compared = Case(evaluation, case.export, own, None, ours.measurements())
    return (compared, reference_case) if reference_case.valid else None


def dequantizing_error(export: Export) -> str | None:
    """Return the error that prevents building a file's float twin, if there is one."""
    try:
        dequantized_model(export.detector)
    except Exception as error:
        return describe(error)
    return None


def dequantized_export(export: Export) -> Export | None:
    """Return the float twin of a file, or None if it has none or it cannot be built."""
    try:
        detector = dequantized_model(export.detector)
    except Exception:  # the twin check reports it, through `dequantizing_error`
        return None
    if detector is None:
        return None
    fingerprint = f"twin of {export.model.fingerprint}"
    return replace(
        export,
        model=replace(export.model, detector=detector, fingerprint=fingerprint),
        known_spec=replace(export.spec, input=detector.input, scaling=_feed(export)),
    )


def _feed(export: Export) -> Sourced[Scaling]:
    """What training gave the network, if anything tells; else what the file makes of pixels."""
    image, fed, training = export.detector.input, export.spec.scaling, export.training
    if image.tensor.value_range is None or fed.value != PIXELS:
        return fed
    told = training.is_documented or training.by_convention or training.from_metadata
    trained = training.scaling.value
    # One 8-bit range cannot hold a mean for each channel, which is no fault of calibration.
    if (told or training.from_calibration) and not image.own_scaling and len({*trained.mean}) == 1:
        return training.scaling
    return Sourced(Scaling.between(*image.tensor.value_range), "its input's quantization")
