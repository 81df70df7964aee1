"""An export against the checkpoint and the pipeline.config that it was made from."""

from collections.abc import Callable

from ssdgate.base.findings import ArtifactError, Check, Judgement, Outcome, doubts
from ssdgate.checks.answers import Answer
from ssdgate.checks.rules import NotRunError, Said, rule, unpaired
from ssdgate.diagnosis import ends, source
from ssdgate.diagnosis.source import ADD_A_GRAPH, Origin, origin_of, ruling_config
from ssdgate.formats.side_files.pipeline import Pipeline
from ssdgate.inspection.provenance import Match
from ssdgate.survey.subject import Subject
from ssdgate.survey.survey import Survey


def has_other_evidence(survey: Survey) -> bool:
    """Return whether there is a second model, goldens, annotations or an earlier model."""
    release = survey.release
    own = {subject.export.artifact.fingerprint for subject in survey.subjects}
    earlier = (subject.previous.export.artifact for subject in survey.subjects if subject.previous)
    # A copy of a file is no evidence for it, and nor is a file that cannot be read.
    replaces = any(old.detector and old.fingerprint not in own for old in earlier)
    return bool(not survey.has_one_model or release.generated or release.truth or replaces)


def rests_on_its_source(survey: Survey) -> bool:
    return ruling_config(survey) is not None and not has_other_evidence(survey)


def _if_it_matters(subject: Subject, judgement: Judgement | None) -> Said:
    """What the checkpoint cannot show is left to other evidence, where there is any."""
    if (
        judgement
        and judgement.outcome is Outcome.INCONCLUSIVE
        and has_other_evidence(subject.survey)
    ):
        raise NotRunError(judgement.message)
    return filter(None, [judgement])


def _origin(subject: Subject) -> Origin:
    if not subject.survey.release.checkpoints:
        raise NotRunError("there is no checkpoint of this network")
    unpaired(subject)
    if subject.export.family:
        raise NotRunError("it is another network than the reference")
    return origin_of(subject)


def _config(subject: Subject) -> tuple[str, Pipeline]:
    _origin(subject)
    if (config := ruling_config(subject.survey)) is None:
        raise NotRunError("there is no pipeline.config, or training's own graph is the reference")
    return config


def _match(subject: Subject) -> Match:
    _config(subject)
    origin = origin_of(subject)
    if origin.nearest is None or origin.weights.outcome is Outcome.FAIL:
        raise NotRunError("blocked: see the check of its weights")
    return origin.nearest


@rule(Check.SOURCE, _origin)
def weights_are_the_checkpoints(subject: Subject, origin: Origin) -> Said:
    return _if_it_matters(subject, origin.weights)


@rule(Check.SOURCE, _origin, otherwise="there is one checkpoint, or it came from none")
def checkpoint_is_the_newest(_: Subject, origin: Origin) -> Said:
    return filter(None, [origin.age])


def _as_configured(
    judge: Callable[[Subject, str, Pipeline], Judgement | None],
) -> Callable[[Subject], Answer]:
    def judged(subject: Subject, config: tuple[str, Pipeline]) -> Said:
        return _if_it_matters(subject, judge(subject, *config))

    return rule(Check.SOURCE, _config, otherwise="that is left to the application")(judged)


size_is_the_configs = _as_configured(source.input_size)
score_converter_is_the_configs = _as_configured(source.score_converter)
box_scales_are_the_configs = _as_configured(source.box_scales)
anchors_are_the_configs = _as_configured(source.anchors)


@rule(Check.SOURCE, _match)
def network_gets_trainings_pixels(subject: Subject, match: Match) -> Said:
    training = subject.export.training
    try:
        found = ends.first_layer(
            subject, match, training.scaling.value if training.is_documented else None
        )
    except ArtifactError as error:
        found = doubts(f"Its first layer could not be tapped. {error}", ADD_A_GRAPH)
    return _if_it_matters(subject, found)


@rule(Check.SOURCE, _match, otherwise="its box offsets cannot be tapped")
def offsets_are_decoded_in_order(subject: Subject, match: Match) -> Said:
    try:
        found = ends.box_heads(subject, match)
    except ArtifactError as error:
        found = doubts(f"Its box heads could not be tapped. {error}", ADD_A_GRAPH)
    return _if_it_matters(subject, found)
