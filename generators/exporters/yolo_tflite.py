"""YOLO models in TFLite, with an NHWC input. Decoded boxes are normalized to 0..1."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from generators.exporters import checkpoint, yolo_metadata
from generators.exporters.network import Variables, feature_maps
from generators.job import Job
from generators.model import Model, cell_corners
from generators.specs import DFL_BINS, V5_ANCHORS


def export(job: Job) -> None:
    model, spec = job.model, job.model.spec
    head = {"yolo_v8": _v8, "yolo_v5": _v5, "yolox": _yolox}[spec.style]

    def build(variable: Variables) -> dict[str, Any]:
        image = tf.compat.v1.placeholder(tf.float32, [1, *spec.size, 3], name="images")
        return {"output0": head(model, feature_maps(model, image, variable))}

    source = job.scratch / "frozen.pb"
    graph = checkpoint.freeze(replace(job, with_variables=False), build)
    source.write_bytes(graph.SerializeToString())
    converters = tf.compat.v1.lite.TFLiteConverter
    converter = converters.from_frozen_graph(str(source), ["images"], ["output0"])
    job.output.write_bytes(converter.convert())
    yolo_metadata.append_to_tflite(job.output, spec)


def _v8(model: Model, maps: Mapping[str, Any]) -> Any:
    spec = model.spec
    bins = tf.nn.softmax(tf.reshape(_rows(maps, model.box_layers), [1, -1, 4, DFL_BINS]))
    means = tf.nn.conv2d(bins, np.arange(DFL_BINS, dtype="f4").reshape(1, 1, -1, 1), 1, "VALID")
    distances = tf.reshape(means, [1, -1, 4])
    corners = [cell_corners(spec, stride) for stride in spec.head_strides]
    centres = (np.concatenate(corners) + 0.5).astype("f4")
    first, last = centres - distances[..., :2], centres + distances[..., 2:]
    strides = np.repeat(spec.head_strides, [*map(len, corners)])[:, None]
    boxes = tf.concat([(first + last) / 2, last - first], 2) * (strides / (spec.size[::-1] * 2))
    scores = tf.sigmoid(_rows(maps, model.class_layers))
    return tf.concat([tf.transpose(part, [0, 2, 1]) for part in (boxes, scores)], 1)


def _v5(model: Model, maps: Mapping[str, Any]) -> Any:
    spec, width, levels = model.spec, 5 + model.spec.classes, []
    for name, stride in zip(model.class_layers, spec.head_strides, strict=True):
        values = tf.sigmoid(tf.transpose(tf.reshape(maps[name], [1, -1, 3, width]), [0, 2, 1, 3]))
        cell = stride / np.array(spec.size[::-1])
        centres = (values[..., :2] * 2 + (cell_corners(spec, stride) - 0.5)) * cell
        sizes = tf.square(values[..., 2:4] * 2) * (np.reshape(V5_ANCHORS, (3, 1, 2)) * cell)
        levels.append(tf.reshape(tf.concat([centres, sizes, values[..., 4:]], 3), [1, -1, width]))
    return tf.concat(levels, 1)


def _yolox(model: Model, maps: Mapping[str, Any]) -> Any:
    logits = (_rows(maps, names) for names in (model.objectness_layers, model.class_layers))
    return tf.concat([_rows(maps, model.box_layers), *map(tf.sigmoid, logits)], 2)


def _rows(maps: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    return tf.concat([tf.reshape(maps[name], [1, -1, maps[name].shape[3]]) for name in names], 1)
