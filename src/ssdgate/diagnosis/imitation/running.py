"""Runs a model as an application would, with or without known mistakes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from PIL import Image

from ssdgate.base.findings import ModelError
from ssdgate.base.scaling import PIXELS, Scaling
from ssdgate.detection.boxes import centre_size, swap_axes
from ssdgate.detection.nms import gather, suppress
from ssdgate.detection.types import NOTHING, Array, Candidates, Detections
from ssdgate.heads.yolo import YoloHead
from ssdgate.images.picture import Picture, Pixels, Resize, Size, picture_of
from ssdgate.subjects.application import Answer
from ssdgate.subjects.model import ModelSubject
from ssdgate.subjects.prediction import Prediction
from ssdgate.subjects.preprocessing import preprocess, resize_image

Turn = Image.Transpose

_PILLOW_KERNELS = {
    "nearest": Image.Resampling.NEAREST,
    "bicubic": Image.Resampling.BICUBIC,
    "area": Image.Resampling.BOX,
    "Lanczos": Image.Resampling.LANCZOS,
}
# These do not average when they shrink. Some sample at the corner of a pixel and not at its centre,
# as TensorFlow 1 and OpenCV's INTER_NEAREST do.
_SAMPLING_KERNELS = {
    "corner-aligned bilinear": (Image.Resampling.BILINEAR, 0.5),
    "corner-aligned nearest": (Image.Resampling.NEAREST, 1e-6),
    "sampled bicubic": (Image.Resampling.BICUBIC, None),
}
KERNELS = ("bilinear", "antialiased bilinear", *_PILLOW_KERNELS, *_SAMPLING_KERNELS)
# What turns an upright image into its stored pixels, by EXIF orientation.
_AS_STORED = {
    2: Turn.FLIP_LEFT_RIGHT,
    3: Turn.ROTATE_180,
    4: Turn.FLIP_TOP_BOTTOM,
    5: Turn.TRANSPOSE,
    6: Turn.ROTATE_90,
    7: Turn.TRANSVERSE,
    8: Turn.ROTATE_270,
}
# To undo a turn on a box: whether to swap its axes, and then whether to flip its y and its x.
_UNDOING = {
    Turn.FLIP_LEFT_RIGHT: (False, False, True),
    Turn.FLIP_TOP_BOTTOM: (False, True, False),
    Turn.ROTATE_180: (False, True, True),
    Turn.ROTATE_90: (True, False, True),
    Turn.ROTATE_270: (True, True, False),
    Turn.TRANSPOSE: (True, False, False),
}
_MOST_CANDIDATES = 1000


@dataclass(frozen=True, kw_only=True)
class Feeding:
    """How an application gets from an image to scores. Each change takes another run."""

    resize: Resize | Literal["crop"]
    kernel: str
    fill: tuple[float, ...]
    ignores_exif: bool = False
    turn: Turn | None = None
    channels: Literal["swapped", "grey"] | None = None
    scaling: Scaling | None = None
    cast: Literal["signed", "bare"] | None = None
    other_layout: bool = False
    ignores_objectness: bool = False


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How an application gets from the model's outputs to its rows."""

    swaps_axes: bool = False
    box_form: Literal["centre as corners", "centre as corner", "corners as centre"] | None = None
    unpads: Literal["wholly", "scale only", "no"] = "wholly"
    turns_back: bool = False
    units: Literal["input pixels", "scaled twice", "other"] | None = None
    columns: Literal["y first", "corner and size", "centre and size"] | None = None
    scores: Literal["quantized", "classes"] | None = None
    ignores_count: bool = False
    some_classes: bool = False


@dataclass(frozen=True)
class Imitation:
    """What a model finds under one `Feeding`. Boxes are normalized to the model's input."""

    kept: Detections
    candidates: Detections  # the best ones ahead of NMS, of which another NMS may keep others
    spare_rows: int  # of its outputs, past the count
    size: Size  # of the image as the application holds it
    input_size: Size


class Imitator:
    """Runs one model, and remembers the results. Candidates under `floor` are left out."""

    def __init__(self, model: ModelSubject, floor: float) -> None:
        self.model, self._floor, spec = model, floor, model.spec
        self.right = Feeding(
            resize="stretch" if spec.sides else spec.resize.value,
            kernel=KERNELS[spec.antialias],
            fill=spec.pad_value or (0, 0, 0),
        )
        self._known: dict[tuple[Answer, Feeding], Imitation] = {}
        self._by_input: dict[object, tuple[Detections, Detections, int]] = {}

    def imitate(self, answer: Answer, feeding: Feeding) -> Imitation:
        if (answer, feeding) not in self._known:
            picture = _as_held(answer, feeding)
            size = self.model.spec.size.value
            if self.model.spec.sides:
                size = resize_image(self.model.spec, picture).shape[:2]
            pixels = _input_pixels(picture, feeding, size)
            # Many changes leave the pixels of an image as they were, and so need no other run.
            values = feeding.scaling, feeding.cast, feeding.other_layout, feeding.ignores_objectness
            if (key := (hash(pixels.tobytes()), size, values)) not in self._by_input:
                try:
                    self._by_input[key] = self._detect(pixels, feeding)
                except ModelError:  # the application would have failed too
                    self._by_input[key] = NOTHING, NOTHING, 0
            self._known[answer, feeding] = Imitation(*self._by_input[key], picture.size, size)
        return self._known[answer, feeding]

    def _detect(self, pixels: Pixels, feeding: Feeding) -> tuple[Detections, Detections, int]:
        model, reader = self.model, self.model.reader
        arrays = model.outputs_for(self._tensor(pixels, feeding))
        prediction = reader.read(arrays, model.spec)
        if feeding.ignores_objectness and isinstance(head := reader.head, YoloHead):
            values = {role: a.copy() for role, a in reader.head_values(arrays).items()}
            values["candidates"].swapaxes(1, 2 - head.columns_first)[:, 4] = 1
            raw = reader.units.raw(head.decode(values, model.spec, None))
            prediction = Prediction(None, raw, None)
        kept, candidates, final = prediction.detections, prediction.candidates, prediction.final
        if prediction.violations or not (candidates and candidates.decoded):
            candidates = None
        if final is None and candidates:
            kept = gather(candidates, suppress(candidates, model.spec.nms, floor=self._floor))
        spare = final.slots - len(kept or ()) if final and final.slots else 0
        return kept or NOTHING, self._best(candidates) if candidates else NOTHING, spare

    def _best(self, candidates: Candidates) -> Detections:
        scores = candidates.scores.ravel()
        high = np.flatnonzero(scores >= self._floor)
        return gather(candidates, high[np.argsort(-scores[high])[:_MOST_CANDIDATES]])

    def _tensor(self, pixels: Pixels, feeding: Feeding) -> Array:
        spec = self.model.spec
        scaling, in_float = feeding.scaling or spec.scaling.value, "float" in spec.dtype
        if feeding.cast == "signed" and in_float:
            pixels = pixels.view(np.int8)
        elif feeding.cast == "signed":
            pixels, scaling = pixels ^ 128, PIXELS
        elif feeding.cast == "bare":
            values = ((pixels - np.array(scaling.mean)) / scaling.std).astype(int).astype(np.uint8)
            pixels, scaling = values ^ 128 if spec.dtype == "int8" else values, PIXELS
        picture = Picture("", lambda _: pixels, pixels.shape[:2])
        tensor = preprocess(spec.with_values(scaling=scaling, resize="stretch"), picture)
        if feeding.other_layout:
            moved = (-3, -1) if spec.layout == "NCHW" else (-1, -3)
            return np.moveaxis(tensor, *moved).reshape(tensor.shape)
        return tensor


def place(boxes: Array, imitation: Imitation, feeding: Feeding, reading: Reading) -> Array:
    """Map boxes from the model's input onto the image, as the application does."""
    boxes = swap_axes(boxes) if reading.swaps_axes else boxes
    if reading.box_form == "corners as centre":
        boxes = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    elif reading.box_form:
        boxes = centre_size(boxes)
        if reading.box_form == "centre as corner":
            boxes[:, 2:] += boxes[:, :2]
    if reading.unpads != "no":
        if feeding.resize == "crop":
            shares = np.tile(_crop_shares(imitation.size, imitation.input_size), 2)
            boxes = (boxes - 0.5) * shares + 0.5
        else:
            resize = "pad" if reading.unpads == "scale only" else feeding.resize
            frame = Picture("", np.zeros, imitation.size)
            boxes = frame.to_image_coords(boxes, imitation.input_size, resize)
    if reading.turns_back and feeding.turn is not None:
        swaps, *flips = _UNDOING[feeding.turn]
        boxes = swap_axes(boxes) if swaps else boxes
        boxes = np.where(flips * 2, 1 - boxes[:, [2, 3, 0, 1]], boxes)
    return boxes


def frame_of(imitation: Imitation, feeding: Feeding, reading: Reading) -> Size:
    """Return the size of the image on which the application places its boxes."""
    if reading.turns_back and feeding.turn is not None and _UNDOING[feeding.turn][0]:
        return imitation.size[::-1]
    return imitation.size


def _as_held(answer: Answer, feeding: Feeding) -> Picture:
    picture = answer.picture
    stored = _AS_STORED.get(answer.orientation) if feeding.ignores_exif else None
    for turn in (turn for turn in (stored, feeding.turn) if turn is not None):
        image = _image_of(picture)
        turned = picture_of(picture.name, image.transpose(turn))
        turned.size = picture.size if turned.size == image.size[::-1] else picture.size[::-1]
        picture = turned
    return picture


def _image_of(picture: Picture) -> Image.Image:
    return picture.image or Image.fromarray(picture.pixels(picture.size))


def _crop_shares(size: Size, input_size: Size) -> Array:
    """Return the share of its height and width that is left of an image in the input's shape."""
    ratios = np.divide(input_size, size)
    return np.asarray(ratios / ratios.max())


def _input_pixels(picture: Picture, feeding: Feeding, size: Size) -> Pixels:
    if feeding.resize == "crop":
        image = _image_of(picture)
        whole = np.array(image.size)
        kept = np.maximum(np.rint(whole * _crop_shares(picture.size, size)[::-1]), 1).astype(int)
        start = (whole - kept) // 2
        picture = picture_of(picture.name, image.crop((*start, *(start + kept))))
        feeding = replace(feeding, resize="stretch")
    if feeding.kernel not in KERNELS[:2]:
        picture = Picture("", partial(_resize, _image_of(picture), feeding.kernel), picture.size)
    assert feeding.resize != "crop"
    pixels = picture.resized(
        size, feeding.resize, feeding.fill, antialias=feeding.kernel != "bilinear"
    )
    if feeding.channels == "grey":
        return np.asarray(Image.fromarray(pixels).convert("L").convert("RGB"))
    return pixels[..., ::-1] if feeding.channels else pixels


def _resize(image: Image.Image, kernel: str, size: Size) -> Pixels:
    if kernel in _PILLOW_KERNELS:
        return np.asarray(image.resize(size[::-1], _PILLOW_KERNELS[kernel]))
    resampling, start = _SAMPLING_KERNELS[kernel]
    x, y = image.width / size[1], image.height / size[0]
    left, top = (0, 0) if start is None else (start - x / 2, start - y / 2)
    matrix = x, 0, left, 0, y, top
    return np.asarray(image.transform(size[::-1], Image.Transform.AFFINE, matrix, resampling))
