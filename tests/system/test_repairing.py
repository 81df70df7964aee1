"""`ssdgate fix` and `ssdgate export`, on generated releases."""

import json
import shlex
import shutil
import signal
import subprocess
import time
from dataclasses import replace

import pytest
from msgspec import structs

from ssdgate.base import remedies
from ssdgate.base.findings import Cause, Check, Finding, Outcome
from ssdgate.cli import main
from ssdgate.release.request import Target
from ssdgate.repair import jobs, planner
from ssdgate.repair.calibration import Calibration
from ssdgate.repair.log import RepairLog
from ssdgate.repair.rounds import RepairRound
from ssdgate.repair.session import open_repair_session
from support.editing import edited_tflite
from support.repairing import actions, exporting, fixing, run_all, trouble
from support.running import COMMAND, check_all, findings, request, ssdgate


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def broken(float_model, uint8_model, tmp_path):
    (folder := tmp_path / "my release").mkdir()
    shutil.copy(float_model, folder / "float.tflite")
    with edited_tflite(uint8_model, folder / "small.tflite") as file:
        file.set_options(w_scale=2.0)
    (folder / "NOTES.md").write_text("Version 2")
    return folder


def test_the_line_that_check_prints_repairs_the_release(broken, release, tmp_path):
    before = contents(broken)
    checked = ssdgate(
        "check", broken.name, "--images", release / "images", "--fuzz=0", cwd=tmp_path
    )
    program, *arguments = shlex.split(checked.stdout.splitlines()[-1])
    assert (checked.returncode, program, arguments[0]) == (1, "ssdgate", "fix")
    fixed = ssdgate(*arguments, "--json=report.json", "--html=report.html", cwd=tmp_path)
    report, after = json.loads((tmp_path / "report.json").read_text()), contents(tmp_path / "fixed")
    (change,) = report["changes"]
    assert (fixed.returncode, report["verdict"], contents(broken)) == (0, "pass", before)
    assert (change["artifact"], change["cause"]) == ("fixed/small.tflite", "box-coder")
    assert (change["action"], change["before"] > 2 * change["after"]) == ("set-box-scales", True)
    assert [path.name for path in before if before[path] != after[path]] == ["small.tflite"]
    assert report["snippets"] == {}
    for text in (fixed.stdout, (tmp_path / "report.html").read_text()):
        assert "Its box scales are now 10, 10, 5, 5. Box error: " in text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fix", "--out", "{release}"], "is not empty"),
        (["fix", "--out", "{release}/NOTES.md/x"], "cannot be written"),
        (["fix", "--out", "{out}", "--json", "{out}/report.json"], "lies in --out"),
        (["export", "--out", "{out}"], "Give --to one of tflite-float"),
        (["export", "--out", "{out}", "--to", "coreml"], "Give --to one of"),
    ],
)
def test_misuse_writes_nothing(arguments, words, broken, tmp_path, capsys):
    before = contents(tmp_path)
    given = [word.format(release=broken, out=tmp_path / "out") for word in arguments]
    assert (main([*given, str(broken)]), contents(tmp_path)) == (2, before)
    assert words in capsys.readouterr().err


def test_an_interrupted_run_leaves_nothing(broken, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    before = contents(tmp_path)
    with subprocess.Popen([*COMMAND, "fix", broken, "--out", tmp_path / "out"]) as process:
        while not any(scratch.rglob("small.tflite")) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
    assert (process.returncode, contents(tmp_path)) == (130, before)
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def done(release, float_model, uint8_model, tmp_path_factory):
    folder, images = tmp_path_factory.mktemp("repairs"), release / "images"
    (config := folder / "app.toml").write_text(
        f"[[artifact]]\npath = '{uint8_model}'\nchannels = 'bgr'"
    )
    with edited_tflite(float_model, folder / "capped.tflite") as file:
        file.set_options(max_detections=1)
    (folder / "cut.tflite").write_bytes(float_model.read_bytes()[:999])
    shutil.copy(uint8_model, folder / "misnamed.onnx")

    def given(*paths, target=None, **options):
        targets = (Target.parse(target),) if target else ()
        return request(*paths, images=images, targets=targets, **options)

    asked = {
        "healthy": given(float_model, uint8_model),
        "application": given(float_model, uint8_model, config=config),
        "lone cap": given(folder / "capped.tflite"),
        "lone and cut": given(folder / "cut.tflite"),
        "cut": given(folder / "cut.tflite", reference=float_model),
        "misnamed": given(folder / "misnamed.onnx", reference=float_model),
        "old target": given(uint8_model, reference=float_model, target="tflite==1.11"),
        "host": given(float_model, uint8_model, release / "label_map.pbtxt", target="mediapipe"),
    }
    wanted = {name: fixing(one, folder / name) for name, one in asked.items()}
    for_the_tpu = given(float_model, target="edgetpu")
    wanted["against its target"] = exporting(for_the_tpu, folder / "tpu", "tflite-fp16")
    return folder, run_all(wanted)


@pytest.mark.parametrize(
    ("case", "verdict", "taken"),
    [
        ("healthy", "pass", set()),
        ("application", "fail", set()),
        ("lone cap", "pass", {"set-nms"}),
        ("lone and cut", "fail", set()),
        ("cut", "pass", {"export"}),
        ("misnamed", "pass", {"rename"}),
        ("old target", "fail", set()),
        ("host", "pass", {"write-metadata"}),
        ("against its target", "fail", set()),
    ],
)
def test_each_ending(case, verdict, taken, done):
    repairs = done[1][case]
    assert (repairs.verdict, actions(repairs)) == (verdict, taken), trouble(repairs)
    assert bool(repairs.unrepaired) == (verdict == "fail")


def test_a_model_is_not_changed_to_fit_its_application(done, uint8_model):
    folder, (left,) = done[0], done[1]["application"].unrepaired
    assert (folder / "application" / uint8_model.name).read_bytes() == uint8_model.read_bytes()
    assert (left.cause, "in the application" in left.reason) == ("channel-order", True)
    assert "BGR" not in done[1]["application"].snippets[left.artifact]


def test_a_repair_that_fails_is_rolled_back(done, uint8_model):
    folder, (left,) = done[0], done[1]["old target"].unrepaired
    assert (folder / "old target" / uint8_model.name).read_bytes() == uint8_model.read_bytes()
    assert "tried and rolled back" in left.reason


def test_a_file_whose_contract_is_new_gets_a_snippet(done):
    assert "Interpreter" in "".join(done[1]["cut"].snippets.values())


@pytest.mark.parametrize("target", [None, "edgetpu"])
def test_a_layer_is_kept_in_float_unless_the_target_forbids_it(
    target, release, float_model, uint8_model, tmp_path
):
    targets = (Target.parse(target),) if target else ()
    asked = request(uint8_model, reference=float_model, images=release / "images", targets=targets)
    with open_repair_session() as session:
        copy = jobs.open_working_copy(session, asked, tmp_path / "out")
        copy.copy_the_release()
        current = RepairRound(session, copy, RepairLog(), jobs.NO_REPORT)
        case = current.evaluations[0].cases[1]
        remedy = remedies.KeepInFloat((case.export.detector.convs()[3].name,))
        finding = Finding(
            Check.HEADS, case.name, Outcome.FAIL, "", Cause.QUANTIZATION_LOSS, remedy=remedy
        )
        finding = structs.replace(finding, measured=0.3, limit=0.12)
        current.record(case.name, finding, "recalibrate", "", calibrated=True)
        # Unlike a failure, this leads to no re-export.
        unverified = structs.replace(finding, outcome=Outcome.INCONCLUSIVE)
        current.report = structs.replace(jobs.NO_REPORT, findings=(unverified,))
        assert planner.apply_next_repairs(current) == (target is None)
        if target:
            assert "quantization-aware" in current.log.refusals[case.name]
            return
        for_the_tpu = replace(copy.task.request, targets=(Target("edgetpu"),))
        report = check_all({"": replace(copy.task, request=for_the_tpu)})[""]
    (failure,) = findings(report, "fail", artifact=case.name)
    assert "computes in float (1 " in failure.message


def test_no_copy_of_a_calibration_image_is_judged_on(tmp_path):
    images = {name: tmp_path / name for name in "abcde"}
    for path, content in zip(images.values(), "12324", strict=True):
        path.write_text(content)
    images["f"] = shutil.copy(images["b"], tmp_path / "f")
    images["g"] = shutil.copy(images["b"], tmp_path / "g")
    calibration = Calibration.half_of(images)
    assert ([*calibration.images], calibration.used) == ([*"bdf"], (*"bdfg",))
    assert Calibration.half_of({name: images[name] for name in "bd"}).images == {}
