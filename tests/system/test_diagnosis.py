"""One mistake gives one cause, two give two, and an unknown one gives none."""

from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from generators.faults.table import plant_releases
from ssdgate import checks
from ssdgate.evaluation.session import Session
from ssdgate.runtimes.client import Worker
from support.editing import edited_graph, edited_tflite
from support.running import causes, check_all, findings, request


def swap_channels(file):
    index = file.first_conv.inputs[1]
    tensor, buffer = file.main.tensors[index], file.model.buffers[file.main.tensors[index].buffer]
    buffer.data = np.array(buffer.data).reshape(*tensor.shape, -1)[..., ::-1, :].ravel()


def other_box_scales(file):
    file.set_options(y_scale=5.0, w_scale=3.0)


def other_anchors(file):
    file.floats(file.postprocess.inputs[2])[:, 2:] *= 1.2


def softmax(file):
    operator, code = file.producer(file.postprocess.inputs[1]), schema.OperatorCodeT()
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.SOFTMAX
    operator.opcodeIndex = len(file.model.operatorCodes)
    file.model.operatorCodes.append(code)
    operator.builtinOptionsType = schema.BuiltinOptions.SoftmaxOptions
    operator.builtinOptions = schema.SoftmaxOptionsT()
    operator.builtinOptions.beta = 1.0


def no_converter(file):
    file.postprocess.inputs[1] = file.producer(file.postprocess.inputs[1]).inputs[0]


def retrained(file):
    random = np.random.RandomState(0)
    for operator in file.main.operators[1:8]:
        kernel = file.floats(operator.inputs[1])
        kernel *= random.uniform(0.8, 1.2, kernel.shape)


def retrained_in_8_bits(file):
    """So slightly that the outputs stay within the limits of quantization noise."""
    random = np.random.RandomState(0)
    for operator in file.main.operators[2:12]:
        if len(file.main.tensors[operator.inputs[1]].shape) != 4:
            continue
        buffer = file.model.buffers[file.main.tensors[operator.inputs[1]].buffer]
        weights = np.array(buffer.data).view(np.int8)
        texture = (weights != 0) & (abs(weights) < 100)
        buffer.data = (
            (weights + texture * random.randint(-9, 10, len(weights)))
            .astype(np.int8)
            .view(np.uint8)
        )


def other_bias(file):
    file.floats(file.first_conv.inputs[2])[:] -= 14


def calibrated_on_0_1(file):
    quantization = file.main.tensors[file.main.inputs[0]].quantization
    quantization.scale, quantization.zeroPoint = [1 / 255], [0]


FLOAT_MISTAKES = {
    (swap_channels,): {"channel-order"},
    (other_box_scales,): {"box-coder"},
    (other_anchors,): {"anchors"},
    (softmax,): {"score-converter"},
    (no_converter,): {"score-converter"},
    (retrained,): {"weights-differ"},
    (other_bias,): {"unexplained"},
    (other_anchors, other_box_scales): {"anchors", "box-coder"},
    (retrained, softmax): {"weights-differ", "score-converter"},
    (swap_channels, other_anchors): {"channel-order", "anchors"},
}
UINT8_MISTAKES = {(calibrated_on_0_1,): {"input-range"}, (retrained_in_8_bits,): {"weights-differ"}}
LABELS = "".join(f"item {{ id: {n} name: 'class {n}' }}\n" for n in range(1, 4))
SIDE_FILES = {
    "fits": (LABELS, "pass", None),
    "background at 0": ("item { id: 0 name: 'background' }\n" + LABELS, "pass", None),
    "too many": (LABELS + "item { id: 4 name: 'more' }", "fail", "label-map"),
    "too few": ("item { id: 1 name: 'only' }", "warn", "label-map"),
    "other size": (
        "model { ssd { image_resizer { fixed_shape_resizer { height: 300 width: 300 } } } }",
        "fail",
        "config-mismatch",
    ),
}


def name_of(mistakes):
    return " and ".join(mistake.__name__ for mistake in mistakes)


@pytest.fixture(scope="module")
def reports(release, float_model, uint8_model, tmp_path_factory):
    folder, graph = tmp_path_factory.mktemp("mistakes"), release / "frozen_inference_graph.pb"
    for source, table in ((float_model, FLOAT_MISTAKES), (uint8_model, UINT8_MISTAKES)):
        for mistakes in table:
            with edited_tflite(source, folder / name_of(mistakes)) as file:
                for mistake in mistakes:
                    mistake(file)
    with edited_graph(graph, folder / "sigmoid twice") as edited:
        scores = edited.node("Postprocessor/convert_scores")
        edited.proto.node.add().CopyFrom(scores)
        edited.proto.node[-1].name = scores.input[0] = "first_sigmoid"
    with edited_graph(graph, folder / "names swapped") as edited:
        classes, scores = edited.node("detection_classes"), edited.node("detection_scores")
        classes.name, scores.name = scores.name, classes.name
    with edited_tflite(float_model, folder / "background as a class") as file:
        file.set_options(num_classes=4)
    with edited_tflite(float_model, folder / "newer operator") as file:
        file.model.operatorCodes[0].version = 99
    with edited_tflite(float_model, folder / "other size") as file:
        file.main.tensors[file.main.inputs[0]].shape = np.array([1, 120, 128, 3], np.int32)
    requests = {
        case.name: request(case, reference=graph, images=release / "images")
        for case in folder.iterdir()
    }
    for name, (text, *_) in SIDE_FILES.items():
        (folder / f"{name}.txt").write_text(text)
        requests[f"side {name}"] = request(float_model, folder / f"{name}.txt")
    return check_all(requests)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        *((name_of(m), found) for m, found in (FLOAT_MISTAKES | UINT8_MISTAKES).items()),
        ("sigmoid twice", {"score-converter"}),
        ("names swapped", {"output-order"}),
        ("background as a class", {"class-offset"}),
        ("newer operator", {"version-skew"}),
        ("other size", {"input-size"}),
    ],
)
def test_mistakes_get_their_causes_and_no_other(case, expected, reports):
    assert causes(reports[case]) == expected, findings(reports[case], "fail")


def test_a_cause_that_rests_on_a_rerun_made_the_difference(reports):
    proved = [f for report in reports.values() for f in report.findings if f.after is not None]
    assert {f.cause for f in proved} == {
        "channel-order",
        "box-coder",
        "anchors",
        "score-converter",
        "class-offset",
    }
    assert [f for f in proved if not f.measured > f.limit >= f.after] == []


def test_unexplained_names_the_first_layer_that_differs(reports):
    (failure,) = findings(reports["other_bias"], "fail", check="heads")
    assert "after FeatureExtractor/MobilenetV1/Conv2d_0/" in failure.message


def test_weights_expose_a_checkpoint_that_hides_in_quantization_noise(reports):
    assert findings(reports["retrained_in_8_bits"], "pass", check="detections")


@pytest.mark.parametrize("name", SIDE_FILES)
def test_side_files_are_held_against_the_model(name, reports):
    (finding,) = findings(reports[f"side {name}"], check="side-files")
    assert (finding.outcome, finding.cause) == SIDE_FILES[name][1:]


def test_no_model_is_run_twice_on_the_same_feed(release, float_model, tmp_path, monkeypatch):
    with edited_tflite(float_model, tmp_path / "biased") as file:
        other_bias(file)
    runs, run = Counter(), Worker.run

    def counted(worker, program, image, *, intermediates=False):
        runs[program, intermediates, image.tobytes()] += 1
        return run(worker, program, image, intermediates=intermediates)

    given = request(tmp_path, reference=float_model, images=release / "images")
    with closing(Session([given])) as session:
        survey = session.evaluations[0]
        monkeypatch.setattr(Worker, "run", counted)
        survey.run(survey.cases)
        surveyed = runs.copy()
        finding, *_ = checks.heads_agree(survey.cases[1])
    assert finding.cause == "unexplained"  # so every diagnosis had its turn
    assert (runs - surveyed).keys().isdisjoint(surveyed)
    assert {*(runs - surveyed).values()} == {1}


@pytest.mark.slow
def test_a_feature_map_that_the_converter_made_constant_has_other_weights(tmp_path):
    (release,) = plant_releases(tmp_path, [("fpnlite", 0, ("dead-map",))])
    (report,) = check_all({"it": request(release)}).values()
    assert causes(report) == {"weights-differ"}
    assert any("reads a constant" in finding.message for finding in findings(report, "fail"))
