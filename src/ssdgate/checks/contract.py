"""What the application does, and where it runs, against facts about the file."""

from ssdgate.diagnosis.declarations import check_declaration
from ssdgate.findings import Answer, NotRun
from ssdgate.survey.subject import Subject


def declarations_hold(subject: Subject) -> Answer:
    found = check_declaration(subject.observed.target)
    return found or NotRun("nothing is declared of it")
