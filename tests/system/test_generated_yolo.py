"""Healthy YOLO exports give the goldens and faulty ones do not, bare and through the gate."""

import shutil
from contextlib import closing
from dataclasses import replace

import pytest

from generators.architectures import build_model
from generators.faults.catalogue import faults_for, recipe_for
from generators.faults.judgement import remaining_problems
from generators.faults.recipe import plant
from generators.faults.table import plant_releases
from generators.goldens import make_examples
from generators.judge.comparison import EIGHT_BIT, FLOAT32
from generators.judging import Judge
from generators.paths import PATHS
from generators.release import start_converter, write_release
from generators.specs import SPECS
from generators.variety.strategies import plan_for
from generators.variety.writing import Writer
from ssdgate.base.bundle import GOLDEN
from ssdgate.base.errors import UsageError
from ssdgate.cli import main
from ssdgate.release.golden import read_golden
from support.running import causes, check_all, findings, request

pytestmark = pytest.mark.slow

YOLOS = [name for name, spec in SPECS.items() if spec.is_yolo]
PATHS_OF = {name: [p for p in PATHS.values() if p.can_export(SPECS[name])] for name in YOLOS}


@pytest.fixture(scope="module")
def converter():
    with closing(start_converter()) as converter:
        yield converter


@pytest.fixture(scope="module")
def judge():
    with closing(Judge()) as judge:
        yield judge


@pytest.fixture(scope="module")
def releases(converter, tmp_path_factory):
    """For each model: its release with every path, the release's source, and its examples."""
    written = {}
    for name in YOLOS:
        folder = tmp_path_factory.mktemp(name)
        source = write_release(folder, SPECS[name], 0, PATHS_OF[name], converter)
        assert [export.error for export in source.manifest.exports if export.error] == []
        examples = replace(make_examples(source.model), golden=read_golden(GOLDEN / f"{name}.json"))
        written[name] = folder, source, examples
    return written


@pytest.fixture(scope="module")
def reports(releases, converter, tmp_path_factory):
    """The gate's reports on each healthy release, and on two changed ones."""
    folders = {name: folder for name, (folder, _, _) in releases.items()}
    spec, paths = SPECS["yolo_v8"], [PATHS["onnx_yolo"]]
    two_faults, undecoded = (tmp_path_factory.mktemp(name) for name in ("faults", "undecoded"))
    source = write_release(two_faults, spec, 0, paths, converter)
    shutil.copytree(two_faults, undecoded, dirs_exist_ok=True)
    plant(two_faults, source, recipe_for(["channel-order", "weights-differ"], spec), converter)
    entry = '[[artifact]]\npath = "onnx/model.onnx"\nhead = "unknown"\n'
    (undecoded / "ssdgate.toml").write_text(f"schema = 1\n{entry}")
    folders |= {"two faults": two_faults, "undecoded": undecoded}
    return check_all({name: request(folder) for name, folder in folders.items()})


@pytest.mark.parametrize("model", YOLOS)
def test_the_gate_passes_every_healthy_export_with_no_warning(model, reports):
    others = [f for f in reports[model].findings if f.outcome != "pass" and f.check != "latency"]
    assert others == []
    compared = {f.artifact for f in findings(reports[model], "pass", check="golden")} - {None}
    assert len(compared) == len(PATHS_OF[model])


def test_other_weights_do_not_hide_swapped_channels(reports):
    assert causes(reports["two faults"]) == {"channel-order", "weights-differ"}


def test_outputs_that_are_not_decoded_neither_pass_nor_fail_the_goldens(reports):
    (finding,) = findings(reports["undecoded"], check="golden", artifact="model.onnx")
    assert finding.outcome == "inconclusive"


@pytest.mark.parametrize(("model", "path"), [(n, p.name) for n in YOLOS for p in PATHS_OF[n]])
def test_a_healthy_export_gives_the_goldens(model, path, releases, judge):
    folder, _, examples = releases[model]
    tolerance = EIGHT_BIT if "qdq" in path else FLOAT32
    assert judge.disagreement(folder / PATHS[path].file, SPECS[model], examples, tolerance) is None


@pytest.mark.parametrize(("model", "fault"), [(n, f) for n in YOLOS for f in faults_for(SPECS[n])])
def test_a_faulty_export_runs_but_does_not(model, fault, releases, converter, judge, tmp_path):
    healthy, source, examples = releases[model]
    folder, recipe = shutil.copytree(healthy, tmp_path / model), recipe_for([fault], SPECS[model])
    plant(folder, source, recipe, converter)
    problem = judge.disagreement(folder / recipe.path.file, SPECS[model], examples, EIGHT_BIT)
    assert problem.startswith("On images/")


def test_the_judge_of_repairs_reads_the_names_beside_an_ir(judge, tmp_path):
    healthy, planted = plant_releases(
        tmp_path, [("yolo_v5", 0, c) for c in [(), ("metadata-mismatch",)]]
    )
    (problem,) = remaining_problems(planted, planted, judge)
    assert "it misses class" in problem
    repaired, names = shutil.copytree(planted, tmp_path / "out"), "openvino/yolo/metadata.yaml"
    shutil.copyfile(healthy / names, repaired / names)
    assert remaining_problems(planted, repaired, judge) == []


def test_the_dynamic_export_detects_at_another_size(releases, judge):
    spec = replace(SPECS["yolo_v8"], size=(192, 96))
    file = releases["yolo_v8"][0] / PATHS["onnx_yolo_dynamic"].file
    assert judge.disagreement(file, spec, make_examples(build_model(spec, 0)), FLOAT32) is None


def test_varied_releases_are_healthy(tmp_path):
    with closing(Writer()) as writer:  # it raises if an export differs from the oracle
        for number in range(4):
            plan = replace(plan_for(0, number, yolo=True), unrelated=None)
            writer.write(plan, tmp_path / str(number))


@pytest.mark.parametrize(("model", "path"), [("yolox", "onnx_yolo_nms"), ("fpnlite", "ir_yolo")])
def test_a_path_for_other_models_is_refused(model, path, tmp_path, capsys):
    assert main(["generate", str(tmp_path / "r"), "--model", model, "--paths", path]) == 2
    assert f"No path for {model} matches '{path}'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "fault"), [("yolox", "metadata-mismatch"), ("fpnlite", "shared-range")]
)
def test_a_fault_of_other_models_is_refused(model, fault):
    with pytest.raises(UsageError, match=f"no fault '{fault}' for {model}"):
        recipe_for([fault], SPECS[model])
