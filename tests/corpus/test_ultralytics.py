"""YOLO files are read as Ultralytics reads them. `tox -e ultralytics,yolo` runs these tests."""

import json
import os
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from ssdgate.evaluation.session import Session
from ssdgate.images.files import open_picture
from ssdgate.subjects.prediction import detections_in
from support import with_ultralytics
from support.running import check_all, findings, request

PYTHON = os.environ.get("SSDGATE_ULTRALYTICS_PYTHON")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PYTHON, reason="SSDGATE_ULTRALYTICS_PYTHON is not set"),
]

# Ultralytics cannot read the split and the transposed file, and misreads `pixel-boxes`.
FLOAT_FILES = [
    "model.onnx",
    "model_dynamic.onnx",
    "model_nms.onnx",
    "model_openvino_model",
    "litert/model.tflite",
    "model_saved_model/model_float32.tflite",
    "model_saved_model/model_float16.tflite",
    "end2end/model.onnx",
    "end2end/model_openvino_model",
]
PREDICT_THRESHOLD = 0.25
# The largest gaps in pixels and in score. The `resized` images need only padding. On the others,
# Pillow and OpenCV round some pixels of the same bilinear resize to neighbouring values.
GAPS = {"resized": (0.001, 0.0001), "images": (0.5, 0.02)}


def ultralytics(*arguments):
    # Ultralytics lets OpenVINO compute in bfloat16 if the CPU has it, and ssdgate asks for float32.
    without_bfloat16 = os.environ | {"OV_CPU_MAX_ISA": "AVX2"}
    command = [PYTHON, "-P", with_ultralytics.__file__, *map(str, arguments)]
    subprocess.run(command, check=True, env=without_bfloat16)


@pytest.fixture(scope="module")
def theirs(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")  # `val` writes a cache beside the labels
    for name in ("images", "labels"):
        shutil.copytree(corpus / "yolo" / name, folder / name)
    (folder / "resized").mkdir()
    for path in (folder / "images").iterdir():
        small = ImageOps.contain(Image.open(path), (with_ultralytics.SIZE,) * 2)
        small.save(folder / "resized" / f"{path.stem}.png")
    data = shutil.copyfile(corpus / "yolo/data.yaml", folder / "data.yaml")
    models = [corpus / "yolo/healthy" / name for name in FLOAT_FILES]
    ultralytics("judge", result := folder / "result.json", data, *models)
    return dict(zip(FLOAT_FILES, json.loads(result.read_text()).values(), strict=True))


@pytest.fixture(scope="module")
def ours(corpus):
    files = corpus / "yolo"
    labelled = {"images": files / "images", "annotations": files / "labels"}
    return check_all({name: request(files / "healthy" / name, **labelled) for name in FLOAT_FILES})


@pytest.mark.parametrize("images", GAPS)
@pytest.mark.parametrize("name", FLOAT_FILES)
def test_detections_are_those_of_predict(name, images, corpus, theirs):
    gaps = []
    with closing(Session([request(corpus / "yolo/healthy" / name)])) as session:
        session.prepare(case := session.evaluations[0].cases[0])
        for image, rows in theirs[name][images].items():
            picture = open_picture(Path(image))
            found = detections_in(picture, case.subject.predict_one(picture), case.subject.spec)
            found = found.where(found.scores > PREDICT_THRESHOLD)
            corners = (np.clip(found.boxes, 0, 1) * (picture.size * 2))[:, [1, 0, 3, 2]]
            own = np.column_stack([corners, found.scores, found.classes])
            assert len(own) == len(rows), image
            gaps += [min(np.abs(own - row), key=np.sum) for row in rows]
    *corners, score, label = np.max(gaps, axis=0)
    print(f"{name}: {len(gaps)} detections, within {max(corners):.2g} pixels and {score:.2g}")
    assert len(gaps) > 100
    assert (max(corners) < GAPS[images][0], score < GAPS[images][1], label) == (True, True, 0)


@pytest.mark.parametrize("name", FLOAT_FILES)
def test_map_is_that_of_val(name, theirs, ours):
    own = ours[name].artifacts[0].accuracy.map
    print(f"{name}: mAP {own:.4f}; by val {theirs[name]['map']:.4f}")
    assert own == pytest.approx(theirs[name]["map"], abs=0.01)


def test_other_families_and_tasks_pass(corpus, tmp_path):
    ultralytics("export", tmp_path)
    images = corpus / "yolo/images"
    reports = check_all({f.name: request(f, images=images) for f in sorted(tmp_path.iterdir())})
    tasks = {"yolo11n-seg": "segmentation", "yolo11n-pose": "pose", "yolo11n-obb": "oriented-box"}
    assert len(reports) == 6
    for name, report in reports.items():
        notes = [str(f) for f in report.findings if f.outcome != "pass"]
        assert report.verdict == "pass", (name, notes)
        named = [f for f in findings(report, "warn") if f"{tasks.get(name)} model" in f.message]
        assert bool(named) == (name in tasks), (name, notes)
