"""How a file is fed. Each value comes from evidence and keeps its source; none is ever fitted."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from ssdgate.detection.types import Array
from ssdgate.formats.artifact import PIXELS, Detector, ImageInput, Scaling, Triple
from ssdgate.images.picture import Picture, Resize, Size
from ssdgate.release.config import CONFIG_NAME
from ssdgate.release.encoding import as_example, as_image_file
from ssdgate.release.settings import Declaration

T = TypeVar("T")

_DECLARED = f"declared in {CONFIG_NAME}"
METADATA = "the TFLite metadata"
_SCALING_FLAGS = ("mean_values", "scale_values", "scale")


@dataclass(frozen=True)
class Sourced(Generic[T]):
    value: T
    source: str
    guessed: bool = False

    @property
    def declared(self) -> bool:
        return self.source == _DECLARED


@dataclass(frozen=True, kw_only=True)
class Training:
    """What the release as a whole says about the network's own input."""

    scaling: Sourced[Scaling]
    size: Sourced[Size]
    resize: Sourced[Resize]
    is_documented: bool  # a TensorFlow graph or pipeline.config gives the scaling
    from_calibration: bool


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
class Contract:
    input: ImageInput
    size: Sourced[Size]
    channels: Sourced[str]
    scaling: Sourced[Scaling]
    resize: Sourced[Resize]
    fill: Triple  # the colour of padding, which training normalizes to zero
    layout: OutputLayout

    def feed(self, *pictures: Picture) -> Array:
        """A file with a fixed batch gets copies in its other rows."""
        fitted = [
            picture.fitted(self.size.value, self.resize.value, self.fill) for picture in pictures
        ]
        pixels = np.stack(fitted + fitted[-1:] * ((self.input.batch or 1) - len(fitted)))
        pixels = pixels[..., ::-1] if self.channels.value == "bgr" else pixels
        if self.input.encoding:
            encode = as_example if self.input.encoding == "example" else as_image_file
            return np.frombuffer(encode(pixels[0]), np.uint8)
        values = self._encode(pixels)
        return values.transpose(0, 3, 1, 2) if self.input.layout == "NCHW" else values

    def _encode(self, pixels: Array) -> Array:
        tensor, scaling = self.input.tensor, self.scaling.value
        if scaling == PIXELS:
            return (
                (pixels ^ 128).view(np.int8)
                if tensor.dtype == "int8"
                else pixels.astype(tensor.dtype)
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


def work_out_contract(detector: Detector, declared: Declaration, training: Training) -> Contract:
    size = detector.input.size
    return Contract(
        input=detector.input,
        size=Sourced(size, "the file") if size else training.size,
        channels=_channels(detector, declared),
        scaling=_scaling(detector, declared, training),
        resize=Sourced(declared.resize, _DECLARED) if declared.resize else training.resize,
        fill=training.scaling.value.mean,
        layout=_layout(detector, declared),
    )


def _layout(detector: Detector, declared: Declaration) -> OutputLayout:
    outputs = detector.outputs
    if outputs and outputs.by_operator:
        return OutputLayout(outputs.class_base, outputs.x_first)
    usual = outputs.class_base if outputs else 0
    base = usual if declared.class_base is None else declared.class_base
    return OutputLayout(base, declared.box_order == "xyxy")


def is_api_converter_export(detector: Detector) -> bool:
    """The Object Detection API's TFLite exporter leaves normalization to the application."""
    return "normalized_input_image_tensor" in detector.input.tensor.label or (
        detector.runtime == "tflite" and detector.nms_op is not None
    )


def _channels(detector: Detector, declared: Declaration) -> Sourced[str]:
    if declared.channels:
        return Sourced(declared.channels, _DECLARED)
    flags = detector.converter_flags
    from_caffe = flags.get("framework") == "caffe"
    if flags.get("reverse_input_channels") == "True":
        return Sourced("rgb" if from_caffe else "bgr", "converted with --reverse_input_channels")
    if from_caffe:
        return Sourced("bgr", "converted from Caffe")
    from_tensorflow = "input_model" in flags or "tensor" in detector.input.tensor.label
    if _has_detection_output(detector) and not from_tensorflow:
        return Sourced("bgr", "a guess: the Open Model Zoo's convention", guessed=True)
    return Sourced("rgb", "TensorFlow's convention")


def _scaling(detector: Detector, declared: Declaration, training: Training) -> Sourced[Scaling]:
    image, flags = detector.input, detector.converter_flags
    if declared.scaling:
        return Sourced(declared.scaling, _DECLARED)
    if "int" in image.tensor.dtype or image.encoding:
        return Sourced(PIXELS, f"its {image.tensor.dtype} input takes pixels")
    if any(flags.get(name, "").strip("()[]") not in ("", "None") for name in _SCALING_FLAGS):
        return Sourced(PIXELS, "converted with mean or scale values")
    if detector.metadata.scaling:
        return Sourced(detector.metadata.scaling, METADATA)
    if image.own_scaling:
        return Sourced(PIXELS, "it scales pixels itself")
    if is_api_converter_export(detector):
        return training.scaling
    if _has_detection_output(detector) and "MO_version" in flags:
        return Sourced(PIXELS, "Model Optimizer's convention")
    source = training.scaling.source.removeprefix("a guess: ")
    return Sourced(training.scaling.value, f"a guess: {source}", guessed=True)


def _has_detection_output(detector: Detector) -> bool:
    return detector.outputs is not None and "rows" in detector.outputs.tensors
