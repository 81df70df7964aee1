"""One real export beside the checkpoint and the pipeline.config of its training."""

import pytest

from ssdgate.formats.tflite import model
from ssdgate.graph.weight_similarity import SEVERAL, compare_convs
from ssdgate.release.opening import open_release
from support.running import causes, check_all, findings, request

CHECKPOINTS = {"retrained": "healthy/model.ckpt", "tf2": "healthy/checkpoint"}
FAULTY = {
    "retrained/faulty/stale_checkpoint": "weights-differ",
    "tf2/faulty/stale_checkpoint": "weights-differ",
    "tf2/faulty/anchor_scale_3": "anchors",
    "tf2/faulty/box_scales_1": "box-coder",
    "tf2/faulty/reverse_input_channels": "channel-order",
    "retrained/faulty/ir_channels_reversed_twice": "channel-order",
    "retrained/faulty/ir_mean_scale_twice": "normalization",
    "retrained/faulty/max_detections_2": "detection-cap",
    "retrained/faulty/score_threshold_0.9": "score-threshold",
}


def beside_its_source(root, export):
    source = root / CHECKPOINTS[root.name], root / "healthy/pipeline.config"
    return request(export, *source, images=root / "images")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "count"), [("retrained", 12), ("tf2", 7)])
def test_each_healthy_export_passes(name, count, corpus):
    exports = open_release(request(corpus / name / "healthy")).exports
    reports = check_all({e.name: beside_its_source(corpus / name, e.model.path) for e in exports})
    assert [report.verdict for report in reports.values()] == ["pass"] * count
    assert all(len(findings(report, "pass", check="source")) >= 5 for report in reports.values())


@pytest.mark.slow
def test_each_faulty_export_fails_with_its_cause(corpus):
    requests = {n: beside_its_source(corpus / n.partition("/")[0], corpus / n) for n in FAULTY}
    named = {name: causes(report) for name, report in check_all(requests).items()}
    assert named == {name: {cause} for name, cause in FAULTY.items()}


@pytest.mark.slow
def test_a_saved_model_shows_its_weights_anchors_and_scales(corpus):
    root = corpus / "tf2"
    faults = {
        "stale_checkpoint": "weights-differ",
        "anchor_scale_3": "anchors",
        "box_scales_1": "box-coder",
    }
    reference = root / "healthy/saved_model"
    reports = check_all(
        {n: request(reference, root / "faulty" / n, images=root / "images") for n in faults}
    )
    assert {name: causes(r) for name, r in reports.items()} == {n: {c} for n, c in faults.items()}


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_a_few_steps_older_does_not_hide_in_8_bits(name, corpus):
    def kernels(path):
        return model.read(corpus / name / path).convs()

    def differing(theirs, ours):
        layers = compare_convs(theirs, ours, quantized=True, unrounded=True)
        return sum(layer.differs for layer in layers)

    true, stale = (
        kernels("healthy/tflite/model_float.tflite"),
        kernels("faulty/stale_checkpoint/model.tflite"),
    )
    quantized = kernels("healthy/tflite/model_uint8.tflite")
    assert differing(true, quantized) == 0
    assert differing(stale, quantized) >= SEVERAL
