"""On real models, ssdgate claims only what its evidence shows, and its repairs lose nothing."""

import re
import shutil
from contextlib import closing

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from msgspec import structs
from onnxruntime.quantization import QuantType, quantize_dynamic

from ssdgate import api
from ssdgate.base.findings import Outcome
from ssdgate.base.remedies import QuantizePerChannel
from ssdgate.checks.rules import paired
from ssdgate.diagnosis import layers
from ssdgate.evaluation.session import Session
from ssdgate.formats.onnx import patching
from ssdgate.formats.onnx.exporting import unlist_weights
from ssdgate.formats.tflite import model as tflite
from ssdgate.release.request import Target
from ssdgate.report.summary import Summary
from support.editing import Flatbuffer, edited_tflite
from support.repairing import actions, exporting, fixing, run_all, trouble
from support.running import causes, check_all, findings, request

MISCALIBRATED = {"tf2": "calibration_0_255", "retrained": "calibration_0_1"}


def highest_score(path):
    """Work out what the range of the sigmoid's input allows, without ssdgate's readers."""
    file = Flatbuffer(path.read_bytes())
    kinds = [max(c.builtinCode, c.deprecatedBuiltinCode) for c in file.model.operatorCodes]
    sigmoid = schema.BuiltinOperator.LOGISTIC
    (operator,) = (op for op in file.main.operators if kinds[op.opcodeIndex] == sigmoid)
    coding = file.main.tensors[operator.inputs[0]].quantization
    return 1 / (1 + np.exp(-(127 - coding.zeroPoint[0]) * coding.scale[0]))


def test_inspect_states_the_highest_score_of_an_8_bit_file(corpus):
    folder = corpus / "tf2/healthy/tflite"
    files = folder / "model_float.tflite", folder / "model_uint8.tflite"
    stated = [api.inspect(file).artifacts[0].highest_score for file in files]
    assert stated == [None, pytest.approx(highest_score(files[1]))]
    assert stated[1] < 0.9  # TensorFlow's converter cut the range to what calibration saw


def test_the_layers_of_a_file_that_is_sorted_by_name_come_in_execution_order(corpus):
    kernels = tflite.read(corpus / "public/models/traffic_automl/traffic_model.tflite").convs()
    places = {kernel.node: place for place, kernel in enumerate(kernels)}
    assert [*map(int, places)] != sorted(map(int, places))
    assert all(places[feeder] < places[k.node] for k in kernels for feeder in k.feeders)


@pytest.fixture(scope="module")
def repaired(corpus, tmp_path_factory):
    root, retrained = tmp_path_factory.mktemp("claims"), corpus / "retrained"
    images, graph = retrained / "images", retrained / "healthy/frozen_inference_graph.pb"
    asked = {}
    for table, fault in MISCALIBRATED.items():
        model = corpus / table / "faulty" / fault
        asked[f"{table} images"] = request(model, images=corpus / table / "images")
        asked[f"{table} scenes"] = request(model)
    asked["ONNX"] = request(
        corpus / "pytorch/faulty/calibrated-0-255", reference=corpus / "pytorch/healthy/model.onnx"
    )
    # No IR that today's OpenVINO writes suits this target, so the new one is taken back.
    shutil.copy(graph, root)
    shutil.copytree(retrained / "faulty/mo_wrong_transformations_config", root / "mo")
    asked["config"] = request(
        root / graph.name, root / "mo", targets=(Target.parse("openvino==2021.4"),)
    )
    wanted = {name: fixing(one, root / name) for name, one in asked.items()}
    decayed = request(corpus / "repairs/dead-layer", images=images)
    wanted["decayed"] = exporting(decayed, root / "decayed", "tflite-uint8", "tflite-fp16")
    return root, run_all(wanted)


@pytest.mark.slow
@pytest.mark.parametrize("table", MISCALIBRATED)
@pytest.mark.parametrize(("pictures", "verdict"), [("images", "pass"), ("scenes", "inconclusive")])
def test_a_recalibrated_file_can_give_any_score(table, pictures, verdict, repaired):
    root, repairs = repaired[0], repaired[1][f"{table} {pictures}"]
    assert (repairs.verdict, "recalibrate" in actions(repairs)) == (verdict, True), trouble(repairs)
    assert highest_score(next((root / f"{table} {pictures}").glob("*.tflite"))) > 0.99
    assert ("calibrated on generated scenes" in " ".join(trouble(repairs))) == (
        pictures == "scenes"
    )


@pytest.mark.slow
def test_a_new_export_and_a_recalibrated_onnx_file_can_too(repaired):
    root, done = repaired
    assert highest_score(root / "decayed/model_uint8.tflite") > 0.99
    assert actions(done["ONNX"]) == {"recalibrate"}
    assert (api.inspect(root / "ONNX").artifacts[0].highest_score or 1) > 0.99


@pytest.mark.slow
def test_a_config_returns_when_the_file_in_its_stead_is_taken_back(repaired):
    root, repairs = repaired[0], repaired[1]["config"]
    written = {path.name for path in (root / "config").rglob("*.*")}
    assert written == {"frozen_inference_graph.pb", *(p.name for p in (root / "mo").iterdir())}
    assert (repairs.verdict, repairs.changes) == ("fail", ())
    assert any(left.cause == "mo-config-mismatch" for left in repairs.unrepaired)


@pytest.mark.slow
def test_decayed_layers_cause_no_alarm_and_no_second_cause(repaired, corpus, tmp_path):
    assert trouble(repaired[1]["decayed"]) == []
    graph, exports = corpus / "repairs/dead-layer", repaired[0] / "decayed"
    with edited_tflite(exports / "model_uint8.tflite", tmp_path / "scales.tflite") as file:
        file.set_options(w_scale=1.0, h_scale=1.0)
    images = corpus / "retrained/images"
    reports = check_all(
        {
            "exports": request(exports, images=images),
            "scales": request(graph, tmp_path / "scales.tflite", images=images),
        }
    )
    assert (reports["exports"].verdict, causes(reports["scales"])) == ("pass", {"box-coder"})


@pytest.mark.slow
def test_a_lone_failure_is_repaired_even_if_it_is_milder_beside_its_twin(corpus, tmp_path):
    """Near a tolerance, the second round of the gate can call the same error inconclusive."""

    def with_a_mild_second_round(session):
        lone = request(corpus / "retrained/faulty/calibration_dark_images")
        job = fixing(lone, tmp_path / "out")(session)
        second = yield job.send((yield next(job)))
        assert second.verdict == "fail"
        milder = (
            structs.replace(f, outcome=Outcome.INCONCLUSIVE) if f.outcome == "fail" else f
            for f in second.findings
        )
        report = structs.replace(second, findings=tuple(milder))
        try:
            while True:
                report = yield job.send(report)
        except StopIteration as ending:
            return ending.value

    (repairs,) = run_all({"": with_a_mild_second_round}).values()
    assert "recalibrate" in actions(repairs)


@pytest.fixture(scope="module")
def reports(corpus, tmp_path_factory):
    root, retrained = tmp_path_factory.mktemp("evidence"), corpus / "retrained"
    photos, healthy = corpus / "public/photos/coco", retrained / "healthy"
    with edited_tflite(healthy / "tflite/model_float.tflite", root / "loose.tflite") as file:
        file.set_options(nms_iou_threshold=0.99)
    retinaface = corpus / "strangers/retinaface_three_heads/FaceDetector.onnx"
    # It agrees with the original on any input in -1..1, but its network takes 0..255.
    clipped = onnx.load(retinaface)
    image = clipped.graph.input[0].name
    for node in clipped.graph.node:
        node.input[:] = ["clipped" if name == image else name for name in node.input]
    limit = patching.constant(clipped, np.full((1, 3, 640, 640), 3, np.float32))
    clipped.graph.node.insert(0, onnx.helper.make_node("Min", [image, limit], ["clipped"]))
    onnx.save(clipped, root / "clipped.onnx")
    return check_all(
        {
            "loose": request(root / "loose.tflite", images=retrained / "images"),
            "clipped": request(retinaface, root / "clipped.onnx", images=photos),
            "rescored": request(
                healthy / "frozen_inference_graph.pb",
                healthy / "tflite/model_float.tflite",
                images=retrained / "images",
                annotations=retrained / "instances.json",
            ),
        }
    )


@pytest.mark.slow
def test_copies_of_one_box_are_blamed_on_the_iou_limit_and_not_on_the_cap(reports):
    (warning,) = findings(reports["loose"], "warn")
    assert (warning.cause, warning.remedy.option) == ("nms-mode", "iou")
    assert "several copies of one box" in warning.message


@pytest.mark.slow
def test_agreement_under_another_scaling_is_no_pass(reports):
    assert reports["clipped"].verdict != "pass"
    assert not findings(reports["clipped"], "pass", check="heads")


@pytest.mark.slow
def test_a_dynamic_range_file_gets_true_layer_errors_and_its_true_cause(corpus, tmp_path):
    source = corpus / "public/models/ultraface_slim/version-slim-320.onnx"
    unlist_weights(model := onnx.load(source))
    quantize_dynamic(model, tmp_path / "dynamic.onnx", weight_type=QuantType.QUInt8)
    asked = request(source, tmp_path / "dynamic.onnx", images=corpus / "public/photos/coco")
    with closing(Session([asked])) as session:
        (survey,) = session.evaluations
        survey.run(survey.cases)
        experiment = paired(survey.cases[1])
        errors = layers.layer_errors(experiment)
        (found,) = layers.explain_layers(experiment, errors)
    assert (errors[0].error < 0.1, len(errors) > 30) == (True, True)
    assert max(layer.error for layer in errors) < 1
    assert (found.cause, found.fix) == ("quantization-loss", QuantizePerChannel())


@pytest.mark.slow
def test_the_report_shows_the_map_that_an_export_was_held_to(reports):
    reference, export = (entry.accuracy for entry in reports["rescored"].artifacts)
    figures = reference.map, export.map, export.reference_map
    assert [round(figure, 3) for figure in figures] == [0.797, 0.727, 0.727]
    (note,) = Summary(reports["rescored"]).notes
    assert re.search(r"model_float.tflite is judged against 0\.727.*0\.797", note)
