"""Workers, here and under other Python commands."""

import os
import shlex
import shutil
import signal
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from ssdgate.base.findings import ModelError
from ssdgate.runtimes.client import PROBE_IMAGE, Worker
from ssdgate.runtimes.command import RuntimeCommand
from ssdgate.runtimes.tflite import TFLITE_RUNTIME
from support.running import check_all, findings, read_report, request, ssdgate

posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals and a shell")
PYTHON = shlex.quote(sys.executable)


@pytest.fixture
def through_a_shell(tmp_path):
    """Joins its arguments for a shell after a greeting, as ssh and a login script do."""
    script = tmp_path / "remote"
    script.write_text('#!/bin/sh\ntouch "$0.ran"\necho Welcome\nexec sh -c "$*"\n')
    script.chmod(0o755)
    return f"{script} {PYTHON}"


@posix
def test_worker_that_hangs_is_ended_and_replaced():
    with closing(Worker(TFLITE_RUNTIME)) as worker:
        worker.run(TFLITE_RUNTIME.probe, PROBE_IMAGE)
        stuck = worker._process._process
        worker._timeout = 2
        stuck.send_signal(signal.SIGSTOP)
        with pytest.raises(ModelError, match="hangs the tflite runtime"):
            worker.run(TFLITE_RUNTIME.probe, PROBE_IMAGE)
        assert stuck.returncode is not None
        worker._timeout = 60
        assert worker.run(TFLITE_RUNTIME.probe, PROBE_IMAGE).arrays[0].tolist() == [1]


@posix
@pytest.mark.parametrize(
    ("name", "cause"), [("SIGKILL", "cannot-run"), ("SIGSEGV", "corrupt-file")]
)
def test_only_a_fault_of_its_own_accuses_the_file(name, cause):
    with closing(Worker(TFLITE_RUNTIME)) as worker:
        worker.start()
        worker._process._process.send_signal(getattr(signal, name))
        with pytest.raises(ModelError) as caught:
            worker.run(TFLITE_RUNTIME.probe, PROBE_IMAGE)
    assert caught.value.cause == cause


def test_workers_turn_telemetry_off_before_their_runtime_loads(monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    telling = "\nimport os\nclass Adapter(Adapter):\n    ci = os.environ['CI']\n"
    telling += (
        "    def __init__(self):\n        super().__init__()\n        self.facts['ci'] = self.ci"
    )
    with closing(
        Worker(replace(TFLITE_RUNTIME, adapter=TFLITE_RUNTIME.adapter + telling))
    ) as worker:
        worker.start()
        assert worker.facts["ci"] == "true"


@pytest.mark.parametrize("command", ["no-such-python", f"{PYTHON} --version"])
def test_command_that_hosts_no_worker_does_not_accuse_the_file(command, tmp_path):
    worker = Worker(TFLITE_RUNTIME, RuntimeCommand("tflite", command, tmp_path))
    with closing(worker), pytest.raises(ModelError) as caught:
        worker.run(TFLITE_RUNTIME.probe, PROBE_IMAGE)
    assert (caught.value.outcome, caught.value.cause) == ("inconclusive", "cannot-run")


@posix
@pytest.mark.slow
def test_each_artifact_runs_under_both_commands(release, through_a_shell, tmp_path):
    runtimes = [f"--runtime=tflite={command}" for command in (PYTHON, through_a_shell)]
    result = ssdgate("check", release / "tflite", *runtimes, "--json", tmp_path / "r.json")
    assert result.returncode == 0, result.stdout + result.stderr
    loads = findings(read_report(tmp_path / "r.json"), "pass", check="load")
    assert sorted(finding.command for finding in loads) == sorted([PYTHON, through_a_shell] * 2)


@posix
@pytest.mark.slow
def test_commands_in_a_config_run_only_if_it_is_named(release, through_a_shell, tmp_path):
    folder = shutil.copytree(release / "tflite", tmp_path / "release")
    (folder / "ssdgate.toml").write_text(f'[runtimes]\ntflite = "{through_a_shell}"\n')
    report = check_all({"found": request(folder)})["found"]
    assert not (tmp_path / "remote.ran").exists()
    assert "were ignored" in findings(report, "warn", check="evidence")[0].message
    check_all({"named": request(folder, config=folder / "ssdgate.toml")})
    assert (tmp_path / "remote.ran").exists()
