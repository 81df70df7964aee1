"""Whether a file's outputs depend on the image at all."""

import contextlib
import math
from collections.abc import Sequence

import numpy as np

from ssdgate.base.findings import ModelError
from ssdgate.base.tolerances import (
    FAINT_RESPONSE,
    LEAST_RESPONSE,
    NARROWEST_INPUT_RANGE,
    TIMES_AS_RESPONSIVE,
)
from ssdgate.detection.types import Array
from ssdgate.diagnosis.experiments import SCALING, search
from ssdgate.evaluation.case import Case, once
from ssdgate.graph.io_spec import IOSpec
from ssdgate.subjects.prediction import Prediction


@once
def response_of(case: Case) -> float | None:
    with contextlib.suppress(ModelError):
        return _response(case, None)
    return None


@once
def ignores_its_input(case: Case) -> bool:
    """Return whether a model gives the same outputs for every image, however that is scaled."""
    response = response_of(case)
    constant = response is not None and response < LEAST_RESPONSE
    return constant and not more_responsive_preprocessing(case)


def more_responsive_preprocessing(case: Case) -> tuple[IOSpec, float] | None:
    """Return a normalization under which the outputs change far more, and by how much."""
    usual, used = response_of(case), case.export.spec
    own = case.export.detector.input.own_scaling
    flattens = own is not None and own.value_range[1] - own.value_range[0] < NARROWEST_INPUT_RANGE
    if usual is None or (usual > FAINT_RESPONSE and not flattens):
        return None
    enough = max((2 if flattens else TIMES_AS_RESPONSIVE) * usual, FAINT_RESPONSE)

    def least_share(spec: IOSpec) -> float:
        return enough / response if (response := _response(case, spec) or 0) > enough else math.inf

    with contextlib.suppress(ModelError):
        if trial := search(used, [SCALING], least_share, enough=1):
            return trial.setup, enough / trial.error
    return None


def _response(case: Case, spec: IOSpec | None) -> float | None:
    """Return the largest change of any output between images, or None if all are empty."""
    subject = case.subject
    values = [_values(subject.predict_one(picture, spec)) for picture in case.images.probes]
    if not any(value.size for value in values):
        return None
    if len({value.shape for value in values}) > 1:
        return 1.0
    return float(np.ptp(np.stack(values), axis=0).max())


def _values(prediction: Prediction) -> Array:
    parts: Sequence[Array] = [*prediction.tensors.values()]
    if prediction.candidates:
        parts = prediction.candidates.scores, np.clip(prediction.candidates.boxes, -10, 10)
    elif prediction.detections is not None:
        parts = prediction.detections.scores, prediction.detections.boxes
    return np.concatenate([np.ravel(part).astype(float) for part in parts])
