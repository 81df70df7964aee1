"""OpenVINO IR: an XML graph, with its weights in a .bin file of the same name."""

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
from ssdgate.formats.detector import (
    Conventions,
    Detector,
    Files,
    HeadTaps,
    ImageInput,
    Outputs,
    Sourced,
    Wiring,
)
from ssdgate.formats.openvino import file
from ssdgate.formats.openvino.dequantizing import float_xml, quantizers, ranges_of
from ssdgate.graph.conv_weights import read_conv_weights
from ssdgate.graph.graph import Graph, Node, Op, Ports, Tensor
from ssdgate.graph.image_input import find_image_input
from ssdgate.heads.final_outputs import trace_outputs
from ssdgate.heads.ssd_graph import converts_twice, score_converter

_DETECTION_OUTPUT = "DetectionOutput"
_OLDEST_VERSION = 10
_SCALING_FLAGS = ("mean_values", "scale_values", "scale")


def is_ir(head: bytes, path: Path) -> bool:
    return (
        re.match(rb"(?s)(\xef\xbb\xbf)?\s*(?>(<\?.*?\?>|<!--.*?-->)\s*)*<net[\s>]", head)
        is not None
    )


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
        wiring = trace_outputs(graph, outputs, from_pytorch=pytorch.made_it(graph, outputs))
    else:
        wiring = _detection_output_wiring(graph, operator, outputs)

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
        convs=cache(lambda: read_conv_weights(graph, wiring.taps, _kernel_layout)),
        score_range=lambda: wiring.score_range(graph, ranges_of(graph, image.tensor.node)),
        needs=dict.fromkeys([f"IR version {version}", *file.opsets(net)], False),
        input=image,
        outputs=wiring.outputs,
        heads=wiring.heads,
        unknown_outputs=wiring.unknown_outputs,
        nms=wiring.nms,
        nms_op=wiring.nms_op,
        flaw=wiring.flaw,
        conventions=pytorch.conventions(
            _of_model_api(file.model_info(net))
            or _conventions(file.converter_flags(net), image, operator is not None),
            wiring,
        ),
    )


def ports(path: Path) -> Ports:
    net = fromstring(path.read_bytes())
    layers = {layer.attrib["id"]: layer for layer in net.iterfind("layers/layer")}
    inputs = (layer for layer in layers.values() if layer.get("type") in ("Parameter", "Input"))
    outputs = [*dict.fromkeys(file.named_outputs(net, layers).values())] or file.loose_ends(net)
    return [file.parameter(*numbered) for numbered in enumerate(inputs)], outputs


def _of_model_api(info: dict[str, str]) -> Conventions | None:
    def flag(name: str) -> bool:
        return info.get(name, "").lower() in ("true", "yes", "1")

    def per_channel(name: str, default: float) -> Triple:
        numbers = [*map(float, re.findall(r"[^\s,\[\]()]+", info.get(name, "")))] or [default]
        first, second, third = np.broadcast_to(numbers, 3).tolist()
        return first, second, third

    if flag("embedded_processing"):
        source = "its model_info says that preprocessing is built in"
        return Conventions(channels=Sourced("bgr", source), stated_scaling=Sourced(PIXELS, source))
    if info.keys().isdisjoint(("mean_values", "scale_values", "reverse_input_channels")):
        return None
    scaling = Scaling(per_channel("mean_values", 0), per_channel("scale_values", 1))
    channels = "rgb" if flag("reverse_input_channels") else "bgr"
    return Conventions(
        channels=Sourced(channels, "its model_info"),
        stated_scaling=Sourced(scaling, "its model_info"),
    )


def _conventions(flags: dict[str, str], image: ImageInput, gives_rows: bool) -> Conventions:
    # Recent versions of mo leave out a framework that they deduced.
    from_caffe = flags.get("framework") == "caffe" or any(
        flags.get(name, "").endswith((".caffemodel", ".prototxt"))
        for name in ("input_model", "input_proto")
    )
    channels = Conventions().channels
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
        converted_twice=converts_twice(graph, scores.node),
        background=background if background >= 0 else None,
    )
    nms = Nms(
        best_class_only=flag("decrease_label_id"),  # which also selects MXNet's NMS
        iou=float(data["nms_threshold"]),
        score_threshold=max(float(data.get("confidence_threshold", "0")), 0.0),
        max_detections=limit("keep_top_k"),
        top_k=limit("top_k"),
        clip_first=flag("clip_before_nms"),
    )
    return Wiring(outputs, heads, nms, _DETECTION_OUTPUT)


def _kernel_layout(stored: Array, conv: Node) -> Array:
    return stored.reshape(-1, *stored.shape[-3:]).transpose(0, 2, 3, 1)
