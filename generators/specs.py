"""The specifications of the models. A specification and a seed determine all the weights."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

BOX_SCALES = (10.0, 10.0, 5.0, 5.0)
NMS_IOU = 0.6
MAX_DETECTIONS = 10
BATCH_NORM_EPSILON = 0.001
COLOURS = ("red", "green", "blue")
DFL_BINS = 16  # YOLOv8 predicts each distance as a distribution over this many values
V5_ANCHORS = ((1.25, 1.25), (1.0, 1.625), (1.75, 1.125))  # width and height, in cells

SsdStyle = Literal["mobilenet_v1", "mobilenet_v2", "fpnlite", "torchvision"]
YoloStyle = Literal["yolo_v8", "yolo_v5", "yolox"]


@dataclass(frozen=True)
class Block:
    stride: int
    width: int
    # "carries" has no head, "predicts" has one that only gives low scores, "detects" finds objects.
    role: Literal["carries", "predicts", "detects"] = "carries"


@dataclass(frozen=True, kw_only=True)
class Spec:
    name: str
    summary: str
    style: SsdStyle | YoloStyle
    size: tuple[int, int]  # height, width
    blocks: tuple[Block, ...]
    activation: Literal["sigmoid", "softmax"] = "sigmoid"
    mean: tuple[float, ...] = (127.5,)  # of pixels: one for all channels, or one for each
    std: tuple[float, ...] = (127.5,)
    bgr: bool = False
    classes: int = 3
    colour_classes: tuple[int, int, int] = (0, 1, 2)
    aspect_ratios: tuple[float, ...] = (1.0, 2.0, 0.5)
    box_scales: tuple[float, ...] = BOX_SCALES
    nms_iou: float = NMS_IOU
    score_threshold: float = 1e-8
    max_detections: int = MAX_DETECTIONS

    @property
    def is_yolo(self) -> bool:
        return self.style in get_args(YoloStyle)

    @property
    def has_one_box_per_cell(self) -> bool:
        return self.style in ("yolo_v8", "yolox")

    @property
    def labels(self) -> list[str]:
        named = dict(zip(self.colour_classes, COLOURS, strict=True))
        return [named.get(label, f"class_{label + 1}") for label in range(self.classes)]

    @property
    def levels(self) -> int:
        return sum(block.role != "carries" for block in self.blocks)

    @property
    def head_strides(self) -> list[int]:
        return self._strides("predicts", "detects")

    @property
    def detecting_strides(self) -> list[int]:
        return self._strides("detects")

    def _strides(self, *roles: str) -> list[int]:
        stride, strides = 2, []
        for block in self.blocks:
            stride *= block.stride
            if block.role in roles:
                strides.append(stride)
        return strides


_STEM = (Block(2, 16), Block(2, 16))
_LEVEL = (Block(2, 24), Block(1, 48, "detects"))
_YOLO = Spec(
    name="yolo_v8",
    summary="160x128, YOLOv8's head: no anchors, DFL, [1, 4 + classes, N]",
    style="yolo_v8",
    size=(128, 160),
    blocks=(Block(2, 16), *_LEVEL * 3),
    mean=(0.0,),
    std=(255.0,),
    nms_iou=0.7,
    score_threshold=0.25,
    max_detections=300,
)

SPECS = {
    spec.name: spec
    for spec in (
        Spec(
            name="mobilenet_v1",
            summary="128x128, depthwise blocks, sigmoid scores",
            style="mobilenet_v1",
            size=(128, 128),
            blocks=_STEM + _LEVEL * 3,
        ),
        Spec(
            name="ssdlite_v2",
            summary="160x96, inverted residuals, depthwise predictors, softmax scores",
            style="mobilenet_v2",
            size=(96, 160),
            blocks=(*_STEM, Block(1, 16), *_LEVEL * 2, Block(2, 24, "predicts")),
            activation="softmax",
        ),
        Spec(
            name="fpnlite",
            summary="128x128, a feature pyramid with upsampling, shared heads",
            style="fpnlite",
            size=(128, 128),
            blocks=_STEM + (Block(2, 24, "detects"),) * 3,
        ),
        Spec(
            name="ssd300",
            summary="300x300, MobileNet v1 at width 0.25, 90 classes, 1,917 anchors",
            style="mobilenet_v1",
            size=(300, 300),
            # Only the first map detects. On coarser ones, cells are 32 pixels apart and anchors
            # 30 apart, and a convolution cannot make up for a drift that depends on position.
            blocks=(
                *(Block(1, 16), Block(2, 32), Block(1, 32), Block(2, 64), Block(1, 64)),
                *(Block(2, 128), *[Block(1, 128)] * 4, Block(1, 128, "detects")),
                *(Block(2, 256), Block(1, 256, "predicts")),
                *(Block(2, width, "predicts") for width in (128, 64, 64, 32)),
            ),
            classes=90,
            colour_classes=(0, 16, 89),
            aspect_ratios=(1.0, 2.0, 0.5, 3.0, 0.3333),
        ),
        Spec(
            name="torchvision",
            summary="160x128, plain convolutions, ImageNet's normalization, default boxes, softmax",
            style="torchvision",
            size=(128, 160),
            blocks=_STEM + _LEVEL * 2,
            activation="softmax",
            mean=(123.675, 116.28, 103.53),
            std=(58.395, 57.12, 57.375),
            aspect_ratios=(2.0,),
        ),
        _YOLO,
        replace(
            _YOLO,
            name="yolo_v5",
            summary="128x128, YOLOv5's head: three anchors, objectness, [1, N, 5 + classes]",
            style="yolo_v5",
            size=(128, 128),
            nms_iou=0.45,
        ),
        replace(
            _YOLO,
            name="yolox",
            summary="128x160, YOLOX's head: undecoded [1, N, 5 + classes], BGR in 0..255",
            style="yolox",
            size=(160, 128),
            std=(1.0,),
            bgr=True,
            classes=4,
            colour_classes=(0, 1, 3),
            nms_iou=0.45,
        ),
    )
}
DEFAULT_MODEL = "mobilenet_v1"
