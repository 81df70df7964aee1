"""How raw heads are decoded: as declared, else as another export does, else by pipeline.config."""

from collections.abc import Mapping

import numpy as np

from ssdgate.base.findings import ArtifactError, Cause, Check
from ssdgate.detection.anchors import generate_anchors
from ssdgate.detection.boxes import STANDARD_SCALES, BoxCoder
from ssdgate.formats.artifact import Precision
from ssdgate.release.release import Release
from ssdgate.survey.measurements import Observed
from ssdgate.survey.reading import Reading
from ssdgate.survey.taps import Decoding, Tapped


def lend_decoding(release: Release, probes: Mapping[Observed, Reading]) -> None:
    offers = [o.runner.lends for o in probes if o.runner and o.runner.lends]
    raw = {o: r.tapped for o, r in probes.items() if r.tapped and r.listed is None}
    declared = {observed: _declared(observed, tapped) for observed, tapped in raw.items()}
    for observed, tapped in raw.items():
        count = len(tapped.heads.boxes)
        choices = [
            declared[observed],
            *offers,
            *declared.values(),
            *_configured(release, observed, tapped),
        ]
        usable = [c for c in choices if c and (not c.coder or len(c.coder.anchors) == count)]
        assert observed.runner
        observed.runner.borrowed = min(usable, key=lambda c: c.coder is None, default=None)


def _declared(observed: Observed, tapped: Tapped) -> Decoding | None:
    declared, anchors = observed.export.declared, observed.export.anchors
    if anchors is None:
        return None
    if len(anchors) != len(tapped.heads.boxes):
        observed.problem = ArtifactError(
            f"It has {len(tapped.heads.boxes)} anchors, but {declared.anchors} has {len(anchors)}.",
            cause=Cause.ANCHORS,
            check=Check.SHAPES,
            fix="Give the application the anchors of this model's generator and input size.",
        )
    return Decoding(
        BoxCoder(anchors, np.array(declared.box_scales or STANDARD_SCALES)),
        None if declared.background is None else tapped.columns - declared.background,
        declared.score_converter,
        Precision.FLOAT32,
        "the declared anchors",
    )


def _configured(release: Release, observed: Observed, tapped: Tapped) -> list[Decoding]:
    assert observed.runner
    size, count = observed.runner.contract.size.value, len(tapped.heads.boxes)
    decodings = []
    for name, pipeline in release.pipelines.items():
        anchors = generate_anchors(pipeline.anchors, size, count) if pipeline.anchors else None
        coder = None if anchors is None else BoxCoder(anchors, np.array(pipeline.box_scales))
        decodings.append(
            Decoding(coder, pipeline.classes, pipeline.converter, Precision.FLOAT32, name)
        )
    return decodings
