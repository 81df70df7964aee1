"""How far each healthy file's float twin is from the float model that it was made from."""

from contextlib import closing

import numpy as np

from ssdgate.detection.candidate_errors import CandidateErrors
from ssdgate.detection.types import FAINT
from ssdgate.evaluation.dequantized import evaluate_dequantized
from ssdgate.evaluation.session import Session
from support.running import request

_PHOTOS, _MODELS = "public/photos/coco", "public/models"
_FACES = "face-detection-retail-0004"
# The float model, its images, and the files that were made from it.
PAIRS = (
    (
        "retrained/healthy/frozen_inference_graph.pb",
        "retrained/images",
        *(
            f"retrained/healthy/tflite/model_{n}.tflite"
            for n in ("fp16", "dynamic_range", "int8", "uint8")
        ),
    ),
    (
        "retrained/qat/frozen_inference_graph.pb",
        "retrained/images",
        "retrained/qat/model_qat_uint8.tflite",
    ),
    (
        "tf2/healthy/tflite/model_float.tflite",
        "tf2/images",
        *(
            f"tf2/healthy/tflite/model_{n}.tflite"
            for n in ("fp16", "dynamic_range", "int8", "uint8")
        ),
    ),
    (
        "pytorch/healthy/openvino/heads.xml",
        "pytorch/images",
        "pytorch/healthy/openvino/heads_int8.xml",
    ),
    (
        f"{_MODELS}/coco_ssd_mobilenet_v1_float",
        _PHOTOS,
        f"{_MODELS}/coco_ssd_mobilenet_v1_quant/no_metadata.tflite",
    ),
    (
        f"{_MODELS}/aizoo_face_mask/face_mask_detection.tflite",
        _PHOTOS,
        f"{_MODELS}/aizoo_face_mask_int8",
    ),
    (f"{_MODELS}/{_FACES}/FP32", _PHOTOS, f"{_MODELS}/{_FACES}/FP16-INT8"),
    ("published/omz2021_face/FP32", _PHOTOS, "published/omz2021_face/FP16-INT8"),
)


def errors(corpus):
    """Each file, with the errors of its twin and then of itself.

    Those are the mean gap over the scores of 0.3 or more, and the score error of the heads check.
    """
    names, requests = [], []
    for source, images, *files in PAIRS:
        names += files
        requests += (
            request(corpus / name, reference=corpus / source, images=corpus / images)
            for name in files
        )
    with closing(Session(requests)) as session:
        for name, survey in zip(names, session.evaluations, strict=True):
            survey.run(survey.cases)
            reference, subject = survey.cases
            runners = reference.subject, evaluate_dequantized(subject)[1].subject, subject.subject
            runs = [[r.predict_one(p).candidates for r in runners] for p in survey.images.open()]
            yield name, [e for n in (1, 2) for e in _errors([(run[0], run[n]) for run in runs])]


def _errors(pairs):
    gaps = [np.abs(a.scores - b.scores)[np.maximum(a.scores, b.scores) >= FAINT] for a, b in pairs]
    return float(np.concatenate(gaps).mean()), CandidateErrors.of(pairs).score_error
