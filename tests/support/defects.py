"""Frozen graphs that are right on a synthetic release's own images, and wrong on some others."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from support.editing import edited_graph

SCALED = "Preprocessor/sub"  # the image, in -1..1
SCORES = "Postprocessor/convert_scores"


def _statistic(graph, op, source="scaled", axes=(0, 1, 2, 3)):
    name = f"{op}_of_{source}"
    graph.add(name, op, source, graph.constant(f"{name}_axes", np.int32(axes)), T="FLOAT")
    return name


def _with(graph, name, op, source, value):
    graph.add(name, op, source, graph.constant(f"{name}_operand", np.float32(value)), T="FLOAT")
    return name


def _when(graph, condition, then):
    """The image itself, unless `condition` holds."""
    graph.add(SCALED, "SelectV2", condition, then, "scaled", T="FLOAT")


def _scores_when(graph, condition, op, value):
    graph.add(SCALED, "Identity", "scaled", T="FLOAT")
    graph.rename(SCORES, "scores")
    graph.add(
        SCORES,
        "SelectV2",
        condition,
        _with(graph, "wrong", op, "scores", value),
        "scores",
        T="FLOAT",
    )


def nan_on_a_flat_frame(graph):
    """It divides by the contrast. Black is spared, since the fixed images include it."""
    highest = _statistic(graph, "Max")
    graph.add("contrast", "Sub", highest, _statistic(graph, "Min"), T="FLOAT")
    graph.add("one", "RealDiv", "contrast", "contrast", T="FLOAT")
    graph.add(SCALED, "Identity", "scaled", T="FLOAT")
    graph.add(
        "factor",
        "SelectV2",
        _with(graph, "lit", "Greater", highest, -0.3),
        "one",
        graph.constant("unit", np.float32(1)),
        T="FLOAT",
    )
    graph.rename(SCORES, "converted")
    graph.add(SCORES, "Mul", "converted", "factor", T="FLOAT")


def saturation_on_bright_frames(graph):
    bright = _with(graph, "bright", "Greater", _statistic(graph, "Mean"), 0.6)
    _scores_when(graph, bright, "Maximum", 0.9)


def state_between_calls(graph):
    """A bright image dims the next one."""
    memory = graph.add("memory", "MutableHashTableV2", key_dtype="INT32", value_dtype="FLOAT")
    key, types = graph.constant("key", np.int32(0)), {"Tin": "INT32", "Tout": "FLOAT"}
    graph.add(
        "before",
        "LookupTableFindV2",
        memory.name,
        key,
        graph.constant("none", np.float32(0)),
        **types,
    )
    graph.add(
        "note",
        "LookupTableInsertV2",
        memory.name,
        key,
        _statistic(graph, "Mean"),
        "^before",
        **types,
    )
    graph.add("recalled", "Identity", "before", "^note", T="FLOAT")
    _when(
        graph,
        _with(graph, "dazzled", "Greater", "recalled", 0.6),
        _with(graph, "dimmed", "Mul", "scaled", 0.5),
    )


def wrong_on_dark_scenes(graph):
    """No frame that is always tried shows it, so the search itself must."""
    shifted = graph.add(
        "shifted",
        "Roll",
        "scaled",
        graph.constant("by", np.int32([16, 16])),
        graph.constant("along", np.int32([1, 2])),
        T="FLOAT",
        Tshift="INT32",
        Taxis="INT32",
    )
    graph.add("step", "SquaredDifference", "scaled", shifted.name, T="FLOAT")
    dark = _with(graph, "dark", "Less", _statistic(graph, "Mean"), -0.75)
    uneven = _with(graph, "uneven", "Greater", _statistic(graph, "Max", "step"), 0.001)
    graph.add("both", "LogicalAnd", dark, uneven)
    _scores_when(graph, "both", "Mul", 0.5)


def batches_mix(graph):
    """It serves the first image of a batch, and repeats the answer."""
    graph.node("image_tensor").attr["shape"].shape.dim[0].size = 2
    bounds = (
        graph.constant("corner", np.zeros(4, np.int32)),
        graph.constant("sizes", np.int32([1, -1, -1, -1])),
    )
    graph.add(SCALED, "Slice", "scaled", *bounds, T="FLOAT", Index="INT32")
    for name in ("detection_boxes", "detection_scores", "detection_classes", "num_detections"):
        graph.apply(
            name,
            "Mul",
            np.ones({"detection_boxes": (2, 1, 1), "num_detections": 2}.get(name, (2, 1))),
        )


@dataclass(frozen=True)
class Defect:
    edit: Callable
    symptom: str
    is_smallest: Callable | None = None


def _barely_bright(pixels):
    return (pixels == pixels[0, 0]).all() and 204 <= pixels.mean() < 206


DEFECTS = {
    "NaN on a flat frame": Defect(
        nan_on_a_flat_frame, "is nan", lambda pixels: (pixels == 90).all()
    ),
    "saturation on bright frames": Defect(
        saturation_on_bright_frames, "error ahead of NMS", _barely_bright
    ),
    "state between calls": Defect(
        state_between_calls, "depends on the image before", _barely_bright
    ),
    "wrong on dark scenes": Defect(
        wrong_on_dark_scenes, "error ahead of NMS", lambda pixels: pixels.mean() < 32
    ),
    "batches mix": Defect(batches_mix, "In a batch of two"),
}


def plant(name, release, folder):
    with edited_graph(release / "frozen_inference_graph.pb", folder / name) as graph:
        graph.rename(SCALED, "scaled")
        DEFECTS[name].edit(graph)
    return folder / name
