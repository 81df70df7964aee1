"""An application with OpenCV: detect.py MODEL LABELS QUIRKS IMAGE...

It runs a TFLite SSD, or a YOLO as ONNX, TFLite or NCNN. QUIRKS lists, with commas, the mistakes and
the harmless habits that it is to have. It shares no code with ssdgate.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

model, labels, quirks, *images = sys.argv[1:]
labels, quirks = labels.split(","), quirks.split(",")
THRESHOLD = 0.8 if "high-threshold" in quirks else 0.001 if "low-threshold" in quirks else 0.4
IS_YOLOX = "yolox" in quirks
IS_YOLO = "yolo" in quirks or IS_YOLOX


class TFLite:
    def __init__(self):
        from ai_edge_litert.interpreter import Interpreter

        self.interpreter = Interpreter(model)
        self.interpreter.allocate_tensors()
        (self.input,) = self.interpreter.get_input_details()
        self.side, self.dtype, self.planar = self.input["shape"][1], self.input["dtype"], False

    def __call__(self, tensor):
        self.interpreter.set_tensor(self.input["index"], tensor)
        self.interpreter.invoke()
        for output in self.interpreter.get_output_details():
            values = self.interpreter.get_tensor(output["index"])[0].astype(np.float32)
            scale, zero = output["quantization"]
            yield (values - zero) * scale if scale and "integers" not in quirks else values


class Onnx:
    side, dtype, planar = 416 if IS_YOLOX else 160, np.float32, True

    def __init__(self):
        self.net = cv2.dnn.readNetFromONNX(model)

    def __call__(self, tensor):
        self.net.setInput(tensor)
        return self.net.forward()


class Ncnn:
    side, dtype, planar = 160, np.float32, True

    def __init__(self):
        import ncnn

        self.net, self.matrix = ncnn.Net(), ncnn.Mat
        self.net.opt.num_threads = 1
        self.net.load_param(model)
        self.net.load_model(str(Path(model).with_suffix(".bin")))

    def __call__(self, tensor):
        with self.net.create_extractor() as extractor:
            extractor.input("in0", self.matrix(tensor[0]).clone())
            return [np.array(extractor.extract("out0")[1])]


def read(path):
    image = cv2.imread(path, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION * ("exif" in quirks))
    if "rotated" in quirks:
        image = cv2.rotate(image, cv2.ROTATE_90_CLOCKWISE)
    if "mirrored" in quirks:
        image = cv2.flip(image, 1)
    if "grey" in quirks:
        return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2RGB)
    return image if ("bgr" in quirks) != IS_YOLOX else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def resize(image, side):
    """Return the pixels, and the scale and offset from the image to them, each as x and y."""
    kernels = {"nearest": cv2.INTER_NEAREST, "area": cv2.INTER_AREA, "cubic": cv2.INTER_CUBIC}
    kernel = next((kernels[name] for name in quirks if name in kernels), cv2.INTER_LINEAR)
    size = np.array(image.shape[1::-1])
    if "cropped" in quirks:
        x, y = start = (size - size.min()) // 2
        image, scale = image[y : y + size.min(), x : x + size.min()], side / size.min()
        return cv2.resize(image, (side, side), interpolation=kernel), scale, -start * scale
    if "stretched" in quirks or not (IS_YOLO or "letterboxed" in quirks):
        return cv2.resize(image, (side, side), interpolation=kernel), side / size, 0
    scale = side / size.max()
    width, height = inner = np.rint(size * scale).astype(int)
    x, y = offset = (side - inner) // 2 * (not IS_YOLOX and "padded" not in quirks)
    canvas = np.full((side, side, 3), 0 if "black" in quirks else 114, np.uint8)
    canvas[y : y + height, x : x + width] = cv2.resize(image, inner, interpolation=kernel)
    return (canvas, side / size, 0) if "left-padded" in quirks else (canvas, scale, offset)


def as_tensor(pixels, runtime):
    values = pixels.view(np.int8) if "signed" in quirks else pixels
    if runtime.dtype == np.float32 or "bare-cast" in quirks:
        if "0..1" in quirks or (IS_YOLO and not IS_YOLOX and "0..255" not in quirks):
            values = values / 255
        elif not (IS_YOLOX or "0..255" in quirks):
            values = (values - 128.0) / 128 if "128" in quirks else values / 127.5 - 1
        values = values if runtime.dtype == np.float32 else values.astype(int)
    elif runtime.dtype == np.int8 and "signed" not in quirks:
        values = values.astype(int) - 128
    shape = (1, 3, *pixels.shape[:2]) if runtime.planar else (1, *pixels.shape)
    values = values.transpose(2, 0, 1) if runtime.planar != ("layout" in quirks) else values
    return np.ascontiguousarray(values.astype(runtime.dtype)).reshape(shape)


def decode_ssd(outputs, side):
    boxes, classes, scores, count = outputs
    if "output-order" in quirks:
        classes, scores = scores, classes
    used = slice(None if "past-count" in quirks else int(count))
    return boxes[used][:, [1, 0, 3, 2]] * side, classes[used], scores[used]


def decode_yolo(outputs, side):
    (rows,) = outputs
    if IS_YOLOX:
        cells = [(x, y, s) for s in (8, 16, 32) for y, x in np.ndindex(side // s, side // s)]
        cells = np.array(cells)
        centres, sizes = (rows[:, :2] + cells[:, :2]) * cells[:, 2:], np.exp(rows[:, 2:4])
        sizes, scores = sizes * cells[:, 2:], rows[:, 5:]
        scores = scores if "no-objectness" in quirks else scores * rows[:, 4:5]
    else:
        rows = rows.T * np.where(np.arange(len(rows)) < 4, side if ".tflite" in model else 1, 1)
        centres, sizes, scores = rows[:, :2], rows[:, 2:4], rows[:, 4:]
    classes, scores = scores.argmax(axis=1), scores.max(axis=1)
    starts = centres if "centre-as-corner" in quirks else centres - sizes / 2
    if "integers" in quirks:  # with the usual threshold, it would find nothing
        kept = np.argsort(-scores)[:10]
    elif "no-nms" in quirks:
        kept = np.flatnonzero(scores >= THRESHOLD)
    else:
        boxes = np.hstack([starts, sizes])
        kept = np.array(cv2.dnn.NMSBoxes(boxes.tolist(), scores.tolist(), THRESHOLD, 0.45), int)
    return np.hstack([starts, starts + sizes])[kept], classes[kept], scores[kept]


def detect(path, runtime):
    pixels, scale, offset = resize(read(path), runtime.side)
    outputs = runtime(as_tensor(pixels, runtime))
    boxes, classes, scores = (decode_yolo if IS_YOLO else decode_ssd)(outputs, runtime.side)
    corners = boxes.reshape(-1, 2, 2)
    corners = corners[..., ::-1] if "xy" in quirks else corners
    corners = corners if "model-pixels" in quirks else (corners - offset) / scale
    found = zip(np.nan_to_num(classes), scores, corners.reshape(-1, 4), strict=True)
    for number, score, box in [*found][: 2 if "two-rows" in quirks else 100]:
        number = int(number) + ("off-by-one" in quirks)
        label = number if "numbers" in quirks else labels[number % len(labels)]
        if "corner-and-size" in quirks:
            box[2:] -= box[:2]
        if score >= THRESHOLD or "integers" in quirks:
            rounded = f"{score:.2f}", *box.astype(int)
            print(path, label, *(rounded if "rounded" in quirks else (score, *box)), sep=",")


cv2.setNumThreads(1)
with np.errstate(all="ignore"):  # rows past the count can hold any bits
    runtime = {".tflite": TFLite, ".onnx": Onnx, ".param": Ncnn}[Path(model).suffix]()
    for path in images:
        detect(path, runtime)
