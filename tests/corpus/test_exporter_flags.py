"""The flags and config fields that fixes print, through the Object Detection API's exporters."""

import os
import re
import subprocess

import pytest

from ssdgate.base import remedies
from ssdgate.base.environment import child_environment
from ssdgate.formats.tensorflow.format import FROZEN_GRAPH
from ssdgate.formats.tflite.format import TFLITE
from support.editing import GraphDef
from support.running import check_all, findings, request

pytestmark = pytest.mark.slow

CONVERT = """
import sys, tensorflow as tf
open(sys.argv[2], "wb").write(tf.lite.TFLiteConverter.from_saved_model(sys.argv[1]).convert())
"""
UNTRAINED = """
import sys, tensorflow as tf
from object_detection.builders import model_builder
from object_detection.utils import config_util
model = model_builder.build(config_util.get_configs_from_pipeline_file(sys.argv[1])["model"], False)
model.predict(*model.preprocess(tf.zeros([1, 300, 300, 3])))
tf.train.get_or_create_global_step()
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    tf.train.Saver().save(session, sys.argv[2])
"""


def api(version):
    if not (python := os.environ.get(name := f"SSDGATE_API{version}_PYTHON")):
        pytest.skip(
            f"${name} names no Python with the Object Detection API on TensorFlow {version}"
        )

    def run(*arguments):
        env = child_environment() | {"PYTHONPATH": ""}
        result = subprocess.run(
            [python, *map(str, arguments)], env=env, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr[-2000:]

    return run


def flags(words):
    return re.findall(r"--[\w=]+", words)


def configured(config, target, *fixes):
    """With each `field: value` of the fixes in its post-processing."""
    text = config.read_text()
    for name, value in (pair for fix in fixes for pair in re.findall(r"(\w+): ([\w.]*\w)", fix)):
        text, found = re.subn(rf"\b{name}: \S+", f"{name}: {value}", text)
        if not found:
            text = text.replace(
                "batch_non_max_suppression {", f"batch_non_max_suppression {{ {name}: {value}"
            )
    target.write_text(text)
    return target


def test_tf2_exporters(corpus, tmp_path):
    run, healthy = api(2), corpus / "tf2/healthy"
    source = flags(TFLITE.word(remedies.UseWeightsOf("")))[1]
    given = (
        f"--pipeline_config_path={healthy / 'pipeline.config'}",
        f"{source}={healthy / 'checkpoint'}",
    )
    regular = flags(TFLITE.word(remedies.SetNms("per_class", True)))[1]
    cap = flags(TFLITE.word(remedies.SetNms("cap", 100)))
    run(
        "-m",
        "object_detection.export_tflite_graph_tf2",
        *given,
        regular,
        *cap,
        f"--output_directory={tmp_path / 'lite'}",
    )
    run("-c", CONVERT, tmp_path / "lite/saved_model", tmp_path / "model.tflite")
    run(
        "-m",
        "object_detection.exporter_main_v2",
        *given,
        f"--output_directory={tmp_path / 'server'}",
    )
    pair = tmp_path / "server/saved_model", tmp_path / "model.tflite"
    report = check_all({"": request(*pair, images=corpus / "tf2/images")})[""]
    nms = TFLITE.read(pair[1]).nms
    assert (report.verdict, nms.per_class, nms.max_detections) == ("pass", True, 100), findings(
        report, "fail"
    )


def test_tf1_exporters(corpus, tmp_path):
    run, checkpoint = api(1), tmp_path / "model.ckpt"
    wanted = {"iou": 0.45, "score_threshold": 0.2, "cap": 60, "class_cap": 30, "per_class": True}
    fixes = [FROZEN_GRAPH.word(remedies.SetNms(*setting)) for setting in wanted.items()]
    fixes.append(FROZEN_GRAPH.word(remedies.SetScoreConverter("softmax")))
    config = configured(corpus / "retrained/pipeline.config", tmp_path / "config", *fixes)
    run("-c", UNTRAINED, config, checkpoint)
    given = (
        f"--pipeline_config_path={config}",
        f"{flags(TFLITE.word(remedies.UseWeightsOf('')))[0]}={checkpoint}",
    )
    run(
        "-m",
        "object_detection.export_inference_graph",
        *given,
        f"--output_directory={tmp_path / 'server'}",
    )
    graph = FROZEN_GRAPH.read(tmp_path / "server/frozen_inference_graph.pb")
    read = graph.nms.iou, graph.nms.score_threshold, graph.nms.max_per_class, graph.nms.per_class
    assert (*read, graph.head.converter) == (
        pytest.approx(0.45),
        pytest.approx(0.2),
        30,
        True,
        "softmax",
    )

    regular = flags(TFLITE.word(remedies.SetNms("per_class", True)))[0]
    cap = flags(TFLITE.word(remedies.SetNms("cap", 60)))
    run(
        "-m",
        "object_detection.export_tflite_ssd_graph",
        *given,
        regular,
        *cap,
        f"--output_directory={tmp_path}",
    )
    options = (
        GraphDef((tmp_path / "tflite_graph.pb").read_bytes())
        .node("TFLite_Detection_PostProcess")
        .attr
    )
    assert (options["use_regular_nms"].b, options["max_detections"].i) == (True, 60)
    assert options["detections_per_class"].i == 100  # which is why no fix names that field for it
