"""The designed weights of the YOLO heads, which read the measurements of `design.py`.

A YOLOv8 or YOLOX cell predicts one box for all classes, so its box adds up the measurements of all
colours. That is right as long as the cell's window holds only one object.
"""

import math
from collections.abc import Sequence

from generators.builder import Unit
from generators.design import DIRECTIONS, MASS, SIDE, object_logit
from generators.specs import COLOURS, DFL_BINS, V5_ANCHORS, Spec

# A colour's "found" channel is (logit - _LOW) / _STEP, which fits into ReLU6's range.
_LOW, _STEP = -5.0, 1.5
_DFL_SHARPNESS = 4.0
_AXES = {"x": ("left", "right"), "y": ("above", "below")}


def hidden_units() -> dict[str, Unit]:
    """Return the layer that the heads read: whether each colour has an object, and its box."""
    units = {}
    for colour in COLOURS:
        logit = object_logit(colour)
        weights = {name: weight / _STEP for name, weight in logit.weights.items()}
        units[f"{colour} found"] = Unit(weights, (logit.bias - _LOW) / _STEP)
        for name in ("size", *(f"offset {way}" for way in DIRECTIONS)):
            units[f"{colour} {name}"] = Unit({f"{colour} {name}": 1.0})
    return units


def head_units(spec: Spec, colours: Sequence[str]) -> dict[str, dict[str, Unit]]:
    """Return the units of each last convolution of a feature map that detects these colours."""
    if spec.style == "yolo_v8":
        return {"boxes": _v8_boxes(colours), "classes": _v8_classes(spec, colours)}
    if spec.style == "yolo_v5":
        return {"rows": _v5_rows(spec, colours)}
    return {
        "boxes": _yolox_boxes(colours),
        "objectness": _objectness(colours),
        "classes": _classes_given_object(spec, colours),
    }


def _v8_boxes(colours: Sequence[str]) -> dict[str, Unit]:
    """Return the DFL logits of the distances, in cells, to the left, top, right and bottom side.

    The logits k*d - k*k/2 are linear in the distance d, and their softmax over the bins k is a
    Gaussian around d. No distance reaches 2, so the higher bins only have a low bias.
    """
    units = {}
    for sign in (-1, 1):
        for axis in "xy":
            for k in range(DFL_BINS):
                gain = _DFL_SHARPNESS * k
                weights = _growth(colours, gain * SIDE / 2) | _offset(colours, axis, gain * sign)
                bias = gain * (SIDE / 4 - k / 2)
                unit = Unit(weights, bias, filler=0.05) if k <= 2 else Unit({}, -10.0, filler=0.3)
                units[f"{sign} {axis} {k}"] = unit
    return units


def _v8_classes(spec: Spec, colours: Sequence[str]) -> dict[str, Unit]:
    return {f"class {n}": _found(_of_class(spec, n, colours)) for n in range(spec.classes)}


def _v5_rows(spec: Spec, colours: Sequence[str]) -> dict[str, Unit]:
    """Return the box, objectness and class logits of three anchors, one for each colour."""
    units: dict[str, Unit] = {}
    for colour, anchor in zip(COLOURS, V5_ANCHORS, strict=True):
        own = [colour] if colour in colours else []
        # The offset is 2 * sigmoid(t) - 1, or about t / 2.1.
        row = {axis: Unit(_offset(own, axis, 2.1), filler=0.05) for axis in "xy"}
        for name, side in zip("wh", anchor, strict=True):
            # The side is (2 * sigmoid(t))**2 anchors, taken as linear around the usual object.
            sigmoid = math.sqrt(SIDE / side) / 2
            slope = 1 / (2 * (1 - sigmoid))
            bias = _log(sigmoid / (1 - sigmoid)) - slope / 2
            row[name] = Unit(_growth(own, slope), bias, filler=0.05)
        row |= _objectness(own) | _classes_given_object(spec, own)
        units |= {f"{colour} anchor {name}": unit for name, unit in row.items()}
    return units


def _yolox_boxes(colours: Sequence[str]) -> dict[str, Unit]:
    """Return the centre's offsets from the cell's corner and the log sizes, in cells."""
    size = Unit(_growth(colours, 1.0), _log(SIDE) - 0.5, filler=0.05)
    centre = {axis: Unit(_offset(colours, axis, 1.0), 0.5, filler=0.05) for axis in "xy"}
    return centre | {"w": size, "h": size}


def _objectness(colours: Sequence[str]) -> dict[str, Unit]:
    return {"objectness": _found(colours)}


def _classes_given_object(spec: Spec, colours: Sequence[str]) -> dict[str, Unit]:
    """Return class logits that are high wherever the colour is, even if no object is centred there.

    As in a trained model, a decoder that ignores the objectness then gets false detections.
    """
    return {
        f"class {n}": Unit({f"{c} size": 2.5 for c in _of_class(spec, n, colours)}, -4.0, 0.1)
        for n in range(spec.classes)
    }


def _of_class(spec: Spec, label: int, colours: Sequence[str]) -> list[str]:
    return [c for c in colours if spec.colour_classes[COLOURS.index(c)] == label]


def _found(colours: Sequence[str]) -> Unit:
    return Unit({f"{colour} found": _STEP for colour in colours}, _LOW, filler=0.1)


def _offset(colours: Sequence[str], axis: str, gain: float) -> dict[str, float]:
    """Return weights for `gain` times the object's offset, in cells, from the cell's centre."""
    signs = dict(zip(_AXES[axis], (-1, 1), strict=True))
    return {f"{c} offset {way}": signs[way] * gain / (4 * MASS) for c in colours for way in signs}


def _growth(colours: Sequence[str], gain: float) -> dict[str, float]:
    """Return weights for `gain` times 0.5 + log(side / SIDE), taken as linear in the mass."""
    return {f"{colour} size": gain / (4 * MASS) for colour in colours}


def _log(value: float) -> float:
    return round(math.log(value), 4)  # logarithms vary in the last bit
