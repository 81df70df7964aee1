"""The code of `ssdgate kit` for real models, compiled and run in each language."""

import json
import os
import shutil
import subprocess
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ssdgate import api
from ssdgate.evaluation.session import Session
from support import kits
from support.describing import FLOAT, LABELS, RAW, UINT8, described
from support.running import inspect, request, run_snippets

pytestmark = pytest.mark.slow

DETECTION_OUTPUT = "retrained/healthy/openvino/FP16_bgr/frozen_inference_graph.xml"
PHOTOS = "public/photos"
# The model, and the folder of its images.
MODELS = {
    "built-in NMS": (FLOAT, "retrained/images"),
    "built-in NMS, 8 bits": (UINT8, "retrained/images"),
    "raw heads": ("pytorch/healthy/heads.onnx", "pytorch/images"),
    "DetectionOutput": (DETECTION_OUTPUT, "retrained/images"),
    "DetectionOutput, 8 bits": (
        "public/models/face-detection-retail-0004/FP16-INT8/face-detection-retail-0004.xml",
        PHOTOS,
    ),
    "YOLOv8": ("yolo/healthy/model.onnx", "yolo/images"),
    "YOLOv8, 8 bits": (
        "yolo/healthy/model_saved_model/model_full_integer_quant.tflite",
        "yolo/images",
    ),
    "YOLOX": ("yolo/healthy/yolox/yolox_nano.onnx", PHOTOS),
    "YOLOX, 8 bits": ("yolo/healthy/yolox/yolox_nano_dynamic_range_quantize.tflite", PHOTOS),
    "NMS-free": ("yolo/healthy/end2end/model.onnx", "yolo/images"),
}


def detected(photo, *paths, **options):
    """Return what ssdgate itself finds on a photo, for each file."""
    with closing(Session([request(*paths, **options)])) as session:
        cases = [case for evaluation in session.evaluations for case in evaluation.cases]
        for case in cases:
            session.prepare(case)
        return {case.name: case.detect(photo) for case in cases}


@pytest.mark.parametrize("name", MODELS)
def test_the_code_gives_ssdgates_tensors_and_detections(name, corpus, tmp_path):
    model, images = (corpus / path for path in MODELS[name])
    config = corpus / "pytorch/heads.toml" if name == "raw heads" else None
    kits.assert_passes_in_every_language(tmp_path / "kit", model, images=images, config=config)


def test_raw_heads_in_8_bits_with_metadata_give_the_operators_detections(corpus, tmp_path):
    model = described(corpus / FLOAT, tmp_path / "raw.tflite", RAW | {"types": ["int8"] * 2})
    images = corpus / "retrained/images"
    kits.assert_passes_in_every_language(tmp_path / "kit", model, images=images)
    found = kits.detect_with_python(tmp_path / "kit", photo := images / "img_03.png")
    (expected,) = detected(photo, corpus / FLOAT).values()
    with Image.open(photo) as image:
        kits.assert_same(found, expected, image.size, tolerance=0.02)
    assert [each.label for each in found] == [LABELS[each.class_index] for each in found]


def test_a_graph_that_keeps_each_images_proportions(corpus, tmp_path):
    written = kits.assert_passes_in_every_language(
        tmp_path, corpus / "upstream/keep_aspect", images=corpus / "retrained/images"
    )
    assert "SHORT_SIDE" in written.code[0].files["cpp"].read_text()


def test_an_nms_free_model_in_8_bits(corpus, tmp_path):
    from onnxruntime import quantization

    model, images = tmp_path / "model.onnx", corpus / "yolo/images"
    source = corpus / MODELS["NMS-free"][0]
    quantization.quantize_dynamic(
        source, model, ["Conv"], weight_type=quantization.QuantType.QUInt8
    )
    kits.assert_passes_in_every_language(tmp_path / "kit", model, images=images)


def test_the_python_that_inspect_prints_for_a_yolo_gives_ssdgates_detections(corpus, tmp_path):
    healthy = corpus / "yolo/healthy"
    names = """model.onnx model_dynamic.onnx model_nms.onnx model_split.onnx model_transposed.onnx
        model_openvino_model litert/model.tflite pixel-boxes end2end/model.onnx
        model_saved_model/model_full_integer_quant.tflite"""
    for paths, photo in (
        ([healthy / name for name in names.split()], corpus / "yolo/images/003.jpg"),
        ([healthy / "yolox/yolox_nano.onnx"], min((corpus / PHOTOS).rglob("*.jpg"))),
    ):
        assert inspect(tmp_path, *paths) == (0, [])
        found = run_snippets(tmp_path, photo)
        assert len(found) == len(paths)
        for name, expected in detected(photo, *paths).items():
            rows = [
                (None, number - 1, score, *np.take(box, [1, 0, 3, 2]))
                for number, score, box in zip(*found[name], strict=True)
            ]
            kits.assert_same(rows, expected, (1, 1), tolerance=0.02)


def test_an_application_on_the_code_passes_the_gate(corpus, tmp_path):
    model, out = corpus / "yolo/healthy/model.onnx", tmp_path / "kit"
    written = api.kit(model, out=out, language="python", images=corpus / "yolo/images")
    with (tmp_path / "found.csv").open("w") as file:
        for image in written.images:
            for each in kits.detect_with_python(out, image):
                print(image.name, each.label, *each[2:], sep=",", file=file)
    report = api.check(model, images=out / "images", detections=tmp_path / "found.csv", fuzz=0)
    assert {f.outcome for f in report.findings if f.check == "application"} == {"pass"}


def rows_of(vector):
    return np.fromfile(vector / "detections.bin", np.float32).reshape(-1, 6)


def assert_gives_the_vector(printed, out):
    """Compare the rows that a program printed for the wide image with those of its vector."""
    expected = rows_of(out / "vectors/wide")
    expected = expected[expected[:, 1] >= 0.3]
    assert len(expected)
    np.testing.assert_allclose(printed, expected, atol=0.3)


def size_of_the_wide_image(out):
    line = next(
        line for line in (out / "python/check.py").read_text().splitlines() if '"wide": ' in line
    )
    return [int(word) for word in line.split(", ")[1:3]]


def test_the_comment_in_javascript_runs_onnx_runtime(corpus, tmp_path):
    kits.require(modules := os.environ.get("SSDGATE_NODE_MODULES"), "onnxruntime-node")
    out, model = tmp_path / "kit", corpus / "yolo/healthy/model_split.onnx"
    api.kit(model, out=out, language=["python", "javascript"], images=corpus / "yolo/images")
    (out / "node_modules").symlink_to(Path(modules).absolute())
    (out / "main.mjs").write_text(f"""
import {{ readFileSync }} from "node:fs";
import * as ort from "onnxruntime-node";
import {{ inputShape, postprocess, preprocess }} from "./javascript/detector.mjs";
const pixels = readFileSync("vectors/wide/image.rgb");
const [width, height] = {size_of_the_wide_image(out)};
{kits.lines_that_call_the_runtime(out / "javascript/detector.mjs")}
console.log(JSON.stringify(detections.map((each) => Object.values(each).slice(1))));
""")
    printed = subprocess.run(["node", "main.mjs"], cwd=out, capture_output=True, check=True)
    assert_gives_the_vector(json.loads(printed.stdout), out)


def test_the_comment_in_cpp_runs_openvino(corpus, tmp_path):
    kits.require(shutil.which("c++"), "c++")
    out, model = tmp_path / "kit", corpus / DETECTION_OUTPUT
    api.kit(model, out=out, language=["python", "cpp"], images=corpus / "retrained/images")
    width, height = size_of_the_wide_image(out)
    (out / "main.cpp").write_text(f"""
#include <cstdio>
#include <openvino/runtime/core.hpp>
#include "cpp/detector.hpp"
int main(int, char** arguments) {{
  auto precision = ov::hint::inference_precision(ov::element::f32);
  auto request = ov::Core().compile_model(arguments[1], "CPU", precision).create_infer_request();
  const int width = {width}, height = {height};
  static uint8_t rgb[width * height * 3];
  std::fread(rgb, 1, sizeof rgb, std::fopen("vectors/wide/image.rgb", "rb"));
{kits.lines_that_call_the_runtime(out / "cpp/detector.hpp")}
  for (auto& d : detections) {{
    std::printf("%d %f %f %f %f %f\\n", d.class_index, d.score, d.xmin, d.ymin, d.xmax, d.ymax);
  }}
}}
""")
    package = Path(find_spec("openvino").origin).parent
    library = min((package / "libs").glob("libopenvino.so*"))
    build = ["c++", "-std=c++17", f"-I{package}/include", "main.cpp", library]
    subprocess.run([*build, f"-Wl,-rpath,{library.parent}"], cwd=out, check=True)
    printed = subprocess.run(["./a.out", model], cwd=out, capture_output=True, check=True)
    assert_gives_the_vector(np.array(printed.stdout.split(), float).reshape(-1, 6), out)
