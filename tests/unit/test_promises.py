"""What programs and stored files rely on. Add to these lists and samples; never take away."""

import inspect
import json
import re
import tomllib
from pathlib import Path

import msgspec
import pytest

from ssdgate import api, checks
from ssdgate.base.errors import ExitCode
from ssdgate.base.findings import Cause, Check, Outcome
from ssdgate.cli import main
from ssdgate.images import strategies
from ssdgate.release import stored
from ssdgate.release.golden import Golden, Manifest
from ssdgate.release.settings import Settings
from ssdgate.report.repairs import Repairs
from ssdgate.report.toolchain import ToolchainReport
from support.running import read_report

ROOT = Path(__file__).parents[2]
IDS = {
    Outcome: "pass warn waived inconclusive fail",
    Check: """load shapes scores golden contract target side-files mo-config evidence heads
        postprocess detections fuzz latency accuracy baseline application constants parts twin
        source""",
    Cause: """corrupt-file text-binary-mismatch training-graph not-frozen converter-input
        wrong-exporter not-a-detector unsafe-op version-skew mo-config-mismatch not-edgetpu-ready
        cannot-run input-range dummy-ranges quantization-loss runtime-kernels normalization
        channel-order input-size input-type resize-mode weights-differ score-converter anchors
        box-coder nms-mode score-threshold detection-cap unwritten-slots output-order box-order
        class-offset label-map config-mismatch too-slow accuracy-drop missing-format unexplained
        box-units metadata-mismatch host-mismatch training-mode traced-constant shared-range
        orientation""",
}
OPTIONS = {
    "check": """images annotations reference baseline config max-latency-ms fuzz seed replay
        save-images strict runtime json html markdown junit verbose max-map-drop app
        detections""",
    "fix": """out images reference config target json html runtime fuzz seed replay annotations
        baseline max-latency-ms save-images strict markdown junit verbose""",
    "export": "out to images target json html runtime annotations max-map-drop best",
    "kit": "out language images config runtime",
    "inspect": "target json",
    "explain": "",
    "init": "force",
    "generate": "model seed paths fault force list",
    "toolchain": "keep from force paths runtime json",
}
ON_A_TARGET = """loads shapes_are_valid scores_are_valid declarations_hold matches_goldens
    heads_agree follows_own_settings settings_agree detections_agree fits_the_baseline
    accuracy_holds"""
ON_A_SURVEY = "has_evidence side_files_agree fits_its_targets mo_configs_fit"
CHECK_KEYWORDS = """images annotations reference baseline config max_latency_ms fuzz seed strict
    replay save_images runtimes json html markdown junit verbose on_progress app detections
    max_map_drop"""
PARAMETERS = {
    api.check: f"paths {CHECK_KEYWORDS}",
    api.fix: f"paths out targets {CHECK_KEYWORDS}",
    api.export: "paths out to targets images runtimes json html on_progress annotations "
    "max_map_drop best size config",
    api.kit: "paths out language images config runtimes",
    api.inspect: "paths targets json",
    checks.application_agrees: "survey detect model class_base",
    checks.holds_on_any_scene: "subject scenes",
    checks.within_budget: "subject benchmark",
    strategies.scenes: "",
    strategies.degenerate_frames: "",
    strategies.photo_edits: "photos",
    **{getattr(checks, name): "subject" for name in ON_A_TARGET.split()},
    **{getattr(checks, name): "survey" for name in ON_A_SURVEY.split()},
}
STORED = {
    "ssdgate.toml": Settings,
    "every_key.toml": Settings,
    "fix.json": Repairs,
    "export.json": Repairs,
    "report.json": api.Report,
    "inspection.json": api.Inspection,
    "toolchain.json": ToolchainReport,
    "golden.json": Golden,
    "manifest.json": Manifest,
}
SAMPLES = sorted(f for f in (ROOT / "tests/schema_1").rglob("*") if f.suffix in (".json", ".toml"))


@pytest.mark.parametrize("kind", IDS)
def test_ids_stay(kind):
    assert {*IDS[kind].split()} <= {*kind}


@pytest.mark.parametrize("module", [api, checks], ids=lambda module: module.__name__)
def test_every_exported_name_exists(module):
    assert [name for name in module.__all__ if not hasattr(module, name)] == []


def test_exit_codes_stay():
    names = [ExitCode(code).name for code in range(5)]
    assert names == ["PASS", "FAIL", "MISUSE", "INCONCLUSIVE", "INTERNAL_ERROR"]


@pytest.mark.parametrize("command", OPTIONS)
def test_options_stay_and_all_are_in_the_manual(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    offered = re.findall(r"^  --([\w-]+)", capsys.readouterr().out, re.MULTILINE)
    assert {*OPTIONS[command].split()} <= {*offered}
    manual = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    assert [option for option in offered if f"--{option}" not in manual] == []


@pytest.mark.parametrize("function", PARAMETERS, ids=lambda function: function.__name__)
def test_calls_keep_working(function):
    promised, parameters = PARAMETERS[function].split(), inspect.signature(function).parameters
    assert [*parameters][: len(promised)] == promised
    assert all(
        added.default is not added.empty for added in [*parameters.values()][len(promised) :]
    )


def only_keys_of(old, new):
    if isinstance(old, dict):
        return {key: only_keys_of(value, new[key]) for key, value in old.items()}
    if isinstance(old, list):
        return [only_keys_of(*pair) for pair in zip(old, new, strict=True)]
    return new


@pytest.mark.parametrize("file", SAMPLES, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_file_of_schema_1_opens_whole(file):
    syntax = file.suffix[1:]
    written = {"json": json, "toml": tomllib}[syntax].loads(file.read_text("utf-8"))
    opened = stored.load(file, STORED[file.name], syntax, fix="")
    assert only_keys_of(written, json.loads(msgspec.json.encode(opened))) == written


def test_report_with_only_the_first_keys_of_schema_1_still_opens(tmp_path):
    artifact = {"path": "m", "format": "tflite", "sha256": "0", "role": "export", "latency_ms": 2}
    finding = {"check": "load", "artifact": "m", "outcome": "pass", "message": "It runs."}
    first = {"schema": 1, "verdict": "pass", "images": {"count": 1, "generated": False}}
    (tmp_path / "r").write_text(
        json.dumps(first | {"artifacts": [artifact], "findings": [finding]})
    )
    assert read_report(tmp_path / "r").artifacts[0].latency_ms == 2
