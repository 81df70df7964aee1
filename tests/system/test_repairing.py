"""`ssdgate fix` and `ssdgate export`, on generated releases."""

import json
import shlex
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest
from defusedxml import ElementTree
from msgspec import structs

from ssdgate import api
from ssdgate.base import bundle, remedies
from ssdgate.base.findings import Cause, Check, Finding, Outcome
from ssdgate.cli import main
from ssdgate.plugin import reporter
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
    options = [f"--images={release / 'images'}", "--max-latency-ms=9000.0", "--fuzz=0"]
    checked = ssdgate("check", broken.name, *options, cwd=tmp_path)
    program, *arguments = shlex.split(checked.stdout.splitlines()[-1])
    assert (checked.returncode, program) == (1, "ssdgate")
    assert arguments == ["fix", broken.name, *options, "--out=fixed"]
    reports = "--json=report.json", "--html=report.html", "--markdown=report.md", "--junit=r.xml"
    fixed = ssdgate(*arguments, *reports, "--verbose", cwd=tmp_path)
    report, after = json.loads((tmp_path / "report.json").read_text()), contents(tmp_path / "fixed")
    (change,) = report["changes"]
    assert (fixed.returncode, report["verdict"], contents(broken)) == (0, "pass", before)
    assert (change["artifact"], change["cause"]) == ("fixed/small.tflite", "box-coder")
    assert (change["action"], change["before"] > 2 * change["after"]) == ("set-box-scales", True)
    assert [path.name for path in before if before[path] != after[path]] == ["small.tflite"]
    assert report["snippets"] == {}
    for text in (fixed.stdout, (tmp_path / "report.html").read_text()):
        assert "Its box scales are now 10, 10, 5, 5. Box error: " in text
    assert (tmp_path / "report.md").read_text().startswith("## ssdgate:")
    assert ElementTree.parse(tmp_path / "r.xml").find("testsuite").get("failures") == "0"
    assert " passed" in fixed.stderr


SCRIPT = """
import sys
from ssdgate import api

print("started")
fixed = api.fix(sys.argv[1], out="fixed", images=sys.argv[2], fuzz=0)
exported = api.export("fixed/float.tflite", out="exported", to="tflite-fp16", images=sys.argv[2])
for repairs in (fixed, exported):
    print(repairs.verdict, *(change.action for change in repairs.changes))
"""


def test_fix_and_export_work_from_a_script_with_no_main_guard(broken, release, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py", broken, release / "images"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=400)
    assert result.stdout == "started\npass set-box-scales\npass export\n", result.stderr
    assert (tmp_path / "exported" / "model_fp16.tflite").exists()


@pytest.mark.parametrize(("is_healthy", "rounds"), [(True, 1), (False, 2)])
def test_the_rounds_share_their_workers_and_only_the_last_one_fuzzes(
    is_healthy, rounds, broken, release, uint8_model, tmp_path, capsys
):
    if is_healthy:
        shutil.copy(uint8_model, broken / "small.tflite")
    workers = []

    def note_the_workers(progress):
        if progress.stage == "Checking" and progress.done == progress.total:
            (child,) = (p for p in psutil.Process().children() if "--noconftest" in p.cmdline())
            workers.append(frozenset(worker.pid for worker in child.children()))

    options = {"images": release / "images", "fuzz": 2, "verbose": True}
    repairs = api.fix(broken, out=tmp_path / "out", on_progress=note_the_workers, **options)
    assert (repairs.verdict, len(workers), len({*workers})) == ("pass", rounds, 1)
    assert findings(repairs, "pass", check="fuzz", artifact="small")
    assert capsys.readouterr().err.count(" passed") == rounds


def test_the_suites_that_wait_for_the_last_round_exist():
    for name in reporter.SLOW_SUITES:
        assert (bundle.SUITES / name).is_file()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fix", "--out", "{release}"], "is not empty"),
        (["fix", "--out", "{release}/NOTES.md/x"], "cannot be written"),
        (["fix", "--out", "{out}", "--json", "{out}/report.json"], "lies in --out"),
        (["fix", "--out", "{out}", "--save-images", "{out}/found"], "lies in --out"),
        (["export", "--out", "{out}"], "Give --to one of tflite-float"),
        (["export", "--out", "{out}", "--to", "coreml"], "'coreml' is not a kind of file. Give"),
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
    with edited_tflite(uint8_model, folder / "scales.tflite") as file:
        file.set_options(w_scale=2.0)
    (pair := folder / "pair").mkdir()
    shutil.copy(float_model, pair / "a.tflite")
    with edited_tflite(float_model, pair / "b.tflite") as file:
        file.set_options(w_scale=2.0)
    (previous := folder / "with its baseline" / "previous").mkdir(parents=True)
    for place in (previous, previous.parent):
        shutil.copy(float_model, place)
    shutil.copy(uint8_model, previous)
    shutil.copy(folder / "scales.tflite", previous.parent / uint8_model.name)
    (previous.parent / "ssdgate.toml").write_text("baseline_latency_ratio = 1000")
    (stale := folder / "stale.toml").write_text("waiver = [{ cause = 'anchors', reason = 'Old.' }]")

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
        "disputed": given(pair),
        "too slow": given(folder / "scales.tflite", reference=float_model, max_latency_ms=1e-6),
        "baseline": given(previous.parent, baseline=previous),
        "strict": given(float_model, folder / "scales.tflite", config=stale, strict=True),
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
        ("disputed", "fail", set()),
        ("too slow", "fail", {"set-box-scales"}),
        ("baseline", "pass", {"set-box-scales"}),
        ("strict", "fail", {"set-box-scales"}),
        ("against its target", "fail", set()),
    ],
)
def test_each_ending(case, verdict, taken, done):
    repairs = done[1][case]
    assert (repairs.verdict, actions(repairs)) == (verdict, taken), trouble(repairs)
    assert bool(repairs.unrepaired) == (verdict == "fail")
    assert not any("tests gave an answer" in finding.message for finding in repairs.findings)
    assert all(entry.latency_ms for entry in repairs.artifacts if entry.precision)


def test_a_round_that_changes_nothing_is_followed_by_a_complete_one(done):
    repairs = done[1]["disputed"]
    assert "--reference" in repairs.unrepaired[0].reason
    assert repairs.label_of(repairs.unrepaired[0]) == "NOT REPAIRED"
    assert [bool(entry.latency_ms) for entry in repairs.artifacts] == [True, True]


def test_a_failure_that_only_the_last_round_finds_is_reported(done):
    assert [left.cause for left in done[1]["too slow"].unrepaired] == ["too-slow"]


def test_a_baseline_inside_the_release_is_compared_and_not_checked(done):
    repairs = done[1]["baseline"]
    assert [entry.role for entry in repairs.artifacts] == ["reference", "export", *["excluded"] * 2]
    assert findings(repairs, "pass", check="baseline", artifact="uint8")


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
