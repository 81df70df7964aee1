"""Finds an application's mistakes, by making each one and checking for the same detections."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product, repeat
from typing import get_args

import numpy as np

from ssdgate.base.findings import Cause, Judgement, fails
from ssdgate.base.remedies import READ_THE_COUNT, ChangeApplication, Remedy
from ssdgate.base.tolerances import (
    LEAST_EVIDENCE,
    RESIZE_IMPROVEMENT,
    SAME_ANSWERS,
    SAME_RESIZE_MODE,
    SCORE_ROUNDING,
)
from ssdgate.detection.matching import MatchTally
from ssdgate.detection.types import CONFIDENT, FAINT, Array, Detections
from ssdgate.diagnosis.experiments import (
    BOX_ORDER,
    CHANNELS,
    CLASS_BASE,
    COUNT,
    OUTPUT_ORDER,
    SCALING,
    best_trial,
    search,
)
from ssdgate.graph.io_spec import ROLES, IOSpec
from ssdgate.images.picture import Picture, Resize
from ssdgate.subjects.function import FunctionSubject
from ssdgate.subjects.model import ModelSubject
from ssdgate.subjects.prediction import Prediction, detections_in

_READING = (OUTPUT_ORDER, BOX_ORDER, CLASS_BASE, COUNT)


@dataclass(frozen=True)
class Answers:
    """What an application returned for some images."""

    application: FunctionSubject
    pictures: Sequence[Picture]
    predictions: Sequence[Prediction]

    @classmethod
    def of(cls, application: FunctionSubject, pictures: Sequence[Picture]) -> "Answers":
        return cls(application, pictures, application.predict(pictures))

    def match(self, expected: Sequence[Detections], spec: IOSpec) -> MatchTally | None:
        """Match them with a model's detections. Return None if `spec` reads them as invalid."""
        counts = (None if spec.reads_count.value else len(detections) for detections in expected)
        reread = map(self.application.reread, self.predictions, repeat(spec), counts)
        lists = [p.detections for p in reread if p.detections is not None]
        if len(lists) < len(expected):
            return None
        # The application may have a score threshold of its own.
        lowest = min((float(found.scores.min()) for found in lists if len(found)), default=FAINT)
        tally, cutoff = MatchTally(), lowest - SCORE_ROUNDING if lowest < 0.9 else 0
        for theirs, ours in zip(expected, lists, strict=True):
            tally = tally.plus(theirs, ours, cutoffs=(0, cutoff))
        return tally

    def scores(self, spec: IOSpec) -> list[Array]:
        return [p.tensors[spec.output_order.value[2]].ravel() for p in self.predictions]


@dataclass(frozen=True)
class Explanation:
    model: ModelSubject
    spec: IOSpec  # how the application preprocesses images and returns detections
    error: float
    causes: tuple[Cause, ...] = ()
    tally: MatchTally | None = None  # of the application as it is, if no mistake was found


def detect_all(model: ModelSubject, spec: IOSpec, pictures: Sequence[Picture]) -> list[Detections]:
    """Run a model with the preprocessing of `spec`."""
    nothing = Detections(np.empty((0, 4)), np.empty(0), np.empty(0, int))
    spec = replace(model.spec, channels=spec.channels, scaling=spec.scaling, resize=spec.resize)
    pairs = ((picture, model.predict_one(picture, spec)) for picture in pictures)
    return [detections_in(picture, prediction, spec) or nothing for picture, prediction in pairs]


def explain(models: Sequence[ModelSubject], answers: Answers) -> Explanation:
    """Return the fewest mistakes that give the application's answers, or else the nearest model."""
    own, outputs, plain = answers.application.spec, {}, []

    def expected(model: ModelSubject, spec: IOSpec) -> list[Detections]:
        if (key := (model, spec.channels, spec.scaling)) not in outputs:
            outputs[key] = detect_all(model, spec, answers.pictures)
        return outputs[key]

    def error(model: ModelSubject, spec: IOSpec) -> float:
        theirs = expected(model, spec)
        if spec.scaling != model.spec.scaling and _same_low_scores(theirs, answers.scores(spec)):
            return 0.0
        found = _disagreement(answers.match(theirs, spec))
        fits = found <= SAME_ANSWERS and _fits_the_count(model, theirs, answers, spec)
        return found if fits else math.inf

    for model in models:
        spec = replace(model.spec, box_order=own.box_order, class_base=own.class_base)
        tally = answers.match(expected(model, spec), spec)
        plain.append(Explanation(model, spec, _disagreement(tally), tally=tally))
        if error(model, spec) <= SAME_ANSWERS:
            return plain[-1]
    # Other preprocessing takes more runs, so it comes last, and only if the images show enough.
    too_few = all(p.tally and p.tally.evidence < LEAST_EVIDENCE for p in plain)
    rounds = [_READING] if too_few else [_READING, (*_READING, SCALING, CHANNELS)]
    for experiments, start in product(rounds, plain):
        measure = partial(error, start.model)
        if trial := search(start.spec, experiments, measure, enough=SAME_ANSWERS):
            return Explanation(start.model, trial.setup, trial.error, trial.causes)
    return min(plain, key=lambda found: found.error)


def _disagreement(tally: MatchTally | None) -> float:
    return tally.disagreement if tally and tally.evidence >= LEAST_EVIDENCE else math.inf


def _same_low_scores(expected: Sequence[Detections], scores: Sequence[Array]) -> bool:
    """Return whether the scores are equal, where a mistake leaves no confident detection."""
    theirs = np.concatenate([np.sort(detections.scores) for detections in expected])
    ours = np.concatenate([*map(np.sort, scores)])
    silent = len(theirs) >= LEAST_EVIDENCE and 0 < theirs.max() < CONFIDENT
    return bool(silent and ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-4, 0))


def _fits_the_count(
    model: ModelSubject, expected: Sequence[Detections], answers: Answers, spec: IOSpec
) -> bool:
    """Return whether rows past the count were returned exactly if `spec` ignores the count."""
    nms, pairs = model.detector.nms, zip(answers.scores(spec), expected, strict=True)
    past = any(scores[len(found) + 1 :].any() for scores, found in pairs)
    return nms is None or nms.per_class or past != spec.reads_count.value


def diagnoses(found: Explanation, application: FunctionSubject) -> Iterator[Judgement]:
    right, used, name = found.model.spec, found.spec, found.model.name
    given = ", ".join(ROLES[used.output_order.value.index(role)] for role in ROLES)
    shift = used.class_base.value - application.spec.class_base.value
    mistakes: dict[Cause, tuple[str, Remedy | str, str]] = {
        Cause.NORMALIZATION: (
            f"with pixels in {used.scaling.value}",
            ChangeApplication(scaling=right.scaling.value),
            f"That range is from: {right.scaling.source}.",
        ),
        Cause.CHANNEL_ORDER: (
            f"with {used.channels.value.upper()} input",
            ChangeApplication(channels=right.channels.value),
            "OpenCV reads images as BGR.",
        ),
        Cause.OUTPUT_ORDER: (
            f"in the order {given}",
            f"Take each output by its role: `ssdgate inspect {name}` prints the code.",
            "",
        ),
        Cause.BOX_ORDER: ("with x and y swapped", "Return boxes as ymin, xmin, ymax, xmax.", ""),
        Cause.CLASS_OFFSET: (
            f"with classes shifted by {shift:+}",
            f"Add {-shift} to each class, or give the class_base that it means to use.",
            "",
        ),
        Cause.UNWRITTEN_SLOTS: ("and rows past its count", READ_THE_COUNT, ""),
    }
    for cause, (mistake, fix, also) in mistakes.items():
        if cause in found.causes:
            evidence = f"Its answers are those of {name} {mistake}"
            yield fails(f"{evidence} (disagreement {found.error:.2f}).", fix, cause, also=also)


def wrong_resize(found: Explanation, answers: Answers) -> tuple[float, list[Judgement]]:
    """Return the disagreement on images of another shape than the model's, and any cause of it."""
    right, size, pictures = found.spec.resize, found.spec.size.value, answers.pictures
    resized = cache(
        lambda how: detect_all(found.model, found.spec.with_values(resize=how), pictures)
    )

    def error(setup: tuple[Resize, bool]) -> float:
        (how, padded), expected = setup, resized(setup[0])
        if padded:
            pairs = zip(expected, pictures, strict=True)
            expected = [replace(d, boxes=p.to_input_coords(d.boxes, size, how)) for d, p in pairs]
        return _disagreement(answers.match(expected, found.spec))

    usual = error((right.value, False))
    setups = {*product(get_args(Resize), (False, True))} - {(right.value, False), ("stretch", True)}
    trial = best_trial(((setup, (Cause.RESIZE_MODE,)) for setup in sorted(setups)), error)
    limit = min(usual - SAME_ANSWERS, RESIZE_IMPROVEMENT * usual, SAME_RESIZE_MODE)
    if trial is None or not trial.error < limit:
        return usual, []
    how, padded = trial.setup
    evidence = (
        f"Its answers are those of images resized by {how}"
        f"{', with boxes left on the padded image' * padded}: disagreement {trial.error:.2f}, not "
        f"{usual:.2f}."
    )
    fix = f"Resize by {right.value} ({right.source}), and return boxes normalized to the image."
    return usual, [fails(evidence, fix, Cause.RESIZE_MODE)]
