"""`ssdgate kit` on generated models."""

import json
import shutil

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array, to_array

from ssdgate import api
from ssdgate.cli import main
from ssdgate.report.code.languages import LANGUAGES
from support import kits, small_onnx, ssd_layouts
from support.running import inspect, run_snippets

HOSTILE = '"); */ \\u000a ??/ ${x} {{ 1 }} \\ é 猫 😀 \\'


def raw_heads(folder, layout="three outputs", anchors=None, declared=""):
    """Write a small SSD with a config that declares its anchors, and return the folder."""
    folder.mkdir()
    ssd_layouts.save(folder / "model.onnx", layout)
    np.save(folder / "anchors.npy", ssd_layouts.anchors() if anchors is None else anchors)
    entry = '[[artifact]]\npath = "model.onnx"\nanchors = "anchors.npy"\n'
    (folder / "ssdgate.toml").write_text(entry + declared)
    return folder


def run_kit(capsys, *arguments):
    code = main(["kit", *map(str, arguments)])
    printed = capsys.readouterr()
    return code, printed.out + printed.err


def test_with_no_language_it_writes_only_images(tmp_path, capsys):
    release, out = raw_heads(tmp_path / "release"), tmp_path / "kit"
    assert main(["kit", str(release), "--out", str(out)]) == 0
    assert [path.name for path in out.iterdir()] == ["images"]
    assert f"WROTE {len([*(out / 'images').iterdir()])} test images" in capsys.readouterr().out


def test_each_model_gets_a_folder_and_only_the_languages_asked_for(tmp_path):
    release = raw_heads(tmp_path / "release")
    ssd_layouts.save(release / "grids.onnx", "grids")
    written = api.kit(release, out=tmp_path / "kit", language="java")
    assert {code.files["java"].relative_to(tmp_path).as_posix() for code in written.code} == {
        "kit/model_onnx/java/Detector.java",
        "kit/grids_onnx/java/Detector.java",
    }
    assert {path.name for path in (tmp_path / "kit/grids_onnx").iterdir()} == {"java", "vectors"}
    assert all(path.is_file() for path in written.images)


@pytest.mark.parametrize("declared", [False, True])
def test_a_guess_is_marked_in_every_language_until_it_is_declared(declared, tmp_path):
    settled = 'mean = 0\nstd = 255\nscore_converter = "softmax"\nbox_order = "xyxy"\n' * declared
    release = raw_heads(tmp_path / "release", declared=settled)
    (code,) = api.kit(release, out=tmp_path / "kit", language=LANGUAGES).code
    for text in (file.read_text() for file in code.files.values()):
        assert all(f"GUESS: {guess}" in text for guess in code.guesses)
        for key in ("mean and std", "score_converter", "box_order"):
            assert (f"Declare {key}" in text) != declared


def test_outputs_that_cannot_be_decoded_get_the_reason_and_no_kit(tmp_path, capsys):
    release, out = raw_heads(tmp_path / "release"), tmp_path / "kit"
    for config, words in (
        ("", "declare its anchors in ssdgate.toml"),
        ('[[artifact]]\npath = "model.onnx"\nhead = "unknown"\n', "layout that ssdgate cannot"),
    ):
        (release / "ssdgate.toml").write_text(config)
        code, printed = run_kit(capsys, release, "--out", out, "--language", "cpp")
        assert (code, words in printed, out.exists()) == (1, True, False)


def test_a_damaged_file_gets_its_cause_and_no_kit(tmp_path, capsys):
    model = raw_heads(tmp_path / "release") / "model.onnx"
    model.write_bytes(model.read_bytes()[:2000])
    code, printed = run_kit(capsys, model, "--out", tmp_path / "kit")
    assert (code, "NOT WRITTEN" in printed, (tmp_path / "kit").exists()) == (1, True, False)


def test_it_says_when_the_vectors_hold_no_detection(tmp_path, capsys):
    release = raw_heads(tmp_path / "release")
    model = onnx.load(release / "model.onnx")
    for node in (node for node in model.graph.node if node.name.startswith("class")):
        bias = np.full(6 if node.name.startswith("class0") else 12, -50, np.float32)
        model.graph.initializer.append(from_array(bias, f"{node.name}_bias"))
        node.input.append(f"{node.name}_bias")
    for weights in (w for w in model.graph.initializer if w.name in ("class0_w", "class1_w")):
        weights.CopyFrom(from_array(to_array(weights) / 1000, weights.name))
    onnx.save(model, release / "model.onnx")
    with (release / "ssdgate.toml").open("a") as config:
        config.write('score_converter = "sigmoid"\n')
    code, printed = run_kit(capsys, release, "--out", tmp_path / "kit", "--language", "java")
    assert (code, "do not test postprocess" in printed) == (0, True)


def test_misuse_changes_nothing(tmp_path, capsys):
    release, out = raw_heads(tmp_path / "release"), tmp_path / "kit"
    onnx.save(small_onnx.heads(), release / "other.onnx")
    for arguments, words in (
        ([release, "--out", out, "--language", "swift"], "python, java, javascript, cpp"),
        ([release, "--out", release], "is not empty"),
        ([release, "--out", out, "--images", tmp_path / "none"], "no such folder"),
        ([release, "--out", out], "Name only one"),
    ):
        code, printed = run_kit(capsys, *arguments)
        assert (code, words in printed, out.exists()) == (2, True, False), printed


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["rows by map", "grids", "one output"])
def test_every_layout_of_raw_heads_gives_the_same_detections(layout, tmp_path):
    declared = 'mean = 127.5\nstd = 127.5\nscore_converter = "softmax"\nbackground = true\n'
    release = raw_heads(tmp_path / "release", layout, declared=declared)
    photo = kits.assert_passes_in_every_language(tmp_path / "kit", release).images[0]
    plain = raw_heads(tmp_path / "plain", declared=declared)
    api.kit(plain, out=tmp_path / "plain-kit", language="python")
    found, expected = (kits.detect_with_python(tmp_path / n, photo) for n in ("kit", "plain-kit"))
    assert found == expected != []

    assert inspect(tmp_path, release) == (0, [])
    ((_, scores, _),) = run_snippets(tmp_path, photo).values()
    assert scores == pytest.approx([each.score for each in expected])


@pytest.mark.slow
def test_a_fixed_batch_with_its_anchors_as_corners_in_an_output(tmp_path):
    model = onnx.load(ssd_layouts.save(tmp_path / "m.onnx", "three outputs", landmarks=False))
    graph, (centres, sizes) = model.graph, np.hsplit(ssd_layouts.anchors(), 2)
    corners = np.stack([np.hstack([centres - sizes / 2, centres + sizes / 2])] * 2)
    for shape in (stored for stored in graph.initializer if stored.name.endswith("_shape")):
        shape.CopyFrom(from_array(to_array(shape) * [2, 1, 1], shape.name))
    graph.initializer.append(from_array(corners, "stored"))
    graph.node.append(small_onnx.node("Identity", ["stored"], ["anchors"]))
    graph.output.append(graph.output[0])
    graph.output[-1].name = "anchors"
    for port in (*graph.input, *graph.output):
        port.type.tensor_type.shape.dim[0].dim_value = 2
    onnx.save(model, tmp_path / "m.onnx")
    (code,) = kits.assert_passes_in_every_language(tmp_path / "kit", tmp_path / "m.onnx").code
    assert "firstOfBatch(readFloat32(cornerAnchorsOutput" in code.files["java"].read_text()


@pytest.fixture(scope="module")
def odd_kit(tmp_path_factory):
    """A kit with hostile names, anchors on no grid, padding and a sigmoid."""
    folder = tmp_path_factory.mktemp("odd")
    anchors = ssd_layouts.anchors() + np.random.RandomState(0).uniform(
        0, 0.02, (ssd_layouts.ANCHORS, 4)
    )
    declared = 'resize = "pad"\nchannels = "bgr"\nscore_converter = "sigmoid"\nbackground = true\n'
    release = raw_heads(folder / 'a "b" \\u000a\n\u2028\\', anchors=anchors, declared=declared)
    (release / "labels.txt").write_text(f"background\n{HOSTILE}\n", "utf-8")
    kits.assert_passes_in_every_language(folder / "kit", release)
    return folder / "kit"


@pytest.mark.slow
def test_labels_and_file_names_stay_text(odd_kit):
    labels = (odd_kit / "vectors/wide/labels.txt").read_bytes().decode()
    assert {*labels.split("\n")} == {HOSTILE, ""}
    assert kits.detect_with_python(odd_kit, odd_kit / "images/01-plain.png")[0].label == HOSTILE


@pytest.mark.slow
@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("2, 1, 0", "0, 1, 2", "the input tensor differs"),
        ("10.0, 10.0, 5.0, 5.0", "10.0, 10.0, 5.0, 5.1", "detection"),
        ("${x}", "${y}", "a label differs"),
    ],
)
def test_the_checker_fails_on_changed_code(language, right, wrong, words, odd_kit, tmp_path):
    source = shutil.copytree(odd_kit, tmp_path / "kit") / language / LANGUAGES[language].detector
    source.write_text(source.read_text().replace(right, wrong))
    status, printed = kits.run_checker(tmp_path / "kit", language)
    assert (status, printed.startswith("FAIL wide: "), words in printed) == (1, True, True)


@pytest.mark.slow
@pytest.mark.parametrize("file", ["model.onnx", "model_qdq.onnx"])
def test_the_code_for_yolov5_finds_the_planted_objects(file, ssd_release, tmp_path):
    release = ssd_release("yolo_v5", paths=["onnx_yolo", "onnx_yolo_qdq"])
    kits.assert_passes_in_every_language(tmp_path, release / "onnx" / file)
    truth = json.loads((release / "annotations.json").read_text())
    photo = release / "images" / truth["images"][0]["file_name"]
    planted = [a["bbox"] for a in truth["annotations"] if a["image_id"] == truth["images"][0]["id"]]
    found = [each for each in kits.detect_with_python(tmp_path, photo) if each.score > 0.5]
    assert len(found) == len(planted) > 0
    for x, y, width, height in planted:
        errors = abs(np.array([each[3:] for each in found]) - (x, y, x + width, y + height))
        assert errors.max(axis=1).min() < 0.25 * width

    assert inspect(tmp_path, release / "onnx" / file) == (0, [])
    ((_, scores, _),) = run_snippets(tmp_path, photo).values()
    assert scores[: len(found)] == pytest.approx([each.score for each in found])


@pytest.mark.slow
def test_thresholds_that_are_inputs_are_named_and_fed(ssd_release, tmp_path):
    release = ssd_release("torchvision", paths=["onnx_float"])
    fixed, photo = release / "onnx" / "model_float.onnx", release / "images" / "crowded.png"
    model = ssd_layouts.with_thresholds_as_inputs(fixed, tmp_path / "model.onnx")
    (code,) = kits.assert_passes_in_every_language(tmp_path / "kit", model).code
    assert all('"iou", float32 [1]. Set it too' in f.read_text() for f in code.files.values())
    found = kits.detect_with_python(tmp_path / "kit", photo)
    assert inspect(tmp_path, model) == (0, [])
    ((_, scores, _),) = run_snippets(tmp_path, photo).values()
    assert scores == pytest.approx([each.score for each in found]) != []
