"""Discovery, the choice of reference and contracts. Nothing here runs a model."""

import shutil

import pytest

from ssdgate.base.errors import UsageError
from ssdgate.images.scenes import Scene
from ssdgate.release.opening import open_release
from ssdgate.subjects.preprocessing import preprocess
from support.editing import edited_tflite
from support.running import request


def test_models_are_found_by_content_and_the_most_faithful_is_first(release, tmp_path):
    sources = (
        "tflite/model_uint8.tflite",
        "tflite/model_float.tflite",
        "frozen_inference_graph.pb",
    )
    for source, name in zip(sources, ("a.bin", "b", "c.dat"), strict=True):
        shutil.copy(release / source, tmp_path / name)
    (tmp_path / "notes.txt").write_text("\nhello")
    (tmp_path / "voc.xml").write_text("<annotation/>")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "knot").symlink_to(tmp_path / "knot")
    targets = open_release(request(tmp_path, tmp_path / "b")).exports
    found = [(t.short_name, t.model.format, t.model.detector.precision) for t in targets]
    assert found == [
        ("c.dat", "frozen_graph", "float32"),
        ("b", "tflite", "float32"),
        ("a.bin", "tflite", "8-bit"),
    ]


def test_documents_that_quote_side_files_are_not_side_files(release, float_model, tmp_path):
    for name in ("pipeline.config", "label_map.pbtxt"):
        (tmp_path / f"{name}.md").write_text(f"# Notes\nWe used:\n{(release / name).read_text()}")
    found = open_release(request(float_model, tmp_path))
    assert (found.pipelines, found.label_maps) == ({}, {})


@pytest.fixture
def calibrated_0_1(float_model, uint8_model, tmp_path):
    shutil.copy(float_model, tmp_path)
    with edited_tflite(uint8_model, tmp_path / "uint8") as file:
        quantization = file.main.tensors[file.main.inputs[0]].quantization
        quantization.scale, quantization.zeroPoint = [1 / 255], [0]
    return tmp_path


@pytest.mark.parametrize(
    ("evidence", "scaling", "source"),
    [
        (None, "-1..1", "convention"),
        ("pipeline.config", "-1..1", "pipeline.config"),
        ("frozen_inference_graph.pb", "-1..1", "graph's preprocessing"),
    ],
)
def test_stronger_evidence_outranks_a_calibrated_range(
    evidence, scaling, source, calibrated_0_1, release
):
    if evidence:
        shutil.copy(release / evidence, calibrated_0_1 / "evidence")
    targets = open_release(request(calibrated_0_1)).exports
    fed = next(t.spec.scaling for t in targets if t.short_name == "model_float.tflite")
    assert str(fed.value) == scaling
    assert source in fed.source


def test_declaration_in_the_release_decides_the_feed(float_model, tmp_path):
    shutil.copy(float_model, tmp_path / "m")
    entry = '[[artifact]]\r\npath = "m"\r\nchannels = "bgr"\r\nmean = [10, 20, 30]\r\nstd = 2\r\n'
    (tmp_path / "ssdgate.toml").write_bytes(entry.encode("utf-8-sig"))
    (target,) = open_release(request(tmp_path)).exports
    feed = preprocess(target.spec, Scene((50, 40, 10), (50, 40, 10)).picture(""))
    assert feed[0, 0, 0].tolist() == [0, 10, 10]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("schema = 2", "Upgrade ssdgate"),
        ("[[artifact]\n", "line 1"),
        ('[[artifact]]\npath = "m"\nchanels = "bgr"', "chanels"),
        ('[[artifact]]\npath = "gone"', "no model at"),
        ('[[artifact]]\npath = "ssdgate.toml"', "no model at"),
        ('[[artifact]]\npath = "m"\nstd = 0', "must not be 0"),
        ('[[artifact]]\npath = "m"\n[[artifact]]\npath = "./m"', "twice"),
    ],
)
def test_bad_config_is_refused_by_name(text, words, float_model, tmp_path):
    shutil.copy(float_model, tmp_path / "m")
    (tmp_path / "ssdgate.toml").write_text(text)
    with pytest.raises(UsageError, match=f"ssdgate.toml: .*{words}"):
        open_release(request(tmp_path))


def test_wrong_paths_are_refused_by_name(release, tmp_path):
    for wrong, words in (
        (request(tmp_path / "gone"), "gone: no such file"),
        (request(release, images=tmp_path), "no image found"),
        (request(release, reference=release / "pipeline.config"), "not one model"),
    ):
        with pytest.raises(UsageError, match=words):
            open_release(wrong)


def test_excluded_files_are_listed_and_not_checked(release, tmp_path):
    shutil.copytree(release / "tflite", tmp_path / "old [1]")
    shutil.copy(release / "frozen_inference_graph.pb", tmp_path)
    (tmp_path / "cut.onnx").write_bytes(b"")
    (tmp_path / "ssdgate.toml").write_text('exclude = ["old*/", "*.onnx"]')
    found = open_release(request(tmp_path))
    assert ([t.model.format for t in found.exports], len(found.excluded)) == (
        ["frozen_graph"],
        3,
    )
