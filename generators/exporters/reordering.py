"""Stores a file's tensors sorted by name, as TOCO did, without changing what it computes."""

from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.lite.tools import flatbuffer_utils


def sort_by_name(file: Path) -> None:
    """Rewrite a TFLite file or a frozen graph in place."""
    if file.suffix == ".tflite":
        _sort_tensors(file)
        return
    graph = tf.compat.v1.GraphDef.FromString(file.read_bytes())
    graph.node.sort(key=lambda node: node.name)
    file.write_bytes(graph.SerializeToString())


def _sort_tensors(file: Path) -> None:
    model = flatbuffer_utils.read_model(str(file))
    main = model.subgraphs[0]
    order = sorted(range(len(main.tensors)), key=lambda index: main.tensors[index].name)
    new_index = {old: new for new, old in enumerate(order)} | {-1: -1}  # -1 is an absent input

    def renumbered(indices: Any) -> list[int]:
        return [new_index[index] for index in indices]

    main.tensors = [main.tensors[index] for index in order]
    for user in (main, *main.operators):
        user.inputs, user.outputs = renumbered(user.inputs), renumbered(user.outputs)
    for signature in model.signatureDefs or ():
        for port in (*signature.inputs, *signature.outputs):
            port.tensorIndex = new_index[port.tensorIndex]
    flatbuffer_utils.write_model(model, str(file))
