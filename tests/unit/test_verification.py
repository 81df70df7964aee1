"""A calibration counts as verified only on images in which the reference finds objects."""

import pytest

from ssdgate.repair.verification import lack_of_objects
from ssdgate.report.model import ArtifactEntry, ConfidentDetections, Images, Report

PLENTY = ConfidentDetections(count=60, images=30, images_with_any=25)


def report_with(of_the_reference):
    def entry(path, role, confident, group):
        return ArtifactEntry(
            path=path, format="tflite", sha256="", role=role, confident=confident, group=group
        )

    entries = (
        entry("unrelated", "reference", PLENTY, 0),
        entry("source", "reference", of_the_reference, 1),
        entry("written", "export", PLENTY, 1),
    )
    return Report(verdict="pass", images=Images(30, False), artifacts=entries, findings=())


def test_ten_detections_in_a_third_of_the_images_are_enough():
    assert lack_of_objects(report_with(ConfidentDetections(10, 30, 10)), "written") is None


@pytest.mark.parametrize(
    ("found", "words"),
    [
        (ConfidentDetections(9, 12, 9), "9 confident detections in 9 of them"),
        (ConfidentDetections(40, 30, 9), "takes 10 detections in 10 images"),
        (ConfidentDetections(40, 6, 4), "takes 10 detections in 5 images"),
        (None, "give no detections"),
    ],
)
def test_only_the_detections_of_its_own_reference_count(found, words):
    assert words in lack_of_objects(report_with(found), "written")
