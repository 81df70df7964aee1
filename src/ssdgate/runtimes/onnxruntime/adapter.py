"""Runs ONNX Runtime in a worker. It imports nothing of ssdgate, and works on Python 3.7."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}


class Adapter:
    def __init__(self) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        self.runtime = onnxruntime
        self.facts = {"package": "onnxruntime", "version": onnxruntime.__version__}

    def load(self, spec: dict[str, Any], files: dict[str, bytes]) -> Any:
        sessions: dict[bool, Any] = {}

        def start(content: bytes) -> Any:
            options = self.runtime.SessionOptions()
            options.intra_op_num_threads = options.inter_op_num_threads = 1
            options.log_severity_level = 4
            if spec["plain_kernels"]:
                levels = self.runtime.GraphOptimizationLevel
                options.graph_optimization_level = levels.ORT_DISABLE_ALL
            try:
                session = self.runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
            except Exception as error:  # the reason comes after a page of C++ signature
                raise type(error)(
                    re.sub(r"\S+\.(h|cc):\d+ \S[^(]*\(.*?\) ", "", str(error))
                ) from None
            states = {
                port.name: np.full(
                    [side if isinstance(side, int) else 1 for side in port.shape],
                    dict(spec["scalars"]).get(port.name, 0),
                    _TYPES.get(port.type, port.type[len("tensor(") : -1]),
                )
                for port in session.get_inputs()
                if port.name != spec["input"]
            }
            return session, states

        def run(image: Any, intermediates: bool) -> Any:
            intermediates = intermediates and bool(spec["intermediates"])
            if intermediates not in sessions:
                content = files["with_intermediates" if intermediates else "model"]
                sessions[intermediates] = start(content)
            session, states = sessions[intermediates]
            fetches = spec["outputs"] + (spec["intermediates"] if intermediates else [])
            names = list(dict.fromkeys(fetches))
            results = dict(zip(names, session.run(names, {**states, spec["input"]: image})))
            return [results[name] for name in fetches]

        return run
