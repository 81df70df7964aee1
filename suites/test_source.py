"""With a checkpoint in the release: the reference was made from it, under its pipeline.config.

Beside other exports, a frozen graph or SavedModel is checked only for its weights.
"""

from ssdgate.checks import source


def test_weights_are_the_checkpoints(ssd_target, ssd_expect):
    """Each filter, batch norm and bias is one checkpoint's, within its rounding."""
    ssd_expect(source.weights_are_the_checkpoints(ssd_target))


def test_checkpoint_is_the_newest(ssd_target, ssd_expect):
    """No checkpoint with a higher number lies beside that one. That warns."""
    ssd_expect(source.checkpoint_is_the_newest(ssd_target))


def test_size_is_the_configs(ssd_target, ssd_expect):
    """It takes images of the size in the config."""
    ssd_expect(source.size_is_the_configs(ssd_target))


def test_network_gets_trainings_pixels(ssd_target, ssd_expect):
    """Its first layer gets RGB in the feature extractor's range: within 3%, or 25% if quantized."""
    ssd_expect(source.network_gets_trainings_pixels(ssd_target))


def test_score_converter_is_the_configs(ssd_target, ssd_expect):
    """Its scores come from the config's score_converter."""
    ssd_expect(source.score_converter_is_the_configs(ssd_target))


def test_box_scales_are_the_configs(ssd_target, ssd_expect):
    """Its box scales are the config's, within 1%."""
    ssd_expect(source.box_scales_are_the_configs(ssd_target))


def test_anchors_are_the_configs(ssd_target, ssd_expect):
    """Its anchors are those of the config's generator, within their rounding."""
    ssd_expect(source.anchors_are_the_configs(ssd_target))


def test_offsets_are_decoded_in_order(ssd_target, ssd_expect):
    """It decodes the checkpoint's box offsets as y, x, height and width."""
    ssd_expect(source.offsets_are_decoded_in_order(ssd_target))
