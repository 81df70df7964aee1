"""Identifies the outputs of an SSD that has no single post-processing operator."""

import re
from collections.abc import Callable, Mapping

from ssdgate.graph.graph import Graph, Node, Op, Tensor
from ssdgate.graph.nms_settings import (
    api_settings,
    caps_box_sizes,
    frozen_count,
    list_settings,
    score_converter,
)
from ssdgate.heads.detections import API_OUTPUTS, API_ROLES, Outputs
from ssdgate.heads.head import Network
from ssdgate.heads.ssd_graph import Fields, head_before_nms, head_in_pieces, head_of_raw_outputs
from ssdgate.heads.unknown import computed_outputs, other_kind_of_model

TORCHVISION = "torchvision's convention"
_SMALLEST_SIDE = 16
# Freezing a TF2 signature leaves Identity, Identity_1, ... in the sorted order of its keys.
_TF2_KEYS = sorted([*API_OUTPUTS, "detection_anchor_indices", "detection_multiclass_scores"])
_WORDS = {"boxes": "box", "classes": "label|class", "scores": "score|conf"}


def recognise_ssd(network: Network) -> Fields | None:
    """Return the head of an SSD that returns detections or raw outputs."""
    graph, nms_nodes, from_pytorch = network.graph, network.nms_nodes, network.from_pytorch
    traced = _by_data_flow(graph, network.tensors, nms_nodes, from_pytorch)
    named = _by_api_names(graph, network.outputs, nms_nodes)
    if head := (traced or named) if from_pytorch else (named or traced):
        return head
    if other_kind_of_model(network):
        return None
    computed = computed_outputs(network)
    others = [tensor for tensor in network.tensors if tensor not in computed]
    head = head_of_raw_outputs(graph, computed, others, from_pytorch=from_pytorch)
    return head or head_in_pieces(network, computed)


def _by_api_names(
    graph: Graph, outputs: Mapping[str, Tensor], nms_nodes: list[Node]
) -> Fields | None:
    named = {name.removesuffix(":0").rpartition("/")[2]: t for name, t in outputs.items()}
    source = "the Object Detection API's output names"
    anonymous = ["Identity", *(f"Identity_{n}" for n in range(1, len(_TF2_KEYS)))]
    if nms_nodes and all(name in named for name in anonymous):
        named = {key: named[name] for key, name in zip(_TF2_KEYS, anonymous, strict=True)}
        source = "the order of a frozen TF2 signature"
    tensors = {role: named[name] for role, name in API_ROLES.items() if name in named}
    if not tensors.keys() >= _WORDS.keys():
        return None
    in_pixels = _multiplied_by_the_size(graph, tensors["boxes"])
    found = Outputs(tensors=tensors, class_base=1, source=source, in_pixels=in_pixels)
    if not nms_nodes:
        return {"outputs": found}
    nms = nms_nodes[0]
    return head_before_nms(graph, named, nms) | {"outputs": found, "nms": api_settings(graph, nms)}


def _by_data_flow(
    graph: Graph, outputs: list[Tensor], nms_nodes: list[Node], from_pytorch: bool
) -> Fields | None:
    """Tell the outputs apart by where their values come from, since exporters choose any names."""
    if not nms_nodes:
        return None
    later, nms = graph.downstream_of(node.name for node in nms_nodes), nms_nodes[0]
    # Traced on a batch, torchvision returns three outputs for each image.
    first = graph.downstream_of([nms.name])
    own = [tensor for tensor in outputs if tensor.node in first]
    if (tensors := _roles(graph, outputs, later) or _roles(graph, own, first)) is None:
        return None
    by_torchvision = from_pytorch and caps_box_sizes(graph)
    scaled_down = any(
        node.op is Op.DIVIDE or (node.op is Op.MULTIPLY and _is_small(graph, node))
        for node in graph.values_in(tensors["boxes"].node)
        if node.name in later
    )
    in_pixels = TORCHVISION if by_torchvision and not scaled_down else None
    # Only a softmax needs a background class, and TensorFlow's exporters count from 1 anyway.
    from_zero = from_pytorch and score_converter(graph, nms.inputs[1]) == "sigmoid"
    found = Outputs(
        tensors=tensors,
        class_base=int(not from_zero),
        source="the graph's data flow",
        defined=False,
        x_first=from_pytorch,
        in_pixels=in_pixels or _multiplied_by_the_size(graph, tensors["boxes"]),
        pixels_are_usual=from_pytorch,
        misnamed=tuple(role for role in _WORDS if _named_as(tensors[role]) not in (None, role)),
    )
    settings = (
        api_settings(graph, nms)
        if "count" in tensors
        else list_settings(graph, nms, tensors["scores"])
    )
    if settings is None and nms.inputs[5:]:  # soft NMS, which cannot be compared
        return None
    return head_before_nms(graph, {}, nms) | {
        "outputs": found,
        "nms": settings,
        "x_first": from_pytorch,
        "flaw": frozen_count(graph, nms, tensors["scores"], tensors["boxes"]),
        "by_torchvision": by_torchvision,
    }


def _roles(graph: Graph, outputs: list[Tensor], later: set[str]) -> dict[str, Tensor] | None:
    def comes_from(*ops: Op) -> Callable[[Tensor], bool]:
        return lambda tensor: any(node.op in ops for node in graph.values_in(tensor.node))

    tests: dict[str, tuple[Callable[[Tensor], bool], ...]] = {
        "boxes": (lambda t: (t.shape or ())[1:][-1:] == (4,), comes_from(Op.EXP)),
        "scores": (
            lambda t: "float" in t.dtype or t.quantization is not None,
            comes_from(Op.SIGMOID, Op.SOFTMAX, Op.NMS),
        ),
        "classes": (lambda t: True,),
    }
    counts = [t for t in outputs if t.shape in ((), (1,))] if len(outputs) > 3 else []
    counts = counts or [t for t in outputs[: 4 * (len(outputs) == 4)] if t.shape == (None,)]
    found = {"count": counts[0]} if len(counts) == 1 else {}
    for role, own in tests.items():
        unused = [t for t in outputs if t.node in later and t not in found.values()]
        rounds = ([*filter(test, unused)] for test in own)
        named = [tensor for tensor in unused if _named_as(tensor) == role]
        if not (sure := next((chosen for chosen in (*rounds, named) if len(chosen) == 1), None)):
            return None
        found[role] = sure[0]
    return {role: found[role] for role in API_ROLES if role in found}


def _named_as(tensor: Tensor) -> str | None:
    name = tensor.label.lower().rpartition("/")[2]
    roles = [role for role, words in _WORDS.items() if re.search(words, name)]
    return roles[0] if len(roles) == 1 else None


def _is_small(graph: Graph, node: Node) -> bool:
    factors = graph.operand(node)
    return factors is not None and bool(factors.max() <= 1 / _SMALLEST_SIDE)


def _multiplied_by_the_size(graph: Graph, boxes: Tensor) -> str | None:
    for name in graph.copied_from(boxes.node)[-1:]:
        node = graph.nodes[name]
        factors = graph.operand(node) if node.op is Op.MULTIPLY else None
        if factors is not None and factors.size in (1, 4) and factors.min() >= _SMALLEST_SIDE:
            return f"it multiplies them by {factors.max():g}"
    return None
