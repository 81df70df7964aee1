"""One class, one feature map or one constant of a real TFLite file, changed at random.

Each edit is at least ten times what quantization does to the constant that it changes.
"""

import copy

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from support.editing import edited_tflite
from support.running import request

COCO = "public/models/coco_ssd_mobilenet_v1"
# The reference, the images, and the float and the 8-bit file to edit.
RELEASES = (
    (
        "retrained/healthy/frozen_inference_graph.pb",
        "retrained/images",
        "retrained/healthy/tflite/model_float.tflite",
        "retrained/healthy/tflite/model_uint8.tflite",
    ),
    (
        "tf2/healthy/openvino/saved_model.xml",
        "tf2/images",
        "tf2/healthy/tflite/model_float.tflite",
        "tf2/healthy/tflite/model_int8.tflite",
    ),
    (
        f"{COCO}_float/detect_float.tflite",
        "public/photos/coco",
        f"{COCO}_float/detect_float.tflite",
        f"{COCO}_quant/no_metadata.tflite",
    ),
)
_DTYPES = {
    schema.TensorType.FLOAT32: "f4",
    schema.TensorType.INT32: "i4",
    schema.TensorType.UINT8: "u1",
    schema.TensorType.INT8: "i1",
}
_CONVOLUTIONS = (schema.BuiltinOperator.CONV_2D, schema.BuiltinOperator.DEPTHWISE_CONV_2D)


class Constant:
    """An operator's input, as its own copy, since feature maps may share their weights."""

    def __init__(self, file, operator, port):
        self.tensor, buffer = (
            copy.deepcopy(file.main.tensors[operator.inputs[port]]),
            schema.BufferT(),
        )
        buffer.data = np.array(file.model.buffers[self.tensor.buffer].data)
        self.codes = buffer.data.view(_DTYPES[self.tensor.type]).reshape(self.tensor.shape)
        self.tensor.buffer, operator.inputs[port] = len(file.model.buffers), len(file.main.tensors)
        file.model.buffers.append(buffer)
        file.main.tensors.append(self.tensor)
        self.quantized = self.codes.dtype.kind != "f"
        self.scales = np.array(self.tensor.quantization.scale) if self.quantized else np.ones(1)

    def add(self, where, amount):
        """In real units, as far as its type can hold. `where` indexes its last axis or its rows."""
        scales = self.scales if len(self.scales) == 1 else self.scales[where]
        moved = self.codes[where] + amount / scales
        if self.quantized:
            limits = np.iinfo(self.codes.dtype)
            moved = np.clip(np.rint(moved), limits.min // 2 if limits.bits > 8 else 0, limits.max)
        self.codes[where] = moved

    def reorder(self, order):
        self.codes[:] = self.codes[order]
        if len(self.scales) > 1:
            self.tensor.quantization.scale = self.scales[order]


def convolutions(file):
    kinds = [max(c.builtinCode, c.deprecatedBuiltinCode) for c in file.model.operatorCodes]
    return [op for op in file.main.operators if kinds[op.opcodeIndex] in _CONVOLUTIONS]


def postprocess(file):
    return next(
        op for op in file.main.operators if op.customOptions is not None and len(op.inputs) == 3
    )


def class_heads(file):
    heads, pending, convs = [], [postprocess(file).inputs[1]], convolutions(file)
    while pending:
        tensor = pending.pop()
        for op in (op for op in file.main.operators if tensor in op.outputs):
            heads.append(op) if op in convs else pending.extend(op.inputs)
    return heads


def columns(file):
    return file.main.tensors[postprocess(file).inputs[1]].shape[-1]


def dead_class(file, random):
    column = random.randint(1, columns(file))
    for head in class_heads(file):
        Constant(file, head, 2).add(slice(column, None, columns(file)), -20)


def swapped_classes(file, random):
    a, b = random.choice(np.arange(1, columns(file)), 2, replace=False)
    for constant in (Constant(file, head, port) for head in class_heads(file) for port in (1, 2)):
        order = np.arange(len(constant.codes)).reshape(-1, columns(file))
        order[:, [a, b]] = order[:, [b, a]]
        constant.reorder(order.ravel())


def dead_map(file, random):
    Constant(file, random.choice(class_heads(file)), 2).add(slice(None), -20)


def shifted_map(file, random):
    operator, port = postprocess(file), 2
    for maker in (op for op in file.main.operators if operator.inputs[2] in op.outputs):
        operator, port = maker, 0  # they are dequantized first
    anchors = Constant(file, operator, port)
    rows = anchors.codes[:, 0].astype(float) * anchors.scales[0]
    maps = np.split(np.arange(len(rows)), np.flatnonzero(np.diff(rows) < -0.05) + 1)
    anchors.add((maps[random.randint(len(maps))], 1), random.uniform(0.06, 0.15))


def box_scale(file, random):
    operator, name = postprocess(file), f"{random.choice(list('yxhw'))}_scale"
    options = flexbuffers.Loads(bytes(operator.customOptions))
    options[name] *= float(random.choice([0.8, 1.25]))
    operator.customOptions = np.array(flexbuffers.Dumps(options))


def one_weight(file, random):
    """A weight of a fifth of its layer's largest, or more, loses its sign."""
    sizes = np.zeros(1)
    while sizes.max() < 1e-4:  # weight decay leaves a layer that no object met at 1e-13
        kernel = Constant(file, random.choice(convolutions(file)), 1)
        zero, shape = kernel.tensor.quantization.zeroPoint[0] if kernel.quantized else 0, [1] * 4
        shape[kernel.tensor.quantization.quantizedDimension if kernel.quantized else 0] = -1
        sizes = np.abs(kernel.codes.astype(float) - zero) * kernel.scales.reshape(shape)
    index = random.choice(np.flatnonzero(sizes >= sizes.max() / 5))
    flipped = 2 * float(zero) - float(kernel.codes.flat[index])
    kernel.codes.flat[index] = np.clip(flipped, 0, 255) if kernel.codes.dtype == "u1" else flipped


def one_bias(file, random):
    bias = Constant(file, random.choice(convolutions(file)), 2)
    fits = np.flatnonzero(np.broadcast_to(bias.scales, bias.codes.shape) > 1e-8)
    index = random.choice(fits, 1)
    size = np.abs(bias.codes * bias.scales)[index]
    bias.add(index, random.choice([-1, 1]) * (1 + 0.1 * size))


EDITS = (dead_class, swapped_classes, dead_map, shifted_map, box_scale, one_weight, one_bias)


def edited(corpus, folder, number):
    """Its description, and the request that checks it."""
    reference, images, *files = RELEASES[number % len(RELEASES)]
    source, edit = files[number % 2], EDITS[number % len(EDITS)]
    with edited_tflite(corpus / source, folder / str(number)) as file:
        edit(file, np.random.RandomState(number))
    given = request(folder / str(number), reference=corpus / reference, images=corpus / images)
    return f"{number}: {edit.__name__} in {source}", given


def unedited(corpus, folder):
    """Written again, so that none is a mere copy of its reference."""
    for reference, images, *files in RELEASES:
        for source in files:
            with edited_tflite(corpus / source, path := folder / source):
                pass
            yield source, request(path, reference=corpus / reference, images=corpus / images)
