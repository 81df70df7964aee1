"""A model trained and exported with the real Object Detection API, and its real mistakes."""

import csv
import shutil
from pathlib import Path

import pytest

from ssdgate.report.model import exit_code
from support.editing import edited_graph
from support.running import causes, check_all, findings, inspect, read_report, request, ssdgate

pytestmark = pytest.mark.slow

FAULTY = [
    "qat_wrong_mean_std",
    "dummy_quant_default_ranges",
    "calibration_0_255",
    "calibration_0_1",
    "calibration_dark_images",
    "garbage_past_num_detections",
    "stale_checkpoint",
    "stale_checkpoint_unconverged_batchnorm",
    "score_threshold_0.9",
    "max_detections_2",
    "ir_mean_scale_twice",
    "ir_channels_reversed_twice",
]
SIDE_FILES = ["label_map_off_by_one", "pipeline_num_classes_90", "labelmap_txt_background_row"]
CASES = [*FAULTY, *SIDE_FILES, "healthy, no images", "qat", "converter_input"]
ALSO_TRUE = {"garbage_past_num_detections": ["score-threshold"]}  # it has one of 0.3 built in


@pytest.fixture(scope="module")
def rows(corpus):
    with (corpus / "retrained" / "CASES.tsv").open() as table:
        return {row["case"]: row for row in csv.DictReader(table, delimiter="\t")}


def disguise(source, target):
    """Copy under names that say nothing. A file whose name its format dictates keeps it."""
    if source.is_file():
        shutil.copyfile(source, target)
        return
    target.mkdir()
    stems = sorted({entry.stem for entry in source.iterdir()})
    for entry in source.iterdir():
        suffix = "" if entry.suffix in (".pb", ".tflite") else entry.suffix
        number = sorted(source.iterdir()).index(entry) if not suffix else stems.index(entry.stem)
        disguise(entry, target / f"item {number}{suffix or '.dat'}")


def disguised(corpus, words, folder):
    paths = [Path(f"given {number}") for number in range(len(words))]
    for word, path in zip(words, paths, strict=True):
        disguise(corpus / "retrained" / word, folder / path)
    return paths


@pytest.fixture(scope="module")
def reports(corpus, rows, tmp_path_factory):
    requests = {}
    for case in CASES:
        words = rows[case]["arguments"].split()[1:]
        images = corpus / "retrained" / "images" if "--images" in words else None
        folder = tmp_path_factory.mktemp("case")
        paths = disguised(corpus, words[:-2] if images else words, folder)
        if case in FAULTY:
            requests[f"{case} without images"] = request(*paths, base=folder)
        requests[case] = request(*paths, images=images, base=folder)
    healthy, older = corpus / "retrained" / "healthy", tmp_path_factory.mktemp("older") / "graph"
    with edited_graph(healthy / "frozen_inference_graph.pb", older) as graph:
        for name in ("raw_detection_boxes", "raw_detection_scores"):
            graph.proto.node.remove(graph.node(name))
    requests["no raw outputs"] = request(older, healthy / "openvino" / "from_tflite_raw")
    return check_all(requests)


@pytest.mark.parametrize("case", CASES)
def test_case_gives_its_exit_code_and_cause_with_files_renamed(case, rows, reports):
    report = reports[case]
    assert exit_code(report.verdict) == int(rows[case]["exit"]), findings(report)
    cause = list(rows[case].values())[-1]
    if report.verdict == "fail":
        assert causes(report) == {cause}
    else:
        # The exporter's default NMS ignores classes, which truly loses detections on these images.
        true = {"nms-mode", *ALSO_TRUE.get(case, ())}
        assert causes(report, "warn") - true == {cause} - {"", None, *true}


@pytest.mark.parametrize("case", FAULTY)
def test_case_gives_the_same_exit_code_without_images(case, reports):
    counts_detections = case in ("score_threshold_0.9", "max_detections_2")
    expected = "inconclusive" if counts_detections else reports[case].verdict
    assert reports[f"{case} without images"].verdict == expected
    assert causes(reports[f"{case} without images"]) <= causes(reports[case])


def test_inspect_cases_give_their_exit_codes_and_causes_with_files_renamed(corpus, rows, tmp_path):
    cases = [row for row in rows.values() if row["arguments"].startswith("inspect")]
    assert len(cases) + len(CASES) + 1 == len(rows)  # the healthy release has its own test
    for row in cases:
        files, _, target = row["arguments"].partition(" --target ")
        (folder := tmp_path / str(cases.index(row))).mkdir()
        words = files.replace("/model.xml", "").split()[1:]  # an IR is two files
        paths = [folder / path for path in disguised(corpus, words, folder)]
        code, failures = inspect(folder, *paths, *(["--target", target] if target else []))
        expected = int(row["exit"]), {list(row.values())[-1]} - {"", None}
        assert (code, {failure["cause"] for failure in failures}) == expected, row


@pytest.mark.parametrize("case", FAULTY)
def test_the_reference_is_not_accused(case, reports):
    assert not findings(reports[case], "fail", artifact="given 0")


def test_heads_are_traced_in_a_graph_from_before_raw_outputs(reports):
    assert reports["no raw outputs"].verdict == "pass"
    assert findings(reports["no raw outputs"], "pass", check="heads")


def test_healthy_release_passes_at_every_stage_and_warns_of_fast_nms(corpus, tmp_path):
    arguments = "healthy", "--images", "images", "--json", tmp_path / "report.json"
    result = ssdgate("check", *arguments, cwd=corpus / "retrained")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "12 models" in result.stdout
    assert "loses 28 of 89 confident detections" in " ".join(result.stdout.split())
    report = read_report(tmp_path / "report.json")
    assert len(findings(report, "pass", check="load")) == 12
    assert len(findings(report, "pass", check="heads")) == 11
    assert len(findings(report, "pass", check="detections")) == 11
    assert [warning.cause for warning in findings(report, "warn")] == ["nms-mode"] * 5
