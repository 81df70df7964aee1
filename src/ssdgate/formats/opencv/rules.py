"""What the rules for ONNX and TFLite files share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from packaging.version import Version

from ssdgate.base.findings import Cause, Judgement, fails, inconclusive

FIRST, FIFTH, NEWEST = Version("4.10"), Version("5.0"), Version("5.1")
TRY_IT = "Run it in your OpenCV application, and give that to `ssdgate check --app`."
Problems = Iterator[Judgement]


def refused(message: str, fix: str) -> Judgement:
    return fails(message, fix, Cause.HOST_MISMATCH)


def unconfirmed(what: str) -> Judgement:
    return inconclusive(f"It has {what}, which this version is not known to run rightly.", TRY_IT)


def other_operators(used: Iterable[str], since: Mapping[str, str], version: Version) -> Problems:
    """Yield a doubt about the operators that `since` does not list for this version."""
    known = {op for first, ops in since.items() if Version(first) <= version for op in ops.split()}
    if others := sorted({*used} - known):
        yield unconfirmed(", ".join(others[:12]))


def thin_depthwise_layers(sizes: Iterable[Sequence[int | None]]) -> Problems:
    """Judge the heights and widths of the inputs of padded 3x3 depthwise convolutions."""
    sides = {side for size in sizes for side in size}
    if 1 in sides:
        yield refused(
            "It gives wrong values, and no error, for a 3x3 depthwise convolution on a feature "
            "map that is one cell high or wide, as in the last layers of an SSDLite.",
            f"Use OpenCV {NEWEST} and an ONNX file.",
        )
    elif None in sides:
        yield unconfirmed("depthwise convolutions on feature maps of unknown size")
