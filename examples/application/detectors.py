"""Two applications, each with a mistake from a public bug report, and with it mended."""

from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
from ai_edge_litert.interpreter import Interpreter
from PIL import Image


class TFLiteDetector:
    """Without `reads_count`, it shows detections with scores like 5e35."""

    def __init__(self, model: Path, *, reads_count: bool) -> None:
        self.interpreter, self.reads_count = Interpreter(str(model)), reads_count
        self.interpreter.allocate_tensors()

    def __call__(self, image: Any) -> tuple[Any, Any, Any]:
        source = self.interpreter.get_input_details()[0]
        pixels = _resized(image, *source["shape"][1:3])
        scaled = pixels if source["dtype"] == np.uint8 else pixels / 127.5 - 1
        self.interpreter.set_tensor(source["index"], scaled[None].astype(source["dtype"]))
        self.interpreter.invoke()
        outputs = self.interpreter.get_output_details()
        boxes, classes, scores, count = (
            self.interpreter.get_tensor(o["index"])[0] for o in outputs
        )
        used = int(count) if self.reads_count else None
        return boxes[:used], classes[:used], scores[:used]


class OpenVinoDetector:
    """With `scales_pixels`, it detects nothing: the IR scales them again."""

    def __init__(self, model: Path, *, scales_pixels: bool) -> None:
        self.model = ov.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        self.scales_pixels = scales_pixels

    def __call__(self, image: Any) -> tuple[Any, Any, Any]:
        pixels = _resized(image, *list(self.model.input().shape)[2:]).astype(np.float32)
        pixels = (pixels - 127.5) / 127.5 if self.scales_pixels else pixels
        rows = self.model(pixels.transpose(2, 0, 1)[None])[0][0, 0]
        rows = rows[np.cumsum(rows[:, 0] == -1) == 0]
        return rows[:, [4, 3, 6, 5]], rows[:, 1] - 1, rows[:, 2]


def _resized(image: Any, height: int, width: int) -> Any:
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))
