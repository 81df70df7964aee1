"""Changes a TFLite model's quantization ranges, or converts tensors to float. Weights stay."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ssdgate.base.errors import CannotError
from ssdgate.formats.edits import ValueRange
from ssdgate.formats.tflite.dequantizing import MAY_IMPLY_A_RELU, implied_activation
from ssdgate.formats.tflite.editable import EditableModel, schema
from ssdgate.formats.tflite.file import POSTPROCESS, TF1_ORDER, File
from ssdgate.graph.graph import Graph, Op

_WITH_A_BIAS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_FIXED_RANGE = ("LOGISTIC", "SOFTMAX", "TANH", "L2_NORMALIZATION")
_OUTPUT_RANGES = {"boxes": (-0.25, 1.25), "scores": (0.0, 255 / 256)}
# Every other operator only moves values, so its inputs and outputs must share a range.
_MAY_RESCALE = (
    *(*_WITH_A_BIAS, *_FIXED_RANGE, "TRANSPOSE_CONV", "QUANTIZE", "DEQUANTIZE", POSTPROCESS),
    *("ADD", "SUB", "MUL", "DIV", "MEAN", "SUM", "EXP", "RSQRT", "BATCH_MATMUL"),
    *("RELU", "RELU6", "HARD_SWISH", "LEAKY_RELU", "PRELU"),
)


def restore_activations(model: EditableModel, file: File, *, placeholders: bool) -> bool:
    """Write out the ReLUs that the converter dropped, and return whether they were guessed.

    Measured ranges imply them. With placeholder ranges, names or the architecture must tell.
    """
    fusing = [op for op in model.operators(*MAY_IMPLY_A_RELU) if model.is_quantized(op.outputs[0])]
    fusing = [op for op in fusing if hasattr(op.builtinOptions, "fusedActivationFunction")]
    implied = {op: implied_activation(file.tensors[op.outputs[0]]) for op in fusing}
    guessed = False
    if placeholders:
        named = {op: _named_activation(file.tensors[op.outputs[0]].label) for op in fusing}
        stated = any(op.builtinOptions.fusedActivationFunction for op in fusing)
        stated = stated or bool(model.operators("RELU", "RELU6"))
        guessed, graph = not (stated or any(named.values())), Graph(file.nodes())
        implied = {op: _usual_activation(model, graph, op) for op in fusing} if guessed else named
        for output in (op.outputs[0] for op in fusing):
            # Centre the range, or it may imply a ReLU. Keep the scale, on which biases depend.
            stored = model.tensors[output].quantization
            stored.zeroPoint = [np.iinfo(model.dtype(output)).min + 128]
    for operator, activation in implied.items():
        if activation and not operator.builtinOptions.fusedActivationFunction:
            code = getattr(schema.ActivationFunctionType, activation)
            operator.builtinOptions.fusedActivationFunction = code
    return guessed


def _named_activation(label: str) -> str | None:
    last_parts = [name.rpartition("/")[2].upper() for name in label.split(";")]
    return next((k for k in ("RELU6", "RELU") for part in last_parts if part.startswith(k)), None)


def _usual_activation(model: EditableModel, graph: Graph, operator: Any) -> str | None:
    """Guess from MobileNet, which has ReLU6 except after heads, sums and linear bottlenecks."""
    readers = graph.consumers[str(operator.outputs[0])]
    is_inner = any(graph.path(name, Op.CONV, downstream=True) for name in readers)
    if model.kind(operator) not in _WITH_A_BIAS or not is_inner:
        return None
    source = model.producer(operator.inputs[0])
    narrows = model.shape(operator.outputs[0])[-1] < model.shape(operator.inputs[0])[-1]
    return None if narrows and source and model.kind(source) == "DEPTHWISE_CONV_2D" else "RELU6"


def set_ranges(model: EditableModel, ranges: Mapping[int, ValueRange]) -> None:
    fixed = {operator.outputs[0] for operator in model.operators(*_FIXED_RANGE)}
    for group in _groups_sharing_a_range(model, ranges):
        if group.isdisjoint(fixed) and all(model.value(tensor) is None for tensor in group):
            lows, highs = zip(*(ranges[n] for n in group if n in ranges), strict=True)
            for tensor in group:
                model.set_range(tensor, (min(lows), max(highs)))
    for operator in model.operators(*_WITH_A_BIAS):
        source, filters, bias = [*operator.inputs, -1][:3]
        if model.is_quantized(source) and (values := model.value(bias)) is not None:
            scales = [model.tensors[n].quantization.scale for n in (source, filters)]
            name = model.tensors[bias].name.decode(errors="replace")
            operator.inputs[2] = model.add_quantized(name, values, "int32", scales[0] * scales[1])
    set_output_ranges(model)


def _groups_sharing_a_range(model: EditableModel, wanted: Collection[int]) -> set[frozenset[int]]:
    groups = {tensor: frozenset([tensor]) for tensor in wanted}
    for operator in (op for op in model.main.operators if model.kind(op) not in _MAY_RESCALE):
        ends = [n for n in (*operator.inputs, *operator.outputs) if model.is_quantized(n)]
        joined = frozenset().union(*(groups.get(tensor, [tensor]) for tensor in ends))
        groups |= dict.fromkeys(joined, joined)
    return {groups[tensor] for tensor in wanted}


def set_output_ranges(model: EditableModel) -> None:
    """Give quantized detections ranges that hold every possible box, class, score and count."""
    for operator in model.operators(POSTPROCESS):
        roles, options = dict(zip(operator.outputs, TF1_ORDER, strict=True)), model.options
        highest = {"classes": options["num_classes"], "count": options["max_detections"]}
        for last in (op for op in model.operators("QUANTIZE") if op.inputs[0] in roles):
            role = roles[last.inputs[0]]
            if highest.get(role, 0) > 255:
                raise CannotError(f"Its {role} do not fit 8-bit outputs. Return them as float.")
            model.set_range(last.outputs[0], _OUTPUT_RANGES.get(role, (0.0, 255.0)))


def decode_in_float(model: EditableModel, decoding: Collection[int]) -> None:
    """Compute these tensors in float. Outputs among them become float too, and keep their names."""
    floats = convert_to_float(model, decoding)
    new = {old: floats[old] for old in model.main.outputs if old in floats}
    for old, index in new.items():
        model.tensors[index].name = model.tensors[old].name
    model.main.outputs = [new.get(old, old) for old in model.main.outputs]
    for signature in (s for s in model.root.signatureDefs or () if not s.subgraphIndex):
        for entry in signature.outputs:
            entry.tensorIndex = new.get(entry.tensorIndex, entry.tensorIndex)


def convert_to_float(model: EditableModel, tensors: Collection[int]) -> dict[int, int]:
    """Make every operator that reads or writes one of `tensors` compute in float.

    Return the float tensor that now holds the values of each quantized one.
    """
    floats: dict[int, int] = {}
    operators = []

    def as_float(tensor: int) -> int:
        if tensor in floats or tensor < 0:
            return floats.get(tensor, tensor)
        if not (model.is_quantized(tensor) or model.dtype(tensor) == "float16"):
            return tensor
        if (values := model.value(tensor)) is not None:
            name = model.tensors[tensor].name.decode(errors="replace")
            floats[tensor] = model.add_constant(name, values.astype(np.float32))
        else:
            floats[tensor], version = model.add_like(tensor), 1 + (model.dtype(tensor) == "int8")
            operators.append(
                model.operator("DEQUANTIZE", [tensor], [floats[tensor]], version=version)
            )
        return floats[tensor]

    for operator in model.main.operators:
        if all(tensor not in tensors for tensor in (*operator.inputs, *operator.outputs)):
            operator.inputs = [
                n if model.is_quantized(n) else floats.get(n, n) for n in operator.inputs
            ]
            operators.append(operator)
            continue
        results = [*operator.outputs]
        if model.kind(operator) in ("QUANTIZE", "DEQUANTIZE"):
            floats[results[0]] = as_float(operator.inputs[0])
        else:
            operator.inputs = [*map(as_float, operator.inputs)]
            floats |= {n: model.add_like(n) for n in results if model.is_quantized(n)}
            operator.outputs = [floats.get(tensor, tensor) for tensor in results]
            operators.append(operator)
        for tensor in (n for n in results if n in floats):  # others may still read it
            kind = "QUANTIZE" if model.is_quantized(tensor) else "CAST"
            operators.append(model.operator(kind, [floats[tensor]], [tensor]))
    model.main.operators = operators
    return floats
