"""Writes the Python code that preprocesses an image, runs one file and reads its outputs."""

from collections.abc import Iterator, Mapping

from ssdgate.base.scaling import PIXELS
from ssdgate.graph.graph import Tensor
from ssdgate.heads.head import Hints
from ssdgate.heads.snippets import guess
from ssdgate.release.release import Export, Release


def write_snippet(export: Export, release: Release) -> str:
    spec, head, declared = export.spec, export.detector.head, export.declared
    assert export.runtime
    imports = ["import numpy as np", "from PIL import Image, ImageOps", export.runtime.imports]
    imports = ["import io", *imports] if spec.input.encoding else imports
    running = [*export.runtime.snippet(export.name, export.model), *_dequantize(head.returned)]
    hints = Hints(
        anchors=export.anchors,
        box_scales=declared.box_scales,
        converter=declared.score_converter,
        background=declared.background,
        config=next(iter(release.pipelines.values()), None),
        from_pytorch=export.training.from_pytorch,
        class_names=release.class_names,
    )
    parts = imports, _preprocess(export), running, head.snippet(spec, hints)
    return "\n\n".join("\n".join(part) for part in parts)


def _preprocess(export: Export) -> Iterator[str]:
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
        fill = tuple(round(value) for value in spec.pad_value or (0, 0, 0))
        yield f"scale = min({height} / image.height, {width} / image.width)"
        yield "height, width = (max(round(side * scale), 1) for side in image.size[::-1])"
        centred = f"({height} - height) // 2, ({width} - width) // 2"
        yield f"top, left = {'0, 0' if spec.resize.value == 'pad' else centred}"
        yield f"x = np.full(({height}, {width}, 3), {fill}, np.float32)"
        resized = "image.resize((width, height), Image.BILINEAR)"
        yield f"x[top : top + height, left : left + width] = {resized}"
    # Training's own graph or config shows that the model comes from a framework that uses RGB.
    if spec.channels.assumed and not export.training.is_documented:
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
    if spec.scaling.assumed:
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
    planar = ".transpose(2, 0, 1)" if spec.layout == "NCHW" else ""
    batch = "[None]" if spec.input.has_batch_axis else ""
    yield f"x = x{planar}{batch}.astype(np.{tensor.dtype})"
    if (spec.input.batch or 1) > 1:
        yield f"x = x.repeat({spec.input.batch}, axis=0)  # its batch is fixed"


def _dequantize(tensors: Mapping[str, Tensor]) -> Iterator[str]:
    for role, tensor in tensors.items():
        if tensor.quantization:
            scale, zero = tensor.quantization
            yield f"{role} = ({role}.astype(np.float32) - {zero}) * {scale!r}"
