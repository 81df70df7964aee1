"""`ssdgate toolchain`: check generated releases against the goldens that ship with ssdgate."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from ssdgate.base import bundle
from ssdgate.base.errors import UsageError
from ssdgate.gate import child
from ssdgate.gate.child import OnProgress
from ssdgate.release.golden import MANIFEST_NAME, read_manifest
from ssdgate.release.request import Request, Task
from ssdgate.report.toolchain import ToolchainReport, tabulate
from ssdgate.runtimes.command import RuntimeCommand


def check_releases(
    folder: Path,
    *,
    paths: Sequence[str],
    runtimes: Sequence[RuntimeCommand],
    on_progress: OnProgress,
) -> ToolchainReport:
    manifests, requests = [], []
    for release in sorted(manifest.parent for manifest in folder.glob(f"*/{MANIFEST_NAME}")):
        manifest = read_manifest(release)
        if manifest.model != release.name or manifest.seed != 0:
            raise UsageError(f"{release} was not written by `ssdgate toolchain --keep`. Move it.")
        names = [export.path for export in manifest.exports]
        if chosen := [n for n in names if any(fnmatchcase(n, glob) for glob in paths or ["*"])]:
            manifests.append(manifest)
            request = Request(
                paths=(Path(release.name),), runtimes=tuple(runtimes), base=folder.absolute()
            )
            golden, defects = bundle.GOLDEN / f"{manifest.model}.json", bundle.KNOWN_DEFECTS
            requests.append(
                Task(request, exports=tuple(chosen), golden=golden, known_defects=defects)
            )
    if not requests:
        raise UsageError(
            f"{folder} holds no export to check. Write some with `ssdgate toolchain --keep DIR`, "
            "and see `ssdgate generate --list` for the names of the paths."
        )
    reports = child.run_suites(requests, on_progress).reports
    return tabulate(list(zip(manifests, reports, strict=True)))
