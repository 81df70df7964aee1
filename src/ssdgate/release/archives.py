"""Unpacks archives into a scratch folder. Reports still name the files by their archive."""

import contextlib
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO

from ssdgate.base import limits
from ssdgate.base.errors import UsageError
from ssdgate.base.paths import files_under
from ssdgate.formats.identify import format_of, read_head
from ssdgate.release.request import Task

# Archives are recognised by name, because a .pt or .keras file is a zip archive too.
_SUFFIXES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz")
_CHUNK = 2**20
_UTF8_FLAG = 0x800
_READ_ERRORS = (
    *(OSError, EOFError, KeyError, ValueError, RuntimeError, NotImplementedError),
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
)
Member = tuple[str, int, IO[bytes] | None]  # its name and stated size; a folder has no content


def is_archive(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and path.is_file()


def with_archives_unpacked(task: Task) -> Task:
    """Unpack the archives that the user named, and those in a folder with no other model."""
    paths = tuple(packed for path in task.request.paths for packed in _and_archives(path, task))
    unpacked = dict(task.mounts)
    for path in filter(None, (*paths, task.request.reference)):
        archive = (task.request.base / path).absolute()
        if archive not in unpacked and is_archive(archive):
            folder = task.new_folder()
            try:
                unpacked[archive] = _unpack(archive, folder)
            except _READ_ERRORS as error:
                raise UsageError(
                    f"{path}: cannot be unpacked: {error}. Unpack it yourself, or pack it again."
                ) from error
    return replace(task, request=replace(task.request, paths=paths), mounts=tuple(unpacked.items()))


def _and_archives(path: Path, task: Task) -> list[Path]:
    folder = task.locate(path)
    files = [file for file in files_under(folder) if file.is_file()] if folder.is_dir() else []
    if not (archives := [*filter(is_archive, files)]):
        return [path]
    try:
        has_models = any(format_of(f, read_head(f)) for f in files if f not in archives)
    except OSError:
        has_models = True  # discovery reports it
    return [path] if has_models else [path, *(path / a.relative_to(folder) for a in archives)]


def _unpack(archive: Path, folder: Path) -> Path:
    size = archive.stat().st_size
    allowed = max(limits.MAX_COMPRESSION_RATIO * size, limits.SMALL_ARCHIVE_BYTES)
    limit = min(allowed, limits.UNPACKED_BYTES)
    written = 0
    single = archive.suffix.lower() == ".gz" and not tarfile.is_tarfile(archive)
    for count, (name, stated, content) in enumerate(_members(archive, single), 1):
        if count > limits.ARCHIVE_ENTRIES:
            raise ValueError(f"it has more than {limits.ARCHIVE_ENTRIES:,} entries")
        if content is None:
            continue
        (target := _inside(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        with content, target.open("wb") as file:
            while written + stated <= limit and (chunk := content.read(_CHUNK)):
                written, stated = written + file.write(chunk), max(stated - len(chunk), 0)
        if written + stated > limit:
            raise ValueError(f"it holds more than {limit:,} bytes, the limit for its size")
    return folder / archive.stem if single else folder


def _members(archive: Path, single: bool) -> Iterator[Member]:
    """Yield each entry. A link yields its target's content, so no link is ever created."""
    if single:
        yield archive.stem, 0, gzip.open(archive)  # type: ignore[misc]  # noqa: SIM115
    elif archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                is_folder = info.filename.endswith(("/", "\\"))
                yield _zip_name(info), info.file_size, None if is_folder else zipped.open(info)
    else:
        with tarfile.open(archive) as tar:
            for entry in tar:
                yield entry.name, entry.size, tar.extractfile(entry)


def _zip_name(info: zipfile.ZipInfo) -> str:
    """Return an entry's name. macOS and Info-ZIP write UTF-8 without the flag that says so."""
    if not info.flag_bits & _UTF8_FLAG:
        with contextlib.suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename


def _inside(folder: Path, name: str) -> Path:
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or not (folder / path).is_relative_to(folder):
        raise ValueError(f"its entry {name[:200]} would lie outside its folder")
    if len(path.parts) > limits.NESTING:
        raise ValueError(f"its folders nest more than {limits.NESTING} deep")
    return folder / path
