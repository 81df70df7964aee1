"""Runs under a Python that has one host library: what does it make of each model on an image?"""

import json
import sys

import numpy as np
from PIL import Image


def mediapipe(model, pixels):
    import mediapipe as mp

    vision = mp.tasks.vision
    options = vision.ObjectDetectorOptions(mp.tasks.BaseOptions(model), score_threshold=0.5)
    with vision.ObjectDetector.create_from_options(options) as detector:
        return detector.detect(mp.Image(mp.ImageFormat.SRGB, pixels))


def task_library(model, pixels):
    from tflite_support.task import core, processor, vision

    options = vision.ObjectDetectorOptions(
        core.BaseOptions(model), processor.DetectionOptions(score_threshold=0.5)
    )
    detector = vision.ObjectDetector.create_from_options(options)
    return detector.detect(vision.TensorImage.create_from_array(pixels))


if __name__ == "__main__":
    host, model, image = sys.argv[1:]
    pixels = np.array(Image.open(image).convert("RGB"))
    listed = []
    for found in globals()[host.replace("-", "_")](model, pixels).detections:
        box, best = found.bounding_box, found.categories[0]
        corners = [box.origin_y, box.origin_x, box.origin_y + box.height, box.origin_x + box.width]
        listed.append([best.category_name, best.score, *np.divide(corners, pixels.shape[:2] * 2)])
    print(json.dumps(listed))
