"""The fixes that findings suggest, as data. They are stored as JSON, so only add to them."""

from typing import Literal

import msgspec

from ssdgate.base.scaling import Scaling


class _Remedy(msgspec.Struct, frozen=True, tag_field="action"):
    pass


class Recalibrate(_Remedy, frozen=True, tag="recalibrate"):
    instead_of: Literal["wrong-range", "default-ranges", "few-images", "atypical-images"]
    scaling: Scaling | None = None


class KeepInFloat(_Remedy, frozen=True, tag="keep-in-float"):
    layers: tuple[str, ...]


class QuantizePerChannel(_Remedy, frozen=True, tag="quantize-per-channel"):
    """Each filter is to get a scale of its own, instead of sharing its layer's."""


class DecodeInFloat(_Remedy, frozen=True, tag="decode-in-float"):
    """Everything after the last convolutions is to be computed in float."""


class SetNms(_Remedy, frozen=True, tag="set-nms"):
    option: Literal["per_class", "iou", "score_threshold", "cap", "class_cap", "top_k"]
    value: bool | int | float


class SetBoxScales(_Remedy, frozen=True, tag="set-box-scales"):
    scales: tuple[float, ...]  # y, x, height, width


class SetScoreConverter(_Remedy, frozen=True, tag="set-score-converter"):
    converter: str | None  # None if the right one is unknown


class SetInputSize(_Remedy, frozen=True, tag="set-input-size"):
    size: tuple[int, int]  # height, width


class UseAnchorsOf(_Remedy, frozen=True, tag="use-anchors-of"):
    file: str


class UseWeightsOf(_Remedy, frozen=True, tag="use-weights-of"):
    file: str


class UseFile(_Remedy, frozen=True, tag="use-file"):
    file: str


class Rename(_Remedy, frozen=True, tag="rename"):
    suffix: str


class ReverseChannels(_Remedy, frozen=True, tag="reverse-channels"):
    pass


class Rescale(_Remedy, frozen=True, tag="rescale"):
    takes: Scaling
    should_take: Scaling


class WriteMetadata(_Remedy, frozen=True, tag="write-metadata"):
    scaling: Scaling | None = None
    outputs: tuple[str, ...] | None = None
    box_index: tuple[int, ...] | None = None
    score_threshold: float | None = None


class DropAttributes(_Remedy, frozen=True, tag="drop-attributes"):
    attributes: tuple[str, ...]


class UpgradeRuntime(_Remedy, frozen=True, tag="upgrade-runtime"):
    runtime: str
    version: str


class AvoidFastKernels(_Remedy, frozen=True, tag="avoid-fast-kernels"):
    pass


class ExportForInference(_Remedy, frozen=True, tag="export-for-inference"):
    pass


class NameOutputs(_Remedy, frozen=True, tag="name-outputs"):
    names: tuple[str, ...]  # in the order of the outputs


class NumberLabelsFromOne(_Remedy, frozen=True, tag="number-labels-from-one"):
    pass


class UpsampleByResize(_Remedy, frozen=True, tag="upsample-by-resize"):
    """Operators that enlarge a feature map by copying it are to become one resize."""


class Keys(_Remedy, frozen=True, omit_defaults=True):
    """Values for the keys of an [[artifact]] table in the config."""

    channels: str | None = None
    scaling: Scaling | None = None
    resize: str | None = None
    outputs: tuple[str, ...] | None = None
    box_order: str | None = None
    box_units: str | None = None
    class_base: int | None = None
    reads_count: bool | None = None


class Declare(Keys, frozen=True, tag="declare"):
    """The file is correct if the application does this, and the config does not say so yet."""


class ChangeApplication(Keys, frozen=True, tag="change-application"):
    """The file is correct, and the application must be changed to do this."""


READ_THE_COUNT = ChangeApplication(reads_count=True)

Remedy = (
    Recalibrate
    | KeepInFloat
    | QuantizePerChannel
    | DecodeInFloat
    | SetNms
    | SetBoxScales
    | SetScoreConverter
    | SetInputSize
    | UseAnchorsOf
    | UseWeightsOf
    | UseFile
    | Rename
    | ReverseChannels
    | Rescale
    | WriteMetadata
    | DropAttributes
    | UpgradeRuntime
    | AvoidFastKernels
    | ExportForInference
    | NameOutputs
    | NumberLabelsFromOne
    | UpsampleByResize
    | Declare
    | ChangeApplication
)


def action_of(remedy: Remedy | None) -> str:
    return str(remedy.__struct_config__.tag) if remedy else ""
