"""Chooses how raw outputs are decoded: as declared, as in another export, or by pipeline.config."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ssdgate.base.findings import Cause, Check, ModelError
from ssdgate.base.tolerances import Precision
from ssdgate.detection.anchors import generate_anchors
from ssdgate.detection.boxes import STANDARD_SCALES, BoxCoder
from ssdgate.heads.head import Decoder, RawOutput
from ssdgate.release.release import Release
from ssdgate.subjects.model import ModelSubject
from ssdgate.subjects.prediction import Prediction

_LIKELY, _NEARLY_ALL = 0.25, 0.9


def resolve_decoders(release: Release, probes: Mapping[ModelSubject, Prediction]) -> None:
    from_models = [subject.own_decoder for subject in probes if subject.own_decoder]
    raw = {s: r.raw for s, r in probes.items() if r.raw and r.final is None}
    declared = {subject: _declared(release, subject, output) for subject, output in raw.items()}
    first = next(iter(raw.items()), None)
    for subject, output in raw.items():
        count = len(output.candidates.boxes)
        configured = _configured(release, subject, output)
        choices = [declared[subject], *from_models, *declared.values(), *configured]
        usable = [c for c in choices if c and (not c.coder or len(c.coder.anchors) == count)]
        best = min(usable, key=lambda c: c.coder is None, default=None)
        # The reference's logits decide for all, so that a fault cannot change how a file is read.
        alike = first if first and first[1].columns == output.columns else (subject, output)
        subject.reader.shared_decoder = _with_background(best, *alike)


def _with_background(
    known: Decoder | None, subject: ModelSubject, output: RawOutput
) -> Decoder | None:
    """Mark a column that wins at nearly every anchor as the background: it would hide errors."""
    head, scores = subject.detector.head, output.candidates.scores
    stated = subject.export.declared.background is not None or (known and known.classes)
    if stated or head.classes or head.coder or not output.columns == scores.shape[1] > 1:
        return known
    for column in (0, output.columns - 1):
        wins = (scores.argmax(axis=1) == column) & (scores[:, column] > _LIKELY)
        if wins.mean() > _NEARLY_ALL:
            known = known or Decoder(None, None, None, Precision.FLOAT32)
            return replace(known, background=column, converter=known.converter or "softmax")
    return known


def _declared(release: Release, subject: ModelSubject, output: RawOutput) -> Decoder | None:
    declared, anchors = subject.export.declared, subject.export.anchors
    if anchors is None:
        return None
    if len(anchors) != len(output.candidates.boxes):
        subject.problem = ModelError(
            f"It has {len(output.candidates.boxes)} anchors, but {declared.anchors} "
            f"has {len(anchors)}.",
            cause=Cause.ANCHORS,
            check=Check.SHAPES,
            fix="Give the application the anchors of this model's generator and input size.",
        )
    return Decoder(
        BoxCoder(anchors, np.array(declared.box_scales or STANDARD_SCALES)),
        _classes(release, output.columns, background=declared.background),
        declared.score_converter,
        Precision.FLOAT32,
        "the declared anchors",
    )


def _classes(release: Release, columns: int, *, background: bool | None) -> int | None:
    """Return the number of classes, from `background` or else from the label map."""
    if background is not None:
        return columns - background
    named = max(release.class_names(columns - 1, columns), default=-1) + 1
    return named if named == columns - 1 else None


def _configured(release: Release, subject: ModelSubject, output: RawOutput) -> Iterator[Decoder]:
    size, count = subject.spec.network_size, len(output.candidates.boxes)
    for name, pipeline in release.pipelines.items():
        anchors = generate_anchors(pipeline.anchors, size, count) if pipeline.anchors else None
        coder = None if anchors is None else BoxCoder(anchors, np.array(pipeline.box_scales))
        yield Decoder(coder, pipeline.classes, pipeline.converter, Precision.FLOAT32, name)
