"""A file that is compared with no other, such as the reference, has no fault of its own."""

from ssdgate.checks import alone


def test_quantization_loses_little(ssd_target, ssd_expect):
    """It agrees with its dequantized weights on up to 32 images, by the tolerances of
    test_parity.py. Its input range is within 25% of its metadata's or its exporter's usual one."""
    ssd_expect(alone.quantization_loses_little(ssd_target))


def test_outputs_follow_the_image(ssd_target, ssd_expect):
    """Some output changes by 0.0001 from one image to another. If none changes by over 0.02, no
    other scaling of the pixels makes that ten times as much."""
    ssd_expect(alone.outputs_follow_the_image(ssd_target))


def test_scores_are_probabilities(ssd_target, ssd_expect):
    """They go through one sigmoid or softmax, not two, and some anchor scores under 0.5."""
    ssd_expect(alone.scores_are_probabilities(ssd_target))


def test_own_limits_cost_few_detections(ssd_target, ssd_expect):
    """Its max detections and its score threshold lose no confident detection. A loss warns, and a
    loss of over 10% against the settings in training's pipeline.config fails."""
    ssd_expect(alone.own_limits_cost_few_detections(ssd_target))
