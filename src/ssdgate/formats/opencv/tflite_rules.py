"""What keeps OpenCV from running a TFLite file rightly."""

import numpy as np
from flatbuffers import flexbuffers
from packaging.version import Version

from ssdgate.base.tolerances import Precision
from ssdgate.formats.model_file import ModelFile
from ssdgate.formats.opencv import rules
from ssdgate.formats.opencv.rules import FIFTH, NEWEST, Problems, refused, unconfirmed
from ssdgate.formats.tflite.file import POSTPROCESS, File, vector

# By the first version that gave LiteRT's results on a whole detector with each of them.
_OPERATORS = {
    "4.10": f"""ADD CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEQUANTIZE LOGISTIC PACK RESHAPE
        SOFTMAX {POSTPROCESS}""",
    "5.1": "MAX_POOL_2D MUL PAD RESIZE_NEAREST_NEIGHBOR SLICE SUB TRANSPOSE",
}
_EXPORT_AGAIN = "Run `ssdgate export` on its float source, with this target."
_FLOAT_OPTIONS = ("nms_iou_threshold", "nms_score_threshold", *(f"{a}_scale" for a in "yxhw"))
# OpenCV takes the names of the options to end at the first byte with the value 10, which is their
# number in TF2's files. It then reads 4 bytes for each, starting this much later.
_END_OF_NAMES, _TO_THE_VALUES = b"\x0a", 25


def problems(model: ModelFile, version: Version) -> Problems:
    file, detector = File(model.path.read_bytes()), model.readable
    yield from rules.other_operators((name for name, _ in file.operators), _OPERATORS, version)
    weights = {file.tensors[index].dtype for index in file.constants}
    if detector.precision is Precision.DYNAMIC or "uint8" in weights:
        yield refused("It cannot load uint8 or dynamic-range weights.", _EXPORT_AGAIN)
    if detector.input.tensor.dtype != "float32" or detector.input.size is None:
        yield unconfirmed("an input that is not float32 of a fixed size")
    for operator in (operator for name, operator in file.operators if name == POSTPROCESS):
        if not _reads_rightly(file.options(operator)):
            message = f"It reads the options of {POSTPROCESS} only as TF2's exporter stores them."
            yield refused(message, _EXPORT_AGAIN)
        if detector.head.converter == "softmax":
            yield refused(
                "It takes a softmax's background for a class, whose rows push out the objects.",
                f"Use OpenCV {NEWEST} and an ONNX file.",
            )
    if version == FIFTH and len(file.outputs) > 1 and not detector.head.nms_op:
        yield refused("It returns only one of the raw outputs.", f"Use OpenCV {NEWEST}.")

    def shapes(kind: str) -> list[list[tuple[int | None, ...]]]:
        inputs = (vector(operator, "Inputs") for name, operator in file.operators if name == kind)
        return [[file.tensors[index].shape or () for index in own] for own in inputs]

    if any(first[2:] == (1, 4) for first, *_ in shapes("CONCATENATION")):
        message = "It reorders box offsets that have TF1's shape, [1, anchors, 1, 4]."
        yield refused(message, _EXPORT_AGAIN)
    sizes = (own[0][1:3] for own in shapes("DEPTHWISE_CONV_2D") if own[1][1:3] == (3, 3))
    yield from rules.thin_depthwise_layers(sizes)


def _reads_rightly(options: bytes) -> bool:
    """Return whether OpenCV, which does not parse the options, finds their true values."""
    names, _, _ = options.partition(_END_OF_NAMES)
    places = enumerate(sorted(names.split(b"\0")[:-1]))
    start = len(names) + _TO_THE_VALUES
    read = {name: options[start + 4 * n : start + 4 * n + 4] for n, name in places}
    stored = flexbuffers.Loads(options)
    types = dict.fromkeys(_FLOAT_OPTIONS, "<f4") | {"max_detections": "<i4"}
    return all(
        read.get(name.encode()) == np.array(stored[name]).astype(dtype).tobytes()
        for name, dtype in types.items()
    )
