"""Compares a model file with the oracle, in a child process that keeps the runtimes loaded."""

from collections.abc import Sequence
from pathlib import Path

from generators.goldens import Examples
from generators.judge.comparison import Tolerance, difference
from generators.judge.runtimes import TF1_ORDER
from generators.specs import Spec
from ssdgate.runtimes.converter import ConversionError, ConverterProcess


class Judge:
    def __init__(self) -> None:
        self._child = ConverterProcess("generators.judge")

    def disagreement(
        self,
        file: Path,
        spec: Spec,
        examples: Examples,
        tolerance: Tolerance,
        *,
        order: Sequence[str] = TF1_ORDER,
        reads_count: bool = True,
        allow_class_blind: bool = False,
    ) -> str | None:
        """Describe how the file's detections differ from the oracle's, or return None."""
        images = [planted.scene.render(spec.size) for planted in examples.scenes.values()]
        try:
            answers = self._child.call("runtimes.detect", file, spec, images, order, reads_count)
        except ConversionError as error:
            return f"It does not run: {str(error).removeprefix('The converter refuses it: ')}"
        golden, differences = examples.golden, []
        for mode in ("per_class", "class_blind")[: 1 + allow_class_blind]:
            by_image = (
                (case.image, difference(found, getattr(case, mode), tolerance, golden.min_score))
                for case, found in zip(golden.cases, answers, strict=True)
            )
            differences.append(next((f"On {image} {d}." for image, d in by_image if d), None))
        return differences[0] if all(differences) else None

    def tflite_operators(self, file: Path) -> list[tuple[str, str, list[int]]]:
        """Return each operator's name, the type of its first input and its output tensors."""
        return [*self._child.call("runtimes.tflite_operators", file)]

    def close(self) -> None:
        self._child.close()
