"""YOLO models in ONNX, with the last operators that PyTorch's exporter gives the real ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import onnx
from onnx import TensorProto, helper

from generators.exporters import checkpoint, onnx_forms, onnx_graph, yolo_metadata
from generators.exporters.onnx_graph import Writer
from generators.job import Job
from generators.model import Array, Model, cell_corners
from generators.specs import DFL_BINS, V5_ANCHORS, Spec

Form = Literal["plain", "transposed", "split", "dynamic", "nms"]
Outputs = dict[str, tuple[str, list[int | str]]]  # by name: the tensor and its shape

_INPUT = "images"


def export(job: Job, form: Form = "plain") -> None:
    """Export in float32. Only YOLOv8 has forms other than the plain one."""
    model, op = replace(job.model, weights=checkpoint.restore(job.checkpoint)), Writer()
    spec, maps = model.spec, onnx_graph.feature_maps(op, model, _INPUT)
    if spec.style == "yolo_v8":
        outputs = _v8(op, model, maps, form)
    else:
        outputs = (_v5 if spec.style == "yolo_v5" else _yolox)(op, model, maps)

    names = {tensor: name for name, (tensor, _) in outputs.items()}
    for node in op.nodes:
        node.output[0] = names.get(node.output[0], node.output[0])
    size: list[int | str] = ["batch", 3, "height", "width"]
    shapes = {_INPUT: size if form == "dynamic" else [1, 3, *spec.size]}
    shapes |= {name: shape for name, (_, shape) in outputs.items()}
    image, *ports = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in shapes.items()
    )
    result = op.model("main_graph", image, ports)
    metadata = yolo_metadata.describe(spec, dynamic=form == "dynamic", nms=form == "nms")
    helper.set_model_props(result, {key: str(value) for key, value in metadata.items()})
    onnx.save(result, job.output)


def qdq(job: Job, *, decoding_in_float: bool = True, signed_weights: bool = False) -> None:
    """Quantize with ONNX Runtime: only the network's layers, or else the whole graph."""
    export(replace(job, output=(source := job.scratch / "float.onnx")))
    only = {"op_types_to_quantize": ["Conv", "Clip"], "nodes_to_exclude": ["/dfl/Conv"]}
    options: dict[str, Any] = only if decoding_in_float else {}
    onnx_forms.quantize(job, source, _INPUT, signed_weights=signed_weights, **options)


def _v8(op: Writer, model: Model, maps: Mapping[str, str], form: Form) -> Outputs:
    spec, classes = model.spec, model.spec.classes
    batch = 0 if form == "dynamic" else 1  # to Reshape, 0 means the input's own size

    def joined(names: tuple[str, ...], width: int) -> Any:
        return op.Concat(*[op.Reshape(maps[name], [batch, width, -1]) for name in names], axis=-1)

    bins = op.Reshape(joined(model.box_layers, 4 * DFL_BINS), [batch, 4, DFL_BINS, -1])
    probabilities = op.Softmax(op.Transpose(bins, perm=[0, 2, 1, 3]), axis=1)
    means = op.Conv(probabilities, np.arange(float(DFL_BINS)).reshape(1, -1, 1, 1), name="dfl")
    distances = op.Reshape(means, [batch, 4, -1])
    if form == "dynamic":
        centres, strides = _dynamic_cells(op, spec, [maps[name] for name in model.box_layers])
    else:
        corners = [cell_corners(spec, stride) for stride in spec.head_strides]
        centres = np.concatenate(corners).T[None] + 0.5
        strides = np.repeat(spec.head_strides, [*map(len, corners)])[None].astype(float)
    first = op.Sub(centres, op.Slice(distances, [0], [2], [1]))
    last = op.Add(centres, op.Slice(distances, [2], [4], [1]))
    if form != "nms":
        first, last = op.Div(op.Add(first, last), 2.0), op.Sub(last, first)
    boxes = op.Mul(op.Concat(first, last, axis=1), strides)
    scores, rows = op.Sigmoid(joined(model.class_layers, classes)), _cell_count(spec)

    if form == "split":
        return {"boxes": (boxes, [1, 4, rows]), "scores": (scores, [1, classes, rows])}
    output = op.Concat(boxes, scores, axis=1)
    if form == "nms":
        return {"output0": (_nms(op, spec, output), [1, spec.max_detections, 6])}
    if form == "transposed":
        return {"output0": (op.Transpose(output, perm=[0, 2, 1]), [1, rows, 4 + classes])}
    if form == "dynamic":
        return {"output0": (output, ["batch", 4 + classes, "anchors"])}
    return {"output0": (output, [1, 4 + classes, rows])}


def _dynamic_cells(op: Writer, spec: Spec, maps: list[str]) -> tuple[Any, Any]:
    """Return every cell's centre and stride, computed from the shapes of the feature maps."""
    centres, strides = [], []
    for tensor, stride in zip(maps, spec.head_strides, strict=True):
        grid = op.Slice(op.Shape(tensor), [2], [4])
        sides = op.Cast(grid, to=TensorProto.FLOAT)
        ys, xs = (op.Range(0.5, op.Gather(sides, axis), 1.0) for axis in (0, 1))
        x, y, steps = (
            op.Reshape(op.Expand(values, grid), [1, 1, -1])
            for values in (xs, op.Unsqueeze(ys, [1]), float(stride))
        )
        centres.append(op.Concat(x, y, axis=1))
        strides.append(steps)
    return op.Concat(*centres, axis=2), op.Concat(*strides, axis=2)


def _nms(op: Writer, spec: Spec, output: str) -> Any:
    """Return rows of x1, y1, x2, y2, score and class, padded with zeros to max detections."""
    rows = op.Gather(op.Transpose(output, perm=[0, 2, 1]), 0)
    boxes, scores = op.Slice(rows, [0], [4], [1]), op.Slice(rows, [4], [4 + spec.classes], [1])
    best = op.ReduceMax(scores, axes=[1], keepdims=0)
    labels = op.Cast(op.ArgMax(scores, axis=1), to=TensorProto.FLOAT)
    passed = op.Transpose(op.NonZero(op.Greater(best, spec.score_threshold)))
    boxes, best, labels = (op.GatherND(values, passed) for values in (boxes, best, labels))
    # Moving each class's boxes far from the others' makes one NMS work per class.
    apart = op.Add(op.Div(boxes, float(max(spec.size))), op.Mul(labels, 2.0))
    chosen = op.NonMaxSuppression(
        op.Unsqueeze(apart, [0]),
        op.Unsqueeze(best, [0, 1]),
        [np.iinfo(np.int64).max],
        [spec.nms_iou],
    )
    kept = op.Slice(op.Gather(chosen, 2, axis=1), [0], [spec.max_detections], [0])
    boxes, best, labels = (op.Gather(values, kept) for values in (boxes, best, labels))
    table = op.Concat(boxes, op.Unsqueeze(best, [1]), labels, axis=1)
    spare = op.Sub([spec.max_detections], op.Shape(kept))
    padded = op.Pad(table, op.Concat([0, 0], spare, [0], axis=0))
    return op.Reshape(padded, [1, spec.max_detections, 6])


def _v5(op: Writer, model: Model, maps: Mapping[str, str]) -> Outputs:
    spec, width, levels = model.spec, 5 + model.spec.classes, []
    for name, stride in zip(model.class_layers, spec.head_strides, strict=True):
        grid = [side // stride for side in spec.size]
        logits = op.Transpose(op.Reshape(maps[name], [1, 3, width, *grid]), perm=[0, 1, 3, 4, 2])
        op.Split(op.Sigmoid(logits), [2, 2, width - 4], axis=4, outputs=3)
        centres, sizes, scores = op.nodes[-1].output
        corners = cell_corners(spec, stride).reshape(*grid, 2)
        anchors = np.reshape(V5_ANCHORS, (3, 1, 1, 2)) * stride
        shape = (1, 3, *grid, 2)
        starts: Array = np.broadcast_to(corners - 0.5, shape)
        centres = op.Mul(op.Add(op.Mul(centres, 2.0), starts), float(stride))
        sizes = op.Mul(op.Pow(op.Mul(sizes, 2.0), 2.0), np.broadcast_to(anchors, shape))
        levels.append(op.Reshape(op.Concat(centres, sizes, scores, axis=4), [1, -1, width]))
    return {"output0": (op.Concat(*levels, axis=1), [1, 3 * _cell_count(spec), width])}


def _yolox(op: Writer, model: Model, maps: Mapping[str, str]) -> Outputs:
    width, levels = 5 + model.spec.classes, []
    heads = zip(model.box_layers, model.objectness_layers, model.class_layers, strict=True)
    for boxes, *logits in heads:
        level = op.Concat(maps[boxes], *[op.Sigmoid(maps[name]) for name in logits], axis=1)
        levels.append(op.Reshape(level, [1, width, -1]))
    rows = op.Transpose(op.Concat(*levels, axis=2), perm=[0, 2, 1])
    return {"output": (rows, [1, _cell_count(model.spec), width])}


def _cell_count(spec: Spec) -> int:
    return sum(len(cell_corners(spec, stride)) for stride in spec.head_strides)
