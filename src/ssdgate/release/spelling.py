"""Finds a misspelt key or value in a config, with its line and the nearest valid one."""

import difflib
import re
from collections.abc import Collection, Iterator
from typing import Any

from msgspec import inspect


def first_misspelling(fields: Any, kind: type, text: str) -> str | None:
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
