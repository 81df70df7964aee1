"""Times the check of a single 8-bit file, with only its own runtime installed."""

import argparse
import importlib.util
import statistics
import subprocess
import sys
import time
from pathlib import Path

_RUNS = 5
_IMPORTS = "import ai_edge_litert.interpreter, hypothesis, pytest"


def seconds(*arguments: object, expected: int) -> float:
    started = time.perf_counter()
    run = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if run.returncode != expected:
        raise SystemExit(run.stdout + run.stderr)
    return time.perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    root = parser.parse_args().corpus / "retrained"
    if importlib.util.find_spec("tensorflow"):
        raise SystemExit("TensorFlow is installed here.")
    for model, code in (("healthy/tflite/model_uint8.tflite", 3), ("faulty/calibration_0_1", 1)):
        check = "-m", "ssdgate", "check", root / model, "--images", root / "images"
        runs = [
            (seconds(*check, expected=code), seconds("-c", _IMPORTS, expected=0))
            for _ in range(_RUNS)
        ]
        own, floor = map(statistics.median, zip(*runs, strict=True))
        print(f"{model}: {own:.2f} s, {own / floor:.1f} times the imports of its runtime and tools")
