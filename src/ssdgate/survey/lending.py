"""How raw heads are decoded: as declared, else as another export does, else by pipeline.config."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ssdgate.base.findings import ArtifactError, Cause, Check
from ssdgate.detection.anchors import generate_anchors
from ssdgate.detection.boxes import STANDARD_SCALES, BoxCoder
from ssdgate.formats.detector import Precision
from ssdgate.release.release import Release
from ssdgate.survey.reading import Reading
from ssdgate.survey.subject import Subject
from ssdgate.survey.taps import Decoding, Tapped

_LIKELY, _NEARLY_ALL = 0.25, 0.9


def lend_decoding(release: Release, probes: Mapping[Subject, Reading]) -> None:
    offers = [s.runner.lends for s in probes if s.runner and s.runner.lends]
    raw = {s: r.tapped for s, r in probes.items() if r.tapped and r.listed is None}
    declared = {subject: _declared(release, subject, tapped) for subject, tapped in raw.items()}
    first = next(iter(raw.items()), None)
    for subject, tapped in raw.items():
        count = len(tapped.heads.boxes)
        choices = [
            declared[subject],
            *offers,
            *declared.values(),
            *_configured(release, subject, tapped),
        ]
        usable = [c for c in choices if c and (not c.coder or len(c.coder.anchors) == count)]
        assert subject.runner
        best = min(usable, key=lambda c: c.coder is None, default=None)
        # The reference's logits decide for all, so that a fault cannot change how a file is read.
        alike = first if first and first[1].columns == tapped.columns else (subject, tapped)
        subject.runner.borrowed = _with_its_background(best, *alike)


def _with_its_background(
    known: Decoding | None, subject: Subject, tapped: Tapped
) -> Decoding | None:
    """A column that wins at nearly every anchor would drown the errors of the real classes."""
    heads, scores = subject.export.detector.heads, tapped.heads.scores
    stated = subject.export.declared.background is not None or (known and known.classes)
    if stated or not heads or heads.coder or not tapped.columns == scores.shape[1] > 1:
        return known
    for column in (0, tapped.columns - 1):
        wins = (scores.argmax(axis=1) == column) & (scores[:, column] > _LIKELY)
        if wins.mean() > _NEARLY_ALL:
            known = known or Decoding(None, None, None, Precision.FLOAT32)
            return replace(known, background=column, converter=known.converter or "softmax")
    return known


def _declared(release: Release, subject: Subject, tapped: Tapped) -> Decoding | None:
    declared, anchors = subject.export.declared, subject.export.anchors
    if anchors is None:
        return None
    if len(anchors) != len(tapped.heads.boxes):
        subject.problem = ArtifactError(
            f"It has {len(tapped.heads.boxes)} anchors, but {declared.anchors} has {len(anchors)}.",
            cause=Cause.ANCHORS,
            check=Check.SHAPES,
            fix="Give the application the anchors of this model's generator and input size.",
        )
    return Decoding(
        BoxCoder(anchors, np.array(declared.box_scales or STANDARD_SCALES)),
        _classes(release, tapped.columns, background=declared.background),
        declared.score_converter,
        Precision.FLOAT32,
        "the declared anchors",
    )


def _classes(release: Release, columns: int, *, background: bool | None) -> int | None:
    """Unless declared, a column more than the label map has names is the background."""
    if background is not None:
        return columns - background
    named = max(release.class_names(columns - 1, columns), default=-1) + 1
    return named if named == columns - 1 else None


def _configured(release: Release, subject: Subject, tapped: Tapped) -> list[Decoding]:
    assert subject.runner
    size, count = subject.runner.contract.network_size, len(tapped.heads.boxes)
    decodings = []
    for name, pipeline in release.pipelines.items():
        anchors = generate_anchors(pipeline.anchors, size, count) if pipeline.anchors else None
        coder = None if anchors is None else BoxCoder(anchors, np.array(pipeline.box_scales))
        decodings.append(
            Decoding(coder, pipeline.classes, pipeline.converter, Precision.FLOAT32, name)
        )
    return decodings
