"""Size limits above which a file is refused. Each is far above what real models need."""

import math
from collections.abc import Iterable

from ssdgate.base.findings import corrupt_file

MODEL_BYTES = 2**31  # neither protobuf nor flatbuffers can hold more
SIDE_FILE_BYTES = 2**24  # also for files that are packed into a model
ANNOTATION_BYTES = 2**30
TENSOR_ELEMENTS = 2**28
INPUT_SIDE = 4096
BATCH = 256
GRAPH_NODES = 500_000  # with functions and loops inlined
NESTING = 64
NAME_BYTES = 4096
ARCHIVE_ENTRIES = 20_000
UNPACKED_BYTES = 2**33
MAX_COMPRESSION_RATIO = 200
SMALL_ARCHIVE_BYTES = 2**26  # an archive that unpacks to less may have any compression ratio


def require_within(limit: int, amount: int, what: str) -> None:
    if amount > limit:
        raise corrupt_file(f"It is refused: {what} is {amount:,}, and the limit is {limit:,}.")


def require_tensor_within_limit(shape: Iterable[int | None]) -> None:
    size = math.prod(side for side in shape if side and side > 0)
    require_within(TENSOR_ELEMENTS, size, "the declared size of a tensor")
