"""Runs OpenVINO in a worker. It imports nothing of ssdgate, and works on Python 3.7."""

from __future__ import annotations

from functools import lru_cache
from typing import Any


class Adapter:
    def __init__(self) -> None:
        import openvino
        import openvino.preprocess

        self.openvino = openvino
        self.core = openvino.Core()
        self.facts = {"package": "openvino", "version": openvino.__version__.split("-")[0]}

    def load(self, spec: dict[str, Any], files: dict[str, bytes]) -> Any:
        scalars = dict(spec["scalars"])

        @lru_cache(maxsize=None)
        def start(intermediates: bool) -> Any:
            refs = spec["intermediates"] if intermediates else []
            model = self.core.read_model(files["xml"], files["bin"])
            layers = {layer.get_friendly_name(): layer for layer in model.get_ops()}
            ports = []
            for kind, _, name in (ref.partition(":") for ref in spec["outputs"] + refs):
                if kind == "output":
                    ports.append(model.output(int(name)))
                else:
                    ports += model.add_outputs(layers[name].output(0))
            if all(ref.startswith("layer:") for ref in spec["outputs"]):  # the network alone
                results = [model.get_results()[model.get_result_index(port)] for port in ports]
                model = self.openvino.Model(results, model.get_parameters())
                ports = model.outputs
            positions = [model.get_result_index(port) for port in ports]
            if refs:
                # An FP16 IR of version 10 rounds its outputs, and NMS saw the unrounded values.
                steps = self.openvino.preprocess.PrePostProcessor(model)
                for position, port in enumerate(model.outputs):
                    if port.get_element_type().is_real():
                        steps.output(position).tensor().set_element_type(self.openvino.Type.f32)
                model = steps.build()
            # By default, a CPU that supports bf16 or f16 would compute in that precision.
            settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
            if spec["plain_kernels"]:
                settings["LP_TRANSFORMS_MODE"] = "NO"
            compiled = self.core.compile_model(model, "CPU", settings)
            precision = compiled.get_property("INFERENCE_PRECISION_HINT")
            self.facts["precision"] = precision.get_type_name()
            request = compiled.create_infer_request()
            for position, port in enumerate(compiled.inputs):  # state inputs start from zero
                if port.get_partial_shape().is_static:
                    request.get_input_tensor(position).data[...] = scalars.get(str(position), 0)
            return request, positions

        def run(image: Any, intermediates: bool) -> Any:
            request, positions = start(intermediates)
            results = request.infer({int(spec["input"]): image})
            return [results[position] for position in positions]

        return run
