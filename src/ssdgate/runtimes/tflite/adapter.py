"""A TFLite interpreter inside a worker. It stands alone, on Python 3.7 or later."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np


class Adapter:
    def __init__(self) -> None:
        try:
            import ai_edge_litert as package
            from ai_edge_litert.interpreter import Interpreter
        except ImportError:
            try:
                import tflite_runtime as package
                from tflite_runtime.interpreter import Interpreter
            except ImportError:
                import tensorflow as package

                Interpreter = package.lite.Interpreter  # noqa: N806
        self.interpreter = Interpreter
        self.facts = {
            "package": package.__name__,
            "version": package.__version__,
            "delegate": "default",
        }

    def load(self, spec: dict[str, Any], files: dict[str, bytes]) -> Any:
        interpreters: dict[object, Any] = {}
        index = int(spec["input"])

        def start(content: bytes, shape: tuple[int, ...]) -> Any:
            # With two threads, regular NMS breaks ties at random and swallows its own errors.
            options: dict[str, Any] = {"model_content": content, "num_threads": 1}
            if spec["plain_kernels"]:
                kinds = sys.modules[self.interpreter.__module__].OpResolverType
                options["experimental_op_resolver_type"] = kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            interpreter = self.interpreter(**options)
            inputs = {detail["index"]: detail for detail in interpreter.get_input_details()}
            if tuple(inputs.pop(index)["shape"]) != shape:
                interpreter.resize_tensor_input(index, shape)
            interpreter.allocate_tensors()
            states = {
                other: np.full(detail["shape"], detail["quantization"][1], detail["dtype"])
                for other, detail in inputs.items()
            }
            return interpreter, states

        def run(image: Any, intermediates: bool) -> Any:
            key = intermediates, image.shape
            if key not in interpreters:
                content = files["with_intermediates" if intermediates else "model"]
                interpreters[key] = start(content, image.shape)
            interpreter, states = interpreters[key]
            for tensor, value in {**states, index: image}.items():
                interpreter.set_tensor(tensor, value)
            interpreter.invoke()
            fetches = spec["outputs"] + (spec["intermediates"] if intermediates else [])
            return [interpreter.get_tensor(int(tensor)) for tensor in fetches]

        return run
