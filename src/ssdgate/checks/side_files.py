"""Label maps and pipeline.config against the model that they ship with."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ssdgate.base.errors import UsageError
from ssdgate.base.findings import Cause, Check, Figure, Judgement, Outcome, fails, passes, warns
from ssdgate.base.paths import shown
from ssdgate.base.remedies import NumberLabelsFromOne
from ssdgate.base.tolerances import CONFIG_ANCHOR_GAP, SAME_SCALES
from ssdgate.base.wording import listed, plural
from ssdgate.checks.answers import Answer
from ssdgate.checks.rules import NotRunError, Results, a_release, rule
from ssdgate.checks.static.targets import check_mo_configs
from ssdgate.detection.anchors import generate_anchors
from ssdgate.detection.boxes import BoxCoder
from ssdgate.diagnosis.source import training_config
from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.formats.host_limits import HOST_THAT_SKIPS_A_ROW, HOSTS_THAT_INDEX_A_LIST
from ssdgate.formats.mo_config import is_made_by_mo
from ssdgate.heads.head import Decoder
from ssdgate.images.picture import width_by_height
from ssdgate.release.release import Release
from ssdgate.sidefiles.labels import LabelMap
from ssdgate.sidefiles.pipeline import Pipeline
from ssdgate.subjects.model import ModelSubject

_SHIP_TRAININGS = "Ship the pipeline.config that this checkpoint was trained and exported with."


def _the_model(evaluation: Evaluation) -> ModelSubject:
    """Return the model whose number of classes is known most exactly."""
    subjects = [c.subject for c in evaluation.same_network if c.valid and c.subject.class_counts]
    if not subjects:
        raise NotRunError("no model shows its number of classes")
    return min(subjects, key=lambda subject: len(subject.class_counts))


def _of_each_config(
    judge: Callable[[Pipeline, ModelSubject], Judgement | None], *, including_training: bool = False
) -> Callable[[Evaluation], Answer]:
    @rule(Check.SIDE_FILES, a_release, otherwise="no pipeline.config and model both state it")
    def each(evaluation: Evaluation, release: Release) -> Results:
        # The source check compares the exports with training's own config.
        training = None if including_training else training_config(release)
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
    """Return the model's decoder, or None if the config has another size and so other anchors."""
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
    if np.allclose(used, stated, rtol=SAME_SCALES):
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


@rule(Check.SIDE_FILES, a_release, otherwise="fewer than two exports store class names")
def stored_names_are_in_one_order(evaluation: Evaluation, release: Release) -> Results:
    names = dict.fromkeys(case.name for case in evaluation.same_network)
    stored = [(n, release.label_maps[n].by_class) for n in names if n in release.label_maps]
    for name, own in stored[1:]:
        first, theirs = stored[0]
        moved = [n for n in own if own[n] != theirs.get(n)]
        if moved and sorted(own.values()) == sorted(theirs.values()):
            message = (
                f"It stores the class names of {first} in another order: {len(moved)} of "
                f"{len(own)} differ, and class {moved[0]} is {own[moved[0]]} instead of "
                f"{theirs.get(moved[0])}."
            )
            fix = "Export it again with the names in the order that training used."
            yield fails(message, fix, Cause.METADATA_MISMATCH, about=name)
        else:
            yield passes(f"It gives no name of {first} to another class.", about=name)


@rule(Check.MO_CONFIG, a_release, otherwise="there is no such config beside a frozen graph")
def mo_configs_fit_the_graph(_: Evaluation, release: Release) -> Results:
    try:
        found = [j for j in check_mo_configs(release) if j.outcome is not Outcome.INCONCLUSIVE]
    except UsageError as error:  # no export depends on it
        return [warns(str(error))]
    # If there is an IR, the conversion worked, and the IR has its own checks.
    converted = any(is_made_by_mo(export.model) for export in release.exports)
    return [replace(j, outcome=Outcome.WARN) if converted and j.cause else j for j in found]


def judge_in_release(name: str, release: Release, counts: Sequence[int]) -> Judgement:
    """Judge one of a release's label maps, for a model that has one of these class counts."""
    labels = release.label_maps[name].read_for(counts)
    models = {export.name for export in release.exports}
    alternatives = {
        other: candidate
        for other, listed in release.label_maps.items()
        if other != name and other not in models
        if any(map((candidate := listed.read_for(counts)).fits, counts))
    }
    was_offered = name in models or name in map(shown, release.request.paths)
    if not (was_offered or labels.repeated or any(map(labels.fits, counts))):
        for other, alternative in alternatives.items():
            if _replaces(alternative, labels):
                return passes(f"It is taken for another model's labels, since {other} fits.")
    each = (judge_labels(labels, classes) for classes in counts)
    judgement = min(each, key=lambda found: found.outcome is not Outcome.PASS)
    if judgement.outcome is Outcome.PASS and labels.is_list and labels.starts_with_background:
        is_alone = not any(alternative.certain for alternative in alternatives.values())
        return _shifted_by_background(name, labels, release, is_alone=is_alone) or judgement
    skips = any(target.name == HOST_THAT_SKIPS_A_ROW for target in release.targets)
    if skips and judgement.outcome is Outcome.PASS and labels.is_list and name not in models:
        message = f"The target {HOST_THAT_SKIPS_A_ROW} reads the name of class n from row n + 1."
        title = "It has no leading row, so every name is off by one."
        return warns(
            message, "Put a row `???` before the first name.", Cause.LABEL_MAP, title=title
        )
    return judgement


def judge_labels(labels: LabelMap, classes: int) -> Judgement:
    """Judge a label map by the number of classes alone."""
    labels = labels.read_for([classes])
    if labels.repeated:
        number = labels.repeated[0]
        message = f"The id {number} has several names, and the API takes {labels.names[number]}."
        return fails("", "Give each class an id of its own.", Cause.LABEL_MAP, title=message)
    if not labels.is_list and 0 in labels.names and not labels.starts_with_background:
        message = f"It gives {labels.names[0]} the background's id, 0, not one of 1 to {classes}."
        title = "Its ids start at 0, so every name is off by one."
        return fails(message, NumberLabelsFromOne(), Cause.LABEL_MAP, title=title)
    if not labels.fits(classes):
        return _wrong_length(labels, classes)
    if labels.with_blanks:
        row = [*labels.with_blanks.names.values()].index("") + 1
        message = "Host libraries count it as a class, which shifts every name after it."
        title = f"Its row {row} is blank."
        return warns(message, "Delete the blank rows.", Cause.LABEL_MAP, title=title)
    return passes("It fits the model.")


def _replaces(fitting: LabelMap, labels: LabelMap) -> bool:
    """Return whether a label map that fits shows that `labels` is not meant for this model.

    A pbtxt and a plain list of mostly the same names are two forms of one model's labels, and an
    application may read either. A text that may not be a label map at all excuses no pbtxt.
    """
    own, theirs = ({name.casefold() for name in m.by_class.values()} for m in (labels, fitting))
    if fitting.is_list == labels.is_list:
        return True
    return fitting.certain and 2 * len(own & theirs) <= min(len(own), len(theirs))


def _wrong_length(labels: LabelMap, classes: int) -> Judgement:
    size, fix = labels.size, "Ship the label map that training used."
    if not labels.is_list:
        title = "classes that the model does not have" if size > classes else "too few classes"
        # Training on fewer classes than num_classes works; naming absent classes cannot.
        return (fails if size > classes else warns)(
            f"Its ids go up to {size}, but the model has {plural(classes, 'class')}.",
            fix,
            Cause.LABEL_MAP,
            figure=Figure("highest id", size, classes),
            title=f"It names {title}.",
        )
    besides = " besides the background" if labels.starts_with_background else ""
    counted = f"It names {size}{besides}, but the model has {classes}."
    if size < classes:
        message = f"{counted} If it skips unused ids, every name after the first gap is wrong."
        fix = "Ship this model's list, with one row for each class id, unused ones included."
    else:
        message = counted
        fix = "Ship this model's list."
        if size == classes + 1 and not besides and 0 in labels.names:
            fix += f" If its first row, {labels.names[0]}, is the background, call it `background`."
    title = f"It has {'fewer' if size < classes else 'more'} names than the model has classes."
    figure = Figure("classes named", size, classes)
    return warns(message, fix, Cause.LABEL_MAP, figure=figure, title=title)


def _shifted_by_background(
    name: str, labels: LabelMap, release: Release, *, is_alone: bool
) -> Judgement | None:
    """Warn of a background row, if something in the release would misread it.

    The row is an ordinary convention: the applications that ship such a list add 1 to the class.
    """
    bases = {
        export.name: outputs.class_base
        for export in release.exports
        if export.model.detector and (outputs := export.detector.outputs)
    }
    from_zero, from_one = ([n for n in bases if bases[n] == base] for base in (0, 1))
    hosts = [p.name for p in release.targets if p.name in HOSTS_THAT_INDEX_A_LIST]
    is_packed = any(export.name == name for export in release.exports)
    if name in from_zero or (from_zero and hosts and not is_packed):
        reader = "A library that reads its metadata" if is_packed else f"The target {hosts[0]}"
        message = (
            f"{reader} takes row 0, {labels.names[0]}, for class 0, which is {labels.names.get(1)}."
        )
        title = "Its background row shifts every name by one."
        return warns(message, "Delete that row from the labels.", Cause.LABEL_MAP, title=title)
    if from_zero and from_one and is_alone and not is_packed:
        return warns(
            f"Its background row, {labels.names[0]}, suits {from_one[0]}, which counts from 1, "
            f"but {from_zero[0]} counts from 0.",
            f"Add 1 to the classes of {from_zero[0]} in the application, or ship a second list "
            "without that row for it.",
            Cause.LABEL_MAP,
            title="One list serves models that number their classes differently.",
        )
    return None
