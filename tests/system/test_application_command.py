"""A command that does not work gets a clear error, and leaves no process behind."""

import os
import shlex
import subprocess
import sys
import time

import psutil
import pytest

from ssdgate.base.errors import UsageError
from ssdgate.release.opening import open_release
from ssdgate.subjects.application import answers_for
from support.running import COMMAND, request, ssdgate

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the commands are for a POSIX shell")
LEAVES_A_CHILD = "sleep 300 & echo $! > child; "


def script(text):
    return shlex.join(["sh", "-c", text, "application"])


def has_ended(pid_file):
    try:
        child = psutil.Process(int(pid_file.read_text()))
        psutil.wait_procs([child], timeout=0.5)
        return child.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def answers(float_model, release, tmp_path):
    def run(**options):
        (config := tmp_path / "ssdgate.toml").write_text("app_seconds = 1")
        options = {"images": release / "images", "config": config, "base": tmp_path} | options
        return answers_for(open_release(request(float_model, **options)))

    return run


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("echo no model >&2; exit 4", r"(?s)failed \(exit status 4\).*ends with:.no model"),
        ("kill -ABRT $$", r"failed \(Abort"),
        ("echo waiting >&2; wait", r"(?s)did not end in 1 s.*app_seconds.*waiting"),
        ("head -c 70000000 /dev/zero", "printed over 64 MiB"),
        ("echo Found 3 cats", 'no line is a row.*"Found 3 cats"'),
    ],
)
def test_a_command_that_does_not_work_is_refused(text, error, answers, tmp_path):
    with pytest.raises(UsageError, match=error):
        answers(app=script(LEAVES_A_CHILD + text))
    assert has_ended(tmp_path / "child")


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"app": "./missing --fast"}, r"could not be started \(./missing: No such file"),
        ({"app": "python 'detect.py"}, "each of its quotes closed"),
        ({"app": " "}, "needs a command"),
        ({"detections": "missing.csv"}, "--detections missing.csv: No such file"),
        ({"detections": "rows.csv", "images": None}, "give --images"),
        ({"detections": "rows.csv", "app": "true"}, "not both"),
    ],
)
def test_options_that_cannot_work_are_refused(options, error, answers):
    with pytest.raises(UsageError, match=error):
        answers(**options)


@pytest.mark.slow
def test_it_gets_the_users_folder_and_variables_and_its_failure_exits_2(float_model, tmp_path):
    app = script('echo "device $CUDA_VISIBLE_DEVICES in $(pwd -P)" >&2; exit 1')
    variables = {"CUDA_VISIBLE_DEVICES": "3", "COLUMNS": "500"}
    run = ssdgate("check", float_model, "--app", app, cwd=tmp_path, env=variables)
    assert (run.returncode, "Traceback" in run.stderr) == (2, False)
    assert f"device 3 in {tmp_path.resolve()}" in run.stderr


@pytest.mark.slow
def test_killing_ssdgate_ends_the_application(float_model, tmp_path):
    words = [*COMMAND, "check", float_model, "--app", script(LEAVES_A_CHILD + "wait")]
    child, deadline = tmp_path / "child", time.monotonic() + 60
    with subprocess.Popen(words, cwd=tmp_path) as gate:
        while not (child.exists() and child.read_text()) and time.monotonic() < deadline:
            time.sleep(0.1)
        gate.kill()
    assert any(has_ended(child) for _ in range(20))


@pytest.mark.slow
def test_under_pytest_an_application_that_finds_nothing_fails(float_model, release, tmp_path):
    options = f"--ssdgate-release={float_model}", f"--ssdgate-images={release / 'images'}"
    words = [
        sys.executable,
        "-m",
        "pytest",
        *options,
        "--ssdgate-app=true",
        "-k",
        "gives_an_export",
    ]
    run = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 1
    assert "FAIL [unexplained] the application: It finds nothing." in run.stdout
