"""What docs/api.md had added by ca74815. It runs after the program of c3c5dc5. Never adapt it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from ssdgate import api, checks

FLOAT = "release/tflite/model_float.tflite"


def ssdgate(line):
    return subprocess.run([sys.executable, "-m", "ssdgate", *line.split()]).returncode


@pytest.mark.parametrize("check", [checks.holds_alone, checks.fits_its_source])
def test_check_of_a_model(check, ssd_target, ssd_expect):
    ssd_expect(check(subject=ssd_target))


def test_figures_and_remedies():
    report = api.check("faulty/tflite", FLOAT, reference=FLOAT, images="release/images", fuzz=0)
    (export,) = (artifact for artifact in report.artifacts if artifact.role == "export")
    assert (export.group, export.labels) == (0, None)
    assert export.box_error > export.score_error
    finding = next(f for f in report.findings if f.cause == "anchors" and f.measure and f.remedy)
    assert finding.measured > finding.limit > finding.after
    assert finding.remedy.file == FLOAT


def test_fix():
    Path("empty.toml").write_text("schema = 1\n")
    line = f"""fix faulty/tflite --reference {FLOAT} --images release/images --config empty.toml
        --target tflite==2.14 --out fixed --json fix.json --html fix.html"""
    assert ssdgate(line) == 0
    changes = json.loads(Path("fix.json").read_text("utf-8"))["changes"]
    assert ("anchors", "use-anchors-of") in {(c["cause"], c["action"]) for c in changes}


def test_export():
    line = f"""export {FLOAT} --to openvino --images release/images --out exported
        --json export.json --html export.html"""
    assert ssdgate(line) == 0
    assert [*Path("exported").rglob("*.xml")]
