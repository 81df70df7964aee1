"""Runs TensorFlow in a worker. It imports nothing of ssdgate, and works on Python 3.7."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np


class Adapter:
    """Sessions run frozen graphs and the SavedModels of both TensorFlow 1 and 2."""

    def __init__(self) -> None:
        # TensorFlow imports these if it can, in a third of its import time. Sessions need none.
        absent: Any = None
        for name in ("keras", "scipy", "sklearn", "pandas", "jax"):
            sys.modules.setdefault(name, absent)
        import tensorflow as tf

        self.tf = tf.compat.v1
        self.facts = {"package": "tensorflow", "version": tf.__version__}

    def load(self, spec: dict[str, Any], files: dict[str, bytes]) -> Any:
        # A second saved_model.pb, in which the intermediate tensors can be fetched.
        exposing = files.pop("with_intermediates", None)
        models = {False: self._start(spec, files)}

        def run(image: Any, intermediates: bool) -> Any:
            if intermediates and exposing and True not in models:
                models[True] = self._start(spec, {**files, "saved_model.pb": exposing})
            return models.get(intermediates, models[False])(image, intermediates)

        return run

    def _start(self, spec: dict[str, Any], files: dict[str, bytes]) -> Any:
        tf = self.tf
        config = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
        config.allow_soft_placement = True  # for nodes that training pinned to a GPU
        graph = tf.Graph()
        with graph.as_default():
            session = tf.Session(config=config)
            if "graph" in files:
                tf.import_graph_def(tf.GraphDef.FromString(files["graph"]), name="")
            else:
                with tempfile.TemporaryDirectory() as folder:
                    for name, content in files.items():
                        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                        Path(folder, name).write_bytes(content)
                    tf.saved_model.loader.load(session, spec["tags"], folder)

        source = graph.get_tensor_by_name(spec["input"])
        others = (op.outputs[0] for op in graph.get_operations() if op.type == "Placeholder")
        states = {
            tensor.name: np.zeros(
                [n or 1 for n in tensor.shape.as_list()] if tensor.shape.dims else [],
                tensor.dtype.as_numpy_dtype,
            )
            for tensor in others
            if tensor is not source
            and tensor.dtype.is_numpy_compatible
            and tensor.dtype != tf.string
        }
        for name, value in spec["scalars"]:
            states.get(name, np.zeros(()))[...] = value

        def run(image: Any, intermediates: bool) -> Any:
            if spec["takes_string"]:
                image = image.tobytes() if source.shape.dims == [] else [image.tobytes()]
            fetches = spec["outputs"] + (spec["intermediates"] if intermediates else [])
            return session.run(fetches, {**states, spec["input"]: image})

        return run
