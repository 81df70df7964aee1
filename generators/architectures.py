"""Builds the SSD and YOLO architectures, all with the designed weights of `design.py`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from generators import design, yolo_design
from generators.anchors import cell_anchors, grid_anchors
from generators.builder import Builder, FeatureMap, Unit
from generators.model import INPUT, Model
from generators.specs import COLOURS, Block, Spec

_V1, _V2 = "FeatureExtractor/MobilenetV1", "FeatureExtractor/MobilenetV2"
_SHARED = "WeightSharedConvolutionalBoxPredictor"
_PYRAMID_WIDTH, _TOWER_WIDTH, _YOLO_HIDDEN_WIDTH = 24, 48, 32


def build_model(spec: Spec, seed: int) -> Model:
    return (_build_yolo if spec.is_yolo else _build_ssd)(spec, seed)


def _build_ssd(spec: Spec, seed: int) -> Model:
    builder = Builder(np.random.RandomState(seed))
    image = FeatureMap(INPUT, COLOURS, spec.size)
    masks = design.colour_masks(spec, image)
    first = f"{_V2}/Conv" if spec.style == "mobilenet_v2" else f"{_V1}/Conv2d_0"
    stem = builder.conv(first, image, masks, builder.arrange([*masks], 8), size=3, stride=2)
    backbone = {
        "mobilenet_v1": _mobilenet_v1,
        "mobilenet_v2": _mobilenet_v2,
        "fpnlite": _fpnlite,
        "torchvision": _plain,
    }
    features = backbone[spec.style](builder, stem, spec.blocks)

    roles = [block.role for block in spec.blocks if block.role != "carries"]
    boxes, classes, anchors = [], [], []
    for level, (source, role) in enumerate(zip(features, roles, strict=True)):
        sizes, detects = cell_anchors(spec, level, source.stride), role == "detects"
        units = design.box_units(spec, source, sizes, detects=detects)
        boxes.append(_predictor(builder, spec, level, "BoxEncodingPredictor", source, units))
        units = design.class_units(spec, len(sizes), detects=detects)
        classes.append(_predictor(builder, spec, level, "ClassPredictor", source, units))
        anchors.append(grid_anchors(spec, source.grid, sizes))
    return Model(
        spec=spec,
        seed=seed,
        layers=tuple(builder.layers),
        box_layers=tuple(boxes),
        class_layers=tuple(classes),
        anchors=np.concatenate(anchors).astype(np.float32),
        weights=builder.weights,
        channels=builder.channels,
    )


def _build_yolo(spec: Spec, seed: int) -> Model:
    builder = Builder(np.random.RandomState(seed))
    image = FeatureMap(INPUT, COLOURS[::-1] if spec.bgr else COLOURS, spec.size)
    # Filler weights suit an input in 0..1, so the first layer is built for that and then rescaled.
    masks = design.colour_masks(replace(spec, std=(255.0,)), image)
    stem = builder.conv("stem", image, masks, builder.arrange([*masks], 8), size=3, stride=2)
    builder.weights["stem/weights"] *= np.float32(spec.std[0] / 255)

    roles = [block.role for block in spec.blocks if block.role != "carries"]
    heads: dict[str, tuple[str, ...]] = {}
    for level, (x, role) in enumerate(zip(_plain(builder, stem, spec.blocks), roles, strict=True)):
        colours = COLOURS if role == "detects" else ()
        hidden = yolo_design.hidden_units() if colours else {}
        x = _pointwise(builder, f"head/{level}/hidden", x, hidden, _YOLO_HIDDEN_WIDTH)
        for kind, units in yolo_design.head_units(spec, colours).items():
            name = f"head/{level}/{kind}"
            builder.conv(name, x, units, (*units,), batch_norm=False, relu6=False)
            heads[kind] = (*heads.get(kind, ()), name)
    return Model(
        spec=spec,
        seed=seed,
        layers=tuple(builder.layers),
        box_layers=heads.get("rows") or heads["boxes"],
        class_layers=heads.get("rows") or heads["classes"],
        objectness_layers=heads.get("objectness", ()),
        anchors=np.zeros((0, 4), np.float32),
        weights=builder.weights,
        channels=builder.channels,
    )


def _pointwise(
    builder: Builder, name: str, source: FeatureMap, units: Mapping[str, Unit], width: int
) -> FeatureMap:
    return builder.conv(name, source, units, builder.arrange([*units], width))


def _mobilenet_v1(builder: Builder, x: FeatureMap, blocks: tuple[Block, ...]) -> list[FeatureMap]:
    features = []
    for number, block in enumerate(blocks, 1):
        detects = block.role == "detects"
        next_detects = any(following.role == "detects" for following in blocks[number : number + 1])
        filters = design.windows() if detects else design.cover_filters(x, block.stride)
        x = builder.depthwise(f"{_V1}/Conv2d_{number}_depthwise", x, filters, stride=block.stride)
        units = design.measurements() if detects else design.copies(for_windows=next_detects)
        x = _pointwise(builder, f"{_V1}/Conv2d_{number}_pointwise", x, units, block.width)
        if block.role != "carries":
            features.append(x)
    return features


def _mobilenet_v2(builder: Builder, x: FeatureMap, blocks: tuple[Block, ...]) -> list[FeatureMap]:
    features = []
    for number, block in enumerate(blocks, 1):
        name, detects = f"{_V2}/expanded_conv_{number}", block.role == "detects"
        residual = block.stride == 1 and block.width == len(x.channels)
        y = _pointwise(builder, f"{name}/expand", x, design.copies(for_windows=detects), 32)
        filters = design.windows() if detects else design.cover_filters(y, block.stride)
        y = builder.depthwise(f"{name}/depthwise", y, filters, stride=block.stride)
        # The residual branch adds only filler channels, so it leaves the coverage unchanged.
        units = design.window_copies() if detects else design.copies(gain=float(not residual))
        channels = x.channels if residual else builder.arrange([*units], min(block.width, 24))
        y = builder.conv(f"{name}/project", y, units, channels, relu6=False)
        x = builder.add(f"{name}/add", y, x) if residual else y
        if block.role != "carries":
            units = design.measurements() if detects else {}
            features.append(_pointwise(builder, f"{name}/output", x, units, block.width))
    return features


def _plain(builder: Builder, x: FeatureMap, blocks: tuple[Block, ...]) -> list[FeatureMap]:
    features = []
    for number, block in enumerate(blocks, 1):
        detects, name = block.role == "detects", f"backbone/{number}"
        filters = design.windows() if detects else design.cover_filters(x, block.stride)
        units = {own: Unit({f"{own.split()[0]} cover": window}) for own, window in filters.items()}
        channels = builder.arrange([*units], min(block.width, 24))
        x = builder.conv(name, x, units, channels, size=3, stride=block.stride)
        if detects:
            x = _pointwise(builder, f"{name}/pointwise", x, design.measurements(), block.width)
        if block.role != "carries":
            features.append(x)
    return features


def _fpnlite(builder: Builder, x: FeatureMap, blocks: tuple[Block, ...]) -> list[FeatureMap]:
    levels = tuple(replace(b, role="predicts") if b.role == "detects" else b for b in blocks)
    copies, measurements = design.copies(for_windows=True), design.measurements()
    # Shared weights need the same channels at every level.
    pyramid = builder.arrange([*copies], _PYRAMID_WIDTH)
    tower = builder.arrange([*measurements], _TOWER_WIDTH)
    merged: list[FeatureMap] = []
    for level, source in reversed(list(enumerate(_mobilenet_v1(builder, x, levels)))):
        name = f"FeatureExtractor/fpn/top_down_{level}"
        y = builder.conv(f"{name}/projection", source, copies, pyramid, relu6=False)
        if merged:
            # Only filler channels flow down: a coarser map's coverage would count an object twice.
            silent = dict.fromkeys(copies, Unit({}))
            above = builder.conv(f"{name}/smoothing", merged[0], silent, pyramid)
            y = builder.add(f"{name}/add", y, builder.upsample(f"{name}/upsampling", above))
        merged.insert(0, y)
    features = []
    for level, y in enumerate(merged):
        scope = f"{_SHARED}/PredictionTower/depthwise"
        y = builder.depthwise(f"{scope}_feature_{level}", y, design.windows(), scope=scope)
        scope = f"{_SHARED}/PredictionTower/pointwise"
        features.append(
            builder.conv(f"{scope}_feature_{level}", y, measurements, tower, scope=scope)
        )
    return features


def _predictor(
    builder: Builder, spec: Spec, level: int, kind: str, x: FeatureMap, units: Mapping[str, Unit]
) -> str:
    name = f"BoxPredictor_{level}/{kind}"
    if spec.style == "mobilenet_v2":
        x = builder.depthwise(f"{name}_depthwise", x, design.identity_filters(x))
    scope = f"{_SHARED}/{kind}" if spec.style == "fpnlite" else name
    return builder.conv(name, x, units, (*units,), batch_norm=False, relu6=False, scope=scope).layer
