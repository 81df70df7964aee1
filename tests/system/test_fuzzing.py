"""Defects that the fixed images miss are found, shrunk and saved."""

import shlex

import numpy as np
import pytest
from hypothesis import find, settings
from PIL import Image

from ssdgate.images import strategies
from ssdgate.release.request import DEFAULT_FUZZ
from support.defects import DEFECTS, plant
from support.running import check_all, failed_checks, findings, request, ssdgate


@pytest.fixture(scope="module")
def reports(release, float_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("defects")
    return check_all(
        {
            name: request(
                plant(name, release, folder),
                reference=float_model,
                images=release / "images",
                fuzz=DEFAULT_FUZZ,
                save_images=folder / "found",
            )
            for name in DEFECTS
        }
    )


@pytest.mark.parametrize("name", DEFECTS)
def test_only_fuzzing_finds_it(name, reports):
    assert failed_checks(reports[name]) == {"fuzz"}
    (failure,) = findings(reports[name], "fail")
    assert DEFECTS[name].symptom in failure.message


@pytest.mark.parametrize("name", [name for name in DEFECTS if DEFECTS[name].is_smallest])
def test_it_is_shrunk_and_saved(name, reports):
    (failure,) = findings(reports[name], "fail")
    assert DEFECTS[name].is_smallest(np.asarray(Image.open(failure.image)))


@pytest.mark.slow
def test_the_printed_command_replays_it(reports):
    (failure,) = findings(reports["NaN on a flat frame"], "fail")
    result = ssdgate(*shlex.split(failure.fix.partition("To see it again: ssdgate ")[2]))
    assert result.returncode == 1
    assert "On a drawn image" in result.stdout


def test_edits_shrink_to_the_one_that_matters(release):
    photo = release / "images" / "crowded.png"
    edit = find(
        strategies.photo_edits([photo]),
        lambda edit: edit.picture("").pixels((8, 8)).max() < 40,
        settings=settings(database=None, derandomize=True, max_examples=500),
    )
    assert edit.exposure < 0
    assert (edit.flip, edit.blur, edit.jpeg_loss, edit.paste) == (False, 0, 0, None)
