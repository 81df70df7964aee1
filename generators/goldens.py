"""A release's scenes and the oracle's detections on them. Scenes with near ties are redrawn."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path

import msgspec
import numpy as np

from generators import oracle, scenes
from generators.model import Model, weights_sha256
from generators.specs import MAX_DETECTIONS, NMS_IOU, Spec
from ssdgate.release.golden import Golden, GoldenCase, GoldenDetection, pixels_sha256

MIN_SCORE = 0.5
# Each threshold or NMS decision must be clear by these margins, so that 8-bit exports agree.
THRESHOLD_MARGIN = 0.2
SCORE_MARGIN = 0.04
IOU_MARGIN = 0.1
SATURATED_MARGIN = 0.001

# A YOLO file does not state its NMS threshold, so the goldens hold for all the usual ones.
_YOLO_IOUS = (0.45, 0.6, 0.7)
_ATTEMPTS = 200
_SCENES: dict[str, scenes.SceneMaker] = {
    **{f"objects_{n:02}": scenes.ordinary for n in range(20)},
    "crowded": scenes.crowded,
    "overlapping": scenes.overlapping,
    "on_the_edge": scenes.on_the_edge,
    "empty": scenes.empty,
}


@dataclass(frozen=True)
class Examples:
    scenes: dict[str, scenes.LabelledScene]  # by the image's path in a release
    golden: Golden


def make_examples(
    model: Model, makers: Mapping[str, scenes.SceneMaker] | None = None, *, saturated: bool = False
) -> Examples:
    """Draw one scene with each maker, and return the scenes with the oracle's detections.

    With `saturated`, every score must also be next to 0 or 1. Large logits have large rounding
    errors, so an 8-bit export would really move the scores in between.
    """
    spec = model.spec
    if makers is None:
        makers = dict(_SCENES)
        if spec.has_one_box_per_cell:  # an application would keep only the better class
            del makers["overlapping"]
    lowest = SATURATED_MARGIN if saturated else MIN_SCORE - THRESHOLD_MARGIN
    by_image, cases = {}, []
    for number, (name, make_scene) in enumerate(makers.items()):
        random = np.random.RandomState([model.seed, number])
        for _ in range(_ATTEMPTS):
            drawn = make_scene(spec, random)
            pixels = drawn.scene.render(spec.size)
            ranked = oracle.candidates(model, pixels, lowest)
            if saturated and ranked and ranked[-1].score < 1 - SATURATED_MARGIN:
                continue
            settings = product((True, False), _YOLO_IOUS if spec.is_yolo else [NMS_IOU])
            if all(is_clear_of_ties(ranked, per_class=mode, iou=iou) for mode, iou in settings):
                break
        else:
            raise RuntimeError(f"Every attempt at the scene {name} has a near tie.")
        image = f"images/{name}.png"
        by_image[image] = drawn
        answers = (_answer(spec, ranked, per_class=mode) for mode in (True, False))
        cases.append(GoldenCase(image, pixels_sha256(pixels), *answers))
    golden = Golden(
        model=spec.name,
        seed=model.seed,
        weights_sha256=weights_sha256(model.weights),
        min_score=MIN_SCORE,
        nms_iou=spec.nms_iou,
        max_detections=spec.max_detections,
        cases=tuple(cases),
    )
    return Examples(by_image, golden)


def is_clear_of_ties(
    ranked: list[oracle.Candidate], *, per_class: bool, iou: float = NMS_IOU
) -> bool:
    kept = oracle.suppress(ranked, iou, per_class=per_class)
    if any(winner.score < MIN_SCORE + THRESHOLD_MARGIN for winner in kept):
        return False
    for better, worse in combinations(ranked, 2):
        overlap = oracle.overlap(better, worse, per_class=per_class)
        close_call = overlap > iou and better.score - worse.score < SCORE_MARGIN
        if close_call or abs(overlap - iou) < IOU_MARGIN:
            return False
    at_the_limit = kept[MAX_DETECTIONS - 1 : MAX_DETECTIONS + 1]
    return len(at_the_limit) < 2 or at_the_limit[0].score - at_the_limit[1].score >= SCORE_MARGIN


def write_golden(golden: Golden, path: Path) -> None:
    """Write the goldens with one case on each line, so that their diffs are easy to review."""
    head = msgspec.json.encode(msgspec.structs.replace(golden, cases=())).removesuffix(b"]}")
    path.write_bytes(head + b"\n" + b",\n".join(map(msgspec.json.encode, golden.cases)) + b"\n]}\n")


def _answer(
    spec: Spec, ranked: list[oracle.Candidate], *, per_class: bool
) -> tuple[GoldenDetection, ...]:
    kept = oracle.suppress(ranked, spec.nms_iou, per_class=per_class)[: spec.max_detections]
    return tuple(
        GoldenDetection(c.label, round(c.score, 7), tuple(np.clip(c.box, 0, 1).round(7).tolist()))
        for c in kept
    )
