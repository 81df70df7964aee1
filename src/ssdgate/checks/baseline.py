"""Each export against the one that it replaces. Weights may differ, contracts not."""

from ssdgate.base.findings import Answer, Cause, Check, Finding, NotRun, Outcome
from ssdgate.checks.preconditions import running
from ssdgate.inspection.baseline import changes
from ssdgate.survey.subject import Subject

_FIX = "Export it as the baseline was. If applications change with it, waive this in ssdgate.toml."
_RUNTIME_FIX = (
    "Convert it with the baseline's toolchain, or name your runtime's version under `targets`."
)


def fits_the_baseline(subject: Subject) -> Answer:
    release, previous = subject.survey.release, subject.observed.previous
    if release.baseline is None:
        return NotRun("there is no baseline")
    if isinstance(runner := running(subject), NotRun):
        return runner
    if previous is None:
        return NotRun("the baseline has no such export")
    if previous.problem or previous.runner is None:
        message = f"Its baseline, {previous.export.name}, does not run: {previous.problem}"
        return [
            Finding(
                Check.BASELINE,
                subject.name,
                Outcome.INCONCLUSIVE,
                message,
                fix="Give a baseline that does.",
            )
        ]
    counts = previous.runner.class_counts, runner.class_counts
    findings = [
        Finding(
            Check.BASELINE,
            subject.name,
            outcome,
            f"Its {what} was {before} in {previous.export.name}, and is now {after}.",
            None if outcome is Outcome.INCONCLUSIVE else cause,
            "Declare it in each release's ssdgate.toml, so that neither is a guess."
            if outcome is Outcome.INCONCLUSIVE
            else _RUNTIME_FIX
            if cause is Cause.VERSION_SKEW
            else _FIX,
        )
        for cause, what, before, after, outcome in changes(
            release, subject.observed.export, previous.export, counts
        )
    ]
    message = f"It is fed and read as {previous.export.name} was."
    return findings or [Finding(Check.BASELINE, subject.name, Outcome.PASS, message)]
