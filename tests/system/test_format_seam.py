"""A new format needs two records and two lines. This file is all there is of the format `toy`.

A toy file is a line of magic and a NumPy archive. Its network is one 16 x 16 convolution, and its
runtime is NumPy.
"""

import inspect
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ssdgate.base.tolerances import Precision
from ssdgate.formats.detector import Detector
from ssdgate.formats.model_file import FileFormat
from ssdgate.graph.graph import Tensor
from ssdgate.graph.io_spec import ImageInput, IOSpec
from ssdgate.heads.ssd import SsdHead
from ssdgate.runtimes.runtime import Program, Runtime

REGISTER = """
import toy
from ssdgate.formats.registry import FORMATS
from ssdgate.runtimes.registry import RUNTIMES
FORMATS.append(toy.TOY)
RUNTIMES.append(toy.NUMPY)
"""
MAGIC, SIDE = b"TOY SSD\n", 64


class Adapter:
    def __init__(self):
        self.facts = {"package": "numpy", "version": np.__version__}

    def load(self, spec, files):
        weights = dict(np.load(io.BytesIO(files["archive"])))

        def run(image, intermediates):
            if not weights:  # the probe
                return [image]
            cells = image.reshape(4, 16, 4, 16, 3).mean(axis=(1, 3)).reshape(1, 16, 3) / 255 - 0.5
            return [cells @ weights[name] for name in spec["outputs"]]

        return run


ADAPTER = f"import io\nimport numpy as np\n{inspect.getsource(Adapter)}"


def archive(**weights):
    np.savez(file := io.BytesIO(), **weights)
    return file.getvalue()


def read(path):
    image = Tensor("image", "image", shape=(1, SIDE, SIDE, 3), dtype="uint8")
    heads = {role: Tensor(role, role) for role in ("scores", "encodings")}
    return Detector(
        files=lambda refs: {"archive": path.read_bytes().removeprefix(MAGIC)},
        precision=Precision.FLOAT32,
        spec=IOSpec(input=ImageInput(tensor=image, layout="NHWC", size=(SIDE, SIDE))),
        head=SsdHead(tensors=heads, logits=True, background=None),
    )


def snippet(path, model):
    yield f"files = {{'archive': open({path!a}, 'rb').read()[{len(MAGIC)}:]}}"
    yield "model = toy.Adapter().load({'outputs': ['scores', 'encodings']}, files)"
    yield "scores, encodings = model(x, False)"


TOY = FileFormat("toy", lambda head, path: head.startswith(MAGIC), read, suffix=".toy")
NUMPY = Runtime(
    name="toy",
    formats=("toy",),
    extra="toy",
    adapter=ADAPTER,
    probe=Program(files=lambda _: {"archive": archive()}, input="", outputs=()),
    imports="import toy",
    snippet=snippet,
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Python in a folder of toy files, where the command and its children know the format."""
    site, folder = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("toys")
    (site / "toy.py").write_text(Path(__file__).read_text())
    (site / "sitecustomize.py").write_text(REGISTER)
    random = np.random.RandomState(0)
    weights = {"scores": random.normal(0, 8, (3, 2)), "encodings": random.normal(0, 1, (3, 4))}
    files = {
        "a.toy": weights,
        "rounded.toy": {name: np.float32(values) for name, values in weights.items()},
        "bgr.toy": {name: values[::-1] for name, values in weights.items()},
    }
    for name, content in files.items():
        (folder / name).write_bytes(MAGIC + archive(**content))
    (folder / "cut.toy").write_bytes(MAGIC[:3])
    (folder / "ssdgate.toml").write_text('required_formats = ["toy"]')

    def python(*arguments):
        path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
        env = os.environ | {"PYTHONPATH": path}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)

    python.folder = folder
    return python


def ssdgate(run, *arguments):
    result = run("-m", "ssdgate", *arguments, "--json", "report.json")
    assert result.returncode in (0, 1), result.stdout + result.stderr
    return json.loads((run.folder / "report.json").read_text())


def test_check_passes_a_sound_pair(run):
    report = ssdgate(run, "check", "a.toy", "rounded.toy")
    assert (report["verdict"], report["artifacts"][0]["format"]) == ("pass", "toy")
    assert {"heads", "fuzz"} <= {f["check"] for f in report["findings"] if f["outcome"] == "pass"}
    assert report["artifacts"][1]["latency_ms"] > 0


def test_check_names_its_faults(run):
    report = ssdgate(run, "check", "a.toy", "bgr.toy", "cut.toy", "--fuzz=0")
    failures = {(f["artifact"], f["cause"]) for f in report["findings"] if f["outcome"] == "fail"}
    assert failures == {("bgr.toy", "channel-order"), ("cut.toy", "corrupt-file")}


def test_inspect_describes_it_with_a_snippet_that_runs(run, release):
    (described,) = ssdgate(run, "inspect", "a.toy")["artifacts"]
    assert (described["format"], described["contract"]["size"]["value"]) == ("toy", "64x64")
    (run.folder / "photo.jpg").write_bytes((release / "images" / "crowded.png").read_bytes())
    assert run("-c", f"{described['snippet']}\nprint(scores.shape)").stdout == "(1, 16, 2)\n"
