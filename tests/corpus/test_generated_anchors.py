"""The generators against the real Object Detection API."""

import numpy as np

from generators.architectures import build_model
from generators.specs import SPECS


def test_big_model_has_the_anchors_of_the_real_one(corpus):
    real = np.load(corpus / "retrained/healthy/openvino/from_tflite_raw/anchors.npy")
    np.testing.assert_allclose(build_model(SPECS["ssd300"], 0).anchors, real, atol=1e-6)
