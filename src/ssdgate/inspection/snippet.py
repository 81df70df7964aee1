"""A few lines of Python that feed and read one particular file."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from ssdgate.formats.artifact import PIXELS, Detector, Outputs
from ssdgate.formats.graph import Tensor
from ssdgate.release.contract import Contract

_IMPORTS = {
    "tflite": "from ai_edge_litert.interpreter import Interpreter",
    "openvino": "import openvino as ov",
    "tensorflow": "import tensorflow.compat.v1 as tf",
}


def write_snippet(path: str, file_format: str, detector: Detector, contract: Contract) -> str:
    returned = detector.outputs or detector.heads
    assert returned
    listing = contract.layout
    imports = ["import numpy as np", "from PIL import Image, ImageOps", _IMPORTS[detector.runtime]]
    imports = ["import io", *imports] if contract.input.encoding else imports
    reading = (
        _read(replace(detector.outputs, class_base=listing.class_base, x_first=listing.x_first))
        if detector.outputs
        else ["# Raw heads: decode, then NMS."]
    )
    running = [*_run(path, file_format, detector, returned.tensors), *_dequantize(returned.tensors)]
    return "\n\n".join("\n".join(part) for part in (imports, _feed(contract), running, reading))


def _feed(contract: Contract) -> Iterator[str]:
    height, width = contract.size.value
    tensor, scaling = contract.input.tensor, contract.scaling.value
    yield 'image = ImageOps.exif_transpose(Image.open("photo.jpg")).convert("RGB")'
    if contract.resize.value == "stretch":
        yield f"x = np.asarray(image.resize(({width}, {height}), Image.BILINEAR), np.float32)"
    else:
        corner = (0, 0) if contract.resize.value == "pad" else (0.5, 0.5)
        fill = tuple(round(value) for value in contract.fill)
        yield f"image = ImageOps.pad(image, ({width}, {height}), Image.BILINEAR, {fill}, {corner})"
        yield "x = np.asarray(image, np.float32)  # boxes will be shares of the padded image"
    if contract.channels.value == "bgr":
        yield "x = x[..., ::-1]  # BGR"
    if contract.input.encoding:
        yield "file = io.BytesIO()"
        yield 'Image.fromarray(x.astype(np.uint8)).save(file, "PNG")'
        yield "x = file.getvalue()"
        if contract.input.encoding == "example":
            yield "example = tf.train.Example()"
            yield 'example.features.feature["image/encoded"].bytes_list.value.append(x)'
            yield "x = example.SerializeToString()"
        yield from ["x = [x]"] if tensor.shape != () else []
        return
    if scaling != PIXELS:
        yield "x = (x - {}) / {}".format(*scaling.written)
        if tensor.quantization:
            scale, zero = tensor.quantization
            limits = "-128, 127" if tensor.dtype == "int8" else "0, 255"
            yield f"x = np.clip(np.rint(x / {scale!r} + {zero}), {limits})"
    elif tensor.dtype == "int8":
        yield "x = x - 128"
    planar = ".transpose(2, 0, 1)" if contract.input.layout == "NCHW" else ""
    yield f"x = x{planar}[None].astype(np.{tensor.dtype})"
    if (contract.input.batch or 1) > 1:
        yield f"x = x.repeat({contract.input.batch}, axis=0)  # its batch is fixed"


def _run(
    path: str, file_format: str, detector: Detector, tensors: Mapping[str, Tensor]
) -> Iterator[str]:
    source, roles = detector.input.tensor, ", ".join(tensors)
    if detector.runtime == "tensorflow":
        yield "session = tf.Session(graph=tf.Graph())"
        yield "with session.graph.as_default():"
        if file_format == "saved_model":
            folder = str(PurePosixPath(path).parent)
            yield f"    tf.saved_model.loader.load(session, {list(detector.tags)!a}, {folder!a})"
        else:
            yield f'    graph = tf.GraphDef.FromString(open({path!a}, "rb").read())'
            yield '    tf.import_graph_def(graph, name="")'
        yield f"names = {[tensor.ref for tensor in tensors.values()]!a}"
        yield f"{roles} = session.run(names, {{{source.ref!a}: x}})"
        return
    if detector.runtime == "tflite":
        yield f"model = Interpreter({path!a})"
        if source.shape and None in source.shape[1:]:
            yield f"model.resize_tensor_input({source.ref}, x.shape)"
        yield "model.allocate_tensors()"
        yield f'model.set_tensor(model.get_input_details()[{source.position}]["index"], x)'
        yield "model.invoke()"
        yield 'outputs = [model.get_tensor(out["index"]) for out in model.get_output_details()]'
    else:
        yield f'model = ov.compile_model({path!a}, "CPU", {{"INFERENCE_PRECISION_HINT": "f32"}})'
        yield f"outputs = model({{{source.position}: x}})"
    yield f"{roles} = {', '.join(f'outputs[{tensor.position}]' for tensor in tensors.values())}"


def _dequantize(tensors: Mapping[str, Tensor]) -> Iterator[str]:
    for role, tensor in tensors.items():
        if tensor.quantization:
            scale, zero = tensor.quantization
            yield f"{role} = ({role}.astype(np.float32) - {zero}) * {scale!r}"


def _read(outputs: Outputs) -> Iterator[str]:
    if "rows" in outputs.tensors:
        yield "rows = rows[0, 0]"
        yield "rows = rows[np.cumsum(rows[:, 0] != 0) == 0]  # -1, or the next image, ends the list"
        yield "boxes, classes, scores = rows[:, [4, 3, 6, 5]], rows[:, 1], rows[:, 2]"
    else:
        stride = outputs.rows_per_detection
        used = "round(count.ravel()[0])" if "count" in outputs.tensors else "scores.size"
        rows = f"0, {used} * {stride}, {stride}" if stride > 1 else used
        yield f"used = np.arange({rows})  # the other rows may hold garbage"
        yield f"boxes = boxes.reshape(-1, 4)[used]{'[:, [1, 0, 3, 2]]' if outputs.x_first else ''}"
        yield "classes, scores = classes.ravel()[used], scores.ravel()[used]"
    offset = f" + {1 - outputs.class_base}" if outputs.class_base != 1 else ""
    yield f"ids = np.rint(classes).astype(int){offset}  # as in a label map, from 1"
    yield "print(ids, scores, boxes)  # ymin, xmin, ymax, xmax, as shares of the image"
