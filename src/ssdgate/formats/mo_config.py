"""Checks that a Model Optimizer transformations config matches a frozen graph."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
from tensorboard.compat.proto import graph_pb2

from ssdgate.base.errors import UsageError
from ssdgate.base.findings import Cause, Judgement, fails, passes
from ssdgate.base.remedies import UseFile
from ssdgate.formats.model_file import ModelFile
from ssdgate.sidefiles.text import read_text

MO_KIND = "openvino"  # the `ssdgate export` kind that makes an IR without such a config
# The configs for TF1 differ in the node that casts the image's shape to float.
_CONFIGS = {
    "Postprocessor/ToFloat": "ssd_v2_support.json",
    "Postprocessor/Cast": "ssd_support_api_v1.14.json",
    "Postprocessor/Cast_1": "ssd_support_api_v1.15.json",
}
_SHARED_POINTS = ("Shape", "scale_logits", "Tile", "Reshape_1")
_MAX_WILDCARDS = 4

Inputs = Mapping[str, Sequence[str]]  # of each node


class _Points(msgspec.Struct):
    start_points: list[str] = []
    end_points: list[str] = []


class _Port(msgspec.Struct):
    node: str


class _Replacement(msgspec.Struct):
    instances: _Points | list[str] = []
    inputs: list[list[_Port]] = []
    outputs: list[_Port] = []


def is_mo_config(text: str) -> bool:
    return re.match(r"\s*\[\s*\{", text) is not None and '"match_kind"' in text


def is_cut_by_mo_configs(model: ModelFile) -> bool:
    return model.format == "frozen_graph"


def is_made_by_mo(model: ModelFile) -> bool:
    return model.format == "openvino"


def check_mo_config(
    name: str, config: Path, graph: Path, graph_name: str, size: tuple[int, int]
) -> Judgement:
    nodes = {n.name: n.input for n in graph_pb2.GraphDef.FromString(graph.read_bytes()).node}
    try:
        replacements = msgspec.json.decode(read_text(config), type=list[_Replacement])
        missed = [node for replacement in replacements for node in _unmatched(replacement, nodes)]
    except (ValueError, RecursionError, re.error, msgspec.MsgspecError) as error:
        raise UsageError(f"{name}: {error}. Copy it again from Model Optimizer.") from error
    if not missed:
        return passes(f"It matches the nodes of {graph_name}.", about=name)
    message = f"It names nodes that {graph_name} lacks: {', '.join(dict.fromkeys(missed))}."
    also = f"Or convert without it: ovc {graph_name} --input '[1,{size[0]},{size[1]},3]'"
    fix: UseFile | str = (
        "None of Model Optimizer's SSD configs fits this graph. If it was exported with "
        "--input_shape, export it again without that option."
    )
    cast = next((node for node in _CONFIGS if _casts_the_image_shape(node, nodes)), None)
    if cast and all(f"Postprocessor/{point}" in nodes for point in _SHARED_POINTS):
        fix, also = UseFile(_CONFIGS[cast]), f"It starts from {cast}. {also}"
    return fails(message, fix, Cause.MO_CONFIG_MISMATCH, also=also, about=name)


def _unmatched(replacement: _Replacement, nodes: Inputs) -> Iterator[str]:
    if isinstance(points := replacement.instances, _Points):
        for node in (*points.start_points, *points.end_points):
            if node not in nodes:
                yield node
            elif node in _CONFIGS and not _casts_the_image_shape(node, nodes):
                yield f"{node} (its node of that name casts something else)"
        return
    ports = [*(port for group in replacement.inputs for port in group), *replacement.outputs]
    for pattern in (scope + port.node for scope in points for port in ports):
        # Repeated groups, or many wildcards, could keep the search going for ever.
        if re.search(r"\)[*+{]", pattern) or len(re.findall("[*+{|?]", pattern)) > _MAX_WILDCARDS:
            raise ValueError(f"the pattern {pattern[:80]} is too complex")
        if not any(map(re.compile(pattern).match, nodes)):
            yield pattern


def _casts_the_image_shape(node: str, nodes: Inputs) -> bool:
    return any(source.startswith("Preprocessor/") for source in nodes.get(node, ()))
