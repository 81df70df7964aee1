"""Reads the versioned JSON and TOML files that users keep with a release."""

import difflib
import re
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import inspect

from ssdgate.base.errors import UsageError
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
        if syntax == "toml" and (misspelling := _first_misspelling(fields, kind, text)):
            raise UsageError(f"{path}: {misspelling}")
        return msgspec.convert(fields, kind, str_keys=True)
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise UsageError(f"{path}: {error}. {fix}") from error


def _first_misspelling(fields: Any, kind: type, text: str) -> str | None:
    """Describe the first unknown key or value, with its line and the nearest valid one."""
    for place, word, known in _unknown(fields, inspect.type_info(kind), "at the top"):
        whole = re.compile(rf"^[^#]*(?<![\w-]){re.escape(word)}(?![\w-])")
        lines = (f"line {n}: " for n, row in enumerate(text.splitlines(), 1) if whole.match(row))
        nearest = difflib.get_close_matches(word.lower(), known, 1)
        advice = f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(known)}."
        return f"{next(lines, '')}{word!r} is not known {place}. {advice}"
    return None


def _unknown(value: Any, kind: Any, place: str) -> Iterator[tuple[str, str, Collection[str]]]:
    if isinstance(kind, inspect.UnionType):
        for option in kind.types:
            yield from _unknown(value, option, place)
    elif isinstance(kind, inspect.StructType) and isinstance(value, dict):
        fields = {field.name: field.type for field in kind.fields}
        for key, inner in value.items():
            if key in fields:
                yield from _unknown(inner, fields[key], f"in {key}")
            elif kind.forbid_unknown_fields:
                yield place, key, fields
    elif isinstance(kind, inspect.DictType) and isinstance(value, dict):
        for key, inner in value.items():
            yield from _unknown(key, kind.key_type, place)
            yield from _unknown(inner, kind.value_type, f"{place}.{key}")
    elif isinstance(kind, inspect.VarTupleType) and isinstance(value, list):
        for inner in value:
            yield from _unknown(inner, kind.item_type, place)
    elif isinstance(kind, inspect.LiteralType | inspect.EnumType) and isinstance(value, str):
        known = [*map(str, kind.values if isinstance(kind, inspect.LiteralType) else kind.cls)]
        if value not in known:
            yield place, value, known
