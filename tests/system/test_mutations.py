"""No mutation of any format gives a traceback or a hang. SSDGATE_MUTATIONS sets how many."""

import contextlib
import faulthandler
import gzip
import io
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from ssdgate.base.errors import UsageError
from ssdgate.cli import main
from ssdgate.images.files import UnreadableImageError, open_picture
from ssdgate.sidefiles.annotations import read_annotations
from support.running import check_all, request

pytestmark = pytest.mark.slow

MODELS = [
    "tflite/model_uint8.tflite",
    "tflite/model_metadata.tflite",
    "frozen_inference_graph.pb",
    "saved_model/saved_model.pb",
    "openvino/fp32/model.xml",
    "openvino/detection_output/model.xml",
    "onnx/model_float.onnx",
    "onnx/model_qdq.onnx",
]
SIDE_FILES = [
    "pipeline.config",
    "label_map.pbtxt",
    "labels.txt",
    "ssdgate.toml",
    "anchors.npy",
    "mo.json",
    "graph.gz",
]
ANNOTATIONS = ["annotations.json", "voc.xml"]
IMAGES = ["a.png", "a.jpg", "a.bmp", "a.webp", "a.tif"]
TOTAL = int(os.environ.get("SSDGATE_MUTATIONS", 200))
EACH = TOTAL // len([*MODELS, *SIDE_FILES, *ANNOTATIONS, *IMAGES])
SECONDS_FOR_ONE = 60

seeded = settings(
    max_examples=EACH,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
# Hypothesis draws the seed: its own offsets would crowd at the start of a file.
seeds = st.integers(0, 2**32 - 1)


def mutated(content, seed):
    random, changed = np.random.RandomState(seed), bytearray(content)
    for _ in range(random.randint(1, 4)):
        # Weights are most of a model, and its structure is at the two ends.
        offset = int(len(changed) * random.uniform() ** 3)
        at = offset if random.randint(2) else max(len(changed) - 1 - offset, 0)
        kind = random.choice(
            ["flip", "fill", "digit", "cut", "drop", "repeat"],
            p=[0.5, 0.15, 0.15, 0.04, 0.08, 0.08],
        )
        changed[at : len(changed) if kind == "cut" else at + 1] = {
            "flip": bytes(byte ^ 1 << random.randint(8) for byte in changed[at : at + 1]),
            "fill": b"\xff",
            "digit": b"9",
            "repeat": changed[at : at + 1] * 30,
        }.get(kind, b"")
    return bytes(changed)


@contextlib.contextmanager
def mutation(samples, name, seed, *companions):
    """A folder with the mutated file and its companions. A hang ends the whole test run."""
    with tempfile.TemporaryDirectory() as folder:
        copy_mutated(samples, Path(folder), name, seed, *companions)
        faulthandler.dump_traceback_later(SECONDS_FOR_ONE, exit=True, file=2)
        try:
            yield Path(folder)
        finally:
            faulthandler.cancel_dump_traceback_later()


def copy_mutated(samples, folder, name, seed, *companions):
    if name.endswith((".xml", "saved_model.pb")) and "/" in name:
        shutil.copytree((samples / name).parent, (folder / name).parent)
    for file in (name, *companions):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(samples / file, folder / file)
    (folder / name).write_bytes(mutated((samples / name).read_bytes(), seed))


@pytest.fixture(scope="module")
def samples(release, other_paths, ssd_release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    for source in (ssd_release(paths=["onnx_float", "onnx_qdq"]), release, other_paths):
        shutil.copytree(source, folder, dirs_exist_ok=True)
    texts = {
        "labels.txt": "0 ???\n1 red\n2 green\n3 blue\n",
        "ssdgate.toml": "schema = 1\ntargets = ['tflite==2.4']\nexclude = ['a*']\n[[artifact]]\n"
        "path = 'frozen_inference_graph.pb'\nmean = [1, 2, 3]\nstd = 2.5\nanchors = 'anchors.npy'",
        "mo.json": '[{"match_kind": "scope", "instances": [".*Pre"], "outputs": [{"node": "a"}]}]',
        "voc.xml": "<annotation><object><name>red</name><bndbox><xmin>1</xmin><ymin>2</ymin>"
        "<xmax>30</xmax><ymax>40</ymax></bndbox></object></annotation>",
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    np.save(folder / "anchors.npy", np.ones((2, 4)))
    (folder / "graph.gz").write_bytes(
        gzip.compress((release / "frozen_inference_graph.pb").read_bytes())
    )
    for name in IMAGES:
        Image.open(release / "images" / "crowded.png").resize((24, 24)).save(folder / name)
    return folder


def inspect(folder):
    with contextlib.redirect_stdout(io.StringIO()):
        return main(["inspect", str(folder), "--target", "edgetpu", "--target", "tensorflow==1.5"])


@pytest.mark.parametrize("name", MODELS)
@seeded
@given(seeds)
def test_model_is_inspected(samples, name, seed):
    with mutation(samples, name, seed) as folder:
        assert inspect(folder) in (0, 1, 3)


@pytest.mark.parametrize("name", SIDE_FILES)
@seeded
@given(seeds)
def test_side_file_is_read_or_refused(samples, name, seed):
    with mutation(
        samples, name, seed, "frozen_inference_graph.pb", "ssdgate.toml", "anchors.npy"
    ) as folder:
        assert inspect(folder) in (0, 1, 2, 3)


@pytest.mark.parametrize("name", ANNOTATIONS)
@seeded
@given(seeds)
def test_annotations_are_read_or_refused(samples, name, seed):
    with mutation(samples, name, seed) as folder, contextlib.suppress(UsageError):
        assert read_annotations(folder / name).images


@pytest.mark.parametrize("name", IMAGES)
@seeded
@given(seeds)
def test_image_is_read_or_named(samples, name, seed):
    with mutation(samples, name, seed) as folder, contextlib.suppress(UnreadableImageError):
        assert open_picture(folder / name).pixels((8, 8)).shape == (8, 8, 3)


def test_models_are_run_to_a_verdict(samples, float_model, tmp_path):
    (images := tmp_path / "images").mkdir()
    for name in ("crowded.png", "overlapping.png"):
        shutil.copy(samples / "images" / name, images)
    requests = {}
    for number, name in enumerate(MODELS * (EACH // 5)):
        copy_mutated(samples, tmp_path / str(number), name, number)
        requests[number] = request(tmp_path / str(number), reference=float_model, images=images)
    reports = check_all(requests).values()
    assert "fail" in {report.verdict for report in reports}
    assert all(f.cause for report in reports for f in report.findings if f.outcome == "fail")
