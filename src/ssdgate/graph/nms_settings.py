"""The settings of an NMS that is built from many operators."""

from collections.abc import Iterator
from dataclasses import replace

from ssdgate.base import limits
from ssdgate.base.findings import Cause, ModelError
from ssdgate.detection.types import Nms, ScoreActivation
from ssdgate.graph.graph import Graph, Node, Op, Tensor

_NO_LIMIT = 2**24  # exporters write a huge integer to mean "no limit"


def score_converter(graph: Graph, name: str) -> ScoreActivation | None:
    """Return the sigmoid or softmax that a tensor's values went through, if any."""
    if not (path := graph.path(name, Op.SIGMOID, Op.SOFTMAX)):
        return None
    return "sigmoid" if path[-1].op is Op.SIGMOID else "softmax"


def converts_twice(graph: Graph, name: str) -> bool:
    """Return whether a tensor's values went through a sigmoid or softmax twice in a row."""
    path = graph.path(name, Op.SIGMOID, Op.SOFTMAX)
    source = graph.copied_from(path[-1].inputs[0]) if path else []
    return bool(source) and graph.nodes[source[-1]].op in (Op.SIGMOID, Op.SOFTMAX)


def api_settings(graph: Graph, nms: Node) -> Nms | None:
    """Read the settings of an NMS as the Object Detection API builds it.

    `max_detections` is left unset, because the length of the outputs gives it.
    """
    given = [_scalar(graph, name) for name in nms.inputs[2:]]
    if nms.op is Op.COMBINED_NMS:
        del given[1]
    max_per_class, iou, threshold, soft_sigma = [*given, None, None, None, None][:4]
    if iou is None or soft_sigma:
        return None
    flow = graph.path(nms.inputs[1], Op.SIGMOID, Op.SOFTMAX)
    return Nms(
        per_class=not any(node.op is Op.MAXIMUM_OF for node in flow),
        iou=iou,
        score_threshold=max([0.0, *_thresholds(graph, nms.inputs[1], threshold)]),
        max_per_class=_limit(max_per_class),
        clip_first=any(node.op is Op.MINIMUM for node in graph.path(nms.inputs[0], Op.EXP)),
        drops_empty=True,
    )


def list_settings(graph: Graph, nms: Node, scores: Tensor) -> Nms | None:
    """Read the settings of an NMS whose outputs have a variable length, as in torchvision."""
    if (usual := api_settings(graph, nms)) is None:
        return None
    tops = [node for node in graph.values_in(nms.inputs[1]) if node.op is Op.TOP_K]
    # One NMS operator works per class if each class's boxes are first offset from the others.
    steps = [node.op for node in graph.path(nms.inputs[0], Op.GATHER, Op.EXP)]
    shifted = steps[-1:] == [Op.GATHER] and Op.ADD in steps
    pooled = shifted or (len(tops) > 1 and len(graph.find(Op.NMS)) == 1)
    row_limits = [*_row_limits(graph, nms, scores), *[usual.max_per_class] * pooled]
    return replace(
        usual,
        per_class=shifted or (usual.per_class and not pooled),
        score_threshold=max([usual.score_threshold, *_thresholds(graph, scores.node)]),
        max_detections=min(filter(None, row_limits), default=None),
        max_per_class=None if pooled else usual.max_per_class,
        top_k=_limit(_bound(graph, tops[0].inputs[-1])) if tops else None,
        drops_empty=False,
        shifts_boxes=shifted,
    )


def frozen_count(graph: Graph, nms: Node, scores: Tensor, boxes: Tensor) -> ModelError | None:
    """Return an error if tracing turned the number of detections into a constant."""

    def rows_taken(output: Tensor) -> set[tuple[int, ...]]:
        gathers = (n for n in _after_nms(graph, nms, output) if n.op is Op.GATHER and n.inputs[1:])
        indices = (graph.constant(node.inputs[1]) for node in gathers)
        return {tuple(p.tolist()) for p in indices if p is not None and p.ndim == 1 and p.size != 1}

    if 0 in _row_limits(graph, nms, scores):
        evidence = "Its outputs are cut to 0 rows by a constant, so it never detects anything."
    elif rows := rows_taken(scores) & rows_taken(boxes):
        evidence = f"It returns the same {len(min(rows))} rows of detections for every image."
    else:
        return None
    return ModelError(
        f"{evidence} Tracing stored the example image's result as a constant.",
        cause=Cause.TRACED_CONSTANT,
        fix="Select rows with tensors, as in boxes[scores > 0.5]: int(), len(), .item() and "
        ".numpy() turn into constants.",
    )


def _after_nms(graph: Graph, nms: Node, output: Tensor) -> list[Node]:
    later = graph.downstream_of([nms.name])
    return [node for node in graph.values_in(output.node) if node.name in later]


def _row_limits(graph: Graph, nms: Node, scores: Tensor) -> Iterator[int]:
    """Yield the constant limits on the number of detections, from slices and top-k after NMS."""
    later, own = graph.downstream_of([nms.name]), {n.name for n in _after_nms(graph, nms, scores)}
    for node in graph.ancestors(scores.node, stop=[Op.CONV]):
        if node.name not in later or len(node.inputs) < 2:
            continue
        if node.op is Op.TOP_K and (most := _limit(_bound(graph, node.inputs[1]))):
            yield most
        if node.op is Op.SLICE and len(node.inputs) > 2 and _bound(graph, node.inputs[1]) == 0:
            end = _bound(graph, node.inputs[2])
            # A slice [0:1] of the scores selects the batch, and is not a limit.
            if end is not None and 0 <= end < _NO_LIMIT and not (end == 1 and node.name in own):
                yield int(end)


def _thresholds(graph: Graph, name: str, *known: float | None) -> Iterator[float]:
    """Yield the score thresholds, including those that are applied outside the NMS operator."""
    filters = (node for node in graph.ancestors(name, stop=[Op.CONV]) if node.op is Op.GREATER)
    values = (_scalar(graph, n.inputs[1]) for n in filters if score_converter(graph, n.inputs[0]))
    return (value for value in (*known, *values) if value and value < 1)


def _limit(value: float | None) -> int | None:
    return int(value) if value and 0 < value < _NO_LIMIT else None


def _bound(graph: Graph, name: str, depth: int = limits.NESTING // 8) -> float | None:
    """Return a constant's value, or the smallest constant operand of a minimum."""
    if (value := graph.constant(name)) is not None:
        return float(value.flat[0]) if value.size == 1 else None
    source = graph.nodes.get((graph.copied_from(name) or [""])[-1])
    if not (source and depth) or source.op not in (Op.MINIMUM, Op.CONCAT):
        return None
    bounds = (_bound(graph, part, depth - 1) for part in source.inputs[:2])
    return min(filter(None, bounds), default=None)


def _scalar(graph: Graph, name: str) -> float | None:
    """Return a constant's value, or the constant in `min(constant, number of boxes)`."""
    value = graph.constant(name)
    if value is None and (bounded := graph.path(name, Op.MINIMUM)):
        value = graph.operand(bounded[-1])
    return float(value.flat[0]) if value is not None and value.size == 1 else None


def caps_box_sizes(graph: Graph) -> bool:
    """Return whether box sizes are limited ahead of their exponential, as in torchvision."""
    sources = (graph.copied_from(node.inputs[0]) for node in graph.find(Op.EXP) if node.inputs)
    return any(names and graph.nodes[names[-1]].op is Op.MINIMUM for names in sources)
