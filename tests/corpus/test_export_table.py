"""Every pair of a source and a kind does what the table in docs/repairing.md says."""

import re
from fnmatch import fnmatch
from pathlib import Path

import pytest

from ssdgate.formats.registry import kinds
from ssdgate.release.request import Target
from support.repairing import actions, exporting, run_all, trouble
from support.running import request

SOURCES = {
    "A frozen graph or a SavedModel": [
        "retrained/frozen_inference_graph.pb",
        "retrained/saved_model",
        "tf2/saved_model",
    ],
    "A graph made for the TFLite converter": [
        "retrained/tflite/tflite_graph.pb",
        "tf2/tflite/saved_model",
    ],
    "A float TFLite SSD": ["tf2/tflite/model_float.tflite"],
    "A float TFLite YOLO": ["yolo/litert/model.tflite"],
    "Float ONNX": ["pytorch/model.onnx", "yolo/model.onnx", "yolo/end2end/model.onnx"],
    "A float IR": ["retrained/openvino/FP32", "yolo/model_openvino_model"],
}
PAGE = (Path(__file__).parents[2] / "docs/repairing.md").read_text("utf-8")
TABLE = dict(re.findall(r"\| (.+) \| (`.+) \|", PAGE.split("| From | To |")[1].split("\n\n")[0]))
LISTED = {
    source: [k for k in kinds() if any(fnmatch(k, p) for p in re.findall(r"`(.+?)`", cell))]
    for row, cell in TABLE.items()
    for source in SOURCES[row]
}


def given(corpus, source, **options):
    table, _, path = source.partition("/")
    return request(corpus / table / "healthy" / path, images=corpus / table / "images", **options)


@pytest.mark.integration
@pytest.mark.parametrize("source", LISTED)
def test_every_listed_kind_is_written_and_verified(source, corpus, tmp_path):
    (report,) = run_all(
        {"": exporting(given(corpus, source), tmp_path / "out", *LISTED[source])}
    ).values()
    written = [change for change in report.changes if change.action == "export"]
    assert (trouble(report), len(written)) == ([], len(LISTED[source]))


@pytest.mark.slow
def test_every_other_pair_gets_its_reason_and_no_file(corpus, tmp_path):
    work = {
        source: exporting(given(corpus, source), tmp_path / str(number), *others)
        for number, (source, listed) in enumerate(LISTED.items())
        if (others := [kind for kind in kinds() if kind not in listed])
    }
    for source, report in run_all(work).items():
        reasons = {left.artifact: left.reason for left in report.unrepaired}
        assert (actions(report), {*reasons, *LISTED[source]}) == (set(), {*kinds()})
        for reason in reasons.values():
            assert re.search("it converts only these|makes an IR only of an SSD's heads", reason)
    assert (len(TABLE), [*tmp_path.iterdir()]) == (len(SOURCES), [])


@pytest.mark.slow
def test_a_host_that_cannot_decode_the_model_is_refused_with_the_way_out(corpus, tmp_path):
    wanted = {
        ("yolo/model.onnx", "mediapipe"): "`ssdgate kit`",
        ("yolo/model.onnx", "task-library"): "`ssdgate kit`",
        ("pytorch/heads.onnx", "mediapipe"): "declare its anchors",
    }
    work = {
        (source, host): exporting(
            given(corpus, source, targets=(Target(host),)), tmp_path / str(number), "tflite-uint8"
        )
        for number, (source, host) in enumerate(wanted)
    }
    for case, report in run_all(work).items():
        assert wanted[case] in report.unrepaired[0].reason
    assert [*tmp_path.iterdir()] == []
