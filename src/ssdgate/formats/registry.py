"""Every format. A file is of the first that recognises it."""

from ssdgate.formats import foreign, pytorch, unrunnable
from ssdgate.formats.model_file import FileFormat, Host
from ssdgate.formats.onnx.format import ONNX
from ssdgate.formats.openvino.format import IR
from ssdgate.formats.tensorflow.format import FROZEN_GRAPH, SAVED_MODEL, SUPPORTING
from ssdgate.formats.tflite.format import TFLITE

FORMATS: list[FileFormat] = [
    TFLITE,
    IR,
    SAVED_MODEL,
    FROZEN_GRAPH,
    ONNX,
    *SUPPORTING,
    unrunnable.GZIP,
    pytorch.PICKLE,
    *foreign.FORMATS,
]


def hosts() -> dict[str, Host]:
    return {host.name: host for file_format in FORMATS for host in file_format.hosts}


def kinds() -> dict[str, FileFormat]:
    """What `ssdgate export` can make."""
    return {
        kind: file_format
        for file_format in FORMATS
        if file_format.tools
        for kind in file_format.tools.kinds
    }
