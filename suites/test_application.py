"""With --app or --detections: your application feeds a model and reads its outputs correctly."""

from ssdgate.checks import application


def test_application_gives_an_exports_answers(ssd_survey, ssd_expect):
    """Its rows are those of one of the exports, with its labels, and no known mistake reproduces
    them clearly better. A disagreement up to 0.02 passes, and one over 0.05 fails; for a quantized
    file these are 0.1 and 0.35, and on photos 0.1 and 0.4. Its own score threshold, limit on rows,
    NMS settings, resize kernel and rounding do not count."""
    ssd_expect(application.rows_match_an_export(ssd_survey))
