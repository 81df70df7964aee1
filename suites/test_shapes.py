"""Inputs and outputs are a detector's."""

from ssdgate.checks import validity


def test_shapes_and_types_are_valid(ssd_target, ssd_expect):
    """It returns boxes, classes, scores and perhaps a count; or rows of seven; or a score and a box
    for each anchor. Several tensors in another layout warn."""
    ssd_expect(validity.outputs_are_a_detectors(ssd_target))


def test_calibrated_range_is_trainings(ssd_target, ssd_expect):
    """A quantized input covers the range that a graph or pipeline.config documents, within 25%."""
    ssd_expect(validity.calibrated_range_is_trainings(ssd_target))


def test_head_ranges_were_measured(ssd_target, ssd_expect):
    """8-bit box offsets and class logits do not share one range that holds nothing negative."""
    ssd_expect(validity.head_ranges_were_measured(ssd_target))


def test_calibrated_range_is_usual(ssd_target, ssd_expect):
    """A calibrated range other than the usual one or the metadata's warns, if the file cannot be
    run dequantized."""
    ssd_expect(validity.calibrated_range_is_usual(ssd_target))


def test_metadata_has_the_calibrated_range(ssd_target, ssd_expect):
    """The normalization in its metadata is the calibrated one. For an 8-bit input another warns."""
    ssd_expect(validity.metadata_has_the_calibrated_range(ssd_target))


def test_scores_have_fine_steps(ssd_target, ssd_expect):
    """No 8-bit tensor holds scores in steps of over 0.25, as one with boxes in pixels does."""
    ssd_expect(validity.scores_have_fine_steps(ssd_target))
