"""Real files with nothing beside them."""

import pytest

from ssdgate.release.opening import open_release
from support import twins
from support.running import causes, check_all, findings, request

pytestmark = pytest.mark.slow

FAULTY = {
    "calibration_0_1": "input-range",
    "calibration_0_255": "input-range",
    "calibration_dark_images": "input-range",
    "dummy_quant_default_ranges": "dummy-ranges",
    "qat_wrong_mean_std": "input-range",
    "ir_mean_scale_twice": "normalization",
    "stale_checkpoint_unconverged_batchnorm": "unexplained",  # it ignores the image
}


@pytest.mark.parametrize("images", ["images", None])
def test_faulty_files_fail_with_their_cause(images, corpus):
    root = corpus / "retrained"
    options = {"images": images and root / images}
    reports = check_all({name: request(root / "faulty" / name, **options) for name in FAULTY})
    assert {name: causes(r) for name, r in reports.items()} == {n: {c} for n, c in FAULTY.items()}


def test_a_limit_that_bites_warns(corpus):
    root, faults = corpus / "retrained", ("max_detections_2", "score_threshold_0.9")
    reports = check_all({n: request(root / "faulty" / n, images=root / "images") for n in faults})
    for report, cause in zip(reports.values(), ("detection-cap", "score-threshold"), strict=True):
        assert report.verdict == "inconclusive"
        assert cause in causes(report, "warn")


def test_published_files_that_were_quantized_badly_fail(corpus):
    names = {"blazeface_ptq": {"quantization-loss"}, "lightface": {"input-range"}}
    photos = corpus / "public/photos/coco"
    reports = check_all({n: request(corpus / "published" / n, images=photos) for n in names})
    assert {name: causes(report) for name, report in reports.items()} == names


def test_no_healthy_file_fails(corpus):
    """Those under public/models have a test of their own."""
    requests = {}
    for folder in ("retrained/healthy", "retrained/qat", "tf2/healthy", "pytorch/healthy"):
        images = corpus / folder.partition("/")[0] / "images"
        for export in open_release(request(corpus / folder)).exports:
            requests[export.name] = request(export.model.path, images=images)
    reports = check_all(requests)
    assert {report.verdict for report in reports.values()} == {"inconclusive"}
    assert sum(len(findings(report, "pass", check="twin")) for report in reports.values()) == 13


@pytest.fixture(scope="module")
def twin_gaps(corpus):
    return {name: errors[0] for name, errors in twins.errors(corpus)}


_MOVED_BY_POT = pytest.mark.xfail(
    strict=True, reason="OpenVINO 2021's POT stored other weights and biases than the float model's"
)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[_MOVED_BY_POT] * name.endswith("FP16-INT8"))
        for _, _, *names in twins.PAIRS
        for name in names
    ],
)
def test_a_twin_is_the_float_model(name, twin_gaps):
    assert twin_gaps[name] <= 0.02
