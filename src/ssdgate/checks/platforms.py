"""The release on the runtimes and converters that it is meant for."""

from msgspec.structs import replace

from ssdgate.base.errors import UsageError
from ssdgate.base.findings import Answer, Check, Finding, NotRun, Outcome
from ssdgate.inspection.platforms import check_mo_configs, check_platforms
from ssdgate.survey.survey import Survey


def fits_its_targets(survey: Survey) -> Answer:
    return list(check_platforms(survey.release)) or NotRun("the config names no targets")


def mo_configs_fit(survey: Survey) -> Answer:
    release = survey.release
    try:
        findings = [f for f in check_mo_configs(release) if f.outcome is not Outcome.INCONCLUSIVE]
    except UsageError as error:  # no export depends on it
        return [Finding(Check.MO_CONFIG, None, Outcome.WARN, str(error))]
    # An IR was made somehow, and is checked for itself.
    if any(target.artifact.format == "openvino" for target in release.exports):
        findings = [replace(f, outcome=Outcome.WARN) if f.cause else f for f in findings]
    return findings or NotRun("there is no Model Optimizer config beside a frozen graph")
