"""Finds a release's images in folders and in TFRecords."""

import shutil
from pathlib import Path

from ssdgate.base.errors import UsageError
from ssdgate.images import files
from ssdgate.release.generated import Generated
from ssdgate.release.request import Task
from ssdgate.sidefiles.annotations import are_records
from ssdgate.sidefiles.records import find_records, read_examples


def images_of(task: Task, generated: Generated | None) -> dict[str, Path]:
    """Return the image files by name. If there are none, generated scenes are used."""
    request = task.request
    if request.replay:
        _require_readable(task.locate(request.replay))
    found = generated.images if generated else {}
    if request.images:
        found = _files_or_records(task.locate(request.images), task)
    elif request.annotations and not generated:
        beside = task.locate(request.annotations)
        if not beside.is_dir() and find_records(beside):
            found = _files_or_records(beside, task)
        elif beside.exists():
            found = _files_or_records(beside if beside.is_dir() else beside.parent, task)
    if request.annotations and are_records(task.locate(request.annotations)):
        found = _as_stored(found, task)
    return found


def _files_or_records(path: Path, task: Task) -> dict[str, Path]:
    try:
        return files.find_images(path)
    except UsageError:
        if not (records := find_records(path)):
            raise
    folder, found = task.new_folder(), {}
    try:
        for number, (name, features) in enumerate(read_examples(records)):
            if not (encoded := features.get("image/encoded")) or not isinstance(encoded[0], bytes):
                raise ValueError(f"{name} has no feature image/encoded")
            found[name] = folder / f"{number}{files.AS_STORED}"
            found[name].write_bytes(encoded[0])
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: {error}. Write it again, or give a folder of images.") from error
    return found


def _as_stored(images: dict[str, Path], task: Task) -> dict[str, Path]:
    """Return the images without their EXIF orientation, which a TFRecord's boxes ignore."""
    plain = (name for name, path in images.items() if path.suffix != files.AS_STORED)
    rotated = [name for name in plain if files.is_turned(images[name])]
    if not rotated:
        return images
    folder = task.new_folder()
    return images | {
        name: Path(shutil.copyfile(images[name], folder / f"{number}{files.AS_STORED}"))
        for number, name in enumerate(rotated)
    }


def _require_readable(image: Path) -> None:
    try:
        files.open_picture(image)
    except files.UnreadableImageError as error:
        raise UsageError(f"--replay {error}. Give a PNG file that fuzzing saved.") from error
