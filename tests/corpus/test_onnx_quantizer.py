"""Files that ONNX Runtime's own quantizer made from real models, with its less usual options."""

import shutil
from functools import partial

import numpy as np
import onnx
import pytest
from onnxruntime import InferenceSession, quantization

from ssdgate.base.scaling import IMAGENET
from support.bare import pixels_of
from support.repairing import fixing, run_all
from support.running import check_all, request

pytestmark = pytest.mark.slow


class Calibration:
    def __init__(self, feeds):
        self.get_next = partial(next, iter(feeds), None)


def feeds_of(folder, name, size, mean, std):
    images = (np.float32(pixels_of(path, size)) for path in sorted(folder.iterdir()))
    return [{name: np.float32((x - mean) / std).transpose(2, 0, 1)[None]} for x in images]


def test_7_bit_weights_and_dynamic_quantization_pass(corpus, tmp_path):
    source, images = corpus / "yolo/healthy/model.onnx", corpus / "yolo/images"
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        source,
        tmp_path / "7_bit.onnx",
        Calibration(feeds_of(images, "images", (160, 160), 0, 255)),
        reduce_range=True,
        activation_type=unsigned,
        op_types_to_quantize=["Conv"],
        nodes_to_exclude=[node.name for node in onnx.load(source).graph.node if "dfl" in node.name],
    )
    quantization.quantize_dynamic(source, tmp_path / "dynamic.onnx", weight_type=unsigned)
    (report,) = check_all({"it": request(source, tmp_path, images=images)}).values()
    assert [str(finding) for finding in report.findings if finding.outcome != "pass"] == []
    assert [entry.contract["head"].value for entry in report.artifacts] == ["yolov8"] * 3


def test_weights_that_one_scale_ruins_get_one_for_each_filter(corpus, tmp_path):
    folder, images = corpus / "hosts/onnx_opset11_int8", corpus / "pytorch/images"
    release = shutil.copytree(folder, tmp_path / "release", copy_function=shutil.copyfile)
    release.chmod(0o755)
    source, faulty, model = (
        release / "heads.onnx",
        "heads_int8.onnx",
        onnx.load(folder / "heads.onnx"),
    )
    # The ReLU hides this filter's outputs, but its size leaves few steps for the others.
    name = [node for node in model.graph.node if node.op_type == "Conv"][2].input[1]
    stored = next(tensor for tensor in model.graph.initializer if tensor.name == name)
    weights = onnx.numpy_helper.to_array(stored).copy()
    weights[0] = -100 * np.abs(weights).max()
    stored.CopyFrom(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, source)
    (port,) = InferenceSession(source).get_inputs()
    feeds = feeds_of(images, port.name, port.shape[:1:-1], IMAGENET.mean, IMAGENET.std)
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        source, release / faulty, Calibration(feeds), activation_type=unsigned
    )

    (repairs,) = run_all({"it": fixing(request(release, images=images), tmp_path / "out")}).values()
    (change,) = repairs.changes
    assert (repairs.verdict, change.cause, change.action) == ("pass", "quantization-loss", "export")
    assert "opset 13 instead of opset 11" in change.description
    exact, old, new = (
        np.concatenate([array.ravel() for array in InferenceSession(file).run(None, feeds[0])])
        for file in (source, release / faulty, tmp_path / "out" / faulty)
    )
    assert np.linalg.norm(new - exact) < 0.1 * np.linalg.norm(exact) < np.linalg.norm(old - exact)
