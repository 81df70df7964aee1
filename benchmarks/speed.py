"""Times `ssdgate check`, as a whole process, beside its floor and Accuracy Checker, in one run."""

import argparse
import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import psutil
import yaml

from ssdgate.base.environment import child_environment

_MODELS = {
    "pb": "frozen_inference_graph.pb",
    "tflite": "tflite/model_float.tflite",
    "ir": "openvino/FP32/frozen_inference_graph.xml",
}
_ROUNDS = 3
_SSDGATE = [sys.executable, "-m", "ssdgate"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # the peak of all its processes together
    output: str


def measure(*command: object, cwd: Path | None = None) -> Cost:
    # The floor and the peer may use every core, as ssdgate does.
    env = {k: v for k, v in child_environment().items() if k != "OPENBLAS_NUM_THREADS"}
    with tempfile.TemporaryFile("w+") as log:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen([*map(str, command)], stdout=log, stderr=log, cwd=cwd, env=env)
        while True:
            with contextlib.suppress(psutil.Error):
                family = (process, *process.children(recursive=True))
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with contextlib.suppress(psutil.TimeoutExpired):
                status = process.wait(0.5)
                break
        seconds = time.perf_counter() - started
        log.seek(0)
        if status:
            raise subprocess.CalledProcessError(status, [*map(str, command)], log.read())
        return Cost(seconds, peak / 2**20, log.read())


def in_turns(ours: Callable[[], Cost], theirs: Callable[[], Cost]) -> tuple[float, float]:
    """The median seconds of each. Taking turns, both meet the same slow spells."""
    rounds = [(ours().seconds, theirs().seconds) for _ in range(_ROUNDS)]
    return median(first for first, _ in rounds), median(second for _, second in rounds)


def image_folder(corpus: Path, scratch: Path, count: int) -> Path:
    """The COCO photos, over and over under other names."""
    folder = scratch / str(count)
    if not folder.exists():
        folder.mkdir()
        photos = cycle(sorted((corpus / "public/photos/coco").glob("*.jpg")))
        for number, photo in enumerate(islice(photos, count)):
            shutil.copyfile(photo, folder / f"{number}.jpg")
    return folder


def run_peer(peer: Path, corpus: Path, images: Path, names: list[str]) -> Cost:
    files = sorted(images.iterdir())
    box = {"category_id": 1, "bbox": [1, 1, 50, 50], "area": 2500, "iscrowd": 0, "segmentation": []}
    coco = json.loads((corpus / "retrained/instances.json").read_text()) | {
        "images": [
            {"id": n, "file_name": f.name, "width": 640, "height": 480} for n, f in enumerate(files)
        ],
        "annotations": [{"id": n, "image_id": n, **box} for n in range(len(files))],
    }
    (annotations := images.with_suffix(".json")).write_text(json.dumps(coco))
    config = yaml.safe_load((corpus.parent / "accuracy_checker.yml").read_text())
    config["models"] = [model for model in config["models"] if model["name"] in names]
    for dataset in (dataset for model in config["models"] for dataset in model["datasets"]):
        dataset["data_source"] = str(images)
        dataset["annotation_conversion"]["annotation_file"] = str(annotations)
    (file := images.with_suffix(".yml")).write_text(yaml.safe_dump(config))
    cost = measure(peer, "-c", file, cwd=corpus / "retrained")
    # It exits 0 when a launcher fails.
    if cost.output.count("coco_precision:") != len(names):
        sys.exit(f"Accuracy Checker gave no result for some model:\n{cost.output[-3000:]}")
    return cost


def main(corpus: Path, checker: Path, scratch: Path) -> None:
    models = {name: corpus / "retrained/healthy" / file for name, file in _MODELS.items()}

    def images(count: int) -> Path:
        return image_folder(corpus, scratch, count)

    def gate(count: int, *names: str) -> Cost:
        return measure(
            *_SSDGATE, "check", *(models[n] for n in names or models), "--images", images(count)
        )

    def floor(count: int) -> Cost:
        return measure(
            sys.executable, Path(__file__).with_name("floor.py"), *models.values(), images(count)
        )

    def row(
        work: str, ours: float, theirs: float, rival: str, most: float, unit: str = "s"
    ) -> None:
        met = "met" if ours / theirs <= most else "missed"
        figures = f"{ours:.1f} {unit} | {theirs:.1f} {unit}, {rival} | {ours / theirs:.2f}"
        print(f"| {work} | {figures} | {most:.2g}, {met} |", flush=True)

    def inspect() -> Cost:
        return measure(*_SSDGATE, "inspect", models["pb"])

    def import_tensorflow() -> Cost:
        return measure(sys.executable, "-c", "import tensorflow")

    def peer(*names: str) -> float:
        return run_peer(checker, corpus, images(1000), [*names]).seconds

    floor(32), gate(32)  # so that bytecode and files are cached for both
    print("| Work | ssdgate | Against | Ratio | Target |\n| --- | --- | --- | --- | --- |")
    row("The three, 32 images", *in_turns(lambda: gate(32), lambda: floor(32)), "the floor", 2)
    times = in_turns(inspect, import_tensorflow)
    row("`inspect` of the frozen graph", *times, "`import tensorflow`", 0.25)
    three, bare = in_turns(lambda: gate(1000), lambda: floor(1000))
    row("The three, 1,000 images", three, bare, "the floor", 1)
    row("The three, 1,000 images", three, peer(*models), "Accuracy Checker", 0.1)
    two = gate(1000, "tflite", "ir").seconds
    row("TFLite and IR, 1,000 images", two, peer("tflite", "ir"), "Accuracy Checker", 1 / 1.5)
    many, few = gate(5000), gate(500)
    row("The three, 5,000 images", many.seconds, few.seconds, "500 images", 10)
    row("The same, peak memory", many.megabytes, few.megabytes, "500 images", 1.2, "MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("peer", type=Path, help="the accuracy_check program")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(options.corpus.resolve(), options.peer.absolute(), Path(folder))
