"""Describes how a model's outputs become detections, for code in any language."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ssdgate.base.wording import CONFIG_NAME
from ssdgate.detection.boxes import BoxCoder
from ssdgate.detection.nms import USUAL_NMS
from ssdgate.detection.types import Nms, ScoreActivation
from ssdgate.graph.io_spec import IOSpec
from ssdgate.heads.detections import Outputs
from ssdgate.images.picture import Size


@dataclass(frozen=True)
class Columns:
    """Some columns of one output, which is read as a table with `width` values in each row."""

    output: str  # its role
    width: int | None = None  # None takes the whole output as it is stored
    start: int = 0
    stop: int | None = None  # None is the end of the row
    columns_first: bool = False  # it is stored as [width, rows]


# The values of several pieces are joined in order. They then give one row for each candidate.
ColumnGroup = tuple[Columns, ...]


@dataclass(frozen=True, kw_only=True)
class Decoding:
    boxes: ColumnGroup  # four values in each row
    scores: ColumnGroup
    x_first: bool
    pixels_of: Size | None = None  # the size that decoded boxes are in, unless they are normalized
    clips_scores: bool = False  # quantization can take a score out of 0..1
    # What is only guessed. The keys are box_order, box_units, box_scales, class_base,
    # score_converter, background and iou.
    guesses: Mapping[str, str] = field(default_factory=dict)

    @property
    def groups(self) -> list[ColumnGroup]:
        """The pieces of each thing that is read from the outputs."""
        return [self.boxes, self.scores]

    @property
    def pieces(self) -> list[Columns]:
        return [piece for group in self.groups for piece in group]


@dataclass(frozen=True, kw_only=True)
class FinalDecoding(Decoding):
    """The outputs list detections, each with one score and with the corners of its box."""

    classes: ColumnGroup
    class_base: int
    count: ColumnGroup = ()  # one value, which is the number of detections
    image_ids: ColumnGroup = ()  # the list ends at the first that is not 0
    rows_per_detection: int = 1

    @property
    def groups(self) -> list[ColumnGroup]:
        return [*super().groups, self.classes, self.count, self.image_ids]


@dataclass(frozen=True, kw_only=True)
class RawDecoding(Decoding):
    """The outputs hold candidates, each with a score for every class. They still need NMS."""

    # `offsets` need a `coder`, and `corner_offsets` need `corner_anchors`.
    box_form: Literal["corners", "centre_size", "offsets", "corner_offsets"]
    coder: BoxCoder | None = None
    corner_anchors: ColumnGroup = ()
    activation: ScoreActivation | None = None  # that is left to apply
    background: int | None = None  # the column of scores to leave out
    objectness: ColumnGroup = ()  # one factor for all the scores of a candidate
    nms: Nms = USUAL_NMS  # only its IoU limit and its `max_detections` are used

    @property
    def groups(self) -> list[ColumnGroup]:
        return [*super().groups, self.corner_anchors, self.objectness]


def guess(what: str, *keys: str) -> str:
    """Return a sentence that states a guess, and says which keys of the config settle it."""
    settle = f" Declare {' and '.join(keys)} in {CONFIG_NAME}." if keys else ""
    return f"{what}.{settle}"


def describe_detections(outputs: Outputs, spec: IOSpec) -> FinalDecoding:
    """Describe outputs that are boxes, classes, scores and perhaps a count, or rows of 7."""
    guesses = {}
    if spec.box_order.guessed:
        order = f"it returns boxes ordered {spec.box_order.value}"
        guesses["box_order"] = guess(order, "box_order")
    if not outputs.defined and spec.box_units.guessed:
        guesses["box_units"] = guess("its boxes are normalized to 0..1, not in pixels", "box_units")
    if spec.class_base.guessed:
        base = f"it counts classes from {spec.class_base.value}"
        guesses["class_base"] = guess(base, "class_base")
    in_rows = "rows" in outputs.tensors

    def pieces(role: str, start: int, stop: int) -> ColumnGroup:
        return (Columns("rows", 7, start, stop) if in_rows else Columns(role),)

    return FinalDecoding(
        boxes=pieces("boxes", 3, 7),
        scores=pieces("scores", 2, 3),
        classes=pieces("classes", 1, 2),
        image_ids=(Columns("rows", 7, 0, 1),) if in_rows else (),
        count=(Columns("count"),) if "count" in outputs.tensors else (),
        rows_per_detection=outputs.rows_per_detection,
        x_first=spec.x_first,
        pixels_of=spec.size.value if spec.box_units.value == "pixels" else None,
        class_base=spec.class_base.value,
        guesses=guesses,
    )
