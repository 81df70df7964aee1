"""Recognises models converted from PyTorch, and PyTorch's own files, which are never unpickled."""

import re
from collections.abc import Mapping
from pathlib import Path

from ssdgate.base.findings import Cause, Outcome, SupportingFileError
from ssdgate.formats.detector import Detector
from ssdgate.formats.model_file import FileFormat
from ssdgate.graph.graph import Graph, Op, Tensor
from ssdgate.graph.nms_settings import caps_box_sizes

# Layer names from its two ONNX exporters, OpenVINO's converter, onnx2tf and ai-edge-torch.
_LAYER = re.compile(
    r"^(/.*Conv|node_(Conv|conv)|Conv_\d+(/WithoutBiases)?$|wa/)|__module\.|aten::|torch(vision)?\."
    r"|/tf\.nn\.convolution"
)
_RAW_HEADS = {"bbox_regression", "cls_logits"}
_LEGACY_MAGIC = bytes.fromhex("8a0a6cfc9c46f9206aa85019")


def is_from_pytorch(graph: Graph, outputs: Mapping[str, Tensor]) -> bool:
    named = any(_LAYER.search(node.label) for node in graph.find(Op.CONV))
    # Only torchvision both limits the sizes of boxes and returns them with no batch axis.
    unbatched = any(len(t.shape or ()) == 1 and t.shape != (1,) for t in outputs.values())
    return named or outputs.keys() >= _RAW_HEADS or (unbatched and caps_box_sizes(graph))


def _is_pickled(head: bytes, path: Path) -> bool:
    zipped = head.startswith(b"PK") and re.search(rb"/(data\.pkl|archive_format|byteorder)", head)
    named = path.suffix.lower() in (".pt", ".pth", ".pt2")
    return bool(zipped) or head[2:].startswith(_LEGACY_MAGIC) or (named and head[:1] in b"\x80P")


def _refuse(path: Path) -> Detector:
    raise SupportingFileError(
        "It is a PyTorch file, which ssdgate never opens: unpickling one can run any code.",
        cause=Cause.CANNOT_RUN,
        outcome=Outcome.INCONCLUSIVE,
        fix="Load it into your model, run torch.onnx.export(model.eval(), (torch.rand(1, 3, "
        'HEIGHT, WIDTH),), "model.onnx", dynamo=False), and check that file.',
    )


PICKLE = FileFormat("pytorch", _is_pickled, _refuse)
