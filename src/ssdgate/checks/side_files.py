"""Label maps and pipeline.config against the model that they ship with."""

from collections.abc import Iterator

from ssdgate.findings import Answer, Cause, Check, Finding, NotRun, Outcome
from ssdgate.formats.labels import LabelMap
from ssdgate.formats.pipeline import Pipeline
from ssdgate.survey.runner import Runner
from ssdgate.survey.survey import Survey

_Complaint = tuple[Outcome, str, str]


def side_files_agree(survey: Survey) -> Answer:
    release = survey.release
    if not release.pipelines and not release.label_maps:
        return NotRun("the release has no label map and no pipeline.config")
    # Raw heads do not tell whether one of their columns is the background.
    model = next(
        (o.runner for o in survey.observed if o.sound and o.runner and o.runner.lends), None
    )
    if model is None or model.lends is None:
        return NotRun("no model tells how many classes there are")
    classes, findings = model.lends.classes, []
    complaints = [
        *(
            (name, Cause.CONFIG_MISMATCH, _pipeline(p, model, classes))
            for name, p in release.pipelines.items()
        ),
        *((name, Cause.LABEL_MAP, _labels(m, classes)) for name, m in release.label_maps.items()),
    ]
    for name, cause, found in complaints:
        own = [
            Finding(Check.SIDE_FILES, name, outcome, text, cause, fix)
            for outcome, text, fix in found
        ]
        findings += own or [Finding(Check.SIDE_FILES, name, Outcome.PASS, "It fits the model.")]
    return findings


def _pipeline(pipeline: Pipeline, model: Runner, classes: int) -> Iterator[_Complaint]:
    fix = "Ship the pipeline.config that this checkpoint was trained and exported with."
    if pipeline.classes not in (None, classes):
        yield (
            Outcome.FAIL,
            f"It says num_classes: {pipeline.classes}, but the model has {classes}.",
            fix,
        )
    size = model.detector.input.size
    if pipeline.resize == "stretch" and size and pipeline.size and pipeline.size != size:
        said, taken = ("{1}x{0}".format(*sides) for sides in (pipeline.size, size))
        yield Outcome.FAIL, f"It resizes to {said}, but the model takes {taken}.", fix


def _labels(labels: LabelMap, classes: int) -> Iterator[_Complaint]:
    last = max(labels.names, default=-1)
    if labels.is_list:
        if labels.starts_with_background and last == classes:
            yield (
                Outcome.WARN,
                f"Its first row, {labels.names[0]}, is the background, but TFLite's class 0 is "
                f"{labels.names.get(1)}.",
                "Make sure that the application adds 1 to TFLite's classes, or delete that row.",
            )
        elif last + 1 != classes and min(labels.names, default=0) == 0:
            message = f"It names {last + 1} classes, but the model has {classes}."
            yield Outcome.WARN, message, "Give it one row for each class id, unused ones included."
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
