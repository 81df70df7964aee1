"""Reading the versioned files that users keep with a release."""

import tomllib
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from ssdgate.errors import UsageError

T = TypeVar("T")


def load(path: Path, kind: type[T], syntax: Literal["json", "toml"], *, fix: str) -> T:
    try:
        text = path.read_text("utf-8-sig")
        fields = tomllib.loads(text) if syntax == "toml" else msgspec.json.decode(text)
        if isinstance(fields, dict) and fields.get("schema", 1) != 1:
            raise UsageError(
                f"{path}: this ssdgate reads schema 1, not {fields['schema']!r}. Upgrade ssdgate."
            )
        return msgspec.convert(fields, kind)
    except (OSError, ValueError, msgspec.MsgspecError) as error:
        raise UsageError(f"{path}: {error}. {fix}") from error
