"""A file that is compared with no other, such as the reference, is sound in itself."""

from ssdgate.checks import alone


def test_quantization_loses_little(ssd_target, ssd_expect):
    """It agrees with its float twin, by the tolerances of test_parity.py, on up to 32 images. Its
    input range is that of its metadata or its exporter's convention, within 25%."""
    ssd_expect(alone.quantization_loses_little(ssd_target))


def test_outputs_follow_the_image(ssd_target, ssd_expect):
    """Some output changes by 0.0001 from one image to another. If none changes by over 0.02, no
    other scaling of the pixels makes that ten times as much."""
    ssd_expect(alone.outputs_follow_the_image(ssd_target))


def test_scores_are_probabilities(ssd_target, ssd_expect):
    """They go through one sigmoid or softmax, not two, and some anchor scores under 0.5."""
    ssd_expect(alone.scores_are_probabilities(ssd_target))


def test_own_limits_cost_few_detections(ssd_target, ssd_expect):
    """Its cap and its threshold lose no confident detection of its own heads. A loss warns; one of
    over 10% against the pipeline.config of its checkpoint fails."""
    ssd_expect(alone.own_limits_cost_few_detections(ssd_target))
