"""Hypothesis strategies that draw the description of a healthy release.

Every choice is among fewer than 100 values. For larger ranges Hypothesis also draws the constants
that it finds in the source, and a seed would give other releases after each edit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import hypothesis
from hypothesis import strategies as st

from generators.judge.comparison import EIGHT_BIT
from generators.specs import SsdStyle, YoloStyle
from generators.variety.exports import EXPORTS, FROM_ONNX, FROM_TENSORFLOW, OF_YOLO, Export
from generators.variety.models import Training

_STYLES: tuple[SsdStyle, ...] = get_args(SsdStyle)
YOLO_STYLES: tuple[YoloStyle, ...] = get_args(YoloStyle)
_ACTIVATIONS: tuple[Literal["sigmoid", "softmax"], ...] = ("sigmoid", "softmax")
_SIZES = ((96, 96), (128, 128), (96, 96), (96, 128), (128, 96), (96, 160))
# Objects that share a box must lie far apart, so enough of them need a larger image.
_YOLO_SIZES = ((160, 160), (128, 160), (160, 128), (128, 192))
# These take several seconds each, and far longer with an NMS for each of ninety classes.
_SLOW = ("saved_model", "tflite_tf2_float", "onnx_tf2onnx", "onnx_tf2onnx_ort_all")
# How often an export is drawn, where the default is 2.
_FREQUENCY = {
    **dict.fromkeys(["tflite_float", "tflite_fp16", "tflite_dynamic", "tflite_int8"], 5),
    **dict.fromkeys(_SLOW, 1),
    "tflite_uint8": 8,
    "frozen_graph": 5,
}

UnrelatedKind = Literal["another training", "another architecture", "classifier"]


@dataclass(frozen=True)
class Unrelated:
    """An unrelated model that is put into the release's folder."""

    kind: UnrelatedKind
    training: Training
    export: str | None  # None for a classifier


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A healthy release, and perhaps an unrelated model that must change none of its verdicts."""

    training: Training
    exports: tuple[str, ...]
    with_checkpoint: bool = False
    sorted_by_name: bool = False  # in TFLite files and frozen graphs
    unrelated: Unrelated | None = None
    fuzz: int = 0  # how many images the gate draws for each file

    @property
    def variations(self) -> list[str]:
        return self.training.variations + ["tensors out of order"] * self.sorted_by_name

    @property
    def contents(self) -> list[str]:
        return [*self.exports] + ["checkpoint"] * self.with_checkpoint


@st.composite
def trainings(draw: st.DrawFn) -> Training:
    """Draw a model's description. It shrinks towards a plain MobileNet with three classes."""
    style = draw(st.sampled_from(_STYLES))
    # A pyramid has only two maps here, and its top-down branch can decay even if both are reached.
    unreached = draw(st.integers(0, 1 if style == "fpnlite" else 2))
    can_decay = unreached or style == "fpnlite"
    activations = _ACTIVATIONS[1:] if style == "torchvision" else _ACTIVATIONS
    return Training(
        style=style,
        seed=100 * draw(st.integers(0, 99)) + draw(st.integers(0, 99)),
        size=draw(st.sampled_from(_SIZES)),
        classes=draw(st.sampled_from([3, 1, 2, 1, 7, 90])),
        activation=draw(st.sampled_from(activations)),
        unreached_maps=unreached,
        decayed=draw(st.sampled_from([None, "heads", "branches"])) if can_decay else None,
        dead_channels=draw(st.booleans()),
        repeated=draw(st.sampled_from([None, None, "shapes", "weights"])),
        saturated=draw(st.sampled_from([False, False, True])),
    )


@st.composite
def yolo_trainings(draw: st.DrawFn) -> Training:
    style, unreached = draw(st.sampled_from(YOLO_STYLES)), draw(st.integers(0, 2))
    return Training(
        style=style,
        seed=100 * draw(st.integers(0, 99)) + draw(st.integers(0, 99)),
        size=draw(st.sampled_from(_YOLO_SIZES)),
        # Rows of six values look like NMS's, and with four classes scores look like boxes.
        classes=draw(st.sampled_from([3, 1, 2, 4, 90])),
        unreached_maps=unreached,
        decayed=draw(st.sampled_from([None, "heads", "branches"])) if unreached else None,
        dead_channels=draw(st.booleans()),
        repeated=draw(st.sampled_from([None, None, "shapes", "weights"])),
        # YOLOv5's boxes come from the same layers as its logits, which cannot be scaled alone.
        saturated=style != "yolo_v5" and draw(st.sampled_from([False, False, True])),
    )


@st.composite
def plans(draw: st.DrawFn, *, yolo: bool = False) -> Plan:
    """Draw a release with enough in it for a verdict: two exports, or one and its checkpoint."""
    training = draw(yolo_trainings() if yolo else trainings())
    # Nothing in a torchvision release states the normalization that TensorFlow exports need.
    has_config = training.style != "torchvision" and not yolo
    if yolo:
        choices = _weighted([export for export in OF_YOLO if training.style in export.path.models])
    else:
        choices = _weighted([*FROM_TENSORFLOW, *FROM_ONNX] if has_config else FROM_ONNX)
    choices = [name for name in choices if training.classes < 90 or name not in _SLOW]
    with_checkpoint = has_config and draw(st.sampled_from([False, False, True]))
    in_float = [name for name in choices if EXPORTS[name].tolerance != EIGHT_BIT]
    exports = [draw(st.sampled_from(choices if with_checkpoint else in_float))]
    fewest = 0 if with_checkpoint else 1
    for _ in range(fewest + draw(st.sampled_from([0, 0, 1]))):
        others = [name for name in choices if name not in exports]
        exports.append(draw(st.sampled_from(others)))
    can_be_reordered = any(EXPORTS[name].can_be_reordered for name in exports)
    sorted_by_name = can_be_reordered and draw(st.booleans())
    unrelated = draw(_unrelated_models(training, exports))
    return Plan(
        training=training,
        exports=tuple(exports),
        with_checkpoint=with_checkpoint,
        sorted_by_name=sorted_by_name,
        # An unrelated model doubles the gate's work, so only half of the releases get one.
        unrelated=unrelated if draw(st.booleans()) else None,
        fuzz=draw(st.sampled_from([0, 0, 0, 3])),
    )


def plan_for(seed: int, number: int, *, yolo: bool = False) -> Plan:
    """Return release `number` of a seed. It does not depend on which others are drawn."""
    drawn = []

    @hypothesis.seed(seed * 2**32 + number)
    @hypothesis.settings(
        max_examples=2,  # the first example is always the simplest
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    # Hypothesis makes the second example differ in its first choice. The boolean takes that bias.
    @hypothesis.given(st.booleans(), plans(yolo=yolo))
    def collect(_: bool, plan: Plan) -> None:
        drawn.append(plan)

    collect()
    return drawn[-1]


def _unrelated_models(training: Training, exports: Sequence[str]) -> st.SearchStrategy[Unrelated]:
    retrained = replace(training, seed=training.seed + 1)
    other = Training(style="mobilenet_v1" if training.style == "fpnlite" else "fpnlite")
    by_kind = [
        [Unrelated("another training", retrained, name) for name in exports],
        [Unrelated("another architecture", other, name) for name in ("tflite_float", "onnx_float")],
        [Unrelated("classifier", Training(style="mobilenet_v1"), None)],
    ]
    return st.sampled_from(by_kind).flatmap(st.sampled_from)


def _weighted(exports: Sequence[Export]) -> list[str]:
    names = [export.path.name for export in exports]
    return [name for name in names for _ in range(_FREQUENCY.get(name, 2))]
