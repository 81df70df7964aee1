"""However a run ends, it leaves no process behind."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

from support.editing import edited_tflite
from support.running import COMMAND, causes, check_all, findings, request

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and limits")


@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGKILL"])
@pytest.mark.slow
def test_stopping_the_command_ends_all_its_processes(stop, release, tmp_path):
    command = [*COMMAND, "check", release / "tflite", "--fuzz", "100000", "--json", tmp_path / "r"]
    env = os.environ | {"TMPDIR": str(tmp_path)}
    # A background job inherits an ignored SIGINT, which a terminal's Ctrl-C does not meet.
    listening = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with psutil.Popen(command, stderr=subprocess.PIPE, env=env, preexec_fn=listening) as parent:
        try:
            while len(descendants := parent.children(recursive=True)) < 2:
                assert parent.poll() is None
                time.sleep(0.05)
            parent.send_signal(getattr(signal, stop))
            assert b"Traceback" not in parent.communicate(timeout=20)[1]
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                parent.kill()
    _, left = psutil.wait_procs(descendants, timeout=5)
    assert [process for process in left if process.status() != psutil.STATUS_ZOMBIE] == []
    assert not list(tmp_path.iterdir())


def test_a_busy_converter_ends_with_its_killed_parent():
    program = """
from ssdgate.runtimes.converter import ConverterProcess
converter = ConverterProcess("time")
print(converter.call("time"), flush=True)
converter.call("sleep", 60)
"""
    with psutil.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        (converter,) = parent.children()
        parent.kill()
    _, left = psutil.wait_procs([converter], timeout=5)
    assert [process for process in left if process.status() != psutil.STATUS_ZOMBIE] == []


def test_model_that_exhausts_memory_costs_only_itself(float_model, uint8_model, tmp_path):
    with edited_tflite(float_model, tmp_path / "greedy") as file:
        file.set_options(max_detections=2**29 - 1)
    report = check_all({"": request(float_model, tmp_path, uint8_model)})[""]
    assert (report.verdict, causes(report, "inconclusive")) == ("inconclusive", {"cannot-run"})
    assert findings(report, "pass", check="heads", artifact="uint8")
