"""Run it as docs/api.md shows, under "Checking your application's code"."""

import pytest
from detectors import OpenVinoDetector, TFLiteDetector

from ssdgate import checks

TFLITE, IR = "tflite/model_float.tflite", "openvino/detection_output/model.xml"


@pytest.fixture
def release(pytestconfig):
    return pytestconfig.getoption("ssdgate_release")[0]


def test_tflite_application(release, ssd_survey, ssd_expect):
    detect = TFLiteDetector(release / TFLITE, reads_count=True)
    ssd_expect(checks.application_agrees(ssd_survey, detect, model=TFLITE))


def test_openvino_application(release, ssd_survey, ssd_expect):
    detect = OpenVinoDetector(release / IR, scales_pixels=False)
    ssd_expect(checks.application_agrees(ssd_survey, detect, model=IR))


# The tests above would fail with these causes, had the mistakes not been mended.


def test_ignoring_the_count_is_caught(release, ssd_survey):
    detect = TFLiteDetector(release / TFLITE, reads_count=False)
    (finding,) = checks.application_agrees(ssd_survey, detect, model=TFLITE)
    assert (finding.outcome, finding.cause) == ("fail", "unwritten-slots")


def test_scaling_twice_is_caught(release, ssd_survey):
    detect = OpenVinoDetector(release / IR, scales_pixels=True)
    (finding,) = checks.application_agrees(ssd_survey, detect, model=IR)
    assert (finding.outcome, finding.cause) == ("fail", "normalization")
