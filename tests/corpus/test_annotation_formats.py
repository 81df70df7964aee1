"""One set of boxes gives one mAP, whichever tool wrote it."""

import pytest

from support.annotating import as_records, as_voc
from support.running import check_all, request

pytestmark = pytest.mark.slow


def test_every_format_gives_the_same_map(corpus, tmp_path):
    files, written = corpus / "retrained", corpus / "subtle/annotations"
    coco, images = files / "instances.json", files / "images"
    release = files / "healthy/tflite/model_float.tflite", files / "label_map.pbtxt"
    records = as_records(coco, images, tmp_path / "test.record")
    given = {
        "COCO": (coco, images),
        "VOC": (as_voc(coco, tmp_path / "voc"), images),
        "YOLO": (written / "yolo", images),
        "CVAT": (written / "cvat.xml", images),
        "CSV": (written / "test_labels.csv", images),
        "TFRecord": (records, images),
        "TFRecord, with its own images": (records, None),
        "TFRecord, as the images": (coco, records),
    }
    reports = check_all(
        {n: request(*release, annotations=a, images=i) for n, (a, i) in given.items()}
    )
    maps = {name: report.artifacts[0].accuracy.map for name, report in reports.items()}
    print(maps)
    assert maps == pytest.approx(dict.fromkeys(given, maps["COCO"]), abs=1e-4)
    assert (maps["COCO"] > 0.5, {report.verdict for report in reports.values()}) == (True, {"pass"})
