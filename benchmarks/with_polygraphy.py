"""Compares two ONNX files on images in Polygraphy's fastest way: its API, in one process."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
from polygraphy.comparator import Comparator


def feeds(images: Path, name: str, size: tuple[int, int]) -> Iterator[dict[str, Any]]:
    for path in sorted(images.iterdir()):
        image = Image.open(path).convert("RGB").resize(size, Image.Resampling.BILINEAR)
        yield {name: np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 255}


if __name__ == "__main__":
    *models, folder = sys.argv[1:]
    runners = [OnnxrtRunner(SessionFromOnnx(model)) for model in models]
    with runners[0]:
        ((name, (_, shape)),) = runners[0].get_input_metadata().items()
    results = Comparator.run(runners, data_loader=feeds(Path(folder), name, (shape[3], shape[2])))
    print("agree:", bool(Comparator.compare_accuracy(results)))
