"""Runs a YOLO export as an application does: letterbox, run, decode, NMS, and look up the names."""

import ast
import json
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from PIL import Image

from generators.judge.comparison import Detection
from generators.model import Array
from generators.specs import Spec

_FILL, _MIN_SCORE = 114, 0.25


class _Loaded(NamedTuple):
    run: Callable[[Array], Sequence[Array]]  # takes NCHW
    size: Sequence[object]  # height and width, which are not integers if they are dynamic
    names: Sequence[str] | None


def detect(
    file: Path,
    spec: Spec,
    images: Sequence[Array],
    *,
    min_score: float = _MIN_SCORE,
    pixel_boxes: bool = False,
) -> Iterator[list[Detection]]:
    """Yield each image's detections. If the file names its classes, they are matched by name.

    A TFLite file's boxes are read as normalized, as Ultralytics does, unless `pixel_boxes` is set.
    """
    model = {".onnx": _onnx_runtime, ".xml": _openvino, ".tflite": _litert}[file.suffix](file)
    labels = [spec.labels.index(name) for name in model.names or spec.labels]
    size = np.array([n if isinstance(n, int) else spec.size[i] for i, n in enumerate(model.size)])
    for pixels in images:
        boxed, start, inner = _letterbox(pixels, size)
        values = boxed[..., ::-1] if spec.style == "yolox" else boxed / 255
        outputs = model.run(np.ascontiguousarray(values.transpose(2, 0, 1)[None], np.float32))
        if outputs[0].shape[1:] == (spec.max_detections, 6):
            rows = outputs[0][0]
        else:
            boxes, scores = _decode(spec, outputs, size)
            if file.suffix == ".tflite" and spec.style != "yolox" and not pixel_boxes:
                boxes = boxes * np.tile(size[::-1], 2)
            rows = _nms(boxes, scores, spec.nms_iou, min_score)
        corners = np.clip((rows[:, [1, 0, 3, 2]] - np.tile(start, 2)) / np.tile(inner, 2), 0, 1)
        yield [
            Detection(labels[int(row[5])], float(row[4]), tuple(box.tolist()))
            for row, box in zip(rows, corners, strict=True)
            if row[4] != 0  # padding
        ]


def _letterbox(pixels: Array, size: Array) -> tuple[Array, Array, Array]:
    """Return the padded image, and the position and size of the original in it, with y first."""
    inner = np.rint(np.multiply(pixels.shape[:2], min(size / pixels.shape[:2]))).astype(int)
    start = (size - inner) // 2
    resized = Image.fromarray(pixels).resize((inner[1], inner[0]), Image.Resampling.BILINEAR)
    padding = [*zip(start, size - inner - start, strict=True), (0, 0)]
    return np.pad(np.asarray(resized), padding, constant_values=_FILL), start, inner


def _decode(spec: Spec, outputs: Sequence[Array], size: Array) -> tuple[Array, Array]:
    """Return each row's x1, y1, x2, y2, and its score for each class."""
    rows = np.concatenate(outputs, axis=1)[0].astype(float)
    if spec.style == "yolo_v8":
        rows = rows.T if len(rows) == 4 + spec.classes else rows
        scores = rows[:, 4:]
    else:
        scores = rows[:, 4:5] * rows[:, 5:]
    centres, sides = rows[:, :2], rows[:, 2:4]
    if spec.style == "yolox":
        cells = np.array([(x, y, s) for s in (8, 16, 32) for y, x in np.ndindex(*size // s)])
        centres, sides = (centres + cells[:, :2]) * cells[:, 2:], np.exp(sides) * cells[:, 2:]
    return np.hstack([centres - sides / 2, centres + sides / 2]), scores


def _nms(boxes: Array, scores: Array, iou: float, min_score: float) -> Array:
    """Return rows of x1, y1, x2, y2, score and class. Each box counts only for its best class."""
    rows = np.column_stack([boxes, scores.max(axis=1), scores.argmax(axis=1)])
    rows = rows[~(rows[:, 4] < min_score)]  # keeps NaN, so that the comparison reports it
    rows, kept = rows[np.argsort(-rows[:, 4])], []
    while len(rows):
        best, rows = rows[0], rows[1:]
        kept.append(best)
        sides = np.minimum(rows[:, 2:4], best[2:4]) - np.maximum(rows[:, :2], best[:2])
        shared = sides.clip(0).prod(axis=1)
        areas = (rows[:, 2:4] - rows[:, :2]).prod(axis=1) + (best[2:4] - best[:2]).prod()
        rows = rows[(rows[:, 5] != best[5]) | (shared <= iou * (areas - shared))]
    return np.reshape(kept, (-1, 6))


def _onnx_runtime(file: Path) -> _Loaded:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(file), options, ["CPUExecutionProvider"])
    (port,) = session.get_inputs()
    names = ast.literal_eval(session.get_modelmeta().custom_metadata_map.get("names", "{}"))
    return _Loaded(lambda x: session.run(None, {port.name: x}), port.shape[2:], [*names.values()])


def _openvino(file: Path) -> _Loaded:
    import openvino as ov

    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    model, side_file = ov.Core().compile_model(file, "CPU", options), file.parent / "metadata.yaml"
    names = yaml.safe_load(side_file.read_text())["names"] if side_file.exists() else {}
    return _Loaded(lambda x: model(x).to_tuple(), [*model.input().shape][2:], [*names.values()])


def _litert(file: Path) -> _Loaded:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(file), num_threads=1)
    interpreter.allocate_tensors()
    (port,) = interpreter.get_input_details()
    axes = (0, 1, 2, 3) if port["shape"][1] == 3 else (0, 2, 3, 1)

    def read(output: dict[str, Any]) -> Array:
        values: Array = interpreter.get_tensor(output["index"]).astype(float)
        scale, zero = output["quantization"]
        return (values - zero) * scale if scale else values

    def run(batch: Array) -> list[Array]:
        scale, zero = port["quantization"]
        if scale:
            limits = np.iinfo(port["dtype"])
            batch = np.rint(batch / scale + zero).clip(limits.min, limits.max)
        interpreter.set_tensor(port["index"], batch.transpose(axes).astype(port["dtype"]))
        interpreter.invoke()
        return [*map(read, interpreter.get_output_details())]

    names = {}
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            names = json.loads(archive.read("metadata.json"))["names"]
    return _Loaded(run, [int(port["shape"][axes.index(n)]) for n in (2, 3)], [*names.values()])
