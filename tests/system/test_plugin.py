"""The plugin in other projects' test runs."""

import re
import shutil
import subprocess
import sys

import pytest

from ssdgate.base import bundle
from support import small_onnx
from support.running import check_all, findings, read_report, request

PUBLIC_CHECKS = """
import pytest
from ssdgate import checks

@pytest.mark.parametrize("name", '''loads shapes_are_valid scores_are_valid declarations_hold
    matches_goldens heads_agree follows_own_settings settings_agree detections_agree
    fits_the_baseline accuracy_holds holds_on_any_scene holds_alone fits_its_source'''.split())
def test_public_check(name, ssd_target, ssd_expect):
    ssd_expect(getattr(checks, name)(ssd_target))

@pytest.mark.parametrize("name", '''has_evidence side_files_agree fits_its_targets
    mo_configs_fit'''.split())
def test_public_release_check(name, ssd_survey, ssd_expect):
    ssd_expect(getattr(checks, name)(ssd_survey))

@pytest.mark.benchmark(timer=checks.WORKER_CLOCK)
def test_public_latency(ssd_target, ssd_expect, benchmark):
    ssd_expect(checks.within_budget(ssd_target, benchmark))
"""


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


def test_verbose_run_names_each_rule_under_a_header_and_inconclusive_fails(float_model, tmp_path):
    result = run_pytest(tmp_path, "-v", f"--ssdgate-release={float_model}", "--ssdgate-seed=7")
    assert result.returncode == 1
    assert "test_it_loads[model_float.tflite] PASSED" in result.stdout
    assert "test_corners_are_ordered[model_float.tflite] PASSED" in result.stdout
    assert "INCONCLUSIVE the release" in result.stdout
    header = result.stdout.partition("::test_")[0]
    assert "ssdgate reference: model_float.tflite" in header
    assert "ssdgate runtimes: tflite (ai_edge_litert 2." in header
    assert "drawn with seed 7" in header


def test_public_checks_cover_the_suites_rules(release, tmp_path):
    (tmp_path / "test_it.py").write_text(PUBLIC_CHECKS)
    shutil.copytree(release / "tflite", tmp_path / "r")
    shutil.copy(release / "pipeline.config", tmp_path / "r")
    options = "--ssdgate-release=r", "--ssdgate-fuzz=2", "--ssdgate-max-latency-ms=9999"
    said = []
    for tests in ("test_public_", "not test_public_"):
        result = run_pytest(tmp_path, *options, "--ssdgate-json=r.json", "-k", tests)
        assert result.returncode == 0, result.stdout
        assert "ssdgate tolerances, 8-bit: score error 0.1, box error 0.12" in result.stdout
        found = read_report(tmp_path / "r.json").findings
        said.append(sorted((f.check, f.artifact or "", f.outcome) for f in found))
    assert said[0] == said[1]


def test_rule_in_the_suites_readme_is_enforced(release, tmp_path, monkeypatch):
    suites = shutil.copytree(bundle.SUITES, tmp_path / "suites")
    example = (suites / "README.md").read_text().partition("```python")[2].partition("```")[0]
    (suites / "test_size.py").write_text(example)
    monkeypatch.setattr(bundle, "SUITES", suites)
    failure, *_ = findings(check_all({"": request(release / "tflite")})[""], "fail")
    assert (failure.check, failure.limit) == ("target", 2**16)
    assert failure.measured == (release / failure.artifact).stat().st_size


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_test_may_take_both_the_survey_and_a_target(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.onnx").write_bytes(small_onnx.heads().SerializeToString())
    (tmp_path / "test_it.py").write_text(
        "def test_it(ssd_survey, ssd_target):\n    assert ssd_target in ssd_survey.cases\n"
    )
    result = run_pytest(tmp_path, "test_it.py", "--ssdgate-release=.", "-k", "test_it.py", "-v")
    assert re.findall(r"::test_it\[(.*)\] PASSED", result.stdout) == ["a.onnx", "b.onnx"]
