"""The suites in a user's own pytest run: serially, under xdist, and on socket workers."""

import contextlib
import json
import shutil
import socket
import subprocess
import sys

import pytest

from ssdgate.base.environment import child_environment
from support.editing import edited_tflite, strip_postprocessing
from support.running import read_report

pytestmark = pytest.mark.slow

OWN_TEST = """
def test_it_finds_red(ssd_target, pytestconfig):
    found = ssd_target.detect(pytestconfig.rootpath / "images" / "crowded.png")
    assert "red" in {ssd_target.class_names[label] for label in found.classes}
"""


@pytest.fixture(scope="module")
def project(release, float_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(release / "images", folder / "images")
    shutil.copytree(release / "tflite", folder / "release")
    shutil.copy(release / "label_map.pbtxt", folder / "release")
    strip_postprocessing(float_model, folder / "release" / "raw.tflite")
    with edited_tflite(float_model, folder / "release" / "other_scales.tflite") as file:
        file.set_options(h_scale=4.0)
    (folder / "release" / "ssdgate.toml").write_text("max_latency_ratio = 50")
    (folder / "pytest.ini").write_text("[pytest]\n")
    (folder / "test_load.py").write_text(OWN_TEST)  # named like one of the suites
    return folder


def run(project, *options):
    arguments = (
        "--ssdgate-release=release",
        "--ssdgate-images=images",
        "--ssdgate-fuzz=2",
        "--ssdgate-json=r.json",
    )
    command = [sys.executable, "-m", "pytest", "-q", "-rp", *arguments, *options]
    result = subprocess.run(
        command, cwd=project, env=child_environment(), capture_output=True, text=True, timeout=300
    )
    assert result.returncode in (0, 1), result.stdout + result.stderr
    report = read_report(project / "r.json")
    outcomes = sorted(
        (f.check, f.artifact or "", f.outcome, f.cause or "") for f in report.findings
    )
    return result.stdout, report, (report.verdict, outcomes)


@pytest.fixture(scope="module")
def serial(project):
    return run(project, "--benchmark-json=timings.json")


@contextlib.contextmanager
def socket_worker(project):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-u", "-m", "execnet.script.socketserver", address]
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("Accept loop" in line for line in server.stdout)
            yield f"--tx=socket={address}//chdir={project}"
        finally:
            server.kill()


def test_the_suites_join_the_users_own_tests(serial, project):
    output, report, _ = serial
    assert output.count("PASSED test_load.py::test_it_finds_red") == 4
    assert {f.cause for f in report.findings if f.outcome == "fail"} == {"box-coder"}
    assert len(json.loads((project / "timings.json").read_text())["benchmarks"]) == 4


def test_two_local_workers_give_the_same_report(serial, project):
    _, report, outcomes = run(project, "-n2")
    assert outcomes == serial[2]
    assert all(artifact.latency_ms for artifact in report.artifacts)


def test_two_socket_workers_give_the_same_report(serial, project):
    with socket_worker(project) as first, socket_worker(project) as second:
        assert run(project, first, second, "--dist=loadgroup")[2] == serial[2]


def test_a_run_of_only_some_tests_is_no_pass(project):
    assert run(project, "-k", "shapes")[1].verdict == "inconclusive"
