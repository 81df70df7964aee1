"""Sizes past which a file is refused at once. Each is far above real use."""

import math
from collections.abc import Iterable

from ssdgate.base.findings import corrupt_file

MODEL_BYTES = 2**31  # neither protobuf nor flatbuffers can hold more
SIDE_FILE_BYTES = 2**24  # also of what a model carries compressed
ANNOTATION_BYTES = 2**30
TENSOR_ELEMENTS = 2**28
INPUT_SIDE = 4096
BATCH = 256
GRAPH_NODES = 500_000  # with functions and loops inlined
NESTING = 64
NAME_BYTES = 4096
ARCHIVE_ENTRIES = 20_000
UNPACKED_BYTES = 2**33
UNPACKED_TIMES, UNPACKED_ANYWAY = (
    200,
    2**26,
)  # times its own size; and bytes that it may always hold


def require_within(limit: int, amount: int, what: str) -> None:
    if amount > limit:
        raise corrupt_file(f"It is refused: {what} is {amount:,}, and the limit is {limit:,}.")


def require_tensor_within_limit(shape: Iterable[int | None]) -> None:
    size = math.prod(side for side in shape if side and side > 0)
    require_within(TENSOR_ELEMENTS, size, "the declared size of a tensor")
