"""Label maps and pipeline.config against the model that they ship with."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ssdgate.base.errors import UsageError
from ssdgate.base.findings import (
    Cause,
    Check,
    Figure,
    Judgement,
    Outcome,
    fails,
    passes,
    warns,
)
from ssdgate.base.tolerances import CONFIG_ANCHOR_GAP
from ssdgate.base.wording import listed
from ssdgate.checks.answers import Answer
from ssdgate.checks.labels import judge_in_release
from ssdgate.checks.rules import NotRunError, Results, a_release, rule
from ssdgate.checks.static.targets import check_mo_configs
from ssdgate.detection.anchors import generate_anchors
from ssdgate.detection.boxes import BoxCoder
from ssdgate.diagnosis.source import training_config
from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.formats.mo_config import is_made_by_mo
from ssdgate.heads.head import Decoder
from ssdgate.images.picture import width_by_height
from ssdgate.release.release import Release
from ssdgate.sidefiles.pipeline import Pipeline
from ssdgate.subjects.model import ModelSubject

_SHIP_TRAININGS = "Ship the pipeline.config that this checkpoint was trained and exported with."


def _the_model(evaluation: Evaluation) -> ModelSubject:
    """The one that tells best how many classes there are."""
    subjects = [c.subject for c in evaluation.same_network if c.valid and c.subject.class_counts]
    if not subjects:
        raise NotRunError("no model tells how many classes there are")
    return min(subjects, key=lambda subject: len(subject.class_counts))


def _of_each_config(
    judge: Callable[[Pipeline, ModelSubject], Judgement | None], *, including_training: bool = False
) -> Callable[[Evaluation], Answer]:
    @rule(Check.SIDE_FILES, a_release, otherwise="no pipeline.config and model both tell")
    def each(evaluation: Evaluation, release: Release) -> Results:
        training = (
            None if including_training else training_config(evaluation.release)
        )  # the exports answer to that
        for name, pipeline in release.pipelines.items():
            if training and pipeline == training[1]:
                continue
            if judgement := judge(pipeline, _the_model(evaluation)):
                yield replace(judgement, about=name)

    return each


def _mismatch(message: str) -> Judgement:
    return fails(message, _SHIP_TRAININGS, Cause.CONFIG_MISMATCH)


@partial(_of_each_config, including_training=True)
def config_has_its_classes(pipeline: Pipeline, model: ModelSubject) -> Judgement | None:
    stated, classes = pipeline.classes, model.class_counts
    if stated in classes:
        return passes("Its num_classes is the model's.")
    if stated is None:
        return None
    return _mismatch(f"It says num_classes: {stated}, but the model has {classes[0]}.")


@_of_each_config
def config_has_its_input_size(pipeline: Pipeline, model: ModelSubject) -> Judgement | None:
    size = model.detector.input.network_size
    if not (size and pipeline.size and pipeline.resize == "stretch"):
        return None
    if pipeline.size == size:
        return passes("It resizes to the model's size.")
    stated, taken = map(width_by_height, (pipeline.size, size))
    return _mismatch(f"It resizes to {stated}, but the model takes {taken}.")


def _decoder(pipeline: Pipeline, model: ModelSubject) -> Decoder | None:
    """None under a config of another size, whose anchors could not but differ."""
    size = model.detector.input.network_size
    other_size = size and pipeline.size not in (None, size) and pipeline.resize == "stretch"
    return None if other_size else model.own_decoder


def _coder(pipeline: Pipeline, model: ModelSubject) -> BoxCoder | None:
    decoder = _decoder(pipeline, model)
    return decoder.coder if decoder else None


@_of_each_config
def config_has_its_score_converter(pipeline: Pipeline, model: ModelSubject) -> Judgement | None:
    decoder, stated = _decoder(pipeline, model), pipeline.converter
    if not (decoder and decoder.converter and stated):
        return None
    if stated == decoder.converter:
        return passes("Its score_converter is the model's.")
    return _mismatch(f"Its score_converter is {stated}, but the model's is {decoder.converter}.")


@_of_each_config
def config_has_its_box_scales(pipeline: Pipeline, model: ModelSubject) -> Judgement | None:
    if (coder := _coder(pipeline, model)) is None:
        return None
    stated, used = pipeline.box_scales, tuple(coder.scales.reshape(-1, 4)[0])
    if np.allclose(used, stated, rtol=0.01):
        return passes("Its box scales are the model's.")
    return _mismatch(f"Its box scales are {listed(stated)}, but the model's are {listed(used)}.")


@_of_each_config
def config_has_its_anchors(pipeline: Pipeline, model: ModelSubject) -> Judgement | None:
    if (coder := _coder(pipeline, model)) is None or pipeline.anchors is None:
        return None
    anchors = generate_anchors(pipeline.anchors, model.spec.network_size, len(coder.anchors))
    if anchors is None:
        return None
    gap = np.abs(anchors - coder.anchors).max()
    figure = Figure("largest gap between anchors", gap, CONFIG_ANCHOR_GAP)
    if gap <= CONFIG_ANCHOR_GAP:
        return passes("Its anchor_generator gives the model's anchors.", figure=figure)
    message = f"Its anchor_generator gives other anchors than the model's, by up to {gap:.2f}."
    return warns(message, _SHIP_TRAININGS, Cause.CONFIG_MISMATCH, figure=figure)


@rule(Check.SIDE_FILES, a_release, otherwise="the release has no label map")
def label_maps_name_its_classes(evaluation: Evaluation, release: Release) -> Results:
    for name, labels in release.label_maps.items():
        if labels.certain:
            judgement = judge_in_release(name, release, _the_model(evaluation).class_counts)
            yield replace(judgement, about=name)


@rule(Check.MO_CONFIG, a_release, otherwise="there is no such config beside a frozen graph")
def mo_configs_fit_the_graph(_: Evaluation, release: Release) -> Results:
    try:
        found = [j for j in check_mo_configs(release) if j.outcome is not Outcome.INCONCLUSIVE]
    except UsageError as error:  # no export depends on it
        return [warns(str(error))]
    # An IR was made somehow, and is checked for itself.
    converted = any(is_made_by_mo(export.model) for export in release.exports)
    return [replace(j, outcome=Outcome.WARN) if converted and j.cause else j for j in found]
