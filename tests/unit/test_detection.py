"""NMS, matching and head statistics."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from generators import oracle
from ssdgate.detection.boxes import BoxCoder
from ssdgate.detection.candidate_errors import CandidateErrors
from ssdgate.detection.matching import MatchTally
from ssdgate.detection.nms import Favoured, gather, locate, suppress
from ssdgate.detection.types import Candidates, Detections, Nms

BOX, NEARBY, ELSEWHERE = [0.1, 0.1, 0.4, 0.4], [0.1, 0.11, 0.4, 0.41], [0.6, 0.6, 0.9, 0.9]


def heads(scores, boxes):
    return Candidates(np.array(scores, np.float32), np.array(boxes))


def detections(*rows):
    boxes, scores, classes = ([row[n] for row in rows] for n in range(3))
    return Detections(np.reshape(boxes, (-1, 4)), np.array(scores), np.array(classes, int))


@settings(max_examples=15, deadline=None, database=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.booleans(), st.sampled_from([None, 5, 150]))
def test_nms_equals_the_oracles_across_batches(seed, per_class, cap):
    random = np.random.RandomState(seed)
    corners = random.uniform(0, 0.6, (200, 2))
    scores = random.permutation(600).reshape(200, 3) / 600 + 0.001
    found = heads(scores, np.hstack([corners, corners + random.uniform(0.2, 0.4, (200, 2))]))
    ranked = [
        oracle.Candidate(s, c, a, found.boxes[a].tolist()) for (a, c), s in np.ndenumerate(scores)
    ]
    expected = oracle.suppress(sorted(ranked, key=lambda c: -c.score), 0.6, per_class=per_class)
    kept = suppress(found, Nms(per_class=per_class, max_detections=cap))
    assert kept.tolist() == [3 * c.anchor + c.label for c in expected[:cap]]


@settings(max_examples=60, deadline=None, database=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.booleans(), st.sampled_from([None, 4]), st.integers(1, 12))
def test_a_cap_only_cuts_the_list_even_among_ties(seed, per_class, top_k, cap):
    random = np.random.RandomState(seed)
    corners = random.uniform(0, random.choice([0.02, 0.6]), (120, 2))
    found = heads(random.randint(1, 40, (120, 3)) / 40, np.hstack([corners, corners + 0.3]))
    favoured = Favoured(random.permutation(360)[:30], 0.06)
    whole = suppress(found, Nms(per_class=per_class, top_k=top_k), favoured=favoured)
    capped = suppress(
        found, Nms(per_class=per_class, top_k=top_k, max_detections=cap), favoured=favoured
    )
    assert capped.tolist() == whole[:cap].tolist()


@pytest.mark.parametrize(("runner_up", "winner"), [(0.9, 1), (0.895, 1), (0.8, 0)])
def test_favoured_candidate_wins_only_close_calls(runner_up, winner):
    found = heads([[0.9], [runner_up]], [BOX, NEARBY])
    assert suppress(found, Nms(), favoured=Favoured(np.array([1]), 0.01)).tolist() == [winner]


@pytest.mark.parametrize(
    ("nms", "kept"),
    [
        (Nms(), [0, 2, 3]),
        (Nms(max_per_class=2), [0, 2]),
        (Nms(score_threshold=0.75), [0]),
        (Nms(drops_empty=True), [0, 2]),
        (Nms(iou=0.99), [0, 1, 2, 3]),
    ],
)
def test_each_setting_has_its_effect(nms, kept):
    found = heads([[0.9], [0.8], [0.7], [0.6]], [BOX, NEARBY, ELSEWHERE, [1.1, 1.1, 1.3, 1.3]])
    assert suppress(found, nms).tolist() == kept


@pytest.mark.parametrize(
    "nms", [Nms(), Nms(per_class=False, max_detections=7), Nms(top_k=9, max_per_class=4)]
)
@pytest.mark.parametrize("floors", [(0.0, 0.5, 0.97), (0.97, 0.0, 0.5)])
def test_an_earlier_floor_does_not_change_the_result(nms, floors):
    random = np.random.RandomState(0)
    corners = random.uniform(0, 0.6, (200, 2))
    given = random.randint(1, 64, (200, 3)) / 64, np.hstack([corners, corners + 0.3])
    reused = heads(*given)
    for floor in floors:
        fresh = suppress(heads(*given), nms, floor=floor).tolist()
        assert fresh
        assert suppress(reused, nms, floor=floor).tolist() == fresh


def test_detections_are_located_in_their_heads_and_strangers_are_not():
    found = heads([[0.9, 0.2], [0.9, 0.7]], [BOX, ELSEWHERE])
    assert locate(gather(found, np.array([2, 3, 0])), found).tolist() == [2, 3, 0]
    assert locate(detections((BOX, 0.7, 1), (BOX, 0.5, 0)), found).tolist() == [-1, -1]


def test_one_box_matches_only_once_and_only_its_class():
    tally = MatchTally()
    tally = tally.plus(
        detections((BOX, 0.9, 0)), detections((BOX, 0.9, 0), (NEARBY, 0.9, 0), (BOX, 0.9, 1))
    )
    assert (tally.missing, tally.extra, tally.matched) == (0, 2, 0.5)
    assert tally.disagreement == pytest.approx(0.5)


def test_two_empty_lists_are_no_evidence():
    tally = MatchTally()
    tally = tally.plus(detections(), detections())
    assert tally.evidence == 0


def test_only_the_other_sides_cutoff_excuses_a_lone_detection():
    for cutoffs, missing in (((0, 0.65), 0), ((0.65, 0), 1)):
        tally = MatchTally()
        tally = tally.plus(detections((BOX, 0.6, 0)), detections(), cutoffs=cutoffs)
        assert tally.missing == missing


def test_scores_and_boxes_are_measured_apart():
    reference, rescored, moved = heads([[0.8]], [BOX]), CandidateErrors(), CandidateErrors()
    rescored = rescored.plus(reference, heads([[0.4]], [BOX]))
    moved = moved.plus(reference, heads([[0.8]], [ELSEWHERE]))
    assert (rescored.score_error, rescored.box_error) == pytest.approx((0.5, 0))
    assert (moved.score_error, moved.box_error) == pytest.approx((0, 1))


@pytest.mark.parametrize("scales", [(10, 10, 5, 5), (1, 2, 8, 4)])
def test_anchors_and_scales_are_recovered_from_decoded_boxes(scales):
    coder = BoxCoder(np.array([[0.5, 0.4, 0.2, 0.3]]), np.array(scales))
    pictures = np.array([[[1.0, -2.0, 0.5, 3.0]], [[0.3, 1.0, -1.0, 2.0]]])
    recovered = BoxCoder.recover(*((encodings, coder.decode(encodings)) for encodings in pictures))
    np.testing.assert_allclose(recovered.scales, coder.scales)
    np.testing.assert_allclose(recovered.anchors, coder.anchors)


@pytest.mark.parametrize("best_class_only", [False, True])
@pytest.mark.parametrize(
    ("scores", "top_k", "kept"),
    [([0.7, 0.9, 0.8], 1, [1]), ([0.7, 0.9, 0.8], 2, [1, 2]), ([0.8, 0.9, 0.8], 2, [1, 0])],
)
def test_top_k_lets_exactly_so_many_candidates_in(scores, top_k, kept, best_class_only):
    found = heads([[score] for score in scores], [BOX, ELSEWHERE, [0.1, 0.6, 0.4, 0.9]])
    assert suppress(found, Nms(top_k=top_k, best_class_only=best_class_only)).tolist() == kept


def test_scores_that_differ_only_by_an_approximate_sigmoid_agree():
    boxes = np.tile([0.0, 0.0, 1.0, 1.0], (30, 1))

    def error(first, second):
        sides = [Candidates(np.full((30, 2), score), boxes) for score in (first, second)]
        return CandidateErrors().plus(*sides).score_error

    assert error(0.0, 1e-30) == error(6e-8, 1.2e-7) == 0
    assert error(1e-4, 2e-4) > 0.4
