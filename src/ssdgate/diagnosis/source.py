"""An export against what it was made from: a checkpoint, and the pipeline.config beside that."""

from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from ssdgate.base.findings import Cause, Figure, Judgement, fails, inconclusive, passes, warns
from ssdgate.base.remedies import (
    SetBoxScales,
    SetInputSize,
    SetScoreConverter,
    UseAnchorsOf,
    UseWeightsOf,
)
from ssdgate.base.tolerances import SAME_SCALES
from ssdgate.base.wording import is_or_are, listed, plural
from ssdgate.detection.anchors import generate_anchors
from ssdgate.detection.boxes import BoxCoder
from ssdgate.diagnosis.checkpoint_match import Match, match_each
from ssdgate.diagnosis.constants import anchor_rounding, other_constants, weights_of
from ssdgate.diagnosis.weights import describe_differing_layers
from ssdgate.evaluation.case import Case, once
from ssdgate.images.picture import width_by_height
from ssdgate.release.release import Release
from ssdgate.sidefiles.pipeline import Pipeline

ADD_A_GRAPH = "Check it together with the frozen graph or SavedModel of that checkpoint."


@dataclass(frozen=True)
class WeightOrigin:
    nearest: Match | None
    weights: Judgement
    age: Judgement | None = None


def training_config(release: Release) -> tuple[str, Pipeline] | None:
    """Return the config that exports must match. Beside training's own graph there is none."""
    graphs = any(export.model.source_rank is not None for export in release.exports)
    if not (release.checkpoints and release.pipelines) or (graphs and not release.has_one_model):
        return None
    folders = [{*PurePosixPath(name).parents} for name in release.checkpoints]

    def nearness(name: str) -> int:
        return max(len(parents & {*PurePosixPath(name).parents}) for parents in folders)

    name = max(release.pipelines, key=nearness)
    return name, release.pipelines[name]


@once
def origin_of(case: Case) -> WeightOrigin:
    ours = weights_of(case)
    if not ours.convs:
        message = "Its weights cannot be read, to compare them."
        return WeightOrigin(None, inconclusive(message, ADD_A_GRAPH))
    matches, damaged = match_each(case.release.checkpoints, ours)
    same = [match for match in matches if not (match.differs or match.gaps)]
    if damaged and not same:
        message = "The checkpoint {} cannot be read: {}.".format(*next(iter(damaged.items())))
        return WeightOrigin(None, inconclusive(message, "Copy it again from the training run."))
    nearest = matches[0]
    if not same:
        rescales = ours.quantized and not ours.keeps_filters
        return WeightOrigin(nearest, _matches_no_checkpoint(nearest, len(matches), rescales))
    if nearest.unconfirmed:
        message = (
            f"It has the filters of {nearest.name}, but the batch norm, bias or input of "
            f"{plural(len(nearest.unconfirmed), 'layer')}, such as {nearest.unconfirmed[0]}, was "
            "not found there."
        )
        return WeightOrigin(nearest, inconclusive(message, ADD_A_GRAPH))
    layers = plural(len(ours.convs), "layer")
    claim = f"It has the weights of {nearest.name}, within rounding, in {layers}."
    return WeightOrigin(nearest, passes(claim), _age(same, matches))


def _matches_no_checkpoint(nearest: Match, count: int, rescales: bool) -> Judgement:
    whose = f"{nearest.name}, the nearest of {count} checkpoints" if count > 1 else nearest.name
    if nearest.gaps and (rescales or not nearest.differs):
        return other_constants(nearest.gaps, nearest.compared, whose, nearest.name)
    evidence = describe_differing_layers(nearest.layers, whose)
    if rescales:
        return inconclusive(f"{evidence} Its quantizer may have rescaled them.", ADD_A_GRAPH)
    return fails(evidence, UseWeightsOf(nearest.name), Cause.WEIGHTS_DIFFER)


def _age(same: list[Match], matches: list[Match]) -> Judgement | None:
    """Warn if there is a newer checkpoint whose weights differ from the export's."""
    for match in same:
        folder, number = match.checkpoint.path.parent, match.checkpoint.number
        siblings = [m for m in matches if m.checkpoint.path.parent == folder]
        newest = max(siblings, key=lambda m: m.checkpoint.number or 0)
        if number is not None and not any(newest is other for other in same):
            message = f"It was exported from {match.name}, but {newest.name} is newer."
            also = "If you chose the older one, waive this."
            return warns(message, UseWeightsOf(newest.name), Cause.WEIGHTS_DIFFER, also=also)
    return passes("No checkpoint beside its own is newer.") if len(matches) > 1 else None


def input_size(case: Case, name: str, config: Pipeline) -> Judgement | None:
    size = case.export.detector.input.network_size
    if not (size and config.size) or config.sides:
        return None
    if size == config.size:
        return passes(f"It takes the size in {name}.")
    taken, trained = map(width_by_height, (size, config.size))
    message = f"It takes {taken} images, but {name} trains on {trained}."
    return fails(message, SetInputSize(config.size), Cause.INPUT_SIZE)


def score_converter(case: Case, name: str, config: Pipeline) -> Judgement | None:
    head = case.export.detector.head
    if not head.tensors or config.converter is None:
        return inconclusive(f"Its score converter could not be compared with {name}.", ADD_A_GRAPH)
    used = head.converter or case.export.declared.score_converter
    if used in (None, config.converter):  # raw logits leave it to the application
        return passes(f"It has the score converter in {name}.") if used else None
    message = f"Its scores come from a {used}, but {name} trains with a {config.converter}."
    return fails(message, SetScoreConverter(config.converter), Cause.SCORE_CONVERTER)


def box_scales(case: Case, name: str, config: Pipeline) -> Judgement | None:
    if not isinstance(coder := _own_coder(case, name), BoxCoder):
        return coder
    rows = coder.scales.reshape(-1, 4)
    wrong = rows[(np.abs(rows / config.box_scales - 1) > SAME_SCALES).any(axis=1)]
    if not len(wrong):
        return passes(f"It has the box scales in {name}.")
    message = (
        f"Its box scales are {listed(tuple(wrong[0]))}, but {name} trains with "
        f"{listed(config.box_scales)}."
    )
    return fails(message, SetBoxScales(config.box_scales), Cause.BOX_CODER)


def anchors(case: Case, name: str, config: Pipeline) -> Judgement | None:
    if not isinstance(coder := _own_coder(case, name), BoxCoder):
        return coder
    size, count = case.export.spec.network_size, len(coder.anchors)
    expected = generate_anchors(config.anchors, size, count) if config.anchors else None
    if expected is None:
        return inconclusive(f"Its {count} anchors could not be computed from {name}.", ADD_A_GRAPH)
    rounding = anchor_rounding(expected, quantized=case.export.detector.precision.quantized)
    gaps = np.abs(coder.anchors - expected)
    worst = int((gaps - rounding).argmax())
    figure = Figure("largest gap between anchors", gaps.flat[worst], rounding.flat[worst])
    if not (moved := int((gaps > rounding).any(axis=1).sum())):
        return passes(f"It has the {count} anchors of {name}.", figure=figure)
    message = (
        f"{moved} of its {count} anchors {is_or_are(moved)} not those of {name}, by up to "
        f"{gaps.max():.2f} of the frame."
    )
    return fails(message, UseAnchorsOf(name), Cause.ANCHORS, figure=figure)


def _own_coder(case: Case, name: str) -> BoxCoder | Judgement | None:
    """Return its box coder, a judgement if that is unknown, or None if the application decodes."""
    subject = case.subject
    declared = subject.shared_decoder if case.export.anchors is not None else None
    if (decoder := subject.own_decoder or declared) and decoder.coder:
        return decoder.coder
    if subject.detector.outputs is None and subject.detector.head.takes_anchors:
        return None
    return inconclusive(f"Its box decoding could not be compared with {name}.", ADD_A_GRAPH)


DECODING = (input_size, score_converter, box_scales, anchors)
