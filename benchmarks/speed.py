"""Times `ssdgate check` and `fix` against a lower bound (floor.py) and three other tools."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import yaml
from PIL import Image

from measuring import SSDGATE, Cost, image_folder, in_turns, measure

_HERE = Path(__file__).parent
_FIRST_RELEASE = "c3c5dc5"
_MODELS = {
    "pb": "frozen_inference_graph.pb",
    "tflite": "tflite/model_float.tflite",
    "ir": "openvino/FP32/frozen_inference_graph.xml",
}


def row(work: str, ours: float, theirs: float, other: str, goal: float, unit: str = "s") -> None:
    met = "met" if ours / theirs <= goal else "missed"
    figures = f"{ours:.1f} {unit} | {theirs:.1f} {unit}, {other} | {ours / theirs:.2f}"
    print(f"| {work} | {figures} | {goal:.2g}, {met} |", flush=True)


class Benchmarks:
    """Each public method prints its rows."""

    def __init__(self, corpus: Path, checker: Path, ultralytics: Path, scratch: Path) -> None:
        self._ultralytics = ultralytics
        self._corpus, self._checker, self._scratch = corpus, checker, scratch
        self._models = {name: corpus / "retrained/healthy" / f for name, f in _MODELS.items()}
        self._floor(32), self._gate(32)  # so that bytecode and files are cached for both

    def floor(self) -> None:
        for count, goal in ((32, 1.0), (1000, 0.65)):
            times = in_turns(partial(self._gate, count), partial(self._floor, count))
            row(f"The three, {count:,} images", *times, "the floor", goal)

    def cpu(self) -> None:
        (old := self._scratch / "old").mkdir()
        archive = subprocess.check_output(["git", "archive", _FIRST_RELEASE], cwd=_HERE.parent)
        subprocess.run(["tar", "x"], input=archive, cwd=old, check=True)

        def own_ms(source: Path | None) -> float:
            many, few = (self._gate(count, source=source).own_cpu for count in (1000, 32))
            return 1000 * (many - few) / (1000 - 32) - self._decoding_ms()

        self._gate(32, source=old / "src")
        rounds = [(own_ms(None), own_ms(old / "src")) for _ in range(3)]
        ours, theirs = map(median, zip(*rounds, strict=True))
        row("Own CPU time for an image", ours, theirs, f"at `{_FIRST_RELEASE}`", 1 / 3, "ms")

    def memory(self) -> None:
        many, few = self._gate(5000), self._gate(500)
        row("The three, 5,000 images", many.seconds, few.seconds, "500 images", 10)
        row("The same, peak memory", many.megabytes, few.megabytes, "500 images", 1.1, "MB")
        files = self._corpus / "retrained"
        for job, *given in (
            ("fix", files / "faulty/calibration_0_1"),
            ("export", "--to=tflite-uint8"),
        ):
            many, few = (
                measure(
                    *(*SSDGATE, job, self._models["pb"], *given),
                    *("--images", image_folder(files / "images", self._scratch, count)),
                    *("--out", self._scratch / f"{job}-{count}"),
                )
                for count in (5000, 500)
            )
            work = f"Peak memory of `{job}`, 5,000 images"
            row(work, many.megabytes, few.megabytes, "500 images", 1.1, "MB")

    def inspect(self) -> None:
        ours = partial(measure, *SSDGATE, "inspect", self._models["pb"])
        times = in_turns(ours, partial(measure, sys.executable, "-c", "import tensorflow"))
        row("`inspect` of the frozen graph", *times, "`import tensorflow`", 0.25)

    def polygraphy(self) -> None:
        pair = [self._corpus / "pytorch/healthy" / n for n in ("model.onnx", "model_dynamo.onnx")]
        ours = partial(measure, *SSDGATE, "check", *pair, "--images", self._images(1000))
        script = _HERE / "with_polygraphy.py"
        theirs = partial(measure, sys.executable, script, *pair, self._images(1000))
        row("An ONNX pair, 1,000 images", *in_turns(ours, theirs), "Polygraphy", 1)

    def accuracy_checker(self) -> None:
        theirs = run_peer(self._checker, self._corpus, self._images(1000), ["tflite", "ir"])
        ours = self._gate(1000, "tflite", "ir").seconds
        row("TFLite and IR, 1,000 images", ours, theirs.seconds, "Accuracy Checker", 1 / 1.5)

    def yolo(self) -> None:
        files, dataset = self._corpus / "yolo", self._scratch / "yolo"
        for name, pattern in (("images", "*.jpg"), ("labels", "[0-9]*.txt")):
            (dataset / name).mkdir(parents=True)
            for number, file in enumerate(
                islice(cycle(sorted((files / name).glob(pattern))), 1000)
            ):
                shutil.copyfile(file, dataset / name / f"{number}{file.suffix}")
        data = shutil.copyfile(files / "data.yaml", dataset / "data.yaml")
        pair = [files / "healthy" / name for name in ("model.onnx", "model_openvino_model")]
        labelled = "--images", dataset / "images", "--annotations", dataset / "labels"
        ours = partial(measure, *SSDGATE, "check", *pair, *labelled)
        script = _HERE.parent / "tests/support/with_ultralytics.py"

        def theirs() -> Cost:
            first, second = (measure(self._ultralytics, "-P", script, "val", data, m) for m in pair)
            return replace(first, seconds=first.seconds + second.seconds)

        row("An ONNX and an IR YOLO, 1,000 images", *in_turns(ours, theirs), "`yolo val`", 0.35)
        row("The same, peak memory", ours().megabytes, 1024, "the budget", 1, "MB")

    def repair(self) -> None:
        files, out = self._corpus / "retrained", self._scratch / "fixed"
        given = self._models["pb"], files / "faulty/calibration_0_1", "--images", files / "images"

        def fix() -> Cost:
            shutil.rmtree(out, ignore_errors=True)
            return measure(*SSDGATE, "fix", *given, "--out", out)

        times = in_turns(fix, partial(measure, *SSDGATE, "check", *given, expected_status=1))
        row("`fix` of an 8-bit file beside its graph", *times, "`check`", 1.5)

    def _images(self, count: int) -> Path:
        return image_folder(self._corpus / "public/photos/coco", self._scratch, count)

    def _gate(self, count: int, *names: str, source: Path | None = None) -> Cost:
        models = (self._models[name] for name in names or self._models)
        return measure(*SSDGATE, "check", *models, "--images", self._images(count), source=source)

    def _floor(self, count: int) -> Cost:
        models = self._models.values()
        return measure(sys.executable, _HERE / "floor.py", *models, self._images(count))

    def _decoding_ms(self) -> float:
        started = time.process_time()
        for path in (files := [*self._images(1000).iterdir()]):
            Image.open(path).convert("RGB").resize((300, 300), Image.Resampling.BILINEAR).tobytes()
        return 1000 * (time.process_time() - started) / len(files)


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


if __name__ == "__main__":
    names = [name for name in vars(Benchmarks) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("peer", type=Path, help="the accuracy_check program")
    parser.add_argument("ultralytics", type=Path, help="a Python that has Ultralytics")
    parser.add_argument("names", nargs="*", help=f"default: {' '.join(names)}")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        peers = options.peer.absolute(), options.ultralytics.absolute()
        benchmarks = Benchmarks(options.corpus.resolve(), *peers, Path(folder))
        print("| Work | ssdgate | Against | Ratio | Target |\n| --- | --- | --- | --- | --- |")
        for name in options.names or names:
            getattr(benchmarks, name)()
