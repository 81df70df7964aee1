"""Every way of repairing a TFLite file keeps the metadata that it was not asked to change."""

import json
import re
import shutil
import subprocess
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from ssdgate import api
from ssdgate.base import remedies
from ssdgate.base.scaling import SIGNED_UNIT, UNIT
from ssdgate.detection.boxes import BoxCoder
from ssdgate.formats import edits
from ssdgate.formats.tflite import model as tflite_model
from ssdgate.formats.tflite import schemas as s
from ssdgate.formats.tflite.file import File, vector
from ssdgate.formats.tflite.metadata import stored_metadata
from ssdgate.formats.tflite.patching import patch
from ssdgate.formats.tflite.tables import Vector, table_type
from ssdgate.release.request import Target
from support.describing import CASES, FLOAT, LABELS, RAW, TF2, TF2_NAMES, UINT8, described
from support.editing import edited_tflite
from support.hosts import detected_by, python_with
from support.repairing import actions, fixing, run_all
from support.running import findings, request

FACTS = edits.Describe(SIGNED_UNIT, LABELS)
TF1_ORDER = ("boxes", "classes", "scores", "count")
FILES = {"labels.txt": "\n".join(LABELS), "de.txt": "Rot\nBlau\nKiste", "notes.md": "Hello"}
AS_JSON = """
import sys
from tflite_support import metadata
print(metadata.MetadataDisplayer.with_model_file(sys.argv[1]).get_metadata_json())
"""
# The same tables in a schema that is newer than ssdgate's.
NewTensor = table_type(**s.TensorMetadata.schema, new_text=str, new_number=np.int32)
NewSubGraph = table_type(**s.SubGraphMetadata.schema | {"outputs": Vector(NewTensor)})
NewModel = table_type(
    **s.ModelMetadata.schema | {"subgraphs": Vector(NewSubGraph)}, new_text=str, new_number=np.int32
)


def rich(source, target, names=("location", "category", "score", "number of detections")):
    """Add metadata with a wrong box index, most optional fields, and two of a future schema."""
    future = {"new_text": "future", "new_number": -7}
    image = s.TensorMetadata(name="photo", description="What it sees", dimension_names=[*"nhwc"])
    image.content.properties = s.Image(color_space=s.RGB)
    image.process_units = [s.ProcessUnit(options=s.Normalization(mean=127.5, std=127.5))]
    image.stats = table_type(max=Vector(np.float32), min=Vector(np.float32))(max=1, min=-1)
    outputs = boxes, classes, scores, _ = [
        NewTensor(name=name, description=text, content=s.Content(properties=s.Feature()))
        for name, text in zip(names, ("Boxes", "Classes", "Scores", "Count"), strict=True)
    ]
    boxes.new_text, boxes.new_number = future.values()
    boxes.content.properties = s.BoundingBox(index=[0, 1, 2, 3], type=s.BOUNDARIES)
    boxes.content.range = table_type(min=np.int32, max=np.int32)(min=2, max=2)
    classes.associated_files = [
        s.AssociatedFile(name="labels.txt", description="Names", type=s.VALUE_LABELS),
        s.AssociatedFile(name="de.txt", type=s.VALUE_LABELS, locale="de"),
    ]
    scores.process_units = [s.ProcessUnit(options=s.ScoreThreshold(global_score_threshold=0.25))]
    subgraph = NewSubGraph(name="main", description="All of it", inputs=[image], outputs=outputs)
    subgraph.output_groups = [s.TensorGroup(name="result", tensor_names=names[:3])]
    subgraph.custom_metadata = [s.CustomMetadata(name="mine", data=[1, 2, 3])]
    root = NewModel(name="Balls", description="Finds balls", version="v3", author="Ada", **future)
    root.license, root.min_parser_version, root.subgraphs = "MIT", "1.2.0", [subgraph]
    root.associated_files = [s.AssociatedFile(name="notes.md", type=1)]
    with edited_tflite(source, target) as file:
        file.model.metadata = []
        for name, content in {"TFLITE_METADATA": root.pack(b"M001"), "owner": b"Ada"}.items():
            buffer, entry = schema.BufferT(), schema.MetadataT()
            buffer.data = np.frombuffer(content, np.uint8)
            entry.name, entry.buffer = name, len(file.model.buffers)
            file.model.buffers.append(buffer)
            file.model.metadata.append(entry)
    with zipfile.ZipFile(target, "a") as archive:
        for name, text in FILES.items():
            archive.writestr(name, text)
    return target


def as_json(model):
    """Read the metadata with tflite-support, which shares no code with ssdgate."""
    command = [python_with("task-library"), "-I", "-c", AS_JSON, model]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def assert_the_rest_is_kept(model):
    file = File(model.read_bytes())
    entries = {m.Name(): file.buffer(m.Buffer()).tobytes() for m in vector(file.model, "Metadata")}
    assert entries[b"owner"] == b"Ada"
    with zipfile.ZipFile(model) as archive:
        assert {name: archive.read(name).decode() for name in archive.namelist()} == FILES
    root = NewModel.read(stored_metadata(file))
    (boxes,) = (entry for entry in root.subgraphs[0].outputs if entry.description == "Boxes")
    for holder in (root, boxes):
        assert (holder.new_text, holder.new_number) == ("future", -7)


def test_only_the_fields_that_are_named_change(corpus, tmp_path):
    model = rich(corpus / FLOAT, tmp_path / "model.tflite")
    original = shutil.copy(model, tmp_path / "original.tflite")
    patch(model, remedies.WriteMetadata(box_index=(1, 0, 3, 2)))
    patch(model, remedies.WriteMetadata(scaling=UNIT, score_threshold=0.125))
    assert_the_rest_is_kept(model)
    expected = as_json(original)
    (subgraph,) = expected["subgraph_metadata"]
    (image,), (boxes, _, scores, _) = (subgraph[f"{s}put_tensor_metadata"] for s in ("in", "out"))
    image["process_units"][0]["options"] = {"mean": [0], "std": [255]}
    boxes["content"]["content_properties"]["index"] = [1, 0, 3, 2]
    scores["process_units"][0]["options"]["global_score_threshold"] = 0.125
    assert as_json(model) == expected


def test_entries_follow_their_outputs_and_their_groups_follow_new_names(corpus, tmp_path):
    model = rich(corpus / FLOAT, tmp_path / "model.tflite", names=(*"abcd",))
    said = patch(model, edits.OrderOutputs(("scores", "boxes", "other", "classes")))
    assert "The entry 'a' is now named 'location'." in said
    assert_the_rest_is_kept(model)
    (subgraph,) = as_json(model)["subgraph_metadata"]
    entries = [(t["name"], t["description"]) for t in subgraph["output_tensor_metadata"]]
    assert entries == [*zip(TF2_NAMES, ("Scores", "Boxes", "Count", "Classes"), strict=True)]
    assert subgraph["output_tensor_groups"][0]["tensor_names"] == ["location", "category", "score"]


@pytest.mark.slow
def test_the_task_library_reads_a_reordered_file_as_before(corpus, tmp_path):
    changes = {"names": TF2_NAMES, "threshold": 0.5}
    model = described(corpus / TF2, tmp_path / "model.tflite", changes)
    before = detected_by("task-library", model, photo := corpus / "tf2/images/test_005.jpg")
    patch(model, edits.OrderOutputs(TF1_ORDER))
    assert tflite_model.read(model).outputs.order == TF1_ORDER
    assert detected_by("task-library", model, photo) == before != []


@pytest.mark.parametrize(
    "case", [n for n, row in CASES.items() if not row[2] and not re.search("raw|int8|types", n)]
)
def test_describing_mends_each_fault_and_says_what_changed(case, corpus, tmp_path):
    model = described(corpus / CASES[case][0], tmp_path / "model.tflite", CASES[case][1])
    assert patch(model, FACTS)
    (finding,) = findings(api.inspect(model, targets=["task-library"]), check="target")
    assert finding.outcome == "pass"
    content = model.read_bytes()
    assert (patch(model, FACTS), model.read_bytes()) == ("", content)


def test_display_names_that_cannot_stay_are_named(corpus, tmp_path):
    model = described(corpus / UINT8, tmp_path / "m", {"locales": {"en": LABELS[:2], "de": LABELS}})
    assert patch(model, FACTS) == (
        "labels_en.txt has 2 display names for 3 labels. Its metadata no longer refers to that "
        "file."
    )


def test_the_anchors_and_scales_of_raw_heads_are_replaced(corpus, tmp_path):
    model = described(corpus / FLOAT, tmp_path / "model.tflite", RAW)
    old = tflite_model.read(model).metadata
    coder = BoxCoder(old.coder.anchors / 2, np.array([8.0, 7.0, 4.0, 3.0]))
    patch(model, edits.SetCoder(coder))
    new = tflite_model.read(model).metadata
    assert new == old
    np.testing.assert_array_equal(new.coder.anchors, coder.anchors)
    np.testing.assert_array_equal(new.coder.scales, coder.scales)


@pytest.mark.slow
def test_each_kind_of_repair_keeps_the_metadata(corpus, tmp_path):
    faulty, images = corpus / "retrained/faulty", corpus / "retrained/images"
    with edited_tflite(corpus / FLOAT, capped := tmp_path / "capped") as file:
        file.set_options(max_detections=1)
    with edited_tflite(corpus / FLOAT, stale := tmp_path / "stale") as file:
        file.floats(file.main.operators[2].inputs[1])[:] *= -1
    sources = {
        "set-nms": capped,
        "recalibrate": faulty / "calibration_dark_images/model.tflite",
        "export": stale,
    }
    jobs, before = {}, {}
    for action, source in sources.items():
        model = rich(source, tmp_path / action / "model.tflite")
        patch(model, remedies.WriteMetadata(box_index=(1, 0, 3, 2)))
        before[action] = stored_metadata(File(model.read_bytes()))
        asked = request(model, reference=corpus / FLOAT, images=images)
        jobs[action] = fixing(asked, tmp_path / "out" / action)
    for action, report in run_all(jobs).items():
        assert (action in actions(report), report.unrepaired) == (True, ())
        assert_the_rest_is_kept(model := tmp_path / "out" / action / "model.tflite")
        assert stored_metadata(File(model.read_bytes())) == before[action]


def test_a_new_file_with_other_ports_inherits_the_metadata(corpus, tmp_path):
    old = rich(corpus / "retrained/healthy/tflite/model_int8.tflite", tmp_path / "old.tflite")
    new = described(corpus / TF2, tmp_path / "new.tflite", None)
    patch(new, edits.Describe(SIGNED_UNIT, LABELS, inherits=old))
    assert_the_rest_is_kept(new)
    detector = tflite_model.read(new)
    assert (detector.metadata.roles, detector.metadata.score_threshold) == (
        detector.outputs.order,
        0.25,
    )


@pytest.mark.slow
def test_a_rebuild_for_a_host_keeps_the_metadata_and_a_declared_input(corpus, tmp_path):
    int8 = corpus / "retrained/healthy/tflite/model_int8.tflite"
    patch(
        model := rich(int8, tmp_path / "m.tflite"), remedies.WriteMetadata(box_index=(1, 0, 3, 2))
    )
    by_channel = corpus / "hosts/fix_writes_per_channel"
    (config := tmp_path / "app.toml").write_text(
        f"[[artifact]]\npath = '{by_channel}/model.tflite'\n"
        "mean = [123.675, 116.28, 103.53]\nstd = [58.395, 57.12, 57.375]"
    )
    options = {"images": corpus / "retrained/images", "targets": (Target("mediapipe"),)}
    asked = {
        "int8": request(model, reference=corpus / FLOAT, **options),
        "declared": request(by_channel, config=config, **options),
    }
    done = run_all({name: fixing(one, tmp_path / name) for name, one in asked.items()})
    assert (done["int8"].verdict, "export" in actions(done["int8"])) == ("pass", True)
    assert_the_rest_is_kept(tmp_path / "int8/m.tflite")
    assert [left.cause for left in done["declared"].unrepaired] == ["host-mismatch"]
    written = tmp_path / "declared/model.tflite"
    assert written.read_bytes() == (by_channel / "model.tflite").read_bytes()
