"""What a repaired file no longer has, or has in another form, compared with the original."""

from collections.abc import Collection, Iterator

from ssdgate.base.findings import Cause
from ssdgate.formats.detector import Detector
from ssdgate.graph.graph import Tensor

_LOWEST_TOP_SCORE = 0.99
_NEED_ANOTHER_INTERFACE = frozenset(
    {Cause.HOST_MISMATCH, Cause.NOT_EDGETPU_READY, Cause.INPUT_TYPE}
)


def interface_changes(old: Detector, new: Detector) -> Iterator[str]:
    """Yield a sentence for each change that the application or the device may notice."""
    if old.precision is not new.precision:
        yield f"Its precision is now {new.precision} instead of {old.precision}."
    if (was := _type_of(old.input.tensor)) != (now := _type_of(new.input.tensor)):
        yield f"Its input is now {now} instead of {was}."
    before, after = ({role: t.dtype for role, t in d.head.returned.items()} for d in (old, new))
    if before != after:
        listed = ", ".join(f"{role} as {dtype}" for role, dtype in after.items())
        yield f"It now returns {listed}."


def regressions(
    old: Detector | None, new: Detector, causes: Collection[Cause | None]
) -> Iterator[str]:
    """Yield a sentence for each loss that keeps the repair of these causes from being proved."""
    if old and _interface(old) != _interface(new) and _NEED_ANOTHER_INTERFACE.isdisjoint(causes):
        yield "It has another precision, input or outputs than the file that it replaces."
    if old and old.metadata.labels and not new.metadata.labels:
        yield "The labels in its metadata are gone."


def limit_on_scores(new: Detector) -> str | None:
    """Return a sentence if the ranges of a newly calibrated file cut off its highest scores."""
    highest = new.score_range().highest
    if highest is None or highest >= _LOWEST_TOP_SCORE:
        return None
    return f"Its quantization ranges allow no score above {highest:.2f}."


def _interface(detector: Detector) -> object:
    image = detector.input
    return detector.precision, image.tensor.dtype, image.layout, {*detector.head.returned}


def _type_of(tensor: Tensor) -> str:
    shape = ", ".join(str(side or "?") for side in tensor.shape or ())
    return f"{tensor.dtype} [{shape}]"
