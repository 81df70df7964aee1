"""The input of an exporter."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from generators.model import Array, Model


@dataclass(frozen=True, kw_only=True)
class Job:
    model: Model  # without weights, which the exporter reads from the checkpoint
    checkpoint: Path
    images: Sequence[Array]  # for calibration
    output: Path
    scratch: Path
    calibration_range: tuple[float, float] | None = None  # None means the training range
    with_variables: bool = True  # False builds frozen graphs from constants, in a third of the time

    def calibration(self) -> list[Array]:
        """Return the normalized images, plus a black and a white one that fix the input range."""
        flat = [np.full_like(self.images[0], value) for value in (0, 255)]
        std = np.array(self.model.spec.std)
        shift = -np.array(self.model.spec.mean) / std
        if self.calibration_range:
            std, shift = (
                np.array(255 / np.ptp(self.calibration_range)),
                np.array(self.calibration_range[0]),
            )
        scaled = (image[None] / std + shift for image in (*self.images, *flat))
        step = -1 if self.model.spec.bgr else 1
        return [image[..., ::step].astype(np.float32) for image in scaled]
