"""The files that describe the model describe this model."""

from ssdgate import checks


def test_side_files_fit_the_model(ssd_survey, ssd_expect):
    """Label maps name its classes, and pipeline.config has its class count and input size."""
    ssd_expect(checks.side_files_agree(ssd_survey))


def test_model_optimizer_configs_fit_the_graph(ssd_survey, ssd_expect):
    """The frozen graph has every node that they name."""
    ssd_expect(checks.mo_configs_fit(ssd_survey))
