"""The known mistakes of applications, each with its cause, its description and its fix."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import IntEnum
from functools import partial
from typing import Any

from ssdgate.base.findings import Cause
from ssdgate.base.remedies import READ_THE_COUNT, ChangeApplication, Remedy
from ssdgate.base.scaling import COMMON_SCALINGS, PIXELS, SIGNED_UNIT, UNIT, Scaling
from ssdgate.diagnosis.imitation.error import score_quantization
from ssdgate.diagnosis.imitation.running import Turn
from ssdgate.graph.io_spec import IOSpec
from ssdgate.heads.yolo import YoloHead
from ssdgate.subjects.model import ModelSubject

# The last two come from leaving out half of `pixel / 127.5 - 1`, or from dividing by 255 instead.
_SCALINGS = (*COMMON_SCALINGS, Scaling.between(0, 2), Scaling.between(-0.5, 0.5))
_TURNS = {
    Turn.FLIP_LEFT_RIGHT: "mirrored",
    Turn.FLIP_TOP_BOTTOM: "flipped from top to bottom",
    Turn.ROTATE_90: "rotated a quarter turn to the left",
    Turn.ROTATE_180: "rotated half a turn",
    Turn.ROTATE_270: "rotated a quarter turn to the right",
    Turn.TRANSPOSE: "with its rows and columns swapped",
}
_RESIZES = {
    "stretch": "stretched",
    "letterbox": "letterboxed",
    "pad": "padded below and to the right",
    "crop": "cropped to its centre",
}


class ImageKind(IntEnum):
    """Each kind of image can show the mistakes of those before it, and some more."""

    PLAIN = 0  # lossless, and of the model's own size
    RESIZED = 1
    TURNED = 2  # with an EXIF orientation


@dataclass(frozen=True, eq=False)
class Mistake:
    cause: Cause
    step: str  # of the application. It can make only one mistake at each step
    words: str  # follow "Its answers are those of the model"
    _: KW_ONLY
    fix: Remedy | str
    also: str = ""
    title: str | None = None  # if that of its cause does not describe it
    feeding: Mapping[str, Any] = field(default_factory=dict)  # fields of `Feeding`
    reading: Mapping[str, Any] = field(default_factory=dict)  # fields of `Reading`
    shown_by: ImageKind = ImageKind.PLAIN


SOME_CLASSES = Mistake(
    Cause.LABEL_MAP,
    "classes",
    "with some classes left out",
    fix="If it hides them on purpose, print the rows ahead of that filter.",
    title="It never shows some of the model's classes.",
    reading={"some_classes": True},
)


def mistakes_with(model: ModelSubject, *, normalized: bool) -> list[Mistake]:
    """Return the mistakes that are possible with this model. `normalized` is as in `Answers`."""
    spec = model.spec
    inputs = [*_in_values(spec), *_in_channels(spec), *_in_orientation(), *_in_resizing(spec)]
    return [*_in_boxes(model, normalized), *_in_scores(model), SOME_CLASSES, *inputs]


def _in_values(spec: IOSpec) -> Iterator[Mistake]:
    right, in_float = spec.scaling.value, "float" in spec.dtype
    for scaling in _SCALINGS if in_float or spec.input.tensor.quantization else [PIXELS]:
        if not scaling.is_close(right):
            yield Mistake(
                Cause.NORMALIZATION,
                "values",
                f"with pixels in {scaling}",
                fix=ChangeApplication(scaling=right),
                also=f"That range is from: {spec.scaling.source}.",
                feeding={"scaling": scaling},
            )
    if spec.input.encoding:
        return
    cast = partial(Mistake, Cause.INPUT_TYPE, "values", title="Its pixel values are cast wrongly.")
    words, fix = "with pixels read as signed bytes", "Read each byte as 0..255: in Java, b & 0xFF."
    if spec.dtype == "int8":
        words, fix = "with unsigned bytes in its int8 input", "Subtract 128 from each pixel."
    elif not in_float:
        words, fix = "with 128 subtracted from each pixel", "Pass the pixels as they are, 0..255."
    yield cast(words, fix=fix, feeding={"cast": "signed"})
    fix = f"Do not normalize the pixels{', only subtract 128' * (spec.dtype == 'int8')}."
    if right != PIXELS:
        fix = "Quantize each value: round(value / scale) + zero point."
    for scaling in () if in_float else (SIGNED_UNIT, UNIT):
        words = f"with pixels normalized to {scaling} and then cast to {spec.dtype}"
        yield cast(words, fix=fix, feeding={"cast": "bare", "scaling": scaling})
    layouts = ["interleaved (RGBRGB...)", "planar (RR...GG...BB...)"]
    wanted = layouts.pop(spec.layout == "NCHW")
    yield Mistake(
        Cause.INPUT_TYPE,
        "layout",
        f"with its input filled {layouts[0]}",
        fix=f"Fill the input {wanted}: its layout is {spec.layout}.",
        feeding={"other_layout": True},
    )


def _in_channels(spec: IOSpec) -> Iterator[Mistake]:
    right = spec.channels.value
    mistake = partial(
        Mistake, Cause.CHANNEL_ORDER, "channels", fix=ChangeApplication(channels=right)
    )
    words = f"with {right[::-1].upper()} input"
    yield mistake(words, also="OpenCV reads images as BGR.", feeding={"channels": "swapped"})
    title = "It turns the image grey."
    yield mistake("with a grey image", title=title, feeding={"channels": "grey"})


def _in_orientation() -> Iterator[Mistake]:
    mistake = partial(Mistake, Cause.ORIENTATION)
    fix = "Pass the image upright and not mirrored, row by row from the top left."
    for turn, words in _TURNS.items():
        turned = partial(mistake, "turn", fix=fix, feeding={"turn": turn})
        yield turned(f"on the image {words}")
        yield turned(f"on the image {words}, and boxes turned back", reading={"turns_back": True})
    yield mistake(
        "EXIF",
        "on the pixels as they are stored, whatever their EXIF orientation",
        fix="Rotate each image as its EXIF tag says, and give boxes on the rotated image.",
        also="Pillow has ImageOps.exif_transpose, and Android has ExifInterface.",
        feeding={"ignores_exif": True},
        shown_by=ImageKind.TURNED,
    )


def _in_resizing(spec: IOSpec) -> Iterator[Mistake]:
    right = "stretch" if spec.sides else spec.resize.value
    mistake = partial(Mistake, Cause.RESIZE_MODE, shown_by=ImageKind.RESIZED)
    fix = f"Pass the whole image, {_RESIZES[right]} ({spec.resize.source})."
    # For a model that was trained on padded images, the place of the padding is no mistake.
    for how in ("letterbox", "pad", "crop") if right == "stretch" else ("stretch", "crop"):
        yield mistake("resize", f"on the image {_RESIZES[how]}", fix=fix, feeding={"resize": how})
    unpadding = partial(
        mistake,
        "unpad",
        fix="After padding or cropping, map each box back: subtract the offset, then scale.",
        title="Its boxes are not mapped back to the image.",
    )
    yield unpadding("with boxes left on the resized image", reading={"unpads": "no"})
    yield unpadding("with the padding left in its boxes", reading={"unpads": "scale only"})


def _in_boxes(model: ModelSubject, normalized: bool) -> Iterator[Mistake]:
    order = ", ".join(
        f"{axis}{end}" for end in ("min", "max") for axis in model.spec.box_order.value[:2]
    )
    asked = "ymin, xmin, ymax, xmax" if normalized else "xmin, ymin, xmax, ymax"
    fix = f"The model's boxes have {order[0]} first. Report them as {asked}."
    swap = partial(Mistake, Cause.BOX_ORDER, "axes", "with x and y swapped", fix=fix)
    yield swap(reading={"swaps_axes": True})
    yield swap(reading={"columns": "y first"})

    title = "It confuses the centre and size of a box with its corners."
    fix = f"Report {asked}. From a centre, the corners are centre - size / 2 and centre + size / 2."
    form = partial(Mistake, Cause.BOX_CODER, "form", fix=fix, title=title)
    for words, reading in (
        ("the centre and size taken for corners", {"box_form": "centre as corners"}),
        ("the centre taken for the top left corner", {"box_form": "centre as corner"}),
        ("the corners taken for a centre and a size", {"box_form": "corners as centre"}),
        ("each box given as x, y, width and height", {"columns": "corner and size"}),
        ("each box given as its centre and size", {"columns": "centre and size"}),
    ):
        yield form(f"with {words}", reading=reading)

    asked, other = "in pixels of the image", "normalized to 0..1"
    asked, other = (other, asked) if normalized else (asked, other)
    own = "in pixels of its input" if model.box_units.value == "pixels" else "normalized to 0..1"
    fix = f"The model's boxes are {own}. Report them {asked}."
    title = "Its boxes are in the wrong units."
    units = partial(Mistake, Cause.BOX_UNITS, "units", fix=fix, title=title)
    yield units(f"with boxes {other}", reading={"units": "other"})
    words = "with boxes in pixels of the model's input"
    # On an image of the input's own size, these are the image's pixels too.
    kind = ImageKind.PLAIN if normalized else ImageKind.RESIZED
    yield units(words, reading={"units": "input pixels", "unpads": "no"}, shown_by=kind)
    if not normalized:
        words += ", multiplied by the size of the image"
        yield units(words, reading={"units": "scaled twice"})


def _in_scores(model: ModelSubject) -> Iterator[Mistake]:
    head, nms = model.detector.head, model.detector.nms
    if head.outputs:
        yield Mistake(
            Cause.OUTPUT_ORDER,
            "scores",
            "with its classes and scores swapped",
            fix=f"Take each output by its role: `ssdgate inspect {model.name}` lists them.",
            reading={"scores": "classes"},
        )
        if nms is None or nms.leaves_slots_empty or "rows" in head.outputs.tensors:
            words, reading = "with the rows past its count", {"ignores_count": True}
            fix: Remedy | str = READ_THE_COUNT
            if "rows" in head.outputs.tensors:
                fix = "Stop at the first row whose image number is -1."
            yield Mistake(Cause.UNWRITTEN_SLOTS, "count", words, fix=fix, reading=reading)
    if quantization := score_quantization(model):
        yield Mistake(
            Cause.SCORE_CONVERTER,
            "scores",
            "with its outputs left as integers",
            fix="Dequantize each output: (value - zero point) * scale.",
            also="For the scores, the scale is {:.6g} and the zero point {:g}.".format(
                *quantization
            ),
            title="It does not dequantize the model's outputs.",
            reading={"scores": "quantized"},
        )
    if isinstance(head, YoloHead) and head.has_objectness and not head.outputs:
        yield Mistake(
            Cause.SCORE_CONVERTER,
            "objectness",
            "with the class scores alone",
            fix="Multiply each class score by the objectness, which is the fifth value of its row.",
            title="It leaves the objectness out of its scores.",
            feeding={"ignores_objectness": True},
        )
