"""YOLOv5, YOLOv6 and YOLOv7: a decoded box, an objectness, and one sigmoid score for each class."""

from dataclasses import dataclass
from typing import ClassVar

from ssdgate.graph.graph import Op
from ssdgate.heads.head import Head, Network
from ssdgate.heads.yolo import Flow, YoloHead


@dataclass(frozen=True, kw_only=True)
class YoloV5Head(YoloHead):
    name: ClassVar[str] = "yolov5"
    title: ClassVar[str] = "YOLOv5"
    has_objectness: ClassVar[bool] = True

    @classmethod
    def recognise(cls, network: Network) -> Head | None:
        # Some exports return each feature map's raw values too.
        outputs = [tensor for tensor in network.tensors if len(tensor.shape or "123") != 5]
        if len(outputs) != 1 or network.nms_nodes:
            return None
        graph, flow = network.graph, Flow.of(network.graph, outputs[0].node)
        # YOLOv5 puts every value through a sigmoid, and then moves and scales the boxes.
        decoded = all(map(flow.count, (Op.SIGMOID, Op.ADD, Op.MULTIPLY))) and not flow.count(
            Op.CONV
        )
        # YOLOv6 decodes boxes as YOLOv8 does, and has a column of ones for the objectness.
        parts = next((node.inputs for node in flow.nodes if node.op is Op.CONCAT), ())
        computed = [bool(graph.path(name, Op.CONV)) for name in parts]
        has_ones = computed == [True, False, True] and Flow.of(graph, parts[2]).is_sigmoid
        proved = (decoded or (has_ones and flow.count(Op.SUBTRACT))) and not flow.count(Op.GATHER)
        return cls.of_rows(network, outputs[0]) if proved or network.declared == cls.name else None
