"""How a file is fed. Each value comes from evidence and keeps its source; none is ever fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from ssdgate.base.scaling import PIXELS, USUAL_CALIBRATION_GAP, Scaling, Triple, calibration_gap
from ssdgate.base.wording import CONFIG_NAME
from ssdgate.detection.types import Array
from ssdgate.formats.detector import METADATA, BoxUnits, Detector, ImageInput, Sourced
from ssdgate.images.encoding import as_example, as_image_file
from ssdgate.images.picture import Picture, Pixels, Resize, Size
from ssdgate.release.settings import Declaration

T = TypeVar("T")

_LEAST_SIDE = 33  # the API's feature extractors assert it


@dataclass(frozen=True, kw_only=True)
class Training:
    """What the release as a whole says about the network's own input."""

    scaling: Sourced[Scaling]
    size: Sourced[Size]
    resize: Sourced[Resize]
    sides: tuple[int, int] | None  # as in `Pipeline`
    is_documented: bool  # a TensorFlow graph or pipeline.config gives the scaling
    by_convention: bool  # only the custom of its exporter does
    from_calibration: bool
    from_pytorch: bool = False

    @property
    def from_metadata(self) -> bool:
        return self.scaling.source == METADATA


@dataclass(frozen=True)
class OutputLayout:
    """How its outputs are read."""

    class_base: int
    x_first: bool
    swapped: bool = False  # classes for scores

    @property
    def box_order(self) -> str:
        return "xyxy" if self.x_first else "yxyx"


@dataclass(frozen=True, kw_only=True)
class IOSpec:
    input: ImageInput
    size: Sourced[Size]
    channels: Sourced[str]
    scaling: Sourced[Scaling]
    resize: Sourced[Resize]
    sides: tuple[int, int] | None  # if each image keeps its shape, and `size` is only a bound
    fill: Triple  # the colour of padding, which training normalizes to zero
    layout: OutputLayout
    box_units: Sourced[BoxUnits]  # until its boxes show otherwise

    def resize_image(self, picture: Picture, like: Picture | None = None) -> Pixels:
        """A batch has one size: that for `like`."""
        if self.sides is None:
            return picture.resized(self.size.value, self.resize.value, self.fill)
        (height, width), (short, longest) = (like or picture).size, self.sides
        scale = min(short / min(height, width), longest / max(height, width))
        return picture.pixels(
            (max(round(height * scale), _LEAST_SIDE), max(round(width * scale), _LEAST_SIDE))
        )

    def to_image_coords(self, picture: Picture, boxes: Array) -> Array:
        """From shares of what was fed to shares of the picture."""
        return (
            boxes
            if self.sides
            else picture.to_image_coords(boxes, self.size.value, self.resize.value)
        )

    @property
    def network_size(self) -> Size:
        return self.input.resized_to or self.size.value

    def preprocess(self, *pictures: Picture) -> Array:
        """A file with a fixed batch gets copies in its other rows."""
        pixels = self._pixels(pictures)
        if self.input.encoding:
            encode = as_example if self.input.encoding == "example" else as_image_file
            return np.frombuffer(encode(pixels[0]), np.uint8)
        return self._laid_out(self._encode(pixels))

    def preprocess_for_worker(self, picture: Picture) -> Array:
        """`feed`, but still as pixels if there is a `worker_scaling`."""
        return (
            self._laid_out(self._pixels([picture]))
            if self.worker_scaling
            else self.preprocess(picture)
        )

    @cached_property
    def worker_scaling(self) -> dict[str, object] | None:
        """The mean and std of a float32 input, in a shape that fits its layout."""
        if self.input.tensor.dtype != "float32":
            return None

        def shaped(values: Triple) -> object:
            each = [[[v]] for v in values] if self.input.layout == "NCHW" else values
            return each if len({*values}) > 1 else values[0]

        return {"mean": shaped(self.scaling.value.mean), "std": shaped(self.scaling.value.std)}

    def _pixels(self, pictures: Sequence[Picture]) -> Array:
        fitted = [self.resize_image(picture, like=pictures[0]) for picture in pictures]
        fitted += fitted[-1:] * ((self.input.batch or 1) - len(fitted))
        pixels = np.stack(fitted) if fitted[1:] else fitted[0][None]
        return pixels[..., ::-1] if self.channels.value == "bgr" else pixels

    def _laid_out(self, values: Array) -> Array:
        values = values.transpose(0, 3, 1, 2) if self.input.layout == "NCHW" else values
        return values if self.input.has_batch_axis else values[0]

    def _encode(self, pixels: Array) -> Array:
        tensor, scaling = self.input.tensor, self.scaling.value
        if scaling == PIXELS:
            return (
                (pixels ^ 128).view(np.int8)
                if tensor.dtype == "int8"
                else pixels.astype(tensor.dtype, copy=False)
            )
        # One number for all channels is several times faster than three.
        mean, std = (
            np.array(v if len({*v}) > 1 else v[0], np.float32) for v in (scaling.mean, scaling.std)
        )
        values: Array = pixels.astype(np.float32)
        values -= mean
        values /= std
        if "int" in tensor.dtype:
            scale, zero = tensor.quantization or (1.0, 0)
            limits = np.iinfo(tensor.dtype)
            values = np.clip(np.rint(values / scale + zero), limits.min, limits.max)
        return np.asarray(values, tensor.dtype)

    @property
    def summary(self) -> str:
        padded = "" if self.resize.value == "stretch" else f", resized by {self.resize.value}"
        return f"{self.channels.value.upper()} in {self.scaling.value}{padded}"


def infer_spec(detector: Detector, declared: Declaration, training: Training) -> IOSpec:
    size = detector.input.size
    return IOSpec(
        input=detector.input,
        size=Sourced(size, "the file") if size else training.size,
        channels=_declared(declared.channels) or detector.conventions.channels,
        scaling=_declared(declared.scaling) or _scaling(detector, training),
        resize=_declared(declared.resize) or training.resize,
        sides=None if size or declared.resize else training.sides,
        fill=training.scaling.value.mean,
        layout=_layout(detector, declared, training),
        box_units=_box_units(detector, declared),
    )


def _layout(detector: Detector, declared: Declaration, training: Training) -> OutputLayout:
    outputs = detector.outputs
    if outputs and outputs.by_operator:
        return OutputLayout(outputs.class_base, outputs.x_first)
    usual = outputs.class_base if outputs else 0
    base = usual if declared.class_base is None else declared.class_base
    heads = detector.heads
    raw_x_first = bool(heads and not heads.coder and (heads.x_first or training.from_pytorch))
    x_first = outputs.x_first if outputs else raw_x_first
    return OutputLayout(base, declared.box_order == "xyxy" if declared.box_order else x_first)


def _declared(value: T | None) -> Sourced[T] | None:
    return None if value is None else Sourced(value, f"declared in {CONFIG_NAME}", declared=True)


def _box_units(detector: Detector, declared: Declaration) -> Sourced[BoxUnits]:
    if detector.outputs and detector.outputs.in_pixels:
        return Sourced("pixels", detector.outputs.in_pixels)
    return _declared(declared.box_units) or Sourced("shares", "the convention of SSDs", True)


def _scaling(detector: Detector, training: Training) -> Sourced[Scaling]:
    image, conventions = detector.input, detector.conventions
    value_range, trained = image.tensor.value_range, training.scaling.value
    # One 8-bit range cannot hold a mean for each channel. Host libraries feed pixels regardless.
    by_channel = len({*trained.mean}) > 1 and not (image.own_scaling or detector.metadata.scaling)
    if (
        value_range
        and by_channel
        and calibration_gap(value_range, trained) <= USUAL_CALIBRATION_GAP
    ):
        return training.scaling
    if "int" in image.tensor.dtype or image.encoding:
        return Sourced(PIXELS, f"its {image.tensor.dtype} input takes pixels")
    if conventions.stated_scaling:
        return conventions.stated_scaling
    if image.own_scaling and image.scales_from == PIXELS:
        return Sourced(PIXELS, "it scales pixels itself")
    if detector.takes_training_range:
        return training.scaling
    if image.own_scaling:
        return Sourced(image.scales_from, f"it normalizes values of {image.scales_from} itself")
    source = f"a guess: {training.scaling.source.removeprefix('a guess: ')}"
    return conventions.usual_scaling or Sourced(training.scaling.value, source, guessed=True)
