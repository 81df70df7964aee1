"""What is unpacked, and what is refused."""

import gzip
import io
import tarfile
import zipfile

import pytest

from ssdgate.base import limits
from ssdgate.base.errors import UsageError
from ssdgate.release.archives import with_archives_unpacked
from ssdgate.release.request import Request, Task


def unpack(archive):
    (scratch := archive.parent / "a" / "scratch").mkdir(parents=True)
    return with_archives_unpacked(Task(Request(paths=(archive,)), scratch=scratch)).locate(archive)


def zipped(path, **entries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path


def tarred(path, link_to):
    with tarfile.open(path, "w:gz") as archive:
        file, link = tarfile.TarInfo("r/file"), tarfile.TarInfo("r/link")
        file.size, link.type, link.linkname = 2, tarfile.SYMTYPE, link_to
        archive.addfile(file, io.BytesIO(b"ok"))
        archive.addfile(link)
    return path


def test_folders_of_windows_are_folders(tmp_path):
    folder = unpack(zipped(tmp_path / "r.ZIP", **{"r\\": b"", "r\\file": b"ok"}))
    assert (folder / "r" / "file").read_bytes() == b"ok"


def test_a_link_becomes_a_copy(tmp_path):
    link = unpack(tarred(tmp_path / "r.tgz", "file")) / "r" / "link"
    assert (link.is_symlink(), link.read_bytes()) == (False, b"ok")


def test_a_link_out_of_the_archive_is_refused(tmp_path):
    with pytest.raises(UsageError, match="cannot be unpacked"):
        unpack(tarred(tmp_path / "r.tgz", str(tmp_path / "r.tgz")))


@pytest.mark.parametrize("name", ["../../out", "r/../../../out", "..\\..\\out", "{}/out"])
def test_nothing_is_written_outside(name, tmp_path):
    with pytest.raises(UsageError, match="outside its folder"):
        unpack(zipped(tmp_path / "r.zip", **{name.format(tmp_path): b"x"}))
    assert [*tmp_path.rglob("out")] == []


@pytest.mark.parametrize("suffix", [".zip", ".gz"])
def test_one_that_swells_past_the_limit_is_refused(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SMALL_ARCHIVE_BYTES", 2**20)
    zipped(tmp_path / "r.zip", zeros=bytes(2**23))
    (tmp_path / "r.gz").write_bytes(gzip.compress(b"x" + bytes(2**23)))
    with pytest.raises(UsageError, match=r"more than .* bytes"):
        unpack(tmp_path / f"r{suffix}")


def test_too_many_entries_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_ENTRIES", 2)
    with pytest.raises(UsageError, match="more than 2 entries"):
        unpack(zipped(tmp_path / "r.zip", a=b"", b=b"", c=b""))


@pytest.mark.parametrize("name", ["r.zip", "r.tar.gz"])
def test_one_that_is_cut_short_is_named(name, tmp_path):
    zipped(tmp_path / "r.zip", a=b"content")
    tarred(tmp_path / "r.tar.gz", "file")
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:60])
    with pytest.raises(UsageError, match=f"{name}: cannot be unpacked"):
        unpack(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_names_without_the_utf8_flag_keep_their_accents(encoding, tmp_path):
    name = "modèle".encode(encoding)
    archive = zipped(tmp_path / "r.zip", **{"x" * len(name): b"ok"})
    archive.write_bytes(archive.read_bytes().replace(b"x" * len(name), name))
    assert (unpack(archive) / "modèle").read_bytes() == b"ok"
