"""What an exporter is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from generators.model import Array, Model


@dataclass(frozen=True, kw_only=True)
class Job:
    model: Model  # with no weights: those come from the checkpoint, as restored
    checkpoint: Path
    images: Sequence[Array]  # for calibration
    output: Path
    scratch: Path
    calibration_range: tuple[float, float] = (-1.0, 1.0)

    def calibration(self) -> list[Array]:
        """The images as the network takes them. Black and white pin the input's range."""
        flat = [np.full_like(self.images[0], value) for value in (0, 255)]
        low, high = self.calibration_range
        scaled = (image[None] / (255 / (high - low)) + low for image in (*self.images, *flat))
        return [image.astype(np.float32) for image in scaled]
