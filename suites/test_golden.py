"""A synthetic export gives the answers of the float64 oracle."""

from ssdgate.checks import golden


def test_goldens_are_of_these_weights(ssd_survey, ssd_expect):
    """The goldens were computed from the weights in this release's checkpoint."""
    ssd_expect(golden.goldens_are_of_these_weights(ssd_survey.release))


def test_it_matches_the_goldens(ssd_target, ssd_expect):
    """No detection is missing or extra, and each is within the tolerance of its precision.

    precision       score    corner
    float32         0.0001   0.0001
    float16         0.002    0.002
    16-bit          0.05     0.04
    dynamic-range   0.05     0.04
    8-bit           0.05     0.04
    """
    ssd_expect(golden.detections_are_the_goldens(ssd_target))
