"""Chooses what `ssdgate export` writes when only targets are given."""

import tempfile
from dataclasses import replace
from pathlib import Path

from ssdgate.formats.opencv import target as opencv
from ssdgate.formats.registry import hosts
from ssdgate.release.opening import open_release
from ssdgate.release.request import Request, Task


def kinds_for_targets(request: Request) -> list[str]:
    kinds = [hosts()[target.name].kind for target in request.targets if target.name in hosts()]
    if versions := [t.version for t in request.targets if t.name == opencv.NAME and t.version]:
        models = replace(request, images=None, annotations=None)
        with tempfile.TemporaryDirectory(prefix="ssdgate-") as scratch:
            source = open_release(Task(models, scratch=Path(scratch))).exports[0].model
        kinds += (opencv.kind_for(source, version) for version in versions)
    return [*dict.fromkeys(kinds)]
