"""Reads a TFLite file's metadata: its normalization, the roles of its outputs, and its labels."""

from collections.abc import Iterable

import numpy as np

from ssdgate.base.scaling import Scaling
from ssdgate.detection.boxes import BoxCoder
from ssdgate.formats.detector import Metadata
from ssdgate.formats.tflite import schemas
from ssdgate.formats.tflite.file import File, vector
from ssdgate.formats.tflite.labels import labels_in, packed_file
from ssdgate.formats.tflite.tables import Table

# The names by which the Task Library finds each output.
ROLES = {
    "location": "boxes",
    "category": "classes",
    "score": "scores",
    "number of detections": "count",
}
METADATA_NAME = b"TFLITE_METADATA"
DETECTOR_OPTIONS_NAME = "DETECTOR_METADATA"
Y_FIRST, X_FIRST = (1, 0, 3, 2), (0, 1, 2, 3)  # the positions of left, top, right and bottom


def read_metadata(file: File, content: bytes, image_position: int) -> Metadata:
    subgraph = subgraph_metadata(file)
    if not subgraph:
        return Metadata()
    inputs, outputs = subgraph.inputs, subgraph.outputs
    roles = tuple(map(role_of, outputs))
    named = {*ROLES.values()} <= {*roles}
    # Without the standard names, hosts take the third output for the scores.
    scores = [outputs[roles.index("scores")]] if named else outputs[2:3]
    units = {type(unit.options): unit.options for entry in scores for unit in entry.process_units}
    threshold = units.get(schemas.ScoreThreshold)
    return Metadata(
        score_threshold=float(threshold.global_score_threshold) if threshold else None,
        calibrates_scores=schemas.ScoreCalibration in units,
        scaling=scaling_of(inputs[image_position]) if image_position < len(inputs) else None,
        roles=roles if named else (*ROLES.values(),) if len(roles) == len(ROLES) else None,
        roles_assumed=not named,
        box_index=next(filter(None, map(box_index, outputs)), None),
        coder=_box_coder(detector_options(subgraph)),
        labels=labels_in(packed_file(content, next(iter(label_file_names(outputs)), None))),
    )


def stored_metadata(file: File) -> bytes:
    """Return the metadata's own flatbuffer, which is empty if the file has none."""
    entry = next((m for m in vector(file.model, "Metadata") if m.Name() == METADATA_NAME), None)
    return file.buffer(entry.Buffer()).tobytes() if entry else b""


def subgraph_metadata(file: File) -> Table:
    """Return the metadata of the main subgraph, which is false if the file has none."""
    subgraphs = schemas.ModelMetadata.read(stored_metadata(file)).subgraphs
    return next(iter(subgraphs), schemas.SubGraphMetadata())


def detector_options(subgraph: Table) -> Table:
    """Return the options by which MediaPipe decodes raw heads."""
    found = (c.data.tobytes() for c in subgraph.custom_metadata if c.name == DETECTOR_OPTIONS_NAME)
    return schemas.DetectorOptions.read(next(found, b""))


def role_of(entry: Table) -> str:
    return ROLES.get(entry.name, "other")


def label_file_names(entries: Iterable[Table]) -> list[str]:
    files = (file for entry in entries for file in entry.associated_files)
    return [file.name for file in files if file.type in (schemas.AXIS_LABELS, schemas.VALUE_LABELS)]


def may_be_rgb(entry: Table) -> bool:
    """Return whether hosts treat an input as RGB, which they do unless its entry says otherwise."""
    image = entry.content.properties
    return not image or (isinstance(image, schemas.Image) and image.color_space == schemas.RGB)


def has_normalized_corners(entry: Table) -> bool:
    if not isinstance(box := entry.content.properties, schemas.BoundingBox):
        return False
    return (box.type, box.coordinate_type) == (schemas.BOUNDARIES, schemas.RATIO)


def box_index(entry: Table) -> tuple[int, ...] | None:
    if not (isinstance(box := entry.content.properties, schemas.BoundingBox) and box):
        return None
    return tuple(box.index.tolist()) if box.has("index") else X_FIRST


def scaling_of(entry: Table) -> Scaling | None:
    for options in (unit.options for unit in entry.process_units):
        if isinstance(options, schemas.Normalization):
            mean, std = (tuple(np.broadcast_to(v, 3).tolist()) for v in (options.mean, options.std))
            if not (np.isfinite(mean + std).all() and all(std)):
                raise ValueError(f"its metadata has a mean of {mean} and a std of {std}")
            return Scaling(mean, std)
    return None


def is_uniform(scaling: Scaling) -> bool:
    """Return whether all three channels have one mean and one standard deviation."""
    return len({*scaling.mean}) == len({*scaling.std}) == 1


def _box_coder(options: Table) -> BoxCoder | None:
    fixed, decoding = options.ssd_anchors.fixed, options.decoding
    if not (fixed and decoding.apply_exponential_on_box_size):
        return None
    anchors = np.array([(a.y_center, a.x_center, a.height, a.width) for a in fixed.anchors], float)
    scales = decoding.y_scale, decoding.x_scale, decoding.h_scale, decoding.w_scale
    return BoxCoder(anchors.reshape(-1, 4), np.array(scales, float))
