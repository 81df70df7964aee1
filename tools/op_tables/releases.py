"""The runtime releases to probe, and what each needs to install."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Release:
    package: str
    version: str
    python: str
    requirements: tuple[str, ...]


def _tensorflow(major: int, minor: int) -> Release:
    version, number = f"{major}.{minor}", (major, minor)
    wheel = "tensorflow-cpu" if number >= (2, 1) else "tensorflow"
    python = "3.6" if number < (1, 13) else "3.7" if number < (2, 12) else "3.11"
    # The older releases set no upper limit on protobuf, and break on version 4.
    pins = ("protobuf<3.20",) if python != "3.11" else ()
    return Release("tensorflow", version, python, (f"{wheel}=={version}.*", *pins))


def _openvino(year: int, number: int) -> Release:
    python = "3.7" if year < 2023 else "3.11"
    pins = ("numpy<2",) if year < 2025 else ()
    return Release("openvino", f"{year}.{number}", python, (f"openvino=={year}.{number}.*", *pins))


def _onnxruntime(minor: int) -> Release:
    pins = ("numpy<2",) if minor < 19 else ()
    return Release("onnxruntime", f"1.{minor}", "3.11", (f"onnxruntime==1.{minor}.*", *pins))


_OPENVINO = {
    2021: range(3, 5),
    2022: range(1, 4),
    2023: range(4),
    2024: range(7),
    2025: range(5),
    2026: range(6),
}
RELEASES = (
    *(_tensorflow(1, minor) for minor in range(5, 16)),
    *(_tensorflow(2, minor) for minor in range(23)),
    *(_openvino(year, number) for year, numbers in _OPENVINO.items() for number in numbers),
    *map(_onnxruntime, range(15, 33)),
)
