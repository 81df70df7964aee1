"""The checkpoints of TensorFlow 1 and 2. Only the last part of a variable's name is relied on."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ssdgate.detection.types import Array
from ssdgate.formats.checkpoint import Checkpoint, Norm, Variables
from ssdgate.formats.tensorflow.bundle import float_entries

_OPTIMIZER_SLOT = re.compile(r"\.OPTIMIZER_SLOT|/(Adam|Momentum|RMSProp|Adagrad)(_\d)?$")


def read_checkpoint(path: Path) -> Checkpoint | None:
    """Read a checkpoint from its .index or .meta file. Return None if its data is missing."""
    index = path.with_suffix(".index")
    entries = {n: e for n, e in float_entries(index).items() if not _OPTIMIZER_SLOT.search(n)}
    convs = {name: e for name, e in entries.items() if len(e.shape) == 4 and all(e.shape)}
    if not convs:
        return None

    def read() -> Variables:
        vectors = {name: e.read() for name, e in entries.items() if len(e.shape) == 1}
        return Variables(
            [f for name, entry in convs.items() for f in _filters(name, entry.read())],
            [values for name, values in vectors.items() if "bias" in name.lower()],
            [*_norms(vectors)],
            quantization_aware=any("quant" in name.lower() for name in entries),
        )

    number = re.search(r"-(\d{1,12})$", index.stem)
    blanks = ((name, np.empty(entry.shape, bool)) for name, entry in convs.items())
    return Checkpoint(
        path=index,
        number=int(number[1]) if number else None,
        shapes=Counter(f.shape for name, blank in blanks for f in _filters(name, blank)),
        read=read,
    )


def _filters(name: str, stored: Array) -> Iterator[Array]:
    """Yield the weights as filters, and again as depthwise filters if they may be that."""
    height, width, _, outputs = stored.shape
    yield stored.reshape(-1, outputs).T
    if outputs == 1 or "depthwise" in name:
        yield stored.reshape(height * width, -1).T


def _norms(vectors: dict[str, Array]) -> Iterator[Norm]:
    for name, variance in vectors.items():
        scope, found, rest = name.rpartition("moving_variance")
        mean = vectors.get(f"{scope}moving_mean{rest}")
        if found and mean is not None:
            # TF1 also stores a moving average of each trained variable, and may export that.
            for suffix in (rest, f"{rest}/ExponentialMovingAverage"):
                scale = vectors.get(f"{scope}gamma{suffix}")
                offset = vectors.get(f"{scope}beta{suffix}")
                if suffix == rest or offset is not None:
                    yield Norm(
                        np.ones_like(mean) if scale is None else scale,
                        np.zeros_like(mean) if offset is None else offset,
                        mean,
                        variance,
                    )
