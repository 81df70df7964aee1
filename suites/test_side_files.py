"""The files that describe the model describe this model."""

from ssdgate.checks import side_files


def test_config_has_its_classes(ssd_survey, ssd_expect):
    """num_classes in pipeline.config is the model's."""
    ssd_expect(side_files.config_has_its_classes(ssd_survey))


def test_config_has_its_input_size(ssd_survey, ssd_expect):
    """A fixed_shape_resizer in pipeline.config has the model's input size."""
    ssd_expect(side_files.config_has_its_input_size(ssd_survey))


def test_config_has_its_score_converter(ssd_survey, ssd_expect):
    """score_converter in pipeline.config is the model's."""
    ssd_expect(side_files.config_has_its_score_converter(ssd_survey))


def test_config_has_its_box_scales(ssd_survey, ssd_expect):
    """The box coder in pipeline.config has the model's scales, within 1%."""
    ssd_expect(side_files.config_has_its_box_scales(ssd_survey))


def test_config_has_its_anchors(ssd_survey, ssd_expect):
    """The anchor generator in pipeline.config gives the model's anchors, within 0.02 of the frame.
    Others warn."""
    ssd_expect(side_files.config_has_its_anchors(ssd_survey))


def test_label_maps_name_its_classes(ssd_survey, ssd_expect):
    """A label map counts from 1, and names no class that the model lacks. A list of another length,
    or with a background row, warns."""
    ssd_expect(side_files.label_maps_name_its_classes(ssd_survey))


def test_mo_configs_fit_the_graph(ssd_survey, ssd_expect):
    """The frozen graph has every node that a Model Optimizer config names. Beside an IR, it
    warns."""
    ssd_expect(side_files.mo_configs_fit_the_graph(ssd_survey))


def test_stored_names_are_in_one_order(ssd_survey, ssd_expect):
    """Exports of one model that store the same class names store them in the same order."""
    ssd_expect(side_files.stored_names_are_in_one_order(ssd_survey))
