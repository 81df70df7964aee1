"""JUnit XML for `fix`, whose verdict is not that of any single pytest run."""

from xml.etree.ElementTree import Element, SubElement, tostring

from ssdgate.base.findings import Outcome
from ssdgate.base.wording import printable
from ssdgate.report.model import Report


def as_junit(report: Report) -> bytes:
    """Return one test case for each finding. As in pytest, an inconclusive finding fails."""
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="ssdgate", tests=str(len(report.findings)))
    for number, finding in enumerate(report.findings, 1):
        name, artifact = f"{finding.check} {number}", printable(finding.artifact or "the release")
        case = SubElement(suite, "testcase", classname=artifact, name=name)
        if finding.outcome in (Outcome.FAIL, Outcome.INCONCLUSIVE):
            SubElement(case, "failure", message=printable(finding))
    suite.set("failures", str(len(suite.findall("*/failure"))))
    content: bytes = tostring(root, "utf-8", xml_declaration=True)
    return content
