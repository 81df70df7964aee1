"""Whether a file's outputs depend on the image at all."""

import contextlib
from collections.abc import Sequence

import numpy as np

from ssdgate.base.findings import ArtifactError
from ssdgate.detection.types import Array
from ssdgate.diagnosis.feeding import other_feeds
from ssdgate.release.contract import Contract
from ssdgate.survey.reading import Reading
from ssdgate.survey.subject import Subject, once

LEAST_RESPONSE = 1e-4
# docs/checks.md has the measurements.
_FAINT_RESPONSE, _LIVELIER = 0.02, 10
_NARROWEST_RANGE = 0.1  # that any network is trained on


@once
def response_of(subject: Subject) -> float | None:
    with contextlib.suppress(ArtifactError):
        return _response(subject, None)
    return None


@once
def ignores_its_input(subject: Subject) -> bool:
    """Return whether a model gives the same outputs for every image, however that is scaled."""
    response = response_of(subject)
    return response is not None and response < LEAST_RESPONSE and not livelier_feed(subject)


def livelier_feed(subject: Subject) -> tuple[Contract, float] | None:
    """Pixels that are scaled down once too often leave a nearly flat image."""
    usual, fed = response_of(subject), subject.export.fed
    own = subject.export.detector.input.own_scaling
    flattens = own is not None and own.span[1] - own.span[0] < _NARROWEST_RANGE
    if usual is None or (usual > _FAINT_RESPONSE and not flattens):
        return None
    enough = max((2 if flattens else _LIVELIER) * usual, _FAINT_RESPONSE)
    with contextlib.suppress(ArtifactError):
        for feed in (other for other in other_feeds(fed) if other.channels == fed.channels):
            if (response := _response(subject, feed) or 0) > enough:
                return feed, response
    return None


def _response(subject: Subject, contract: Contract | None) -> float | None:
    """The largest change of one value over unlike pictures. None if it lists nothing on any."""
    runner = subject.runner
    assert runner
    values = [_values(runner.read(picture, contract)) for picture in subject.survey.probe_pictures]
    if not any(value.size for value in values):
        return None
    if len({value.shape for value in values}) > 1:
        return 1.0
    return float(np.ptp(np.stack(values), axis=0).max())


def _values(reading: Reading) -> Array:
    parts: Sequence[Array] = [*reading.returned.values()]
    if reading.heads:
        parts = reading.heads.scores, np.clip(reading.heads.boxes, -10, 10)
    elif reading.detections is not None:
        parts = reading.detections.scores, reading.detections.boxes
    return np.concatenate([np.ravel(part).astype(float) for part in parts])
