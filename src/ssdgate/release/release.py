"""From a request to the targets that will be checked."""

import math
import posixpath
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.text_format import ParseError

from ssdgate.errors import UsageError
from ssdgate.formats.artifact import Artifact
from ssdgate.formats.pipeline import Pipeline, read_pipeline
from ssdgate.images.files import find_images
from ssdgate.release.config import CONFIG_NAME, Declaration, read_declarations
from ssdgate.release.contract import Contract, Training, work_out_contract
from ssdgate.release.discovery import Contents, discover
from ssdgate.release.golden import Golden, Manifest, read_golden, read_manifest
from ssdgate.release.training import weigh_evidence
from ssdgate.request import Request

_SOURCE_FORMATS = ("saved_model", "frozen_graph")


@dataclass(frozen=True, eq=False, kw_only=True)
class Target:
    """One artifact, as it will be run. It has no contract if it could not be read."""

    name: str
    short_name: str
    artifact: Artifact
    contract: Contract | None


@dataclass(frozen=True)
class Goldens:
    expected: Golden
    folder: Path
    manifest: Manifest


@dataclass(frozen=True, kw_only=True)
class Release:
    request: Request
    targets: tuple[Target, ...]  # the best reference first
    supporting: dict[str, Artifact]
    training: Training
    images: tuple[Path, ...]  # none: use generated scenes
    goldens: Goldens | None


def open_release(request: Request) -> Release:
    images = find_images(request.locate(request.images)) if request.images else ()
    contents = discover(request)
    names = _reference_first(request, contents.models)
    detectors = [d for name in names if (d := contents.models[name].detector)]
    training = weigh_evidence(detectors, [_pipeline(path) for path in contents.pipelines])
    declared = _declarations(request)
    shared_folder = posixpath.commonprefix(names).rpartition("/")[0]

    def target(name: str) -> Target:
        artifact, contract = contents.models[name], None
        if artifact.detector:
            declaration = declared.get(artifact.path.resolve(), Declaration())
            contract = work_out_contract(artifact.detector, declaration, training)
        short_name = name.removeprefix(f"{shared_folder}/") if shared_folder else name
        return Target(name=name, short_name=short_name, artifact=artifact, contract=contract)

    return Release(
        request=request,
        targets=tuple(map(target, names)),
        supporting=contents.supporting,
        training=training,
        images=images,
        goldens=_goldens(request, contents),
    )


def _reference_first(request: Request, models: dict[str, Artifact]) -> list[str]:
    names = sorted(models, key=lambda name: _unfaithfulness(models[name]))
    if request.reference is None:
        return names
    wanted = request.locate(request.reference).resolve()
    chosen = [n for n in names if wanted in ((p := models[n].path.resolve()), p.parent)]
    if len(chosen) != 1:
        raise UsageError(f"--reference {request.reference}: that is not one model. Name its file.")
    return [*chosen, *(name for name in names if name not in chosen)]


def _unfaithfulness(artifact: Artifact) -> tuple[float, ...]:
    """TensorFlow's own graphs, then precision, then whatever drops the fewest detections."""
    detector = artifact.detector
    if detector is None:
        return (math.inf,)
    nms = detector.nms
    return (
        (*_SOURCE_FORMATS, artifact.format).index(artifact.format),
        detector.precision.rank,
        detector.outputs is None,
        *((not nms.per_class, nms.score_threshold, -(nms.cap or math.inf)) if nms else ()),
    )


def _declarations(request: Request) -> dict[Path, Declaration]:
    if request.config:
        return read_declarations(request.locate(request.config))
    declared: dict[Path, Declaration] = {}
    for root in map(request.locate, request.paths):
        config = (root if root.is_dir() else root.parent) / CONFIG_NAME
        if config.is_file():
            declared |= read_declarations(config)
    return declared


def _pipeline(path: Path) -> Pipeline:
    try:
        return read_pipeline(path)
    except ParseError as error:
        raise UsageError(f"{path}: {error}. Restore the config that training used.") from error


def _goldens(request: Request, contents: Contents) -> Goldens | None:
    if len(contents.goldens) > 1:
        folders = " and ".join(str(path.parent) for path in contents.goldens[:2])
        raise UsageError(f"{folders} are different generated releases. Check one at a time.")
    if not contents.goldens:
        return None
    own = contents.goldens[0]
    expected = read_golden(request.locate(request.golden) if request.golden else own)
    return Goldens(expected, own.parent, read_manifest(own.parent))
