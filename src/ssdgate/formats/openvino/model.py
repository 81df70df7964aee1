"""Reads OpenVINO IR: an XML graph, with its weights in a .bin file of the same name."""

import re
from functools import cache
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml.ElementTree import fromstring

from ssdgate.base.findings import Cause, ModelError, Outcome, parsing
from ssdgate.base.scaling import PIXELS, Scaling, Triple
from ssdgate.detection.types import Array, Nms
from ssdgate.formats import pytorch
from ssdgate.formats.detector import Detector, Files
from ssdgate.formats.openvino import file
from ssdgate.formats.openvino.dequantizing import float_xml, quantizers, ranges_of
from ssdgate.graph.conv_weights import read_conv_weights
from ssdgate.graph.graph import Graph, Node, Op, Ports, Tensor
from ssdgate.graph.image_input import find_image_input
from ssdgate.graph.io_spec import ImageInput, IOSpec, Sourced, by_convention, guessed
from ssdgate.graph.nms_settings import converts_twice, score_converter
from ssdgate.heads.detections import Outputs
from ssdgate.heads.head import Head, Network
from ssdgate.heads.registry import recognise_head
from ssdgate.heads.ssd import SsdHead
from ssdgate.sidefiles.ultralytics import ExportInfo, export_info

_DETECTION_OUTPUT = "DetectionOutput"
_OLDEST_VERSION = 10
_SCALING_FLAGS = ("mean_values", "scale_values", "scale")


def is_ir(head: bytes, path: Path) -> bool:
    return bool(re.match(rb"(?s)(\xef\xbb\xbf)?\s*(?>(<\?.*?\?>|<!--.*?-->)\s*)*<net[\s>]", head))


def read(path: Path) -> Detector:
    with parsing():
        net = fromstring(path.read_bytes())
        version = int(net.get("version", "0"))
    if version < _OLDEST_VERSION:
        raise ModelError(
            f"It was not checked: it is IR version {version}, which OpenVINO dropped in 2021.1.",
            cause=Cause.VERSION_SKEW,
            outcome=Outcome.INCONCLUSIVE,
            fix="Convert the original model again with ovc.",
        )
    if net.find("layers/layer[@type='Result']") is None and net.find("layers/layer") is not None:
        raise ModelError(
            "It has no outputs, as happens when ovc is given the SavedModel meant for TFLite.",
            cause=Cause.WRONG_EXPORTER,
            fix="Export the checkpoint with exporter_main_v2.py, and convert that SavedModel.",
        )
    with parsing():
        graph = Graph(file.nodes(net, file.read_weights(net, path), ""))
    layers = {layer.attrib["id"]: layer for layer in net.iterfind("layers/layer")}
    parameters = enumerate(net.iterfind("layers/layer[@type='Parameter']"))
    image = find_image_input(graph, [file.parameter(*numbered) for numbered in parameters])
    outputs = file.named_outputs(net, layers)
    operator = net.find(f"layers/layer[@type='{_DETECTION_OUTPUT}']")
    if operator is None:
        info = export_info(path) or _yolo_info(file.model_info(net))
        head = recognise_head(
            Network(graph, image, outputs, pytorch.is_from_pytorch(graph, outputs), info)
        )
    else:
        head = _detection_output_head(graph, operator, outputs)

    def files(xml: bytes | None = None) -> Files:
        weights = path.with_suffix(".bin")
        return lambda _: {"xml": xml or path.read_bytes(), "bin": weights.read_bytes()}

    def dequantized_files() -> Files | None:
        xml = float_xml(path.read_bytes(), graph, quantizers(graph, image.tensor.node))
        return files(xml) if xml else None

    return Detector(
        files=files(),
        dequantized_files=dequantized_files,
        quantized=lambda: [node.ref or "" for node in quantizers(graph, image.tensor.node)],
        precision=file.precision(net),
        convs=cache(lambda: read_conv_weights(graph, head.last_nodes, _kernel_layout)),
        score_range=lambda: head.score_range(graph, ranges_of(graph, image.tensor.node)),
        needs=dict.fromkeys([f"IR version {version}", *file.opsets(net)], False),
        spec=head.conventions(
            _of_model_api(file.model_info(net), image)
            or _of_converter(file.converter_flags(net), image, operator is not None)
        ),
        head=head,
        flaw=head.flaw,
    )


def ports(path: Path) -> Ports:
    net = fromstring(path.read_bytes())
    layers = {layer.attrib["id"]: layer for layer in net.iterfind("layers/layer")}
    inputs = (layer for layer in layers.values() if layer.get("type") in ("Parameter", "Input"))
    outputs = [*dict.fromkeys(file.named_outputs(net, layers).values())] or file.loose_ends(net)
    return [file.parameter(*numbered) for numbered in enumerate(inputs)], outputs


def _yolo_info(info: dict[str, str]) -> ExportInfo | None:
    """Return what Ultralytics wrote into the IR itself, for one that lacks its metadata.yaml."""
    if not info.get("model_type", "").startswith("YOLO"):
        return None
    return ExportInfo(dict(enumerate(info.get("labels", "").split())))


def _of_model_api(info: dict[str, str], image: ImageInput) -> IOSpec | None:
    """Return the preprocessing that the IR states for OpenVINO's Model API, if it does."""

    def flag(name: str) -> bool:
        return info.get(name, "").lower() in ("true", "yes", "1")

    def per_channel(name: str, default: float) -> Triple:
        numbers = [*map(float, re.findall(r"[^\s,\[\]()]+", info.get(name, "")))] or [default]
        first, second, third = np.broadcast_to(numbers, 3).tolist()
        return first, second, third

    if _yolo_info(info):
        return None  # it describes what Model API does to a frame, which is Ultralytics' convention
    if flag("embedded_processing"):
        source = "its model_info says that preprocessing is built in"
        return IOSpec(input=image, channels=Sourced("bgr", source), scaling=Sourced(PIXELS, source))
    if info.keys().isdisjoint(("mean_values", "scale_values", "reverse_input_channels")):
        return None
    scaling = Scaling(per_channel("mean_values", 0), per_channel("scale_values", 1))
    channels = "rgb" if flag("reverse_input_channels") else "bgr"
    source = "its model_info"
    return IOSpec(input=image, channels=Sourced(channels, source), scaling=Sourced(scaling, source))


def _of_converter(flags: dict[str, str], image: ImageInput, gives_rows: bool) -> IOSpec:
    """Return the preprocessing that the converter's recorded flags imply."""
    # Recent versions of mo leave out a framework that they deduced.
    from_caffe = flags.get("framework") == "caffe" or any(
        flags.get(name, "").endswith((".caffemodel", ".prototxt"))
        for name in ("input_model", "input_proto")
    )
    channels, scaling = IOSpec.channels, IOSpec.scaling
    from_tensorflow = "input_model" in flags or "tensor" in image.tensor.label
    if flags.get("reverse_input_channels") == "True":
        order = "rgb" if from_caffe else "bgr"
        channels = Sourced(order, "converted with --reverse_input_channels")
    elif from_caffe:
        channels = Sourced("bgr", "converted from Caffe")
    elif gives_rows and not from_tensorflow:
        channels = guessed("bgr", "a guess: the Open Model Zoo's convention")
    if any(flags.get(name, "").strip("()[]") not in ("", "None") for name in _SCALING_FLAGS):
        scaling = Sourced(PIXELS, "converted with mean or scale values")
    elif gives_rows and "MO_version" in flags:
        scaling = by_convention(PIXELS, "Model Optimizer's convention")
    return IOSpec(input=image, channels=channels, scaling=scaling)


def _detection_output_head(graph: Graph, operator: Element, named: dict[str, Tensor]) -> Head:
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
        return SsdHead(outputs=outputs)
    producers = (graph.nodes[name] for name in node.inputs)
    encodings, scores, priors = (Tensor(p.ref or "", p.ref or "", p.name) for p in producers)
    nms = Nms(
        best_class_only=flag("decrease_label_id"),  # which also selects MXNet's NMS
        iou=float(data["nms_threshold"]),
        score_threshold=max(float(data.get("confidence_threshold", "0")), 0.0),
        max_detections=limit("keep_top_k"),
        top_k=limit("top_k"),
        clip_first=flag("clip_before_nms"),
    )
    return SsdHead(
        outputs=outputs,
        nms=nms,
        nms_op=_DETECTION_OUTPUT,
        tensors={"scores": scores, "encodings": encodings, "priors": priors},
        converter=score_converter(graph, scores.node),
        converted_twice=converts_twice(graph, scores.node),
        background=background if background >= 0 else None,
    )


def _kernel_layout(stored: Array, conv: Node) -> Array:
    return stored.reshape(-1, *stored.shape[-3:]).transpose(0, 2, 3, 1)
