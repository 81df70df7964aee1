"""Reading the versioned files that users keep with a release."""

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
        fields = (
            tomllib.loads(re.sub("\r\n?", "\n", text))
            if syntax == "toml"
            else msgspec.json.decode(text)
        )
        if (
            isinstance(fields, dict)
            and isinstance(fields.get("schema"), int)
            and fields["schema"] != 1
        ):
            raise UsageError(
                f"{path}: this ssdgate reads schema 1, not {fields['schema']!r}. Upgrade ssdgate."
            )
        if syntax == "toml" and (misspelling := first_misspelling(fields, kind, text)):
            raise UsageError(f"{path}: {misspelling}")
        return msgspec.convert(fields, kind, str_keys=True)
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise UsageError(f"{path}: {error}. {fix}") from error
