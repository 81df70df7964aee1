"""A user's tests, which use all that docs/api.md listed at c3c5dc5. Never adapt them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from ssdgate import api, checks
from ssdgate.images import strategies

FLOAT, UINT8 = "release/tflite/model_float.tflite", "release/tflite/model_uint8.tflite"
PHOTO = "release/images/crowded.png"
RUNTIME = f"tflite={sys.executable}"


def ssdgate(line, *more):
    return subprocess.run([sys.executable, "-m", "ssdgate", *line.split(), *more]).returncode


def has(record, names):
    return all(hasattr(record, name) for name in names.split())


def test_api_check():
    report = api.check(
        "release",
        images="release/images",
        annotations=Path("release/annotations.json"),
        reference=FLOAT,
        baseline="previous",
        config="release/every_key.toml",
        max_latency_ms=5000,
        fuzz=0,
        seed=1,
        strict=False,
    )
    assert isinstance(report, api.Report)
    assert (report.schema, report.verdict, report.labels[0]) == (1, "pass", "red")
    assert (report.images.count, report.images.generated) == (24, False)
    assert report.ssdgate
    assert not report.images.unreadable
    (export,) = (artifact for artifact in report.artifacts if artifact.role == "export")
    assert (export.path, export.format, export.precision) == (UINT8, "tflite", "8-bit")
    assert has(export, "sha256 size_bytes command runtime latency_ms latency_p90_ms load_ms")
    assert export.accuracy.map > 0.5
    assert export.contract["channels"].value == "rgb"
    assert export.contract["channels"].source
    for finding in report.findings:
        assert isinstance(finding, api.Finding)
        assert has(finding, "check artifact outcome cause message fix command image waiver")


def test_api_inspect():
    inspection = api.inspect(FLOAT, Path(UINT8), targets=["tflite==2.14"])
    assert isinstance(inspection, api.Inspection)
    assert (inspection.schema, inspection.verdict) == (1, "pass")
    assert has(inspection, "ssdgate findings labels")
    keys = "path format sha256 note precision contract postprocessing oldest_runtime snippet"
    assert has(inspection.artifacts[0], keys)
    with pytest.raises(api.UsageError):
        api.inspect("absent")


def test_target(ssd_target):
    assert ssd_target.name in (FLOAT, UINT8)
    photo = Image.open(PHOTO).convert("RGB")
    for image in (PHOTO, photo, np.asarray(photo)):
        found = ssd_target.detect(image=image)
        assert "red" in {ssd_target.class_names[label] for label in found.classes}
        assert found.boxes.shape == (len(found.scores), 4)
        assert [*found.scores] == sorted(found.scores, reverse=True)


@pytest.mark.parametrize(
    "check",
    [
        checks.loads,
        checks.shapes_are_valid,
        checks.scores_are_valid,
        checks.declarations_hold,
        checks.matches_goldens,
        checks.heads_agree,
        checks.follows_own_settings,
        checks.settings_agree,
        checks.detections_agree,
        checks.fits_the_baseline,
        checks.accuracy_holds,
    ],
)
def test_check_of_a_model(check, ssd_target, ssd_expect):
    ssd_expect(check(subject=ssd_target))


@pytest.mark.parametrize(
    "check",
    [checks.has_evidence, checks.side_files_agree, checks.fits_its_targets, checks.mo_configs_fit],
)
def test_check_of_a_release(check, ssd_survey, ssd_expect):
    ssd_expect(check(survey=ssd_survey))


def test_any_scene(ssd_target, ssd_expect):
    ssd_expect(checks.holds_on_any_scene(subject=ssd_target, scenes=strategies.scenes()))


@pytest.mark.benchmark(timer=checks.WORKER_CLOCK)
def test_budget(ssd_target, ssd_expect, benchmark):
    ssd_expect(checks.within_budget(subject=ssd_target, benchmark=benchmark))


def test_application(ssd_survey, ssd_expect):
    interpreter = Interpreter(FLOAT)
    interpreter.allocate_tensors()

    def detect(pixels):
        resized = Image.fromarray(pixels).resize((128, 128), Image.Resampling.BILINEAR)
        interpreter.set_tensor(0, np.asarray(resized, np.float32)[None] / 127.5 - 1)
        interpreter.invoke()
        boxes, classes, scores, count = (
            interpreter.get_tensor(out["index"])[0] for out in interpreter.get_output_details()
        )
        return boxes[: int(count)], classes[: int(count)] + 1, scores[: int(count)]

    ssd_expect(
        checks.application_agrees(survey=ssd_survey, detect=detect, model=FLOAT, class_base=1)
    )


@settings(max_examples=3, deadline=None, database=None)
@given(st.data())
def test_strategies(data):
    edits = strategies.photo_edits(photos=[Path(PHOTO)])
    for strategy in (strategies.scenes(), strategies.degenerate_frames(), edits):
        pixels = data.draw(strategy).picture("drawn").pixels((20, 30))
        assert (pixels.shape, pixels.dtype) == ((20, 30, 3), np.uint8)


def test_generate_and_toolchain(ssd_release):
    made = ssd_release(model="mobilenet_v1", seed=0, paths=["tflite_float"], fault="anchors")
    shutil.copytree(made, "faulty")
    assert ssdgate("generate --list") == 0
    # The options are accepted, and a folder with other files is refused.
    options = "--model mobilenet_v1 --seed 0 --paths tflite_float --fault anchors --force"
    refusal = subprocess.run(
        [sys.executable, "-m", "ssdgate", "generate", ".", *options.split()], capture_output=True
    )
    assert refusal.returncode == 2
    assert b"usage:" not in refusal.stderr
    shutil.copytree("previous", "kept/mobilenet_v1")
    line = "toolchain --from kept --paths tflite_float --json toolchain.json --runtime"
    assert ssdgate(line, RUNTIME) == 0


def test_init_and_inspect():
    shutil.copytree("previous", "pinned")
    Path("pinned/ssdgate.toml").write_text("schema = 1\n")
    assert ssdgate("init pinned") == 2
    assert ssdgate("init pinned --force") == 0
    assert ssdgate("inspect release --target tflite==2.14 --json inspection.json") == 0


def test_check_and_its_exit_codes():
    line = f"""check faulty/tflite {FLOAT} --reference {FLOAT} --images release/images
        --annotations release/annotations.json --max-latency-ms 5000 --fuzz 1 --seed 1
        --replay {PHOTO} --save-images found --strict --verbose --json report.json
        --html report.html --markdown report.md --junit report.xml"""
    assert ssdgate(line) == 1
    findings = json.loads(Path("report.json").read_text("utf-8"))["findings"]
    assert "anchors" in {finding["cause"] for finding in findings}
    assert all(Path(f"report.{suffix}").stat().st_size for suffix in ("html", "md", "xml"))
    assert ssdgate(f"check {FLOAT} --fuzz 0 --runtime", RUNTIME) == 3
    assert ssdgate("check release --baseline absent --config absent.toml") == 2


def test_other_options_of_the_plugin():
    options = ["--ssdgate-strict", "--ssdgate-replay", PHOTO, "--ssdgate-runtime", RUNTIME]
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", __file__]
    assert subprocess.run([*command, *options]).returncode == 0
