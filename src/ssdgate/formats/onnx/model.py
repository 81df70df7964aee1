"""Reads ONNX models from PyTorch's exporters, tf2onnx and the quantizers."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import onnx

from ssdgate.base.findings import Cause, ModelError, cannot_run, parsing
from ssdgate.base.remedies import ExportForInference
from ssdgate.base.tolerances import Precision
from ssdgate.base.wording import LEAVE_IT_OUT, plural
from ssdgate.detection.types import Array
from ssdgate.formats import pytorch
from ssdgate.formats.detector import Detector, Files
from ssdgate.formats.onnx import file
from ssdgate.formats.onnx.dataflow import dataflow
from ssdgate.formats.onnx.dequantizing import float_model
from ssdgate.formats.onnx.editing import cut_after, with_outputs
from ssdgate.formats.onnx.quantizers import activation_type, measured_range, quantized_tensors
from ssdgate.graph.conv_weights import ConvWeights, as_float, read_conv_weights
from ssdgate.graph.graph import Graph, Node, Op, Tensor
from ssdgate.graph.image_input import find_image_input
from ssdgate.graph.io_spec import ImageInput, IOSpec
from ssdgate.heads.head import Network
from ssdgate.heads.registry import recognise_head
from ssdgate.sidefiles.ultralytics import export_info

_STANDARD = ("", "ai.onnx")
_BUILT_IN = (*_STANDARD, "ai.onnx.ml", "com.microsoft", "com.microsoft.nchwc")
# ONNX Runtime keeps these, which the standard dropped or never had.
_LEGACY = ("Affine", "Crop", "DynamicSlice", "ImageScaler", "Scale", "ScaledTanh")
_LOADS_A_LIBRARY = ("EPContext", "Snpe")
# Others, such as NNCF, move biases and rescale filters.
_PLAIN_QUANTIZERS = ("onnx.quantize", "tf2onnx")
_WEIGHTS = 64  # the fewest elements that count as weights, not as a small constant


def read(path: Path) -> Detector:
    model, content = file.load(path)
    _refuse_custom_operators(model)
    with parsing():
        graph = dataflow(model.graph)
        inputs, outputs = file.ports(model.graph)
        quantized = quantized_tensors(model, graph)
    image = find_image_input(graph, [_with_quantization(tensor, quantized) for tensor in inputs])
    named = {tensor.label: _with_quantization(tensor, quantized) for tensor in outputs}
    from_pytorch = model.producer_name == "pytorch" or pytorch.is_from_pytorch(graph, named)
    info = export_info(path, {entry.key: entry.value for entry in model.metadata_props})
    head = recognise_head(Network(graph, image, named, from_pytorch, info))
    precision = _precision(model, graph)

    def dequantized_files() -> Files | None:
        dequantized = float_model(model, graph, quantized, image.tensor.node)
        return dequantized and _files(dequantized, dequantized.SerializeToString())

    unscaled = {n.output[0] for n in model.graph.node if n.op_type == "DynamicQuantizeLinear"}

    def fetchable(node: Node) -> Tensor:
        """Return the tensor to fetch: the one before any DequantizeLinear, to keep that fused."""
        if node.name in unscaled:  # its scale is known only at run time
            return as_float(graph.nodes[node.inputs[0]])
        nearest = (quantized[name] for name in (node.name, *node.inputs[:1]) if name in quantized)
        return next(nearest, as_float(node)) if node.op in (Op.COPY, Op.CONV) else as_float(node)

    def convs() -> list[ConvWeights]:
        return read_conv_weights(graph, head.last_nodes, _kernel_layout, fetchable)

    blocked = _has_blocked_weights(model)
    opsets = (f"opset {o.version}" for o in model.opset_import if o.domain in _STANDARD)
    return Detector(
        files=_files(model, content),
        network_files=lambda refs: {"model": cut_after(model, refs)},
        dequantized_files=dequantized_files,
        quantized=lambda: sorted(quantized.keys() & graph.downstream_of([image.tensor.node])),
        precision=precision,
        convs=list if blocked else cache(convs),
        blocked_convs=cache(convs) if blocked else list,
        keeps_filters=not precision.quantized or model.producer_name in _PLAIN_QUANTIZERS,
        score_range=lambda: head.score_range(
            graph, {n: t.value_range for n, t in quantized.items()}
        ),
        needs=dict.fromkeys([f"IR version {model.ir_version}", *opsets], False),
        spec=head.conventions(IOSpec(input=_with_range(image, graph, quantized))),
        head=head,
        flaw=_training_mode(model, graph) or head.flaw,
    )


def _files(model: Any, content: bytes) -> Files:
    return lambda refs: {
        "model": content,
        "with_intermediates": with_outputs(model, refs) if refs else b"",
    }


def _refuse_custom_operators(model: Any) -> None:
    version = max((o.version for o in model.opset_import if o.domain in _STANDARD), default=0)
    knows_all = version <= onnx.defs.onnx_opset_version()
    for node in file.all_nodes(model):
        kind = node.op_type
        unknown = node.domain in _STANDARD and not (onnx.defs.has(kind) or kind in _LEGACY)
        if node.domain not in _BUILT_IN or kind in _LOADS_A_LIBRARY or (unknown and knows_all):
            name = f"{node.domain}.{kind}".lstrip(".")
            raise cannot_run(
                f"It was not checked: it holds the custom operator {name[:200]}.",
                fix=f"Check the file as it was before that operator was added. {LEAVE_IT_OUT}",
            )


def _training_mode(model: Any, graph: Graph) -> ModelError | None:
    def trains(node: Any) -> bool:
        if node.op_type == "BatchNormalization":  # before opset 14, only its outputs show it
            return bool(file.attributes(node).get("training_mode") or any(node.output[1:]))
        given = [*map(graph.constant, node.input[1:3])] if node.op_type == "Dropout" else []
        return len(given) == 2 and all(value is not None and value.any() for value in given)

    if not (found := [node for node in file.all_nodes(model) if trains(node)]):
        return None
    effects = {
        "BatchNormalization": "normalizes each image by that image's own statistics",
        "Dropout": "drops values at random",
    }
    return ModelError(
        f"It has {plural(len(found), 'layer')} in training mode: "
        f"{found[0].name or found[0].output[0]} {effects[found[0].op_type]}.",
        cause=Cause.TRAINING_MODE,
        fix=ExportForInference(),
    )


def _precision(model: Any, graph: Graph) -> Precision:
    """Return the precision that the nodes show, since inputs and outputs stay float32."""
    kinds = {node.op_type for node in file.all_nodes(model)}
    if kinds & {"QuantizeLinear", "QLinearConv"}:
        wide = activation_type(model, graph) in ("uint16", "int16")
        return Precision.INT16 if wide else Precision.INT8
    stored = {
        file.dtype_of(tensor.data_type)
        for tensor in model.graph.initializer
        if len(tensor.dims) == 4 and math.prod(tensor.dims) >= _WEIGHTS
    }
    if kinds & {"DynamicQuantizeLinear", "ConvInteger", "DequantizeLinear"}:
        return Precision.DYNAMIC
    return Precision.FLOAT16 if stored & {"float16", "bfloat16"} else Precision.FLOAT32


def _with_quantization(tensor: Tensor, quantized: Mapping[str, Tensor]) -> Tensor:
    known = quantized.get(tensor.ref)
    return replace(tensor, quantization=known.quantization) if known else tensor


def _with_range(image: ImageInput, graph: Graph, quantized: Mapping[str, Tensor]) -> ImageInput:
    """Add the range of the last quantizer before the first convolution to the input."""
    lead_in = graph.path(image.tensor.node, Op.CONV, downstream=True)[:-1]
    found = measured_range(
        next((quantized[n.name] for n in reversed(lead_in) if n.name in quantized), None)
    )
    if image.own_scaling:
        return replace(image, network_range=found)
    scales = any(node.op in (Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE) for node in lead_in)
    return image if scales else replace(image, calibrated=found)


def _has_blocked_weights(model: Any) -> bool:
    """Return whether ONNX Runtime's optimizer has rearranged the weights for one CPU.

    It pads the channels and stores them in blocks, whose size the file does not state.
    """
    return any(node.domain == "com.microsoft.nchwc" for node in file.all_nodes(model))


def _kernel_layout(stored: Array, conv: Node) -> Array:
    return stored.transpose(0, 2, 3, 1)
