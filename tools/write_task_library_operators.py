"""`python -m tools.write_task_library_operators PYTHON` rewrites the Task Library's table.

PYTHON is an interpreter that has tflite-support, such as that of `tox -e task-library`.
"""

import base64
import json
import subprocess
import sys
from typing import Any

import tflite
from packaging.version import Version

from ssdgate.formats.op_table import table_of
from ssdgate.formats.tflite.libraries import TASK_LIBRARY_OPERATORS
from ssdgate.formats.tflite.smallest import smallest_flatbuffer

_VERSIONS = range(1, 20)  # higher than any operator's newest version
# No sample is a detector, so each is refused. But operators are looked up first, so the library
# has an operator if that sample gets the same error as a model with no operators.
_PROBE = """
import base64, importlib.metadata, json, sys
from tflite_support.task import core, vision

def refusal(model):
    options = vision.ObjectDetectorOptions(core.BaseOptions(file_content=base64.b64decode(model)))
    try:
        vision.ObjectDetector.create_from_options(options)
    except Exception as error:
        return str(error)

empty, *samples = map(refusal, json.load(sys.stdin))
print(json.dumps([importlib.metadata.version("tflite-support"), [s == empty for s in samples]]))
"""


def measure(python: str) -> dict[str, Any]:
    """Return the library's version, its operators, and the newest TensorFlow that they cover."""
    names = {code: name for code, name in tflite.BUILTIN_OPCODE2NAME.items() if name != "CUSTOM"}
    asked = [(code, version) for code in names for version in _VERSIONS]
    models = [smallest_flatbuffer(), *map(smallest_flatbuffer, asked)]
    samples = json.dumps([base64.b64encode(model).decode() for model in models])
    command = [python, "-I", "-c", _PROBE]
    run = subprocess.run(command, input=samples, capture_output=True, text=True)
    if run.returncode:
        sys.exit(f"{python} could not ask tflite-support: {run.stderr[-1500:]}")
    version, answers = json.loads(run.stdout)
    operators: dict[str, list[int]] = {}
    for (code, number), known in zip(asked, answers, strict=True):
        if known:
            operators.setdefault(names[code], []).append(number)
    has = {f"{name} {number}" for name, numbers in operators.items() for number in numbers}
    table = table_of("tflite")
    *_, tensorflow = (r for r in table.added if table.features_of(Version(r)) <= has)
    return {"version": version, "tensorflow": tensorflow, "operators": operators}


if __name__ == "__main__":
    text = json.dumps(measure(sys.argv[1]), sort_keys=True)
    TASK_LIBRARY_OPERATORS.write_text(text.replace("], ", "],\n") + "\n", "utf-8")
