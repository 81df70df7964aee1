"""Models come from strangers: one that would touch a file is refused before it is loaded."""

import shutil

import pytest
from google.protobuf.wrappers_pb2 import BytesValue
from tensorboard.util.tensor_util import make_tensor_proto

from ssdgate.formats.tensorflow.savedmodel import meta_graphs
from ssdgate.release.opening import open_release
from support.editing import edited_graph
from support.running import request, ssdgate


@pytest.fixture(scope="module")
def saved_model(other_paths):
    return other_paths / "saved_model"


def cause_of(path):
    problem = open_release(request(path)).exports[0].model.problem
    return problem and problem.cause


def test_graph_that_would_write_a_file_is_refused_and_writes_nothing(release, tmp_path):
    written, model = tmp_path / "written", tmp_path / "graph.pb"
    with edited_graph(release / "frozen_inference_graph.pb", model) as graph:
        name, text = graph.constant("name", bytes(written)), graph.constant("text", b"hello")
        graph.add("write", "WriteFile", name, text)
        graph.node("detection_boxes").input.append("^write")
    result = ssdgate("check", model, release / "tflite")
    assert result.returncode == 1
    assert "[unsafe-op]" in result.stdout
    assert not written.exists()


def hidden_in_a_function(meta):
    meta.graph_def.library.function[0].node_def.add(name="read", op="ReadFile")


def prints_to_a_file(meta):
    node = meta.graph_def.library.function[0].node_def.add(name="print", op="PrintV2")
    node.attr["output_stream"].s = b"file://log"


def saves_when_it_serves(meta):
    nodes = {node.name: node for node in meta.graph_def.node}
    served = meta.signature_def["serving_default"].outputs["detection_boxes"].name
    nodes[served.partition(":")[0]].input.append(meta.saver_def.save_tensor_name)


def saves_when_it_loads(meta):
    meta.saver_def.restore_op_name = meta.saver_def.save_tensor_name.partition(":")[0]


def restores_another_file(meta):
    meta.graph_def.node.add(name="other", op="Const").attr["value"].tensor.CopyFrom(
        make_tensor_proto(b"other")
    )
    restore = next(n for n in meta.graph_def.node if n.name == meta.saver_def.restore_op_name)
    restore.input[0] = "other"


def untouched(meta):
    pass


@pytest.mark.parametrize(
    "edit",
    [
        untouched,
        hidden_in_a_function,
        prints_to_a_file,
        saves_when_it_serves,
        saves_when_it_loads,
        restores_another_file,
    ],
)
def test_saved_model_may_only_restore_itself(edit, saved_model, tmp_path):
    file = shutil.copytree(saved_model, tmp_path / "model") / "saved_model.pb"
    (meta,) = meta_graphs(file.read_bytes())
    edit(meta)
    length_and_content = BytesValue(value=meta.SerializeToString()).SerializeToString()[1:]
    file.write_bytes(b"\x08\x01\x12" + length_and_content)
    assert cause_of(file.parent) == (None if edit is untouched else "unsafe-op")


@pytest.mark.parametrize(
    ("op", "cause"),
    [("EagerPyFunc", "unsafe-op"), ("FIFOQueueV2", "cannot-run"), ("NoSuchOp", "version-skew")],
)
def test_only_known_harmless_operators_are_let_through(op, cause, release, tmp_path):
    with edited_graph(release / "frozen_inference_graph.pb", tmp_path / "graph.pb") as graph:
        graph.add("extra", op)
    assert cause_of(tmp_path) == cause
