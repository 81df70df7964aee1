"""Writes the Python script that preprocesses an image, runs one file and reads its outputs."""

from ssdgate.base.errors import CannotError
from ssdgate.release.release import Export, Release
from ssdgate.report.code.languages import LANGUAGES
from ssdgate.report.code.source import SourceCode, hints_for


def write_snippet(export: Export, release: Release) -> str:
    head, python = export.detector.head, LANGUAGES["python"]
    try:
        decoding, obstacle = head.describe(export.spec, hints_for(export, release)), None
    except CannotError as error:
        decoding, obstacle = None, str(error)
    source = SourceCode(export, decoding, head.returned)
    return source.render(python, python.detector, script=True, obstacle=obstacle).rstrip()
