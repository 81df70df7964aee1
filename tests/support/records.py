"""Small records in place of files, and surveys of arrays that are written out. Nothing is run."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ssdgate.base.tolerances import Precision
from ssdgate.detection.boxes import BoxCoder
from ssdgate.detection.nms import gather, suppress
from ssdgate.detection.types import Candidates, Nms
from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.evaluation.measurements import Accumulator
from ssdgate.formats.detector import Detector
from ssdgate.formats.model_file import ModelFile
from ssdgate.formats.tflite.format import TFLITE
from ssdgate.graph.graph import Tensor
from ssdgate.graph.io_spec import ImageInput, IOSpec
from ssdgate.heads.detections import Outputs
from ssdgate.heads.ssd import SsdHead
from ssdgate.images.scenes import black_picture
from ssdgate.release.config import Config
from ssdgate.release.release import Export, Release
from ssdgate.release.request import Request
from ssdgate.release.settings import Declaration, Settings
from ssdgate.release.spec import infer_spec
from ssdgate.release.training import infer_training
from ssdgate.runtimes.client import Worker
from ssdgate.runtimes.tflite import TFLITE_RUNTIME

SIZE, CLASSES, SLOTS = (64, 96), 3, 8
# A 4 x 4 grid of anchors that do not overlap.
ANCHORS = np.array([[y / 4 + 0.125, x / 4 + 0.125, 0.2, 0.2] for y in range(4) for x in range(4)])
SCALES = (10.0, 10.0, 5.0, 5.0)
ROLES = ("boxes", "classes", "scores", "count")


def tensors(*roles):
    return {role: Tensor(role, role, position=n) for n, role in enumerate(roles)}


def detector(
    *, scales=SCALES, converter="sigmoid", by_operator=True, image=None, head=None, **changes
):
    tensor = Tensor("image", "image", shape=(1, *SIZE, 3), position=0)
    outputs = Outputs(
        tensors=tensors(*ROLES),
        class_base=0,
        classes=CLASSES,
        source="its operator",
        by_operator=by_operator,
    )
    usual = SsdHead(
        outputs=changes.pop("outputs", outputs),
        nms=changes.pop("nms", Nms(max_detections=SLOTS)),
        nms_op=changes.pop("nms_op", "its operator"),
        tensors=tensors("scores", "encodings", "anchors"),
        converter=converter,
        classes=CLASSES,
        scales=scales,
    )
    image = replace(ImageInput(tensor=tensor, layout="NHWC", size=SIZE), **(image or {}))
    fields = {"precision": Precision.FLOAT32, "expects_normalized_input": True} | changes
    return Detector(
        files=lambda _: {}, spec=IOSpec(input=image), head=replace(usual, **(head or {})), **fields
    )


def export(name="model", *, declared=None, pipelines=(), **changes):
    artifact = ModelFile(
        path=Path(name), file_format=TFLITE, fingerprint=name, detector=detector(**changes)
    )
    training, declared = infer_training([artifact], pipelines), Declaration(**(declared or {}))
    return Export(
        name=name,
        short_name=name,
        model=artifact,
        spec=infer_spec(artifact.detector, declared, training),
        declared=declared,
        anchors=None,
        training=training,
        family=0,
        runtime=TFLITE_RUNTIME,
        python=None,
        defect=None,
    )


def release(*exports, settings=None, **changes):
    usual = Release(
        request=Request(paths=(Path(),)),
        exports=exports,
        supporting={},
        excluded={},
        pipelines={},
        label_maps={},
        empty_side_files=(),
        mo_configs={},
        images={"photo.jpg": Path("photo.jpg")},
        generated=None,
        targets=(),
        config=Config({}, Settings(**(settings or {})), {}, (), ()),
        truth=None,
        baseline=None,
    )
    return replace(usual, **changes)


def arrays(export, picture, *, anchors=ANCHORS, scores=None, encodings=None, **spoilt):
    """What a sound export returns, by role. The other arguments are functions that spoil a part."""
    random, own = np.random.RandomState(picture), export.detector
    values, offsets = random.uniform(0, 0.1, (16, CLASSES)), random.uniform(-1, 1, (16, 4))
    values[random.permutation(16)[:6], random.randint(0, CLASSES, 6)] = random.uniform(0.6, 0.95, 6)
    values = (scores(values) if scores else values).astype(np.float32)
    offsets = (encodings(offsets) if encodings else offsets).astype(np.float32)
    heads = Candidates(values, BoxCoder(anchors, np.array(own.head.scales)).decode(offsets))
    found = gather(heads, suppress(heads, own.nms))

    def padded(rows):
        return np.concatenate(
            [rows, np.zeros((own.nms.max_detections - len(rows), *rows.shape[1:]))]
        )[None]

    listed = [*map(padded, (found.boxes, found.classes, found.scores)), np.array([len(found)])]
    listed = [
        spoilt.get(f"listed_{role}", np.asarray)(a) for role, a in zip(ROLES, listed, strict=True)
    ]
    return [np.float32(array) for array in (*listed, values[None], offsets[None], anchors)]


def survey(release, *faults, pictures=8):
    """The first export is the reference. Each has its faults, as `arrays` takes them."""
    made = Evaluation(release, Worker)
    made.images.count, made.images.sample = pictures, [black_picture()] * pictures
    expected = None
    for case, spoilt in zip(made.cases, faults, strict=True):
        subject, case.reference = case.subject, made.cases[0]
        predictions = [
            subject.reader.read(arrays(case.export, n, **spoilt), subject.spec)
            for n in range(pictures)
        ]
        subject.adopt_decoder(predictions)
        subject.class_counts = (CLASSES,)
        tolerance = case.tolerance_with(made.reference.subject) if expected else None
        totals, expected = Accumulator(subject, tolerance, None), expected or predictions
        for n, own in enumerate(predictions):
            totals.add(made.images.sample[n], own, expected[n], expected[n - 1])
        case.measured = totals.measurements()
    return made


def alone(faults=None, **changes):
    return survey(release(export(**changes)), faults or {}).cases[0]


def beside_a_sound_one(faults=None, **changes):
    return survey(release(export("reference"), export(**changes)), {}, faults or {}).cases[1]


def said(answer):
    return [(finding.outcome, finding.cause) for finding in answer]
