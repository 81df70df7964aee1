"""Lists every file format. A file has the first one that recognises it."""

import zlib
from pathlib import Path

from ssdgate.base.findings import Cause, Outcome, SupportingFileError
from ssdgate.formats import foreign, pytorch
from ssdgate.formats.detector import Detector
from ssdgate.formats.model_file import FileFormat, Host
from ssdgate.formats.onnx.format import ONNX
from ssdgate.formats.openvino.format import IR
from ssdgate.formats.openvino.model import is_ir
from ssdgate.formats.tensorflow.files import is_text, opens_like_a_graph
from ssdgate.formats.tensorflow.format import FROZEN_GRAPH, SAVED_MODEL, SUPPORTING
from ssdgate.formats.tensorflow.savedmodel import is_saved_model
from ssdgate.formats.tflite.format import TFLITE
from ssdgate.formats.tflite.model import is_tflite


def _is_gzipped_model(head: bytes, path: Path) -> bool:
    try:
        inner = zlib.decompressobj(wbits=31).decompress(head, 16384)
    except zlib.error:
        return False
    marked = (is_tflite, is_ir, is_text, is_saved_model)
    meta_graph = inner.startswith(b"\n") and path.name.lower().endswith(".meta.gz")
    return meta_graph or opens_like_a_graph(inner) or any(is_it(inner, path) for is_it in marked)


def _refuse_gzip(path: Path) -> Detector:
    raise SupportingFileError(
        "It is a model or graph compressed with gzip, which no runtime loads.",
        cause=Cause.CANNOT_RUN,
        outcome=Outcome.INCONCLUSIVE,
        fix="Pass the .gz file's own path, and ssdgate will unpack it.",
    )


FORMATS: list[FileFormat] = [
    TFLITE,
    IR,
    SAVED_MODEL,
    FROZEN_GRAPH,
    ONNX,
    *SUPPORTING,
    FileFormat("gzip", _is_gzipped_model, _refuse_gzip),
    pytorch.PICKLE,
    *foreign.FORMATS,
]


def hosts() -> dict[str, Host]:
    return {host.name: host for file_format in FORMATS for host in file_format.hosts}


def kinds() -> dict[str, FileFormat]:
    """Return the format of each kind of file that `ssdgate export` can make."""
    return {kind: f for f in FORMATS if f.tools for kind in f.tools.kinds}
