"""Lists the named constants at the top of generated code, each with what is only guessed of it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ssdgate.base.scaling import PIXELS
from ssdgate.detection.types import FAINT
from ssdgate.heads.decoding import Decoding, FinalDecoding, RawDecoding, guess
from ssdgate.release.release import Export

_BOX_PARTS = {
    "centre_size": "y, x, height and width",
    "offsets": "the offsets of y, x, height and width",
}


@dataclass(frozen=True)
class Constant:
    name: str
    value: int | float | tuple[int, ...] | tuple[float, ...]
    note: str = ""
    guess: str | None = None

    @property
    def is_list(self) -> bool:
        return isinstance(self.value, tuple)

    @property
    def is_whole(self) -> bool:
        return isinstance(self.value[0] if isinstance(self.value, tuple) else self.value, int)


def input_constants(export: Export) -> Iterator[Constant]:
    spec = export.spec
    (height, width), scaling, order = spec.size.value, spec.scaling.value, spec.channels.value
    if spec.sides:
        yield Constant("SHORT_SIDE", spec.sides[0], "the image keeps its proportions")
        yield Constant("LONGEST_SIDE", spec.sides[1])
    else:
        any_size = guess(f"it takes any size, and {width} x {height} is only a usual one")
        stretched = guess("the image is stretched, not padded", "resize")
        yield Constant("INPUT_WIDTH", width, guess=any_size if spec.size.guessed else None)
        yield Constant("INPUT_HEIGHT", height, guess=stretched if spec.resize.guessed else None)
    if spec.resize.value != "stretch" and not spec.sides:
        fill = tuple(round(min(max(value, 0), 255)) for value in spec.pad_value or (0, 0, 0))
        yield Constant("FILL", fill, "the red, green and blue of the padding")
    # Training's own graph or config shows that the model comes from a framework that uses RGB.
    is_guessed = spec.channels.assumed and not export.training.is_documented
    yield Constant(
        "CHANNELS",
        (2, 1, 0) if order == "bgr" else (0, 1, 2),
        f"the model takes {order.upper()}",
        guess(f"it takes its channels as {order.upper()}", "channels") if is_guessed else None,
    )
    if spec.input.encoding:
        return
    normalized = guess(f"it takes pixels normalized to {scaling}", "mean", "std")
    is_signed = scaling == PIXELS and spec.dtype == "int8"
    yield Constant(
        "MEAN",
        (128.0,) * 3 if is_signed else tuple(map(float, scaling.mean)),
        "each value is (pixel - MEAN) / STD",
        f"{normalized} With another range, it may find nothing." if spec.scaling.assumed else None,
    )
    yield Constant("STD", tuple(map(float, scaling.std)))


def output_constants(decoding: Decoding) -> Iterator[Constant]:
    guesses, raw = decoding.guesses, decoding if isinstance(decoding, RawDecoding) else None
    yield Constant(
        "BOX_COLUMNS",
        (1, 0, 3, 2) if decoding.x_first else (0, 1, 2, 3),
        f"of {_BOX_PARTS.get(raw.box_form if raw else '', 'ymin, xmin, ymax and xmax')}",
        guesses.get("box_order"),
    )
    if raw and raw.coder:
        scales = tuple(np.asarray(raw.coder.scales, float).tolist())
        yield Constant("BOX_SCALES", scales, "they divide the offsets", guesses.get("box_scales"))
    yield Constant(
        "BOX_UNITS",
        decoding.pixels_of or (1, 1),
        "the height and width of the input, in the units of the boxes",
        guesses.get("box_units"),
    )
    if isinstance(decoding, FinalDecoding):
        note = "the model's number for its first class"
        yield Constant("FIRST_CLASS", decoding.class_base, note, guesses.get("class_base"))
    if raw:
        if raw.background is not None or "background" in guesses:
            column = -1 if raw.background is None else raw.background
            note = "the column of scores that is no class, or -1"
            yield Constant("BACKGROUND", column, note, guesses.get("background"))
        note = "NMS drops a box that overlaps a better one by more"
        yield Constant("IOU_LIMIT", float(raw.nms.iou), note, guesses.get("iou"))
        yield Constant("MAX_DETECTIONS", raw.nms.max_detections or 100)
    yield Constant("THRESHOLD", FAINT, "the lowest score to keep; choose it for your application")
