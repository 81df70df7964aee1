"""The helper that checks an application's own code, on one with each mistake."""

from contextlib import closing

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image, ImageOps

from ssdgate import checks
from ssdgate.evaluation.session import Session
from support.editing import edited_tflite
from support.running import request


@pytest.fixture(scope="module")
def model(float_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("application") / "model.tflite"
    with edited_tflite(float_model, path) as file:
        file.set_options(nms_score_threshold=0.3)
    return path


@pytest.fixture(scope="module")
def survey(model, release):
    with closing(Session([request(model, images=release / "images")])) as session:
        yield session.evaluations[0]


def application(model, mistakes):
    interpreter = Interpreter(str(model))
    interpreter.allocate_tensors()

    def detect(pixels):
        image = Image.fromarray(pixels[..., ::-1] if "channel-order" in mistakes else pixels)
        kernel = (
            Image.Resampling.NEAREST if "another kernel" in mistakes else Image.Resampling.BILINEAR
        )
        image = (
            ImageOps.pad(image, (128, 128))
            if "resize-mode" in mistakes
            else image.resize((128, 128), kernel)
        )
        x = np.asarray(image, np.float32)[None]
        interpreter.set_tensor(0, x if "normalization" in mistakes else x / 127.5 - 1)
        interpreter.invoke()
        outputs = [
            interpreter.get_tensor(out["index"])[0] for out in interpreter.get_output_details()
        ]
        used = None if "unwritten-slots" in mistakes else int(outputs[3])
        boxes, classes, scores = (output[:used] for output in outputs[:3])
        shown = scores >= 0.6 if "a threshold" in mistakes else slice(None)
        shown = classes == 0 if "one class" in mistakes else shown
        is_wide = pixels.shape[1] > pixels.shape[0]
        boxes = boxes * 0.7 if is_wide and "on wide images" in mistakes else boxes
        scores = scores * 0.95 if "lower scores" in mistakes else scores
        boxes = boxes[:, [1, 0, 3, 2]] if "box-order" in mistakes else boxes
        boxes = boxes * 0.7 if "unexplained" in mistakes else boxes
        classes = classes + ("class-offset" in mistakes)
        if "output-order" in mistakes:
            return scores, boxes, classes
        return boxes[shown], classes[shown], scores[shown]

    return detect


@pytest.mark.parametrize("harmless", ["nothing", "another kernel", "a threshold"])
def test_sound_application_passes(harmless, survey, model):
    (finding,) = checks.application_agrees(survey, application(model, [harmless]))
    assert finding.outcome == "pass", finding


@pytest.mark.parametrize(
    "mistakes",
    [
        "normalization",
        "channel-order",
        "resize-mode",
        "output-order",
        "box-order",
        "class-offset",
        "unwritten-slots",
        "unexplained",
        "box-order class-offset",
    ],
)
def test_mistake_is_named(mistakes, survey, model):
    found = checks.application_agrees(survey, application(model, mistakes.split()))
    assert {(f.outcome, f.cause) for f in found} == {("fail", m) for m in mistakes.split()}, found


@pytest.mark.parametrize(
    ("habit", "outcome", "words"),
    [
        ("one class", "inconclusive", "It never shows"),
        ("lower scores", "inconclusive", "a nearby checkpoint"),
        ("on wide images", "fail", "on images of other shapes"),
    ],
)
def test_a_difference_with_no_known_cause_is_no_pass(habit, outcome, words, survey, model):
    (finding,) = checks.application_agrees(survey, application(model, [habit]))
    assert (finding.outcome, words in finding.message) == (outcome, True), finding
