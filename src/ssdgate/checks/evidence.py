"""A release can pass only if there was something to hold it against."""

from collections.abc import Iterator

from ssdgate.base.findings import Answer, Cause, Check, Finding, Outcome
from ssdgate.checks.preconditions import BRING_IMAGES
from ssdgate.release.release import Release
from ssdgate.survey.survey import Survey


def has_evidence(survey: Survey) -> Answer:
    findings = [
        *_files(survey),
        *_baseline(survey),
        *_formats(survey.release),
        *_something_to_compare_with(survey),
    ]
    message = f"{_models(survey)} models and {survey.pictures} images were found."
    return findings or [_finding(Outcome.PASS, message)]


def _finding(
    outcome: Outcome, message: str, fix: str | None = None, cause: Cause | None = None
) -> Finding:
    return Finding(Check.EVIDENCE, None, outcome, message, cause, fix)


def _models(survey: Survey) -> int:
    return len({observed.export.artifact.path for observed in survey.observed})


def _files(survey: Survey) -> Iterator[Finding]:
    release, unreadable = survey.release, survey.unreadable
    if unreadable:
        yield _finding(
            Outcome.WARN if survey.pictures else Outcome.INCONCLUSIVE,
            f"{len(unreadable)} of {len(release.images)} images could not be read: "
            f"{', '.join(unreadable[:10])}{' ...' if len(unreadable) > 10 else '.'}",
            "Replace or remove them.",
        )
    for config in release.config.ignored_commands:
        yield _finding(
            Outcome.WARN,
            f"The [runtimes] in {config.name} were ignored: a release may not run commands.",
            "If you trust the file, name it with --config.",
        )
    if release.truth and len(release.truth.images) < release.truth.listed:
        yield _finding(
            Outcome.WARN,
            f"Only {len(release.truth.images)} of {release.truth.listed} annotated images exist.",
            "Give --images the folder that holds them all.",
        )
    for name in release.empty_side_files:
        yield _finding(Outcome.WARN, f"{name} is empty.", "Copy it again from the training run.")


def _baseline(survey: Survey) -> Iterator[Finding]:
    replaced = {observed.previous.export for observed in survey.observed if observed.previous}
    if gone := [target.name for target in survey.earlier if target not in replaced]:
        yield _finding(
            Outcome.WARN if replaced else Outcome.INCONCLUSIVE,
            f"No export could be told to replace the baseline's {', '.join(gone)}.",
            "Keep each export's path from release to release.",
        )


def _formats(release: Release) -> Iterator[Finding]:
    formats = {target.artifact.format for target in release.exports}
    for required in (f for f in release.config.settings.required_formats if f not in formats):
        message = f"There is no {required} export, which the config requires."
        yield _finding(Outcome.FAIL, message, "Export it.", Cause.MISSING_FORMAT)


def _something_to_compare_with(survey: Survey) -> Iterator[Finding]:
    reference, release = survey.reference, survey.release
    judged_alone = release.generated or release.truth or any(o.previous for o in survey.observed)
    if strangers := [*dict.fromkeys(o.export.name for o in survey.observed if o.export.family)]:
        yield _finding(
            Outcome.INCONCLUSIVE,
            f"These are unrelated models: {survey.kin[0].export.name} is another network than "
            f"{', '.join(strangers)}, with other layers or classes. They were not compared.",
            "Check each model's exports on their own. If they should be one model, export them "
            "from one checkpoint.",
        )
    elif _models(survey) == 1 and reference and not judged_alone:
        yield _finding(
            Outcome.INCONCLUSIVE,
            f"{reference.export.name} is the only model, so there is nothing to compare it with.",
            "Check it together with the frozen graph or SavedModel of the same checkpoint.",
        )
    meant = reference or survey.kin[0]
    if not meant.sound and any(release.config.waivers_of(meant.export.artifact.path)):
        yield _finding(
            Outcome.INCONCLUSIVE,
            f"No export was compared with the reference, {meant.export.name}: it does not work, "
            "and a waiver does not change that.",
            "Mend it, or name another with --reference.",
        )
    photos = survey.pictures and not survey.generated
    if photos and reference and reference.sound and not survey.reference_is_confident:
        yield _finding(
            Outcome.WARN,
            f"The reference, {reference.export.name}, scores nothing at 0.5 or more on any image.",
            f"{BRING_IMAGES} If these are such pictures, the checkpoint itself is at fault.",
        )
