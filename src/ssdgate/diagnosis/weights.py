"""Another checkpoint, shown on the weights themselves."""

from ssdgate.base.findings import Cause, Judgement, fails
from ssdgate.base.remedies import UseWeightsOf
from ssdgate.diagnosis.experiment import Experiment
from ssdgate.formats.directions import SEVERAL, Layer, compare_kernels
from ssdgate.survey.runner import Runner


def compare_weights(experiment: Experiment) -> list[Layer]:
    if (reference := readable_reference(experiment)) is None:
        return []
    return compare_kernels(
        reference.detector.kernels(),
        experiment.own.detector.kernels(),
        quantized=experiment.tolerance.precision.quantized,
        unrounded=not reference.detector.precision.quantized
        and experiment.own.detector.keeps_filters,
    )


def other_weights(
    experiment: Experiment, layers: list[Layer], *, differs: bool = False
) -> list[Judgement]:
    turned = sum(layer.turned for layer in layers)
    # NNCF may rescale channels across layers. Only where no quantizer does that do the weights
    # outweigh outputs that agree.
    may_overrule = experiment.own.detector.keeps_filters and turned >= SEVERAL
    if not turned or not (differs or experiment.still_disagrees or may_overrule):
        return []
    fix = UseWeightsOf(experiment.standard.name)
    return [fails(turned_layers(layers, "the reference's"), fix, Cause.WEIGHTS_DIFFER)]


def turned_layers(layers: list[Layer], whose: str) -> str:
    turned = [layer for layer in layers if layer.turned]
    worst = max(turned, key=lambda layer: layer.ratio)
    return (
        f"{len(turned)} of its {len(layers)} convolutions have other weights than {whose}. Those "
        f"of {worst.name} differ by {worst.turn:.1%}, {worst.ratio:.1f} times what rounding "
        "explains."
    )


def readable_reference(experiment: Experiment) -> Runner | None:
    """If its weights cannot be read, a float export that agrees with it stands in."""
    if experiment.reference.detector.kernels():
        return experiment.reference
    for other in experiment.survey.subjects:
        comparison = other.measured.comparison
        if comparison and comparison.heads_agree and not comparison.tolerance.precision.quantized:
            return other.runner
    return None
