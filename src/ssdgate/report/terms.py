"""Plain words for each cause, and for the terms that findings use."""

import re
from collections.abc import Iterable

from ssdgate.base.findings import Cause

TITLES = {
    Cause.CORRUPT_FILE: "The file is damaged, or is not what its name says.",
    Cause.TEXT_BINARY_MISMATCH: "Its name and its content disagree on text or binary.",
    Cause.TRAINING_GRAPH: "It is for training, not for detecting.",
    Cause.TRAINING_MODE: "It was exported in training mode.",
    Cause.TRACED_CONSTANT: "The export froze something that should follow the image.",
    Cause.NOT_FROZEN: "It does not hold its weights.",
    Cause.CONVERTER_INPUT: "It has yet to be converted.",
    Cause.WRONG_EXPORTER: "It was converted from the wrong kind of export.",
    Cause.NOT_A_DETECTOR: "It is not an object detector.",
    Cause.UNSAFE_OP: "It would do more than compute.",
    Cause.VERSION_SKEW: "It does not suit the version of its runtime.",
    Cause.MO_CONFIG_MISMATCH: "This Model Optimizer config is for another graph.",
    Cause.NOT_EDGETPU_READY: "The Edge TPU would not run all of its network.",
    Cause.CANNOT_RUN: "It could not be run here.",
    Cause.INPUT_RANGE: "It was quantized for the wrong range of pixel values.",
    Cause.DUMMY_RANGES: "It was quantized with placeholder ranges.",
    Cause.QUANTIZATION_LOSS: "Quantizing it lost too much.",
    Cause.RUNTIME_KERNELS: "Its runtime computes it wrongly.",
    Cause.NORMALIZATION: "Its pixels are not scaled as in training.",
    Cause.CHANNEL_ORDER: "Red and blue are swapped.",
    Cause.INPUT_SIZE: "It takes images of the wrong size.",
    Cause.INPUT_TYPE: "Its input is not what the application feeds.",
    Cause.RESIZE_MODE: "Images are not resized as in training.",
    Cause.WEIGHTS_DIFFER: "It has other weights.",
    Cause.SCORE_CONVERTER: "Its scores are worked out wrongly.",
    Cause.ANCHORS: "Its boxes start from the wrong anchors.",
    Cause.BOX_CODER: "Its boxes are decoded with the wrong scales.",
    Cause.NMS_MODE: "It thins overlapping boxes out in another way.",
    Cause.SCORE_THRESHOLD: "It drops detections by their score.",
    Cause.DETECTION_CAP: "It has room for another number of detections.",
    Cause.UNWRITTEN_SLOTS: "Some rows of its outputs hold no real detection.",
    Cause.OUTPUT_ORDER: "Its outputs are taken for one another.",
    Cause.BOX_ORDER: "The x and y of its boxes are swapped.",
    Cause.BOX_UNITS: "Its boxes may be read in the wrong units.",
    Cause.CLASS_OFFSET: "Its classes have the wrong numbers.",
    Cause.LABEL_MAP: "The class names do not match the model's classes.",
    Cause.CONFIG_MISMATCH: "This config is not the model's.",
    Cause.METADATA_MISMATCH: "Its metadata contradicts the model.",
    Cause.HOST_MISMATCH: "The target library may refuse it, misread it or crash on it.",
    Cause.TOO_SLOW: "It is too slow.",
    Cause.ACCURACY_DROP: "It finds too few of the annotated objects.",
    Cause.MISSING_FORMAT: "A required format is missing.",
    Cause.UNEXPLAINED: "Something is wrong, and no known cause fits.",
}
_MEANINGS = {
    "heads": "the network's score and box for every anchor, before NMS",
    "anchors": "the fixed boxes from which the network's boxes start",
    "NMS": "the last step, which keeps the best of overlapping boxes",
    "confident": "with a score of 0.5 or more",
    "score error": "how far the highest scores are off: 0 is exact, and 0.1 is a tenth of them",
    "box error": "how far the boxes of those scores are off: 0 is exact, and 1 is no overlap",
    "disagreement": "how far two lists of detections differ: 0 is not at all, and 1 is wholly",
}


def meanings(texts: Iterable[str]) -> dict[str, str]:
    """Of the terms that these use."""
    joined = " ".join(texts)
    return {term: words for term, words in _MEANINGS.items() if re.search(rf"\b{term}\b", joined)}
