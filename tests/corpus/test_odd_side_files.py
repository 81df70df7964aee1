"""Side files that are saved in an unusual way give the result of ordinary ones."""

import shutil
import unicodedata

import numpy as np
import pytest
from PIL import ExifTags, Image

from ssdgate.detection.anchors import generate_anchors
from ssdgate.formats.tflite.file import POSTPROCESS, File
from ssdgate.images.files import open_picture
from ssdgate.release.images import images_of
from ssdgate.release.opening import open_release
from ssdgate.release.request import Task
from ssdgate.sidefiles.pipeline import read_pipeline
from support.running import causes, check_all, findings, inspect, request, ssdgate


@pytest.mark.slow
def test_records_and_cvat_shapes_give_the_map_of_their_controls(corpus):
    hosts, files = corpus / "hosts", corpus / "retrained"
    model = files / "healthy/tflite/model_float_regular_nms.tflite", files / "label_map.pbtxt"
    requests = {
        name: request(*model, annotations=hosts / name / "val.record")
        for name in ("record_control", "record_exif", "record_text_wins")
    }
    cvat = hosts / "cvat_masks/annotations.xml"
    requests["cvat_masks"] = request(*model, annotations=cvat, images=files / "images")
    reports = check_all(requests)
    maps = {name: report.artifacts[0].accuracy.map for name, report in reports.items()}
    assert maps == pytest.approx(dict.fromkeys(maps, 0.781) | {"cvat_masks": 0.797}, abs=1e-3)
    for report in reports.values():
        assert (report.verdict, findings(report, "warn")) == ("pass", [])


@pytest.mark.slow
def test_normalized_corners_and_repeated_names_give_the_map_of_plain_coco(corpus):
    model, written = corpus / "repairs/shapes-model", corpus / "repairs/annotations"
    images, same = corpus / "pytorch/images", written / "coco-same-names"
    reports = check_all(
        {
            "COCO": request(model, annotations=corpus / "pytorch/instances.json", images=images),
            "0..1": request(model, annotations=written / "shares.csv", images=images),
            "same names": request(model, annotations=same / "a.json", images=same / "img"),
        }
    )
    maps = {name: report.artifacts[0].accuracy.map for name, report in reports.items()}
    print(maps)
    assert maps == pytest.approx(dict.fromkeys(maps, maps["COCO"]), abs=2e-3)
    assert {report.verdict for report in reports.values()} == {"pass"}


def test_images_beside_a_record_are_not_turned_either(corpus, tmp_path):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (40, 20)).save(tmp_path / "a.jpg", exif=exif)
    sizes = [
        open_picture(
            images_of(Task(request(images=tmp_path, annotations=given)), None)["a.jpg"]
        ).size
        for given in (corpus / "hosts/record_exif/val.record", corpus / "retrained/instances.json")
    ]
    assert sizes == [(20, 40), (40, 20)]


def test_a_scale_beyond_the_layers_sets_the_last_interpolated_anchor(corpus):
    folder = corpus / "hosts/seven_scales"
    file = File((folder / "model.tflite").read_bytes())
    pipeline = read_pipeline(folder / "pipeline.config")
    exported = file.value(dict(file.operators)[POSTPROCESS].Inputs(2))
    anchors = generate_anchors(pipeline.anchors, pipeline.size, len(exported))
    np.testing.assert_allclose(anchors, exported, atol=1e-6)


def test_a_zip_with_unflagged_utf8_names_keeps_its_external_data(corpus, tmp_path):
    archive = corpus / "repairs/zips/mac_accent.zip"
    assert "modèle.onnx" in {e.model.path.name for e in open_release(request(archive)).exports}
    assert inspect(tmp_path, archive) == (0, [])


@pytest.mark.slow
def test_a_background_row_warns_only_beside_models_that_count_differently(corpus):
    files = corpus / "retrained"
    lite = files / "healthy/tflite/model_float.tflite", files / "faulty/labelmap_txt_background_row"
    graph = files / "healthy/frozen_inference_graph.pb"
    reports = check_all({"alone": request(*lite), "with a graph": request(graph, *lite)})
    assert ["label-map" in causes(report, "warn") for report in reports.values()] == [False, True]


@pytest.mark.slow
def test_init_writes_paths_that_are_read_back(corpus, tmp_path):
    model = corpus / "retrained/healthy/tflite/model_uint8.tflite"
    (tmp_path / "out").mkdir()
    shutil.copyfile(model, tmp_path / "out\\modèle.tflite")
    assert ssdgate("init", tmp_path).returncode == 0
    assert open_release(request(tmp_path)).exports[0].declared.dtype == "uint8"
    # The same config serves a copy that macOS has stored, with the backslash as a folder.
    moved = tmp_path / "out" / unicodedata.normalize("NFD", "modèle.tflite")
    (tmp_path / "out\\modèle.tflite").rename(moved)
    assert open_release(request(tmp_path)).exports[0].declared.dtype == "uint8"
