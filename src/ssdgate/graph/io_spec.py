"""How a detector's input is prepared and its outputs are read, and how each of those is known."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Generic, Literal, Self, TypeVar

from ssdgate.base.scaling import PIXELS, Scaling, Triple
from ssdgate.detection.nms import USUAL_NMS
from ssdgate.detection.types import Nms
from ssdgate.graph.graph import Tensor
from ssdgate.graph.nms_inputs import NmsInput
from ssdgate.images.picture import Resize, Size

T = TypeVar("T")
BoxUnits = Literal["shares", "pixels"]  # "shares" is the stored word for normalized to 0..1
ROLES = ("boxes", "classes", "scores")


class Origin(Enum):
    DECLARED = auto()  # by the user, in the config
    FILE = auto()  # stated or shown by a file of the release
    CONVENTION = auto()  # what its framework or exporter always does
    GUESS = auto()


@dataclass(frozen=True)
class Sourced(Generic[T]):
    """A value, with the evidence for it."""

    value: T
    source: str  # as reports state it
    origin: Origin = Origin.FILE

    @property
    def guessed(self) -> bool:
        return self.origin is Origin.GUESS

    @property
    def declared(self) -> bool:
        return self.origin is Origin.DECLARED

    @property
    def assumed(self) -> bool:
        """Whether nothing in the release shows this value."""
        return self.origin in (Origin.CONVENTION, Origin.GUESS)


def guessed(value: T, source: str = "the convention of SSDs") -> Sourced[T]:
    return Sourced(value, source, Origin.GUESS)


def by_convention(value: T, source: str) -> Sourced[T]:
    return Sourced(value, source, Origin.CONVENTION)


@dataclass(frozen=True, kw_only=True)
class ImageInput:
    """A model's input tensor, and what the model itself does to the image."""

    tensor: Tensor
    layout: Literal["NHWC", "NCHW"]
    size: tuple[int, int] | None  # its own shape, or what it resizes any image to
    batch: int | None = 1  # None: any
    encoding: Literal["file", "example"] | None = None  # of a string input
    own_resize: Resize | None = None  # of a model that takes images of any size
    resized_to: tuple[int, int] | None = None  # the size that it resizes to internally
    own_scaling: Scaling | None = None  # what it does to pixels ahead of the network
    scales_from: Scaling = PIXELS  # the input range that `own_scaling` expects
    has_batch_axis: bool = True
    network_range: tuple[float, float] | None = None  # of a quantizer after its own scaling
    calibrated: tuple[float, float] | None = None  # the range that its quantizer can hold
    nms_inputs: tuple[NmsInput, ...] = ()  # the model's other inputs, which set its NMS

    @property
    def network_size(self) -> tuple[int, int] | None:
        return self.resized_to or self.size


@dataclass(frozen=True, kw_only=True)
class IOSpec:
    """Everything that an application must know to use a detector.

    Each value comes from evidence. None is ever chosen because it makes two files agree.
    """

    input: ImageInput
    size: Sourced[Size] = guessed((300, 300), "a guess: the usual size")
    # The short and the longest side, if each image keeps its shape and `size` is only a bound.
    sides: tuple[int, int] | None = None
    channels: Sourced[str] = by_convention("rgb", "TensorFlow's convention")
    scaling: Sourced[Scaling] = guessed(PIXELS, "nothing tells it")
    resize: Sourced[Resize] = guessed("stretch")
    pad_value: Triple | None = None  # None: black
    antialias: bool = True  # shrinking averages all pixels, as in Pillow and unlike in OpenCV
    # Every output in order, with its role or "other". Only `fix` and `export` fill this in.
    outputs: tuple[tuple[str, Tensor], ...] = ()
    logits: bool = False  # whether raw scores come ahead of their sigmoid or softmax
    # Which of the three outputs really holds the boxes, the classes and the scores.
    output_order: Sourced[tuple[str, ...]] = guessed(ROLES)
    box_order: Sourced[str] = guessed("yxyx")
    box_units: Sourced[BoxUnits] = guessed("shares")  # until its boxes show otherwise
    class_base: Sourced[int] = guessed(1)
    reads_count: Sourced[bool] = guessed(True)
    nms: Nms = USUAL_NMS  # that an application applies to raw outputs

    @classmethod
    def of_type(
        cls,
        dtype: str = "float32",
        layout: Literal["NHWC", "NCHW"] = "NHWC",
        scaling: Scaling | None = None,
    ) -> Self:
        """Return a spec that asks only for a type of input."""
        image = ImageInput(tensor=Tensor("", "", dtype=dtype), layout=layout, size=None)
        return cls(input=image, scaling=Sourced(scaling, "as asked") if scaling else IOSpec.scaling)

    def with_values(self, **values: object) -> Self:
        """Return a copy with other values, which keep the sources of the present ones."""
        changed = {name: replace(getattr(self, name), value=v) for name, v in values.items()}
        return replace(self, **changed)

    @property
    def known_scaling(self) -> Scaling | None:
        return None if self.scaling == IOSpec.scaling else self.scaling.value

    @property
    def dtype(self) -> str:
        return self.input.tensor.dtype

    @property
    def layout(self) -> str:
        return self.input.layout

    @property
    def network_size(self) -> Size:
        return self.input.resized_to or self.size.value

    @property
    def x_first(self) -> bool:
        return self.box_order.value == "xyxy"

    @property
    def roles(self) -> list[str]:
        return [role for role, _ in self.outputs]

    @property
    def summary(self) -> str:
        padded = "" if self.resize.value == "stretch" else f", resized by {self.resize.value}"
        return f"{self.channels.value.upper()} in {self.scaling.value}{padded}"
