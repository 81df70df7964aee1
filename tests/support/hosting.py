"""Runs under a Python that has one host library: what does it make of a model on some images?

The arguments are the library, a score threshold or "default", the model and the images. It prints
a list for each image, with a row for each detection: name, display name, score and corners.
"""

import json
import sys

import numpy as np
from PIL import Image


def mediapipe(model, threshold, images):
    import mediapipe as mp

    vision = mp.tasks.vision
    given = {} if threshold is None else {"score_threshold": threshold}
    options = vision.ObjectDetectorOptions(mp.tasks.BaseOptions(model), **given)
    with vision.ObjectDetector.create_from_options(options) as detector:
        return [detector.detect(mp.Image(mp.ImageFormat.SRGB, pixels)) for pixels in images]


def task_library(model, threshold, images):
    from tflite_support.task import core, processor, vision

    options = vision.ObjectDetectorOptions(
        core.BaseOptions(model), processor.DetectionOptions(score_threshold=threshold)
    )
    detector = vision.ObjectDetector.create_from_options(options)
    return [detector.detect(vision.TensorImage.create_from_array(pixels)) for pixels in images]


def rows(result, pixels):
    for found in result.detections:
        box = found.bounding_box
        corners = [box.origin_y, box.origin_x, box.origin_y + box.height, box.origin_x + box.width]
        shares = np.divide(corners, pixels.shape[:2] * 2)
        for category in found.categories:  # MediaPipe merges the rows of one box
            yield [category.category_name, category.display_name, category.score, *shares]


if __name__ == "__main__":
    host, threshold, model, *paths = sys.argv[1:]
    images = [np.array(Image.open(path).convert("RGB")) for path in paths]
    least = None if threshold == "default" else float(threshold)
    results = globals()[host.replace("-", "_")](model, least, images)
    print(json.dumps([[*rows(*pair)] for pair in zip(results, images, strict=True)]))
