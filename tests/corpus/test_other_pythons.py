"""A real release on TensorFlow 1, and through ssh."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time

import pytest

from support.running import findings, read_report, ssdgate

pytestmark = pytest.mark.slow

PYTHON = shlex.quote(sys.executable)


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
