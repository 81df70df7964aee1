"""Each check, on a real file with the one mistake that it exists to catch."""

import json
import shutil

import numpy as np
import pytest

from support.editing import edited_graph, edited_tflite, write_crashing_tflite
from support.running import causes, check_all, failed_checks, findings, request

TFLITE_OPTIONS = {
    "cap": {"max_detections": 1},
    "threshold": {"nms_score_threshold": 0.95},
    "box scales": {"h_scale": 4.0},
}


def tflite_cases(release, model, folder):
    with edited_tflite(model, folder / "weights") as file:
        file.floats(file.first_conv.inputs[1])[:] *= 0.3
    with edited_tflite(model, folder / "logits") as file:
        file.postprocess.inputs[1] = file.producer(file.postprocess.inputs[1]).inputs[0]
    with edited_tflite(model, folder / "output order") as file:
        file.main.outputs = file.main.outputs[[2, 0, 3, 1]]
    with edited_tflite(model, folder / "no count") as file:
        file.main.outputs = file.main.outputs[:3]
    with edited_tflite(model, folder / "two classes a box") as file:
        file.set_options(max_classes_per_detection=2)
    for name, options in TFLITE_OPTIONS.items():
        with edited_tflite(model, folder / name) as file:
            file.set_options(**options)
    write_crashing_tflite(model, folder / "crash")
    uint8 = release / "tflite" / "model_uint8.tflite"
    for case in folder.iterdir():
        yield case.name, request(model, case, reference=model, images=release / "images")
    yield "crash", request(folder / "crash", model, uint8, images=release / "images")
    yield "cap, no images", request(model, folder / "cap")
    yield (
        "cap in the reference",
        request(model, reference=folder / "cap", images=release / "images"),
    )
    yield "slow", request(model, uint8, max_latency_ms=1e-4)
    yield "fast", request(model, uint8, max_latency_ms=60_000)
    yield (
        "strict",
        request(
            release / "frozen_inference_graph.pb", model, images=release / "images", strict=True
        ),
    )


def graph_cases(release, folder):
    source = release / "frozen_inference_graph.pb"
    with edited_graph(source, folder / "shapes") as graph:
        graph.node("detection_boxes").input[0] = "detection_scores"
    with edited_graph(source, folder / "class offset") as graph:
        graph.apply("detection_classes", "Sub", 1)
    with edited_graph(source, folder / "count") as graph:
        graph.apply("num_detections", "AddV2", 50)
    with edited_graph(source, folder / "moved boxes") as graph:
        graph.apply("detection_boxes", "Mul", 0.8)
    with edited_graph(source, folder / "pixels") as graph:
        graph.apply("detection_boxes", "Mul", 128)
    for case in folder.iterdir():
        yield case.name, request(source, case, reference=source, images=release / "images")
    with edited_graph(source, folder / "noisy") as graph:
        graph.rename("Preprocessor/sub", "scaled")
        shape = graph.constant("one", np.int32([1]))
        graph.add("noise", "RandomUniform", shape, T="INT32", dtype="FLOAT")
        graph.add("Preprocessor/sub", "AddV2", "scaled", "noise", T="FLOAT")
    yield "noisy", request(folder / "noisy", fuzz=1)


def golden_cases(release, model, folder):
    def copy(name):
        shutil.copytree(
            release, folder / name, ignore=shutil.ignore_patterns("*.pb", "openvino", "*uint8*")
        )
        return folder / name

    with edited_tflite(model, copy("one weight") / "tflite" / model.name) as file:
        kernel = file.floats(file.first_conv.inputs[1])
        kernel.flat[np.argmax(np.abs(kernel))] *= 0.9
    with edited_tflite(model, copy("one anchor") / "tflite" / model.name) as file:
        file.floats(file.postprocess.inputs[2])[0, 0] += (
            0.01  # the crowded scene has an object here
        )
    for name in ("one golden value", "golden hash"):
        path = copy(name) / "golden.json"
        golden = json.loads(path.read_text())
        if name == "golden hash":
            golden["weights_sha256"] = "0" * 64
        else:
            golden["cases"][0]["class_blind"][0]["score"] -= 0.001
        path.write_text(json.dumps(golden))
    copy("golden untouched")
    for case in folder.iterdir():
        yield case.name, request(case)


@pytest.fixture(scope="module")
def reports(release, float_model, tmp_path_factory):
    return check_all(
        dict(tflite_cases(release, float_model, tmp_path_factory.mktemp("tflite")))
        | dict(graph_cases(release, tmp_path_factory.mktemp("graph")))
        | dict(golden_cases(release, float_model, tmp_path_factory.mktemp("golden")))
    )


@pytest.mark.parametrize(
    ("case", "checks", "words"),
    [
        ("crash", {"load"}, "crashes the tflite runtime"),
        ("no count", {"load"}, "does not return the count"),
        ("shapes", {"shapes"}, "boxes float32[1, 10]"),
        ("logits", {"scores"}, "not in [0, 1]"),
        ("class offset", {"scores"}, "a class is 0"),
        ("count", {"scores"}, "does not fit 10 slots"),
        ("weights", {"heads", "detections"}, "ahead of NMS"),
        ("box scales", {"heads", "detections"}, "box scales are 10, 10, 4, 5, not 10, 10, 5, 5"),
        ("moved boxes", {"postprocess", "detections"}, "Replaying its NMS does not give"),
        ("cap", {"postprocess"}, "keeps at most 1"),
        ("threshold", {"postprocess"}, "threshold of 0.95"),
        ("noisy", {"fuzz"}, "another result each time"),
        ("slow", {"latency"}, "the budget is 0.0001 ms"),
        ("strict", {"postprocess"}, "ignores classes"),
        ("one weight", {"golden"}, "outputs differ from the goldens"),
        ("one anchor", {"golden", "source"}, "outputs differ from the goldens"),
        ("one golden value", {"golden"}, "outputs differ from the goldens"),
        ("golden hash", {"golden"}, "other weights"),
    ],
)
def test_mistake_fails_its_check_and_no_other(case, checks, words, reports):
    report = reports[case]
    assert report.verdict == "fail"
    assert failed_checks(report) == checks
    assert any(words in failure.message and failure.fix for failure in findings(report, "fail"))


@pytest.mark.parametrize("case", ["output order", "two classes a box", "fast", "golden untouched"])
def test_harmless_difference_passes(case, reports):
    assert reports[case].verdict == "pass", findings(reports[case])


def test_boxes_in_pixels_are_read_rightly_and_noted(reports):
    report = reports["pixels"]
    assert (report.verdict, causes(report, "warn")) == ("pass", {"box-units"})
    assert findings(report, "pass", check="detections", artifact="pixels")
    assert report.artifacts[1].contract["box_units"].value == "pixels"


def test_other_files_are_still_checked_after_a_crash(reports):
    assert causes(reports["crash"]) == {"corrupt-file"}
    assert findings(reports["crash"], "pass", check="heads", artifact="uint8")


def test_odd_cap_cannot_be_costed_on_generated_scenes(reports):
    assert reports["cap, no images"].verdict == "inconclusive"


def test_cap_in_the_reference_is_blamed_on_the_reference(reports):
    (failure,) = findings(reports["cap in the reference"], "fail")
    assert (failure.cause, failure.artifact.rpartition("/")[2]) == ("detection-cap", "cap")


def test_latency_passes_only_against_a_budget(reports):
    assert len(findings(reports["fast"], "pass", check="latency")) == 2
    assert not findings(reports["output order"], check="latency")
    assert all(artifact.latency_ms > 0 for artifact in reports["output order"].artifacts)
