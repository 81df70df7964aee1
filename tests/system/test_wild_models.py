"""Forms that exports take in the wild, each against the frozen graph of the same checkpoint."""

import shutil
import struct

import numpy as np
import pytest

from support.defects import SCALED, batches_mix
from support.editing import edited_graph, edited_tflite, strip_postprocessing
from support.running import causes, check_all, findings, request

pytestmark = pytest.mark.slow


def with_encoded_input(graph):
    graph.proto.node.remove(graph.node("image_tensor"))
    graph.add("encoded", "Placeholder", dtype="STRING").attr["shape"].shape.dim.add(size=-1)
    graph.add("one", "Squeeze", "encoded", T="STRING")
    graph.add("decoded", "DecodeJpeg", "one").attr["channels"].i = 3
    graph.add(
        "image_tensor", "ExpandDims", "decoded", graph.constant("axis", np.int32(0)), T="UINT8"
    )


def with_float_input(graph):
    placeholder = graph.node("image_tensor")
    cast = next(node for node in graph.proto.node if "image_tensor" in node.input)
    placeholder.attr["dtype"].type = cast.attr["SrcT"].type = cast.attr["DstT"].type


def with_a_batch_of_two(graph):
    graph.rename(SCALED, "scaled")
    batches_mix(graph)  # which does no harm to a batch of copies


def with_a_state_input(graph):
    graph.rename("Preprocessor/sub", "scaled")
    graph.add("state", "Placeholder", dtype="FLOAT").attr["shape"].shape.dim.add(size=1)
    graph.add("unused", "Identity", "state", T="FLOAT")
    graph.add("Preprocessor/sub", "Identity", "scaled", "^unused", T="FLOAT")


GRAPHS = (with_encoded_input, with_float_input, with_a_batch_of_two, with_a_state_input)


@pytest.fixture(scope="module")
def reports(release, other_paths, float_model, tmp_path_factory):
    folder, graph = tmp_path_factory.mktemp("wild"), release / "frozen_inference_graph.pb"
    images = release / "images"
    for edit in GRAPHS:
        with edited_graph(graph, folder / edit.__name__) as edited:
            edit(edited)
    described = other_paths / "tflite" / "model_metadata.tflite"
    with edited_tflite(described, folder / "metadata in another order") as file:
        file.main.outputs = file.main.outputs[[2, 0, 3, 1]]
    unnamed = (folder / "metadata in another order").read_bytes().replace(b"location", b"position")
    (folder / "unnamed outputs in another order").write_bytes(unnamed)
    half, full = (struct.pack("<If", 1, value) for value in (127.5, 255))
    wrong = described.read_bytes().replace(half, full)
    (folder / "wrong metadata").write_bytes(wrong)
    requests = {
        case.name: request(case, reference=graph, images=images) for case in folder.iterdir()
    }

    raw = tmp_path_factory.mktemp("raw")
    for name in ("a", "b"):
        strip_postprocessing(float_model, raw / name)
    with edited_tflite(float_model, folder / "unused") as file:
        np.save(folder / "anchors.npy", file.floats(file.postprocess.inputs[2]))
        np.save(folder / "too few.npy", file.floats(file.postprocess.inputs[2])[1:])
    for name in ("anchors", "too few"):
        config = folder / f"{name}.toml"
        config.write_text(f"[[artifact]]\npath = '{raw / 'b'}'\nanchors = '{name}.npy'")
        requests[name] = request(raw, images=images, config=config)
    padding = (
        (release / "pipeline.config")
        .read_text()
        .replace(
            "fixed_shape_resizer { height: 128 width: 128",
            "keep_aspect_ratio_resizer { max_dimension: 128",
        )
    )
    (folder / "padding").write_text(padding)
    locked = shutil.copytree(other_paths, folder / "réad [only]")
    locked.chmod(0o555)
    return check_all(
        requests
        | {
            "pipeline": request(raw, release / "pipeline.config", images=images),
            "padding": request(release / "tflite", folder / "padding"),
            "padding, but the graph stretches": request(graph, float_model, folder / "padding"),
            "read-only": request(locked),
        }
    )


@pytest.mark.parametrize("case", [*(edit.__name__ for edit in GRAPHS), "padding", "read-only"])
def test_it_is_fed_rightly_with_no_configuration(case, reports):
    assert reports[case].verdict == "pass", findings(reports[case])
    assert findings(reports[case], "pass", check="heads")


@pytest.mark.parametrize(
    ("case", "source"), [("anchors", "declared"), ("pipeline", "pipeline.config")]
)
def test_raw_heads_are_decoded_with_anchors_from(case, source, reports):
    assert findings(reports[case], "pass", check="detections")
    assert source in reports[case].artifacts[0].contract["anchors"].source


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("wrong metadata", "normalization"),
        ("metadata in another order", "output-order"),
        ("unnamed outputs in another order", "output-order"),
        ("too few", "anchors"),
        ("padding, but the graph stretches", "resize-mode"),
    ],
)
def test_mistake_is_named(case, cause, reports):
    assert causes(reports[case]) == {cause}
