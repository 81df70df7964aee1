"""Describes the ONNX format."""

import contextlib
import importlib.util
import re
from pathlib import Path

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from ssdgate.base import limits
from ssdgate.base import remedies as r
from ssdgate.base.environment import install
from ssdgate.base.findings import cannot_run
from ssdgate.base.remedies import Recalibrate, Remedy
from ssdgate.base.tolerances import Precision
from ssdgate.base.wording import worded
from ssdgate.formats.detector import Detector
from ssdgate.formats.edits import StoreFields
from ssdgate.formats.export_job import Kind, Tools
from ssdgate.formats.model_file import FileFormat
from ssdgate.graph.graph import Ports

_GRAPH_FIELD = 7


def _is_onnx(head: bytes, path: Path) -> bool:
    """Look for an IR version and a graph field, since ONNX has no magic number."""
    if not re.match(rb"\x08[\x02-\x7f][\x12\x1a\x22\x28\x32\x3a\x42]", head):
        return False
    with contextlib.suppress(DecodeError):
        if path.stat().st_size <= limits.MODEL_BYTES:
            fields = UnknownFieldSet(Empty.FromString(path.read_bytes()))
            return any(field.field_number == _GRAPH_FIELD for field in fields)
    return False


def _read(path: Path) -> Detector:
    if importlib.util.find_spec("onnx") is None:
        raise cannot_run(
            "It was not checked: the onnx package, which reads it, is not installed.",
            fix=install("onnx"),
        )
    from ssdgate.formats.onnx.model import read

    return read(path)


def _companions(path: Path) -> list[Path]:
    with contextlib.suppress(Exception):  # reading it reports what is wrong
        from ssdgate.formats.onnx.file import data_files

        return data_files(path)
    return []


def _ports(path: Path) -> Ports:
    from ssdgate.formats.onnx.file import parse, ports

    return ports(parse(path).graph)


def _word(remedy: Remedy) -> str:
    match remedy:
        case Recalibrate("wrong-range", scaling) if scaling:
            return "Calibrate on varied images, each as (pixel - {}) / {}.".format(*scaling.written)
    return worded(remedy)


ONNX = FileFormat(
    "onnx",
    _is_onnx,
    _read,
    companions=_companions,
    suffix=".onnx",
    ports=_ports,
    word=_word,
    tools=Tools(
        package="onnx",
        patches=frozenset(
            {r.ReverseChannels, r.Rescale, r.SetScoreConverter, r.NameOutputs, Recalibrate}
            | {r.KeepInFloat, r.ExportForInference, r.UpgradeRuntime}
            | {r.DecodeInFloat, r.SetNms, StoreFields}
        ),
        sources=("onnx", "saved_model", "frozen_graph"),
        kinds={
            "onnx": Kind("model.onnx"),
            "onnx-fp16": Kind("model_fp16.onnx", Precision.FLOAT16),
            "onnx-int8": Kind("model_int8.onnx", Precision.INT8),
        },
    ),
)
