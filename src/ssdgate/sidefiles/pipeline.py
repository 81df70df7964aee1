"""The Object Detection API's pipeline.config, of TF1 and TF2."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from ssdgate.base import limits
from ssdgate.base.scaling import IMAGENET, MEAN_SUBTRACTED, SIGNED_UNIT, Scaling
from ssdgate.detection.anchors import AnchorGenerator, MultiscaleAnchors, SsdAnchors
from ssdgate.detection.boxes import STANDARD_SCALES
from ssdgate.detection.types import Nms, ScoreActivation
from ssdgate.images.picture import Resize, Size
from ssdgate.sidefiles.text import decode, read_text
from ssdgate.sidefiles.text_proto import Message, boolean, first_message, number, parse

# Each feature extractor normalizes in its own `preprocess`; the config only names it.
_SCALINGS = {
    "efficientnet": IMAGENET,
    "resnet": MEAN_SUBTRACTED,
    "mobilenet": SIGNED_UNIT,
    "mobiledet": SIGNED_UNIT,
    "inception": SIGNED_UNIT,
}
_CONVERTERS: dict[str, ScoreActivation] = {"SIGMOID": "sigmoid", "SOFTMAX": "softmax"}
_SECTION = re.compile("model|graph_rewriter|(train|eval)_(config|input_reader)")
_UNMODELLED_ANCHORS = {"height_stride", "width_stride", "height_offset", "width_offset"}
_MAX_LEVELS = 16


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    scaling: Scaling | None
    size: Size | None
    resize: Resize | None
    sides: tuple[int, int] | None = None  # min_dimension and max_dimension, if not square
    classes: int | None
    converter: ScoreActivation | None
    box_scales: tuple[float, ...]
    anchors: AnchorGenerator | None
    nms: Nms | None = None


def is_pipeline(head: bytes) -> bool:
    opens = _SECTION.fullmatch(first_message(head) or "")
    return bool(opens and re.search(r"\bssd\b", decode(head)))


def read_pipeline(path: Path) -> Pipeline:
    ssd = parse(read_text(path)).child("model.ssd")
    extractor = ssd.child("feature_extractor").value("type", str, "")
    resize, size = _resizer(ssd.child("image_resizer"))
    coder, after = ssd.child("box_coder.faster_rcnn_box_coder"), ssd.child("post_processing")
    axes = ("y", "x", "height", "width")
    return Pipeline(
        scaling=next((s for family, s in _SCALINGS.items() if family in extractor), None),
        size=size,
        resize=resize,
        sides=_sides(ssd.child("image_resizer")),
        classes=ssd.value("num_classes", int, None),
        converter=_CONVERTERS.get(after.value("score_converter", str, "")),
        box_scales=tuple(
            coder.value(f"{axis}_scale", _positive, usual)
            for axis, usual in zip(axes, STANDARD_SCALES, strict=True)
        ),
        anchors=_anchors(ssd.child("anchor_generator")),
        nms=_nms(after.child("batch_non_max_suppression")),
    )


def _nms(settings: Message) -> Nms | None:
    if not settings.scalars:
        return None
    return Nms(
        per_class=not settings.value("use_class_agnostic_nms", boolean, False),
        iou=settings.value("iou_threshold", number, 0.6),
        score_threshold=settings.value("score_threshold", number, 0.0),
        max_detections=max(settings.value("max_total_detections", int, 100), 1),
        max_per_class=max(settings.value("max_detections_per_class", int, 100), 1),
    )


def _positive(text: str) -> float:
    if not 0 < (value := number(text)) < math.inf:
        raise ValueError(text)
    return value


def _resizer(resizers: Message) -> tuple[Resize | None, Size | None]:
    resize: Resize
    if "fixed_shape_resizer" in resizers.messages:
        fixed = resizers.child("fixed_shape_resizer")
        resize, size = "stretch", (fixed.value("height", int, 300), fixed.value("width", int, 300))
    elif "keep_aspect_ratio_resizer" in resizers.messages:
        # A fixed-size input keeps the aspect ratio only by padding. `_sides` covers other inputs.
        side = resizers.child("keep_aspect_ratio_resizer").value("max_dimension", int, 1024)
        resize, size = "pad", (side, side)
    else:
        return None, None
    if not all(0 < side <= limits.INPUT_SIDE for side in size):
        raise ValueError(f"it resizes to {size}, but each side must be 1 to {limits.INPUT_SIDE}")
    return resize, size


def _sides(resizers: Message) -> tuple[int, int] | None:
    if "keep_aspect_ratio_resizer" not in resizers.messages:
        return None
    resizer = resizers.child("keep_aspect_ratio_resizer")
    longest = resizer.value("max_dimension", int, 1024)
    short = min(max(resizer.value("min_dimension", int, 600), 1), longest)
    fills_the_square = short == longest and resizer.value("pad_to_max_dimension", boolean, False)
    return None if fills_the_square else (short, longest)


def _anchors(generators: Message) -> AnchorGenerator | None:
    ssd, pyramid = (generators.child(f"{kind}_anchor_generator") for kind in ("ssd", "multiscale"))
    if ssd.scalars and _UNMODELLED_ANCHORS.isdisjoint(ssd.scalars):
        layers = min(ssd.value("num_layers", int, 6), _MAX_LEVELS)
        low, high = ssd.value("min_scale", _positive, 0.2), ssd.value("max_scale", _positive, 0.95)
        spaced = [low + (high - low) * n / max(layers - 1, 1) for n in range(layers)]
        scales = ssd.values("scales", _positive) or spaced
        return SsdAnchors(
            scales=tuple(scales[:layers]),
            next_scale=next(iter(scales[layers:]), 1.0),
            ratios=tuple(ssd.values("aspect_ratios", _positive)),
            interpolated_ratio=ssd.value("interpolated_scale_aspect_ratio", number, 1.0),
            reduce_lowest=ssd.value("reduce_boxes_in_lowest_layer", boolean, True),
            base=(
                ssd.value("base_anchor_height", _positive, 1.0),
                ssd.value("base_anchor_width", _positive, 1.0),
            ),
        )
    if pyramid.scalars:
        first, last = pyramid.value("min_level", int, 3), pyramid.value("max_level", int, 7)
        return MultiscaleAnchors(
            levels=range(max(first, 0), min(last, _MAX_LEVELS) + 1),
            scale=pyramid.value("anchor_scale", _positive, 4.0),
            ratios=tuple(pyramid.values("aspect_ratios", _positive)),
            per_octave=min(pyramid.value("scales_per_octave", int, 2), _MAX_LEVELS),
        )
    return None
