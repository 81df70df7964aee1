"""A bad file gets its cause at once, and leaves the other files to be checked."""

import shutil

import numpy as np
import pytest

from ssdgate.release.opening import open_release
from support.editing import edited_graph, edited_tflite
from support.running import request

FLOAT, GRAPH = "tflite/model_float.tflite", "frozen_inference_graph.pb"
XML, BIN = "openvino/fp32/model.xml", "openvino/fp32/model.bin"
DAMAGE = {
    "empty": lambda content: b"",
    "half": lambda content: content[: len(content) // 2],
    "lfs": lambda content: b"version https://git-lfs.github.com/spec/v1\n",
}


@pytest.fixture
def copy(release, tmp_path):
    return shutil.copytree(release, tmp_path / "r")


def only_problem(folder):
    targets = open_release(request(folder)).exports
    (problem,) = [target.model.problem for target in targets if target.model.problem]
    assert len(targets) == 4
    return problem.cause, str(problem)


@pytest.mark.parametrize("name", [FLOAT, GRAPH, XML, BIN])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_file_fails_instead_of_vanishing(name, damage, copy):
    (copy / name).write_bytes(DAMAGE[damage]((copy / name).read_bytes()))
    assert only_problem(copy)[0] == "corrupt-file"


def foreign_weights(folder):
    (folder / BIN).write_bytes((folder / BIN).read_bytes() * 2)


def dead_link(folder):
    (folder / FLOAT).unlink()
    (folder / FLOAT).symlink_to("gone")


def vast_file(folder):
    with (folder / FLOAT).open("r+b") as file:
        file.truncate(2**31 + 1)


def vast_input(folder):
    with edited_tflite(folder / FLOAT, folder / FLOAT) as file:
        file.main.tensors[file.main.inputs[0]].shape = np.array([1, 8000, 8000, 3], np.int32)


def vast_constant(folder):
    with edited_graph(folder / GRAPH, folder / GRAPH) as graph:
        shape = graph.node(graph.constant("ones", np.float32(1))).attr["value"].tensor.tensor_shape
        shape.dim.add(size=2**40)


def deep_functions(folder):
    with edited_graph(folder / GRAPH, folder / GRAPH) as graph:
        caller = graph.add("call", "PartitionedCall")
        for depth in range(100):
            function = graph.proto.library.function.add()
            function.signature.name = caller.attr["f"].func.name = f"f{depth}"
            caller = function.node_def.add(name="call", op="PartitionedCall")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda folder: (folder / BIN).unlink(), "are not beside it"),
        (foreign_weights, "belongs to another model"),
        (lambda folder: (folder / GRAPH).rename(folder / "graph.tflite"), "is named .tflite"),
        (dead_link, "a link"),
        (vast_file, "size in bytes"),
        (vast_input, "a side of its input"),
        (vast_constant, "declared size of a tensor"),
        (deep_functions, "nesting"),
    ],
)
def test_what_is_missing_misnamed_or_past_a_limit_is_refused(spoil, words, copy):
    spoil(copy)
    cause, message = only_problem(copy)
    assert cause == "corrupt-file"
    assert words in message
