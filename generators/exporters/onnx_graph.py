"""A model in ONNX operators, with the layout and names of a torchvision SSD exported by PyTorch."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from generators.model import INPUT, Add, Array, Conv, Model
from generators.specs import BATCH_NORM_EPSILON

X_FIRST = [1, 0, 3, 2]
_MAX_LOG_SIZE = math.log(1000 / 16)
_CANDIDATES = 400
_OPSET, _IR_VERSION = 17, 8


class Writer:
    """`writer.Add(x, 1.0)` appends that node, and returns the name of its first output."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __getattr__(self, kind: str) -> Any:
        def append(*inputs: Any, name: str = "", outputs: int = 1, **attributes: Any) -> str:
            name = f"/{name or len(self.nodes)}/{kind}"
            results = [f"{name}_output_{n}" for n in range(outputs)]
            sources = [given if isinstance(given, str) else self._store(given) for given in inputs]
            self.nodes.append(helper.make_node(kind, sources, results, name, **attributes))
            return results[0]

        return append

    def _store(self, value: Any) -> str:
        array, name = np.asarray(value), f"constant_{len(self.constants)}"
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def finish(self, size: Sequence[int], outputs: Mapping[str, tuple[str, int, list[Any]]]) -> Any:
        """Return the ONNX model. `outputs` maps each name to a tensor, its type and its shape."""
        for name, (source, *_) in outputs.items():
            self.nodes.append(helper.make_node("Identity", [source], [name]))
        image = helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [1, 3, *size])
        ports = [helper.make_tensor_value_info(name, *port[1:]) for name, port in outputs.items()]
        return self.model("ssd", image, ports)

    def model(self, name: str, image: Any, outputs: Sequence[Any]) -> Any:
        graph = helper.make_graph(self.nodes, name, [image], outputs, self.constants)
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=opsets)


def feature_maps(
    op: Writer, model: Model, image: str, *, fp16: bool = False, training: bool = False
) -> dict[str, str]:
    """Return each layer's output. Batch norm is folded unless `training`."""
    maps, grids = {INPUT: image}, {INPUT: np.array(model.spec.size)}
    for layer in model.layers:
        x, grid = maps[layer.source], grids[layer.source]
        if isinstance(layer, Conv):
            x = _conv(op, model, layer, x, grid, fp16=fp16, training=training)
            grid = -(-grid // layer.stride)
        elif isinstance(layer, Add):
            x = op.Add(x, maps[layer.other])
        else:
            x, grid = op.Resize(x, "", [1.0, 1.0, 2.0, 2.0], mode="nearest"), 2 * grid
        maps[layer.name], grids[layer.name] = x, grid
    return maps


def raw_heads(
    op: Writer, model: Model, image: str, *, fp16: bool = False, training: bool = False
) -> tuple[str, str]:
    """Return an SSD's box offsets with x first, and its logits."""
    maps = feature_maps(op, model, image, fp16=fp16, training=training)

    def joined(names: tuple[str, ...], width: int) -> Any:
        levels = (op.Transpose(maps[name], perm=[0, 2, 3, 1]) for name in names)
        return op.Concat(*[op.Reshape(level, [1, -1, width]) for level in levels], axis=1)

    return joined(model.box_layers, 4), joined(model.class_layers, model.spec.classes + 1)


def _conv(
    op: Writer, model: Model, layer: Conv, x: str, grid: Array, *, fp16: bool, training: bool
) -> Any:
    stored = model.weights[layer.kernel].astype(float)
    kernel = stored.transpose(2, 3, 0, 1) if layer.depthwise else stored.transpose(3, 2, 0, 1)
    statistics = [model.weights[name] for name in layer.statistics] if layer.batch_norm else []
    bias = np.zeros(len(kernel)) if statistics else model.weights[layer.bias]
    if statistics and not training:
        gamma, beta, mean, variance = statistics
        gain = gamma / np.sqrt(variance.astype(float) + BATCH_NORM_EPSILON)
        kernel, bias = kernel * gain[:, None, None, None], beta - mean * gain
    if layer.name in model.box_layers and not model.spec.is_yolo:
        kernel, bias = (values[np.arange(len(kernel)) ^ 1] for values in (kernel, bias))
    extra = np.maximum((-(-grid // layer.stride) - 1) * layer.stride + kernel.shape[2] - grid, 0)
    x = op.Conv(
        x,
        op.Cast(kernel.astype(np.float16), to=TensorProto.FLOAT) if fp16 else kernel,
        bias,
        name=layer.name,
        group=len(kernel) if layer.depthwise else 1,
        strides=[layer.stride] * 2,
        pads=np.concatenate([extra // 2, extra - extra // 2]).tolist(),
    )
    if statistics and training:
        x = op.BatchNormalization(
            x, *statistics, outputs=3, epsilon=BATCH_NORM_EPSILON, training_mode=1
        )
    return op.Clip(x, 0.0, 6.0) if layer.relu6 else x


def detections(op: Writer, model: Model, offsets: str, logits: str) -> list[str]:
    """Append decoding and NMS, and return boxes in pixels with x first, scores and labels."""
    spec = model.spec
    frame = np.array(spec.size[::-1] * 2, float)
    anchors = model.anchors[:, X_FIRST] * frame
    offsets = op.Div(op.Squeeze(offsets, [0]), np.array(spec.box_scales)[X_FIRST])
    deltas, log_sizes = (op.Slice(offsets, [start], [start + 2], [1]) for start in (0, 2))
    centres = op.Add(op.Mul(deltas, anchors[:, 2:]), anchors[:, :2])
    halves = op.Mul(op.Exp(op.Clip(log_sizes, "", _MAX_LOG_SIZE)), anchors[:, 2:] / 2)
    corners = op.Concat(op.Sub(centres, halves), op.Add(centres, halves), axis=1)
    boxes = op.Min(op.Max(corners, 0.0), frame)
    softmax = spec.activation == "softmax"
    scores = op.Squeeze(op.Softmax(logits, axis=-1) if softmax else op.Sigmoid(logits), [0])
    candidates = [
        _candidates(
            op, boxes, op.Gather(scores, column, axis=1), column - 1 + softmax, spec.score_threshold
        )
        for column in range(1, spec.classes + 1)
    ]
    boxes, scores, labels = (op.Concat(*parts, axis=0) for parts in zip(*candidates, strict=True))
    shifts = op.Unsqueeze(op.Mul(op.Cast(labels, to=TensorProto.FLOAT), frame.max() + 1), [1])
    apart, column = op.Unsqueeze(op.Add(boxes, shifts), [0]), op.Unsqueeze(scores, [0, 1])
    chosen = op.NonMaxSuppression(apart, column, [np.iinfo(np.int64).max], [spec.nms_iou])
    kept = op.Slice(op.Gather(chosen, 2, axis=1), [0], [spec.max_detections], [0])
    return [op.Gather(values, kept) for values in (boxes, scores, labels)]


def _candidates(op: Writer, boxes: str, scores: str, label: int, threshold: float) -> list[str]:
    rows = op.Transpose(op.NonZero(op.Greater(scores, threshold)))
    boxes, scores = op.GatherND(boxes, rows), op.GatherND(scores, rows)
    best = op.TopK(scores, op.Min(op.Shape(scores), [_CANDIDATES]), outputs=2)
    return [op.Gather(boxes, op.nodes[-1].output[1]), best, op.Expand(label, op.Shape(best))]
