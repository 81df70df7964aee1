"""Turns images into a model's input tensor, as an `IOSpec` says, and maps boxes back."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ssdgate.base.scaling import PIXELS, Triple
from ssdgate.detection.types import Array, Detections
from ssdgate.graph.io_spec import IOSpec
from ssdgate.images.encoding import as_example, as_image_file
from ssdgate.images.picture import Picture, Pixels

MIN_SIDE = 33  # the Object Detection API's feature extractors assert it


def resize_image(spec: IOSpec, picture: Picture, like: Picture | None = None) -> Pixels:
    """Return the pixels that the model gets. All images of a batch get the size of `like`."""
    if spec.sides is None:
        return picture.resized(
            spec.size.value,
            spec.resize.value,
            spec.pad_value or (0, 0, 0),
            antialias=spec.antialias,
        )
    (height, width), (short, longest) = (like or picture).size, spec.sides
    scale = min(short / min(height, width), longest / max(height, width))
    height, width = (max(round(side * scale), MIN_SIDE) for side in (height, width))
    return picture.pixels((height, width))


def to_image_coords(spec: IOSpec, picture: Picture, found: Detections) -> Detections:
    """Map boxes that are normalized to the model's input onto the image, without its padding."""
    if spec.sides:
        return found
    boxes = picture.to_image_coords(found.boxes, spec.size.value, spec.resize.value)
    return replace(found, boxes=boxes)


def preprocess(spec: IOSpec, *pictures: Picture) -> Array:
    """Return the input tensor. A fixed batch is filled up with copies of the last image."""
    pixels = _pixels(spec, pictures)
    if spec.input.encoding:
        encode = as_example if spec.input.encoding == "example" else as_image_file
        return np.frombuffer(encode(pixels[0]), np.uint8)
    return _lay_out(spec, _normalize(spec, pixels))


def preprocess_for_worker(
    spec: IOSpec, pictures: Sequence[Picture]
) -> tuple[list[Array], dict[str, object] | None]:
    """Return an input for each image, and the mean and std that the worker must still apply.

    A float32 input is sent as pixels, which take a quarter of the bytes.
    """
    if spec.dtype != "float32":
        return [preprocess(spec, picture) for picture in pictures], None

    def shaped(values: Triple) -> object:
        each = [[[v]] for v in values] if spec.layout == "NCHW" else values
        return each if len({*values}) > 1 else values[0]

    scaling = {"mean": shaped(spec.scaling.value.mean), "std": shaped(spec.scaling.value.std)}
    return [_lay_out(spec, _pixels(spec, [picture])) for picture in pictures], scaling


def _pixels(spec: IOSpec, pictures: Sequence[Picture]) -> Array:
    resized = [resize_image(spec, picture, like=pictures[0]) for picture in pictures]
    resized += resized[-1:] * ((spec.input.batch or 1) - len(resized))
    pixels = np.stack(resized) if resized[1:] else resized[0][None]
    return pixels[..., ::-1] if spec.channels.value == "bgr" else pixels


def _lay_out(spec: IOSpec, values: Array) -> Array:
    values = values.transpose(0, 3, 1, 2) if spec.layout == "NCHW" else values
    return values if spec.input.has_batch_axis else values[0]


def _normalize(spec: IOSpec, pixels: Array) -> Array:
    tensor, scaling = spec.input.tensor, spec.scaling.value
    if scaling == PIXELS:
        if tensor.dtype == "int8":
            return (pixels ^ 128).view(np.int8)
        return pixels.astype(tensor.dtype, copy=False)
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
