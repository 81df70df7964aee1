"""Exports that only a mistake produces."""

from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf
from flatbuffers import flexbuffers
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

from generators.exporters import checkpoint, serving, tflite
from generators.exporters.network import Variables, raw_heads
from generators.job import Job
from ssdgate.formats.tflite.file import POSTPROCESS

v1 = tf.compat.v1


def unfrozen_graph(job: Job, *, train: bool = False) -> None:
    with tf.Graph().as_default() as graph:
        shape = [1, *job.model.spec.size, 3]
        image = tf.random.uniform(shape) if train else v1.placeholder(tf.float32, shape, "image")
        weights = checkpoint.restore(job.checkpoint)
        variables = {n: v1.Variable(w, name=n, use_resource=False) for n, w in weights.items()}
        heads = raw_heads(job.model, image, variables.__getitem__)
        if train:
            v1.train.GradientDescentOptimizer(0.1).minimize(sum(map(tf.nn.l2_loss, heads)))
    job.output.write_bytes(graph.as_graph_def().SerializeToString())


def training_graph(job: Job) -> None:
    unfrozen_graph(job, train=True)


def converter_input(job: Job) -> None:
    graph = tflite.converter_input(job)
    tflite.append_postprocess(graph, job.model.spec)
    job.output.write_bytes(graph.SerializeToString())


def forced_into_tflite(job: Job) -> None:
    folder = job.scratch / "saved_model"
    serving.saved_model(replace(job, output=folder / "saved_model.pb"))
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder))
    kinds = tf.lite.OpsSet
    converter.target_spec.supported_ops = [kinds.TFLITE_BUILTINS, kinds.SELECT_TF_OPS]
    job.output.write_bytes(converter.convert())


def classifier(job: Job) -> None:
    def build(variable: Variables) -> dict[str, Any]:
        image = v1.placeholder(tf.float32, [1, *job.model.spec.size, 3], name="input")
        logits = raw_heads(job.model, image, variable)[1]
        return {"predictions": tf.nn.softmax(tf.reduce_mean(logits, axis=1))}

    source = job.scratch / "classifier.pb"
    source.write_bytes(checkpoint.freeze(job, build).SerializeToString())
    converter = v1.lite.TFLiteConverter.from_frozen_graph(str(source), ["input"], ["predictions"])
    job.output.write_bytes(converter.convert())


def with_python_callback(job: Job) -> None:
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(serving.serving_graph(job), name="")
        v1.py_func(np.sort, [graph.get_tensor_by_name("detection_scores:0")], tf.float32)
    job.output.write_bytes(graph.as_graph_def().SerializeToString())


def classes_from_zero(job: Job) -> None:
    graph = serving.serving_graph(job)
    nodes = {node.name: node for node in graph.node}
    plus_one = nodes[nodes["detection_classes"].input[0]]
    nodes["detection_classes"].input[0] = plus_one.input[0]
    graph = v1.graph_util.extract_sub_graph(graph, [n for n in nodes if "detection" in n])
    job.output.write_bytes(graph.SerializeToString())


def with_dummy_ranges(job: Job) -> None:
    """Quantize with default ranges. The custom operator would hang that, so it is added later."""
    tflite.tf1_route(job, postprocess=False, default_ranges=(0, 6))
    model = flatbuffer_utils.read_model(str(job.output))
    main, anchors = model.subgraphs[0], job.model.anchors

    def add_tensor(name: str, values: Any = None) -> int:
        tensor, buffer = schema.TensorT(), schema.BufferT()
        tensor.name, tensor.buffer, tensor.shape = name, len(model.buffers), []
        if values is not None:  # the operator wants anchors of its other inputs' type
            tensor.type, tensor.shape = schema.TensorType.UINT8, values.shape
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = [values.max() / 255], [0]
            buffer.data = np.rint(values * 255 / values.max()).astype(np.uint8).ravel()
        model.buffers.append(buffer)
        main.tensors.append(tensor)
        return len(main.tensors) - 1

    code, operator = schema.OperatorCodeT(), schema.OperatorT()
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.CUSTOM
    code.customCode = POSTPROCESS
    operator.opcodeIndex = len(model.operatorCodes)
    operator.inputs = [*main.outputs, add_tensor("anchors", anchors)]
    operator.outputs = main.outputs = [add_tensor(f"{POSTPROCESS}:{port}") for port in range(4)]
    options = tflite.postprocess_options(job.model.spec, regular_nms=False)
    operator.customOptions = np.array(flexbuffers.Dumps(options))
    model.operatorCodes.append(code)
    model.signatureDefs = []
    main.operators.append(operator)
    flatbuffer_utils.write_model(model, str(job.output))
