"""`ssdgate check` as a user meets it: exit codes, messages and report files."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from defusedxml import ElementTree

from ssdgate.base import bundle
from ssdgate.cli import main
from support.editing import write_crashing_tflite
from support.running import COMMAND, ssdgate


@pytest.fixture
def folder(release, tmp_path):
    return shutil.copytree(release / "tflite", tmp_path / "my [bold]models é")


def test_healthy_release_passes_and_is_left_as_it_was(folder, tmp_path):
    before = sorted(tmp_path.rglob("*"))
    result = ssdgate(
        "check",
        folder.name,
        "--json",
        "out/r.json",
        "--junit",
        "out/r.xml",
        cwd=tmp_path,
        env={"CI": ""},
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert "my [bold]models é" in result.stdout
    assert result.stdout.splitlines()[0].split() == [
        "artifact",
        "size",
        "shapes",
        "scores",
        "parity",
        "latency",
    ]
    assert result.stdout.count("ms measured") == 2

    report = json.loads((tmp_path / "out/r.json").read_text("utf-8"))
    assert (report["schema"], report["verdict"]) == (1, "pass")
    assert report["artifacts"][0]["path"] == f"{folder.name}/model_float.tflite"
    assert report["artifacts"][0].keys() >= {"path", "format", "sha256"}
    assert report["findings"][0].keys() >= {
        "check",
        "artifact",
        "outcome",
        "cause",
        "message",
        "fix",
    }
    cases = {
        case.get("name"): case
        for case in ElementTree.parse(tmp_path / "out/r.xml").iter("testcase")
    }
    assert len(cases["test_heads_agree[model_uint8.tflite]"]) == 0
    assert cases["test_latency_is_within_budget[model_uint8.tflite]"][0].tag == "skipped"
    shutil.rmtree(tmp_path / "out")
    assert sorted(tmp_path.rglob("*")) == before


def test_crash_exits_1_whatever_the_surroundings_say(folder, float_model, tmp_path):
    write_crashing_tflite(float_model, folder / "bad.tflite")
    trap = f"open({str(tmp_path / 'executed')!r}, 'w').close()\n"
    for place in (tmp_path, folder):
        for name in ("conftest.py", "pytest.py", "numpy.py"):
            (place / name).write_text(trap)
        (place / "pytest.ini").write_text("[pytest]\naddopts = -k nothing\n")
    hostile = {
        "PYTEST_ADDOPTS": "--deselect test_load.py -k shapes",
        "PYTEST_PLUGINS": "absent",
        "PYTHONOPTIMIZE": "2",
        "TMPDIR": str(tmp_path),
    }
    result = subprocess.run(
        [sys.executable, "-P", *COMMAND[1:], "check", ".", "--junit", "../r.xml"],
        cwd=folder,
        env=os.environ | hostile,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "Evidence: It crashes the tflite runtime" in result.stdout
    assert not (tmp_path / "executed").exists()
    assert ElementTree.parse(tmp_path / "r.xml").find("testsuite").get("failures") == "1"


def test_no_model_exits_2_and_leaves_no_old_report(tmp_path):
    (tmp_path / "r.json").write_text('{"verdict": "pass"}')
    result = ssdgate("check", ".", "--json", "r.json", cwd=tmp_path)
    assert result.returncode == 2
    assert result.stderr.startswith("ssdgate: No model found in .")
    assert not (tmp_path / "r.json").exists()


def test_missing_runtime_exits_3(folder, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    python = shutil.which(
        "python", path=tmp_path / "bare" / ("Scripts" if os.name == "nt" else "bin")
    )
    result = ssdgate("check", folder, "--runtime", f"tflite={python}")
    assert result.returncode == 3
    assert "no working tflite runtime" in result.stdout
    assert "No module named" in " ".join(result.stdout.split())


def test_own_error_exits_4_with_no_verdict(folder, tmp_path, monkeypatch, capsys):
    suites = shutil.copytree(bundle.SUITES, tmp_path / "suites")
    (suites / "test_broken.py").write_text("def test_broken(ssd_target):\n    raise KeyError\n")
    monkeypatch.setattr(bundle, "SUITES", suites)
    assert main(["check", str(folder), "--fuzz", "0"]) == 4
    assert "PASS" not in capsys.readouterr().out


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["check"],
        ["check", ".", "--max-latency-ms", "nan"],
        ["check", ".", "--max-latency-ms", "0"],
        ["check", ".", "--runtime", "onnx=python"],
        ["check", ".", "--runtime", "tflite="],
        ["check", ".", "--runtime", "tflite='unclosed"],
        ["generate", "r", "--seed", "-1"],
    ],
)
def test_bad_arguments_exit_2(arguments):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert stop.value.code == 2


def test_unwritable_report_is_refused_before_the_run(tmp_path, capsys):
    assert main(["check", str(tmp_path), "--json", str(tmp_path)]) == 2
    assert "cannot be written" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["check", "inspect"])
@pytest.mark.parametrize("given", ["model_float.tflite", "model_uint8.tflite", "."])
def test_report_never_replaces_a_model(command, given, folder, float_model):
    model = folder / float_model.name
    assert main([command, str(folder / given), "--json", str(model)]) == 2
    assert model.read_bytes() == float_model.read_bytes()


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX pipes")
def test_a_reader_that_stops_early_changes_no_exit_code(folder):
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([*COMMAND, "inspect", folder], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX terminal")
def test_progress_shows_on_a_terminal(folder):
    ours, theirs = os.openpty()
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        [*COMMAND, "check", folder], stdout=subprocess.DEVNULL, stderr=theirs, env=env
    ):
        os.close(theirs)
        shown = b""
        try:
            while chunk := os.read(ours, 4096):
                shown += chunk
        except OSError:  # how Linux reports the end of a terminal
            pass
    os.close(ours)
    assert b"Reading the release" in shown
    assert b"Checking" in shown
