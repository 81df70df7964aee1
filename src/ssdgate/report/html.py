"""The report as one self-contained page, with no script."""

import base64
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ssdgate.base.findings import Check, worst
from ssdgate.base.wording import printable
from ssdgate.report.candidates import CandidateTable
from ssdgate.report.model import Report
from ssdgate.report.pictures import Exhibit
from ssdgate.report.summary import Summary


def as_html(report: Report, exhibits: Sequence[Exhibit]) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: Markup(base64.b64encode(content).decode())
    environment.filters["worst"] = worst
    paths = {artifact.path for artifact in report.artifacts}
    ran = {finding.check for finding in report.findings if finding.artifact in paths}
    return environment.get_template("report.html").render(
        report=report,
        summary=Summary(report),
        candidates=CandidateTable.of(report),
        checks=[check for check in Check if check in ran],
        exhibits={(exhibit.artifact, exhibit.command): exhibit for exhibit in exhibits},
    )
