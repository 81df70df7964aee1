"""Times `ssdgate export --best` over four kinds on 100 images, and measures its peak memory."""

import argparse
import tempfile
from itertools import cycle, islice
from pathlib import Path

from PIL import Image

from measuring import SSDGATE, measure

_IMAGES, _SECONDS, _MEGABYTES = 100, 60, 2500
_SEARCHES = {
    "retrained/healthy/frozen_inference_graph.pb": "tflite-float tflite-fp16 tflite-uint8 openvino",
    "yolo/healthy/model.onnx": "tflite-int8 openvino-int8 onnx-int8 onnx-fp16",
}


def distinct_images(source: Path, folder: Path) -> Path:
    """Repeat a folder's images with other crops, since a copy of an image would be left out."""
    folder.mkdir()
    photos = sorted(source.iterdir())
    for number, photo in enumerate(islice(cycle(photos), _IMAGES)):
        with Image.open(photo) as image:
            edge = number // len(photos)
            image.crop((edge, edge, *image.size)).save(folder / f"{number:03}.png")
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    corpus, missed = parser.parse_args().corpus, False
    for model, kinds in _SEARCHES.items():
        with tempfile.TemporaryDirectory() as scratch:
            images = distinct_images(corpus / Path(model).parts[0] / "images", Path(scratch, "in"))
            cost = measure(
                *(*SSDGATE, "export", corpus / model, "--images", images),
                *(f"--to={kind}" for kind in kinds.split()),
                *("--best=size", "--max-map-drop=15", "--out", Path(scratch, "out")),
            )
        print(
            f"{model}: {cost.seconds:.1f} s and {cost.megabytes:.0f} MB. "
            f"The targets are {_SECONDS} s and {_MEGABYTES} MB."
        )
        missed |= cost.seconds > _SECONDS or cost.megabytes > _MEGABYTES
    raise SystemExit(missed)
