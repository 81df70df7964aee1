"""OpenVINO IR: an XML graph, with its weights in a .bin file of the same name."""

import math
import re
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml.ElementTree import fromstring

from ssdgate.detection.types import Array, Nms
from ssdgate.findings import ArtifactError, Cause, Outcome, corrupt_file
from ssdgate.formats import limits
from ssdgate.formats.artifact import Detector, HeadTaps, Outputs, Precision
from ssdgate.formats.graph import Graph, Node, Op, Tensor, op_table
from ssdgate.formats.graph_outputs import Wiring, score_converter, trace_outputs
from ssdgate.formats.image_input import find_image_input
from ssdgate.formats.kernels import read_kernels
from ssdgate.formats.op_tables import table_of

DETECTION_OUTPUT = "DetectionOutput"

_OLDEST_VERSION = 10
_PADDING = 4096
_OPS = op_table(
    COPY="Convert ConvertLike Reshape Squeeze Unsqueeze Result Parameter",
    SHAPE="ShapeOf",
    CONV="Convolution GroupConvolution",
    ADD="Add",
    SUBTRACT="Subtract",
    MULTIPLY="Multiply",
    DIVIDE="Divide",
    MINIMUM="Minimum Clamp",
    GREATER="Greater",
    EXP="Exp",
    SIGMOID="Sigmoid",
    SOFTMAX="SoftMax Softmax",
    CONCAT="Concat",
    TRANSPOSE="Transpose",
    RESIZE="Interpolate",
    PAD="Pad",
    POOL="ReduceMean AvgPool MatMul",
    NMS="NonMaxSuppression",
)
_KINDS = {"f": "float", "i": "int", "u": "uint"}


def is_ir(head: bytes, path: Path) -> bool:
    return (
        re.match(rb"(?s)(\xef\xbb\xbf)?\s*(?>(<\?.*?\?>|<!--.*?-->)\s*)*<net[\s>]", head)
        is not None
    )


def companions(path: Path) -> list[Path]:
    weights = path.with_suffix(".bin")
    return [weights] if weights != path and weights.is_file() else []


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
    graph = Graph(_nodes(net, _weights(net, path), ""))
    layers = {layer.attrib["id"]: layer for layer in net.iterfind("layers/layer")}
    parameters = enumerate(net.iterfind("layers/layer[@type='Parameter']"))
    image = find_image_input(graph, [_parameter(*numbered) for numbered in parameters])
    outputs = _named_outputs(net, layers)
    operator = net.find(f"layers/layer[@type='{DETECTION_OUTPUT}']")
    if operator is None:
        wiring = trace_outputs(graph, outputs)
    else:
        wiring = _detection_output_wiring(graph, operator, outputs)
    return Detector(
        runtime="openvino",
        files=lambda _: {"xml": path.read_bytes(), "bin": path.with_suffix(".bin").read_bytes()},
        precision=_precision(net),
        kernels=cache(lambda: read_kernels(graph, _kernel_layout)),
        needs=dict.fromkeys([f"IR version {version}", *_opsets(net)], False),
        input=image,
        outputs=wiring.outputs,
        heads=wiring.heads,
        nms=wiring.nms,
        nms_op=wiring.nms_op,
        converter_flags=_converter_flags(net),
    )


def _opsets(net: Element) -> list[str]:
    return sorted({layer.get("version", "opset1") for layer in net.iterfind(".//layer")})


def _data(layer: Element) -> dict[str, str]:
    data = layer.find("data")
    return {} if data is None else data.attrib


def _dtype(layer: Element) -> str:
    name = _data(layer).get("element_type", "")
    return _KINDS[name[0]] + name[1:] if re.fullmatch(r"[fiu](8|16|32|64)", name) else name


def _shape(port: Element) -> tuple[int | None, ...]:
    sizes = (dim.text or "" for dim in port.iterfind("dim"))
    shape = tuple(int(size) if size.isdigit() else None for size in sizes)
    limits.require_tensor_within_limit(shape)
    return shape


def _constants(net: Element) -> list[Element]:
    return net.findall(".//layer[@type='Const']")


def _weights(net: Element, path: Path) -> bytes:
    name = path.with_suffix(".bin").name
    if not companions(path):
        raise ArtifactError(
            f"Its weights, {name}, are not beside it.",
            cause=Cause.CORRUPT_FILE,
            fix="Ship the .xml and the .bin together, under the same name.",
        )
    weights = path.with_suffix(".bin").read_bytes()
    ends = (int(data["offset"]) + int(data["size"]) for data in map(_data, _constants(net)))
    needed = max(ends, default=0)
    sizes = f"It needs {needed:,} bytes of weights; {name} has {len(weights):,}"
    if len(weights) < needed:
        raise corrupt_file(f"{sizes}.")
    # Nothing else ties the two together, and the runtime would read any bytes as weights.
    if len(weights) > 1.01 * needed + _PADDING:
        raise corrupt_file(f"{sizes}, so that belongs to another model or precision.")
    return weights


def _value(layer: Element, weights: bytes) -> Array:
    start, size = int(_data(layer)["offset"]), int(_data(layer)["size"])
    dtype = _dtype(layer) if _dtype(layer).startswith(tuple(_KINDS.values())) else "uint8"
    values = np.frombuffer(weights[start : start + size], dtype)
    shape = [side or 0 for side in _shape(layer.findall("output/port")[0])]
    return values.reshape(shape) if math.prod(shape) == values.size else values


def _kernel_layout(stored: Array, conv: Node) -> Array:
    return stored.reshape(-1, *stored.shape[-3:]).transpose(0, 2, 3, 1)


def _nodes(net: Element, weights: bytes, scope: str) -> Iterator[Node]:
    """One node for each layer, with the bodies of loops inlined."""
    limits.require_within(limits.NESTING, scope.count("/"), "the nesting of its loops")
    loops = {layer.attrib["id"] for layer in net.iterfind("layers/layer[body]")}
    sources: dict[str, dict[int, str]] = {}
    for edge in (edge.attrib for edge in net.iterfind("edges/edge")):
        port = f":{edge['from-port']}" if edge["from-layer"] in loops else ""
        source = scope + edge["from-layer"] + port
        sources.setdefault(edge["to-layer"], {})[int(edge["to-port"])] = source

    for layer in net.iterfind("layers/layer"):
        name, kind = scope + layer.attrib["id"], layer.attrib["type"]
        ports = sources.get(layer.attrib["id"], {})
        value = partial(_value, layer, weights) if kind == "Const" else None
        inputs = tuple(source for _, source in sorted(ports.items()))
        ref = None if scope else f"layer:{layer.get('name')}"
        yield Node(name, _OPS.get(kind, Op.OTHER), inputs, value, ref, layer.attrib["name"])
        for body in layer.iterfind("body"):
            yield from _nodes(body, weights, f"{name}/")
            for link in layer.iterfind("port_map/*"):
                inner = f"{name}/{link.attrib['internal_layer_id']}"
                outer = int(link.attrib["external_port_id"])
                if link.tag == "output":
                    yield Node(f"{name}:{outer}", Op.COPY, (inner,))
                elif outer in ports:
                    yield Node(inner, Op.COPY, (ports[outer],))


def _parameter(position: int, layer: Element) -> Tensor:
    shape = _shape(layer.findall("output/port")[0]) or None
    # The runtime converts float32 to whatever float type the file stores.
    dtype = "float32" if _dtype(layer).startswith("float") else _dtype(layer)
    return Tensor(
        str(position), layer.attrib["name"], layer.attrib["id"], shape, dtype, position=position
    )


def _named_outputs(net: Element, layers: dict[str, Element]) -> dict[str, Tensor]:
    edges = {edge.attrib["to-layer"]: edge.attrib for edge in net.iterfind("edges/edge")}
    named: dict[str, Tensor] = {}
    for position, result in enumerate(net.iterfind("layers/layer[@type='Result']")):
        edge = edges[result.attrib["id"]]
        producer = layers[edge["from-layer"]]
        port = next(p for p in producer.iterfind("output/port") if p.get("id") == edge["from-port"])
        listed = f"{result.get('output_names', '')},{port.get('names', '')}"
        names = [name for name in listed.split(",") if name] or [producer.attrib["name"]]
        label = min(names, key=lambda name: ("detection" not in name, name[0].isdigit(), len(name)))
        tensor = Tensor(
            f"output:{position}", label, result.attrib["id"], _shape(port), position=position
        )
        named |= dict.fromkeys(names, tensor)
    return named


def _detection_output_wiring(graph: Graph, operator: Element, named: dict[str, Tensor]) -> Wiring:
    data, node = _data(operator), graph.nodes[operator.attrib["id"]]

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
        source=f"the rows of {DETECTION_OUTPUT}",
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
    return Wiring(outputs, heads, nms, DETECTION_OUTPUT)


def _precision(net: Element) -> Precision:
    if net.find(".//layer[@type='FakeQuantize']") is not None:
        return Precision.INT8
    # Weights, as opposed to the small integer constants of any graph.
    stored = {_dtype(layer) for layer in _constants(net) if int(_data(layer)["size"]) > 256}
    if stored & {"int8", "uint8", "i4", "u4"}:
        return Precision.DYNAMIC
    return Precision.FLOAT16 if stored & {"float16", "bf16"} else Precision.FLOAT32


def _converter_flags(net: Element) -> dict[str, str]:
    """What Model Optimizer or ovc recorded about its command line."""
    sections = ("meta_data/*", "meta_data/cli_parameters/*", "rt_info/*", "rt_info/*/*")
    found = (element for section in sections for element in net.iterfind(section))
    return {element.tag: element.attrib["value"] for element in found if "value" in element.attrib}
