"""What a repair needs, beyond passing the checks, to count as verified."""

import contextlib
import math
import re
from collections.abc import Collection, Iterator

from ssdgate.base.errors import CannotError
from ssdgate.base.findings import Cause, Check, Finding, Outcome
from ssdgate.base.tolerances import LEAST_EVIDENCE
from ssdgate.base.wording import plural
from ssdgate.formats.detector import Detector
from ssdgate.graph.graph import Tensor
from ssdgate.heads.decoding import RawDecoding
from ssdgate.heads.head import Hints
from ssdgate.repair.rounds import RepairRound
from ssdgate.report.model import Report

# The objects of one image share its lighting and scale, so they are not independent evidence.
_MIN_IMAGES = 5
# Any model gives occasional false positives, so a few detections in many images show nothing.
_MIN_FRACTION = 1 / 3
_BRING_IMAGES = "Give --images a folder of 60 or more images in which the model finds objects."
_LOWEST_TOP_SCORE = 0.99
_NEED_ANOTHER_INTERFACE = frozenset(
    {Cause.HOST_MISMATCH, Cause.NOT_EDGETPU_READY, Cause.INPUT_TYPE}
)


def unverified_repairs(current: RepairRound) -> Iterator[Finding]:
    """Yield an inconclusive finding for each reason why a written file is not verified."""
    for name, applied in sorted(current.log.applied.items()):
        old, new = current.before_and_after(name)
        calibrated = current.log.was_calibrated(name)
        inconclusive: list[str | None] = [repair.caveat for repair in applied]
        if new:
            causes = {repair.finding.cause for repair in applied if repair.finding}
            inconclusive += _regressions(old, new, causes)
            inconclusive.append(_limit_on_scores(new) if calibrated else None)
        for caveat in dict.fromkeys(filter(None, inconclusive)):
            yield Finding(Check.EVIDENCE, name, Outcome.INCONCLUSIVE, caveat)
        on_photos = new and calibrated and current.calibration.images
        if on_photos and (lack := lack_of_objects(current.report, name)):
            yield Finding(Check.EVIDENCE, name, Outcome.INCONCLUSIVE, lack, fix=_BRING_IMAGES)


def lack_of_objects(report: Report, name: str) -> str | None:
    """Return what the images lack for verifying a calibration, or None if they are enough.

    Ranges that were measured on images without the objects cut off the activations that the
    objects cause, and on other such images nothing shows that.
    """
    entries = [entry for entry in report.artifacts if entry.path == name]
    references = [
        e for e in report.artifacts if (e.role, e.group) == ("reference", entries[0].group)
    ]
    if (found := (references or entries)[0].confident) is None:
        return "Its outputs give no detections, so the images may not show its objects."
    needed = max(_MIN_IMAGES, math.ceil(_MIN_FRACTION * found.images))
    if found.count >= LEAST_EVIDENCE and found.images_with_any >= needed:
        return None
    return (
        f"It was verified on {plural(found.images, 'image')}, with "
        f"{plural(found.count, 'confident detection')} in {found.images_with_any} of them. "
        f"Verifying a calibration takes {LEAST_EVIDENCE} detections in {needed} images."
    )


def interface_changes(old: Detector, new: Detector) -> Iterator[str]:
    """Yield a sentence for each change that the application or the device may notice."""
    if old.precision is not new.precision:
        yield f"Its precision is now {new.precision} instead of {old.precision}."
    if (was := _type_of(old.input.tensor)) != (now := _type_of(new.input.tensor)):
        yield f"Its input is now {now} instead of {was}."
    opsets = [[need for need in d.needs if re.fullmatch(r"opset \d+", need)] for d in (old, new)]
    if all(opsets) and opsets[0] != opsets[1]:
        yield f"It now has {opsets[1][0]} instead of {opsets[0][0]}."
    before, after = ({role: t.dtype for role, t in d.head.returned.items()} for d in (old, new))
    if before != after:
        listed = ", ".join(f"{role} as {dtype}" for role, dtype in after.items())
        yield f"It now returns {listed}."


def _regressions(
    old: Detector | None, new: Detector, causes: Collection[Cause | None]
) -> Iterator[str]:
    """Yield a sentence for each loss that the repair of these causes does not justify."""
    if old and _interface(old) != _interface(new) and _NEED_ANOTHER_INTERFACE.isdisjoint(causes):
        yield "Its precision, input or outputs differ from those of the file that it replaces."
    if old and _labels(old) and not _labels(new):
        yield "The labels in its metadata are gone."


def _labels(detector: Detector) -> object:
    return detector.metadata.labels or detector.head.labels


def _limit_on_scores(new: Detector) -> str | None:
    """Return a sentence if the ranges of a newly calibrated file cut off its highest scores."""
    highest = new.score_range().highest
    if highest is None or highest >= _LOWEST_TOP_SCORE:
        return None
    return f"Its quantization ranges allow no score above {highest:.2f}."


def _interface(detector: Detector) -> object:
    image, head = detector.input, detector.head
    return detector.precision, image.tensor.dtype, image.layout, {*head.returned}, _boxes(detector)


def _boxes(detector: Detector) -> object:
    """Return the form, units and layout of raw boxes that the model decodes itself."""
    with contextlib.suppress(CannotError):
        raw = detector.head.describe(detector.spec, Hints())
        if isinstance(raw, RawDecoding) and not detector.head.takes_anchors:
            return raw.box_form, raw.pixels_of is None, [piece.columns_first for piece in raw.boxes]
    return None


def _type_of(tensor: Tensor) -> str:
    shape = ", ".join(str(side or "?") for side in tensor.shape or ())
    return f"{tensor.dtype} [{shape}]"
