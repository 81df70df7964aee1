"""What the pytest child of `ssdgate check` and its parent tell each other."""

import os
from pathlib import Path
from typing import Any

import msgspec

from ssdgate.release.request import Task
from ssdgate.report.model import Report
from ssdgate.report.pictures import Exhibit

REQUEST_FILE = "request.json"
# Sets events apart from what pytest prints to the same stream.
MARK = b"\x1essdgate "


class Progress(msgspec.Struct, tag=True):
    stage: str
    done: int
    total: int


class Misuse(msgspec.Struct, tag=True):
    message: str


class Finished(msgspec.Struct, tag=True):
    reports: list[Report]
    exhibits: list[Exhibit]


Event = Progress | Misuse | Finished


def write_requests(folder: Path, requests: list[Task]) -> None:
    # As bytes, because a path need not be valid Unicode.
    (folder / REQUEST_FILE).write_bytes(msgspec.json.encode(requests, enc_hook=bytes))


def read_requests(folder: Path) -> list[Task]:
    def to_path(kind: type, encoded: Any) -> Path:
        return Path(os.fsdecode(msgspec.convert(encoded, bytes)))

    content = (folder / REQUEST_FILE).read_bytes()
    return msgspec.json.decode(content, type=list[Task], dec_hook=to_path)
