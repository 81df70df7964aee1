"""Times what --app adds to a check, beyond the application's own time. The target is 5 seconds."""

import argparse
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ssdgate.application.test_images import write_test_images
from ssdgate.release.opening import open_release
from ssdgate.release.request import Request

_RUNS, _TARGET_SECONDS = 3, 5
_APPLICATION = Path(__file__).parents[1] / "tests" / "corpus" / "applications" / "detect.py"
_BALLS, _NUMBERS = "red_ball,blue_ball,red_box", ",".join(map(str, range(80)))
# A model, its images, its config, and the application's labels and quirks.
_CASES = (
    ("retrained/healthy/tflite/model_float.tflite", "retrained/images", "", _BALLS, "numbers"),
    ("retrained/healthy/tflite/model_float.tflite", "retrained/images", "", _BALLS, "bgr"),
    ("yolo/healthy/model.onnx", "yolo/images", "", _NUMBERS, "yolo"),
    (
        "yolo/healthy/yolox/yolox_nano.onnx",
        "public/photos/coco",
        "yolo/yolox.toml",
        _NUMBERS,
        "yolox",
    ),
)


def seconds(*words: object) -> float:
    started = time.perf_counter()
    run = subprocess.run([*map(str, words)], capture_output=True, text=True)
    if run.returncode not in (0, 1, 3):
        raise SystemExit(run.stdout + run.stderr)
    return time.perf_counter() - started


def added_seconds(corpus: Path, model: str, images: str, config: str, *arguments: str) -> float:
    application = sys.executable, str(_APPLICATION), str(corpus / model), *arguments
    check = [sys.executable, "-m", "ssdgate", "check", corpus / model, "--images", corpus / images]
    check += ["--config", corpus / config] if config else []
    with tempfile.TemporaryDirectory() as folder:
        release = open_release(Request(paths=(corpus / model,), images=corpus / images))
        files = write_test_images(release, Path(folder))
        return statistics.median(
            seconds(*check, "--app", shlex.join(application))
            - seconds(*check)
            - seconds(*application, *files)
            for _ in range(_RUNS)
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    corpus, results = parser.parse_args().corpus.resolve(), []
    for case in _CASES:
        results.append(added_seconds(corpus, *case))
        print(f"{case[0]} ({case[-1]}): --app adds {results[-1]:.1f} s", flush=True)
    sys.exit(max(results) > _TARGET_SECONDS)
