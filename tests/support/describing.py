"""TFLite files with metadata for host libraries: right, or with one thing wrong."""

import zipfile

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ssdgate.formats.tflite import schemas as s
from ssdgate.formats.tflite.editable import EditableModel
from ssdgate.formats.tflite.ranges import set_output_ranges
from support.editing import edited_tflite

NAMES = ("location", "category", "score", "number of detections")
LABELS = ("red_ball", "blue_ball", "red_box")
FLOAT = "retrained/healthy/tflite/model_float_regular_nms.tflite"
UINT8 = "retrained/healthy/tflite/model_uint8.tflite"
TF2 = "tf2/healthy/tflite/model_uint8.tflite"
TF2_NAMES = ("score", "location", "number of detections", "category")
RAW = {"raw": True, "names": ("location", "score"), "labels": ("background", *LABELS)}
BY_CHANNEL = {"mean": [126, 127.5, 129], "std": [127.5] * 3}
# The file, what differs from right metadata, and whether the Task Library and MediaPipe take it.
CASES = {
    "float": (FLOAT, {}, True, True),
    "uint8": (UINT8, {}, True, True),
    "uint8 with no normalization": (UINT8, {"normalized": False}, True, True),
    "other names in the usual order": (UINT8, {"names": (*"abcd",)}, True, True),
    "TF2's order": (TF2, {"names": TF2_NAMES}, True, True),
    "an input that is not described": (UINT8, {"colours": None}, True, True),
    "three equal means": (FLOAT, {"mean": [127.5] * 3, "std": [127.5] * 3}, True, True),
    "three means": (FLOAT, BY_CHANNEL, True, False),
    "three means for a uint8 input": (UINT8, BY_CHANNEL, True, True),
    "display names": (UINT8, {"locales": {"en": LABELS}}, True, True),
    "too few display names": (UINT8, {"locales": {"en": LABELS[:2]}}, False, False),
    "display names that are not packed": (UINT8, {"locales": {"en": None}}, False, False),
    "too few in another locale": (UINT8, {"locales": {"de": LABELS[:2]}}, True, True),
    "raw heads": (FLOAT, RAW, False, True),
    "uint8 outputs": (UINT8, {"types": ["uint8"] * 4}, False, True),
    "int8 outputs": (UINT8, {"types": ["int8"] * 4}, False, False),
    "outputs of two types": (UINT8, {"types": ["uint8"]}, False, False),
    "raw heads in int8": (FLOAT, RAW | {"types": ["int8"] * 2}, False, False),
    "no metadata": (UINT8, None, False, False),
    "int8": ("retrained/healthy/tflite/model_int8.tflite", {}, False, False),
    "float with no normalization": (FLOAT, {"normalized": False}, False, False),
    "grey": (UINT8, {"colours": 2}, False, False),
    "three entries": (UINT8, {"names": NAMES[:3]}, False, False),
    "no box index": (UINT8, {"index": None}, False, False),
    "boxes by their centres": (UINT8, {"box_type": 3}, False, False),
    "boxes in pixels": (UINT8, {"coordinates": 1}, False, False),
    "TF2's order under TF1's names": (TF2, {}, False, False),
    "TF2's order under other names": (TF2, {"names": (*"abcd",)}, False, False),
    "a background row": (UINT8, {"labels": ("???", *LABELS)}, False, False),
    "too few labels": (UINT8, {"labels": LABELS[:1]}, False, False),
    "labels that are not packed": (UINT8, {"labels": None}, False, False),
    "raw heads with no anchors": (FLOAT, RAW | {"anchors": False}, False, False),
    "raw heads with a second sigmoid": (FLOAT, RAW | {"sigmoid": True}, False, False),
    "raw heads of other classes": (FLOAT, RAW | {"classes": 7}, False, False),
    "raw heads in another order": (FLOAT, RAW | {"names": ("score", "location")}, False, False),
}


def described(source, target, changes):
    if changes is None:
        target.write_bytes(source.read_bytes())
        return target
    changes = dict(changes)
    labels, locales = changes.pop("labels", LABELS), changes.get("locales", {})
    types = changes.pop("types", ())
    with edited_tflite(source, target) as file:
        anchors = None
        if changes.get("raw"):
            anchors = file.floats(file.postprocess.inputs[2])
            file.main.outputs = file.postprocess.inputs[:2]
            file.main.operators.pop()
        buffer, entry = schema.BufferT(), schema.MetadataT()
        buffer.data = np.frombuffer(_metadata(anchors, **changes), np.uint8)
        entry.name, entry.buffer = "TFLITE_METADATA", len(file.model.buffers)
        file.model.buffers.append(buffer)
        file.model.metadata = [entry]
    if types:
        _quantize_outputs(target, types)
    with zipfile.ZipFile(target, "a") as archive:
        archive.writestr("labels.txt" if labels else "other.txt", "\n".join(labels or LABELS))
        for locale, names in locales.items():
            if names:
                archive.writestr(f"labels_{locale}.txt", "".join(f"{n.upper()}\n" for n in names))
    return target


def _quantize_outputs(model, types):
    draft = EditableModel(model.read_bytes())
    for position, dtype in enumerate(types):
        result = draft.main.outputs[position]
        coded = draft.main.outputs[position] = draft.add_like(result, dtype)
        draft.set_range(coded, (0, 1) if position else (-8, 8))  # which suits raw heads
        draft.main.operators.append(draft.operator("QUANTIZE", [result], [coded]))
    set_output_ranges(draft)
    model.write_bytes(draft.pack())


def _metadata(
    rows, *, raw=False, names=NAMES, normalized=True, colours=1, index=(1, 0, 3, 2), box_type=1,
    coordinates=0, anchors=True, sigmoid=False, classes=4, mean=127.5, std=127.5, locales=(),
    threshold=None, calibrated=False,
):  # fmt: skip
    image = s.TensorMetadata(name="image")
    if colours:
        image.content.properties = s.Image(color_space=colours)
    if normalized:
        image.process_units = [s.ProcessUnit(options=s.Normalization(mean=mean, std=std))]
    files = [s.AssociatedFile(name="labels.txt", type=s.AXIS_LABELS if raw else s.VALUE_LABELS)]
    files += [
        s.AssociatedFile(name=f"labels_{locale}.txt", type=s.VALUE_LABELS, locale=locale)
        for locale in locales
    ]
    scoring = [] if threshold is None else [s.ScoreThreshold(global_score_threshold=threshold)]
    scoring += [s.ScoreCalibration()] * calibrated
    boxes = s.BoundingBox(index=index, type=box_type, coordinate_type=coordinates)
    outputs = [s.TensorMetadata(name=name) for name in names]
    for output in outputs:
        output.content.properties = boxes if output.name in ("location", "a") else s.Feature()
        if scoring and output.name in ("score", "c"):
            output.process_units = [s.ProcessUnit(options=options) for options in scoring]
        if output.name in ("score" if raw else "category", "b"):
            output.associated_files = files
    subgraph = s.SubGraphMetadata(inputs=[image], outputs=outputs)
    if raw and anchors:
        options = s.DetectorOptions(min_parser_version="1.0.0")
        options.ssd_anchors.fixed.anchors = [
            s.Anchor(y_center=y, x_center=x, height=h, width=w) for y, x, h, w in rows
        ]
        options.decoding = s.Decoding(
            num_classes=classes, num_boxes=len(rows), num_coords=4, num_values_per_keypoint=2,
            x_scale=10, y_scale=10, w_scale=5, h_scale=5, apply_exponential_on_box_size=True,
            sigmoid_score=sigmoid,
        )  # fmt: skip
        data = np.frombuffer(options.pack(b"V001"), np.uint8)
        subgraph.custom_metadata = [s.CustomMetadata(name="DETECTOR_METADATA", data=data)]
    root = s.ModelMetadata(name="model", subgraphs=[subgraph], min_parser_version="1.0.0")
    return root.pack(b"M001")
