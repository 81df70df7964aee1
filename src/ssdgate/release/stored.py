"""Reads the versioned JSON and TOML files that users keep with a release."""

import re
import tomllib
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from ssdgate.base.errors import UsageError
from ssdgate.release.spelling import first_misspelling
from ssdgate.sidefiles.text import read_text

T = TypeVar("T")


def load(path: Path, kind: type[T], syntax: Literal["json", "toml"], *, fix: str) -> T:
    try:
        text = read_text(path)
        if syntax == "toml":
            fields = tomllib.loads(re.sub("\r\n?", "\n", text))
        else:
            fields = msgspec.json.decode(text)
        schema = fields.get("schema") if isinstance(fields, dict) else None
        if isinstance(schema, int) and schema != 1:
            raise UsageError(f"{path}: this ssdgate reads schema 1, not {schema}. Upgrade ssdgate.")
        if syntax == "toml" and (misspelling := first_misspelling(fields, kind, text)):
            raise UsageError(f"{path}: {misspelling}")
        return msgspec.convert(fields, kind, str_keys=True)
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise UsageError(f"{path}: {error}. {fix}") from error
