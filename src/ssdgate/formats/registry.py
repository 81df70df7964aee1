"""Every format. A file is of the first that recognises it."""

from ssdgate.formats import foreign, pytorch, unrunnable
from ssdgate.formats.backend import Backend, Host, Runtime
from ssdgate.formats.onnx.backend import ONNX
from ssdgate.formats.openvino.backend import IR
from ssdgate.formats.tensorflow.backend import FROZEN_GRAPH, SAVED_MODEL, SUPPORTING
from ssdgate.formats.tflite.backend import TFLITE

BACKENDS: list[Backend] = [
    TFLITE,
    IR,
    SAVED_MODEL,
    FROZEN_GRAPH,
    ONNX,
    *SUPPORTING,
    unrunnable.GZIP,
    pytorch.PICKLE,
    *foreign.BACKENDS,
]


def runtimes() -> dict[str, Runtime]:
    return {backend.runtime.name: backend.runtime for backend in BACKENDS if backend.runtime}


def hosts() -> dict[str, Host]:
    return {host.name: host for backend in BACKENDS for host in backend.hosts}


def kinds() -> dict[str, Backend]:
    """What `ssdgate export` can make."""
    return {kind: backend for backend in BACKENDS if backend.tools for kind in backend.tools.kinds}
