"""The outputs of a model that has no single post-processing operator."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import takewhile

from ssdgate.base.findings import Cause, cannot_run, not_a_detector
from ssdgate.base.wording import LEAVE_IT_OUT
from ssdgate.formats.detector import Outputs, Wiring
from ssdgate.formats.model_file import NoNetworkError
from ssdgate.formats.pytorch import TORCHVISION, caps_box_sizes
from ssdgate.graph.graph import Graph, Node, Op, Tensor
from ssdgate.graph.nms_settings import api_settings, frozen_count, list_settings
from ssdgate.heads.ssd_graph import heads_ahead_of, raw_heads, score_converter

_ROLES = {
    "boxes": "detection_boxes",
    "classes": "detection_classes",
    "scores": "detection_scores",
    "count": "num_detections",
}
API_OUTPUTS = (*_ROLES.values(), "raw_detection_boxes", "raw_detection_scores")
BY_DATA_FLOW = "the graph's data flow"
_SMALLEST_SIDE = 16
# Freezing a TF2 signature leaves Identity, Identity_1, ... in the sorted order of its keys.
_TF2_KEYS = sorted([*API_OUTPUTS, "detection_anchor_indices", "detection_multiclass_scores"])
_WORDS = {"boxes": "box", "classes": "label|class", "scores": "score|conf"}


def trace_outputs(
    graph: Graph, outputs: Mapping[str, Tensor], *, from_pytorch: bool = False
) -> Wiring:
    """Read the wiring from `outputs`, which may list one tensor under several names."""
    distinct, suppressors = [*dict.fromkeys(outputs.values())], graph.find(Op.NMS, Op.COMBINED_NMS)
    listed = _by_data_flow(graph, distinct, suppressors, from_pytorch) if suppressors else None
    named = _by_the_apis_names(graph, outputs, suppressors)
    if wiring := (listed or named) if from_pytorch else (named or listed):
        return replace(wiring, from_pytorch=from_pytorch)
    if not suppressors:
        _refuse_other_kinds(graph, distinct)
    computed = [] if suppressors else [t for t in distinct if graph.path(t.node, Op.CONV)]
    others = [tensor for tensor in distinct if tensor not in computed]
    if heads := raw_heads(graph, computed, others, from_pytorch=from_pytorch):
        return Wiring(None, heads, from_pytorch=from_pytorch)
    if len(computed) > 1 and not any(_is_a_list(graph, tensor) for tensor in computed):
        unknown_outputs = {f"output_{n}": tensor for n, tensor in enumerate(computed)}
        return Wiring(None, None, unknown_outputs=unknown_outputs, from_pytorch=from_pytorch)
    labels = ", ".join(dict.fromkeys(tensor.label for tensor in outputs.values())) or "none"
    raise cannot_run(
        f"It was not checked: its outputs ({labels[:300]}) are in no layout of an SSD's.",
        fix=f"If it is an SSD, name its outputs {', '.join(_ROLES.values())}. {LEAVE_IT_OUT}",
    )


def _by_the_apis_names(
    graph: Graph, outputs: Mapping[str, Tensor], suppressors: list[Node]
) -> Wiring | None:
    named = {name.removesuffix(":0").rpartition("/")[2]: t for name, t in outputs.items()}
    source = "the Object Detection API's output names"
    anonymous = ["Identity", *(f"Identity_{n}" for n in range(1, len(_TF2_KEYS)))]
    if suppressors and all(name in named for name in anonymous):
        named = {key: named[name] for key, name in zip(_TF2_KEYS, anonymous, strict=True)}
        source = "the order of a frozen TF2 signature"
    tensors = {role: named[name] for role, name in _ROLES.items() if name in named}
    if not tensors.keys() >= _WORDS.keys():
        return None
    in_pixels = _multiplied_by_the_size(graph, tensors["boxes"])
    found = Outputs(tensors=tensors, class_base=1, source=source, in_pixels=in_pixels)
    if not suppressors:
        return Wiring(found, None)
    nms = suppressors[0]
    return Wiring(found, heads_ahead_of(graph, named, nms), api_settings(graph, nms))


def _by_data_flow(
    graph: Graph, outputs: list[Tensor], suppressors: list[Node], from_pytorch: bool
) -> Wiring | None:
    """Names are the exporter's choice, so each role goes by where its values come from."""
    later, nms = graph.downstream_of(node.name for node in suppressors), suppressors[0]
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
        source=BY_DATA_FLOW,
        x_first=from_pytorch,
        in_pixels=in_pixels or _multiplied_by_the_size(graph, tensors["boxes"]),
        pixels_are_usual=from_pytorch,
        misnamed=tuple(role for role in _WORDS if _named_as(tensors[role]) not in (None, role)),
    )
    heads = heads_ahead_of(graph, {}, nms)
    settings = (
        api_settings(graph, nms)
        if "count" in tensors
        else list_settings(graph, nms, tensors["scores"])
    )
    if settings is None and nms.inputs[5:]:  # no other export can be held to soft NMS
        return None
    return Wiring(
        found,
        heads and replace(heads, x_first=from_pytorch),
        settings,
        flaw=frozen_count(graph, nms, tensors["scores"], tensors["boxes"]),
        by_torchvision=by_torchvision,
    )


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
        spare = [t for t in outputs if t.node in later and t not in found.values()]
        rounds = ([*filter(test, spare)] for test in own)
        named = [tensor for tensor in spare if _named_as(tensor) == role]
        if not (sure := next((chosen for chosen in (*rounds, named) if len(chosen) == 1), None)):
            return None
        found[role] = sure[0]
    return {role: found[role] for role in _ROLES if role in found}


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


def _is_a_list(graph: Graph, output: Tensor) -> bool:
    """Detections change their order on the least noise, so they are no tensors to compare."""
    sources = graph.ancestors(output.node, stop=[Op.CONV])
    return any(
        node.op in (Op.SELECT, Op.TOP_K) and graph.path(node.name, Op.CONV) for node in sources
    )


def _refuse_other_kinds(graph: Graph, outputs: list[Tensor]) -> None:
    if not graph.find(Op.CONV, Op.POOL):
        raise NoNetworkError(
            "It is not a detector: it has no convolution.",
            cause=Cause.NOT_A_DETECTOR,
            fix=f"Export it again, and check which tensors are its outputs. {LEAVE_IT_OUT}",
        )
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
