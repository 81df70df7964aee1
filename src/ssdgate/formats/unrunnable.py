"""Recognises a gzipped model, which is reported but not run."""

import zlib
from pathlib import Path

from ssdgate.base.findings import Cause, Outcome, SupportingFileError
from ssdgate.formats.detector import Detector
from ssdgate.formats.model_file import FileFormat
from ssdgate.formats.openvino.model import is_ir
from ssdgate.formats.tensorflow.files import is_text, opens_like_a_graph
from ssdgate.formats.tensorflow.savedmodel import is_saved_model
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


GZIP = FileFormat("gzip", _is_gzipped_model, _refuse_gzip)
