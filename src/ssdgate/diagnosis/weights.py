"""Another checkpoint, shown on the weights themselves."""

from ssdgate.base.findings import Cause, Judgement, fails
from ssdgate.base.remedies import UseWeightsOf
from ssdgate.diagnosis.pair import Pair
from ssdgate.graph.weight_similarity import SEVERAL, Layer, compare_convs
from ssdgate.subjects.model import ModelSubject


def compare_weights(pair: Pair) -> list[Layer]:
    if (reference := readable_reference(pair)) is None:
        return []
    return compare_convs(
        reference.detector.convs(),
        pair.own.detector.convs(),
        quantized=pair.tolerance.precision.quantized,
        unrounded=not reference.detector.precision.quantized and pair.own.detector.keeps_filters,
    )


def other_weights(pair: Pair, layers: list[Layer], *, differs: bool = False) -> list[Judgement]:
    differing = sum(layer.differs for layer in layers)
    # NNCF may rescale channels across layers. Only where no quantizer does that do the weights
    # outweigh outputs that agree.
    may_overrule = pair.own.detector.keeps_filters and differing >= SEVERAL
    if not differing or not (differs or pair.still_disagrees or may_overrule):
        return []
    fix = UseWeightsOf(pair.reference.name)
    return [fails(describe_differing_layers(layers, "the reference's"), fix, Cause.WEIGHTS_DIFFER)]


def describe_differing_layers(layers: list[Layer], whose: str) -> str:
    differs = [layer for layer in layers if layer.differs]
    worst = max(differs, key=lambda layer: layer.ratio)
    return (
        f"{len(differs)} of its {len(layers)} convolutions have other weights than {whose}. Those "
        f"of {worst.name} differ by {worst.angle:.1%}, {worst.ratio:.1f} times what rounding "
        "explains."
    )


def readable_reference(pair: Pair) -> ModelSubject | None:
    """If its weights cannot be read, a float export that agrees with it stands in."""
    if pair.reference.detector.convs():
        return pair.reference
    for other in pair.case.same_network:
        comparison = other.measured.comparison
        if comparison and comparison.heads_agree and not comparison.tolerance.precision.quantized:
            return other.subject
    return None
