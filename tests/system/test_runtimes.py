"""Workers, here and under other Python commands."""

import getpass
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing

import pytest

from ssdgate.base.findings import ArtifactError
from ssdgate.release.request import RuntimeCommand
from ssdgate.runtimes.client import Worker
from ssdgate.runtimes.probes import PROBE_IMAGE, PROBES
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
    with closing(Worker("tflite")) as worker:
        worker.run(PROBES["tflite"], PROBE_IMAGE)
        stuck = worker._process._process
        worker._patience = 2
        stuck.send_signal(signal.SIGSTOP)
        with pytest.raises(ArtifactError, match="hangs the tflite runtime"):
            worker.run(PROBES["tflite"], PROBE_IMAGE)
        assert stuck.returncode is not None
        worker._patience = 60
        assert worker.run(PROBES["tflite"], PROBE_IMAGE).arrays[0].tolist() == [1]


@pytest.mark.parametrize("command", ["no-such-python", f"{PYTHON} --version"])
def test_command_that_hosts_no_worker_does_not_accuse_the_file(command, tmp_path):
    worker = Worker("tflite", RuntimeCommand("tflite", command, tmp_path))
    with closing(worker), pytest.raises(ArtifactError) as caught:
        worker.run(PROBES["tflite"], PROBE_IMAGE)
    assert (caught.value.outcome, caught.value.cause) == ("inconclusive", "cannot-run")


@posix
def test_each_artifact_runs_under_both_commands(release, through_a_shell, tmp_path):
    runtimes = [f"--runtime=tflite={command}" for command in (PYTHON, through_a_shell)]
    result = ssdgate("check", release / "tflite", *runtimes, "--json", tmp_path / "r.json")
    assert result.returncode == 0, result.stdout + result.stderr
    loads = findings(read_report(tmp_path / "r.json"), "pass", check="load")
    assert sorted(finding.command for finding in loads) == sorted([PYTHON, through_a_shell] * 2)


@posix
def test_commands_in_a_config_run_only_if_it_is_named(release, through_a_shell, tmp_path):
    folder = shutil.copytree(release / "tflite", tmp_path / "release")
    (folder / "ssdgate.toml").write_text(f'[runtimes]\ntflite = "{through_a_shell}"\n')
    report = check_all({"found": request(folder)})["found"]
    assert not (tmp_path / "remote.ran").exists()
    assert "were ignored" in findings(report, "warn", check="evidence")[0].message
    check_all({"named": request(folder, config=folder / "ssdgate.toml")})
    assert (tmp_path / "remote.ran").exists()


def check_healthy(corpus, tmp_path, *options):
    arguments = "healthy", "--images", "images", "--json", tmp_path / "r.json", *options
    result = ssdgate("check", *arguments, cwd=corpus / "retrained")
    assert result.returncode == 0, result.stdout + result.stderr
    return read_report(tmp_path / "r.json")


def test_corpus_passes_on_tensorflow_1(corpus, tmp_path):
    if not (python := os.environ.get("SSDGATE_TF1_PYTHON")):
        pytest.skip("$SSDGATE_TF1_PYTHON names no Python 3.7 with TensorFlow 1.15")
    report = check_healthy(corpus, tmp_path, f"--runtime=tensorflow={python}")
    facts = next(a.runtime for a in report.artifacts if a.format == "frozen_graph")
    assert (facts["version"][:4], facts["python"][:3]) == ("1.15", "3.7")


@pytest.fixture
def ssh(tmp_path):
    """An ssh command that reaches a private sshd on loopback."""
    sshd = shutil.which("sshd", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not sshd or not os.environ.get("SSDGATE_TEST_SSH"):
        pytest.skip("needs OpenSSH's sshd, and SSDGATE_TEST_SSH=1 to let it listen on loopback")
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = [
        f"ListenAddress=127.0.0.1:{port}",
        f"AuthorizedKeysFile={key}.pub",
        "StrictModes=no",
    ]
    settings += ["PasswordAuthentication=no", "KbdInteractiveAuthentication=no", "PidFile=none"]
    server = subprocess.Popen(
        [sshd, "-D", "-f", os.devnull, "-h", key, *(f"-o{s}" for s in settings)]
    )
    client = f"ssh -F none -i {key} -p {port} -oBatchMode=yes -oStrictHostKeyChecking=accept-new"
    client += f" -oUserKnownHostsFile={tmp_path / 'hosts'} {getpass.getuser()}@127.0.0.1"
    with server:
        for _ in range(50):
            if subprocess.run([*shlex.split(client), "true"], capture_output=True).returncode == 0:
                break
            time.sleep(0.1)
        yield client
        server.terminate()


def test_corpus_passes_through_ssh(corpus, ssh, tmp_path):
    report = check_healthy(corpus, tmp_path, f"--runtime=tflite={ssh} {PYTHON}")
    remote = [
        f for f in findings(report, "pass", check="heads") if (f.command or "").startswith("ssh")
    ]
    assert len(remote) == 6
