"""What a fix prints goes through the real tool, and the fault is then gone."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from ssdgate.base.environment import child_environment
from support.editing import edited_graph
from support.running import check_all, findings, inspect, request

pytestmark = pytest.mark.slow

RESIZED = "Preprocessor/map/TensorArrayStack/TensorArrayGatherV3"
CONVERT = """
import glob, sys, numpy as np, tensorflow as tf
from PIL import Image
name, operator = "normalized_input_image_tensor", "TFLite_Detection_PostProcess"
outputs = [operator, *(f"{operator}:{port}" for port in (1, 2, 3))]
converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(
    sys.argv[1], [name], outputs, {name: [1, 300, 300, 3]}
)
converter.allow_custom_ops = True
if formula := sys.argv[3:]:
    photos = (Image.open(photo).resize((300, 300)) for photo in glob.glob(f"{sys.argv[4]}/*.jpg"))
    fed = [[eval(formula[0], {"pixel": np.float32(photo)[None]})] for photo in photos]
    converter.optimizations, converter.inference_input_type = [tf.lite.Optimize.DEFAULT], tf.uint8
    converter.representative_dataset = lambda: iter(fed)
open(sys.argv[2], "wb").write(converter.convert())
"""


def run(tool, *arguments, cwd=None):
    command = [Path(sys.executable).with_name(tool), *map(str, arguments)]
    env = child_environment() | {"CI": "true"}
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]


def checked(reference, file, files):
    return check_all({"": request(file, reference=reference, images=files / "images")})[""]


@pytest.fixture
def files(corpus):
    return corpus / "retrained"


def test_mean_and_std_flags_go_through_tflite_convert(files, tmp_path):
    graph = files / "qat/frozen_inference_graph.pb"
    _, (failure,) = inspect(tmp_path, graph, files / "faulty/qat_wrong_mean_std")
    tool, *flags = re.search(r"tflite_convert .*\d", failure["fix"])[0].split()
    run(
        tool,
        *flags,
        f"--graph_def_file={graph}",
        f"--output_file={tmp_path / 'fixed.tflite'}",
        *(f"--input_arrays={RESIZED}", "--input_shapes=1,300,300,3"),
        *("--output_arrays=Squeeze,Postprocessor/convert_scores", "--inference_type=UINT8"),
    )
    assert checked(graph, tmp_path / "fixed.tflite", files).verdict == "pass"


def test_calibration_formula_goes_through_the_converter(files, tmp_path):
    graph, fixed = files / "healthy/frozen_inference_graph.pb", tmp_path / "fixed.tflite"
    _, (failure,) = inspect(tmp_path, graph, files / "faulty/calibration_0_1")
    formula = re.search(r"each normalized as (.*?)\. ", failure["fix"])[1]
    run(
        "python",
        "-c",
        CONVERT,
        files / "healthy/tflite/tflite_graph.pb",
        fixed,
        formula,
        files / "images",
    )
    assert checked(graph, fixed, files).verdict == "pass"


def test_a_mean_for_each_channel_is_given_whole_and_without_the_flag(corpus, files, tmp_path):
    config = corpus / "upstream/per_channel_mean/pipeline.config"
    _, (failure,) = inspect(tmp_path, files / "healthy/tflite/model_uint8.tflite", config)
    assert "(pixel - [123.68, 116.779, 103.939]) / 1" in failure["fix"]
    assert "--mean_values" not in failure["fix"]


def test_cap_of_a_class_is_raised_in_the_node(corpus, files, tmp_path):
    reference = files / "healthy/tflite/model_float_regular_nms.tflite"
    (failure,) = findings(checked(reference, corpus / "upstream/per_class_cap", files), "fail")
    name, value, node = re.match(r"Set (\w+) to (\d+) in its (\w+) node", failure.fix).groups()
    with edited_graph(files / "healthy/tflite/tflite_graph.pb", tmp_path / "graph.pb") as graph:
        graph.node(node).attr["use_regular_nms"].b = True
        graph.node(node).attr[name].i = int(value)
    run("python", "-c", CONVERT, tmp_path / "graph.pb", tmp_path / "fixed.tflite")
    assert checked(reference, tmp_path / "fixed.tflite", files).verdict == "pass"


def test_ovc_line_converts_the_graph(files, tmp_path):
    graph = files / "healthy/frozen_inference_graph.pb"
    config = files / "faulty/mo_wrong_transformations_config/ssd_v2_support.json"
    _, (failure,) = inspect(tmp_path, graph, config)
    run(*shlex.split(failure["fix"].partition("without it: ")[2]), cwd=tmp_path)
    assert checked(graph, tmp_path / "frozen_inference_graph.xml", files).verdict == "pass"
