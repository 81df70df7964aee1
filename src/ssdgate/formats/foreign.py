"""Recognises models for runtimes that ssdgate lacks, so that each is reported as not checked."""

import contextlib
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from google.protobuf.message import DecodeError

from ssdgate.base import limits
from ssdgate.base.findings import Cause, Outcome, SupportingFileError, cannot_run
from ssdgate.base.protobuf import raw_fields
from ssdgate.base.wording import LEAVE_IT_OUT
from ssdgate.formats.detector import Detector
from ssdgate.formats.model_file import FileFormat

_FIX = f"Test it in its own runtime, and check the model that it was made from. {LEAVE_IT_OUT}"
_NCNN_MAGIC = 7767517
_CORE_ML_KINDS = range(200, 4000)  # the protobuf fields that hold each kind of Core ML model
# These are recognised by their extension alone, which only models use.
_OTHER_RUNTIMES = {
    ".dlc": "Qualcomm's SNPE",
    ".hef": "Hailo's runtime",
    ".kmodel": "nncase",
    ".mnn": "MNN",
    ".ort": "ONNX Runtime's minimal build",
    ".pdmodel": "PaddlePaddle",
    ".pte": "ExecuTorch",
    ".rknn": "Rockchip's RKNN",
}


def _not_checked(kind: str | Callable[[Path], str]) -> Callable[[Path], Detector]:
    """Return a reader that reports a file as a model of this kind, which was not checked."""

    def read(path: Path) -> Detector:
        words = kind if isinstance(kind, str) else kind(path)
        raise cannot_run(f"It was not checked: it is {words}, which ssdgate cannot run.", fix=_FIX)

    return read


def _description(framework: str) -> Callable[[Path], Detector]:
    """Return a reader for a list of layers. The file with the weights counts as the model."""

    def read(path: Path) -> Detector:
        raise SupportingFileError(
            f"It describes the layers of a {framework} model, which ssdgate cannot run.",
            cause=Cause.CANNOT_RUN,
            outcome=Outcome.INCONCLUSIVE,
            fix=_FIX,
        )

    return read


def _is_binary_named(head: bytes, path: Path, *suffixes: str) -> bool:
    return path.suffix.lower() in suffixes and b"\0" in head


def _files_beside(model: Path, names: Iterable[str]) -> list[Path]:
    """Return those of the named files that exist in the model's folder or below it."""
    inside = (n for n in map(Path, names) if not n.is_absolute() and ".." not in n.parts)
    files = {model.parent / name for name in inside} - {model}
    return sorted(file for file in files if file.is_file())


def _is_tfjs(head: bytes, path: Path) -> bool:
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    if re.match(rb'\[\s*\{\s*"(paths|weights)"\s*:\s*\[', text):  # a manifest with no topology
        return b'"dtype"' in text and b'"shape"' in text
    marks = rb'"(modelTopology|weightsManifest)"\s*:\s*[{[]|"format"\s*:\s*"(graph|layers)-model"'
    return text.startswith(b"{") and re.search(marks, text) is not None


def _tfjs_kind(path: Path) -> str:
    with path.open("rb") as file:
        stated = re.search(rb'"(graph|layers)-model"', file.read(limits.SIDE_FILE_BYTES))
    return f"a TF.js {stated[1].decode()} model" if stated else "a TF.js model"


def _tfjs_shards(path: Path) -> list[Path]:
    # A damaged manifest names no shards. The model is reported as not checked all the same.
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError, OSError):
        if path.stat().st_size <= limits.MODEL_BYTES:
            content = json.loads(path.read_bytes())
            groups = content if isinstance(content, list) else content["weightsManifest"]
            return _files_beside(path, (name for group in groups for name in group["paths"]))
    return []


def _is_ncnn(head: bytes, path: Path) -> bool:
    # The magic number, which the oldest files lack, is followed by two counts and the layers.
    text = rb"%d\s+\d+ +\d+\s+[A-Za-z]|\d+ +\d+\s+Input\s+\S+\s+0 1 " % _NCNN_MAGIC
    return re.match(text, head) is not None or head.startswith(_NCNN_MAGIC.to_bytes(4, "little"))


def _ncnn_weights(path: Path) -> list[Path]:
    stem = re.sub(r"(\.param)?\.[^.]*$", "", path.name)  # also of the binary form, x.param.bin
    return _files_beside(path, [f"{stem}.bin"])


def _is_caffe(head: bytes, path: Path) -> bool:
    # It opens with the network's name, an input or a layer, and a layer states its type as text.
    opens = head.startswith((b"\n", b"\x1a", b"\xa2\x06"))
    return (opens and b"\x12\x0bConvolution" in head) or _is_binary_named(head, path, ".caffemodel")


def _is_caffe_description(head: bytes, path: Path) -> bool:
    opens = re.match(rb"(\s|#[^\n]*\n)*(name\s*:|input\w*\s*[:{]|layers?\s*\{)", head)
    layer = re.search(rb"""\btype\s*:\s*(["']Convolution["']|CONVOLUTION\b)""", head)
    return bool(opens and layer)


def _is_darknet(head: bytes, path: Path) -> bool:
    # Its only mark is a version of three small integers, so the extension must agree.
    version = re.match(rb"[\0-\2]\0{3}[\0-\x09]\0{3}[\0-\x09]\0{3}", head)
    return path.suffix.lower() == ".weights" and version is not None


def _is_darknet_description(head: bytes, path: Path) -> bool:
    opens = re.match(rb"(\s|[#;][^\n]*\n)*\[net(work)?\]", head)
    return bool(opens and re.search(rb"(?m)^\s*\[conv(olutional)?\]", head))


def _is_core_ml(head: bytes, path: Path) -> bool:
    is_compiled = path.name == "coremldata.bin" and path.parent.suffix.lower() == ".mlmodelc"
    if is_compiled or _is_binary_named(head, path, ".mlmodel"):
        return True
    # It opens with the version of its specification, and the description of its inputs.
    if re.match(rb"\x08[\x01-\x1f]\x12", head) and path.stat().st_size <= limits.MODEL_BYTES:
        with contextlib.suppress(DecodeError):
            return any(number in _CORE_ML_KINDS for number, _ in raw_fields(path.read_bytes()))
    return False


def _core_ml_weights(path: Path) -> list[Path]:
    return _files_beside(path, ["weights/weight.bin"])


def _is_tensorrt(head: bytes, path: Path) -> bool:
    # Ultralytics puts the length of its own JSON metadata, and that metadata, ahead of the engine.
    start = 4 + int.from_bytes(head[:4], "little") if head[3:5] == b"\0{" else 0
    marked = head[start : start + 4] in (b"ptrt", b"ftrt") and b"\0" in head
    return marked or _is_binary_named(head, path, ".engine", ".trt", ".uff")


FORMATS = (
    FileFormat("tfjs", _is_tfjs, _not_checked(_tfjs_kind), _tfjs_shards),
    FileFormat("ncnn", _is_ncnn, _not_checked("an NCNN model"), _ncnn_weights),
    FileFormat("caffe", _is_caffe, _not_checked("a Caffe model")),
    FileFormat("caffe", _is_caffe_description, _description("Caffe")),
    FileFormat("darknet", _is_darknet, _not_checked("a Darknet model")),
    FileFormat("darknet", _is_darknet_description, _description("Darknet")),
    FileFormat("coreml", _is_core_ml, _not_checked("a Core ML model"), _core_ml_weights),
    FileFormat("tensorrt", _is_tensorrt, _not_checked("a TensorRT model")),
    FileFormat(
        "other_runtime",
        lambda head, path: _is_binary_named(head, path, *_OTHER_RUNTIMES),
        _not_checked(lambda path: f"named as a model for {_OTHER_RUNTIMES[path.suffix.lower()]}"),
    ),
)
