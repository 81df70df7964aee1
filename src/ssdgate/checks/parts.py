"""Faults that the overall error hides: in the constants, in one class, or in one feature map."""

from collections.abc import Callable, Sequence

from ssdgate.base.findings import Cause, Check, Figure, fails, inconclusive, passes, warns
from ssdgate.base.tolerances import LOST_PART, PART_ALLOWANCE, PART_EVIDENCE
from ssdgate.base.wording import named_classes
from ssdgate.checks.causes import compare_constants, has_proven_mistakes
from ssdgate.checks.rules import REPORT_THE_ERROR, NotRunError, Results, paired, rule
from ssdgate.detection.parts import PartError, PartTally
from ssdgate.diagnosis.pair import Pair
from ssdgate.evaluation.case import Case
from ssdgate.graph.conv_weights import read_error

_SHOW_THEM = "Give --images a folder of images that show every class, in small and large sizes."


def _with_no_proven_mistake(case: Case) -> Pair:
    pair = paired(case)
    if not (pair.comparison.anchors_correspond or pair.as_tensors):
        raise NotRunError("it cannot be compared with the reference ahead of NMS")
    if has_proven_mistakes(case):
        raise NotRunError("blocked: see its heads check")
    return pair


@rule(Check.CONSTANTS, _with_no_proven_mistake, otherwise="the weights of one file cannot be read")
def filters_are_the_references(case: Case, pair: Pair) -> Results:
    if judgement := compare_constants(case).filters:
        yield judgement
        return
    # In float, the outputs show nearly any wrong constant. In 8 bits, noise hides many.
    judge = inconclusive if pair.tolerance.precision.quantized else warns
    for side in (case, pair.reference_case):
        if error := read_error(side.export.detector.convs()):
            message = f"ssdgate could not read the weights of {side.name} ({error})."
            yield judge(f"Its constants were not compared: {message}", REPORT_THE_ERROR)


@rule(Check.CONSTANTS, _with_no_proven_mistake, otherwise="one file gives no anchors")
def decoding_is_the_references(case: Case, _: Pair) -> Results:
    return compare_constants(case).decoding


def _with_parts(case: Case) -> PartTally:
    comparison = _with_no_proven_mistake(case).comparison
    if not comparison.anchors_correspond:
        raise NotRunError("it is compared as tensors")
    if compare_constants(case).wrong:
        raise NotRunError("blocked: see its constants check")
    if comparison.heads_broken or comparison.parts is None:
        raise NotRunError("blocked: see its heads check")
    return comparison.parts


@rule(Check.PARTS, _with_parts)
def each_class_agrees(case: Case, parts: PartTally) -> Results:
    return _judge(case, parts.classes(), "class", lambda n: named_classes(n, case.class_names))


@rule(Check.PARTS, _with_parts, otherwise="its feature maps cannot be identified")
def each_feature_map_agrees(case: Case, parts: PartTally) -> Results:
    pair = paired(case)
    decoders = (pair.reference.own_decoder, pair.own.own_decoder, pair.reference.shared_decoder)
    coder = next((decoder.coder for decoder in decoders if decoder and decoder.coder), None)
    maps = parts.maps(coder.anchors) if coder else []

    def named(numbers: Sequence[int]) -> str:
        return f"feature map {', '.join(str(n + 1) for n in numbers)} of {len(maps)}"

    return _judge(case, maps, "feature map", named) if maps else []


def _judge(
    case: Case, errors: Sequence[PartError], noun: str, named: Callable[[Sequence[int]], str]
) -> Results:
    tolerance, generated = paired(case).tolerance, case.images.generated
    quantized = tolerance.precision.quantized
    limits = [
        max(LOST_PART, band.broken) if quantized else min(PART_ALLOWANCE * band.fine, LOST_PART)
        for band in (tolerance.scores, tolerance.boxes)
    ]
    # Quantized models are unsure of generated scenes, and flip whole classes on them.
    judged = {
        n: max(
            Figure(f"score error of one {noun}", error.scores, limits[0]),
            Figure(f"box error of one {noun}", error.boxes, limits[1]),
            key=lambda figure: figure.measured - (figure.limit or 0),
        )
        for n, error in enumerate(errors)
        if not quantized or (error.confident >= PART_EVIDENCE and not generated)
    }
    worst = max(judged.values(), key=lambda f: f.measured - (f.limit or 0), default=None)
    if worst and (off := [n for n, f in judged.items() if f.measured > (f.limit or 0)]):
        message = (
            f"The overall error hides it, but it differs from the reference in {named(off)}: "
            f"{worst.measure} {worst.measured:.3f} (tolerance {worst.limit:g})."
        )
        fix = "Export it again from the reference's checkpoint, with training's settings."
        return [fails(message, fix, Cause.UNEXPLAINED, figure=worst)]
    if not (unseen := [n for n in range(len(errors)) if n not in judged]):
        return [passes(f"Each {noun} agrees with the reference's.", figure=worst)]
    message = f"The images hardly exercise {named(unseen)}"
    if compare_constants(case).filters:
        message += f", so only their weights were compared. No {noun} differs."
        return [passes(message, figure=worst)]
    return [warns(f"{message}, and its weights cannot be compared.", _SHOW_THEM, figure=worst)]
