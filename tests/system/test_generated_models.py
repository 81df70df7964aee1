"""The generated models really detect, and the goldens are the oracle's."""

from contextlib import closing

import numpy as np
import pytest

from generators import goldens, oracle, scenes
from generators.architectures import build_model
from generators.specs import NMS_IOU, SPECS
from ssdgate.base.bundle import GOLDEN
from ssdgate.detection.matching import match_detections
from ssdgate.detection.types import Detections
from ssdgate.evaluation.session import Session
from ssdgate.images.picture import Picture
from ssdgate.release.golden import read_golden
from support.running import request


def recall_and_precision(spec, detect, count):
    random = np.random.RandomState(12345)  # no release uses this stream
    planted = found = hits = 0
    for _ in range(count):
        truth = scenes.ordinary(spec, random)
        boxes = np.array([shape.box for shape in truth.scene.shapes])
        objects = Detections(boxes, np.ones(len(boxes)), np.ravel(truth.labels))
        detections = detect(truth.scene.render(spec.size))
        planted += len(objects)
        found += len(detections)
        hits += len(match_detections(objects, detections)[0])
    return hits / planted, hits / max(found, 1)


@pytest.mark.parametrize("name", SPECS)
def test_every_model_detects_fresh_scenes(name):
    model = build_model(SPECS[name], seed=3)

    def detect(pixels):
        kept = oracle.suppress(oracle.candidates(model, pixels, 0.5), NMS_IOU, per_class=True)
        boxes, scores, labels = (
            [getattr(c, key) for c in kept] for key in ("box", "score", "label")
        )
        return Detections(np.reshape(boxes, (-1, 4)), np.array(scores), np.array(labels))

    assert min(recall_and_precision(model.spec, detect, 15 if name == "ssd300" else 60)) >= 0.95


def test_exported_model_detects_and_swapping_channels_breaks_it(uint8_model):
    with closing(Session([request(uint8_model)])) as session:

        def detect(pixels):
            reading = (
                session.evaluations[0]
                .cases[0]
                .subject.predict_one(Picture("", lambda size: pixels))
            )
            return reading.detections.where(reading.detections.scores >= 0.5)

        spec = SPECS["mobilenet_v1"]
        assert min(recall_and_precision(spec, detect, 200)) >= 0.95
        # Only the green objects keep their class.
        assert max(recall_and_precision(spec, lambda pixels: detect(pixels[..., ::-1]), 200)) < 0.45


@pytest.mark.parametrize("name", SPECS)
def test_committed_goldens_are_the_oracles(name):
    golden = read_golden(GOLDEN / f"{name}.json")
    assert golden == goldens.make_examples(build_model(SPECS[name], 0)).golden
    counts = {case.image: (len(case.per_class), len(case.class_blind)) for case in golden.cases}
    assert counts["images/crowded.png"] == (min(golden.max_detections, 11),) * 2
    if not SPECS[name].has_one_box_per_cell:
        assert counts["images/overlapping.png"] == (2, 1)
    assert counts["images/on_the_edge.png"] == (2, 2)
    assert counts["images/empty.png"] == (0, 0)
