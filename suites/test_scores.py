"""Outputs hold values that an application can use, on every image and on a black one."""

from ssdgate.checks import validity


def test_head_scores_lie_in_0_1(ssd_target, ssd_expect):
    """Ahead of NMS, every score is finite and lies in [0, 1]. NMS would drop a NaN silently."""
    ssd_expect(validity.head_scores_lie_in_0_1(ssd_target))


def test_head_boxes_are_finite(ssd_target, ssd_expect):
    """Ahead of NMS, every box is finite."""
    ssd_expect(validity.head_boxes_are_finite(ssd_target))


def test_count_fits_the_slots(ssd_target, ssd_expect):
    """The count is a whole number, from 0 to the number of slots."""
    ssd_expect(validity.count_fits_the_slots(ssd_target))


def test_scores_lie_in_0_1(ssd_target, ssd_expect):
    """Within the count, every score is finite and lies in [0, 1]."""
    ssd_expect(validity.scores_lie_in_0_1(ssd_target))


def test_corners_are_ordered(ssd_target, ssd_expect):
    """Within the count, every box is finite, with ymin <= ymax and xmin <= xmax."""
    ssd_expect(validity.corners_are_ordered(ssd_target))


def test_classes_are_whole_and_in_range(ssd_target, ssd_expect):
    """Within the count, every class is a whole number, and one of the model's."""
    ssd_expect(validity.classes_are_whole_and_in_range(ssd_target))


def test_rows_past_the_count_are_empty(ssd_target, ssd_expect):
    """Rows past the count hold no garbage. That fails if the application ignores the count, and
    else warns. So does a row of garbage in place of an empty list."""
    ssd_expect(validity.rows_past_the_count_are_empty(ssd_target))


def test_tensors_are_finite(ssd_target, ssd_expect):
    """Outputs in a layout that is not known hold no NaN or infinity."""
    ssd_expect(validity.tensors_are_finite(ssd_target))
