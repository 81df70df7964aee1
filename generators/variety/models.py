"""Builds a small model that still detects, with the oddities that real training leaves behind."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from generators import design, scenes
from generators.architectures import build_model
from generators.builder import FILLER, Builder, FeatureMap, Unit
from generators.goldens import Examples, make_examples
from generators.model import Add, Conv, Layer, Model
from generators.specs import SPECS, Block, Spec, SsdStyle, YoloStyle

_DECAY = np.float32(1e-30)
_SATURATION = np.float32(8)
_DEAD_FRACTION = 0.3
_REPEATS = 2
# These scenes show over 30 objects, which is what the gate needs for a verdict on 8-bit detections.
_SCENES = 12


@dataclass(frozen=True, kw_only=True)
class Training:
    """Everything that decides a model's weights."""

    style: SsdStyle | YoloStyle
    seed: int = 0
    size: tuple[int, int] = (96, 96)
    classes: int = 3
    activation: Literal["sigmoid", "softmax"] = "sigmoid"
    unreached_maps: int = 0
    # Weight decay wipes out the predictors of the unreached maps, or all that no object needs.
    decayed: Literal["heads", "branches"] | None = None
    dead_channels: bool = False
    repeated: Literal["shapes", "weights"] | None = None  # what some consecutive blocks share
    saturated: bool = False

    @property
    def variations(self) -> list[str]:
        present = {
            "decayed layers": self.decayed,
            "dead channels": self.dead_channels,
            "unreached feature maps": self.unreached_maps,
            "layers of equal shape": self.repeated == "shapes",
            "layers of equal weights": self.repeated == "weights",
            "one class": self.classes == 1,
            "ninety classes": self.classes == 90,
            "non-square input": self.size[0] != self.size[1],
            "saturated logits": self.saturated,
        }
        return [name for name, is_present in present.items() if is_present]


def train(training: Training) -> Model:
    """Return the model that `training` describes. Its weights are derived, not learned."""
    model = build_model(_spec(training), training.seed)
    if training.repeated:
        model = _with_repeated_blocks(model, equal_weights=training.repeated == "weights")
    if training.dead_channels:
        model = _with_dead_channels(model)
    if training.saturated:
        logits = model.class_layers + model.objectness_layers
        heads = [layer for layer in _convolutions(model) if layer.name in logits]
        model = _scaled(model, {n for head in heads for n in (head.kernel, head.bias)}, _SATURATION)
    if training.decayed:
        model = _with_decayed_layers(model, heads_only=training.decayed == "heads")
    return model


def examples_for(training: Training, model: Model, count: int = _SCENES) -> Examples:
    """Return scenes for the model, and the oracle's detections."""
    blocks = model.spec.blocks
    if training.style == "fpnlite" and training.unreached_maps:
        # Shared heads detect on every map, so the scenes leave out the largest objects instead.
        blocks = blocks[:-1]

    def objects(spec: Spec, random: scenes.Random) -> scenes.LabelledScene:
        return scenes.ordinary(replace(spec, blocks=blocks), random)

    makers: dict[str, scenes.SceneMaker] = {f"objects_{n:02}": objects for n in range(count)}
    return make_examples(model, makers | {"empty": scenes.empty}, saturated=training.saturated)


def _spec(training: Training) -> Spec:
    stem, level = (Block(2, 16), Block(2, 16)), (Block(2, 24), Block(1, 48, "detects"))
    # An SSD has at least two feature maps, and every further layer slows the converters.
    unreached = (Block(2, 24, "predicts"),) * training.unreached_maps
    maps = (*level, *(unreached or level))
    blocks = {
        "mobilenet_v1": (*stem, *maps),
        "mobilenet_v2": (*stem, Block(1, 16), *maps),
        "fpnlite": (*stem, *(Block(2, 24, "detects"),) * 2),
        "torchvision": (*stem, *maps),
    }
    # YOLO always has maps of strides 8, 16 and 32.
    yolo = (stem[0], *level * (3 - training.unreached_maps), *unreached)
    base = next(spec for spec in SPECS.values() if spec.style == training.style)
    # With many classes and no threshold, NMS in ONNX takes half a second for one image.
    threshold = 1e-8 if training.classes == 1 else 0.02
    last = training.classes - 1
    return replace(
        base,
        name=training.style,
        summary="a healthy model with some variation",
        size=training.size,
        blocks=yolo if base.is_yolo else blocks[training.style],
        activation=training.activation,
        classes=training.classes,
        colour_classes=(0, last // 2, last),
        score_threshold=base.score_threshold if base.is_yolo else threshold,
    )


def _with_repeated_blocks(model: Model, *, equal_weights: bool) -> Model:
    """Insert blocks that pass the objects through, ahead of the third downsampling."""
    third = [layer for layer in _convolutions(model) if layer.stride == 2][2]
    position = model.layers.index(third)
    following = model.layers[position]
    x = FeatureMap(following.source, model.channels[following.source], (1, 1))
    units = {channel: Unit({channel: 1.0}) for channel in x.channels if channel != FILLER}
    builder = Builder(np.random.RandomState())
    for number in range(_REPEATS):
        builder.random.seed([model.seed, 0 if equal_weights else number])
        name = f"FeatureExtractor/repeat_{number}"
        x = builder.depthwise(f"{name}/depthwise", x, design.identity_filters(x))
        x = builder.conv(f"{name}/pointwise", x, units, x.channels)
    inserted = (*builder.layers, replace(following, source=x.layer))
    return replace(
        model,
        layers=(*model.layers[:position], *inserted, *model.layers[position + 1 :]),
        weights={**model.weights, **builder.weights},
        channels={**model.channels, **builder.channels},
    )


def _with_dead_channels(model: Model) -> Model:
    """Make some filler channels always zero, in each of the ways that training does."""
    weights = {name: values.copy() for name, values in model.weights.items()}
    for layer in (layer for layer in _convolutions(model) if layer.batch_norm):
        gamma, beta, mean, variance = (weights[name] for name in layer.statistics)
        spare = [n for n, channel in enumerate(model.channels[layer.name]) if channel == FILLER]
        # Layers that had equal weights get the same dead channels, and so stay equal.
        random = np.random.RandomState([model.seed, len(spare)])
        for channel in random.permutation(spare)[: round(_DEAD_FRACTION * len(spare))]:
            way = random.randint(3)
            if way == 0:  # pruned
                gamma[channel] = beta[channel] = 0
            elif way == 1 and layer.relu6:  # always below ReLU's threshold
                beta[channel] = -20
            else:  # decayed
                for values in (gamma, beta, mean, variance):
                    values[channel] *= _DECAY
    return replace(model, weights=weights)


def _with_decayed_layers(model: Model, *, heads_only: bool) -> Model:
    """Shrink the layers that no object needs. The heads keep their biases, which do not decay."""
    roles = [block.role for block in model.spec.blocks if block.role != "carries"]
    heads = (model.box_layers, model.class_layers, model.objectness_layers)
    needed = {name for names in heads for n, name in enumerate(names) if roles[n] == "detects"}
    for layer in reversed(model.layers):
        # The pyramid's top-down branch carries no object.
        if layer.name in needed and not layer.name.endswith("/smoothing"):
            needed |= _inputs(layer)
    names = set()
    for layer in _convolutions(model):
        unreached = layer.name not in needed and not (heads_only and layer.batch_norm)
        if unreached or layer.name.endswith("/smoothing"):
            names |= {layer.kernel, *(layer.statistics if layer.batch_norm else ())}
    return _scaled(model, names, _DECAY)


def _inputs(layer: Layer) -> set[str]:
    return {layer.source, layer.other} if isinstance(layer, Add) else {layer.source}


def _convolutions(model: Model) -> list[Conv]:
    return [layer for layer in model.layers if isinstance(layer, Conv)]


def _scaled(model: Model, names: set[str], factor: np.float32) -> Model:
    changed = {name: model.weights[name] * factor for name in names}
    return replace(model, weights={**model.weights, **changed})
