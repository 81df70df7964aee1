"""Every kind of head. A model has the first one that recognises it."""

from dataclasses import replace

from ssdgate.graph.nms_inputs import with_values
from ssdgate.heads.head import Head, Network
from ssdgate.heads.ssd import SsdHead
from ssdgate.heads.unknown import UnknownHead
from ssdgate.heads.yolov5 import YoloV5Head
from ssdgate.heads.yolov8 import YoloV8Head
from ssdgate.heads.yolox import YoloXHead

HEADS: list[type[Head]] = [YoloV8Head, YoloV5Head, YoloXHead, SsdHead]


def recognise_head(network: Network) -> Head:
    """Return a model's head, or raise `ModelError` if it cannot be checked as a detector."""
    network = replace(network, graph=with_values(network.graph, network.input.nms_inputs))
    # A segmenter's or a pose model's rows hold more than boxes and scores.
    kinds = HEADS if network.info is None or network.info.task == "detect" else []
    found = (kind.recognise(network) for kind in kinds if network.declared in (None, kind.name))
    head = next(filter(None, found), None) or UnknownHead.recognise(network)
    return replace(head, from_pytorch=head.from_pytorch or network.from_pytorch, network=network)


def head_names() -> list[str]:
    return [*(kind.name for kind in HEADS), UnknownHead.name]
