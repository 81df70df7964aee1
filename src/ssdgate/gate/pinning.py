"""The config that `ssdgate init` writes: today's contracts, as declarations."""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path

from ssdgate.base.paths import shown
from ssdgate.formats.artifact import Detector
from ssdgate.gate import child, messages
from ssdgate.release.contract import Contract
from ssdgate.release.opening import open_release
from ssdgate.release.request import Request
from ssdgate.report.model import Verdict
from ssdgate.report.summary import printable

_HEADROOM = 3  # machines differ that much in which runtime they favour
_LEAST_RATIO = 2
_TOP = """\
# What the application does with each export. `ssdgate check` fails an export that no longer fits.
schema = 1
required_formats = {formats}
{exclude}
# targets = ["tflite==2.14", "edgetpu"]
"""
_END = """
# [[waiver]]
# cause = "nms-mode"
# reason = "Our classes never overlap."
"""


def pinned_config(
    folder: Path, on_progress: Callable[[messages.Progress], None]
) -> tuple[str, Verdict]:
    request = Request(paths=(Path(),), fuzz=0, base=folder.absolute())
    release = open_release(request)
    (report,) = child.run_suites([request], on_progress).reports
    latency = {artifact.path: artifact.latency_ms for artifact in report.artifacts}
    unit = next((a.latency_ms for a in report.artifacts if a.role == "reference"), None)
    entries, formats, excluded = [], set(), release.config.settings.exclude
    for export in release.exports:
        if (detector := export.artifact.detector) and export.contract:
            lines = [f"path = {_toml(shown(export.artifact.path.relative_to(request.base)))}"]
            lines += _pins(detector, export.contract)
            if unit and (own := latency.get(export.name)) and own != unit:
                ratio = max(math.ceil(_HEADROOM * own / unit), _LEAST_RATIO)
                lines.append(
                    f"max_latency_ratio = {ratio}  # to the reference; now {own / unit:.2g}"
                )
            entries.append("\n[[artifact]]\n" + "\n".join(lines) + "\n")
            formats.add(export.artifact.format)
    exclude = f"exclude = {_toml(excluded)}" if excluded else '# exclude = ["old/*"]'
    top = _TOP.format(formats=_toml(sorted(formats)), exclude=exclude)
    return top + "".join(entries) + _END, report.verdict


def _pins(detector: Detector, contract: Contract) -> Iterator[str]:
    image, scaling, outputs = contract.input, contract.scaling, detector.outputs
    if image.size:
        yield f"size = {_toml(image.size)}  # height, width"
    yield f"dtype = {_toml(image.tensor.dtype)}"
    yield f"layout = {_toml(image.layout)}"
    mean, std = scaling.value.written
    for key, value, term in (
        ("resize", _toml(contract.resize.value), contract.resize),
        ("channels", _toml(contract.channels.value), contract.channels),
        ("mean", mean, scaling),
        ("std", std, scaling),
    ):
        # A guess is left for the user to confirm.
        why = "it is fed (pixel - mean) / std" if key == "std" else printable(term.source)
        yield f"{'# ' if term.guessed else ''}{key} = {value}  # {why}"
    if outputs:
        yield from [f"outputs = {_toml(outputs.order)}"] if outputs.order else []
        yield f"box_order = {_toml(contract.layout.box_order)}"
        yield f"class_base = {contract.layout.class_base}"


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
