"""Every call to a private TensorFlow function. `tox -e old,middle,new` tests them."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.lite.python import convert
from tensorflow.lite.python.optimize import calibrator
from tensorflow.python.grappler import tf_optimizer

from ssdgate.detection.types import Array


def quantized(flatbuffer: bytes, images: Sequence[Array], in_float: Sequence[str] = ()) -> bytes:
    """Calibrate and quantize a float TFLite model, which the public converter cannot start from.

    `in_float` names the tensors whose operators are left as they are.
    """
    measured = calibrator.Calibrator(flatbuffer).calibrate(lambda: ([image] for image in images))
    return bytes(convert.mlir_quantize(measured, denylisted_nodes=[*in_float]))


def inlined(meta_graph: Any, outputs: Sequence[str]) -> Any:
    """Return a GraphDef with its functions inlined. The public API would run unchecked code."""
    config = tf.compat.v1.ConfigProto()
    options = config.graph_options.rewrite_options
    options.optimizers.append("function")
    options.min_graph_nodes = -1
    options.function_optimization = options.AGGRESSIVE  # or a function with an assertion stays
    for function in meta_graph.graph_def.library.function:
        for hint in {"_noinline", "api_implements"} & {*function.attr}:
            del function.attr[hint]
        for node in (node for node in function.node_def if node.op.endswith(("While", "If"))):
            node.attr["_lower_using_switch_merge"].b = False
    meta_graph.collection_def["train_op"].node_list.value[:] = outputs
    return tf_optimizer.OptimizeGraph(config, meta_graph)
