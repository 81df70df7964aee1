"""Exports a whole source model to ONNX, with the requested names and precision."""

import contextlib
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, version_converter

from ssdgate.base.errors import CannotError
from ssdgate.base.findings import ModelError
from ssdgate.base.tolerances import Precision
from ssdgate.formats.decoding import decoding_nodes
from ssdgate.formats.export_job import STAMP, ExportJob
from ssdgate.formats.onnx import file
from ssdgate.formats.onnx.dataflow import dataflow
from ssdgate.formats.onnx.model import read
from ssdgate.formats.onnx.patching import rename, save
from ssdgate.formats.onnx.quantizers import activation_type
from ssdgate.graph.decay import NEGLIGIBLE_WEIGHT

_OPSET = 15  # every ONNX Runtime version in op_table.json supports it
_PER_CHANNEL_OPSET = 13  # in which DequantizeLinear gained its axis
_16_BIT_OPSET = 21
_QUANTIZED_OPERATORS = ["Conv", "Relu", "Clip"]


def export(job: ExportJob) -> None:
    source, kept = job.source, job.outputs_of_the_source()
    if source.format == "onnx":
        model, _ = file.load(source.path)
        names = {tensor.ref: name for tensor, name in kept}
    else:
        names = {f"{tensor.label}:0": name for tensor, name in kept}
        model = _convert_with_tf2onnx(job, [*names])
    ports = {port.name: port for port in model.graph.output}
    del model.graph.output[:]
    model.graph.output.extend(ports[name] for name in names)
    image = file.ports(model.graph)[0][0].ref
    rename(model, names | {image: job.spec.input.tensor.label or image})
    if job.precision is Precision.FLOAT16:
        unlist_weights(model)
        _weights_to_float16(model)
    elif job.precision.quantized:
        unlist_weights(model)
        model = _quantized(model, job)
    _keep_metadata(model, job.replaces)
    save(model, job.output)


def at_size(path: Path, output: Path, size: tuple[int, int]) -> Path:
    """Write a copy whose input has this size and a batch of one, and return its path."""
    model, image = file.load(path)[0], read(path).input
    sides = [1, *size, 3] if image.layout == "NHWC" else [1, 3, *size]
    port = next(port for port in model.graph.input if port.name == image.tensor.ref)
    kind = port.type.tensor_type.elem_type
    port.CopyFrom(helper.make_tensor_value_info(port.name, kind, sides[not image.has_batch_axis :]))
    del model.graph.value_info[:]
    save(folded(model), output)
    return output


def _keep_metadata(model: Any, replaced: Path | None) -> None:
    """Give the model the properties, version and description of the file that it replaces."""
    model.doc_string = STAMP
    with contextlib.suppress(ModelError):  # a damaged file has nothing to keep
        if replaced:
            old = file.parse(replaced)
            entries = (*model.metadata_props, *old.metadata_props)
            helper.set_model_props(model, {entry.key: entry.value for entry in entries})
            model.model_version, model.domain = old.model_version, old.domain
            model.doc_string = f"{old.doc_string.removesuffix(STAMP)}\n{STAMP}".strip()


def _convert_with_tf2onnx(job: ExportJob, outputs: list[str]) -> Any:
    from ssdgate.formats.tensorflow.freezing import frozen_bytes  # imports TensorFlow

    image = f"{job.source.spec.input.tensor.label}:0"
    return onnx.load_from_string(_converted(frozen_bytes(job.source.path), image, tuple(outputs)))


@lru_cache(1)  # every precision of one export starts from the same float model
def _converted(content: bytes, image: str, outputs: tuple[str, ...]) -> bytes:
    import tensorflow as tf
    import tf2onnx

    graph = tf.compat.v1.GraphDef.FromString(content)
    model, _ = tf2onnx.convert.from_graph_def(graph, None, [image], [*outputs], _OPSET)
    return bytes(model.SerializeToString())


def unlist_weights(model: Any) -> None:
    """Make every kernel an initializer, and take those out of the graph's inputs.

    Older exporters list initializers as inputs too, and some store kernels in Constant nodes.
    """
    for node in [node for node in model.graph.node if node.op_type == "Constant"]:
        if len(node.attribute[0].t.dims) == 4:
            node.attribute[0].t.name = node.output[0]
            model.graph.initializer.append(node.attribute[0].t)
            model.graph.node.remove(node)
    stored = {tensor.name for tensor in model.graph.initializer}
    inputs = [port for port in model.graph.input if port.name not in stored]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)  # the first version that allows this


def folded(model: Any) -> Any:
    """Return the model with its constants computed, by ONNX Runtime's portable optimizations."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)


def _opset(model: Any) -> int:
    return max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=0)


def _upgraded_to(model: Any, opset: int) -> Any:
    """Return the model converted up to this opset, or unchanged if it cannot or need not be."""
    if _opset(model) < opset:
        with contextlib.suppress(RuntimeError, version_converter.ConvertError):
            model = version_converter.convert_version(model, opset)
            needed = helper.find_min_ir_version_for([helper.make_opsetid("", opset)])
            model.ir_version = max(model.ir_version, needed)
    return model


def _quantization_of(replaced: Path | None) -> tuple[str | None, int]:
    """Return the type of the old file's activations and its opset, which the new file keeps."""
    with contextlib.suppress(ModelError):  # a damaged file has nothing to keep
        if replaced:
            old, _ = file.load(replaced)
            return activation_type(old, dataflow(old.graph)), _opset(old)
    return None, _PER_CHANNEL_OPSET


def _weights_to_float16(model: Any) -> None:
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) == 4:
            name, values = tensor.name, numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(values, f"{name}/fp16"))
            cast = helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)


def _has_decayed_weights(model: Any) -> bool:
    convs = (numpy_helper.to_array(t) for t in model.graph.initializer if len(t.dims) == 4)
    return any(np.abs(conv).max(initial=0) <= NEGLIGIBLE_WEIGHT for conv in convs)


def _quantized(model: Any, job: ExportJob) -> Any:
    from onnxruntime import quantization

    takes, image = job.source.spec, file.ports(model.graph)[0][0]
    batches = (
        {image.ref: (values[0] if len(image.shape or "NCHW") == 3 else values).astype(image.dtype)}
        for values in job.calibration(takes.scaling.value, takes.channels.value, takes.layout)
    )

    class Reader:
        def get_next(self) -> Any:
            return next(batches, None)

    # With int8 weights, sums overflow on CPUs without VNNI.
    unsigned = quantization.QuantType.QUInt8
    options: dict[str, Any] = {"op_types_to_quantize": ["Conv"], "weight_type": unsigned}
    activations, opset = _quantization_of(job.replaces)
    if job.precision is not Precision.DYNAMIC:
        # A ReLU then becomes part of its convolution's range, which need not hold negative values.
        options |= {"activation_type": unsigned, "op_types_to_quantize": _QUANTIZED_OPERATORS}
        # With unsigned weights, the quantizer loses the biases of layers that have decayed.
        if activations == "int8" or _has_decayed_weights(model):
            options |= {"weight_type": quantization.QuantType.QInt8, "reduce_range": True}
        if activations == "int8":
            options["activation_type"] = quantization.QuantType.QInt8
        if activations in ("uint16", "int16"):
            name = "QUInt16" if activations == "uint16" else "QInt16"
            if not hasattr(quantization.QuantType, name):
                raise CannotError("This onnxruntime cannot write 16-bit activations. Upgrade it.")
            options["activation_type"] = quantization.QuantType[name]
            # Below this opset, only ONNX Runtime's own operators take 16 bits.
            options["extra_options"] = {"UseQDQContribOps": opset < _16_BIT_OPSET}
        if opset >= _PER_CHANNEL_OPSET or job.may_raise_opset:
            model = _upgraded_to(model, _PER_CHANNEL_OPSET)
        options["per_channel"] = _opset(model) >= _PER_CHANNEL_OPSET
    decoding = decoding_nodes(dataflow(model.graph))
    for node in (node for node in model.graph.node if node.op_type in _QUANTIZED_OPERATORS):
        node.name = node.name or node.output[0]
        if node.output[0] in decoding:
            options.setdefault("nodes_to_exclude", []).append(node.name)
    with tempfile.TemporaryDirectory() as folder:
        before, after = Path(folder, "float.onnx"), Path(folder, "quantized.onnx")
        save(model, before)
        if job.precision is Precision.DYNAMIC:
            quantization.quantize_dynamic(before, after, **options)
        else:
            quantization.quantize_static(before, after, Reader(), **options)
        quantized = onnx.load(after)
    if _opset(quantized) > max(opset, _opset(model)):
        raise CannotError(
            f"This onnxruntime writes such a file only at opset {_opset(quantized)}, and the old "
            f"file has opset {opset}. Quantize it again with the tool that made it."
        )
    return quantized
