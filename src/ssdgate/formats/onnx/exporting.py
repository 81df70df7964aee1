"""A new ONNX file: the whole of its source, with the names and precision that are asked for."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ssdgate.formats.detector import Precision
from ssdgate.formats.onnx import file
from ssdgate.formats.onnx.mending import rename, save
from ssdgate.formats.recipe import STAMP, Recipe

_OPSET = 15  # which every ONNX Runtime in the tables has


def export(recipe: Recipe) -> None:
    source, kept = recipe.source, recipe.outputs_of_the_source()
    if source.format == "onnx":
        model, _ = file.load(source.path)
        names = {tensor.ref: name for tensor, name in kept}
    else:
        names = {f"{tensor.label}:0": name for tensor, name in kept}
        model = _by_tf2onnx(recipe, [*names])
    ports = {port.name: port for port in model.graph.output}
    del model.graph.output[:]
    model.graph.output.extend(ports[name] for name in names)
    image = file.ports(model.graph)[0][0].ref
    rename(model, names | {image: recipe.form.input_name or image})
    if recipe.form.precision is Precision.FLOAT16:
        _halve_weights(model)
    elif recipe.form.precision.quantized:
        model = _quantized(model, recipe)
    model.doc_string = STAMP
    save(model, recipe.output)


def _by_tf2onnx(recipe: Recipe, outputs: list[str]) -> Any:
    import tf2onnx  # imports TensorFlow

    from ssdgate.formats.tensorflow.freezing import frozen

    image = f"{recipe.source.form.input_name}:0"
    graph = frozen(recipe.source.path)
    return tf2onnx.convert.from_graph_def(graph, None, [image], outputs, _OPSET)[0]


def _halve_weights(model: Any) -> None:
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) == 4:
            name, values = tensor.name, numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(values, f"{name}/fp16"))
            widening = helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, widening)


def _quantized(model: Any, recipe: Recipe) -> Any:
    from onnxruntime import quantization

    takes, image = recipe.source.form, file.ports(model.graph)[0][0]
    assert takes.scaling
    batches = (
        {image.ref: (values[0] if len(image.shape or "NCHW") == 3 else values).astype(image.dtype)}
        for values in recipe.calibration(takes.scaling, takes.channels, takes.layout)
    )

    class Reader:
        def get_next(self) -> Any:
            return next(batches, None)

    # With int8 weights, sums overflow on CPUs without VNNI.
    unsigned = quantization.QuantType.QUInt8
    options = {"op_types_to_quantize": ["Conv"], "weight_type": unsigned}
    with tempfile.TemporaryDirectory() as folder:
        before, after = Path(folder, "float.onnx"), Path(folder, "quantized.onnx")
        save(model, before)
        if recipe.form.precision is Precision.DYNAMIC:
            quantization.quantize_dynamic(before, after, **options)
        else:
            options |= {"activation_type": unsigned, "per_channel": True}
            quantization.quantize_static(before, after, Reader(), **options)
        return onnx.load(after)
