"""How pixels are normalized for a network."""

import math
from dataclasses import dataclass

Triple = tuple[float, float, float]


@dataclass(frozen=True)
class Scaling:
    """A normalization: pixels become (pixel - mean) / std, channel by channel."""

    mean: Triple
    std: Triple

    @classmethod
    def between(cls, low: float, high: float) -> "Scaling":
        std = 255 / (high - low)
        mean = 0.0 - low * std
        return cls((mean, mean, mean), (std, std, std))

    @property
    def value_range(self) -> tuple[float, float]:
        pairs = list(zip(self.mean, self.std, strict=True))
        return min((0 - m) / s for m, s in pairs), max((255 - m) / s for m, s in pairs)

    @property
    def inverse(self) -> "Scaling":
        """The scaling that undoes this one."""
        return _from_pairs([(-m / s, 1 / s) for m, s in zip(self.mean, self.std, strict=True)])

    @property
    def reversed(self) -> "Scaling":
        """The same scaling for channels in the opposite order."""
        return Scaling(self.mean[::-1], self.std[::-1])

    def then(self, other: "Scaling") -> "Scaling":
        """Return the scaling that applies this one first and `other` second."""
        steps = zip(self.mean, self.std, other.mean, other.std, strict=True)
        return _from_pairs([(mean + std * shift, std * scale) for mean, std, shift, scale in steps])

    @property
    def written(self) -> tuple[str, str]:
        """The mean and std as they are written in a config: one number if all channels share it."""

        def write(values: Triple) -> str:
            listed = [f"{value:.7g}" for value in values]
            return listed[0] if len(set(listed)) == 1 else f"[{', '.join(listed)}]"

        return write(self.mean), write(self.std)

    def is_close(self, other: "Scaling") -> bool:
        pairs = zip(self.mean + self.std, other.mean + other.std, strict=True)
        return all(math.isclose(ours, theirs, rel_tol=0.01, abs_tol=1e-6) for ours, theirs in pairs)

    def __str__(self) -> str:
        if len(set(self.mean)) == len(set(self.std)) == 1:
            return "{:.5g}..{:.5g}".format(*(round(end, 2) + 0.0 for end in self.value_range))
        mean, std = ([round(value, 2) for value in side] for side in (self.mean, self.std))
        return f"(pixel - {mean}) / {std}"


def calibration_gap(calibrated: tuple[float, float], scaling: Scaling) -> float:
    """Return how far a calibrated range is from the scaling's, as a fraction of that range."""
    low, high = scaling.value_range
    return max(abs(calibrated[0] - low), abs(calibrated[1] - high)) / (high - low)


def _from_pairs(channels: list[tuple[float, float]]) -> Scaling:
    red, green, blue = channels
    return Scaling((red[0], green[0], blue[0]), (red[1], green[1], blue[1]))


PIXELS = Scaling.between(0, 255)
SIGNED_UNIT = Scaling.between(-1, 1)
UNIT = Scaling.between(0, 1)
IMAGENET = Scaling((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
MEAN_SUBTRACTED = Scaling((123.68, 116.779, 103.939), (1.0, 1.0, 1.0))
COMMON_SCALINGS = (SIGNED_UNIT, UNIT, PIXELS, IMAGENET, MEAN_SUBTRACTED)
