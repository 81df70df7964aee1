"""SSDs whose raw scores and boxes are not exactly two outputs.

There may be a third output for landmarks, one set of outputs for each feature map, or one output
that holds everything side by side. A layout is accepted only if the graph and the shapes leave no
other reading. Otherwise the file is compared as plain tensors.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from ssdgate.detection.types import Array
from ssdgate.graph.graph import Graph, Op, Tensor
from ssdgate.graph.nms_settings import score_converter
from ssdgate.heads.detections import bad_shapes
from ssdgate.heads.head import Network

_SCORE_WORDS = "class|cls|conf|score|logit"


@dataclass(frozen=True)
class Piece:
    """Some columns of one output, which has one row for each anchor of one or more feature maps."""

    output: str  # its key in the head's `tensors`
    width: int  # of a row
    start: int
    stop: int
    channels_first: bool = False  # the output is [1, anchors * width, height, width]

    def of(self, values: Mapping[str, Array]) -> Array:
        array = values[self.output]
        if array.size % self.width:
            raise bad_shapes({self.output: array}, f"rows of {self.width} values")
        array = np.moveaxis(array, 1, -1) if self.channels_first else array
        return array.reshape(1, -1, self.width)[:, :, self.start : self.stop]


@dataclass(frozen=True)
class Layout:
    tensors: Mapping[str, Tensor]
    # For "scores", "encodings" and perhaps "keypoints", the pieces to join along the anchors.
    pieces: Mapping[str, tuple[Piece, ...]]
    parts: Mapping[str, Tensor]  # the nodes that compute each piece of the scores and the boxes


@dataclass(frozen=True)
class _Part:
    """One head's values on one or more feature maps."""

    tensor: Tensor
    channels: int


def joined(pieces: Mapping[str, Sequence[Piece]], values: Mapping[str, Array]) -> dict[str, Array]:
    """Return each role's values as one array of the shape [1, anchors, columns]."""
    return {role: np.hstack([piece.of(values) for piece in own]) for role, own in pieces.items()}


def find_layout(network: Network, outputs: Sequence[Tensor]) -> Layout | None:
    """Return where the scores and boxes are in these outputs, if that is certain."""
    graph = network.graph
    if any(graph.path(tensor.node, Op.EXP) for tensor in outputs):
        return None  # decoded boxes in such a layout follow conventions that no file states
    if len(outputs) == 1:
        return _side_by_side(network, outputs[0])
    planar = network.input.layout == "NCHW"
    found = (
        _by_feature_map(network, outputs, channels_first=first) for first in (planar, not planar)
    )
    return next(filter(None, found), None)


def _side_by_side(network: Network, output: Tensor) -> Layout | None:
    graph = network.graph
    join = graph.nodes.get((graph.copied_from(output.node) or [""])[-1])
    if not join or join.op is not Op.CONCAT or len(output.shape or ()) != 3:
        return None
    parts = [_Part(Tensor("", "", name), _width(graph, name) or 0) for name in join.inputs]
    parts = [part for part in parts if graph.path(part.tensor.node, Op.CONV)]
    width = sum(part.channels for part in parts)
    if width != (output.shape or ())[-1] or not (roles := _roles(network, parts, rows=True)):
        return None
    starts = {part: sum(p.channels for p in parts[:n]) for n, part in enumerate(parts)}
    return Layout(
        {"candidates": output},
        {
            role: (Piece("candidates", width, starts[part], starts[part] + part.channels),)
            for role, part in roles.items()
        },
        {role: part.tensor for role, part in roles.items()},
    )


def _by_feature_map(
    network: Network, outputs: Sequence[Tensor], *, channels_first: bool
) -> Layout | None:
    """Group the outputs by their number of cells, with the finest feature map first."""
    maps: dict[int, list[_Part]] = defaultdict(list)
    grids = all(len(tensor.shape or ()) == 4 for tensor in outputs)
    if channels_first and not grids:
        return None
    for tensor in outputs:
        shape = tensor.shape or (None, None, None)
        channels = shape[1] if channels_first else shape[-1] or _width(network.graph, tensor.node)
        cells = shape[2:] if channels_first else shape[1:-1] if shape[2:] else shape[:1]
        if not channels or (None in cells and len(outputs) > 3):
            return None
        maps[math.prod(side or 1 for side in cells)].append(_Part(tensor, channels))
    ordered = [maps[cells] for cells in sorted(maps, reverse=True)]
    # Rows of four values are boxes. On a grid, the channels of several anchors are run together.
    rows = all(any(part.channels == 4 for part in parts) for parts in ordered)
    if not (rows or grids):
        return None
    tensors, pieces, anchors = {}, defaultdict(list), set()
    for number, parts in enumerate(ordered):
        if not (roles := _roles(network, parts, rows=rows)):
            return None
        anchors.add(per_cell := roles["encodings"].channels // 4)
        for role, part in roles.items():
            key, width = f"{role}_{number}" if ordered[1:] else role, part.channels // per_cell
            tensors[key] = part.tensor
            pieces[role].append(Piece(key, width, 0, width, channels_first))
    alike = all(
        len(own) == len(ordered) and len({p.width for p in own}) == 1 for own in pieces.values()
    )
    # Other detectors have the same channels on every grid too, with a distribution for each side
    # of one box. Only an SSD has more anchors on some grids, or these names for its layers.
    names = " ".join(_names(network.graph, tensor) for tensor in tensors.values())
    is_ssd = rows or len(anchors) > 1 or "boxpredictor" in names or network.declared
    if not (alike and is_ssd):
        return None
    return Layout(tensors, {role: tuple(own) for role, own in pieces.items()}, tensors)


def _roles(network: Network, parts: Sequence[_Part], *, rows: bool) -> dict[str, _Part] | None:
    """Tell the boxes, the scores and any landmarks of one feature map apart."""
    graph = network.graph
    readings = [
        dict(zip(("encodings", "scores", "keypoints"), order, strict=False))
        for order in (permutations(parts) if len(parts) in (2, 3) else ())
        if (order[0].channels == 4 if rows else not order[0].channels % 4)
    ]
    readings = [roles for roles in readings if _is_possible(graph, roles)]
    proved = False
    for shows_scores in (
        lambda tensor: score_converter(graph, tensor.node),
        lambda tensor: re.search(_SCORE_WORDS, tensor.label.lower()),
        lambda tensor: re.search(_SCORE_WORDS, _names(graph, tensor)),
    ):
        if shown := [roles for roles in readings if shows_scores(roles["scores"].tensor)]:
            readings, proved = shown, True
    if network.declared:  # the usual order is boxes, scores, landmarks
        return readings[0] if readings else None
    # Widths alone cannot tell a class and landmarks from an objectness and classes.
    return readings[0] if len(readings) == 1 and (proved or len(parts) == 2) else None


def _is_possible(graph: Graph, roles: Mapping[str, _Part]) -> bool:
    anchors, points = roles["encodings"].channels // 4, roles.get("keypoints")
    if roles["scores"].channels % anchors or score_converter(graph, roles["encodings"].tensor.node):
        return False
    if points is None:
        return True
    # A third output of one or two values is an objectness or a quality, which changes the scores.
    has_points = points.channels >= 4 * anchors and not points.channels % (2 * anchors)
    return has_points and not score_converter(graph, points.tensor.node)


def _names(graph: Graph, tensor: Tensor) -> str:
    """Return the names of a tensor, of the nodes back to its convolution, and of their weights."""
    path = graph.path(tensor.node, Op.CONV)
    weights = (
        graph.nodes[name] for node in path[-1:] for name in node.inputs[1:2] if name in graph.nodes
    )
    return " ".join([tensor.label, *(node.label for node in (*path, *weights))]).lower()


def _width(graph: Graph, name: str) -> int | None:
    """Return the last dimension of a node's values, as stated or as its last reshape sets it."""
    for node in graph.path(name, Op.CONV):
        if node.shape and node.shape[-1]:
            return node.shape[-1]
        if node.op is Op.COPY and node.inputs[1:]:
            # A shape that follows the input's size is concatenated, and ends in a constant.
            join = graph.path(node.inputs[1], Op.CONCAT)
            sides = graph.constant(join[-1].inputs[-1] if join else node.inputs[1])
            if sides is not None and sides.dtype.kind == "i" and (join or sides.size > 1):
                return int(sides.flat[-1]) if sides.flat[-1] > 0 else None
    return None
