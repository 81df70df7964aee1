"""What PyTorch leaves in a model of any format, and its own files, which are never unpickled."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ssdgate.base.findings import Cause, Outcome
from ssdgate.base.scaling import UNIT
from ssdgate.formats.detector import Conventions, Detector, Sourced, Wiring
from ssdgate.formats.model_file import FileFormat, SupportingFileError
from ssdgate.graph.graph import Graph, Op, Tensor

TORCHVISION = "torchvision's convention"

# As its two ONNX exporters, OpenVINO's converter, onnx2tf and ai-edge-torch name a layer.
_LAYER = re.compile(
    r"^(/.*Conv|node_(Conv|conv)|Conv_\d+(/WithoutBiases)?$|wa/)|__module\.|aten::|torch(vision)?\."
    r"|/tf\.nn\.convolution"
)
_RAW_HEADS = {"bbox_regression", "cls_logits"}
_LEGACY_MAGIC = bytes.fromhex("8a0a6cfc9c46f9206aa85019")


def made_it(graph: Graph, outputs: Mapping[str, Tensor]) -> bool:
    named = any(_LAYER.search(node.label) for node in graph.find(Op.CONV))
    # torchvision alone both caps the sizes of boxes and returns them with no batch axis.
    unbatched = any(
        len(tensor.shape or ()) == 1 and tensor.shape != (1,) for tensor in outputs.values()
    )
    return named or outputs.keys() >= _RAW_HEADS or (unbatched and caps_box_sizes(graph))


def caps_box_sizes(graph: Graph) -> bool:
    sources = (graph.copied_from(node.inputs[0]) for node in graph.find(Op.EXP) if node.inputs)
    return any(names and graph.nodes[names[-1]].op is Op.MINIMUM for names in sources)


def conventions(usual: Conventions, wiring: Wiring) -> Conventions:
    if not wiring.from_pytorch:
        return usual
    rgb = Sourced("rgb", "PyTorch's convention")
    return replace(
        usual,
        channels=rgb if usual.channels == Conventions().channels else usual.channels,
        usual_scaling=Sourced(UNIT, TORCHVISION) if wiring.by_torchvision else usual.usual_scaling,
        forced=False,
        from_pytorch=True,
    )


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
