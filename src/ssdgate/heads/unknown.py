"""Outputs in a layout that no head knows, and models that are not detectors at all."""

from dataclasses import dataclass
from itertools import takewhile
from typing import ClassVar

from ssdgate.base.findings import Cause, ModelError, NoNetworkError, cannot_run, not_a_detector
from ssdgate.base.wording import LEAVE_IT_OUT
from ssdgate.graph.graph import Graph, Node, Op, Tensor
from ssdgate.graph.io_spec import IOSpec
from ssdgate.heads.head import Head, Network
from ssdgate.heads.yolo import YoloHead

_TASKS = {"segment": "segmentation", "obb": "oriented-box", "classify": "classification"}


@dataclass(frozen=True, kw_only=True)
class UnknownHead(Head):
    """Such outputs give no detections, but can be compared as tensors."""

    name: ClassVar[str] = "unknown"

    @classmethod
    def recognise(cls, network: Network) -> Head:
        """Return this head, or raise `ModelError` if the outputs cannot be compared at all."""
        graph, info = network.graph, network.info
        if not info and (error := other_kind_of_model(network)):
            raise error
        later = graph.downstream_of(node.name for node in graph.find(Op.CONV))
        computed = [t for t in network.tensors if t.node in later and t.dtype != "string"]
        if computed:
            return cls(
                unknown_outputs={f"output_{n}": tensor for n, tensor in enumerate(computed)},
                in_a_list=bool(network.nms_nodes) or any(_is_a_list(graph, t) for t in computed),
            )
        labels = ", ".join(dict.fromkeys(tensor.label for tensor in network.tensors)) or "none"
        raise cannot_run(
            f"It was not checked: none of its outputs ({labels[:300]}) comes from its network.",
            fix=f"Export it again, and check which tensors are its outputs. {LEAVE_IT_OUT}",
        )

    def conventions(self, spec: IOSpec) -> IOSpec:
        # Ultralytics preprocesses images alike for all of its tasks.
        info = self.network.info if self.network else None
        return YoloHead(info=info).conventions(spec) if info else super().conventions(spec)

    @property
    def description(self) -> str:
        """What is known of its outputs."""
        info = self.network.info if self.network else None
        if info and info.task != "detect":
            return f"those of an Ultralytics {_TASKS.get(info.task, info.task[:40])} model"
        return "in no layout that ssdgate can prove"


def computed_outputs(network: Network) -> list[Tensor]:
    """Return the outputs that come from a convolution, in a model that has no NMS."""
    outputs = [] if network.nms_nodes else network.tensors
    return [tensor for tensor in outputs if network.graph.path(tensor.node, Op.CONV)]


def _is_a_list(graph: Graph, output: Tensor) -> bool:
    """Return whether an output lists detections, whose order the slightest noise can change."""
    sources = graph.ancestors(output.node, stop=[Op.CONV])
    return any(
        node.op in (Op.SELECT, Op.TOP_K) and graph.path(node.name, Op.CONV) for node in sources
    )


def other_kind_of_model(network: Network) -> ModelError | None:
    """Return the error for a classifier, a segmenter or a file with no network."""
    graph, outputs = network.graph, network.tensors
    if network.nms_nodes:
        return None
    if not graph.find(Op.CONV, Op.POOL):
        return NoNetworkError(
            "It is not a detector: it has no convolution.",
            cause=Cause.NOT_A_DETECTOR,
            fix=f"Export it again, and check which tensors are its outputs. {LEAVE_IT_OUT}",
        )
    if not graph.find(Op.CONV):
        return not_a_detector("it has no convolution")
    paths = {tensor: path for tensor in outputs if (path := graph.path(tensor.node, Op.CONV))}
    if paths and all(_is_global_vector(graph, *output) for output in paths.items()):
        return not_a_detector("it gives one vector for the whole image, as a classifier does")
    # A detector's grid has at most a cell for every 8 pixels.
    shapes = [tensor.shape for tensor in paths]
    if len(shapes) == 1 and shapes[0] and len(shapes[0]) == 4 and (shapes[0][2] or 0) > 96:
        return not_a_detector("it gives a value for each pixel, as a segmenter does")
    return None


def _is_global_vector(graph: Graph, output: Tensor, path: list[Node]) -> bool:
    if any(node.op is Op.CONCAT for node in takewhile(lambda n: n.op is not Op.POOL, path)):
        return False  # the feature maps of an SSD, perhaps flattened
    if output.shape:
        return sum(side != 1 for side in output.shape[1:]) <= 1
    last_stretch = [*path, *graph.path(path[-1].inputs[0], Op.CONV)]
    return any(node.op is Op.POOL for node in last_stretch)
