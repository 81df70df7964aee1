"""Patches an IR in place. Editing the XML directly keeps its version and its metadata."""

import copy
from collections.abc import Container
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from defusedxml.ElementTree import fromstring

from ssdgate.base import remedies
from ssdgate.base.errors import CannotError
from ssdgate.detection.boxes import BoxCoder, swap_axes
from ssdgate.detection.types import Array
from ssdgate.formats import edits
from ssdgate.formats.decoding import decoding_nodes
from ssdgate.formats.openvino import file, model
from ssdgate.formats.openvino.dequantizing import float_xml, quantizers
from ssdgate.graph.graph import Graph, Node, Op

_ATTRIBUTES = {
    "iou": "nms_threshold",
    "score_threshold": "confidence_threshold",
    "cap": "keep_top_k",
    "top_k": "top_k",
}
_TYPES = {"FP32": ("f32", "float32"), "FP16": ("f16", "float16"), "I64": ("i64", "int64")}


def priors_of(coder: BoxCoder) -> Array:
    """Return the anchors as DetectionOutput takes them: corners and variances, with x first."""
    centres, halves = coder.anchors[:, :2], coder.anchors[:, 2:] / 2
    corners = np.hstack([centres - halves, centres + halves])
    variances = np.broadcast_to(1 / coder.scales, corners.shape)
    return swap_axes(np.stack([corners, variances])).reshape(1, 2, -1).astype(np.float32)


class _EditableIr:
    def __init__(self, path: Path) -> None:
        self.net = fromstring(path.read_bytes())
        self.weights = bytearray(file.read_weights(self.net, path))
        self.graph = Graph(file.nodes(self.net, bytes(self.weights), ""))
        self.layers = {layer.attrib["id"]: layer for layer in self.net.iterfind("layers/layer")}
        self.edges = self.net.find("edges")

    def add(self, name: str, kind: str, data: dict[str, str]) -> Element:
        number = str(max(map(int, self.layers)) + 1)
        header = {"id": number, "name": f"{name}_{number}", "type": kind, "version": "opset1"}
        layer = self.layers[number] = SubElement(self.net.find("layers"), "layer", header)
        SubElement(layer, "data", data)
        return layer

    def constant(self, values: Array, precision: str) -> Element:
        element_type, dtype = _TYPES[precision]
        content = values.astype(dtype).tobytes()
        self.weights += bytes(-len(self.weights) % 8)
        place = {"offset": str(len(self.weights)), "size": str(len(content))}
        data = {"element_type": element_type, "shape": ",".join(map(str, values.shape)), **place}
        layer = self.add("constant", "Const", data)
        port = SubElement(SubElement(layer, "output"), "port", id="0", precision=precision)
        for side in values.shape:
            SubElement(port, "dim").text = str(side)
        self.weights += content
        return layer

    def connect(self, source: Element, reader: Element, position: int) -> None:
        port, own = reader.findall("input/port")[position], source.findall("output/port")[0]
        port[:] = copy.deepcopy(own.findall("dim"))
        end = {"to-layer": reader.attrib["id"], "to-port": port.attrib["id"]}
        self.edges[:] = [edge for edge in self.edges if not end.items() <= edge.attrib.items()]
        start = {"from-layer": source.attrib["id"], "from-port": own.attrib["id"]}
        SubElement(self.edges, "edge", start | end)

    def after(self, source: Element, kind: str, *operands: Element) -> None:
        """Insert an operator between `source` and all of its consumers."""
        layer, own = self.add("preprocessing", kind, {}), source.findall("output/port")[0]
        inputs, last = SubElement(layer, "input"), str(len(operands) + 1)
        result = SubElement(SubElement(layer, "output"), "port", id=last, precision=_dtype(source))
        result.extend(copy.deepcopy(own.findall("dim")))
        for edge in self.edges.iterfind(f"edge[@from-layer='{source.attrib['id']}']"):
            edge.attrib |= {"from-layer": layer.attrib["id"], "from-port": last}
        for position, operand in enumerate((source, *operands)):
            SubElement(inputs, "port", id=str(position), precision=_dtype(operand))
            self.connect(operand, layer, position)

    @property
    def operator(self) -> Element:
        if (layer := self.net.find("layers/layer[@type='DetectionOutput']")) is None:
            raise CannotError("It has no DetectionOutput layer to change.")
        return layer  # type: ignore[no-any-return]


def patch(path: Path, edit: edits.Edit) -> None:
    ir, detector = _EditableIr(path), model.read(path)
    image = ir.layers[detector.input.tensor.node]
    rank = 3 + detector.input.has_batch_axis
    axis = rank - (3 if detector.input.layout == "NCHW" else 1)
    quantized = quantizers(ir.graph, detector.input.tensor.node)
    match edit:
        case remedies.SetNms(option, value) if option in _ATTRIBUTES:
            _set_nms(ir, _ATTRIBUTES[option], value)
        case edits.SetCoder(coder):
            operator = ir.operator
            file.attributes(operator)["variance_encoded_in_target"] = "false"
            ir.connect(ir.constant(priors_of(coder), _dtype(operator)), operator, 2)
        case remedies.SetScoreConverter(converter) if "scores" in detector.head.tensors:
            _set_converter(ir, detector.head.tensors["scores"].node, converter)
        case remedies.ReverseChannels():
            indices = (ir.constant(np.array(values), "I64") for values in ([2, 1, 0], axis))
            ir.after(image, "Gather", *indices)
        case remedies.Rescale(takes, should_take) if _dtype(image) in ("FP32", "FP16"):
            needed = should_take.inverse.then(takes)
            shape = [3 if n == axis else 1 for n in range(rank)]
            for kind, values in (("Multiply", 1 / np.array(needed.std)), ("Subtract", needed.mean)):
                ir.after(image, kind, ir.constant(np.reshape(values, shape), _dtype(image)))
        case edits.StateActivations():
            return
        case edits.SetRanges(ranges):
            for node in (node for node in quantized if node.ref in ranges):
                _set_range(ir, ir.layers[node.name], ranges[node.ref or ""])
        case edits.InFloat(layers):
            _drop(ir, quantized, ir.graph.after_layers(layers) if layers else ir.graph.nodes)
        case remedies.DecodeInFloat():
            _drop(ir, quantized, decoding_nodes(ir.graph))
        case edits.StoreFields(fields):
            labels = ir.net.find("rt_info/model_info/labels")
            if labels is not None and "names" in fields:  # Model API splits them at spaces
                names = (name.replace(" ", "_") for name in fields["names"].values())
                labels.set("value", " ".join(names))
        case _:
            raise CannotError("That cannot be changed in this IR.")
    path.write_bytes(b'<?xml version="1.0"?>\n' + tostring(ir.net))
    path.with_suffix(".bin").write_bytes(ir.weights)


def _drop(ir: _EditableIr, quantized: list[Node], chosen: Container[str]) -> None:
    dropped = [node for node in quantized if node.name in chosen]
    if not (xml := float_xml(tostring(ir.net), ir.graph, dropped)):
        raise CannotError("Those layers have no quantizer that can be removed. Quantize it again.")
    ir.net = fromstring(xml)


def _dtype(layer: Element) -> str:
    return layer.findall("output/port")[0].get("precision", "FP32")


def _set_nms(ir: _EditableIr, attribute: str, value: float) -> None:
    file.attributes(operator := ir.operator)[attribute] = str(value)
    if attribute == "keep_top_k":
        results = (ir.layers[name] for name in ir.graph.consumers[operator.attrib["id"]])
        ports = [*operator.iterfind("output/port"), *(r.findall("input/port")[0] for r in results)]
        for port in ports:
            port.findall("dim")[2].text = str(value)


def _set_range(ir: _EditableIr, quantizer: Element, value_range: edits.ValueRange) -> None:
    scale, zero = edits.quantization_params(value_range)
    file.attributes(quantizer)["levels"] = "256"
    low, high = (ir.constant(np.array((c - zero) * scale), _dtype(quantizer)) for c in (0, 255))
    for position, end in enumerate((low, high, low, high), 1):
        ir.connect(end, quantizer, position)


def _set_converter(ir: _EditableIr, scores: str, converter: str | None) -> None:
    if not (change := edits.activation_change(ir.graph, scores, converter)):
        raise CannotError("It has no sigmoid or softmax, and none can be added.")
    layer, op = ir.layers[change[0]], change[1]
    if op is Op.COPY:
        kind, data = "Convert", {"destination_type": _TYPES[_dtype(layer)][0]}
    elif op is Op.SOFTMAX:
        kind, data = "SoftMax", {"axis": str(len(layer.findall("output/port/dim")) - 1)}
    else:
        kind, data = "Sigmoid", {}
    layer.attrib |= {"type": kind, "version": "opset1"}
    layer[:] = [Element("data", data), *(part for part in layer if part.tag != "data")]
