"""Every export fits the application, as ssdgate.toml declares it, and where it is to run."""

from ssdgate.checks import contract


def test_input_is_as_declared(ssd_target, ssd_expect):
    """It takes the size, type and layout that the application passes."""
    ssd_expect(contract.input_is_as_declared(ssd_target))


def test_pixels_are_scaled_once(ssd_target, ssd_expect):
    """The application and the file do not both divide pixels by more than 10."""
    ssd_expect(contract.pixels_are_scaled_once(ssd_target))


def test_resizing_is_as_in_training(ssd_target, ssd_expect):
    """The application, or the file itself, stretches or pads images as training did."""
    ssd_expect(contract.resizing_is_as_in_training(ssd_target))


def test_outputs_are_read_in_order(ssd_target, ssd_expect):
    """Its outputs come in the order in which the application reads them."""
    ssd_expect(contract.outputs_are_read_in_order(ssd_target))


def test_outputs_bear_their_own_names(ssd_target, ssd_expect):
    """No output is named as boxes, labels or scores while it holds another of the three."""
    ssd_expect(contract.outputs_bear_their_own_names(ssd_target))


def test_metadata_lists_outputs_in_order(ssd_target, ssd_expect):
    """Its outputs come in the order in which its metadata lists them."""
    ssd_expect(contract.metadata_lists_outputs_in_order(ssd_target))


def test_metadata_finds_the_corners(ssd_target, ssd_expect):
    """The box index in its metadata is 1, 0, 3, 2 for boxes that have y first."""
    ssd_expect(contract.metadata_finds_the_corners(ssd_target))


def test_corners_are_read_in_order(ssd_target, ssd_expect):
    """Its boxes have x or y first, as the application reads them."""
    ssd_expect(contract.corners_are_read_in_order(ssd_target))


def test_boxes_are_read_in_their_units(ssd_target, ssd_expect):
    """Its boxes are normalized to 0..1 or in pixels, as the application reads them. Undeclared
    pixels warn."""
    ssd_expect(contract.boxes_are_read_in_their_units(ssd_target))


def test_classes_are_counted_alike(ssd_target, ssd_expect):
    """Its first class has the id that the application takes for it."""
    ssd_expect(contract.classes_are_counted_alike(ssd_target))


def test_unwritten_rows_are_not_read(ssd_target, ssd_expect):
    """If the application ignores the count, no class-blind NMS has a threshold over 0.01."""
    ssd_expect(contract.unwritten_rows_are_not_read(ssd_target))


def test_targets_have_all_it_needs(ssd_survey, ssd_expect):
    """Each target has every operator, attribute and version that the export needs."""
    ssd_expect(contract.targets_have_all_it_needs(ssd_survey))
