"""An export against the checkpoint and the pipeline.config that it was made from."""

from collections.abc import Callable

from ssdgate.base.findings import Check, Judgement, ModelError, Outcome, inconclusive
from ssdgate.checks.answers import Answer
from ssdgate.checks.rules import NotRunError, Results, rule, unpaired
from ssdgate.diagnosis import first_last_layers, source
from ssdgate.diagnosis.checkpoint_match import Match
from ssdgate.diagnosis.source import ADD_A_GRAPH, WeightOrigin, origin_of, training_config
from ssdgate.evaluation.case import Case
from ssdgate.release.baseline_pairs import predecessors
from ssdgate.release.release import Release
from ssdgate.sidefiles.pipeline import Pipeline


def has_other_evidence(release: Release) -> bool:
    """Return whether there is a second model, goldens, annotations or an earlier model."""
    own = {export.model.fingerprint for export in release.exports}
    earlier = (export.model for export in predecessors(release).values())
    # A copy of a file is no evidence for it, and nor is a file that cannot be read.
    replaces = any(old.detector and old.fingerprint not in own for old in earlier)
    return bool(not release.has_one_model or release.generated or release.truth or replaces)


def has_only_its_source(release: Release) -> bool:
    return training_config(release) is not None and not has_other_evidence(release)


def _unless_other_evidence(case: Case, judgement: Judgement | None) -> Results:
    """Return the judgement, but skip an inconclusive one if there is other evidence."""
    if judgement and judgement.outcome is Outcome.INCONCLUSIVE and has_other_evidence(case.release):
        raise NotRunError(judgement.message)
    return filter(None, [judgement])


def _origin(case: Case) -> WeightOrigin:
    if not case.release.checkpoints:
        raise NotRunError("there is no checkpoint of this network")
    unpaired(case)
    if case.export.family:
        raise NotRunError("it is another network than the reference")
    return origin_of(case)


def _config(case: Case) -> tuple[str, Pipeline]:
    _origin(case)
    if (config := training_config(case.release)) is None:
        raise NotRunError("there is no pipeline.config, or training's own graph is the reference")
    return config


def _match(case: Case) -> Match:
    _config(case)
    origin = origin_of(case)
    if origin.nearest is None or origin.weights.outcome is Outcome.FAIL:
        raise NotRunError("blocked: see the check of its weights")
    return origin.nearest


@rule(Check.SOURCE, _origin)
def weights_are_the_checkpoints(case: Case, origin: WeightOrigin) -> Results:
    return _unless_other_evidence(case, origin.weights)


@rule(Check.SOURCE, _origin, otherwise="there is one checkpoint, or it came from none")
def checkpoint_is_the_newest(_: Case, origin: WeightOrigin) -> Results:
    return filter(None, [origin.age])


def _as_configured(
    judge: Callable[[Case, str, Pipeline], Judgement | None],
) -> Callable[[Case], Answer]:
    def judged(case: Case, config: tuple[str, Pipeline]) -> Results:
        return _unless_other_evidence(case, judge(case, *config))

    return rule(Check.SOURCE, _config, otherwise="that is left to the application")(judged)


size_is_the_configs = _as_configured(source.input_size)
score_converter_is_the_configs = _as_configured(source.score_converter)
box_scales_are_the_configs = _as_configured(source.box_scales)
anchors_are_the_configs = _as_configured(source.anchors)


@rule(Check.SOURCE, _match)
def network_gets_trainings_pixels(case: Case, match: Match) -> Results:
    training = case.export.training
    scaling = training.scaling.value if training.is_documented else None
    try:
        found = first_last_layers.first_layer(case, match, scaling)
    except ModelError as error:
        found = inconclusive(f"Its first layer's input could not be read. {error}", ADD_A_GRAPH)
    return _unless_other_evidence(case, found)


@rule(Check.SOURCE, _match, otherwise="its box offsets cannot be read")
def offsets_are_decoded_in_order(case: Case, match: Match) -> Results:
    try:
        found = first_last_layers.box_heads(case, match)
    except ModelError as error:
        found = inconclusive(f"The input of its box heads could not be read. {error}", ADD_A_GRAPH)
    return _unless_other_evidence(case, found)
