"""The export paths from a checkpoint, and the models on which `ssdgate toolchain` tests each."""

from dataclasses import dataclass, field, replace
from typing import Any

from generators.specs import Spec

_V1, _LITE, _FPN, _BIG = "mobilenet_v1", "ssdlite_v2", "fpnlite", "ssd300"
_TORCH, _YOLO_V8 = "torchvision", "yolo_v8"
_YOLOS = (_YOLO_V8, "yolo_v5", "yolox")


@dataclass(frozen=True)
class ExportPath:
    name: str
    file: str
    summary: str
    exporter: str  # module and function in `exporters`
    models: tuple[str, ...]
    options: dict[str, Any] = field(default_factory=dict)

    def can_export(self, spec: Spec) -> bool:
        """Return whether it takes this model. An SSD path takes any SSD."""
        return spec.style in self.models if "yolo" in self.exporter else not spec.is_yolo

    @property
    def packages(self) -> list[str]:
        needed = {
            "openvino": self.exporter.startswith("ir."),
            "nncf": self.options.get("int8"),
            "onnx": "onnx" in self.exporter,
            "onnxruntime": "qdq" in self.exporter,
            "tf2onnx": "tf2onnx" in self.exporter,
        }
        return ["tensorflow", *(package for package, wanted in needed.items() if wanted)]


def _tflite(name: str, summary: str, route: str, *models: str, **options: Any) -> ExportPath:
    file = f"tflite/model_{name}.tflite"
    return ExportPath(f"tflite_{name}", file, summary, f"tflite.{route}", models, options)


def _ir(name: str, summary: str, form: str, *models: str, **options: Any) -> ExportPath:
    return ExportPath(
        f"ir_{name}", f"openvino/{name}/model.xml", summary, f"ir.{form}", models, options
    )


def _onnx(name: str, summary: str, form: str, *models: str, **options: Any) -> ExportPath:
    file = f"onnx/model_{name}.onnx"
    return ExportPath(f"onnx_{name}", file, summary, f"onnx_forms.{form}", models, options)


def _yolo_v8(form: str, summary: str) -> ExportPath:
    name, file = f"onnx_yolo_{form}", f"onnx/model_{form}.onnx"
    return ExportPath(name, file, summary, "yolo_onnx.export", (_YOLO_V8,), {"form": form})


_ALL = (
    ExportPath(
        "frozen_graph",
        "frozen_inference_graph.pb",
        "frozen graph, TF1 signature",
        "serving.frozen_graph",
        (_V1, _LITE, _FPN, _BIG),
    ),
    ExportPath(
        "saved_model",
        "saved_model/saved_model.pb",
        "SavedModel, TF2 signature",
        "serving.saved_model",
        (_LITE,),
    ),
    _tflite("float", "TF1 route, float32, fast NMS", "tf1_route", _V1, _BIG),
    _tflite("regular_nms", "TF1 route, float32, regular NMS", "tf1_route", _FPN, regular_nms=True),
    _tflite("fp16", "TF1 route, FP16 weights", "tf1_route", _LITE, precision="fp16"),
    _tflite("dynamic", "TF1 route, dynamic range", "tf1_route", _FPN, precision="dynamic"),
    _tflite("int8", "TF1 route, calibrated, int8 input", "tf1_route", _LITE, precision="int8"),
    _tflite(
        "uint8", "TF1 route, calibrated, uint8 input", "tf1_route", _V1, _BIG, precision="uint8"
    ),
    _tflite("qat", "TF1 route, quantization-aware, uint8", "tf1_route", _V1, precision="qat"),
    _tflite(
        "qat_default_ranges",
        "the same, with default ranges where any are missing",
        "tf1_route",
        _V1,
        precision="qat",
        default_ranges=(0, 6),
    ),
    _tflite(
        "raw_heads", "TF1 route, float32, no post-processing", "tf1_route", _LITE, postprocess=False
    ),
    _tflite(
        "metadata", "TF1 route, float32, with metadata and labels", "tf1_route", _V1, metadata=True
    ),
    _tflite("tf2_float", "TF2 route, float32, fast NMS", "tf2_route", _FPN),
    _tflite(
        "tf2_uint8",
        "TF2 route, calibrated, regular NMS",
        "tf2_route",
        _FPN,
        precision="uint8",
        regular_nms=True,
    ),
    _tflite("tf2_qat", "TF2 route, quantization-aware", "tf2_route", _FPN, precision="qat"),
    _tflite("builtin_nms", "a frozen graph with NonMaxSuppressionV3", "from_serving_graph", _V1),
    _ir("fp32", "from the frozen graph", "convert", _V1),
    _ir("fp16", "from the frozen graph, FP16 weights", "convert", _FPN, fp16=True),
    _ir("saved_model_fp32", "from the SavedModel", "convert", _FPN, source="saved_model"),
    _ir(
        "saved_model_fp16",
        "from the SavedModel, FP16 weights",
        "convert",
        _LITE,
        source="saved_model",
        fp16=True,
    ),
    _ir("detection_output", "NCHW in, [1,1,N,7] out", "detection_output", _BIG),
    _ir(
        "detection_output_bgr",
        "the same, with reversed channels",
        "detection_output",
        _LITE,
        reverse_channels=True,
    ),
    _ir("int8", "NNCF INT8, [1,1,N,7] out", "detection_output", _V1, int8=True),
    _ir(
        "combined_nms",
        "from a graph with CombinedNonMaxSuppression",
        "convert",
        _V1,
        source="combined_nms",
    ),
    _ir("from_tflite", "from a .tflite file with post-processing", "convert", _V1, source="tflite"),
    _onnx("float", "torchvision's form, float32", "end_to_end", _TORCH, _FPN),
    _onnx("fp16", "the same, with FP16 weights", "end_to_end", _TORCH, fp16=True),
    _onnx("external_data", "the same, with a data file", "end_to_end", _TORCH, external_data=True),
    _onnx("qdq", "the same, by ONNX Runtime's quantizer", "qdq", _TORCH),
    _onnx("raw_heads", "float32, no post-processing", "raw_heads", _TORCH),
    _onnx("tf2onnx", "from the frozen graph, by tf2onnx", "by_tf2onnx", _LITE),
    _ir("from_onnx", "from an ONNX file in torchvision's form", "from_onnx", _TORCH),
    ExportPath("onnx_yolo", "onnx/model.onnx", "YOLO, float32", "yolo_onnx.export", _YOLOS),
    _yolo_v8("transposed", "YOLOv8, [1, N, 4 + classes] out"),
    _yolo_v8("split", "YOLOv8, boxes and scores in two outputs"),
    _yolo_v8("dynamic", "YOLOv8, dynamic batch and image size"),
    _yolo_v8("nms", "YOLOv8 with NMS, [1, 300, 6] out"),
    ExportPath(
        "onnx_yolo_qdq",
        "onnx/model_qdq.onnx",
        "YOLO in 8 bits, with the decoding in float",
        "yolo_onnx.qdq",
        _YOLOS,
    ),
    _ir("yolo", "YOLO, from the ONNX file", "from_yolo_onnx", *_YOLOS),
    ExportPath(
        "tflite_yolo",
        "tflite/model_float.tflite",
        "YOLO, float32, NHWC in, normalized boxes",
        "yolo_tflite.export",
        _YOLOS,
    ),
)
PATHS = {path.name: path for path in _ALL}
DEFAULT_PATHS = ("frozen_graph", "tflite_float", "tflite_uint8", "ir_fp32")
DEFAULT_YOLO_PATHS = ("onnx_yolo", "onnx_yolo_qdq", "ir_yolo", "tflite_yolo")


def default_paths(spec: Spec) -> list[ExportPath]:
    """Return the default release's paths. Unlike paths chosen by name, they have regular NMS."""
    if spec.is_yolo:
        return [PATHS[name] for name in DEFAULT_YOLO_PATHS]
    return [
        replace(p, options=p.options | {"regular_nms": True}) if "tflite" in p.name else p
        for p in PATHS.values()
        if p.name in DEFAULT_PATHS
    ]


def reference_path(spec: Spec) -> ExportPath:
    """Return the healthy export that a release with a planted fault holds."""
    return PATHS["onnx_yolo" if spec.is_yolo else "frozen_graph"]
