"""Reads TFLite models."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from flatbuffers import flexbuffers

from ssdgate.base.findings import Cause, ModelError, cannot_run, parsing
from ssdgate.detection.types import Array, Nms
from ssdgate.formats import pytorch
from ssdgate.formats.detector import METADATA, Detector, Files
from ssdgate.formats.tflite.dequantizing import float_flatbuffer
from ssdgate.formats.tflite.file import (
    COMPILED_FOR,
    POSTPROCESS,
    File,
    cut_after,
    vector,
    with_outputs,
)
from ssdgate.formats.tflite.metadata import read_metadata
from ssdgate.graph.conv_weights import read_conv_weights
from ssdgate.graph.graph import Graph, Node, Op, Ports
from ssdgate.graph.image_input import find_image_input
from ssdgate.graph.io_spec import ImageInput, IOSpec, Sourced
from ssdgate.graph.nms_settings import converts_twice, score_converter
from ssdgate.heads.detections import Outputs
from ssdgate.heads.head import Head, Network
from ssdgate.heads.registry import recognise_head
from ssdgate.heads.ssd import SsdHead
from ssdgate.sidefiles.ultralytics import export_info, packed_fields

_EXPORT_FOR_TFLITE = (
    "Export the checkpoint with export_tflite_ssd_graph.py (TF1) or export_tflite_graph_tf2.py "
    "(TF2), and convert that, with TensorFlow 2.4 or later."
)


def is_tflite(head: bytes, path: Path) -> bool:
    return head[4:8] == b"TFL3"


def read(path: Path) -> Detector:
    with parsing():
        file = File(content := path.read_bytes())
        graph = Graph(file.nodes())
    _refuse_compiled(file, graph)
    _refuse_wrong_exporter(file, graph)
    image = find_image_input(graph, [file.tensors[index] for index in file.inputs])
    operator = next((op for name, op in file.operators if name == POSTPROCESS), None)
    if operator is None:
        named = file.named_outputs()
        by_onnx2tf = any("/tf.nn.convolution" in tensor.label for tensor in file.tensors)
        from_pytorch = by_onnx2tf or pytorch.is_from_pytorch(graph, named)
        info = export_info(path, packed_fields(path))
        head = recognise_head(Network(graph, image, named, from_pytorch, info))
    else:
        head = postprocess_head(file, graph, operator)

    with parsing():
        metadata = read_metadata(file, content, image.tensor.position or 0)
    if head.tensors and not head.outputs and metadata.coder:
        head = replace(head, coder=metadata.coder, x_first=False)
        labels = metadata.labels
        if labels and labels.starts_with_background and labels.size + 1 == head.score_columns:
            head = replace(head, background=0)
    spec = IOSpec(input=replace(image, calibrated=_calibrated(file, graph, image)))
    if metadata.scaling:
        spec = replace(spec, scaling=Sourced(metadata.scaling, METADATA))

    return Detector(
        files=_files(content),
        dequantized_files=lambda: (
            _files(dequantized) if (dequantized := float_flatbuffer(content)) else None
        ),
        network_files=lambda refs: {"model": cut_after(content, refs)},
        quantized=lambda: [
            t.ref for t in file.tensors if t.value_range and int(t.ref) not in file.constants
        ],
        precision=file.precision(),
        convs=cache(
            lambda: read_conv_weights(
                graph, head.last_nodes, _kernel_layout, lambda n: file.tensors[int(n.name)]
            )
        ),
        keeps_filters=True,
        flaw=head.flaw,
        needs=file.needs(),
        metadata=metadata,
        expects_normalized_input=operator is not None,
        # Built-in NMS operators show that a graph meant for serving was converted.
        forced=operator is None and head.outputs is not None and not head.from_pytorch,
        head_ranges=_head_ranges(file, graph, head),
        score_range=lambda: head.score_range(graph, {t.node: t.value_range for t in file.tensors}),
        spec=head.conventions(spec),
        head=head,
    )


def ports(path: Path) -> Ports:
    file = File(path.read_bytes())
    named = {tensor.ref: tensor for tensor in file.named_outputs().values()}
    return [file.tensors[n] for n in file.inputs], [named[str(n)] for n in file.outputs]


def _files(content: bytes) -> Files:
    return lambda refs: {"model": content, "with_intermediates": with_outputs(content, refs)}


def _refuse_compiled(file: File, graph: Graph) -> None:
    """Raise `ModelError` if an accelerator's compiler replaced the network with one operator."""
    custom = [name for name in file.custom if name != POSTPROCESS and not name.startswith("Flex")]
    for name in custom:
        if name in COMPILED_FOR or not graph.find(Op.CONV):
            device = COMPILED_FOR.get(name, f"the operator {name}")
            raise cannot_run(f"It was not checked: it is compiled for {device}, not for a CPU.")


def _refuse_wrong_exporter(file: File, graph: Graph) -> None:
    flex = [name for name in file.names if name.startswith("Flex")]
    serves = {"WHILE", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5"} & {*file.names}
    one_pixel = [i for i in file.inputs if vector(file.tables[i], "Shape") == [1, 1, 1, 3]]
    used = {node.name for index in file.outputs for node in graph.ancestors(str(index))}
    if flex:
        evidence = f"It needs TensorFlow's own operators ({', '.join(flex[:5])})"
    elif one_pixel and (serves or file.tensors[one_pixel[0]].shape == (1, 1, 1, 3)):
        evidence = "Its input is 1x1x1x3, because the graph took images of any size"
    elif len(file.outputs) == 4 and used.isdisjoint(map(str, file.inputs)):
        evidence = "It is a stub whose four outputs are constants, with no network"
    else:
        return
    raise ModelError(
        f"{evidence}: the converter was given the wrong graph, or was too old for it.",
        cause=Cause.WRONG_EXPORTER,
        fix=_EXPORT_FOR_TFLITE,
    )


def postprocess_head(file: File, graph: Graph, operator: Any) -> Head:
    with parsing():
        options = flexbuffers.Loads(file.options(operator))
    encodings, scores, anchors = (file.tensors[index] for index in vector(operator, "Inputs"))
    # The model's outputs come in any order, but the operator's own are always in this one.
    roles = ("boxes", "classes", "scores", "count")
    ports = dict(zip(map(str, vector(operator, "Outputs")), roles, strict=True))
    tensors = {}
    for index in file.outputs:
        node = graph.nodes[str(index)]
        source = node.inputs[0] if node.op is Op.COPY else node.name
        if source in ports:
            tensors[ports[source]] = file.tensors[index]
    if missing := [role for role in roles if role not in tensors]:
        raise ModelError(
            f"It does not return the {' and '.join(missing)} that {POSTPROCESS} computes.",
            fix=f"Convert it with all four outputs: {POSTPROCESS}, :1, :2 and :3.",
        )
    regular, classes = bool(options.get("use_regular_nms")), int(options["num_classes"])
    places = graph.constant(anchors.node)
    in_pixels = places is not None and places.dtype.kind == "f" and (places > 4).mean() > 0.5
    outputs = Outputs(
        tensors=tensors,
        class_base=0,
        classes=classes,
        rows_per_detection=1 if regular else max(int(options["max_classes_per_detection"]), 1),
        source=f"the ports of {POSTPROCESS}",
        by_operator=True,
        in_pixels="its anchors" if in_pixels else None,
    )
    nms = Nms(
        per_class=regular,
        iou=float(options["nms_iou_threshold"]),
        score_threshold=max(float(options["nms_score_threshold"]), 0.0),
        max_detections=int(options["max_detections"]),
        max_per_class=int(options.get("detections_per_class", 100)) if regular else None,
    )
    return SsdHead(
        outputs=outputs,
        nms=nms,
        nms_op=POSTPROCESS,
        tensors={"scores": scores, "encodings": encodings, "anchors": anchors},
        converter=score_converter(graph, scores.node),
        converted_twice=converts_twice(graph, scores.node),
        classes=classes,
        scales=tuple(float(options[f"{axis}_scale"]) for axis in "yxhw"),
    )


def _calibrated(file: File, graph: Graph, image: ImageInput) -> tuple[float, float] | None:
    """Return the input's quantization range. For a float input, the next operator has it."""
    nearby = [n for n in graph.consumers[image.tensor.node] if graph.nodes[n].op is Op.COPY]
    ranges = (t.value_range for t in (image.tensor, *(file.tensors[int(name)] for name in nearby)))
    return next(filter(None, ranges), None)


def _head_ranges(file: File, graph: Graph, head: Head) -> tuple[tuple[float, float], ...] | None:
    if "encodings" not in head.tensors:
        return None
    paths = [graph.path(head.tensors[role].node, Op.CONV) for role in ("encodings", "scores")]
    ranges = [*filter(None, (file.tensors[int(p[-1].name)].value_range for p in paths if p))]
    return tuple(ranges) if len(ranges) == 2 else None


def _kernel_layout(stored: Array, conv: Node) -> Array:
    return stored.transpose(3, 1, 2, 0) if conv.depthwise else stored
