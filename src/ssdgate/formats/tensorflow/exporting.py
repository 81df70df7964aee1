"""Exports frozen graphs, and runnable versions of graphs made only for the TFLite converter."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import text_format

from ssdgate.base.errors import CannotError
from ssdgate.formats.export_job import STAMP, ExportJob
from ssdgate.formats.tensorflow import graphdef, savedmodel
from ssdgate.formats.tensorflow.dataflow import dataflow
from ssdgate.formats.tensorflow.freezing import frozen, frozen_from
from ssdgate.formats.tensorflow.safety import all_nodes, screen_graph, screen_saved_model
from ssdgate.formats.tflite.file import POSTPROCESS

v1 = tf.compat.v1
_INPUT, _HEADS = "normalized_input_image_tensor", ("encodings", "scores", "anchors")


def export(job: ExportJob) -> None:
    graph = frozen(job.source.path)
    graph.node[-1].attr["_origin"].s = STAMP.encode()
    job.output.write_bytes(graph.SerializeToString())


def at_size(path: Path, output: Path, size: tuple[int, int]) -> Path:
    """Write a frozen copy whose input has this size, and return its path."""
    graph, output = frozen(path), output.with_name("frozen_inference_graph.pb")
    output.write_bytes(graph.SerializeToString())
    image = graphdef.read(output).input
    if image.encoding:
        raise CannotError("It takes encoded images. Export it with --input_type=image_tensor.")
    sides = [1, *size, 3] if image.layout == "NHWC" else [1, 3, *size]
    node = next(node for node in graph.node if node.name == image.tensor.node)
    node.attr["shape"].shape.CopyFrom(tf.TensorShape(sides[not image.has_batch_axis :]).as_proto())
    node.attr.pop("_output_shapes", None)
    output.write_bytes(graph.SerializeToString())
    return output


def keras_to_tflite(model: Any) -> bytes:
    """Convert a model with one input to float TFLite, and keep the order of its outputs."""
    image = tf.TensorSpec(model.inputs[0].shape)
    function = tf.function(lambda values: model(values)).get_concrete_function(image)
    return bytes(tf.lite.TFLiteConverter.from_concrete_functions([function]).convert())


def stand_in(path: Path, output: Path) -> None:
    """Write the network with TensorFlow operators in place of TFLite_Detection_PostProcess."""
    content = path.read_bytes()
    if savedmodel.is_saved_model(content[:16], path):
        network, heads, options = _from_saved_model(path)
    else:
        network, heads, options = _from_graph(v1.GraphDef.FromString(content))
    with tf.Graph().as_default() as graph:
        _postprocess(options, *tf.import_graph_def(network, return_elements=heads, name=""))
    output.write_bytes(graph.as_graph_def().SerializeToString())


def _from_graph(graph: Any) -> tuple[Any, list[str], Mapping[str, Any]]:
    node = next(node for node in graph.node if node.op == POSTPROCESS)
    network = v1.graph_util.extract_sub_graph(graph, [n.partition(":")[0] for n in node.input])
    screen_graph(network)
    return network, [name if ":" in name else f"{name}:0" for name in node.input], node.attr


def _from_saved_model(path: Path) -> tuple[Any, list[str], Mapping[str, Any]]:
    """Return the network, its heads and its NMS options, from the post-processing stub.

    The stub is changed to return its arguments, under names that survive inlining.
    """
    meta = savedmodel.served(savedmodel.meta_graphs(path.read_bytes()))
    screen_saved_model(meta, dataflow(meta.graph_def, exposing=True))
    stubs = [*filter(savedmodel.is_postprocess_stub, meta.graph_def.library.function)]
    for stub in stubs:
        stated = stub.attr["_implements"]
        text_format.Parse(stated.s or str(stated.func), options := v1.NameAttrList())
        del stub.attr["_implements"]
        ends = zip(_HEADS, stub.signature.input_arg, stub.signature.output_arg, strict=False)
        for role, argument, result in ends:
            node = stub.node_def.add(name=f"ssdgate_{role}", op="Identity", input=[argument.name])
            node.attr["T"].type = argument.type
            stub.ret[result.name] = f"{node.name}:output:0"
    signature = savedmodel.signature_of(meta)
    for node in all_nodes(meta.graph_def):
        if "_output_shapes" in node.attr:
            del node.attr["_output_shapes"]
    outputs = {key: info.name for key, info in signature.outputs.items()}
    graph = frozen_from(path, meta, outputs, {i.name: _INPUT for i in signature.inputs.values()})
    found = {node.name.rpartition("/ssdgate_")[2]: node.name for node in graph.node}
    if not found.keys() >= {*_HEADS}:
        raise CannotError("Its heads were not found. Give the SavedModel of exporter_main_v2.py.")
    network = v1.graph_util.extract_sub_graph(graph, [found[role] for role in _HEADS])
    return network, [f"{found[role]}:0" for role in _HEADS], options.attr


def _postprocess(options: Mapping[str, Any], offsets: Any, scores: Any, anchors: Any) -> None:
    scales = [options[f"{axis}_scale"].f for axis in "yxhw"]
    y, x, height, width = tf.unstack(tf.reshape(anchors, [-1, 4]), axis=1)
    dy, dx, log_height, log_width = tf.unstack(tf.reshape(offsets, [-1, 4]) / scales, axis=1)
    y, x = dy * height + y, dx * width + x
    height, width = tf.exp(log_height) * height, tf.exp(log_width) * width
    boxes = tf.stack([y - height / 2, x - width / 2, y + height / 2, x + width / 2], axis=1)[None]
    classes, max_detections = options["num_classes"].i, options["max_detections"].i
    limits = options["nms_iou_threshold"].f, options["nms_score_threshold"].f
    found = tf.image.combined_non_max_suppression(
        boxes[:, :, None], scores[..., -classes:], max_detections, max_detections, *limits
    )
    outputs = {
        "detection_boxes": found.nmsed_boxes,
        "detection_scores": found.nmsed_scores,
        "detection_classes": found.nmsed_classes + 1,
        "num_detections": tf.cast(found.valid_detections, tf.float32),
        "raw_detection_boxes": boxes,
        "raw_detection_scores": scores,
    }
    for name, tensor in outputs.items():
        tf.identity(tensor, name=name)
