"""The languages that code is written in, and how each one spells text and the types of tensors."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Language:
    detector: str  # the name of the source file, and of its template
    checker: str  # the same for the program that tests it against the vectors
    command: str  # that runs the checker in its folder
    # Returns a string literal in printable ASCII, which is also safe inside a line comment.
    quote: Callable[[str], str]
    types: Mapping[str, str]  # by NumPy's name


def _quote_for_cpp(text: str) -> str:
    # An octal escape ends after three digits, unlike a hexadecimal one. `??` may start a trigraph.
    escapes = {ord(sign): f"\\{sign}" for sign in '"\\?'}
    letters = (
        escapes.get(byte, chr(byte)) if 32 <= byte < 127 else f"\\{byte:03o}"
        for byte in text.encode(errors="replace")
    )
    return f'"{"".join(letters)}"'


def _quote_for_python(text: str) -> str:
    return '"' + text.encode("unicode_escape").decode().replace('"', '\\"') + '"'


def _quote_as_json(text: str) -> str:
    return json.dumps(text).replace("\x7f", "\\u007f")


DTYPES = ("float32", "float64", "uint8", "int8", "uint16", "int16", "int32", "int64")


def _types(names: str) -> dict[str, str]:
    return dict(zip(DTYPES, names.split(), strict=True))


LANGUAGES = {
    "python": Language(
        "detector.py", "check.py", "python check.py", _quote_for_python, _types(" ".join(DTYPES))
    ),
    "java": Language(
        "Detector.java",
        "Check.java",
        "javac Detector.java Check.java && java Check",
        _quote_as_json,
        _types("float double byte byte short short int long"),
    ),
    "javascript": Language(
        "detector.mjs",
        "check.mjs",
        "node check.mjs",
        _quote_as_json,
        _types(
            "Float32Array Float64Array Uint8Array Int8Array Uint16Array Int16Array Int32Array "
            "BigInt64Array"
        ),
    ),
    "cpp": Language(
        "detector.hpp",
        "check.cpp",
        "c++ -std=c++17 check.cpp -o check && ./check",
        _quote_for_cpp,
        _types("float double uint8_t int8_t uint16_t int16_t int32_t int64_t"),
    ),
}
