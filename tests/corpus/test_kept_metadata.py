"""Every way of repairing a TFLite file keeps the metadata that it was not asked to change."""

import json
import re
import shutil
import subprocess
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import number_types

from ssdgate import api
from ssdgate.base import remedies
from ssdgate.base.scaling import SIGNED_UNIT, UNIT
from ssdgate.formats import edits
from ssdgate.formats.tflite import model as tflite_model
from ssdgate.formats.tflite.file import File, vector
from ssdgate.formats.tflite.metadata import stored_metadata
from ssdgate.formats.tflite.patching import mend
from ssdgate.formats.tflite.tables import children, packed, root_of, string_of, table
from ssdgate.release.request import Target
from support.describing import CASES, FLOAT, LABELS, TF2, TF2_NAMES, UINT8, described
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


def rich(source, target, names=("location", "category", "score", "number of detections")):
    """Add metadata with a wrong box index, most optional fields, and two of a future schema."""
    stats, future = table(np.float32([1]), np.float32([-1])), ("future", np.int32(-7))
    units = [table(1, table(np.float32([127.5]), np.float32([127.5])))]
    image = table("photo", "What it sees", ["n", "h", "w", "c"], table(2, table(1)), units, stats)
    corners = table(3, table(np.uint32([0, 1, 2, 3]), 1), table(np.int32(2), np.int32(2)))
    labels = [table("labels.txt", "Names", 3), table("de.txt", None, 3, "de")]
    threshold, feature = [table(3, table(np.float32(0.25)))], table(1, table())
    outputs = [
        table(names[0], "Boxes", None, corners, None, None, None, *future),
        table(names[1], "Classes", None, feature, None, None, labels),
        table(names[2], "Scores", None, feature, threshold),
        table(names[3], "Count", None, feature),
    ]
    groups, custom = [table("result", [*names[:3]])], [table("mine", np.uint8([1, 2, 3]))]
    subgraph = table("main", "All of it", [image], outputs, *[None] * 4, groups, custom)
    notes = [table("notes.md", None, 1)]
    root = table("Balls", "Finds balls", "v3", [subgraph], "Ada", "MIT", notes, "1.2.0", *future)
    with edited_tflite(source, target) as file:
        file.model.metadata = []
        for name, content in {"TFLITE_METADATA": packed(root, b"M001"), "owner": b"Ada"}.items():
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
    root = root_of(stored_metadata(file))
    (boxes,) = (t for t in children(children(root, 3)[0], 3) if string_of(t, 1) == "Boxes")
    for holder, slot in ((root, 8), (boxes, 7)):
        number = holder.GetSlot(4 + 2 * (slot + 1), 0, number_types.Int32Flags)
        assert (string_of(holder, slot), number) == ("future", -7)


def test_only_the_fields_that_are_named_change(corpus, tmp_path):
    model = rich(corpus / FLOAT, tmp_path / "model.tflite")
    original = shutil.copy(model, tmp_path / "original.tflite")
    mend(model, remedies.WriteMetadata(box_index=(1, 0, 3, 2)))
    mend(model, remedies.WriteMetadata(scaling=UNIT, score_threshold=0.125))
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
    said = mend(model, edits.OrderOutputs(("scores", "boxes", "other", "classes")))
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
    mend(model, edits.OrderOutputs(TF1_ORDER))
    assert tflite_model.read(model).outputs.order == TF1_ORDER
    assert detected_by("task-library", model, photo) == before != []


@pytest.mark.parametrize(
    "case", [n for n, row in CASES.items() if not row[2] and not re.search("raw|int8|types", n)]
)
def test_describing_mends_each_fault_and_says_what_changed(case, corpus, tmp_path):
    model = described(corpus / CASES[case][0], tmp_path / "model.tflite", CASES[case][1])
    assert mend(model, FACTS)
    (finding,) = findings(api.inspect(model, targets=["task-library"]), check="target")
    assert finding.outcome == "pass"
    content = model.read_bytes()
    assert (mend(model, FACTS), model.read_bytes()) == ("", content)


def test_display_names_that_cannot_stay_are_named(corpus, tmp_path):
    model = described(corpus / UINT8, tmp_path / "m", {"locales": {"en": LABELS[:2], "de": LABELS}})
    assert mend(model, FACTS) == (
        "labels_en.txt has 2 display names for 3 labels. Its metadata no longer refers to that "
        "file."
    )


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
        mend(model, remedies.WriteMetadata(box_index=(1, 0, 3, 2)))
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
    mend(new, edits.Describe(SIGNED_UNIT, LABELS, inherits=old))
    assert_the_rest_is_kept(new)
    detector = tflite_model.read(new)
    assert (detector.metadata.roles, detector.metadata.score_threshold) == (
        detector.outputs.order,
        0.25,
    )


@pytest.mark.slow
def test_a_rebuild_for_a_host_keeps_the_metadata_and_a_declared_input(corpus, tmp_path):
    int8 = corpus / "retrained/healthy/tflite/model_int8.tflite"
    mend(model := rich(int8, tmp_path / "m.tflite"), remedies.WriteMetadata(box_index=(1, 0, 3, 2)))
    by_channel = corpus / "hosts/fix_writes_per_channel"
    (config := tmp_path / "app.toml").write_text(
        f"[[artifact]]\npath = '{by_channel}/model.tflite'\n"
        "mean = [123.675, 116.28, 103.53]\nstd = [58.395, 57.12, 57.375]"
    )
    options = {"images": corpus / "retrained/images", "platforms": (Target("mediapipe"),)}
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
