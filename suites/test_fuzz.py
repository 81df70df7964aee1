"""What holds on the fixed images holds on any image.

`search` gives Hypothesis the run's --fuzz and --seed. It shrinks an image that breaks a rule, and
saves it with the command that replays it.
"""

from hypothesis import given

from ssdgate.checks import fuzz
from ssdgate.images.strategies import degenerate_frames, photo_edits, scenes

WHITE, GREY, RED = (255, 255, 255), (128, 128, 128), (255, 0, 0)


def any_image(search):
    @given(scenes())
    def on_coloured_shapes(image):
        search.holds_on(image)

    @given(degenerate_frames())
    def on_flat_striped_or_noisy_frames(image):
        search.holds_on(image)

    tests = [on_coloured_shapes, on_flat_striped_or_noisy_frames]
    if search.photos:

        @given(photo_edits(search.photos))
        def on_edits_of_your_photos(image):
            search.holds_on(image)

        tests.append(on_edits_of_your_photos)

    # A short search cannot be counted on to draw these, and they break the most.
    search.try_flat(WHITE, GREY, RED)
    search.share_among(*tests)


def any_scene(search):
    @given(scenes())
    def on_coloured_shapes(image):
        search.holds_on(image)

    search.share_among(on_coloured_shapes)


def test_same_image_gives_the_same_result(ssd_target, ssd_expect):
    """Run twice, an image gives the same result, within 0.00001."""
    ssd_expect(fuzz.same_image_gives_the_same_result(ssd_target))


def test_outputs_stay_valid(ssd_target, ssd_expect):
    """It runs, and its outputs keep every rule of test_scores.py on their values."""
    ssd_expect(fuzz.outputs_stay_valid(ssd_target, any_image))


def test_image_before_changes_nothing(ssd_target, ssd_expect):
    """A fixed image gives the same result after the drawn one as before it."""
    ssd_expect(fuzz.image_before_changes_nothing(ssd_target, any_image))


def test_raw_outputs_match_the_reference(ssd_target, ssd_expect):
    """On one image its error ahead of NMS is at most 0.01 in float32, and 0.5 in float16."""
    ssd_expect(fuzz.raw_outputs_match_the_reference(ssd_target, any_image))


def test_batch_equals_its_images(ssd_target, ssd_expect):
    """In a batch of two, each image has the top score that it has alone."""
    ssd_expect(fuzz.batch_equals_its_images(ssd_target, any_scene))
