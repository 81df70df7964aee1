"""A release can pass only if there was something to hold it against."""

from ssdgate.base.findings import Cause, Check, Figure, doubts, fails, passes, warns
from ssdgate.base.wording import BRING_IMAGES, CONFIG_NAME
from ssdgate.checks.rules import Said, a_release, agrees_with_itself, is_wrong_by_itself, rule
from ssdgate.checks.source import has_other_evidence
from ssdgate.diagnosis.quantization import against_its_twin
from ssdgate.diagnosis.response import LEAST_RESPONSE, ignores_its_input, livelier_feed, response_of
from ssdgate.diagnosis.source import ruling_config
from ssdgate.formats.detector import Precision
from ssdgate.inspection.omissions import unread_files
from ssdgate.release.release import Release
from ssdgate.survey.subject import Subject
from ssdgate.survey.survey import Survey


@rule(Check.EVIDENCE, a_release)
def images_can_be_read(survey: Survey, release: Release) -> Said:
    unreadable = survey.unreadable
    figure = Figure("unreadable images", len(unreadable), 0)
    if not unreadable:
        message = f"{_models(survey)} models and {survey.pictures} images were found."
        return [passes(message, figure=figure)]
    message = (
        f"{len(unreadable)} of {len(release.images)} images could not be read: "
        f"{', '.join(unreadable[:10])}{' ...' if len(unreadable) > 10 else '.'}"
    )
    judge = warns if survey.pictures else doubts
    return [judge(message, "Replace or remove them.", figure=figure)]


@rule(Check.EVIDENCE, a_release)
def no_command_is_ignored(_: Survey, release: Release) -> Said:
    for config in release.config.ignored_commands:
        message = f"The [runtimes] in {config.name} were ignored: a release may not run commands."
        yield warns(message, "If you trust the file, name it with --config.")
    if not release.config.ignored_commands:
        yield passes("No config names a command that was not asked for.")


@rule(Check.EVIDENCE, a_release, otherwise="there are no annotations")
def annotated_images_exist(_: Survey, release: Release) -> Said:
    if truth := release.truth:
        figure = Figure("annotated images found", len(truth.images), truth.listed)
        if len(truth.images) < truth.listed:
            message = f"Only {len(truth.images)} of {truth.listed} annotated images exist."
            yield warns(message, "Give --images the folder that holds them all.", figure=figure)
        else:
            yield passes(f"All {truth.listed} annotated images exist.", figure=figure)


@rule(Check.EVIDENCE, a_release)
def no_side_file_is_empty(_: Survey, release: Release) -> Said:
    for name in release.empty_side_files:
        yield warns(f"{name} is empty.", "Copy it again from the training run.")
    if not release.empty_side_files:
        yield passes("No side file is empty.")


@rule(Check.EVIDENCE, a_release)
def every_file_can_be_read(_: Survey, release: Release) -> Said:
    return [*unread_files(release)] or [passes("No file was passed over.")]


@rule(Check.EVIDENCE, a_release, otherwise="there is no baseline")
def baseline_is_replaced_whole(survey: Survey, release: Release) -> Said:
    replaced = {subject.previous.export for subject in survey.subjects if subject.previous}
    if gone := [export.name for export in survey.earlier if export not in replaced]:
        message = f"No export could be told to replace the baseline's {', '.join(gone)}."
        judge = warns if replaced else doubts
        yield judge(message, "Keep each export's path from release to release.")
    elif release.baseline:
        yield passes("Each export of the baseline has one that replaces it.")


@rule(Check.EVIDENCE, a_release, otherwise="the config requires no format")
def required_formats_are_there(_: Survey, release: Release) -> Said:
    formats = {export.artifact.format for export in release.all_exports}
    for required in release.config.settings.required_formats:
        if required in formats:
            yield passes(f"There is a {required} export, as the config requires.")
        else:
            message = f"There is no {required} export, which the config requires."
            yield fails(message, "Export it.", Cause.MISSING_FORMAT)


@rule(Check.EVIDENCE, a_release, otherwise="there is one model")
def models_are_one_network(survey: Survey, release: Release) -> Said:
    if strangers := [*dict.fromkeys(s.name for s in survey.subjects if s.export.family)]:
        yield doubts(
            f"These are unrelated models: {survey.kin[0].name} is another network than "
            f"{', '.join(strangers)}, with other layers or classes. They were not compared.",
            "Check each model's exports on their own. If they should be one model, export them "
            "from one checkpoint.",
        )
    elif release.others and not release.group:
        firsts = {export.family: export.name for export in reversed(release.all_exports)}
        yield warns(
            "These have other layers, weights or input sizes, so they were taken for unrelated "
            "models and judged apart, each with its own exports and side files: "
            f"{', '.join(name for _, name in sorted(firsts.items()))}.",
            "If they should be one model, name the right one with --reference to compare them.",
        )
    elif _models(survey) > 1:
        yield passes("No model shows the layers or classes of another network.")


@rule(Check.EVIDENCE, a_release, otherwise="blocked: no model runs")
def there_is_something_to_judge_by(survey: Survey, release: Release) -> Said:
    if has_other_evidence(survey):
        yield passes("There is a second model, or goldens, annotations or a baseline.")
    elif ruling_config(survey):
        yield passes("There is a checkpoint of this network, and its pipeline.config.")
    elif reference := survey.reference:
        among = " of its kind" if release.others else ""
        copies = ", but for copies of it" if _models(survey) > 1 else ""
        unshown, settle = (
            "its weights, anchors and settings are",
            "its checkpoint and pipeline.config",
        )
        if release.checkpoints:
            unshown, settle = "its anchors and settings are", "its pipeline.config"
        elif release.pipelines:
            unshown, settle = "its weights are", "its checkpoint"
        fix = f"Check it together with {settle}, or with the frozen graph or SavedModel."
        if reference.export.training.from_pytorch:
            fix = _evidence_without_a_graph(reference)
        yield doubts(
            f"{reference.name} is the only model{among}{copies}.{_shown_alone(reference)} Nothing "
            f"shows that {unshown} the trained model's.",
            fix,
        )


def _evidence_without_a_graph(subject: Subject) -> str:
    """Return advice on what else could show that a model from PyTorch is right."""
    detector = subject.export.detector
    second = "a float32 ONNX export of the model"
    if detector.precision is Precision.FLOAT32:
        second = "a second export of the same checkpoint, such as one in another format"
    # Outputs in an unknown layout give no detections that annotations could score.
    annotations = "" if detector.unread else ", or give --annotations"
    return f"Check it together with {second}{annotations}."


def _shown_alone(subject: Subject) -> str:
    if not subject.sound or is_wrong_by_itself(subject):
        return ""
    shown, twin = ["it runs", "its outputs are valid"], against_its_twin(subject)
    if (response_of(subject) or 0) >= LEAST_RESPONSE and not livelier_feed(subject):
        shown.append("they follow the image")
    if twin and twin.experiment.comparison.agrees:
        shown.append("it agrees with its own weights in float")
    return f" It shows that {', '.join(shown[:-1])} and {shown[-1]}."


@rule(Check.EVIDENCE, a_release, otherwise="blocked: see the checks of the reference")
def reference_works(survey: Survey, release: Release) -> Said:
    meant = survey.reference or survey.kin[0]
    if meant.sound and not is_wrong_by_itself(meant):
        yield passes(f"The reference, {meant.name}, works.")
    elif any(release.config.waivers_of(meant.export.artifact.path)):
        yield doubts(
            f"No export was compared with the reference, {meant.name}: it does not work, and a "
            "waiver does not change that.",
            "Mend it, or name another with --reference.",
        )


@rule(Check.EVIDENCE, a_release, otherwise="blocked: see the checks of the reference")
def reference_agrees_with_itself(survey: Survey, _: Release) -> Said:
    if not (survey.pictures and (reference := survey.reference) and reference.sound):
        return
    if agrees_with_itself(reference):
        yield passes(f"The reference, {reference.name}, agrees with itself.")
    else:
        yield doubts(
            f"As ssdgate reads it, {reference.name} does not even agree with itself: its boxes are "
            "empty or outside the frame. So nothing was compared with it.",
            f"In {CONFIG_NAME}, declare its box_order; or for raw heads, their anchors and "
            "box_scales. Or name another reference with --reference.",
        )


@rule(Check.EVIDENCE, a_release, otherwise="it takes your images, and a reference that works")
def reference_finds_something(survey: Survey, _: Release) -> Said:
    reference = survey.reference
    if not (survey.pictures and not survey.generated and reference and reference.sound):
        return
    if reference.export.detector.unread or ignores_its_input(reference):
        return
    if reference.measured.confident:
        yield passes(f"The reference, {reference.name}, finds something in the images.")
    else:
        yield warns(
            f"The reference, {reference.name}, scores nothing at 0.5 or more on any image.",
            f"{BRING_IMAGES} If these are such pictures, the checkpoint itself is at fault.",
        )


def _models(survey: Survey) -> int:
    """Count the files, leaving out those in a format that ssdgate only names."""
    artifacts = (subject.export.artifact for subject in survey.subjects)
    return len(
        {a.path for a in artifacts if not (a.problem and a.problem.cause is Cause.CANNOT_RUN)}
    )
