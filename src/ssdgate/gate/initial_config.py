"""The config that `ssdgate init` writes: today's contracts, as declarations."""

import json
import math
from pathlib import Path

import tomlkit
from tomlkit.items import Table

from ssdgate.base.paths import shown
from ssdgate.base.wording import CONFIG_NAME, printable
from ssdgate.gate import child
from ssdgate.gate.child import OnProgress
from ssdgate.release.config import locate
from ssdgate.release.opening import open_release
from ssdgate.release.release import Export
from ssdgate.release.request import Request
from ssdgate.report.model import ArtifactEntry, Verdict
from ssdgate.sidefiles.text import read_text

_HEADROOM = 3  # machines differ that much in which runtime they favour
_LEAST_RATIO = 2
_NEW = """\
# What the application does with each export. `ssdgate check` fails an export that no longer fits.
# exclude = ["old/*"]
# targets = ["tflite==2.14", "edgetpu"]
# waiver = [{ cause = "nms-mode", reason = "Our classes never overlap." }]
schema = 1
"""


def initial_config(folder: Path, on_progress: OnProgress) -> tuple[str, Verdict]:
    """An existing config gets today's pins. Its other keys and its comments stay."""
    request = Request(paths=(Path(),), fuzz=0, base=folder.absolute())
    release = open_release(request)
    (report,) = child.run_suites([request], on_progress).reports
    old = read_text(file) if (file := folder / CONFIG_NAME).is_file() else _NEW
    config = tomlkit.parse("\n".join([*old.splitlines(), ""]))
    exports = [export for export in release.exports if export.runtime]
    config["required_formats"] = sorted({export.model.format for export in exports})
    tables = config.get("artifact", tomlkit.aot())
    # An entry with wildcards stays as it is, and each of its files gets one of its own.
    declared = {t["path"]: t for t in tables if locate(folder, t["path"]).exists()}
    entries = {entry.path: entry for entry in report.artifacts}
    units = {a.group: a.latency_ms for a in report.artifacts if a.role == "reference"}
    for export in exports:
        table = declared.get(export.declared.path, tomlkit.table())
        table.setdefault("path", shown(export.model.path.relative_to(request.base)))
        _pin(table, export, entries[export.name], units.get(entries[export.name].group))
        if export.declared.path not in declared:
            tables.append(table)
    if tables:
        config.setdefault("artifact", tables)
    return tomlkit.dumps(config), report.verdict


def _pin(table: Table, export: Export, entry: ArtifactEntry, unit: float | None) -> None:
    def pin(key: str, value: object, why: str = "", *, guessed: bool = False) -> None:
        item = tomlkit.item(value)
        if guessed:  # left for the user to confirm
            line = f"{key} = {item.as_string()}"
            if line not in table.as_string():
                table.add(tomlkit.comment(f"{line}  # {printable(why)}"))
        elif table.get(key) != value:
            table[key] = item.comment(printable(why)) if why else item

    contract, outputs = export.spec, export.detector.outputs
    image, scaling = contract.input, contract.scaling
    if image.size:
        pin("size", [*image.size], "height, width")
    pin("dtype", image.tensor.dtype)
    pin("layout", image.layout)
    for key, term in (("resize", contract.resize), ("channels", contract.channels)):
        pin(key, term.value, term.source, guessed=term.guessed)
    mean, std = map(json.loads, scaling.value.written)
    pin("mean", mean, scaling.source, guessed=scaling.guessed)
    pin("std", std, "it is fed (pixel - mean) / std", guessed=scaling.guessed)
    if outputs:
        if outputs.order:
            pin("outputs", [*outputs.order])
        pin("box_order", contract.box_order.value)
        pin("box_units", entry.contract["box_units"].value.replace("shares", "normalized"))
        pin("class_base", contract.class_base.value)
    if unit and entry.latency_ms and entry.role != "reference":
        ratio = entry.latency_ms / unit
        allowed = max(math.ceil(_HEADROOM * ratio), _LEAST_RATIO)
        pin("max_latency_ratio", allowed, f"to the reference; now {ratio:.2g}")
