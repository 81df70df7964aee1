"""A check that could not run, or that rests on a guess, is never a pass."""

import shutil

import numpy as np
import pytest

from support.editing import edited_graph, edited_tflite, strip_postprocessing
from support.running import check_all, findings, request


@pytest.fixture(scope="module")
def reports(release, float_model, uint8_model, tmp_path_factory):
    folder, graph = tmp_path_factory.mktemp("evidence"), release / "frozen_inference_graph.pb"
    images = release / "images"
    for name in ("dead", "dead twin"):
        with edited_tflite(float_model, folder / name) as file:
            file.floats(file.first_conv.inputs[1])[:] = 0
            file.model.description = name
    with edited_graph(graph, folder / "no heads") as edited:
        edited.rename("raw_detection_boxes", "other")
        edited.apply("detection_scores", "Mul", 0.999)  # so that no traced tap can be confirmed
    with edited_graph(graph, folder / "soft nms") as edited:
        for node in edited.proto.node:
            if node.name.endswith("soft_nms_sigma"):
                node.attr["value"].tensor.float_val[:] = [0.5]
    strip_postprocessing(float_model, folder / "raw", input_name=b"data")
    strip_postprocessing(float_model, folder / "raw twin", input_name=b"data")
    with edited_tflite(float_model, folder / "bgr") as file:
        kernel = file.floats(file.first_conv.inputs[1])
        kernel[:] = kernel[..., ::-1].copy()
    with edited_tflite(folder / "raw", folder / "raw pixels") as file:
        kernel = file.floats(file.first_conv.inputs[1])
        live = abs(kernel).max(axis=(1, 2, 3)) > 1
        kernel[live] /= 127.5  # their weights sum to zero, so the mean needs no correction
        kernel[~live] = 0
    with edited_tflite(folder / "raw pixels", folder / "raw hidden") as file:
        # One large filter that pixels never switch on hides the scale from its first layer.
        file.floats(file.first_conv.inputs[1])[np.flatnonzero(~live)[0]] = -1
    with edited_tflite(float_model, folder / "no texture") as file:
        kernel = file.floats(file.first_conv.inputs[1])
        kernel[abs(kernel).max(axis=(1, 2, 3)) <= 1] = 0
    shutil.copy(float_model, folder / "copy")
    with edited_tflite(float_model, folder / "outside") as file:
        file.floats(file.postprocess.inputs[2])[:, :2] += 1.4
    with edited_tflite(folder / "outside", folder / "outside too") as file:
        file.model.description = "another file"
    for name in ("traced", "traced too"):
        with edited_graph(graph, folder / name) as edited:
            edited.rename("raw_detection_boxes", name.replace(" ", "_"))
            edited.apply("Postprocessor/convert_scores", "Mul", 1)
            for node in edited.proto.node:
                if node.name.endswith("score_threshold"):
                    node.attr["value"].tensor.float_val[:] = [0.9999]
    (folder / "labels.txt").touch()
    with edited_tflite(float_model, folder / "unused") as file:
        np.save(folder / "anchors.npy", file.floats(file.postprocess.inputs[2]))
    strip_postprocessing(folder / "dead", folder / "raw dead", input_name=b"data")
    for name in (raw_files := ("raw", "raw pixels", "raw hidden", "raw dead")):
        declared = f'[[artifact]]\npath = "{name}"\nanchors = "anchors.npy"'
        (folder / f"{name}.toml").write_text(declared)
    (folder / "bgr.toml").write_text('[[artifact]]\npath = "bgr"\nchannels = "bgr"\n')
    for name in ("blank", "broken", "mixed"):
        (folder / f"{name} images").mkdir()
    shutil.copy(images / "empty.png", folder / "blank images")
    shutil.copy(images / "crowded.png", folder / "mixed images")
    for name in ("broken", "mixed"):
        (folder / f"{name} images" / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    return check_all(
        {
            "lone": request(float_model, folder / "labels.txt"),
            "copy": request(float_model, folder / "copy", images=images),
            "outside": request(folder / "outside", folder / "outside too", images=images),
            "traced": request(folder / "traced", folder / "traced too"),
            **{
                f"mAP of {name}": request(
                    folder / name,
                    release / "label_map.pbtxt",
                    images=images,
                    annotations=release / "annotations.json",
                    config=folder / f"{name}.toml",
                )
                for name in raw_files
            },
            "dead": request(folder / "dead", folder / "dead twin"),
            "no heads": request(folder / "no heads", float_model, images=images),
            "no heads, blank": request(
                folder / "no heads", float_model, images=folder / "blank images"
            ),
            "no readable image": request(float_model, uint8_model, images=folder / "broken images"),
            "one unreadable image": request(graph, float_model, images=folder / "mixed images"),
            "soft nms": request(
                folder / "soft nms", reference=graph, images=folder / "blank images"
            ),
            "raw": request(graph, folder / "raw", images=images),
            "raw twins": request(folder / "raw", folder / "raw twin"),
            "guess": request(folder / "no texture", folder / "raw pixels", images=images),
            "bgr": request(graph, folder / "bgr"),
            "bgr, declared": request(graph, folder / "bgr", config=folder / "bgr.toml"),
        }
    )


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("lone", "they change with the image. Nothing shows that its weights, anchors and"),
        ("copy", "apart from copies of it"),
        ("outside", "does not even agree with itself"),
        ("traced", "No detection confirms which tensors enter NMS"),
        ("mAP of raw hidden", "with RGB in -1..1, which was the guess, and 0.6"),
        ("no heads, blank", "too few to judge"),
        ("soft nms", "NMS cannot be replayed"),
        ("no readable image", "1 of 1 image could not be read: cut.jpg"),
        ("guess", "0.00 with RGB in 0..255"),
    ],
)
def test_too_little_evidence_is_inconclusive(case, words, reports):
    assert reports[case].verdict == "inconclusive"
    assert any(words in f.message and f.fix for f in findings(reports[case], "inconclusive"))


def test_small_weights_in_the_first_layer_show_that_a_model_takes_pixels(reports):
    report = reports["mAP of raw pixels"]
    assert (report.verdict, report.artifacts[0].contract["normalization"].value) == (
        "pass",
        "0..255",
    )


@pytest.mark.parametrize(("case", "files"), [("mAP of raw dead", 1), ("dead", 2)])
def test_a_model_that_ignores_the_image_fails_for_that_alone(case, files, reports):
    messages = [failure.message for failure in findings(reports[case], "fail")]
    assert ["It ignores the image" in message for message in messages] == [True] * files
    assert not findings(reports[case], check="heads")


def test_the_map_of_such_a_model_rests_on_a_guess(reports):
    doubts = findings(reports["mAP of raw dead"], "inconclusive")
    assert any("is a guess" in finding.message for finding in doubts)


def test_detections_decide_when_heads_cannot_be_tapped(reports):
    assert reports["no heads"].verdict == "pass"
    assert not findings(reports["no heads"], check="heads")
    assert findings(reports["no heads"], "pass", check="detections")


def test_empty_side_file_is_named(reports):
    assert "labels.txt is empty" in findings(reports["lone"], "warn")[0].message


def test_unreadable_image_is_named(reports):
    (warning,) = findings(reports["one unreadable image"], "warn", check="evidence")
    assert "cut.jpg" in warning.message


def test_raw_heads_are_decoded_with_the_anchors_of_the_reference(reports):
    assert reports["raw"].verdict == "pass"
    assert findings(reports["raw"], "pass", check="detections")


def test_label_map_tells_raw_heads_that_they_have_a_background_column(reports):
    assert reports["mAP of raw"].verdict == "pass"
    assert any("depends on a guess" in f.message for f in findings(reports["mAP of raw"], "pass"))


def test_raw_heads_alone_are_compared_as_tensors(reports):
    (finding,) = findings(reports["raw twins"], "pass", check="heads")
    assert "as tensors" in finding.message


def test_contract_is_never_fitted_but_may_be_declared(reports):
    assert (reports["bgr"].verdict, reports["bgr, declared"].verdict) == ("fail", "pass")
