"""Each faulty YOLO file is repaired, and the result is judged on its bare runtime."""

import json
import zipfile

import onnx
import pytest
import yaml

from generators.judge.comparison import EIGHT_BIT, FLOAT16, FLOAT32, difference
from support.bare import held_out, yolo_detections
from support.repairing import actions, fixing, run_all, trouble
from support.running import request

pytestmark = pytest.mark.slow

# Each fault's repair, and how near to the float model that must bring it.
REPAIRS = {
    "shared-range": ("decode-in-float", EIGHT_BIT),
    "shared-range alone": ("decode-in-float", EIGHT_BIT),
    "onnx2tf-full-integer alone": ("decode-in-float", EIGHT_BIT),
    "saved-model-int8": ("decode-in-float", EIGHT_BIT),
    "calibrated-0-255": ("export", EIGHT_BIT),
    "ir-reversed": ("reverse-channels", FLOAT16),
    "ir-scale-255": ("rescale", FLOAT16),
    "stale": ("export", FLOAT32),
    "other-size": ("export", FLOAT32),
    "names-order": ("write-metadata", FLOAT32),
    "nms-threshold": ("set-nms", FLOAT32),
}


@pytest.fixture(scope="module")
def repaired(corpus, tmp_path_factory):
    folder, out = corpus / "yolo", tmp_path_factory.mktemp("yolo")

    def job(name):
        reference = None if "alone" in name else folder / "healthy/model.onnx"
        faulty = folder / "faulty" / name.split()[0]
        return fixing(request(faulty, reference=reference, images=folder / "images"), out / name)

    return out, run_all({name: job(name) for name in REPAIRS})


def model_in(folder):
    (file,) = (path for path in folder.iterdir() if path.suffix in (".onnx", ".xml", ".tflite"))
    return file


def metadata_of(file):
    if file.suffix == ".onnx":
        return {entry.key: entry.value for entry in onnx.load(file).metadata_props}
    if file.suffix == ".xml":
        return yaml.safe_load(file.with_name("metadata.yaml").read_text())
    if not zipfile.is_zipfile(file):
        return {}
    with zipfile.ZipFile(file) as archive:
        return json.loads(archive.read("metadata.json"))


def unmatched(file, folder, tolerance):
    """Return the confident detections that only the file, or only the float model, makes."""
    images = held_out(folder)
    found = yolo_detections(file, folder, images, pixel_boxes=True)
    expected = yolo_detections(folder / "healthy/model.onnx", folder, images)
    assert sum(map(len, expected)) > 50
    return [
        wanted
        for ours, theirs in zip(found, expected, strict=True)
        for some, others in ((ours, theirs), (theirs, ours))
        for wanted in others
        if wanted.score >= 0.5 and all(difference([d], [wanted], tolerance, 0) for d in some)
    ]


@pytest.mark.parametrize("name", REPAIRS)
def test_the_repaired_file_finds_what_the_float_model_finds(name, repaired, corpus):
    (out, reports), (action, tolerance), folder = repaired, REPAIRS[name], corpus / "yolo"
    assert unmatched(model_in(folder / "faulty" / name.split()[0]), folder, tolerance)
    assert unmatched(model_in(out / name), folder, tolerance) == []
    assert (trouble(reports[name]), actions(reports[name])) == ([], {action})


@pytest.mark.parametrize("name", REPAIRS)
def test_it_keeps_the_exporters_metadata(name, repaired, corpus):
    kept = metadata_of(model_in(corpus / "yolo/faulty" / name.split()[0]))
    if corrected := {"other-size": "imgsz", "names-order": "names"}.get(name):
        kept[corrected] = metadata_of(corpus / "yolo/healthy/model.onnx")[corrected]
    assert metadata_of(model_in(repaired[0] / name)).items() >= kept.items()
