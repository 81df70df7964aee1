"""Label maps and pipeline.config against the model that they ship with."""

from collections.abc import Iterator

import numpy as np

from ssdgate.base.findings import Answer, Cause, Check, Finding, NotRun, Outcome
from ssdgate.detection.anchors import generate_anchors
from ssdgate.formats.side_files.labels import LabelMap
from ssdgate.formats.side_files.pipeline import Pipeline
from ssdgate.images.picture import width_by_height
from ssdgate.survey.runner import Runner
from ssdgate.survey.survey import Survey

_Complaint = tuple[Outcome, str, str]
_SHIP_TRAININGS = "Ship the pipeline.config that this checkpoint was trained and exported with."
_ROUNDED_ANCHORS = 0.02  # 8-bit anchors are within 0.004


def side_files_agree(survey: Survey) -> Answer:
    release = survey.release
    label_maps = {name: labels for name, labels in release.label_maps.items() if labels.certain}
    if not release.pipelines and not label_maps:
        return NotRun("the release has no label map and no pipeline.config")
    # The reference alone may not tell, and under xdist it alone has run.
    reference = survey.reference.runner if survey.reference and survey.reference.sound else None
    if not (reference and len(reference.class_counts) == 1):
        survey.cover(survey.kin)
    runners = [o.runner for o in survey.kin if o.sound and o.runner and o.runner.class_counts]
    model = min(runners, key=lambda runner: len(runner.class_counts), default=None)
    if model is None:
        return NotRun("no model tells how many classes there are")
    complaints = [
        *((n, Cause.CONFIG_MISMATCH, [*_pipeline(p, model)]) for n, p in release.pipelines.items()),
        *(
            (
                name,
                Cause.LABEL_MAP,
                min(([*_labels(m, n, model)] for n in model.class_counts), key=len),
            )
            for name, m in label_maps.items()
        ),
    ]
    findings = []
    for name, cause, found in complaints:
        own = [Finding(Check.SIDE_FILES, name, o, text, cause, fix) for o, text, fix in found]
        findings += own or [Finding(Check.SIDE_FILES, name, Outcome.PASS, "It fits the model.")]
    return findings


def _pipeline(pipeline: Pipeline, model: Runner) -> Iterator[_Complaint]:
    classes, size = model.class_counts, model.detector.input.size
    if pipeline.classes not in (None, *classes):
        message = f"It says num_classes: {pipeline.classes}, but the model has {classes[0]}."
        yield Outcome.FAIL, message, _SHIP_TRAININGS
    if size and pipeline.size not in (None, size) and pipeline.resize == "stretch":
        said, taken = map(width_by_height, (pipeline.size or size, size))
        yield Outcome.FAIL, f"It resizes to {said}, but the model takes {taken}.", _SHIP_TRAININGS
    elif model.lends:
        yield from _decoding(pipeline, model)


def _decoding(pipeline: Pipeline, model: Runner) -> Iterator[_Complaint]:
    assert model.lends
    converter, coder = model.lends.converter, model.lends.coder
    if converter and pipeline.converter not in (None, converter):
        message = f"Its score_converter is {pipeline.converter}, but the model's is {converter}."
        yield Outcome.FAIL, message, _SHIP_TRAININGS
    # Only an operator states its scales and anchors; a graph's are solved for.
    if coder is None or not model.detector.nms_op:
        return
    scales = coder.scales.reshape(-1, 4)[0]
    if not np.allclose(scales, pipeline.box_scales, rtol=0.01):
        said, used = (", ".join(f"{s:.3g}" for s in side) for side in (pipeline.box_scales, scales))
        yield (
            Outcome.FAIL,
            f"Its box scales are {said}, but the model's are {used}.",
            _SHIP_TRAININGS,
        )
    size, count = model.contract.size.value, len(coder.anchors)
    anchors = generate_anchors(pipeline.anchors, size, count) if pipeline.anchors else None
    if anchors is not None and (gap := np.abs(anchors - coder.anchors).max()) > _ROUNDED_ANCHORS:
        message = f"Its anchor_generator gives other anchors than the model's, by up to {gap:.2f}."
        yield Outcome.WARN, message, _SHIP_TRAININGS


def _labels(labels: LabelMap, classes: int, model: Runner) -> Iterator[_Complaint]:
    last = max(labels.names, default=-1)
    if labels.is_list:
        named = max(labels.by_class, default=-1) + 1
        rows = last + (0 in labels.names and not labels.starts_with_background)
        if not named <= classes <= rows:
            message = f"It names {rows} classes, but the model has {classes}."
            yield Outcome.WARN, message, "Give it one row for each class id, unused ones included."
        elif labels.starts_with_background and model.detector.outputs:
            yield (
                Outcome.WARN,
                f"Its first row, {labels.names[0]}, is the background, but TFLite's class 0 is "
                f"{labels.names.get(1)}.",
                "Make sure that the application adds 1 to TFLite's classes, or delete that row.",
            )
    elif 0 in labels.names and not labels.starts_with_background:
        yield (
            Outcome.FAIL,
            f"It gives {labels.names[0]} the id 0, which is the background: the model's classes "
            f"are 1 to {classes}, so every name is off by one.",
            "Number the ids from 1.",
        )
    elif last != classes:
        # Training on fewer classes than num_classes works; naming absent classes cannot.
        yield (
            Outcome.FAIL if last > classes else Outcome.WARN,
            f"Its ids go up to {last}, but the model has {classes} classes.",
            "Ship the label map that training used.",
        )
