"""Patches an ONNX file in place. External data is written into the file itself."""

from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper, numpy_helper, version_converter
from packaging.version import Version

from ssdgate.base import remedies
from ssdgate.base.errors import CannotError
from ssdgate.detection.types import Array
from ssdgate.formats import edits
from ssdgate.formats.decoding import decoding_nodes, last_layers
from ssdgate.formats.onnx import file
from ssdgate.formats.onnx.dataflow import dataflow, operands
from ssdgate.formats.onnx.dequantizing import float_model
from ssdgate.formats.onnx.model import read
from ssdgate.formats.onnx.quantizers import quantized_tensors
from ssdgate.formats.op_table import table_of
from ssdgate.graph.graph import Graph, Op
from ssdgate.graph.io_spec import ImageInput
from ssdgate.graph.nms_settings import score_converter


def patch(path: Path, edit: edits.Edit) -> None:
    (model, _), detector = file.load(path), read(path)
    graph, image = dataflow(model.graph), detector.input
    match edit:
        case remedies.ReverseChannels():
            _prepend(model, image, "Gather", np.array([2, 1, 0]), axis=_channel_axis(image))
        case remedies.Rescale(takes, should_take) if "float" in image.tensor.dtype:
            needed = should_take.inverse.then(takes)
            shape = (3, 1, 1) if image.layout == "NCHW" else (3,)
            for kind, values in (("Div", needed.std), ("Sub", needed.mean)):
                _prepend(model, image, kind, np.array(values, image.tensor.dtype).reshape(shape))
        case remedies.SetScoreConverter(converter) if "scores" in detector.head.tensors:
            _set_converter(model, graph, detector.head.tensors["scores"].node, converter)
        case remedies.NameOutputs(names):
            old_names = [port.name for port in model.graph.output]
            rename(model, dict(zip(old_names, names, strict=False)))
        case remedies.ExportForInference():
            _for_inference(model)
        case edits.StateActivations():
            return
        case edits.SetRanges(ranges):
            _set_ranges(model, graph, ranges)
        case edits.InFloat(layers):
            if layers and any(node.op_type.startswith("QLinear") for node in model.graph.node):
                raise CannotError("In the QOperator form, a single layer cannot be left in float.")
            chosen = graph.after_layers(layers) if layers else graph.nodes
            model = _in_float(model, graph, chosen, image)
        case remedies.DecodeInFloat():
            model = _in_float(model, graph, decoding_nodes(graph) | last_layers(graph), image)
        case remedies.SetNms("score_threshold" | "iou" as option, value):
            _set_nms(model, graph, option, value)
        case edits.StoreFields(fields):
            stored = {entry.key: entry.value for entry in model.metadata_props}
            helper.set_model_props(model, stored | {key: str(v) for key, v in fields.items()})
        case edits.Downgrade(version):
            model = _downgraded(model, version)
        case _:
            raise CannotError("That cannot be changed in this ONNX file.")
    save(model, path)


def save(model: Any, path: Path) -> None:
    read_names = {name for node in file.all_nodes(model) for name in node.input}
    read_names |= {port.name for port in (*model.graph.input, *model.graph.output)}
    used = [tensor for tensor in model.graph.initializer if tensor.name in read_names]
    del model.graph.initializer[:]
    model.graph.initializer.extend(used)
    path.write_bytes(model.SerializeToString())


def rename(model: Any, names: Mapping[str, str]) -> None:
    """Rename tensors. One that already has a new name gets the suffix `/inner`."""
    names = {new: f"{new}/inner" for new in names.values()} | dict(names)
    for graph in file.graphs(model.graph):
        for node in graph.node:
            for side in (node.input, node.output):
                side[:] = [names.get(name, name) for name in side]
        for named in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
            named.name = names.get(named.name, named.name)


def constant(model: Any, values: Array) -> str:
    """Add an initializer to the model, and return its name."""
    taken = {name for node in model.graph.node for name in (*node.input, *node.output)}
    taken |= {tensor.name for tensor in model.graph.initializer}
    name = next(name for n in range(len(taken) + 1) if (name := f"ssdgate_{n}") not in taken)
    model.graph.initializer.append(numpy_helper.from_array(values, name))
    # Before IR 4, each initializer must be an input too. Raising the version instead would turn
    # the model's own weights from constants into inputs that a caller may override.
    if model.ir_version < 4:
        kind = helper.np_dtype_to_tensor_dtype(values.dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, kind, values.shape))
    return name


def _in_float(model: Any, graph: Graph, chosen: Container[str], image: ImageInput) -> Any:
    quantized = {name: t for name, t in quantized_tensors(model, graph).items() if name in chosen}
    return float_model(model, graph, quantized, image.tensor.node) or model


def _channel_axis(image: ImageInput) -> int:
    return 3 + image.has_batch_axis - (3 if image.layout == "NCHW" else 1)


def _prepend(model: Any, image: ImageInput, kind: str, operand: Array, **attributes: int) -> None:
    source, stored = image.tensor.ref, constant(model, operand)
    result = f"{stored}/{kind}"
    for node in file.all_nodes(model):
        node.input[:] = [result if name == source else name for name in node.input]
    model.graph.node.insert(0, helper.make_node(kind, [source, stored], [result], **attributes))


def _replace_op(node: Any, kind: str, **attributes: int) -> None:
    node.CopyFrom(helper.make_node(kind, node.input[:1], node.output[:1], node.name, **attributes))


def _set_converter(model: Any, graph: Graph, scores: str, converter: str | None) -> None:
    nodes = {node.output[0]: node for node in model.graph.node}
    change = edits.activation_change(graph, scores, converter)
    last = graph.path(scores, Op.SIGMOID, Op.SOFTMAX)[-1:]
    if not change or nodes[last[0].name].op_type.startswith("QLinear"):
        raise CannotError("It has no sigmoid or softmax that can be changed.")
    name, op = change
    if op is Op.SOFTMAX:
        _replace_op(nodes[name], "Softmax", axis=-1)
    else:
        _replace_op(nodes[name], "Sigmoid" if op is Op.SIGMOID else "Identity")


def _set_nms(model: Any, graph: Graph, option: str, value: float) -> None:
    """Set the IoU limit or the score threshold, which may also be compared ahead of the NMS."""
    operators = [node for node in file.all_nodes(model) if node.op_type == "NonMaxSuppression"]
    position = 3 if option == "iou" else 4
    places = [(node, position) for node in operators if any(node.input[position : position + 1])]
    if option == "score_threshold":
        nodes = {node.output[0]: node for node in model.graph.node}
        for node in (n for n in graph.find(Op.GREATER) if score_converter(graph, n.inputs[0])):
            old = graph.constant(node.inputs[1])
            if node.name not in nodes or old is None or old.dtype != np.float32:
                raise CannotError("Its threshold is not a plain constant. Export it again.")
            if old.size == 1 and 0 < old.item() < 1:
                places.append((nodes[node.name], 1))
    if not places:
        raise CannotError("It has no such NMS setting that can be changed. Export it again.")
    stored = constant(model, np.array(value, np.float32))
    for node, place in places:
        node.input[place] = stored


def _for_inference(model: Any) -> None:
    for node in file.all_nodes(model):
        if node.op_type == "Dropout" and not any(node.output[1:]):
            _replace_op(node, "Identity")
        elif node.op_type == "Dropout":
            del node.input[2:]
        elif node.op_type == "BatchNormalization":
            kept = [attribute for attribute in node.attribute if attribute.name == "epsilon"]
            del node.output[1:], node.attribute[:]
            node.attribute.extend(kept)


def _set_ranges(model: Any, graph: Graph, ranges: Mapping[str, edits.ValueRange]) -> None:
    quantized, stored, scales = quantized_tensors(model, graph), {}, {}
    for name, value_range in ranges.items():
        dtype = quantized[name].dtype
        scale, zero = _quantization_params(value_range, dtype)
        stored[name] = [constant(model, np.array(v, t)) for v, t in ((scale, "f"), (zero, dtype))]
        scales[name] = scale / (quantized[name].quantization or (scale,))[0]
    producers = {node.output[0]: node for node in model.graph.node}
    for node in model.graph.node:
        for position, name in _scale_positions(node):
            if name in stored:
                node.input[position : position + 2] = stored[name]
        source = producers.get(node.input[0]) if node.input else None
        if node.op_type == "QLinearConv" and node.input[0] in scales and node.input[8:]:
            node.input[8] = _rescaled(model, graph, node.input[8], 1 / scales[node.input[0]])
        elif node.op_type == "Conv" and source and source.input[0] in scales and node.input[2:]:
            bias = producers.get(node.input[2])
            if bias and bias.op_type == "DequantizeLinear":  # its scale follows the input's
                factor = scales[source.input[0]]
                bias.input[0] = _rescaled(model, graph, bias.input[0], 1 / factor)
                bias.input[1] = _rescaled(model, graph, bias.input[1], factor)


def _quantization_params(value_range: edits.ValueRange, dtype: str) -> tuple[float, int]:
    """Return the scale and zero point that spread this integer type over the range."""
    codes = np.iinfo(dtype)
    scale = edits.quantization_params(value_range)[0] * (255 / (codes.max - codes.min))
    return scale, codes.min + round(-min(value_range[0], 0.0) / scale)


def _scale_positions(node: Any) -> Sequence[tuple[int, str]]:
    """Return each quantized tensor of a node, after the input position of its scale."""
    if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
        return [(1, node.output[0] if node.op_type == "QuantizeLinear" else node.input[0])]
    if not node.op_type.startswith("QLinear"):
        return []
    *sources, result = (parts[0] for parts in operands(node))
    first, own = (3, 0) if node.op_type == "QLinearConcat" else (1, 3 * len(sources))
    return [*((first + 3 * n, name) for n, name in enumerate(sources)), (own, result)]


def _rescaled(model: Any, graph: Graph, name: str, factor: float) -> str:
    values = graph.constant(name)
    assert values is not None
    scaled = values.astype(float) * factor
    if values.dtype.kind == "i":
        scaled = np.clip(np.rint(scaled), -(2**31), 2**31 - 1)
    return constant(model, np.asarray(scaled, values.dtype))


def _downgraded(model: Any, version: str) -> Any:
    supported = table_of("onnx").features_of(Version(version))
    opset, ir_version = (
        max((int(f.rpartition(" ")[2]) for f in supported if f.startswith(kind)), default=0)
        for kind in ("opset", "IR version")
    )
    if any(o.version > opset for o in model.opset_import if o.domain in ("", "ai.onnx")):
        model = version_converter.convert_version(model, opset)
    model.ir_version = min(model.ir_version, ir_version)
    return model
