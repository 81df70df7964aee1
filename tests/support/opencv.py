"""Compares what the real OpenCV finds with what a model's own runtime finds."""

import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np

from ssdgate.detection.boxes import clip, iou
from ssdgate.detection.types import Detections
from ssdgate.evaluation.session import Session
from ssdgate.images.scenes import black_picture
from ssdgate.subjects.prediction import detections_in
from ssdgate.subjects.preprocessing import preprocess, to_image_coords
from support.running import request

_SCRIPT = Path(__file__).with_name("opencv_dnn.py")
_IMAGES = 6


def problems_in_opencv(pythons, model, folder, *others, **options):
    """Return for each Python why its OpenCV does not run the model rightly, or None if it does."""
    with closing(Session([request(model, *others, **options)])) as session:
        cases = (case for evaluation in session.evaluations for case in evaluation.cases)
        session.prepare(case := next(case for case in cases if case.path == model))
        pictures, spec = [*case.images.take(_IMAGES), black_picture()], case.subject.spec
        tensors = [preprocess(spec, picture) for picture in pictures]
        # OpenCV takes the channels first, also for a TFLite file that has them last.
        planar = model.suffix == ".tflite" and spec.layout == "NHWC"
        np.savez(
            folder / "in.npz", *(x.transpose(0, 3, 1, 2).copy() if planar else x for x in tensors)
        )
        expected = [case.detect(picture) for picture in pictures]
    assert any((found.scores >= 0.5).any() for found in expected)
    return [_problem(python, case, pictures, expected, folder) for python in pythons]


def run_opencv(python, model, folder):
    """Run the model on the folder's in.npz, and write its out.npz."""
    command = [python, _SCRIPT, model, folder / "in.npz", folder / "out.npz"]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def _problem(python, case, pictures, expected, folder):
    result = run_opencv(python, case.path, folder)
    if result.returncode:
        return " ".join(result.stderr.split()).rpartition("error: ")[2] or "it crashes"
    with np.load(folder / "out.npz") as saved:
        for number, (picture, wanted) in enumerate(zip(pictures, expected, strict=True)):
            own = (key.partition("/") for key in saved)
            outputs = {name: saved[f"{n}/{name}"] for n, _, name in own if n == str(number)}
            found = _detections(case.subject, picture, outputs)
            if found is None or _unmatched(wanted, found) or _unmatched(found, wanted):
                return f"other detections on {picture.name}"
    return None


def _detections(subject, picture, outputs):
    head, spec = subject.detector.head, subject.spec
    if head.nms_op:  # it becomes one output, whose classes count the background
        rows = max(outputs.values(), key=np.size).reshape(-1, 7)
        found = Detections(rows[:, [4, 3, 6, 5]], rows[:, 2], rows[:, 1] - 1)
        return to_image_coords(spec, picture, found)
    if len(outputs) == len(head.returned) == 1:
        arrays = [*outputs.values()]
    elif outputs.keys() >= {tensor.label for tensor in head.returned.values()}:
        arrays = [outputs[tensor.label] for tensor in head.returned.values()]
    else:
        return None
    if not all(array.size for array in arrays):
        return Detections(np.empty((0, 4)), np.empty(0), np.empty(0))
    return detections_in(picture, subject.reader.read(arrays, spec), spec)


def _unmatched(ours, theirs):
    """Return how many of our confident detections have nothing like them among theirs."""
    ours = ours.where(ours.scores >= 0.5)
    with np.errstate(all="ignore"):
        alike = iou(clip(ours.boxes)[:, None], clip(theirs.boxes)) > 0.6
    alike &= ours.classes[:, None] == theirs.classes
    alike &= abs(ours.scores[:, None] - theirs.scores) < 0.1
    return int((~alike.any(axis=1)).sum())
