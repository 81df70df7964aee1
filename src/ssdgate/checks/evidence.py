"""A release can pass only if there was something to hold it against."""

from ssdgate.checks.preconditions import BRING_IMAGES
from ssdgate.findings import Answer, Cause, Check, Finding, Outcome
from ssdgate.survey.survey import Survey


def has_evidence(survey: Survey) -> Answer:
    findings = []

    def add(outcome: Outcome, message: str, fix: str | None = None) -> None:
        findings.append(Finding(Check.EVIDENCE, None, outcome, message, fix=fix))

    if survey.unreadable:
        add(
            Outcome.WARN if survey.pictures else Outcome.INCONCLUSIVE,
            f"{len(survey.unreadable)} of {len(survey.release.images)} images could not be read: "
            f"{', '.join(survey.unreadable[:10])}{' ...' if len(survey.unreadable) > 10 else '.'}",
            "Replace or remove them.",
        )
    for config in survey.release.config.ignored_commands:
        add(
            Outcome.WARN,
            f"The [runtimes] in {config.name} were ignored: a release may not run commands.",
            "If you trust the file, name it with --config.",
        )
    reference, release = survey.reference, survey.release
    replaces = {observed.previous.target for observed in survey.observed if observed.previous}
    if release.baseline and (
        gone := [t.name for t in release.baseline.targets if t not in replaces]
    ):
        add(
            Outcome.WARN if replaces else Outcome.INCONCLUSIVE,
            f"No export could be told to replace the baseline's {', '.join(gone)}.",
            "Keep each export's path from release to release.",
        )
    if release.truth and len(release.truth.images) < release.truth.listed:
        add(
            Outcome.WARN,
            f"Only {len(release.truth.images)} of {release.truth.listed} annotated images exist.",
            "Give --images the folder that holds them all.",
        )
    for name in release.empty_side_files:
        add(Outcome.WARN, f"{name} is empty.", "Copy it again from the training run.")
    formats = {target.artifact.format for target in release.targets}
    for required in (f for f in release.config.settings.required_formats if f not in formats):
        message, fix = f"There is no {required} export, which the config requires.", "Export it."
        findings.append(
            Finding(Check.EVIDENCE, None, Outcome.FAIL, message, Cause.MISSING_FORMAT, fix)
        )
    models = {observed.target.artifact.path for observed in survey.observed}
    if strangers := [*dict.fromkeys(o.target.name for o in survey.observed if o.target.family)]:
        add(
            Outcome.INCONCLUSIVE,
            f"These are unrelated models: {survey.kin[0].target.name} is another network than "
            f"{', '.join(strangers)}, with other layers or classes. They were not compared.",
            "Check each model's exports on their own. If they should be one model, export them "
            "from one checkpoint.",
        )
    elif len(models) == 1 and reference and not (release.generated or release.truth or replaces):
        add(
            Outcome.INCONCLUSIVE,
            f"{reference.target.name} is the only model, so there is nothing to compare it with.",
            "Check it together with the frozen graph or SavedModel of the same checkpoint.",
        )
    photos = survey.pictures and not survey.generated
    if photos and reference and reference.sound and not survey.reference_is_confident:
        add(
            Outcome.WARN,
            f"The reference, {reference.target.name}, scores nothing at 0.5 or more on any image.",
            f"{BRING_IMAGES} If these are such pictures, the checkpoint itself is at fault.",
        )
    if not findings:
        add(Outcome.PASS, f"{len(models)} models and {survey.pictures} images were found.")
    return findings
