"""Frozen graphs and SavedModels with the Object Detection API's signatures."""

from functools import partial
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from generators.exporters import checkpoint
from generators.exporters.network import Variables, convert_scores, raw_heads
from generators.job import Job
from generators.model import Model
from generators.specs import Spec

NmsOp = Literal["V5", "V3", "combined"]
INPUT_NAME = "image_tensor"


def frozen_graph(job: Job, nms: NmsOp = "V5") -> None:
    job.output.write_bytes(serving_graph(job, nms=nms).SerializeToString())


def saved_model(job: Job) -> None:
    signature = tf.TensorSpec([1, None, None, 3], tf.uint8, name="input_tensor")
    checkpoint.save_module(
        job,
        job.output.parent,
        signature,
        lambda image, variable: _serve(job.model, image, variable),
    )


def serving_graph(job: Job, *, nms: NmsOp = "V5") -> Any:
    def build(variable: Variables) -> dict[str, Any]:
        image = tf.compat.v1.placeholder(tf.uint8, [1, None, None, 3], name=INPUT_NAME)
        return _serve(job.model, image, variable, nms)

    return checkpoint.freeze(job, build)


def _serve(model: Model, image: Any, variable: Variables, nms: NmsOp = "V5") -> dict[str, Any]:
    with tf.name_scope("Preprocessor"):
        mean, std = (np.squeeze(values) for values in (model.spec.mean, model.spec.std))
        gain, shift = np.float32(1 / std), np.float32(mean / std)
        scaled = tf.subtract(tf.multiply(gain, tf.cast(image, tf.float32), "mul"), shift, "sub")
        resized = tf.compat.v1.image.resize_bilinear(scaled, model.spec.size)
    encodings, logits = raw_heads(model, resized, variable)
    with tf.name_scope("Postprocessor"):
        scores, boxes = convert_scores(model, logits), _decode(model, encodings[0])
        suppress = _combined_nms if nms == "combined" else partial(_per_class_nms, op=nms)
        kept_boxes, kept_scores, kept_classes, count = suppress(model.spec, boxes, scores[0, :, 1:])
    return {
        "detection_boxes": kept_boxes,
        "detection_scores": kept_scores,
        "detection_classes": kept_classes + 1.0,
        "num_detections": tf.cast(count, tf.float32),
        "raw_detection_boxes": boxes[None],
        "raw_detection_scores": scores,
    }


def _decode(model: Model, encodings: Any) -> Any:
    y, x, height, width = model.anchors.T
    dy, dx, log_height, log_width = tf.unstack(encodings / model.spec.box_scales, axis=1)
    y, x = dy * height + y, dx * width + x
    height, width = tf.exp(log_height) * height, tf.exp(log_width) * width
    return tf.stack([y - height / 2, x - width / 2, y + height / 2, x + width / 2], axis=1)


def _per_class_nms(spec: Spec, boxes: Any, scores: Any, op: NmsOp) -> tuple[Any, ...]:
    slots, rows = spec.max_detections, []
    for label, column in enumerate(tf.unstack(scores, axis=1)):
        arguments = boxes, column, slots, spec.nms_iou, spec.score_threshold
        if op == "V5":
            chosen, best = tf.image.non_max_suppression_with_scores(*arguments)
        else:
            chosen = tf.image.non_max_suppression(*arguments)
            best = tf.gather(column, chosen)
        labels = tf.ones_like(best) * label
        rows.append(tf.concat([tf.gather(boxes, chosen), best[:, None], labels[:, None]], axis=1))
    # Zero rows sort last, and pad the output to its fixed length.
    table = tf.concat([*rows, tf.zeros([slots, 6])], axis=0)
    corners = tf.clip_by_value(table[:, :4], 0.0, 1.0)
    in_frame = tf.reduce_prod(corners[:, 2:] - corners[:, :2], axis=1) > 0
    table = tf.concat([corners, table[:, 4:]], axis=1) * tf.cast(in_frame, tf.float32)[:, None]
    top = tf.reshape(tf.gather(table, tf.math.top_k(table[:, 4], slots).indices), [1, slots, 6])
    count = tf.reduce_sum(tf.cast(top[..., 4] > 0, tf.float32), axis=1)
    return top[..., :4], top[..., 4], top[..., 5], count


def _combined_nms(spec: Spec, boxes: Any, scores: Any) -> tuple[Any, ...]:
    slots = spec.max_detections
    return tuple(
        tf.image.combined_non_max_suppression(
            boxes[None, :, None], scores[None], slots, slots, spec.nms_iou, spec.score_threshold
        )
    )
