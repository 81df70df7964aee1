"""Installs one runtime release in a scratch folder, and probes what it supports."""

import base64
import json
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import tflite

from ssdgate.base.environment import child_environment
from ssdgate.formats.onnx.editing import smallest_model
from ssdgate.formats.tflite.smallest import smallest_flatbuffer
from ssdgate.runtimes.openvino import smallest_ir
from tools.op_tables import probe
from tools.op_tables.releases import Release

# Each range goes well beyond the newest version.
_OP_VERSIONS = range(1, 20)
_IR_VERSIONS = range(10, 14)
_OPSETS = range(1, 25)


def ask(release: Release, answers: Path) -> Any:
    """Return what a release supports. It is cached in `answers`, so that a run can be resumed."""
    answer = answers.absolute() / f"{release.package}-{release.version}.json"
    if not answer.exists():
        python = shutil.which(f"python{release.python}")
        if python is None or shutil.which("uv") is None:
            sys.exit(f"Put uv and python{release.python} on the PATH.")
        with tempfile.TemporaryDirectory() as folder:
            env = child_environment() | {"PYTHONPATH": ""}
            Path(folder, "samples.json").write_text(_samples())
            inner = str(Path(folder, "env", "bin", "python"))
            packages = Path("env", "lib", f"python{release.python}", "site-packages")
            install = ["uv", "pip", "install", "--no-cache", f"--python-version={release.python}"]
            for command in (
                [python, "-m", "venv", "--without-pip", "env"],
                [*install, f"--target={packages}", "setuptools<70", *release.requirements],
                [inner, probe.__file__, release.package, "samples.json", str(answer)],
            ):
                step = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
                if step.returncode:
                    raise RuntimeError(f"{release}: {step.stderr[-1500:]}")
    return json.loads(answer.read_text())


@cache
def _samples() -> str:
    """Return minimal models as JSON, each of which loads only if one feature is supported."""
    flatbuffers = {
        f"{name} {version}": base64.b64encode(smallest_flatbuffer((code, version))).decode()
        for code, name in tflite.BUILTIN_OPCODE2NAME.items()
        if name != "CUSTOM"
        for version in _OP_VERSIONS
    }
    irs = {f"IR version {version}": smallest_ir(version) for version in _IR_VERSIONS}
    irs |= {f"opset{number}": smallest_ir(10, f"opset{number}") for number in _OPSETS}
    models = {f"IR version {n}": smallest_model(ir_version=n, opset=7) for n in range(3, 20)}
    models |= {f"opset {n}": smallest_model(opset=n) for n in range(7, 40)}
    onnx = {name: base64.b64encode(model).decode() for name, model in models.items()}
    return json.dumps({"tflite": flatbuffers, "openvino": irs, "onnx": onnx})
