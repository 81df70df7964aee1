"""Makes test vectors: images with the tensors and detections that ssdgate itself has for them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from ssdgate.base.errors import CannotError
from ssdgate.base.scaling import PIXELS
from ssdgate.detection.nms import Favoured, gather, locate, suppress
from ssdgate.detection.types import FAINT, Array, Detections, Nms
from ssdgate.graph.io_spec import IOSpec
from ssdgate.images.picture import Picture, Pixels, picture_of
from ssdgate.images.scenes import black_picture
from ssdgate.report.code.source import SourceCode, stored_as
from ssdgate.subjects.model import ModelSubject
from ssdgate.subjects.prediction import Prediction
from ssdgate.subjects.preprocessing import preprocess, to_image_coords

TOLERANCE = 1e-4  # of a score, and of a corner in proportion to the image
# Each image's height and width in proportion to the input's, so that it is resized both ways.
_SHAPES = {"wide": (0.81, 1.43), "tall": (1.37, 0.73), "small": (0.57, 0.63)}
_LEAST_SCORES = 20  # that pass the threshold, so that even faint outputs test the decoding
_TIE = 2e-6  # rounding in float32 can put closer scores in either order


@dataclass(frozen=True)
class Vector:
    name: str
    pixels: Pixels
    input: Array
    outputs: Mapping[str, Array]  # by role
    prediction: Prediction

    @property
    def height(self) -> int:
        return int(self.pixels.shape[0])

    @property
    def width(self) -> int:
        return int(self.pixels.shape[1])

    @property
    def scores(self) -> Array:
        found = self.prediction.detections if self.prediction.final else self.prediction.candidates
        assert found is not None
        return found.scores.ravel()

    @property
    def threshold(self) -> float:
        """A low threshold that lies in a gap between scores, where rounding cannot matter."""
        scores = np.sort(self.scores[self.scores > _TIE].astype(float))[::-1]
        start = min(max(_LEAST_SCORES, int((scores >= FAINT).sum())), len(scores)) - 1
        if not len(scores):
            return FAINT
        gaps = np.flatnonzero(scores[start:-1] - scores[start + 1 :] > _TIE) + start
        return float(scores[gaps[0] : gaps[0] + 2].mean() if len(gaps) else scores[-1] - _TIE / 2)


def make_vectors(subject: ModelSubject, pictures: Iterable[Picture]) -> list[Vector]:
    """Return vectors of the pictures with the highest scores, and one with nothing to find."""
    size = subject.spec.size.value

    def run(name: str, picture: Picture) -> Vector:
        factors = _SHAPES.get(name, _SHAPES["small"])
        height, width = (max(round(side * by), 1) for side, by in zip(size, factors, strict=True))
        pixels = picture.pixels((height, width))
        tensor = preprocess(subject.spec, picture_of(name, Image.fromarray(pixels)))
        arrays = subject.outputs_for(tensor)
        prediction = subject.reader.read(arrays, subject.spec)
        if problems := "; ".join(prediction.violations.values()):
            raise CannotError(f"Its outputs are invalid: {problems}. Run `ssdgate check` on it.")
        outputs = dict(zip(subject.detector.head.returned, arrays, strict=False))
        return Vector(name, pixels, tensor, outputs, prediction)

    ranked = sorted(pictures, key=lambda picture: -run("small", picture).scores.max(initial=0))
    best = zip(_SHAPES, ranked * len(_SHAPES), strict=False)
    return [*(run(name, picture) for name, picture in best), run("black", black_picture())]


def input_tolerance(spec: IOSpec) -> float:
    """Return how far an input value moves if a pixel is one level brighter."""
    level = 1.01 / min(map(abs, spec.scaling.value.std))
    if "int" in spec.dtype and spec.scaling.value != PIXELS:
        return float(np.ceil(level / (spec.input.tensor.quantization or (1.0,))[0]))
    return level * (1.25 if spec.dtype == "float16" else 1)


def write_vector(
    vector: Vector, source: SourceCode, folder: Path, decode: Callable[..., Sequence[Array]]
) -> int:
    """Write the files of one vector, and return its number of detections.

    `decode` is the generated code's. It only decides between scores that nearly tie.
    """
    outputs = {
        role: np.concatenate([array] * source.batch) if role in source.batched else array
        for role, array in ((role, vector.outputs[role]) for role in source.outputs)
    }
    classes, scores, boxes = decode(
        *outputs.values(), vector.width, vector.height, vector.threshold
    )
    nms = source.raw.nms if source.raw else None
    found = _expected(vector, source.export.spec, nms, Detections(boxes, scores, classes))
    corners = found.boxes[:, [1, 0, 3, 2]] * ([vector.width, vector.height] * 2)
    rows = np.column_stack([found.classes, found.scores, corners]).astype(np.float32)
    folder.mkdir(parents=True)
    vector.pixels.tofile(folder / "image.rgb")
    for name, array in {"input": vector.input, **outputs, "detections": rows}.items():
        array.astype(stored_as(array.dtype.name)).tofile(folder / f"{name}.bin")
    labels = (f"{source.label(number)}\n" for number in found.classes.tolist())
    (folder / "labels.txt").write_bytes("".join(labels).encode())
    return len(found)


def _expected(vector: Vector, spec: IOSpec, nms: Nms | None, by_code: Detections) -> Detections:
    """Return the detections that ssdgate reads from the outputs, normalized to the image."""
    picture = picture_of(vector.name, Image.fromarray(vector.pixels))
    found, candidates = vector.prediction.detections, vector.prediction.candidates
    if found is not None:
        return to_image_coords(spec, picture, found.where(found.scores >= vector.threshold))
    assert candidates and nms  # noqa: PT018
    boxes = to_image_coords(spec, picture, replace(by_code, boxes=candidates.boxes)).boxes
    candidates = replace(candidates, boxes=boxes)
    located = locate(by_code, candidates)
    settings = Nms(iou=nms.iou, max_detections=nms.max_detections)
    favoured = Favoured(located[located >= 0], _TIE)
    kept = suppress(candidates, settings, floor=vector.threshold, favoured=favoured)
    return gather(candidates, kept)
