"""The plugin in other projects' test runs."""

import subprocess
import sys

from ssdgate.base import bundle


def run_pytest(folder, *arguments):
    (folder / "pytest.ini").write_text("[pytest]\n")
    command = [sys.executable, "-m", "pytest", "-c", "pytest.ini", "--noconftest", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


def test_it_is_inert_until_asked(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    assert 'ssdgate.plugin' in sys.modules and 'numpy' not in sys.modules\n"
    )
    assert run_pytest(tmp_path).returncode == 0


def test_suites_without_a_release_do_not_pass(tmp_path):
    result = run_pytest(tmp_path, bundle.SUITES / "test_load.py")
    assert result.returncode != 0
    assert "Give --ssdgate-release PATH" in result.stdout


def test_inconclusive_fails_under_plain_pytest_and_ids_are_readable(float_model, tmp_path):
    result = run_pytest(
        tmp_path, bundle.SUITES / "test_load.py", "-v", f"--ssdgate-release={float_model}"
    )
    assert result.returncode == 1
    assert "test_it_loads[model_float.tflite] PASSED" in result.stdout
    assert "INCONCLUSIVE the release" in result.stdout


def test_release_fixture_is_built_once_for_all_xdist_workers(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import pathlib\n"
        "def test_it(ssd_release, worker_id):\n"
        "    [graph] = ssd_release('fpnlite', seed=1, paths=['frozen_graph']).glob('*.pb')\n"
        "    pathlib.Path(f'{worker_id}.seen').write_text(f'{graph.stat().st_mtime_ns} {graph}')\n"
    )
    result = run_pytest(tmp_path, "-n2", "--dist=each")
    assert result.returncode == 0, result.stdout
    first, second = (seen.read_text() for seen in tmp_path.glob("*.seen"))
    assert first == second
    assert not (tmp_path / first.split(maxsplit=1)[1]).exists()
