"""The config that `ssdgate init` writes: a declaration of each export as it is now."""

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

_HEADROOM = 3  # latency ratios between runtimes vary this much from machine to machine
_MIN_RATIO = 2
_NEW = """\
# What the application does with each export. `ssdgate check` fails an export that no longer fits.
# exclude = ["old/*"]
# targets = ["tflite==2.14", "edgetpu"]
# waiver = [{ cause = "nms-mode", reason = "Our classes never overlap." }]
schema = 1
"""


def initial_config(folder: Path, on_progress: OnProgress) -> tuple[str, Verdict]:
    """Return the config, and the verdict. An existing config keeps its other keys and comments."""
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
    reference_ms = {a.group: a.latency_ms for a in report.artifacts if a.role == "reference"}
    for export in exports:
        table = declared.get(export.declared.path, tomlkit.table())
        table.setdefault("path", shown(export.model.path.relative_to(request.base)))
        _declare(table, export, entries[export.name], reference_ms.get(entries[export.name].group))
        if export.declared.path not in declared:
            tables.append(table)
    if tables:
        config.setdefault("artifact", tables)
    return tomlkit.dumps(config), report.verdict


def _declare(
    table: Table, export: Export, entry: ArtifactEntry, reference_ms: float | None
) -> None:
    def put(key: str, value: object, why: str = "", *, guessed: bool = False) -> None:
        item = tomlkit.item(value)
        if guessed:  # left for the user to confirm
            line = f"{key} = {item.as_string()}"
            if line not in table.as_string():
                table.add(tomlkit.comment(f"{line}  # {printable(why)}"))
        elif table.get(key) != value:
            table[key] = item.comment(printable(why)) if why else item

    spec, outputs = export.spec, export.detector.outputs
    image, scaling = spec.input, spec.scaling
    if image.size:
        put("size", [*image.size], "height, width")
    put("dtype", image.tensor.dtype)
    put("layout", image.layout)
    for key, term in (("resize", spec.resize), ("channels", spec.channels)):
        put(key, term.value, term.source, guessed=term.guessed)
    mean, std = map(json.loads, scaling.value.written)
    put("mean", mean, scaling.source, guessed=scaling.guessed)
    put("std", std, "the input is (pixel - mean) / std", guessed=scaling.guessed)
    if outputs:
        if outputs.order:
            put("outputs", [*outputs.order])
        put("box_order", spec.box_order.value)
        put("box_units", entry.contract["box_units"].value.replace("shares", "normalized"))
        put("class_base", spec.class_base.value)
    if reference_ms and entry.latency_ms and entry.role != "reference":
        ratio = entry.latency_ms / reference_ms
        allowed = max(math.ceil(_HEADROOM * ratio), _MIN_RATIO)
        put("max_latency_ratio", allowed, f"to the reference; now {ratio:.2g}")
