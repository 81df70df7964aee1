"""What the application does, and where it runs, against facts about the file."""

from ssdgate.base.findings import Answer, NotRun
from ssdgate.inspection.declarations import check_declaration
from ssdgate.survey.subject import Subject


def declarations_hold(subject: Subject) -> Answer:
    found = check_declaration(subject.observed.export)
    return found or NotRun("nothing is declared of it")
