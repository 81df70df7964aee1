"""The five reports that the project exists to answer, from the user's files to cause and fix."""

import shutil
from pathlib import Path

import pytest

from ssdgate.release.request import Target
from support.editing import edited_tflite
from support.repairing import fixing, run_all, trouble
from support.running import check_all, findings, inspect, request


@pytest.fixture(scope="module")
def files(corpus):
    return corpus / "retrained"


@pytest.fixture(scope="module")
def graph(files):
    return files / "healthy" / "frozen_inference_graph.pb"


@pytest.fixture(scope="module")
def fixes(files, graph, tmp_path_factory):
    def declaring(model, lines):
        config = tmp_path_factory.mktemp("report") / "ssdgate.toml"
        config.write_text(f"[[artifact]]\npath = '{model}'\n{lines}")
        return request(graph, model, images=files / "images", config=config)

    model = tmp_path_factory.mktemp("report") / "detect.tflite"
    with edited_tflite(files / "faulty/dummy_quant_default_ranges/model.tflite", model) as file:
        file.set_options(nms_score_threshold=0.3)
    ir = files / "healthy/openvino/FP16_bgr/frozen_inference_graph.xml"
    reports = check_all(
        {
            "000": declaring(model, "reads_count = false"),
            "000, annotated": request(
                model, images=files / "images", annotations=files / "instances.json"
            ),
            "000, as its own baseline": request(model, baseline=model),
            "calibrated on 0..1, alone": request(
                files / "faulty/calibration_0_1", files / "pipeline.config"
            ),
            "calibrated on 0..1, beside float": request(
                files / "healthy/tflite/model_float.tflite",
                files / "faulty/calibration_0_1",
                images=files / "images",
            ),
            "002": declaring(ir, "channels = 'bgr'\nmean = 127.5\nstd = 127.5"),
        }
    )
    return {
        number: {(f.cause, f.check): f.fix for f in findings(report, "fail")}
        for number, report in reports.items()
    }


def test_000_sixteen_detections_on_any_image_and_scores_of_5e35(fixes):
    assert {cause for cause, _ in fixes["000"]} == {"dummy-ranges", "unwritten-slots"}
    assert "Drop --default_ranges_min" in fixes["000"]["dummy-ranges", "heads"]
    assert "first `count` rows" in fixes["000"]["unwritten-slots", "contract"]


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("000, annotated", "dummy-ranges"),
        ("000, as its own baseline", "dummy-ranges"),
        ("calibrated on 0..1, alone", "input-range"),
        ("calibrated on 0..1, beside float", "input-range"),
    ],
)
def test_what_one_file_shows_fails_it_whatever_else_is_given(case, cause, fixes):
    assert cause in {named for named, _ in fixes[case]}


@pytest.mark.parametrize("config", ["ssd_support_api_v1.14.json", "ssd_v2_support.json"])
def test_001_model_optimizer_fails_to_match_nodes(config, files, graph, tmp_path):
    given = files / "faulty/mo_wrong_transformations_config" / config
    code, (failure,) = inspect(tmp_path, graph, given)
    assert (code, failure["cause"]) == (1, "mo-config-mismatch")
    assert "Use ssd_support_api_v1.15.json" in failure["fix"]
    assert "ovc " in failure["fix"]


def test_002_graph_contains_0_node_then_an_ir_that_detects_nothing(files, fixes, tmp_path):
    code, (failure,) = inspect(tmp_path, files / "training/model.ckpt-600.meta")
    assert (code, failure["cause"]) == (1, "training-graph")
    assert "export_inference_graph.py" in failure["fix"]
    assert {cause for cause, _ in fixes["002"]} == {"normalization"}
    assert "pass the image as 0..255" in fixes["002"]["normalization", "heads"]


def test_003_unicode_decode_error_then_the_edge_tpu_compiler_refuses(files, graph, tmp_path):
    code, (failure,) = inspect(tmp_path, shutil.copy(graph, tmp_path / "graph.pbtxt"))
    assert (code, failure["cause"]) == (1, "text-binary-mismatch")
    assert "frozen already, so skip freeze_graph" in failure["fix"]
    for model in (graph, files / "healthy/tflite/model_float.tflite"):
        code, (failure,) = inspect(tmp_path, model, "--target", "edgetpu")
        assert (code, failure["cause"]) == (1, "not-edgetpu-ready")
        assert "representative_dataset" in failure["fix"]


def test_004_nodedef_mentions_attr_truncate(graph, tmp_path):
    code, (failure,) = inspect(tmp_path, graph, "--target", "tensorflow==1.5")
    assert (code, failure["cause"]) == (1, "version-skew")
    assert "the attribute Truncate of Cast (from 1.11)" in failure["message"]
    assert "tensorflow 1.15 or later" in failure["fix"]
    # What TensorFlow 1.5.0 itself reported, in the corpus's FACTS.md.
    for name in [
        "FusedBatchNormV3",
        "NonMaxSuppressionV5",
        "explicit_paddings",
        "incompatible_shape_error",
        "index_type",
        "batch_dims",
        "half_pixel_centers",
    ]:
        assert name in failure["message"]


@pytest.mark.slow
def test_each_report_ends_in_a_file_that_works(files, graph, tmp_path):
    def given(*paths, target=None):
        platforms = (Target.parse(target),) if target else ()
        return request(*paths, images=files / "images", targets=platforms)

    def beside_the_graph(path, target=None):
        return given(graph, path, target=target)

    faulty = files / "faulty"
    config = faulty / "mo_wrong_transformations_config/ssd_support_api_v1.14.json"
    text_name = Path(shutil.copy(graph, tmp_path / "graph.pbtxt"))
    asked = {
        "000": given(faulty / "dummy_quant_default_ranges/model.tflite"),
        "001": given(graph, config),
        "002": given(graph, faulty / "ir_mean_scale_twice"),
        "003": given(text_name, target="edgetpu"),
        "004": given(graph, target="tensorflow==1.5"),
    }
    done = run_all({number: fixing(asked[number], tmp_path / number) for number in asked})
    assert {number: trouble(repairs) for number, repairs in done.items()} == {n: [] for n in asked}

    def one(number, pattern):
        (path,) = (tmp_path / number).rglob(pattern)
        return path

    reports = check_all(
        {
            "000": beside_the_graph(one("000", "*.tflite")),
            "001": beside_the_graph(one("001", "*.xml")),
            "002": beside_the_graph(one("002", "*.xml")),
            "003": beside_the_graph(one("003", "*.tflite"), "edgetpu"),
            "004": beside_the_graph(one("004", "*.pb")),
        }
    )
    assert {n: report.verdict for n, report in reports.items()} == dict.fromkeys(asked, "pass")
    for number in ("000", "003"):
        entry = reports[number].artifacts[1]
        assert (entry.precision, "uint8" in entry.contract["input"].value) == ("8-bit", True)
    assert inspect(tmp_path, one("004", "*.pb"), "--target", "tensorflow==1.5") == (0, [])
    old, new = reports["004"].artifacts
    assert (new.score_error < 1e-6, new.contract) == (True, old.contract)
