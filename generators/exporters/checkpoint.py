"""The checkpoint from which every export starts, and the two ways to restore it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf

from generators import oracle
from generators.exporters.network import Ranges, Variables
from generators.job import Job
from generators.model import Array, Conv, weights_sha256

v1 = tf.compat.v1


def save(weights: Mapping[str, Array], prefix: Path) -> str:
    """Write the checkpoint, and return the hash of the weights as they read back."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    names = sorted(weights)
    tf.raw_ops.SaveV2(
        prefix=str(prefix),
        tensor_names=names,
        shape_and_slices=[""] * len(names),
        tensors=[tf.constant(weights[name]) for name in names],
    )
    prefix.with_name("checkpoint").write_text(f'model_checkpoint_path: "{prefix.name}"\n')
    return weights_sha256(restore(prefix))


def restore(prefix: Path) -> dict[str, Array]:
    reader = tf.train.load_checkpoint(str(prefix))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def freeze(job: Job, build: Callable[[Variables], Mapping[str, Any]]) -> Any:
    """Freeze a graph as TF1 does: build it, restore its variables and make them constants."""
    if not job.with_variables:
        return _from_constants(restore(job.checkpoint), build)
    shapes = dict(tf.train.list_variables(str(job.checkpoint)))
    with tf.Graph().as_default() as graph, v1.Session() as session:
        variables = {
            name: v1.Variable(tf.zeros(shapes[name]), name=name, use_resource=False)
            for name in sorted(shapes)
        }
        outputs = build(variables.__getitem__)
        for name, tensor in outputs.items():
            tf.identity(tensor, name=name)
        v1.train.Saver(variables).restore(session, str(job.checkpoint))
        return v1.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), [*outputs]
        )


def _from_constants(
    weights: Mapping[str, Array], build: Callable[[Variables], Mapping[str, Any]]
) -> Any:
    with tf.Graph().as_default() as graph:
        constants = {name: tf.constant(weights[name], name=name) for name in sorted(weights)}
        outputs = build(constants.__getitem__)
        for name, tensor in outputs.items():
            tf.identity(tensor, name=name)
    return v1.graph_util.extract_sub_graph(graph.as_graph_def(), [*outputs])


def save_module(
    job: Job, folder: Path, signature: Any, serve: Callable[[Any, Variables], Any]
) -> None:
    """Write a TF2 SavedModel whose variables hold the checkpoint's values."""
    module = tf.Module()
    module.weights = {name: tf.Variable(value) for name, value in restore(job.checkpoint).items()}
    module.serve = tf.function(
        lambda image: serve(image, module.weights.__getitem__), [signature], autograph=False
    )
    tf.saved_model.save(module, str(folder), signatures=module.serve.get_concrete_function())


def trained_ranges(job: Job) -> Ranges:
    """Return the activation ranges that quantization-aware training would have learned."""
    model = replace(job.model, weights=restore(job.checkpoint))
    ranges = dict.fromkeys((layer.name for layer in model.layers), (0.0, 0.0))
    for image in job.images:
        maps = oracle.activations(model, image)
        for name, (low, high) in ranges.items():
            ranges[name] = min(low, float(maps[name].min())), max(high, float(maps[name].max()))
    ranges |= {c.name: (0.0, 6.0) for c in model.layers if isinstance(c, Conv) and c.relu6}
    for names in (model.box_layers, model.class_layers):  # concatenation cannot requantize
        lows, highs = zip(*(ranges[name] for name in names), strict=True)
        ranges |= dict.fromkeys(names, (min(lows), max(highs)))
    return ranges
