"""A subject turns images into predictions, and can be run again with other preprocessing."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum

from ssdgate.graph.io_spec import IOSpec
from ssdgate.images.picture import Picture
from ssdgate.subjects.prediction import Prediction


class Capability(Enum):
    """What a rule may need of a subject. Each value says why a rule without it does not run."""

    DETECTIONS = "it returns raw outputs, with no NMS of its own"
    CANDIDATES = "its scores and boxes ahead of NMS cannot be fetched"
    UNKNOWN_OUTPUTS = "the layout of its outputs is known"
    TIMING = "it cannot be timed"


class Subject(ABC):
    name: str
    spec: IOSpec

    @property
    @abstractmethod
    def capabilities(self) -> set[Capability]: ...

    @abstractmethod
    def predict(self, images: Sequence[Picture], spec: IOSpec | None = None) -> list[Prediction]:
        """Run it on the images, as `spec` or else its own spec says."""

    @abstractmethod
    def reread(self, prediction: Prediction, spec: IOSpec) -> Prediction:
        """Read the outputs of a prediction as another spec says, without running it again."""

    def predict_one(self, image: Picture, spec: IOSpec | None = None) -> Prediction:
        return self.predict([image], spec)[0]
