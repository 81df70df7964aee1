"""Converts an ONNX network of fixed shapes to a float TFLite model, with onnx2tf."""

import contextlib
import io
import re
import tempfile
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np
import onnx

from ssdgate.base.errors import CannotError
from ssdgate.formats.onnx.cutting import shape_of
from ssdgate.formats.tflite.editable import EditableModel


def converted(network: Any) -> EditableModel:
    """Return the network with an NHWC input, and with the names and shapes of its ports."""
    model, graph = EditableModel(_flatbuffer(network.SerializeToString())), network.graph
    model.root.signatureDefs = None
    for index, port in zip(model.main.outputs, graph.output, strict=True):
        if (shape := model.shape(index)) != shape_of(port) and all(shape_of(port)):
            raise CannotError(
                f"onnx2tf gives the output {port.name} the shape {shape} instead of "
                f"{shape_of(port)}. Export TFLite from the training framework."
            )
        model.tensors[index].name = port.name.encode()
    model.tensors[model.main.inputs[0]].name = graph.input[0].name.encode()
    return model


@lru_cache(1)  # every kind of one export starts from the same network
def _flatbuffer(content: bytes) -> bytes:
    onnx2tf: Any = import_module("onnx2tf.onnx2tf")
    from ssdgate.formats.tensorflow.exporting import keras_to_tflite  # imports TensorFlow

    network, log = onnx.load_from_string(content), io.StringIO()
    _, channels, height, width = shape_of(network.graph.input[0])
    # It finds each tensor's layout by running sample images, which it would otherwise download.
    sample = np.random.default_rng(0).random((1, height, width, channels), np.float32)
    onnx2tf.download_test_image_data = lambda: sample
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),  # it writes to the current folder
        contextlib.redirect_stdout(log),
    ):
        try:
            keras_model = onnx2tf.convert(
                onnx_graph=network,
                not_use_onnxsim=True,
                not_use_opname_auto_generate=True,
                disable_model_save=True,
                verbosity="error",
            )
        except (Exception, SystemExit) as error:
            printed = re.sub(r"\x1b\[[\d;]*m", "", log.getvalue())
            named = re.findall(r"\w+ OP is not yet implemented|onnx_op_name: \S+", printed)
            reason = named[0] if named else " ".join(str(error).split())[:300]
            raise CannotError(
                f"onnx2tf cannot convert its source ({reason}). Export TFLite from the training "
                "framework, or ask for another format."
            ) from None
    return keras_to_tflite(keras_model)
