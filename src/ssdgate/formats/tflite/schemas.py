"""The tables that ssdgate needs from TFLite's schemas. `Table` stands for one that it only copies.

Generated classes for the metadata ship only in mediapipe and tflite-support, which are too heavy or
too old to depend on. Editable ones for the model ship only in LiteRT and TensorFlow, which `check`
must not need.
"""

from numpy import float32, int8, int32, uint8, uint32

from ssdgate.base.limits import GRAPH_NODES
from ssdgate.formats.tflite.tables import Table, Vector, table_type

# TFLite's schema.fbs
Buffer = table_type(data=Vector(uint8))
OperatorCode = table_type(
    deprecated_builtin_code=int8, custom_code=str, version=int32, builtin_code=int32
)
Tensor = table_type(
    shape=Vector(int32), type=int8, buffer=uint32, name=str, quantization=Table,
    is_variable=uint8, sparsity=Table, shape_signature=Vector(int32),
)  # fmt: skip
Operator = table_type(
    opcode_index=uint32, inputs=Vector(int32), outputs=Vector(int32),
    builtin_options_type=uint8, builtin_options=Table, custom_options=Vector(uint8),
)  # fmt: skip
SubGraph = table_type(
    tensors=Vector(Tensor, GRAPH_NODES), inputs=Vector(int32), outputs=Vector(int32),
    operators=Vector(Operator, GRAPH_NODES),
)  # fmt: skip
Model = table_type(
    version=uint32, operator_codes=Vector(OperatorCode, GRAPH_NODES),
    subgraphs=Vector(SubGraph, GRAPH_NODES), description=str, buffers=Vector(Buffer, GRAPH_NODES),
    metadata_buffer=Vector(int32), metadata=Vector(Table), signature_defs=Vector(Table),
)  # fmt: skip

# metadata_schema.fbs
RGB = 1  # ColorSpaceType
BOUNDARIES = 1  # BoundingBoxType
RATIO = 0  # CoordinateType
AXIS_LABELS, VALUE_LABELS = 2, 3  # AssociatedFileType
AssociatedFile = table_type(name=str, description=str, type=int8, locale=str, version=str)
Feature = table_type()
Image = table_type(color_space=int8, default_size=Table)
BoundingBox = table_type(index=Vector(uint32), type=int8, coordinate_type=int8)
Content = table_type(properties_type=uint8, properties=(Feature, Image, BoundingBox), range=Table)
Normalization = table_type(mean=Vector(float32), std=Vector(float32))
ScoreCalibration = table_type()
ScoreThreshold = table_type(global_score_threshold=float32)
ProcessUnit = table_type(
    options_type=uint8, options=(Normalization, ScoreCalibration, ScoreThreshold)
)
TensorMetadata = table_type(
    name=str, description=str, dimension_names=Vector(str), content=Content,
    process_units=Vector(ProcessUnit), stats=Table, associated_files=Vector(AssociatedFile),
)  # fmt: skip
TensorGroup = table_type(name=str, tensor_names=Vector(str))
CustomMetadata = table_type(name=str, data=Vector(uint8))
SubGraphMetadata = table_type(
    name=str, description=str, inputs=Vector(TensorMetadata), outputs=Vector(TensorMetadata),
    associated_files=Vector(AssociatedFile), input_process_units=Vector(ProcessUnit),
    output_process_units=Vector(ProcessUnit), input_groups=Vector(TensorGroup),
    output_groups=Vector(TensorGroup), custom_metadata=Vector(CustomMetadata),
)  # fmt: skip
ModelMetadata = table_type(
    name=str, description=str, version=str, subgraphs=Vector(SubGraphMetadata), author=str,
    license=str, associated_files=Vector(AssociatedFile), min_parser_version=str,
)  # fmt: skip

# MediaPipe's object_detector_metadata_schema.fbs
Anchor = table_type(x_center=float32, y_center=float32, width=float32, height=float32)
FixedAnchors = table_type(anchors=Vector(Anchor, GRAPH_NODES))
AnchorOptions = table_type(fixed=FixedAnchors)
Decoding = table_type(
    num_classes=int32, num_boxes=int32, num_coords=int32, keypoint_coord_offset=int32,
    num_keypoints=int32, num_values_per_keypoint=int32, x_scale=float32, y_scale=float32,
    w_scale=float32, h_scale=float32, apply_exponential_on_box_size=uint8, sigmoid_score=uint8,
)  # fmt: skip
DetectorOptions = table_type(min_parser_version=str, ssd_anchors=AnchorOptions, decoding=Decoding)


def operator_code(code: int, version: int = 1) -> Table:
    """Return a builtin operator's entry. Old runtimes read its code from a one-byte field."""
    return OperatorCode(deprecated_builtin_code=min(code, 127), builtin_code=code, version=version)
