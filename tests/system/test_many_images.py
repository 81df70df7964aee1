"""The short cuts that large folders get leave every verdict as it was."""

import contextlib
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from ssdgate.evaluation import evaluation, scheduler
from ssdgate.evaluation.measurements import Accumulator
from ssdgate.evaluation.session import Session
from ssdgate.images.files import open_picture
from support.running import request


@pytest.fixture(scope="module")
def asked(release, float_model, uint8_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    for number in range(4):
        shutil.copytree(release / "images", folder / str(number))
    return request(float_model, uint8_model, images=folder)


@contextlib.contextmanager
def surveyed(asked):
    with contextlib.closing(Session([asked])) as session:
        (only,) = session.evaluations
        only.run(only.cases)
        yield only


def figures(found):
    measured = found.cases[1].measured
    comparison = measured.comparison
    return (
        measured.listed,
        measured.replayed_wrong,
        comparison.heads,
        comparison.matches,
        comparison.costs,
    )


def test_skipping_low_scores_and_more_cores_change_no_figure(asked, monkeypatch):
    with surveyed(asked) as found:
        usual, measured = figures(found), found.cases[1].measured
        assert measured.replayed < measured.listed
    monkeypatch.setattr(evaluation, "_FULLY_REPLAYED", 1000)
    monkeypatch.setattr(scheduler, "cores", lambda: 8)
    monkeypatch.setattr(scheduler, "_PICTURES_FOR_A_REPLICA", 32)
    with surveyed(asked) as found:
        assert figures(found) == usual
        assert found.cases[1].subject.worker.replica(2).facts


def test_one_wrong_detection_brings_back_the_low_scores(asked):
    with surveyed(asked) as found:
        runner = found.cases[0].subject
        picture = next(
            p for p in found.images.sample if runner.predict_one(p).detections.scores.max() > 0.5
        )
        right = runner.predict_one(picture)
    fewer = replace(right.final, detections=right.detections.where(slice(1, None)))
    wrong, pool = replace(right, final=fewer), Accumulator(runner, None, None)
    assert (
        pool.without_low_scores(picture, right).floor,
        pool.without_low_scores(picture, wrong).floor,
    ) == (0.3, 0)
    pool.validate(picture, wrong)
    assert pool.without_low_scores(picture, right) is right


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_large_jpeg_is_decoded_smaller_and_looks_the_same(orientation, release, tmp_path):
    (exif := Image.Exif())[0x0112] = orientation
    scene = Image.open(release / "images/crowded.png").resize((4000, 3000))
    scene.save(photo := tmp_path / "photo.jpg", exif=exif)
    whole, reduced = open_picture(photo), open_picture(photo, needed=300)
    gaps = np.abs(whole.pixels((300, 300)).astype(int) - reduced.pixels((300, 300)))
    assert (reduced.size, 0 < gaps.mean() < 0.5) == (whole.size, True)
