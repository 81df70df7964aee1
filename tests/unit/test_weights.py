"""What converters do to weights is not another checkpoint."""

import numpy as np
import pytest

from ssdgate.graph.conv_weights import ConvWeights
from ssdgate.graph.weight_similarity import compare_convs

RANDOM = np.random.RandomState(0)
FILTERS = RANDOM.normal(size=(32, 64))
FOLDED = FILTERS * RANDOM.uniform(0.1, 3, (32, 1))


def rounded(filters, axis, levels=127):
    step = np.abs(filters).max(axis=axis, keepdims=True) / levels
    return np.rint(filters / step) * step


def ratio(filters, quantized):
    theirs, ours = (
        [ConvWeights("conv", side, after="another", reads=None)] for side in (FILTERS, filters)
    )
    (layer,) = compare_convs(theirs, ours, quantized=quantized)
    return layer.ratio


@pytest.mark.parametrize(
    ("filters", "quantized"),
    [
        (-FOLDED[::-1], False),
        (FOLDED.astype(np.float16), False),
        (rounded(FOLDED, 1), True),
        (rounded(rounded(FOLDED, None), 1), True),
        (rounded(FOLDED, None, 64), True),
    ],
    ids=["folded and reordered", "FP16", "8-bit", "quantization-aware, then per filter", "7-bit"],
)
def test_conversion_stays_within_its_rounding(filters, quantized):
    assert ratio(filters, quantized) < 1.2


def test_training_does_not():
    assert ratio(FOLDED * RANDOM.uniform(0.99, 1.01, FOLDED.shape), quantized=False) > 2


@pytest.mark.parametrize(("levels", "change"), [(127, 0.08), (64, 0.16)])
def test_training_shows_through_the_rounding_of_either_width(levels, change):
    trained = FILTERS * np.random.RandomState(1).uniform(1 - change, 1 + change, FILTERS.shape)
    assert 2 < ratio(rounded(trained, None, levels), quantized=True) < 8
