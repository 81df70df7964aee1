"""A few lines of Python that feed and read one particular file."""

from collections.abc import Iterator, Mapping
from typing import Any

from ssdgate.base.scaling import PIXELS
from ssdgate.formats.detector import Outputs, Sourced
from ssdgate.graph.graph import Tensor
from ssdgate.heads.final_outputs import BY_DATA_FLOW
from ssdgate.heads.ssd_snippet import PRINT, THRESHOLD, decoding_lines, guess
from ssdgate.release.release import Export, Release


def write_snippet(export: Export, release: Release) -> str:
    model, detector, spec = export.model, export.detector, export.spec
    assert model.runtime
    imports = ["import numpy as np", "from PIL import Image, ImageOps", model.runtime.imports]
    imports = ["import io", *imports] if spec.input.encoding else imports
    running = [
        *model.file_format.snippet(export.name, detector),
        *_dequantize(detector.returned),
    ]
    outputs = detector.outputs
    prediction = _read(outputs, export) if outputs else decoding_lines(export, release)
    return "\n\n".join("\n".join(part) for part in (imports, _feed(export), running, prediction))


def _is_a_guess(term: Sourced[Any]) -> bool:
    """Return whether only a convention, and nothing in the release, gives this value."""
    return term.guessed or "convention" in term.source


def _feed(export: Export) -> Iterator[str]:
    spec = export.spec
    height, width = spec.size.value
    tensor, scaling = spec.input.tensor, spec.scaling.value
    yield 'image = ImageOps.exif_transpose(Image.open("photo.jpg")).convert("RGB")'
    if spec.size.guessed:
        yield guess(f"it takes any size, and {width} x {height} is only a usual one")
    if spec.resize.guessed and not spec.sides:
        yield guess("the image is stretched, not padded", "resize")
    if spec.sides:
        yield "scale = min({} / min(image.size), {} / max(image.size))".format(*spec.sides)
        yield "size = [round(side * scale) for side in image.size]"
        yield "x = np.asarray(image.resize(size, Image.BILINEAR), np.float32)"
    elif spec.resize.value == "stretch":
        yield f"x = np.asarray(image.resize(({width}, {height}), Image.BILINEAR), np.float32)"
    else:
        corner = (0, 0) if spec.resize.value == "pad" else (0.5, 0.5)
        fill = tuple(round(value) for value in spec.fill)
        yield f"image = ImageOps.pad(image, ({width}, {height}), Image.BILINEAR, {fill}, {corner})"
        yield "x = np.asarray(image, np.float32)  # boxes will be shares of the padded image"
    # Training's own graph or config shows that the model comes from a framework that uses RGB.
    if _is_a_guess(spec.channels) and not export.training.is_documented:
        yield guess(f"it takes its channels as {spec.channels.value.upper()}", "channels")
    if spec.channels.value == "bgr":
        yield "x = x[..., ::-1]  # BGR"
    if spec.input.encoding:
        yield "file = io.BytesIO()"
        yield 'Image.fromarray(x.astype(np.uint8)).save(file, "PNG")'
        yield "x = file.getvalue()"
        if spec.input.encoding == "example":
            yield "example = tf.train.Example()"
            yield 'example.features.feature["image/encoded"].bytes_list.value.append(x)'
            yield "x = example.SerializeToString()"
        yield from ["x = [x]"] if tensor.shape != () else []
        return
    if _is_a_guess(spec.scaling):
        yield guess(f"it takes pixels normalized to {scaling}", "mean", "std")
        yield "# With another normalization than in training, a model may find nothing."
    if scaling != PIXELS:
        yield "x = (x - {}) / {}".format(*scaling.written)
        if tensor.quantization:
            scale, zero = tensor.quantization
            limits = "-128, 127" if tensor.dtype == "int8" else "0, 255"
            yield f"x = np.clip(np.rint(x / {scale!r} + {zero}), {limits})"
    elif tensor.dtype == "int8":
        yield "x = x - 128"
    planar = ".transpose(2, 0, 1)" if spec.input.layout == "NCHW" else ""
    batch = "[None]" if spec.input.has_batch_axis else ""
    yield f"x = x{planar}{batch}.astype(np.{tensor.dtype})"
    if (spec.input.batch or 1) > 1:
        yield f"x = x.repeat({spec.input.batch}, axis=0)  # its batch is fixed"


def _dequantize(tensors: Mapping[str, Tensor]) -> Iterator[str]:
    for role, tensor in tensors.items():
        if tensor.quantization:
            scale, zero = tensor.quantization
            yield f"{role} = ({role}.astype(np.float32) - {zero}) * {scale!r}"


def _read(outputs: Outputs, export: Export) -> Iterator[str]:
    spec, declared, layout = export.spec, export.declared, export.spec.layout
    # An operator defines its outputs, and so do the Object Detection API's names for them.
    defined = outputs.by_operator or outputs.source != BY_DATA_FLOW
    if not (defined or declared.box_order):
        yield guess(f"it returns boxes ordered {layout.box_order}", "box_order")
    if "rows" in outputs.tensors:
        yield "rows = rows[0, 0]"
        yield "rows = rows[np.cumsum(rows[:, 0] != 0) == 0]  # -1, or the next image, ends the list"
        yield "boxes, classes, scores = rows[:, [4, 3, 6, 5]], rows[:, 1], rows[:, 2]"
    else:
        stride = outputs.rows_per_detection
        used = "round(count.ravel()[0])" if "count" in outputs.tensors else "scores.size"
        rows = f"0, {used} * {stride}, {stride}" if stride > 1 else used
        yield f"used = np.arange({rows})  # the other rows may hold garbage"
        yield f"boxes = boxes.reshape(-1, 4)[used]{'[:, [1, 0, 3, 2]]' if layout.x_first else ''}"
        yield "classes, scores = classes.ravel()[used], scores.ravel()[used]"
    if not defined and spec.box_units.guessed:
        yield guess("its boxes are normalized to 0..1, not in pixels", "box_units")
    if spec.box_units.value == "pixels":
        yield f"boxes = boxes / {spec.size.value * 2}"
    if not defined and declared.class_base is None:
        yield guess(f"it counts classes from {layout.class_base}", "class_base")
    offset = f" + {1 - layout.class_base}" if layout.class_base != 1 else ""
    yield f"ids = np.rint(classes).astype(int){offset}  # as in a label map, from 1"
    yield THRESHOLD
    yield "kept = scores >= threshold"
    yield "ids, scores, boxes = ids[kept], scores[kept], boxes[kept]"
    yield PRINT
