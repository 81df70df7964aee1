"""Every runtime. Unless --runtime names another, a file runs on the first that loads its format."""

from ssdgate.runtimes.onnxruntime import ONNX_RUNTIME
from ssdgate.runtimes.openvino import OPENVINO_RUNTIME
from ssdgate.runtimes.runtime import Runtime
from ssdgate.runtimes.tensorflow import TENSORFLOW_RUNTIME
from ssdgate.runtimes.tflite import TFLITE_RUNTIME

RUNTIMES: list[Runtime] = [TFLITE_RUNTIME, OPENVINO_RUNTIME, TENSORFLOW_RUNTIME, ONNX_RUNTIME]


def runtimes() -> dict[str, Runtime]:
    return {runtime.name: runtime for runtime in RUNTIMES}


def runtimes_for(file_format: str) -> list[Runtime]:
    return [runtime for runtime in RUNTIMES if file_format in runtime.formats]
