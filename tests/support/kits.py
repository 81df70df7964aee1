"""Ways to run the code that `ssdgate kit` writes."""

import os
import re
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

from ssdgate import api
from ssdgate.report.code.languages import LANGUAGES

_PROGRAMS = {"java": "javac", "javascript": "node", "cpp": "c++"}
_PASSED = "PASS wide\nPASS tall\nPASS small\nPASS black\n"


def require(found, what):
    if not found:
        stop = pytest.fail if os.environ.get("SSDGATE_REQUIRE_APPLICATIONS") else pytest.skip
        stop(f"{what} is not installed")


def run_checker(folder, language):
    """Run the command that `kit` prints, and return the exit status and all that was printed."""
    command = LANGUAGES[language].command.replace("python ", f"{sys.executable} ")
    # Warnings would reach the user's own build. The flags for Java only make it start sooner.
    command = re.sub("^c[+][+] ", "c++ -Wall -Wextra ", command)
    command = re.sub("^javac ", "javac -Xlint:all -J-XX:TieredStopAtLevel=1 ", command)
    require(language == "python" or shutil.which(_PROGRAMS[language]), language)
    result = subprocess.run(
        command, shell=True, cwd=folder / language, capture_output=True, text=True, timeout=120
    )
    return result.returncode, result.stdout + result.stderr


def assert_passes_in_every_language(out, *paths, **options):
    """Write the kit of one model to `out`, and check its code against the vectors."""
    written = api.kit(*paths, out=out, language=LANGUAGES, **options)
    assert [code.problem for code in written.code] == [None]
    for name in ("wide", "tall", "small"):
        assert (out / "vectors" / name / "detections.bin").stat().st_size
    for language in LANGUAGES:
        assert run_checker(out, language) == (0, _PASSED), language
    return written


def lines_that_call_the_runtime(source):
    return "\n".join(re.findall(r"^(?:#|//)   (.*)", source.read_text(), re.MULTILINE))


def detect_with_python(out, photo):
    """Return the detections of the Python code, with the model run as its comment shows."""
    source = out / "python" / "detector.py"
    image = ImageOps.exif_transpose(Image.open(photo)).convert("RGB")
    scope = runpy.run_path(source) | {"image": np.asarray(image)}
    exec(lines_that_call_the_runtime(source), scope)
    return scope["detections"]


def assert_same(found, expected, size, tolerance=2e-3):
    """Compare a kit's detections with those that ssdgate reads from an image of this size."""
    expected = expected.where(expected.scores >= 0.3)
    assert len(found) == len(expected) > 0
    corners = expected.boxes[:, [1, 0, 3, 2]]
    rows = np.column_stack([expected.classes, expected.scores, corners])
    for each in found:
        own = np.array(each[1:]) / [1, 1, *size, *size]
        assert abs(rows - own).max(axis=1).min() < tolerance
