"""The release holds enough to judge it by. A check that could not run is never a pass."""

from ssdgate.checks import evidence


def test_images_can_be_read(ssd_survey, ssd_expect):
    """Every image can be read. Some that cannot only warn."""
    ssd_expect(evidence.images_can_be_read(ssd_survey))


def test_no_command_is_ignored(ssd_survey, ssd_expect):
    """No config that was merely found in the release names a command to run. That warns."""
    ssd_expect(evidence.no_command_is_ignored(ssd_survey))


def test_annotated_images_exist(ssd_survey, ssd_expect):
    """Every image that the annotations list is there. One that is not warns."""
    ssd_expect(evidence.annotated_images_exist(ssd_survey))


def test_no_side_file_is_empty(ssd_survey, ssd_expect):
    """No label map or config is an empty file. That warns."""
    ssd_expect(evidence.no_side_file_is_empty(ssd_survey))


def test_every_file_can_be_read(ssd_survey, ssd_expect):
    """Every file can be opened, and every side file parsed. An archive left packed warns."""
    ssd_expect(evidence.every_file_can_be_read(ssd_survey))


def test_baseline_is_replaced_whole(ssd_survey, ssd_expect):
    """Each export of the baseline has a successor. It warns if some have none."""
    ssd_expect(evidence.baseline_is_replaced_whole(ssd_survey))


def test_required_formats_are_there(ssd_survey, ssd_expect):
    """There is an export in each format under `required_formats`."""
    ssd_expect(evidence.required_formats_are_there(ssd_survey))


def test_models_are_one_network(ssd_survey, ssd_expect):
    """The models share 60% of their convolutions' shapes, and their number of classes. Others are
    judged apart, which warns; against --reference they are inconclusive."""
    ssd_expect(evidence.models_are_one_network(ssd_survey))


def test_there_is_something_to_judge_by(ssd_survey, ssd_expect):
    """There is a second model that is no mere copy; or goldens, annotations, a baseline, an
    application, or a checkpoint with its pipeline.config."""
    ssd_expect(evidence.there_is_something_to_judge_by(ssd_survey))


def test_reference_works(ssd_survey, ssd_expect):
    """The reference runs and gives valid outputs, whatever is waived."""
    ssd_expect(evidence.reference_works(ssd_survey))


def test_reference_agrees_with_itself(ssd_survey, ssd_expect):
    """The reference passes against itself. If not, ssdgate misreads it, which is inconclusive."""
    ssd_expect(evidence.reference_agrees_with_itself(ssd_survey))


def test_reference_finds_something(ssd_survey, ssd_expect):
    """On your images the reference scores something at 0.5 or more. If not, it warns."""
    ssd_expect(evidence.reference_finds_something(ssd_survey))
