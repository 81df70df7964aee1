"""A one-sentence title for each cause, and the meanings of the terms that findings use."""

import re
from collections.abc import Iterable

from ssdgate.base.findings import Cause

TITLES = {
    Cause.CORRUPT_FILE: "The file is damaged, or is not what its name says.",
    Cause.TEXT_BINARY_MISMATCH: "It is a text graph named as a binary one, or the reverse.",
    Cause.TRAINING_GRAPH: "It is a training graph, not an inference graph.",
    Cause.TRAINING_MODE: "It was exported in training mode.",
    Cause.TRACED_CONSTANT: "Tracing turned a value that depends on the image into a constant.",
    Cause.NOT_FROZEN: "It is not frozen: it does not contain its weights.",
    Cause.CONVERTER_INPUT: "It is input for a converter, and cannot be run itself.",
    Cause.WRONG_EXPORTER: "It was converted from the wrong kind of export.",
    Cause.NOT_A_DETECTOR: "It is not an object detector.",
    Cause.UNSAFE_OP: "It has an operator that can access files, the network or Python.",
    Cause.VERSION_SKEW: "It is not compatible with the version of its runtime.",
    Cause.MO_CONFIG_MISMATCH: "This Model Optimizer config is for another graph.",
    Cause.NOT_EDGETPU_READY: "The Edge TPU would not run all of its network.",
    Cause.CANNOT_RUN: "It could not be run here.",
    Cause.INPUT_RANGE: "It was quantized for the wrong range of pixel values.",
    Cause.DUMMY_RANGES: "It was quantized with placeholder ranges.",
    Cause.QUANTIZATION_LOSS: "Quantization cost it too much accuracy.",
    Cause.SHARED_RANGE: "Its boxes and scores share one quantization range.",
    Cause.RUNTIME_KERNELS: "Its runtime's optimized kernels give wrong results.",
    Cause.NORMALIZATION: "Its input is not normalized as in training.",
    Cause.CHANNEL_ORDER: "Red and blue are swapped (RGB and BGR).",
    Cause.INPUT_SIZE: "It takes images of the wrong size.",
    Cause.INPUT_TYPE: "Its input type or layout is not what the application passes.",
    Cause.RESIZE_MODE: "Images are not resized as in training.",
    Cause.ORIENTATION: "The model gets a rotated or mirrored image.",
    Cause.WEIGHTS_DIFFER: "Its weights are different.",
    Cause.SCORE_CONVERTER: "Its score activation (sigmoid or softmax) is wrong.",
    Cause.ANCHORS: "Its boxes are decoded with the wrong anchors.",
    Cause.BOX_CODER: "Its boxes are decoded with the wrong scales.",
    Cause.NMS_MODE: "It suppresses overlapping boxes differently.",
    Cause.SCORE_THRESHOLD: "Its score threshold drops detections.",
    Cause.DETECTION_CAP: "Its maximum number of detections is different.",
    Cause.UNWRITTEN_SLOTS: "Some rows of its outputs hold no real detection.",
    Cause.OUTPUT_ORDER: "Its outputs are read in the wrong order.",
    Cause.BOX_ORDER: "The x and y of its boxes are swapped.",
    Cause.BOX_UNITS: "Its boxes may be read in the wrong units.",
    Cause.CLASS_OFFSET: "Its class ids are shifted or wrong.",
    Cause.LABEL_MAP: "The class names do not match the model's classes.",
    Cause.CONFIG_MISMATCH: "This config does not match the model.",
    Cause.METADATA_MISMATCH: "Its metadata contradicts the model.",
    Cause.HOST_MISMATCH: "The target library may refuse it, misread it or crash on it.",
    Cause.TOO_SLOW: "It is too slow.",
    Cause.ACCURACY_DROP: "It finds too few of the annotated objects.",
    Cause.MISSING_FORMAT: "A required format is missing.",
    Cause.UNEXPLAINED: "Something is wrong, and no known cause fits.",
}
_MEANINGS = {
    "heads": "the network's score and box for every anchor, before NMS",
    "anchors": "the fixed boxes that the network's box offsets are relative to",
    "NMS": "non-maximum suppression, which keeps the best of overlapping boxes",
    "confident": "with a score of 0.5 or more",
    "score error": "the relative error of the highest scores: 0 is exact, and 0.1 is 10%",
    "box error": "1 - IoU for the boxes with the highest scores: 0 is exact, and 1 is no overlap",
    "disagreement": "how much two lists of detections differ: 0 is identical, and 1 is no match",
}
# The terms that are ssdgate's own, as they occur in a sentence, each with a few words to follow it.
_IN_PLACE = {
    r"confident (?:detection|score)s?": "score 0.5 or more",
    r"score error (?:is |of )?\d\.\d+": "relative error of the top scores",
    r"box error (?:is )?\d\.\d+": "1 - IoU",
    r"disagreement (?:is )?\d\.\d+": "0 is identical and 1 is no match",
}


def explain_in_place(text: str, explained: set[str]) -> str:
    """Return the text with each term's meaning after its first use. Adds those to `explained`."""
    for term, meaning in _IN_PLACE.items():
        if term in explained or not (found := re.search(rf"(?<!\w){term}\b", text)):
            continue
        explained.add(term)
        before, after = text[: found.end()], text[found.end() :]
        if after.startswith(" ("):
            text = f"{before} ({meaning}; {after.removeprefix(' (')}"
        elif after.startswith(")"):
            text = f"{before}: {meaning}{after}"
        else:
            text = f"{before} ({meaning}){after}"
    return text


def meanings(texts: Iterable[str]) -> dict[str, str]:
    """Return the glossary entries for the terms that occur in these texts."""
    joined = " ".join(texts)
    return {term: words for term, words in _MEANINGS.items() if re.search(rf"\b{term}\b", joined)}
