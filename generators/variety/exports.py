"""The exports that a varied release can hold."""

from dataclasses import dataclass, replace
from typing import Any

from generators.judge.comparison import EIGHT_BIT, FLOAT16, FLOAT32, Tolerance
from generators.judge.runtimes import TF1_ORDER, TF2_ORDER
from generators.paths import PATHS, ExportPath


@dataclass(frozen=True)
class Export:
    path: ExportPath
    tolerance: Tolerance = FLOAT32

    @property
    def order(self) -> tuple[str, ...]:
        return TF2_ORDER if self.path.exporter == "tflite.tf2_route" else TF1_ORDER

    @property
    def can_be_reordered(self) -> bool:
        # Rewriting a YOLO model's TFLite file would drop the metadata at its end.
        return self.path.file.endswith((".tflite", "graph.pb")) and "yolo" not in self.path.name


def _tflite(name: str, tolerance: Tolerance = FLOAT32) -> Export:
    """Return a TFLite export with regular NMS, since the default NMS rightly gets a warning."""
    path = PATHS[f"tflite_{name}"]
    return Export(replace(path, options=path.options | {"regular_nms": True}), tolerance)


def _onnx(name: str, function: str, tolerance: Tolerance = FLOAT32, **options: Any) -> Export:
    file, exporter = f"onnx/model_{name}.onnx", f"onnx_forms.{function}"
    return Export(ExportPath(f"onnx_{name}", file, "", exporter, (), options), tolerance)


FROM_TENSORFLOW = (
    _tflite("float"),
    _tflite("fp16", FLOAT16),
    _tflite("dynamic", EIGHT_BIT),
    _tflite("uint8", EIGHT_BIT),
    _tflite("int8", EIGHT_BIT),
    _tflite("tf2_float"),
    Export(PATHS["frozen_graph"]),
    Export(PATHS["saved_model"]),
    Export(PATHS["ir_fp32"]),
    Export(PATHS["ir_fp16"], FLOAT16),
    Export(PATHS["ir_detection_output"]),
    Export(PATHS["onnx_tf2onnx"]),
    _onnx("tf2onnx_ort_all", "optimized", level="ALL", from_tensorflow=True),
)
FROM_ONNX = (
    Export(PATHS["onnx_float"]),
    Export(PATHS["onnx_fp16"], FLOAT16),
    _onnx("ort_basic", "optimized", level="BASIC"),
    _onnx("ort_extended", "optimized", level="EXTENDED"),
    _onnx("ort_all", "optimized", level="ALL"),
    # With unsigned weights, the quantizer loses the biases of a decayed layer: a real fault.
    _onnx("qdq", "qdq", EIGHT_BIT, signed_weights=True),
    _onnx("qoperator", "qdq", EIGHT_BIT, signed_weights=True, operators=True),
    _onnx("dynamic", "dynamic", EIGHT_BIT),
    Export(PATHS["ir_from_onnx"]),
)
_YOLO_QDQ = replace(PATHS["onnx_yolo_qdq"], options={"signed_weights": True})
OF_YOLO = (
    *(Export(path) for name, path in PATHS.items() if "yolo" in name and "qdq" not in name),
    Export(_YOLO_QDQ, EIGHT_BIT),
)
EXPORTS = {export.path.name: export for export in (*FROM_TENSORFLOW, *FROM_ONNX, *OF_YOLO)}
CLASSIFIER = ExportPath("classifier", "classifier.tflite", "", "mistakes.classifier", ())
