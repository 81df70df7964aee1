"""Reads the layers, weights and metadata in an IR's .xml and .bin files."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from ssdgate.base import limits
from ssdgate.base.findings import Cause, ModelError, corrupt_file
from ssdgate.base.tolerances import Precision
from ssdgate.detection.types import Array
from ssdgate.graph.graph import Node, Op, Tensor, ops_by_name

_PADDING = 4096
OPS = ops_by_name(
    COPY="Convert ConvertLike Reshape Squeeze Unsqueeze Result Parameter",
    SHAPE="ShapeOf",
    CONV="Convolution GroupConvolution",
    ADD="Add",
    SUBTRACT="Subtract",
    MULTIPLY="Multiply",
    DIVIDE="Divide",
    MINIMUM="Minimum Clamp ReduceMin",
    MAXIMUM_OF="ReduceMax",
    FAKE_QUANTIZE="FakeQuantize",
    GREATER="Greater",
    EXP="Exp",
    SIGMOID="Sigmoid",
    SOFTMAX="SoftMax Softmax",
    CONCAT="Concat",
    TRANSPOSE="Transpose",
    RESIZE="Interpolate",
    PAD="Pad",
    POOL="ReduceMean AvgPool MatMul",
    SELECT="NonZero",
    TOP_K="TopK",
    GATHER="Gather GatherND GatherElements",
    SLICE="Slice StridedSlice Split VariadicSplit",
    NMS="NonMaxSuppression",
)
_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze")
_KINDS = {"f": "float", "i": "int", "u": "uint"}
_INTEGER_PORTS = {"I8": "int8", "U8": "uint8", "I32": "int32", "I64": "int64", "BOOL": "bool"}


def companions(path: Path) -> list[Path]:
    weights = path.with_suffix(".bin")
    return [weights] if weights != path and weights.is_file() else []


def opsets(net: Element) -> list[str]:
    return sorted({layer.get("version", "opset1") for layer in net.iterfind(".//layer")})


def attributes(layer: Element) -> dict[str, str]:
    data = layer.find("data")
    return {} if data is None else data.attrib


def _dtype(layer: Element) -> str:
    name = attributes(layer).get("element_type", "")
    return _KINDS[name[0]] + name[1:] if re.fullmatch(r"[fiu](8|16|32|64)", name) else name


def _shape(port: Element) -> tuple[int | None, ...]:
    sizes = (dim.text or "" for dim in port.iterfind("dim"))
    shape = tuple(int(size) if size.isdigit() else None for size in sizes)
    limits.require_tensor_within_limit(shape)
    return shape


def _constants(net: Element) -> list[Element]:
    return net.findall(".//layer[@type='Const']")


def read_weights(net: Element, path: Path) -> bytes:
    name = path.with_suffix(".bin").name
    if not companions(path):
        raise ModelError(
            f"Its weights, {name}, are not beside it.",
            cause=Cause.CORRUPT_FILE,
            fix="Ship the .xml and the .bin together, under the same name.",
        )
    weights = path.with_suffix(".bin").read_bytes()
    ends = (int(data["offset"]) + int(data["size"]) for data in map(attributes, _constants(net)))
    needed = max(ends, default=0)
    sizes = f"It needs {needed:,} bytes of weights; {name} has {len(weights):,}"
    if len(weights) < needed:
        raise corrupt_file(f"{sizes}.")
    # Only the size links the two files, and the runtime would read any bytes as weights.
    if len(weights) > 1.01 * needed + _PADDING:
        raise corrupt_file(f"{sizes}, so that file belongs to another model or precision.")
    return weights


def _value(layer: Element, weights: bytes) -> Array:
    start, size = int(attributes(layer)["offset"]), int(attributes(layer)["size"])
    dtype = _dtype(layer) if _dtype(layer).startswith(tuple(_KINDS.values())) else "uint8"
    values = np.frombuffer(weights[start : start + size], dtype)
    shape = [side or 0 for side in _shape(layer.findall("output/port")[0])]
    return values.reshape(shape) if math.prod(shape) == values.size else values


def nodes(net: Element, weights: bytes, scope: str) -> Iterator[Node]:
    """Yield one node for each layer, with the bodies of loops and branches inlined."""
    limits.require_within(limits.NESTING, scope.count("/"), "the nesting of its loops")
    loops = {layer.attrib["id"] for layer in net.iterfind("layers/layer[body]")}
    loops |= {layer.attrib["id"] for layer in net.iterfind("layers/layer[then_body]")}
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
        outputs = layer.findall("output/port")
        shape = _shape(outputs[0]) if outputs and kind in _RESHAPES else None
        op = OPS.get(kind, Op.OTHER)
        yield Node(name, op, inputs, value, ref, layer.attrib["name"], shape=shape)
        for body in layer.iterfind("body"):
            yield from nodes(body, weights, f"{name}/")
            for link in layer.iterfind("port_map/*"):
                inner = f"{name}/{link.attrib['internal_layer_id']}"
                outer = int(link.attrib["external_port_id"])
                if link.tag == "output":
                    yield Node(f"{name}:{outer}", Op.COPY, (inner,))
                elif outer in ports:
                    yield Node(inner, Op.COPY, (ports[outer],))
        if layer.find("then_body") is not None:
            yield from _branches(layer, name, ports, weights)


def _branches(layer: Element, name: str, ports: dict[int, str], weights: bytes) -> Iterator[Node]:
    results = []
    for branch in ("then", "else"):
        scope, links = f"{name}/{branch} ", layer.findall(f"{branch}_port_map/*")
        for body in layer.iterfind(f"{branch}_body"):
            yield from nodes(body, weights, scope)
        inner = [
            (e.tag, int(e.attrib["external_port_id"]), scope + e.attrib["internal_layer_id"])
            for e in links
        ]
        yield from (Node(end, Op.COPY, (ports[n],)) for tag, n, end in inner if tag == "input")
        results.append([end for tag, _, end in sorted(inner) if tag == "output"])
    for port, *ends in zip(layer.iterfind("output/port"), *results, strict=False):
        yield Node(f"{name}:{port.get('id')}", Op.OTHER, tuple(ends))


def parameter(position: int, layer: Element) -> Tensor:
    shape = _shape(layer.findall("output/port")[0]) or None
    # The runtime converts float32 to whatever float type the file stores.
    dtype = "float32" if _dtype(layer).startswith("float") else _dtype(layer) or "float32"
    name, node = layer.attrib["name"], layer.attrib["id"]
    return Tensor(str(position), name, node, shape, dtype, position=position)


def named_outputs(net: Element, layers: dict[str, Element]) -> dict[str, Tensor]:
    edges = {edge.attrib["to-layer"]: edge.attrib for edge in net.iterfind("edges/edge")}
    named: dict[str, Tensor] = {}
    for position, result in enumerate(net.iterfind("layers/layer[@type='Result']")):
        edge = edges[result.attrib["id"]]
        producer = layers[edge["from-layer"]]
        port = next(p for p in producer.iterfind("output/port") if p.get("id") == edge["from-port"])
        listed = f"{result.get('output_names', '')},{port.get('names', '')}"
        names = [name for name in listed.split(",") if name] or [producer.attrib["name"]]
        label = min(names, key=lambda name: ("detection" not in name, name[0].isdigit(), len(name)))
        ref, dtype = f"output:{position}", _INTEGER_PORTS.get(port.get("precision", ""), "float32")
        tensor = Tensor(ref, label, result.attrib["id"], _shape(port), dtype, position=position)
        named |= dict.fromkeys(names, tensor)
    return named


def loose_ends(net: Element) -> list[Tensor]:
    """Return the outputs of an IR from before version 10, which has no Result layers."""
    read = {edge.get("from-layer") for edge in net.iterfind("edges/edge")}
    return [
        Tensor("", layer.attrib["name"], shape=_shape(port))
        for layer in net.iterfind("layers/layer")
        if layer.get("id") not in read
        for port in layer.iterfind("output/port")
    ]


def precision(net: Element) -> Precision:
    if net.find(".//layer[@type='FakeQuantize']") is not None:
        return Precision.INT8
    # Weights, as opposed to the small integer constants of any graph.
    stored = {_dtype(layer) for layer in _constants(net) if int(attributes(layer)["size"]) > 256}
    if stored & {"int8", "uint8", "i4", "u4"}:
        return Precision.DYNAMIC
    return Precision.FLOAT16 if stored & {"float16", "bf16"} else Precision.FLOAT32


def converter_flags(net: Element) -> dict[str, str]:
    """Return the command-line options that Model Optimizer or ovc recorded."""
    sections = ("meta_data/*", "meta_data/cli_parameters/*", "rt_info/*", "rt_info/*/*")
    others = {*net.iterfind("rt_info/model_info/*")}
    return _values(e for section in sections for e in net.iterfind(section) if e not in others)


def model_info(net: Element) -> dict[str, str]:
    """Return the settings for Model API, such as how to preprocess a BGR frame."""
    return _values(net.iterfind("rt_info/model_info/*"))


def _values(found: Iterable[Element]) -> dict[str, str]:
    return {element.tag: element.attrib["value"] for element in found if "value" in element.attrib}
