"""Infers a file's `IOSpec`: from its declaration, else from evidence, else from conventions."""

from dataclasses import dataclass, replace
from typing import TypeVar

from ssdgate.base.scaling import PIXELS, Scaling, calibration_gap
from ssdgate.base.tolerances import USUAL_CALIBRATION_GAP
from ssdgate.base.wording import CONFIG_NAME
from ssdgate.formats.detector import METADATA, Detector
from ssdgate.graph.io_spec import BoxUnits, IOSpec, Origin, Sourced, guessed
from ssdgate.images.picture import Resize, Size
from ssdgate.release.settings import Declaration

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Training:
    """The input that the network was trained on, as far as the release shows."""

    scaling: Sourced[Scaling]
    size: Sourced[Size]
    resize: Sourced[Resize]
    sides: tuple[int, int] | None  # as in `Pipeline`
    is_documented: bool  # a TensorFlow graph or pipeline.config gives the scaling
    by_convention: bool  # only the exporter's convention gives it
    from_calibration: bool
    from_pytorch: bool = False
    convention: IOSpec | None = None  # of a kind of detector that is always preprocessed alike

    @property
    def from_metadata(self) -> bool:
        return self.scaling.source == METADATA


def infer_spec(detector: Detector, declared: Declaration, training: Training) -> IOSpec:
    own, outputs, size = detector.spec, detector.outputs, detector.input.size
    usual = training.convention or own
    box_order, class_base = _output_format(detector, declared, training)
    box_units = (own.box_units.guessed and _declared(declared.box_units)) or own.box_units
    if outputs and outputs.in_pixels:
        box_units = Sourced[BoxUnits]("pixels", outputs.in_pixels)
    return replace(
        own,
        size=Sourced(size, "the file") if size else training.size if own.size.guessed else own.size,
        sides=None if size or declared.resize else training.sides,
        channels=_declared(declared.channels) or (usual if own.channels.assumed else own).channels,
        scaling=_declared(declared.scaling) or _scaling(detector, training),
        resize=_declared(declared.resize) or training.resize,
        pad_value=usual.pad_value or training.scaling.value.mean,  # which normalizes to zero
        antialias=usual.antialias,
        logits=outputs is None and detector.head.logits,
        box_order=box_order,
        box_units=box_units,
        class_base=class_base,
    )


def _output_format(
    detector: Detector, declared: Declaration, training: Training
) -> tuple[Sourced[str], Sourced[int]]:
    """Return the box order and the first class id. The config cannot override an operator."""
    head, outputs = detector.head, detector.outputs
    if outputs is None and not detector.spec.box_order.guessed:
        order, base = detector.spec.box_order, detector.spec.class_base
    elif outputs is None:
        x_first = bool(head.tensors) and not head.coder and (head.x_first or training.from_pytorch)
        order, base = guessed("xyxy" if x_first else "yxyx"), guessed(0)
    else:
        origin = Origin.FILE if outputs.defined else Origin.GUESS
        order = Sourced(outputs.box_order, outputs.source, origin)
        base = Sourced(outputs.class_base, outputs.source, origin)
        if outputs.by_operator:
            return order, base
    return _declared(declared.box_order) or order, _declared(declared.class_base) or base


def _declared(value: T | None) -> Sourced[T] | None:
    return None if value is None else Sourced(value, f"declared in {CONFIG_NAME}", Origin.DECLARED)


def _scaling(detector: Detector, training: Training) -> Sourced[Scaling]:
    image, own = detector.input, detector.spec.scaling
    value_range, trained = image.tensor.value_range, training.scaling.value
    # One 8-bit range cannot express a mean per channel. Target libraries pass pixels anyway.
    by_channel = len({*trained.mean}) > 1 and not (image.own_scaling or detector.metadata.scaling)
    fits = value_range and calibration_gap(value_range, trained) <= USUAL_CALIBRATION_GAP
    if by_channel and fits:
        return training.scaling
    if "int" in image.tensor.dtype or image.encoding:
        return Sourced(PIXELS, f"its {image.tensor.dtype} input takes pixels")
    if not own.assumed:
        return own
    if image.own_scaling and image.scales_from == PIXELS:
        return Sourced(PIXELS, "it scales pixels itself")
    if detector.takes_training_range or training.convention:
        return training.scaling
    if image.own_scaling:
        return Sourced(image.scales_from, f"it normalizes values of {image.scales_from} itself")
    source = f"a guess: {training.scaling.source.removeprefix('a guess: ')}"
    return guessed(training.scaling.value, source) if own.guessed else own
