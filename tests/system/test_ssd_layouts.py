"""SSDs with landmarks, with outputs for each feature map, in one output, or with NMS inputs."""

import numpy as np
import onnx
import pytest

from ssdgate.formats.onnx.model import read
from support import ssd_layouts
from support.running import check_all, findings, request
from support.small_onnx import build, filters, node

LAYOUTS = ("rows by map", "grids", "one output")


@pytest.fixture(scope="module")
def reports(tmp_path_factory, ssd_release):
    folder, requests = tmp_path_factory.mktemp("layouts"), {}
    np.save(folder / "anchors.npy", ssd_layouts.anchors())
    reference = ssd_layouts.save(folder / "three.onnx", "three outputs")

    def beside_the_reference(name, layout, **options):
        model = ssd_layouts.save(folder / f"{name}.onnx", layout, **options)
        (config := folder / f"{name}.toml").write_text(
            "".join(
                f'[[artifact]]\npath = "{path.name}"\nanchors = "anchors.npy"\n'
                'mean = 127.5\nstd = 127.5\nscore_converter = "softmax"\nbackground = true\n'
                for path in (reference, model)
            )
        )
        requests[name] = request(reference, model, reference=reference, config=config)

    for layout in LAYOUTS:
        beside_the_reference(layout, layout)
        for head in ("box", "landmark"):
            beside_the_reference(f"{layout}, wrong {head}", layout, padded=head)
    unnamed = ssd_layouts.save(folder / "unnamed.onnx", "one output", named=False)
    requests["unnamed"] = request(reference, unnamed, reference=reference)

    release = ssd_release("torchvision", paths=["onnx_float"])
    fixed = release / "onnx" / "model_float.onnx"
    open_ = ssd_layouts.with_thresholds_as_inputs(fixed, folder / "thresholds.onnx")
    requests["thresholds"] = request(fixed, open_, reference=fixed, images=release / "images")
    return check_all(requests)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_detections(layout, reports):
    report = reports[layout]
    assert (report.verdict, findings(report, "warn")) == ("pass", [])
    assert findings(report, "pass", check="detections")


@pytest.mark.parametrize("head", ["box", "landmark"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_wrong_head_fails(layout, head, reports):
    (failure, *_) = findings(reports[f"{layout}, wrong {head}"], "fail", check="heads")
    assert ("landmarks" in failure.message) == (head == "landmark")


def test_heads_side_by_side_match_the_same_heads_apart(reports):
    assert reports["unnamed"].verdict == "pass"


def test_thresholds_that_are_inputs_get_values_and_are_not_judged(reports):
    report = reports["thresholds"]
    assert (report.verdict, findings(report, "warn")) == ("pass", [])
    assert findings(report, "pass", check="detections")
    assert "iou = 0.6" in report.artifacts[-1].contract["nms_inputs"].value


@pytest.mark.parametrize(
    "channels",
    [(64, 80), (4, 1, 80), (16, 16)],
    ids=["box distributions", "objectness", "boxes or three classes"],
)
def test_grids_of_other_detectors_are_not_taken_for_an_ssd(channels, tmp_path):
    nodes, constants, outputs = [], {}, {}
    for stride, side in ((4, 7), (8, 4)):
        for number, count in enumerate(channels):
            name = f"t{stride}_{number}"
            nodes.append(node("Conv", ["x", f"{name}_w"], [name], strides=[stride] * 2))
            constants[f"{name}_w"], outputs[name] = filters(count, number), [1, count, side, side]
    onnx.save(build(nodes, constants, outputs), tmp_path / "model.onnx")
    assert read(tmp_path / "model.onnx").head.name == "unknown"
