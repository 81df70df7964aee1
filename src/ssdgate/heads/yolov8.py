"""YOLOv8, YOLO11 and their successors: a decoded box and one sigmoid score for each class.

The candidates come in one tensor or two. A file may also end in a table of detections, after an NMS
or, if the model was trained to need none, after a top-k.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ssdgate.detection.types import Array, Nms
from ssdgate.graph.graph import Graph, Node, Op, Tensor
from ssdgate.graph.io_spec import ROLES, IOSpec
from ssdgate.graph.nms_settings import list_settings
from ssdgate.heads.decoding import Columns, Decoding, describe_detections
from ssdgate.heads.detections import FinalOutput, Outputs, bad_shapes, dequantize, read_outputs
from ssdgate.heads.head import Head, Hints, Network
from ssdgate.heads.yolo import Flow, YoloHead, units_by_graph

# An NMS-free model fills its table up with rows of low scores, whose boxes mean nothing.
_LOWEST_SCORE = 0.01


@dataclass(frozen=True, kw_only=True)
class YoloV8Head(YoloHead):
    name: ClassVar[str] = "yolov8"
    title: ClassVar[str] = "YOLOv8"

    @classmethod
    def recognise(cls, network: Network) -> Head | None:
        graph, outputs, declared = network.graph, network.tensors, network.declared == cls.name
        if len(outputs) == 2:
            return cls._of_two_outputs(network, declared)
        if len(outputs) != 1:
            return None
        (output,) = outputs
        if Flow.of(graph, output.node).count(Op.GATHER) and (output.shape or ())[1:][-1:] == (6,):
            return cls._of_a_table(network, output, declared)
        if network.nms_nodes:
            return None
        parts = _boxes_and_scores(graph, graph.path(output.node, Op.CONCAT)[-1:])
        if parts is None:
            return cls.of_rows(network, output) if declared else None
        corners = not _has_sizes(graph, parts["boxes"].node)
        return cls.of_rows(network, output, parts=parts, corners=corners)

    @classmethod
    def _of_two_outputs(cls, network: Network, declared: bool) -> Head | None:
        graph = network.graph
        boxes, scores = sorted(network.tensors, key=lambda t: Flow.of(graph, t.node).is_sigmoid)
        proved = Flow.of(graph, scores.node).is_sigmoid and _is_decoded(Flow.of(graph, boxes.node))
        centred = _has_sizes(graph, boxes.node)
        # Other detectors return corners in two such outputs, and are preprocessed in other ways.
        if network.nms_nodes or not (declared or (proved and (centred or network.info))):
            return None
        shape, own = boxes.shape or (), scores.shape or ()
        if not (len(shape) == len(own) == 3 and 4 in shape[1:]):
            return None
        columns_first = shape[1] == 4
        return cls(
            tensors={"boxes": boxes, "scores": scores},
            classes=own[1 if columns_first else 2],
            columns_first=columns_first,
            corners=proved and not centred,
            units=units_by_graph(network, boxes.node),
            info=network.info,
        )

    @classmethod
    def _of_a_table(cls, network: Network, table: Tensor, declared: bool) -> Head | None:
        graph, info, rows = network.graph, network.info, (table.shape or (None, None))[-2]
        joins = (n for n in graph.ancestors(table.node, stop=[Op.CONV]) if n.op is Op.CONCAT)
        found = ((node, _boxes_and_scores(graph, [node])) for node in joins if node.ref)
        node, parts = next(((node, parts) for node, parts in found if parts), (None, None))
        if not (parts or info or declared):
            return None
        units = units_by_graph(network, node.name) if node else IOSpec.box_units
        outputs = Outputs(
            tensors={"table": table},
            class_base=0,
            classes=len(info.names) or None if info else None,
            source=f"the layout of {cls.title}",
            by_operator=True,
            x_first=True,
            pixels_are_usual=True,
        )
        nms: Nms | None = Nms(
            iou=1.0, score_threshold=_LOWEST_SCORE, max_detections=rows, free=True
        )
        if network.nms_nodes:
            nms = _nms_settings(graph, network.nms_nodes[0], table, rows)
        head = cls(outputs=outputs, nms=nms, units=units, info=info, columns_first=True)
        if not (node and parts and nms):
            return head
        return replace(
            head,
            tensors={"candidates": Tensor(node.ref or "", node.label, node.name)},
            parts=parts,
            corners=not _has_sizes(graph, parts["boxes"].node),
            traced=True,
        )

    def decode_detections(
        self, arrays: Mapping[str, Array], spec: IOSpec, classes: int | None
    ) -> FinalOutput:
        assert self.outputs
        table = dequantize(arrays["table"], tensor := self.outputs.tensors["table"])
        if table.shape[-1:] != (6,) or table.size != 6 * table.shape[-2]:
            raise bad_shapes(arrays, "rows [1, N, 6]")
        rows = table.reshape(-1, 6)
        lowest = _LOWEST_SCORE if self.nms and self.nms.free else 0
        rows = rows[~((rows[:, 4] >= 0) & (rows[:, 4] <= lowest))]  # a NaN stays, to be reported
        named = {"boxes": rows[:, :4], "scores": rows[:, 4], "classes": rows[:, 5]}
        if tensor.quantization:  # one step of all six columns may be coarser than a class id's
            named |= {"classes": np.rint(rows[:, 5]), "scores": np.minimum(rows[:, 4], 1)}
        found = read_outputs(_as_columns(self.outputs), named, spec, classes)
        return replace(found, slots=table.shape[-2], score_step=(tensor.quantization or (0.0,))[0])

    def describe(self, spec: IOSpec, hints: Hints) -> Decoding:
        if self.outputs is None:
            return self.describe_candidates(spec, hints)
        return replace(
            describe_detections(self.outputs, spec),
            boxes=(Columns("table", 6, 0, 4),),
            scores=(Columns("table", 6, 4, 5),),
            classes=(Columns("table", 6, 5, 6),),
            clips_scores=self.outputs.tensors["table"].quantization is not None,
        )


def _as_columns(outputs: Outputs) -> Outputs:
    return replace(outputs, tensors={role: Tensor(role, role) for role in ROLES})


def _boxes_and_scores(graph: Graph, join: Sequence[Node]) -> dict[str, Tensor] | None:
    """Return the parts of a concatenation of decoded boxes and sigmoid scores, if it is one."""
    *boxes, scores = join[0].inputs if join and len(join[0].inputs) > 1 else ("", "")
    flow = Flow([node for name in boxes for node in Flow.of(graph, name).nodes])
    # A constant column between them is the objectness of a YOLOv6.
    computed = all(graph.path(name, Op.CONV) for name in boxes)
    if not (computed and _is_decoded(flow) and Flow.of(graph, scores).is_sigmoid):
        return None
    return {"boxes": Tensor("", "", boxes[-1]), "scores": Tensor("", "", scores)}


def _is_decoded(flow: Flow) -> bool:
    """Return whether boxes are distances that were subtracted from the centres of the cells."""
    other = flow.count(Op.SIGMOID, Op.EXP, Op.TOP_K)
    return flow.count(Op.CONV) > 0 and flow.count(Op.SUBTRACT) > 0 and not other


def _has_sizes(graph: Graph, boxes: str) -> bool:
    """Return whether one computed corner is subtracted from another, which gives a size."""
    differences = (node for node in Flow.of(graph, boxes).nodes if node.op is Op.SUBTRACT)
    return any(all(graph.path(name, Op.CONV) for name in node.inputs) for node in differences)


def _nms_settings(graph: Graph, node: Node, table: Tensor, rows: int | None) -> Nms | None:
    if (usual := list_settings(graph, node, table)) is None:
        return None
    return replace(usual, best_class_only=True, max_detections=rows, max_per_class=None, top_k=None)
