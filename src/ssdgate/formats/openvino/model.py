"""OpenVINO IR: an XML graph, with its weights in a .bin file of the same name."""

import re
from functools import cache
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring

from ssdgate.base.findings import ArtifactError, Cause, Outcome
from ssdgate.base.scaling import PIXELS
from ssdgate.detection.types import Array, Nms
from ssdgate.formats.detector import Conventions, Detector, HeadTaps, ImageInput, Outputs, Sourced
from ssdgate.formats.graph import Graph, Node, Op, Tensor
from ssdgate.formats.graph_outputs import Wiring, score_converter, trace_outputs
from ssdgate.formats.image_input import find_image_input
from ssdgate.formats.kernels import read_kernels
from ssdgate.formats.op_table import table_of
from ssdgate.formats.openvino import file

_DETECTION_OUTPUT = "DetectionOutput"
_OLDEST_VERSION = 10
_SCALING_FLAGS = ("mean_values", "scale_values", "scale")


def is_ir(head: bytes, path: Path) -> bool:
    return (
        re.match(rb"(?s)(\xef\xbb\xbf)?\s*(?>(<\?.*?\?>|<!--.*?-->)\s*)*<net[\s>]", head)
        is not None
    )


def read(path: Path) -> Detector:
    net = fromstring(path.read_bytes())
    if (version := int(net.get("version", "0"))) < _OLDEST_VERSION:
        raise ArtifactError(
            f"It was not checked: it is IR version {version}, which OpenVINO dropped in 2021.1.",
            cause=Cause.VERSION_SKEW,
            outcome=Outcome.INCONCLUSIVE,
            fix="Convert the original model again with ovc.",
        )
    if f"IR version {version}" not in table_of("openvino").since:
        raise ArtifactError(
            f"It is IR version {version}, which is newer than any OpenVINO that ssdgate knows.",
            cause=Cause.VERSION_SKEW,
            fix="Convert it with the ovc of the OpenVINO that is to run it.",
        )
    if net.find("layers/layer[@type='Result']") is None and net.find("layers/layer") is not None:
        raise ArtifactError(
            "It has no outputs, as happens when ovc is given the SavedModel meant for TFLite.",
            cause=Cause.WRONG_EXPORTER,
            fix="Export the checkpoint with exporter_main_v2.py, and convert that SavedModel.",
        )
    graph = Graph(file.nodes(net, file.read_weights(net, path), ""))
    layers = {layer.attrib["id"]: layer for layer in net.iterfind("layers/layer")}
    parameters = enumerate(net.iterfind("layers/layer[@type='Parameter']"))
    image = find_image_input(graph, [file.parameter(*numbered) for numbered in parameters])
    outputs = file.named_outputs(net, layers)
    operator = net.find(f"layers/layer[@type='{_DETECTION_OUTPUT}']")
    if operator is None:
        wiring = trace_outputs(graph, outputs)
    else:
        wiring = _detection_output_wiring(graph, operator, outputs)
    return Detector(
        files=lambda _: {"xml": path.read_bytes(), "bin": path.with_suffix(".bin").read_bytes()},
        precision=file.precision(net),
        kernels=cache(lambda: read_kernels(graph, _kernel_layout)),
        needs=dict.fromkeys([f"IR version {version}", *file.opsets(net)], False),
        input=image,
        outputs=wiring.outputs,
        heads=wiring.heads,
        nms=wiring.nms,
        nms_op=wiring.nms_op,
        conventions=_conventions(file.converter_flags(net), image, operator is not None),
    )


def _conventions(flags: dict[str, str], image: ImageInput, gives_rows: bool) -> Conventions:
    from_caffe, channels = flags.get("framework") == "caffe", Conventions().channels
    from_tensorflow = "input_model" in flags or "tensor" in image.tensor.label
    if flags.get("reverse_input_channels") == "True":
        order = "rgb" if from_caffe else "bgr"
        channels = Sourced(order, "converted with --reverse_input_channels")
    elif from_caffe:
        channels = Sourced("bgr", "converted from Caffe")
    elif gives_rows and not from_tensorflow:
        channels = Sourced("bgr", "a guess: the Open Model Zoo's convention", guessed=True)
    scales = any(flags.get(name, "").strip("()[]") not in ("", "None") for name in _SCALING_FLAGS)
    legacy = gives_rows and "MO_version" in flags
    return Conventions(
        channels=channels,
        stated_scaling=Sourced(PIXELS, "converted with mean or scale values") if scales else None,
        usual_scaling=Sourced(PIXELS, "Model Optimizer's convention") if legacy else None,
    )


def _detection_output_wiring(graph: Graph, operator: Element, named: dict[str, Tensor]) -> Wiring:
    data, node = file.attributes(operator), graph.nodes[operator.attrib["id"]]

    def flag(name: str, default: str = "false") -> bool:
        return data.get(name, default).lower() in ("true", "1")

    def limit(name: str) -> int | None:
        value = int(data.get(name, "-1").split(",")[0])
        return value if value > 0 else None

    rows = next(t for t in named.values() if node in graph.ancestors(t.node, stop=[Op.CONV]))
    background = int(data.get("background_label_id", "0"))
    outputs = Outputs(
        tensors={"rows": rows},
        class_base=int(background == 0 and not flag("decrease_label_id")),
        source=f"the rows of {_DETECTION_OUTPUT}",
        by_operator=True,
        x_first=True,
    )
    plain_ssd = (
        len(node.inputs) == 3
        and data.get("code_type", "").upper().endswith("CENTER_SIZE")
        and flag("share_location", "true")
        and flag("normalized")
    )
    if not plain_ssd:
        return Wiring(outputs, None)
    producers = (graph.nodes[name] for name in node.inputs)
    encodings, scores, priors = (Tensor(p.ref or "", p.ref or "", p.name) for p in producers)
    heads = HeadTaps(
        tensors={"scores": scores, "encodings": encodings, "priors": priors},
        converter=score_converter(graph, scores.node),
        background=background if background >= 0 else None,
    )
    if flag("decrease_label_id"):  # also selects MXNet's NMS, which is not modelled
        return Wiring(outputs, heads)
    nms = Nms(
        iou=float(data["nms_threshold"]),
        score_threshold=max(float(data.get("confidence_threshold", "0")), 0.0),
        cap=limit("keep_top_k"),
        top_k=limit("top_k"),
        clip_first=flag("clip_before_nms"),
    )
    return Wiring(outputs, heads, nms, _DETECTION_OUTPUT)


def _kernel_layout(stored: Array, conv: Node) -> Array:
    return stored.reshape(-1, *stored.shape[-3:]).transpose(0, 2, 3, 1)
