"""Finds an SSD's scores and boxes in its graph: ahead of its NMS, or as its outputs."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ssdgate.graph.graph import Graph, Node, Op, Tensor
from ssdgate.graph.nms_settings import converts_twice, score_converter
from ssdgate.heads.head import Network
from ssdgate.heads.ssd_layouts import find_layout

Fields = dict[str, Any]  # the arguments of an `SsdHead`


def head_before_nms(graph: Graph, named: Mapping[str, Tensor], nms: Node) -> Fields:
    """Find the scores and boxes that enter an NMS. The head has no tensors if that fails."""
    converter = score_converter(graph, nms.inputs[1])
    decoding = graph.path(nms.inputs[0], Op.EXP)[::-1]
    tensors: dict[str, Tensor | None]
    exported = "raw_detection_scores" in named and "raw_detection_boxes" in named
    if exported:
        scores = named["raw_detection_scores"]
        tensors = {"scores": scores, "boxes": named["raw_detection_boxes"]}
        # Until mid-2019 the API exported logits under this name.
        logits = converter is not None and not score_converter(graph, scores.node)
    else:
        converting = graph.path(nms.inputs[1], Op.SIGMOID, Op.SOFTMAX)
        tensors = {
            "scores": _fetchable(converting[-1:]),
            "boxes": _fetchable(_stacked_corners(decoding)),
        }
        logits = False
    if not all(tensors.values()):
        return {}
    if decoding:
        tensors["encodings"] = _offsets(graph, decoding)
    return {
        "tensors": {role: tensor for role, tensor in tensors.items() if tensor},
        "converter": converter,
        "converted_twice": converts_twice(graph, nms.inputs[1]),
        "logits": logits,
        "traced": not exported,
    }


def head_of_raw_outputs(
    graph: Graph, computed: list[Tensor], others: list[Tensor], *, from_pytorch: bool
) -> Fields | None:
    """Return the head of a model with no NMS. `others` are its constant outputs."""
    if len(computed) != 2 or any(t.shape and len(t.shape) < 2 for t in computed):
        return None
    # Width is tried last: with three classes and a background, both are four wide.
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
    if not has_a_row_per_anchor(boxes.shape, scores.shape):
        return None
    converter = score_converter(graph, scores.node)
    # The name is not enough: MediaPipe's Model Maker calls raw offsets "detection_boxes".
    decoding = graph.path(boxes.node, Op.EXP)[::-1]
    corners = bool(decoding) and (
        "detection_boxes" in boxes.label or (from_pytorch and bool(_stacked_corners(decoding)))
    )
    offsets = _offsets(graph, decoding) if corners and from_pytorch else None
    anchors = [] if decoding else [t for t in others if _holds_corners(graph, t, like=boxes)]
    head: Fields = {
        "tensors": {"scores": scores, "boxes" if corners else "encodings": boxes}
        | ({"corner_anchors": anchors[0]} if anchors else {}),
        "inner": {"encodings": offsets} if offsets else {},
        "x_first": from_pytorch or bool(anchors),
        "converter": converter,
        "converted_twice": converts_twice(graph, scores.node),
        "logits": converter is None,
        "takes_anchors": not decoding,
    }
    has_background = (
        converter == "softmax"
        or "detection_boxes" in boxes.label
        or scores.label.startswith("raw_outputs/")
    )
    return head if has_background else head | {"background": None}


def head_in_pieces(network: Network, computed: list[Tensor]) -> Fields | None:
    """Return the head of a model with no NMS whose scores and boxes are not its two outputs."""
    if not computed or not (layout := find_layout(network, computed)):
        return None
    scores = next(t for key, t in layout.parts.items() if key.startswith("scores"))
    converter = score_converter(network.graph, scores.node)
    return {
        "tensors": layout.tensors,
        "pieces": layout.pieces,
        "parts": layout.parts,
        "x_first": network.from_pytorch,
        "converter": converter,
        "converted_twice": converts_twice(network.graph, scores.node),
        "logits": converter is None,
        "background": 0 if converter == "softmax" else None,
    }


def has_a_row_per_anchor(
    boxes: Sequence[int | None] | None, scores: Sequence[int | None] | None
) -> bool:
    """Return False if the shapes show that the last axis is not one anchor's box or scores.

    That is so for channels first, as in boxes [1, 4, 8400], and for a feature map with several
    anchors in each cell. A row of boxes may be wider than four, if keypoints follow the box.
    """
    if not boxes or len(boxes) < 3:
        return True
    rows, width = [side for side in boxes[1:-1] if side != 1] or [1], boxes[-1]
    if width is None:
        return rows[0] != 4
    if width > 4 and (len(rows) > 1 or (rows[0] or width + 1) <= width):
        return False
    if not scores or len(scores) != 3 or len(rows) > 1 or scores[1] in (None, rows[0]):
        return True
    return width <= 4 and scores[2] != rows[0]


def _holds_corners(graph: Graph, output: Tensor, *, like: Tensor) -> bool:
    """Return whether an output holds anchors as corners, as in exports from ST's tools."""
    if not (output.shape and like.shape and output.shape[1:] == like.shape[1:]):
        return False
    stored = (node.value() for node in graph.values_in(output.node) if node.value)
    rows = [values.reshape(-1, 4) for values in stored if values.ndim > 2 and values.shape[-1] == 4]
    return bool(rows) and all((boxes[:, :2] <= boxes[:, 2:]).all() for boxes in rows)


def _stacked_corners(decoding: list[Node]) -> list[Node]:
    """Find the end of box decoding: the concat after the sums, or the transpose after that."""
    sums = next((n for n, node in enumerate(decoding) if node.op in (Op.ADD, Op.SUBTRACT)), None)
    for n, node in enumerate(decoding):
        if sums is not None and n > sums and node.op is Op.CONCAT:
            transposes = [after for after in decoding[n + 1 : n + 2] if after.op is Op.TRANSPOSE]
            return transposes or [node]
    return []


def _offsets(graph: Graph, decoding: list[Node]) -> Tensor | None:
    return _fetchable(graph.path(decoding[0].name, Op.CONCAT)[-1:])


def _fetchable(nodes: list[Node]) -> Tensor | None:
    return next((Tensor(node.ref, node.name, node.name) for node in nodes if node.ref), None)
