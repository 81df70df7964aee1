"""Real YOLO files get all that an SSD gets. Their table is run in test_strangers.py."""

import shutil

import onnx
import pytest

from ssdgate import api
from support.running import causes, check_all, findings, request

pytestmark = pytest.mark.slow


def declaring(folder, model, head):
    """Copy a model into a folder whose config declares its head."""
    folder.mkdir()
    shutil.copyfile(model, folder / "model.onnx")
    entry = f'[[artifact]]\npath = "model.onnx"\nhead = "{head}"\n'
    (folder / "ssdgate.toml").write_text(f"schema = 1\n{entry}")
    return folder


def disguised(source, target):
    """Save a model whose scores and boxes are multiplied by 1 after its graph has joined them."""
    model = onnx.load(source)
    (output,), last = model.graph.output, model.graph.node[-1]
    (scores,) = (node for node in model.graph.node if last.input[-1] in node.output)
    model.graph.initializer.append(onnx.helper.make_tensor("one", onnx.TensorProto.FLOAT, [], [1]))
    model.graph.node.remove(last)
    model.graph.node.append(onnx.helper.make_node("Mul", [scores.output[0], "one"], ["scaled"]))
    joined = [*last.input[:-1], "scaled"]
    model.graph.node.append(onnx.helper.make_node("Concat", joined, [output.name], axis=1))
    del model.metadata_props[:]
    onnx.save(model, target)
    return target


@pytest.fixture(scope="module")
def reports(corpus, tmp_path_factory):
    files, folder = corpus / "yolo", tmp_path_factory.mktemp("heads")
    model, images = files / "healthy/model.onnx", files / "images"
    odd = disguised(model, folder / "odd.onnx")
    broken = files / "faulty/shared-range/model_int8.onnx"

    def given(*paths, **options):
        return request(*paths, images=images, **options)

    def undecoded(name, export):
        reference = declaring(folder / f"{name} reference", model, "unknown")
        return given(reference, declaring(folder / name, export, "unknown"))

    return check_all(
        {
            "doubtful": given(model, odd),
            "settled": given(model, declaring(folder / "settled", odd, "yolov8")),
            "healthy tensors": undecoded("healthy", files / "healthy/model_int8.onnx"),
            "lost scores": undecoded("broken", broken),
            "lone": given(files / "healthy/model_int8.onnx"),
            "baseline": given(model, baseline=files / "faulty/other-size"),
        }
    )


def test_a_doubtful_head_is_named_and_a_declaration_settles_it(reports):
    (doubt,) = findings(reports["doubtful"], "warn", check="shapes")
    assert "head" in doubt.fix
    assert not findings(reports["doubtful"], "pass", check="detections")
    assert reports["settled"].verdict == "pass"
    assert findings(reports["settled"], "pass", check="detections")


def test_boxes_in_pixels_do_not_hide_lost_scores_in_an_unknown_head(reports):
    assert reports["healthy tensors"].verdict == "pass"
    assert findings(reports["lost scores"], "fail")


def test_a_lone_8_bit_file_is_compared_with_its_dequantized_weights(reports):
    assert findings(reports["lone"], "pass", check="twin")


def test_another_input_size_fails_against_the_baseline(reports):
    assert findings(reports["baseline"], "fail", check="baseline")


def test_fuzzing_latency_and_the_html_report(corpus, tmp_path):
    files, page = corpus / "yolo", tmp_path / "report.html"
    models = files / "healthy/model.onnx", files / "healthy/model_openvino_model"
    paths = *models, files / "faulty/ir-reversed"
    report = api.check(*paths, images=files / "images", fuzz=3, max_latency_ms=5000, html=page)
    assert causes(report) == {"channel-order"}
    for check in ("fuzz", "latency"):
        assert findings(report, "pass", check=check, artifact="model_openvino_model")
    assert "red_disc" in page.read_text("utf-8")
