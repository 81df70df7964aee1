"""The files that describe the model describe this model."""

from ssdgate import checks


def test_side_files_fit_the_model(ssd_survey, ssd_expect):
    """Label maps name its classes, and pipeline.config has its class count and input size."""
    ssd_expect(checks.side_files_agree(ssd_survey))
