"""Outputs in an unknown layout are compared channel by channel."""

import numpy as np
import pytest

from ssdgate.detection.tensors import gaps, tile


def outputs():
    """Return boxes in pixels, two classes that occur and one that never does, for six images."""
    random = np.random.RandomState(0)
    boxes = random.uniform(0, 640, (6, 1, 4, 500))
    scores = random.uniform(0, 1, (6, 1, 3, 500)) ** 8 * np.array([1, 1, 1e-6])[:, None]
    return np.concatenate([boxes, scores], axis=2)


def worst(wholes, pieces):
    return max(gaps(tile(wholes, pieces), wholes, pieces).values())


@pytest.mark.parametrize("arrange", [np.asarray, lambda values: values.swapaxes(2, 3)])
def test_boxes_in_pixels_do_not_hide_lost_scores(arrange):
    lost = outputs()
    lost[:, :, 5] = 0
    assert worst({"a": arrange(outputs())}, {"b": arrange(lost)}) > 0.7


def test_rounding_in_a_channel_that_never_responds_is_no_fault():
    rounded = outputs()
    rounded[:, :, 4:] = np.round(rounded[:, :, 4:] * 255) / 255
    assert 0 < worst({"a": outputs()}, {"b": rounded}) < 0.01


@pytest.mark.parametrize("axis", [2, 3])
def test_a_tensor_matches_its_columns_as_separate_outputs(axis):
    whole = outputs() if axis == 2 else outputs().swapaxes(2, 3)
    boxes, scores = np.split(whole, [4], axis=axis)
    assert worst({"a": whole}, {"scores": scores, "boxes": boxes}) == 0
