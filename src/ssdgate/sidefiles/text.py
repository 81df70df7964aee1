"""Reads text files in any of the usual encodings."""

from pathlib import Path

import chardet

from ssdgate.base import limits

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def decode(content: bytes) -> str:
    found = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1)
    return content.decode(found["encoding"] or "utf-8", errors="replace")


def read_text(path: Path, *, limit: int = limits.SIDE_FILE_BYTES) -> str:
    if (size := path.stat().st_size) > limit:
        raise ValueError(f"it has {size:,} bytes, and the limit is {limit:,}")
    return decode(path.read_bytes())
