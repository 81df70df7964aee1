"""A run leaves nothing behind that nobody asked for."""

import subprocess
import sys

from support.running import ssdgate


def test_a_passing_run_leaves_nothing_behind(float_model, uint8_model, tmp_path):
    run = ssdgate("check", float_model, uint8_model, cwd=tmp_path, env={"TMPDIR": str(tmp_path)})
    assert (run.returncode, [*tmp_path.iterdir()]) == (0, [])


def test_an_unrelated_pytest_run_gets_no_benchmark_folder(tmp_path):
    (tmp_path / "test_other.py").write_text("def test_sum(): assert 1 + 1 == 2")
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, check=True)
    assert not (tmp_path / ".benchmarks").exists()
