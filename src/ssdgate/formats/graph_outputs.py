"""Outputs, heads and NMS settings of a model that has no single post-processing operator."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise, takewhile

from ssdgate.base.findings import cannot_run, not_a_detector
from ssdgate.base.wording import LEAVE_IT_OUT
from ssdgate.detection.types import Nms
from ssdgate.formats.detector import Converter, HeadTaps, Outputs
from ssdgate.formats.graph import Graph, Node, Op, Tensor

_ROLES = {
    "boxes": "detection_boxes",
    "classes": "detection_classes",
    "scores": "detection_scores",
    "count": "num_detections",
}
API_OUTPUTS = (*_ROLES.values(), "raw_detection_boxes", "raw_detection_scores")
_SMALLEST_SIDE = 16
# Freezing a TF2 signature leaves Identity, Identity_1, ... in the sorted order of its keys.
_TF2_KEYS = sorted([*API_OUTPUTS, "detection_anchor_indices", "detection_multiclass_scores"])


@dataclass(frozen=True)
class Wiring:
    outputs: Outputs | None
    heads: HeadTaps | None
    nms: Nms | None = None
    nms_op: str | None = None
    unread: Mapping[str, Tensor] = field(default_factory=dict)

    @property
    def taps(self) -> Mapping[str, Tensor]:
        return self.heads.tensors if self.heads else {}


def trace_outputs(graph: Graph, outputs: Mapping[str, Tensor]) -> Wiring:
    """Read the wiring from `outputs`, which may list one tensor under several names."""
    named = {name.removesuffix(":0").rpartition("/")[2]: t for name, t in outputs.items()}
    source = "the Object Detection API's output names"
    suppressors = graph.find(Op.NMS, Op.COMBINED_NMS)
    anonymous = ["Identity", *(f"Identity_{n}" for n in range(1, len(_TF2_KEYS)))]
    if suppressors and all(name in named for name in anonymous):
        named = {key: named[name] for key, name in zip(_TF2_KEYS, anonymous, strict=True)}
        source = "the order of a frozen TF2 signature"

    tensors = {role: named[name] for role, name in _ROLES.items() if name in named}
    if tensors.keys() >= {"boxes", "classes", "scores"}:
        in_pixels = _multiplied_by_the_size(graph, tensors["boxes"])
        found = Outputs(tensors=tensors, class_base=1, source=source, in_pixels=in_pixels)
        if not suppressors:
            return Wiring(found, None)
        return Wiring(found, _taps(graph, named, suppressors[0]), _settings(graph, suppressors[0]))

    distinct = list(dict.fromkeys(outputs.values()))
    if not suppressors:
        _refuse_other_kinds(graph, distinct)
    computed = [] if suppressors else [t for t in distinct if graph.path(t.node, Op.CONV)]
    heads = _raw_heads(graph, computed)
    if heads is None and len(computed) > 1 and not any(_is_a_list(graph, t) for t in computed):
        return Wiring(None, None, unread={f"output_{n}": t for n, t in enumerate(computed)})
    if heads is None:
        labels = ", ".join(dict.fromkeys(tensor.label for tensor in outputs.values())) or "none"
        raise cannot_run(
            f"It was not checked: its outputs ({labels[:300]}) are in no layout of an SSD's.",
            fix=f"If it is an SSD, name its outputs {', '.join(_ROLES.values())}. {LEAVE_IT_OUT}",
        )
    return Wiring(None, heads)


def score_converter(graph: Graph, name: str) -> Converter | None:
    path = graph.path(name, Op.SIGMOID, Op.SOFTMAX)
    if not path:
        return None
    return "sigmoid" if path[-1].op is Op.SIGMOID else "softmax"


def converts_twice(graph: Graph, name: str) -> bool:
    """A sigmoid or softmax of what one has already made a probability."""
    path = graph.path(name, Op.SIGMOID, Op.SOFTMAX)
    source = graph.copied_from(path[-1].inputs[0]) if path else []
    return bool(source) and graph.nodes[source[-1]].op in (Op.SIGMOID, Op.SOFTMAX)


def _multiplied_by_the_size(graph: Graph, boxes: Tensor) -> str | None:
    for name in graph.copied_from(boxes.node)[-1:]:
        node = graph.nodes[name]
        factors = graph.operand(node) if node.op is Op.MULTIPLY else None
        if factors is not None and factors.size in (1, 4) and factors.min() >= _SMALLEST_SIDE:
            return f"it multiplies them by {factors.max():g}"
    return None


def _taps(graph: Graph, named: Mapping[str, Tensor], nms: Node) -> HeadTaps | None:
    converter = score_converter(graph, nms.inputs[1])
    decoding = graph.path(nms.inputs[0], Op.EXP)[::-1]
    tensors: dict[str, Tensor | None]
    exported = "raw_detection_scores" in named and "raw_detection_boxes" in named
    if exported:
        tensors = {"scores": named["raw_detection_scores"], "boxes": named["raw_detection_boxes"]}
        # Until mid-2019 the API exported logits under this name.
        logits = converter is not None and not score_converter(
            graph, named["raw_detection_scores"].node
        )
    else:
        converting = graph.path(nms.inputs[1], Op.SIGMOID, Op.SOFTMAX)
        tensors = {"scores": _tap(converting[-1:]), "boxes": _tap(_stacked_corners(decoding))}
        logits = False
    if not all(tensors.values()):
        return None
    if decoding:
        tensors["encodings"] = _tap(graph.path(decoding[0].name, Op.CONCAT)[-1:])
    return HeadTaps(
        tensors={role: tensor for role, tensor in tensors.items() if tensor},
        converter=converter,
        converted_twice=converts_twice(graph, nms.inputs[1]),
        logits=logits,
        traced=not exported,
    )


def _stacked_corners(decoding: list[Node]) -> list[Node]:
    """The box coder ends by stacking four corners, and perhaps transposing them."""
    for node, following in pairwise(decoding):
        if node.op is Op.CONCAT:
            return [following if following.op is Op.TRANSPOSE else node]
    return decoding[-1:] if decoding and decoding[-1].op is Op.CONCAT else []


def _tap(nodes: list[Node]) -> Tensor | None:
    return next((Tensor(node.ref, node.name, node.name) for node in nodes if node.ref), None)


def _settings(graph: Graph, nms: Node) -> Nms | None:
    limits = [_scalar(graph, name) for name in nms.inputs[2:]]
    if nms.op is Op.COMBINED_NMS:
        del limits[1]  # the total, which the outputs' length tells
    class_cap, iou, threshold, soft_sigma = [*limits, None, None, None, None][:4]
    if iou is None or soft_sigma:
        return None
    # Older graphs filter by score ahead of an NMS operator that has no threshold.
    filters = (n for n in graph.ancestors(nms.inputs[1], stop=[Op.CONV]) if n.op is Op.GREATER)
    bars = [
        _scalar(graph, node.inputs[1]) for node in filters if score_converter(graph, node.inputs[0])
    ]
    flow = graph.path(nms.inputs[1], Op.SIGMOID, Op.SOFTMAX)
    return Nms(
        per_class=not any(node.op is Op.MAXIMUM_OF for node in flow),
        iou=iou,
        score_threshold=max([0.0, *(bar for bar in (threshold, *bars) if bar and bar < 1)]),
        class_cap=int(class_cap) if class_cap else None,
        clip_first=any(node.op is Op.MINIMUM for node in graph.path(nms.inputs[0], Op.EXP)),
        drops_empty=True,
    )


def _scalar(graph: Graph, name: str) -> float | None:
    """A constant, or the constant side of `min(constant, number of boxes)`."""
    value = graph.constant(name)
    if value is None and (bounded := graph.path(name, Op.MINIMUM)):
        value = graph.operand(bounded[-1])
    return float(value.flat[0]) if value is not None and value.size == 1 else None


def _is_a_list(graph: Graph, output: Tensor) -> bool:
    """Detections change their order on the least noise, so they are no tensors to compare."""
    sources = graph.ancestors(output.node, stop=[Op.CONV])
    return any(node.op is Op.SELECT and graph.path(node.name, Op.CONV) for node in sources)


def _refuse_other_kinds(graph: Graph, outputs: list[Tensor]) -> None:
    if not graph.find(Op.CONV):
        raise not_a_detector("it has no convolution")
    paths = {tensor: path for tensor in outputs if (path := graph.path(tensor.node, Op.CONV))}
    if paths and all(_sums_the_image_up(graph, *output) for output in paths.items()):
        raise not_a_detector("it gives one vector for the whole image, as a classifier does")
    # A detector's grid has at most a cell for every 8 pixels.
    shapes = [tensor.shape for tensor in paths]
    if len(shapes) == 1 and shapes[0] and len(shapes[0]) == 4 and (shapes[0][2] or 0) > 96:
        raise not_a_detector("it gives a value for each pixel, as a segmenter does")


def _sums_the_image_up(graph: Graph, output: Tensor, path: list[Node]) -> bool:
    if any(node.op is Op.CONCAT for node in takewhile(lambda n: n.op is not Op.POOL, path)):
        return False  # the feature maps of an SSD, perhaps flattened
    if output.shape:
        return sum(side != 1 for side in output.shape[1:]) <= 1
    last_stretch = [*path, *graph.path(path[-1].inputs[0], Op.CONV)]
    return any(node.op is Op.POOL for node in last_stretch)


def _raw_heads(graph: Graph, computed: list[Tensor]) -> HeadTaps | None:
    if len(computed) != 2 or any(t.shape and len(t.shape) < 2 for t in computed):
        return None
    # With three classes and a background both are four wide, so the width cannot come first.
    for is_scores in (
        lambda t: score_converter(graph, t.node) is not None,
        lambda t: re.search("class|cls|conf|score|logit", t.label.lower()) is not None,
        lambda t: t.shape is not None and t.shape[-1] != 4,
    ):
        votes = [is_scores(tensor) for tensor in computed]
        if sum(votes) == 1:
            scores, boxes = computed if votes[0] else computed[::-1]
            break
    else:
        return None
    converter = score_converter(graph, scores.node)
    # MediaPipe's Model Maker gives that name to offsets, which come straight from a convolution.
    exponentiated = bool(graph.path(boxes.node, Op.EXP))
    corners = "detection_boxes" in boxes.label and exponentiated
    taps = HeadTaps(
        tensors={"scores": scores, "boxes" if corners else "encodings": boxes},
        converter=converter,
        converted_twice=converts_twice(graph, scores.node),
        logits=converter is None,
        decodable=not exponentiated,
    )
    has_background = (
        converter == "softmax"
        or "detection_boxes" in boxes.label
        or scores.label.startswith("raw_outputs/")
    )
    return taps if has_background else replace(taps, background=None)
