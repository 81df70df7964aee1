"""Runs a TFLite interpreter in a worker. It imports nothing of ssdgate, and works on Python 3.7."""

from __future__ import annotations

import sys
from functools import lru_cache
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
        name, version = package.__name__, package.__version__
        self.facts = {"package": name, "version": version, "delegate": "default"}

    def load(self, spec: dict[str, Any], files: dict[str, bytes]) -> Any:
        index = int(spec["input"])

        @lru_cache(maxsize=None)
        def start(intermediates: bool, shape: tuple[int, ...]) -> Any:
            content = files["with_intermediates" if intermediates else "model"]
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
            for other, value in spec["scalars"]:
                states[int(other)][...] = value
            return interpreter, states

        def run(image: Any, intermediates: bool) -> Any:
            interpreter, states = start(intermediates, image.shape)
            for tensor, value in {**states, index: image}.items():
                interpreter.set_tensor(tensor, value)
            interpreter.invoke()
            fetches = spec["outputs"] + (spec["intermediates"] if intermediates else [])
            return [interpreter.get_tensor(int(tensor)) for tensor in fetches]

        return run
