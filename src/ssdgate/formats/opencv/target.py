"""Judges a file for `--target opencv==VERSION`, without running OpenCV."""

from dataclasses import replace

from packaging.version import Version

from ssdgate.base.findings import Judgement, Outcome, inconclusive, passes
from ssdgate.base.tolerances import Precision
from ssdgate.formats.model_file import ModelFile
from ssdgate.formats.opencv import tflite_rules
from ssdgate.formats.opencv.rules import FIRST, NEWEST, TRY_IT, Problems, refused, unconfirmed
from ssdgate.formats.tensorflow.opencv import has_a_text_graph

NAME = "opencv"
FORMATS = ("onnx", "tflite")
_EXPORT = "Run `ssdgate export` on it, with this target."


def kind_for(source: ModelFile, version: str) -> str:
    """Return the kind of `ssdgate export` from this source that the version runs best."""
    has_nms = Version(version) >= NEWEST and source.format != "tflite"
    return "onnx" if source.format == "onnx" or has_nms else "tflite-float"


def judge(model: ModelFile, version: str) -> Judgement:
    """Pass a file only if it has no known problem, and nothing that the version was not run on."""
    target, wanted = f"{NAME} {version}", Version(version)
    if wanted < FIRST:
        message = f"It was not checked against {target}: the oldest that ssdgate knows is {FIRST}."
        return inconclusive(message, TRY_IT)
    found = [*_problems(model, wanted)]
    for outcome in (Outcome.FAIL, Outcome.INCONCLUSIVE):
        if worst := [judgement for judgement in found if judgement.outcome is outcome]:
            message = f"For {target}: {' '.join(judgement.message for judgement in worst)}"
            if wanted > NEWEST and model.format in FORMATS:
                return inconclusive(f"{message} ssdgate knows OpenCV up to {NEWEST}.", TRY_IT)
            fix, *others = dict.fromkeys(str(judgement.fix) for judgement in worst)
            return replace(worst[0], message=message, fix=fix, also=" ".join(others))
    rows = " It returns rows [1, 1, N, 7], with classes from 1." * bool(model.readable.head.nms_op)
    return passes(f"{target} is known to run all its operators, but was not run on it.{rows}")


def _problems(model: ModelFile, version: Version) -> Problems:
    if model.format not in FORMATS:
        yield _judge_another_format(model, version)
        return
    if model.detector is None:
        yield unconfirmed("a graph that ssdgate cannot read")
        return
    if model.format == "tflite":
        found = tflite_rules.problems(model, version)
    else:
        from ssdgate.formats.opencv import onnx_rules  # imports ONNX

        found = onnx_rules.problems(model.path, version)
    # Of files with the same operators in these precisions, OpenCV runs some and refuses others.
    precision = model.detector.precision
    if precision.quantized or (precision is Precision.FLOAT16 and model.format == "onnx"):
        yield unconfirmed(f"{precision} weights")
        found = (judgement for judgement in found if judgement.outcome is Outcome.FAIL)
    yield from found


def _judge_another_format(model: ModelFile, version: Version) -> Judgement:
    if model.format == "saved_model" or (model.format == "frozen_graph" and version >= NEWEST):
        return refused("It has no importer for this TensorFlow file.", _EXPORT)
    is_whole = model.format == "frozen_graph" and model.detector and model.detector.outputs
    if is_whole and not has_a_text_graph(model.path):
        return refused("It loads a frozen SSD only with a text graph that is made for it.", _EXPORT)
    return inconclusive("ssdgate checks only ONNX and TFLite files for it.", TRY_IT)
