"""Runs model files as an application does, with each runtime's own interface.

These functions run in a child process, because a broken file can crash its runtime. Each runtime
is imported on first use, so that only those in use need to be installed.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from generators.judge import yolo
from generators.judge.comparison import Detection
from generators.model import Array
from generators.specs import Spec

TF1_ORDER = ("boxes", "classes", "scores", "count")
TF2_ORDER = ("scores", "boxes", "count", "classes")
_API_OUTPUTS = ("detection_boxes", "detection_classes", "detection_scores", "num_detections")

Answers = Iterator[list[Detection]]


def detect(
    file: Path, spec: Spec, images: Sequence[Array], order: Sequence[str], reads_count: bool
) -> list[list[Detection]]:
    """Return the detections on each image.

    `order` is that of a TFLite file's outputs. Without `reads_count`, all its rows are read.
    """
    if spec.is_yolo:
        return [*yolo.detect(file, spec, images)]
    if file.suffix == ".tflite":
        return [*_litert(file, spec, images, order, reads_count)]
    if file.name == "saved_model.pb":
        return [*_saved_model(file, images)]
    run = {".pb": _frozen_graph, ".xml": _openvino, ".onnx": _onnx_runtime}[file.suffix]
    return [*run(file, spec, images)]


def tflite_operators(file: Path) -> list[tuple[str, str, list[int]]]:
    """Return each operator's name, the type of its first input and its output tensors, in order."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(file))
    types = {t["index"]: np.dtype(t["dtype"]).name for t in interpreter.get_tensor_details()}
    return [
        (operator["op_name"], types[operator["inputs"][0]], operator["outputs"].tolist())
        for operator in interpreter._get_ops_details()  # LiteRT has no public equivalent
    ]


def _litert(
    file: Path, spec: Spec, images: Sequence[Array], order: Sequence[str], reads_count: bool
) -> Answers:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(file), num_threads=1)
    interpreter.allocate_tensors()
    (port,) = interpreter.get_input_details()
    for pixels in images:
        # An application gives an 8-bit model the pixels, whatever range the file states.
        if np.issubdtype(port["dtype"], np.integer):
            values = pixels.astype(int) + np.iinfo(port["dtype"]).min
        else:
            values = (pixels - np.array(spec.mean)) / spec.std
        interpreter.set_tensor(port["index"], values[None].astype(port["dtype"]))
        interpreter.invoke()
        tensors = (interpreter.get_tensor(o["index"]) for o in interpreter.get_output_details())
        outputs = dict(zip(order, tensors, strict=True))
        if outputs["count"].size != 1:
            raise ValueError(f"its outputs are not in the order {', '.join(order)}")
        count = int(outputs["count"].item()) if reads_count else None
        yield _detections(*(outputs[name][0, :count] for name in ("boxes", "classes", "scores")))


def _frozen_graph(file: Path, spec: Spec, images: Sequence[Array]) -> Answers:
    import tensorflow as tf

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(file.read_bytes()), name="")
        fetches = {name: f"{name}:0" for name in _API_OUTPUTS}
        for pixels in images:
            yield _read_api_outputs(session.run(fetches, {"image_tensor:0": pixels[None]}))


def _saved_model(file: Path, images: Sequence[Array]) -> Answers:
    import tensorflow as tf

    model = tf.saved_model.load(str(file.parent))
    for pixels in images:
        outputs = model.signatures["serving_default"](input_tensor=tf.constant(pixels[None]))
        yield _read_api_outputs({name: tensor.numpy() for name, tensor in outputs.items()})


def _openvino(file: Path, spec: Spec, images: Sequence[Array]) -> Answers:
    import openvino as ov

    # Some processors would otherwise compute in bfloat16.
    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    model = ov.Core().compile_model(str(file), "CPU", options)
    ports = {name.removesuffix(":0"): port for port in model.outputs for name in port.get_names()}
    channels_first = model.input().get_partial_shape()[1] == 3
    for pixels in images:
        if "labels" in ports:
            results = model(_torchvision_input(pixels))
            yield _read_torchvision_outputs({n: results[p] for n, p in ports.items()}, spec)
            continue
        batch = (pixels.transpose(2, 0, 1) if channels_first else pixels)[None]
        results = model(np.ascontiguousarray(batch, model.input().get_element_type().to_dtype()))
        if "detection_boxes" in ports:
            yield _read_api_outputs({name: results[port] for name, port in ports.items()})
        else:
            yield _read_detection_output(results[0])


def _onnx_runtime(file: Path, spec: Spec, images: Sequence[Array]) -> Answers:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(file), options, ["CPUExecutionProvider"])
    (port,) = session.get_inputs()
    names = [output.name.removesuffix(":0") for output in session.get_outputs()]
    for pixels in images:
        batch = _torchvision_input(pixels) if "labels" in names else pixels[None]
        outputs = dict(zip(names, session.run(None, {port.name: batch}), strict=True))
        if "labels" in names:
            yield _read_torchvision_outputs(outputs, spec)
        else:
            yield _read_api_outputs(outputs)


def _torchvision_input(pixels: Array) -> Array:
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None] / 255, np.float32)


def _read_torchvision_outputs(outputs: Mapping[str, Array], spec: Spec) -> list[Detection]:
    """Read boxes in pixels with x first. With softmax, label 0 is the background."""
    boxes = outputs["boxes"][:, [1, 0, 3, 2]] / np.tile(spec.size, 2)
    return _detections(boxes, outputs["labels"] - (spec.activation == "softmax"), outputs["scores"])


def _read_api_outputs(outputs: Mapping[str, Array]) -> list[Detection]:
    """Read the Object Detection API's outputs, whose classes count from 1."""
    count = int(outputs["num_detections"].item())
    boxes, classes, scores = (outputs[name][0, :count] for name in _API_OUTPUTS[:3])
    return _detections(boxes, classes - 1, scores)


def _read_detection_output(output: Array) -> list[Detection]:
    """Read rows of image, class from 1, score and corners with x first. Image -1 ends them."""
    rows = output.reshape(-1, 7)
    rows = rows[np.cumsum(rows[:, 0] < 0) == 0]
    return _detections(rows[:, [4, 3, 6, 5]], rows[:, 1] - 1, rows[:, 2])


def _detections(boxes: Any, labels: Any, scores: Any) -> list[Detection]:
    return [
        Detection(int(label), float(score), tuple(np.clip(box, 0, 1).tolist()))
        for box, label, score in zip(boxes, labels, scores, strict=True)
    ]
