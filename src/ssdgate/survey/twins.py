"""An export beside its own float twin, surveyed as a pair of their own."""

from dataclasses import replace
from itertools import islice

from ssdgate.base.findings import ArtifactError, describe
from ssdgate.base.scaling import PIXELS, Scaling
from ssdgate.formats.detector import Sourced
from ssdgate.formats.twin import float_twin
from ssdgate.release.release import Export
from ssdgate.survey.pooling import Pool
from ssdgate.survey.runner import Runner
from ssdgate.survey.subject import Subject

PICTURES = 32


def survey_twin(subject: Subject) -> tuple[Subject, Subject] | None:
    """The export as compared with its twin, and the twin. None if it has none that runs."""
    survey, own, export = subject.survey, subject.runner, twin_export(subject.export)
    if not (own and export):
        return None
    twin = Runner(export, own.worker)
    twin.borrowed = own.borrowed
    ours, theirs = Pool(own, survey.tolerance(twin, own), None), Pool(twin, None, None)
    try:
        twin.start(survey.probe_pictures)
        known, earlier = subject.measured.sample, None
        for number, picture in enumerate(islice(survey.open_pictures([]), PICTURES)):
            expected = twin.read(picture)
            theirs.add(picture, expected, None, None)
            reading = known[number] if number < len(known) else own.read(picture)
            ours.add(picture, reading, expected, earlier)
            earlier = expected
    except ArtifactError:
        return None
    standard = Subject(survey, export, twin, None, theirs.measurements())
    compared = Subject(survey, subject.export, own, None, ours.measurements())
    return (compared, standard) if standard.sound else None


def twin_error(export: Export) -> str | None:
    """Return the error that prevents building a file's float twin, if there is one."""
    try:
        float_twin(export.detector)
    except Exception as error:
        return describe(error)
    return None


def twin_export(export: Export) -> Export | None:
    """Return the float twin of a file, or None if it has none or it cannot be built."""
    try:
        detector = float_twin(export.detector)
    except Exception:  # the twin check reports it, through `twin_error`
        return None
    if detector is None:
        return None
    fingerprint = f"twin of {export.artifact.fingerprint}"
    return replace(
        export,
        artifact=replace(export.artifact, detector=detector, fingerprint=fingerprint),
        contract=replace(export.fed, input=detector.input, scaling=_feed(export)),
    )


def _feed(export: Export) -> Sourced[Scaling]:
    """What training gave the network, if anything tells; else what the file makes of pixels."""
    image, fed, training = export.detector.input, export.fed.scaling, export.training
    if image.tensor.span is None or fed.value != PIXELS:
        return fed
    told = training.is_documented or training.by_convention or training.from_metadata
    trained = training.scaling.value
    # One 8-bit range cannot hold a mean for each channel, which is no fault of calibration.
    if (told or training.from_calibration) and not image.own_scaling and len({*trained.mean}) == 1:
        return training.scaling
    return Sourced(Scaling.between(*image.tensor.span), "its input's quantization")
