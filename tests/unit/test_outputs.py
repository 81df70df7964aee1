"""The output contract, rule by rule."""

import numpy as np
import pytest

from ssdgate.base.findings import ModelError
from ssdgate.graph.graph import Tensor
from ssdgate.graph.io_spec import IOSpec
from ssdgate.heads.detections import Outputs, Violation, read_outputs
from ssdgate.heads.ssd import SsdHead

SOUND = {
    "boxes": [[[0.1, 0.1, 0.5, 1.2], [np.nan] * 4]],
    "classes": [[2, 4e16]],
    "scores": [[0.9, 5e35]],
    "count": [1],
}


def read(values, *, class_base=0, quantized=None):
    tensors = {
        role: Tensor(role, role, quantization=(quantized or {}).get(role)) for role in values
    }
    arrays = {role: np.array(value, np.float32) for role, value in values.items()}
    outputs = Outputs(tensors=tensors, class_base=class_base, source="", x_first="rows" in values)
    spec = IOSpec.of_type().with_values(class_base=class_base, box_order=outputs.box_order)
    return read_outputs(outputs, arrays, spec, 3)


def test_garbage_past_the_count_is_noted_but_not_read():
    listed = read(SOUND)
    assert (listed.violations, listed.has_stale_rows, listed.detections.classes.tolist()) == (
        {},
        True,
        [2],
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"count": [2]}, "a score is 5e+35"),
        ({"count": [3]}, "does not fit 2 slots"),
        ({"count": [-1]}, "does not fit"),
        ({"count": [0.5]}, "does not fit"),
        ({"count": [np.nan]}, "does not fit"),
        ({"scores": [[np.nan, 0]]}, "a score is nan"),
        ({"scores": [[-0.1, 0]]}, "a score is -0.1"),
        ({"classes": [[1.5, 0]]}, "a class is 1.5"),
        ({"classes": [[3, 0]]}, "a class is 3"),
        ({"boxes": [[[0.5, 0.1, 0.1, 0.5], [0] * 4]]}, "a box is"),
        ({"boxes": [[[0.1, 0.1, np.inf, 0.5], [0] * 4]]}, "a box is"),
    ],
)
def test_each_rule_can_be_broken(change, words):
    listed = read(SOUND | change)
    assert listed.detections is None
    assert words in next(iter(listed.violations.values()))


@pytest.mark.parametrize("change", [{"boxes": [[1, 2]]}, {"classes": [[1]]}, {"count": [1, 1]}])
def test_other_shapes_are_refused(change):
    with pytest.raises(ModelError, match="they should be"):
        read(SOUND | change)


def test_quantized_count_and_classes_are_rounded():
    quantized = {"count": (0.0392, 0), "classes": (0.0392, 0)}
    listed = read(SOUND | {"count": [25], "classes": [[51, 0]]}, quantized=quantized)
    assert listed.detections.classes.tolist() == [2]


@pytest.mark.parametrize(("last_image", "count"), [(-1, 1), (0, 2)])
def test_rows_end_at_their_terminator_if_they_have_one(last_image, count):
    rows = [[[[0, 1, 0.9, 0.1, 0.2, 0.3, 0.4], [last_image, 3, 0.8, 0.1, 0.2, 0.3, 0.4]]]]
    found = read({"rows": rows}, class_base=1).detections
    assert found.classes.tolist() == [0, 2][:count]
    assert found.boxes[0] == pytest.approx([0.2, 0.1, 0.4, 0.3])


def test_nan_ahead_of_nms_is_a_violation():
    head = SsdHead(tensors={role: Tensor(role, role) for role in ("scores", "boxes")})
    arrays = {"scores": np.array([[[0.1, np.nan]]]), "boxes": np.zeros((1, 1, 4))}
    assert head.decode(arrays, IOSpec.of_type(), None).violations == {
        Violation.HEAD_SCORES: "a score ahead of NMS is nan, not in [0, 1]"
    }
