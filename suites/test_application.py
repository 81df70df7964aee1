"""With --app or --detections: your application feeds a model and reads its outputs correctly."""

from ssdgate.checks import application


def test_application_gives_an_exports_answers(ssd_survey, ssd_expect):
    """Its rows are those of one of the exports, with a disagreement of at most 0.1, and have that
    export's labels. No known mistake reproduces them clearly better. Its own score threshold, limit
    on rows, NMS settings, resize kernel and rounding do not count against it."""
    ssd_expect(application.rows_match_an_export(ssd_survey))
