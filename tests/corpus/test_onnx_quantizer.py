"""A YOLO that ONNX Runtime's own quantizer made, with its less usual options, is healthy."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from support.bare import pixels_of
from support.running import check_all, request

pytestmark = pytest.mark.slow


class Calibration:
    def __init__(self, folder):
        images = (pixels_of(path, (160, 160)) for path in sorted(folder.iterdir()))
        self._batches = (np.float32(x.transpose(2, 0, 1)[None] / 255) for x in images)

    def get_next(self):
        return next(({"images": batch} for batch in self._batches), None)


def test_7_bit_weights_and_dynamic_quantization_pass(corpus, tmp_path):
    source, images = corpus / "yolo/healthy/model.onnx", corpus / "yolo/images"
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        source,
        tmp_path / "7_bit.onnx",
        Calibration(images),
        reduce_range=True,
        activation_type=unsigned,
        op_types_to_quantize=["Conv"],
        nodes_to_exclude=[node.name for node in onnx.load(source).graph.node if "dfl" in node.name],
    )
    quantization.quantize_dynamic(source, tmp_path / "dynamic.onnx", weight_type=unsigned)
    (report,) = check_all({"it": request(source, tmp_path, images=images)}).values()
    assert [str(finding) for finding in report.findings if finding.outcome != "pass"] == []
    assert [entry.contract["head"].value for entry in report.artifacts] == ["yolov8"] * 3
