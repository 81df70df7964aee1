"""Runs models in the real host libraries, and on the bare interpreter."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image


def python_with(host, variable=None):
    variable = variable or f"SSDGATE_{host.upper().replace('-', '_')}_PYTHON"
    return os.environ.get(variable) or pytest.skip(f"{variable} names no Python with {host}")


def run_in(host, model, *images, threshold="default", python=None):
    script = Path(__file__).with_name("hosting.py")
    command = [python or python_with(host), "-I", script, host, str(threshold), model, *images]
    return subprocess.run(command, capture_output=True, text=True)


def detected_by(host, model, image, **options):
    """Return the library's rows for one image: name, display name, score and four corners."""
    run = run_in(host, model, image, **options)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)[0]


def interpreted(model, image, mean=127.5, std=127.5):
    """Return the outputs of a float model by position, and by the names in its signature."""
    interpreter = Interpreter(str(model))
    interpreter.allocate_tensors()
    (port,) = interpreter.get_input_details()
    with Image.open(image) as picture:
        pixels = np.array(picture.convert("RGB").resize(port["shape"][2:0:-1].tolist()))
    fed = np.float32((pixels[None] - np.array(mean)) / std)
    interpreter.set_tensor(port["index"], fed)
    interpreter.invoke()
    outputs = [interpreter.get_tensor(out["index"]) for out in interpreter.get_output_details()]
    named = {}
    for signature in interpreter.get_signature_list().values():
        named = interpreter.get_signature_runner()(**{signature["inputs"][0]: fed})
    return outputs, named
