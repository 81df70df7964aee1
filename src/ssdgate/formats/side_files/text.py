"""Text files, however they were saved."""

import json
from pathlib import Path

from ssdgate.formats import limits


def decode(content: bytes) -> str:
    encoding = json.detect_encoding(content)
    try:
        return content.decode(encoding)
    except UnicodeDecodeError:  # what Notepad long saved as "ANSI"
        return content.decode("cp1252" if encoding == "utf-8" else encoding, errors="replace")


def read_text(path: Path, *, limit: int = limits.SIDE_FILE_BYTES) -> str:
    if (size := path.stat().st_size) > limit:
        raise ValueError(f"it has {size:,} bytes, and the limit is {limit:,}")
    return decode(path.read_bytes())
