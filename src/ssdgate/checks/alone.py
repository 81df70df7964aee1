"""Rules for a file that has no reference to be compared with."""

from dataclasses import replace

from ssdgate.base.findings import Cause, Check, Figure, Outcome, fails, inconclusive, passes, warns
from ssdgate.base.remedies import SetScoreConverter
from ssdgate.base.tolerances import AMPLE_EVIDENCE, LEAST_RESPONSE, LOOSEST_IOU, SCORE_ROUNDING
from ssdgate.base.wording import BRING_IMAGES
from ssdgate.checks.answers import LayerErrors
from ssdgate.checks.rules import (
    REPORT_THE_ERROR,
    NotRunError,
    Results,
    has_a_known_fault,
    rule,
    unpaired,
)
from ssdgate.checks.settings import judge_cost
from ssdgate.checks.source import has_only_its_source
from ssdgate.detection.nms import USUAL_NMS
from ssdgate.detection.types import CONFIDENT, Nms
from ssdgate.diagnosis.preprocessing import wrong_preprocessing
from ssdgate.diagnosis.quantization import judge_quantization
from ssdgate.diagnosis.response import more_responsive_preprocessing, response_of
from ssdgate.diagnosis.source import ADD_A_GRAPH, training_config
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.costs import DetectionChange, DetectionChanges, Setting, plus_costs
from ssdgate.evaluation.dequantized import PICTURES, dequantizing_error

_USUAL_MAX_DETECTIONS = 100


@rule(Check.TWIN, unpaired, otherwise="it is not quantized, or cannot be run dequantized")
def quantization_loses_little(case: Case) -> Results:
    verdict, decides = judge_quantization(case), has_only_its_source(case.release)
    if verdict is None:
        is_training_graph = case.export.model.source_rank is not None
        if error := dequantizing_error(case.export):
            judge = inconclusive if case.subject.detector.precision.quantized else warns
            yield judge(f"ssdgate could not dequantize its weights ({error}).", REPORT_THE_ERROR)
        elif decides and case.subject.detector.precision.quantized and not is_training_graph:
            yield inconclusive("What quantization costs could not be measured.", ADD_A_GRAPH)
        return
    comparison = verdict.pair.comparison
    ample = comparison.matches.evidence >= AMPLE_EVIDENCE and not case.images.generated
    for judgement in verdict.judgements:
        unsure = judgement.outcome is Outcome.WARN and decides and not ample
        doubt = inconclusive(judgement.message, BRING_IMAGES, figure=judgement.figure)
        yield doubt if unsure else judgement
    if verdict.layers:
        yield LayerErrors({layer.name: layer.error for layer in verdict.layers})


def _with_valid_quantization(case: Case) -> None:
    unpaired(case)
    verdict = judge_quantization(case)
    if verdict and any(judgement.outcome is Outcome.FAIL for judgement in verdict.judgements):
        raise NotRunError("blocked: see the comparison with its dequantized weights")


def _with_no_known_fault(case: Case) -> None:
    unpaired(case)
    if has_a_known_fault(case):
        raise NotRunError("blocked: see the checks of its quantization and its source")


@rule(Check.SCORES, _with_no_known_fault, otherwise="it gave no outputs to compare")
def outputs_follow_the_image(case: Case) -> Results:
    if (response := response_of(case)) is None:
        return []
    figure = Figure("response to the image", response, LEAST_RESPONSE)
    message = f"From one image to another its outputs change by {response:.2g}"
    if found := more_responsive_preprocessing(case):
        better, after = found
        message += f" with {case.subject.spec.summary}, and by {after:.2g} with {better.summary}."
        return [wrong_preprocessing(case.subject.spec, better, message)]
    if response >= LEAST_RESPONSE:
        return [passes(f"{message}.", figure=figure)]
    fix = "Export it again from a trained checkpoint, whose batch norm has settled."
    return [fails(f"It ignores the image. {message}.", fix, Cause.UNEXPLAINED, figure=figure)]


@rule(Check.SCORES, _with_valid_quantization, otherwise="it has no scores of its own ahead of NMS")
def scores_are_probabilities(case: Case) -> Results:
    head = case.subject.detector.head
    candidates = [p.candidates for p in case.measured.sample if p.candidates]
    if head.converted_twice:
        message = "Its scores go through a sigmoid or softmax twice, which squeezes them together."
        return [fails(message, SetScoreConverter(None), Cause.SCORE_CONVERTER)]
    if not candidates or (head.logits and not head.converter):
        return []
    lowest = min(float(found.best_scores.min()) for found in candidates)
    figure = Figure("lowest score of any anchor", lowest, CONFIDENT)
    if lowest < CONFIDENT - SCORE_ROUNDING:
        return [passes("Some anchors have low scores, as the background must.", figure=figure)]
    message = f"Every anchor scores {lowest:.2f} or more on every image, so nothing is background."
    fix = "Export it again from a trained checkpoint, with logits that can be negative."
    return [fails(message, fix, Cause.UNEXPLAINED, figure=figure)]


@rule(Check.POSTPROCESS, _with_valid_quantization, otherwise="it has no NMS that can be replayed")
def own_limits_cost_few_detections(case: Case) -> Results:
    sample, config = (case.measured.sample, training_config(case.release))
    alone = case.release.has_one_model or config is not None
    ours = sample[0].nms if sample else None
    if not (ours and case.subject.own_decoder) or case.measured.replayed_wrong:
        if case.subject.detector.outputs and has_only_its_source(case.release):
            message = "Its post-processing could not be compared with the config."
            yield inconclusive(message, ADD_A_GRAPH)
        return
    trained = config[1].nms if config else None
    settings = [*Setting] if trained else [Setting.THRESHOLD, Setting.CAP] if alone else []
    if not trained and ours.iou > LOOSEST_IOU and not ours.free:
        settings.append(Setting.IOU)
    if not settings:
        raise NotRunError("the other exports are compared with its settings")
    theirs = replace(trained, clip_first=ours.clip_first) if trained else _with_usual_limits(ours)
    costs: DetectionChanges = {}
    for candidates in filter(None, (p.candidates for _, p in case.predictions(PICTURES))):
        costs = plus_costs(costs, candidates, theirs, ours)
    for setting in settings:
        cost = costs.get(setting, DetectionChange())
        cost = cost if setting is Setting.IOU else replace(cost, gained=0)
        judgement = judge_cost(setting, cost, ours, theirs, generated=case.images.generated)
        if trained or judgement.outcome is Outcome.PASS:
            yield judgement
        elif setting is Setting.IOU:
            message = f"Its NMS returns several copies of one box. {judgement.message}"
            if cost.gained:
                yield replace(judgement, outcome=Outcome.WARN, message=message)
        # With no config to contradict it, the limit may be intended, so it only warns. Generated
        # scenes do not show what a usual limit costs, so on them it is not reported.
        elif not (case.images.generated and judgement.outcome is Outcome.WARN):
            yield replace(judgement, outcome=Outcome.WARN)


def _with_usual_limits(nms: Nms) -> Nms:
    """Return these settings with a usual value in place of each limit that may do harm."""
    return replace(
        nms,
        iou=nms.iou if nms.iou <= LOOSEST_IOU else USUAL_NMS.iou,
        score_threshold=nms.score_threshold if nms.score_threshold <= CONFIDENT else 0.0,
        max_detections=nms.max_detections and max(nms.max_detections, _USUAL_MAX_DETECTIONS),
        max_per_class=nms.max_per_class and max(nms.max_per_class, _USUAL_MAX_DETECTIONS),
    )
