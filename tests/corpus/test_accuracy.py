"""mAP on real photos."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ssdgate.evaluation.session import Session
from ssdgate.images.files import open_picture
from support.running import check_all, request

pytestmark = pytest.mark.slow


def test_map_is_that_of_pycocotools(corpus):
    photos = corpus / "public" / "photos" / "coco"
    model = corpus / "public" / "models" / "coco_ssd_mobilenet_v1_quant" / "no_metadata.tflite"
    given = request(model, images=photos, annotations=photos / "instances.json")
    report = check_all({"": given})[""]

    truth, results, session = COCO(photos / "instances.json"), [], Session([given])
    truth.dataset.setdefault("info", {})
    for image in truth.imgs.values():
        found = (
            session.evaluations[0]
            .cases[0]
            .subject.predict_one(open_picture(photos / image["file_name"]))
            .detections
        )
        boxes = np.clip(found.boxes.astype(float), 0, 1) * ([image["height"], image["width"]] * 2)
        for (y, x, bottom, right), score, label in zip(
            boxes, found.scores, found.classes, strict=True
        ):
            box = [x, y, right - x, bottom - y]
            results.append(
                {"image_id": image["id"], "category_id": label + 1, "bbox": box, "score": score}
            )
    session.close()
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    for step in (evaluation.evaluate, evaluation.accumulate, evaluation.summarize):
        step()
    assert evaluation.stats[0] > 0.1
    assert report.artifacts[0].accuracy.map == pytest.approx(evaluation.stats[0], abs=1e-6)
    assert report.verdict == "pass"
