"""A model's layers in TensorFlow operators."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from generators.model import INPUT, Add, Conv, Model
from generators.specs import BATCH_NORM_EPSILON

Variables = Callable[[str], Any]
Ranges = Mapping[str, tuple[float, float]]


def feature_maps(
    model: Model, image: Any, variable: Variables, ranges: Ranges | None = None
) -> dict[str, Any]:
    """Return each layer's output. `ranges` makes the graph quantization-aware."""
    maps = {INPUT: image}
    for layer in model.layers:
        x = maps[layer.source]
        with tf.name_scope(layer.name):
            if isinstance(layer, Conv):
                x = _conv(layer, x, variable) if ranges is None else _folded(layer, x, variable)
                x = tf.nn.relu6(x) if layer.relu6 else x
            elif isinstance(layer, Add):
                x = x + maps[layer.other]
            else:
                x = tf.compat.v1.image.resize_nearest_neighbor(x, [2 * n for n in x.shape[1:3]])
            maps[layer.name] = fake_quantize(x, *ranges[layer.name]) if ranges else x
    return maps


def raw_heads(
    model: Model, image: Any, variable: Variables, ranges: Ranges | None = None
) -> tuple[Any, Any]:
    """Return an SSD's box encodings and class logits."""
    maps = feature_maps(model, image, variable, ranges)

    def joined(names: tuple[str, ...], width: int, name: str) -> Any:
        x = tf.concat([tf.reshape(maps[n], [1, -1, width]) for n in names], axis=1, name=name)
        return fake_quantize(x, *ranges[names[0]]) if ranges else x

    encodings = joined(model.box_layers, 4, "concat")
    return encodings, joined(model.class_layers, model.spec.classes + 1, "concat_1")


def convert_scores(model: Model, logits: Any) -> Any:
    activation = {"sigmoid": tf.sigmoid, "softmax": tf.nn.softmax}[model.spec.activation]
    return activation(logits, name="convert_scores")


def fake_quantize(x: Any, low: Any, high: Any, *, narrow: bool = False) -> Any:
    return tf.quantization.fake_quant_with_min_max_vars(x, low, high, narrow_range=narrow)


def _convolve(layer: Conv, x: Any, kernel: Any) -> Any:
    operator = tf.nn.depthwise_conv2d if layer.depthwise else tf.nn.conv2d
    return operator(x, kernel, [1, layer.stride, layer.stride, 1], "SAME")


def _conv(layer: Conv, x: Any, variable: Variables) -> Any:
    x = _convolve(layer, x, variable(layer.kernel))
    if not layer.batch_norm:
        return tf.nn.bias_add(x, variable(layer.bias))
    statistics = map(variable, layer.statistics)
    return tf.compat.v1.nn.fused_batch_norm(
        x, *statistics, epsilon=BATCH_NORM_EPSILON, is_training=False
    )[0]


def _folded(layer: Conv, x: Any, variable: Variables) -> Any:
    """Convolve as quantization-aware graphs do: fold batch norm in, then round the kernel."""
    kernel = variable(layer.kernel)
    if layer.batch_norm:
        gamma, beta, mean, variance = map(variable, layer.statistics)
        gain = gamma * tf.math.rsqrt(variance + BATCH_NORM_EPSILON)
        kernel, bias = kernel * (gain[:, None] if layer.depthwise else gain), beta - mean * gain
    else:
        bias = variable(layer.bias)
    # The range is symmetric, since TF2 converts any other into a file that fails to allocate.
    limit = tf.reduce_max(tf.abs(kernel))
    return tf.nn.bias_add(
        _convolve(layer, x, fake_quantize(kernel, -limit, limit, narrow=True)), bias
    )
