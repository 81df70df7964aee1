"""Real models of other frameworks, trained and exported by their own code."""

import os
import subprocess
from pathlib import Path

import pytest

from ssdgate.base.environment import child_environment
from support.running import causes, check_all, findings, request

pytestmark = pytest.mark.slow

TORCHVISION = {
    "stale": "weights-differ",
    "imagenet": "normalization",
    "anchors": "anchors",
    "box_weights": "box-coder",
    "cap": "detection-cap",
    "threshold": "score-threshold",
    "bgr": "channel-order",
    "counted": "traced-constant",
    "training": "training-mode",
    "calibration": "input-range",
}
EFFICIENTDET = {
    "anchor_scale": "anchors",
    "box_scales": "box-coder",
    "calibration_0_1": "input-range",
    "stale_checkpoint": "weights-differ",
}


def made_by(script, variable, folder):
    if not (python := os.environ.get(variable)):
        pytest.skip(f"${variable} names no Python that can run {script}")
    source = Path(__file__).parents[1] / "support" / script
    subprocess.run([python, source, folder], env=child_environment(), check=True)
    return folder / "healthy", folder / "faulty", folder / "images"


def test_torchvision(tmp_path):
    healthy, faulty, images = made_by("torchvision_ssd.py", "SSDGATE_TORCH_PYTHON", tmp_path)
    options = {"reference": healthy / "model.onnx", "images": images}
    requests = {name: request(faulty / f"{name}.onnx", **options) for name in TORCHVISION}
    reports = check_all(requests | {"healthy": request(healthy, fuzz=6, **options)})
    assert reports.pop("healthy").verdict == "pass"
    assert {n: causes(r) for n, r in reports.items()} == {n: {c} for n, c in TORCHVISION.items()}
    fixes = (finding.fix for report in reports.values() for finding in findings(report, "fail"))
    assert not any("pipeline.config" in fix for fix in fixes)


def test_efficientdet(tmp_path):
    healthy, faulty, images = made_by("efficientdet.py", "SSDGATE_API2_PYTHON", tmp_path)
    source = healthy / "saved_model"
    requests = {name: request(source, faulty / name, images=images) for name in EFFICIENTDET}
    reports = check_all(requests | {"healthy": request(healthy, images=images)})
    assert reports.pop("healthy").verdict == "pass"
    assert {n: causes(r) for n, r in reports.items()} == {n: {c} for n, c in EFFICIENTDET.items()}
