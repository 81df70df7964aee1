"""Runs inside one release of a runtime, on Python 3.6 or later, and writes what it supports."""

import base64
import importlib
import json
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

Facts = dict[str, Any]


def accepts(load: Callable[..., Any], *arguments: Any, **options: Any) -> bool:
    try:
        load(*arguments, **options)
    except Exception:
        return False
    return True


def tensorflow_facts(samples: Facts) -> Facts:
    import tensorflow as tf

    # First, because touching tf.contrib registers operators that the release itself lacks.
    ops = {op.name: {a.name: default_of(a) for a in op.attr} for op in registered_ops()}
    v1 = tf.compat.v1 if hasattr(tf.compat, "v1") else tf
    lite = tf.lite if hasattr(tf, "lite") else getattr(tf.contrib, "lite", None)
    interpreter = getattr(lite, "Interpreter", None)
    return {
        "ops": ops,
        "families": families(),
        "ignores_unknown_attributes": accepts(run_with_unknown_attribute, v1),
        "tflite": [
            name
            for name, model in samples["tflite"].items()
            if interpreter and accepts(interpreter, model_content=base64.b64decode(model))
        ],
    }


def default_of(attribute: Any) -> Any:
    stored = attribute.default_value.SerializeToString().hex()
    return stored if attribute.HasField("default_value") else None


def registered_ops() -> list[Any]:
    from tensorflow.python.framework import c_api_util, op_def_registry

    if hasattr(c_api_util, "ApiDefMap"):
        registry = c_api_util.ApiDefMap()
        return [registry.get_op_def(name) for name in registry.op_names()]
    return list(op_def_registry.get_registered_ops().values())


def families() -> dict[str, str]:
    """Return the name of the module that wraps each operator, such as `math` or `io`."""
    ops, found = importlib.import_module("tensorflow.python.ops"), {}
    for _, name, _ in pkgutil.iter_modules(ops.__path__):
        if name.startswith("gen_") and name.endswith("_ops"):
            module = importlib.import_module("tensorflow.python.ops." + name)
            found.update({op: name[4:-4] for op in vars(module) if op[0].isupper()})
    return found


def run_with_unknown_attribute(tf: Any) -> None:
    with tf.Graph().as_default() as graph:
        tf.cast(tf.placeholder(tf.int32, name="x"), tf.float32, name="y")
    graph_def = graph.as_graph_def()
    graph_def.node[-1].attr["from_the_future"].b = False
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(graph_def, name="")
        session.run("y:0", {"x:0": 1})


def openvino_facts(samples: Facts) -> Facts:
    for module in ("openvino", "openvino.runtime", "openvino.inference_engine"):
        if accepts(importlib.import_module, module):
            names = vars(sys.modules[module])
            if "Core" in names or "IECore" in names:
                break
    read = names["Core"]().read_model if "Core" in names else names["IECore"]().read_network
    Path("probe.bin").write_bytes(bytes(4))
    supported = []
    for name, xml in samples["openvino"].items():
        Path("probe.xml").write_text(xml)
        if accepts(read, "probe.xml", "probe.bin"):
            supported.append(name)
    return {"openvino": supported}


def onnxruntime_facts(samples: Facts) -> Facts:
    import onnxruntime

    def start(model: str) -> None:
        onnxruntime.InferenceSession(base64.b64decode(model), providers=["CPUExecutionProvider"])

    return {"onnx": [name for name, model in samples["onnx"].items() if accepts(start, model)]}


if __name__ == "__main__":
    package, samples_file, result_file = sys.argv[1:]
    ask = globals()[f"{package}_facts"]
    Path(result_file).write_text(json.dumps(ask(json.loads(Path(samples_file).read_text()))))
