"""Rules on the release as a whole, which passes only if there was something to compare with."""

from ssdgate.base.findings import Cause, Check, Figure, fails, inconclusive, passes, warns
from ssdgate.base.tolerances import LEAST_RESPONSE, Precision
from ssdgate.base.wording import BRING_IMAGES, CONFIG_NAME, plural
from ssdgate.checks.rules import Results, a_release, agrees_with_itself, has_its_own_fault, rule
from ssdgate.checks.source import has_other_evidence
from ssdgate.checks.static.omissions import unread_files
from ssdgate.diagnosis.quantization import judge_quantization
from ssdgate.diagnosis.response import ignores_its_input, more_responsive_preprocessing, response_of
from ssdgate.diagnosis.source import training_config
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.release.release import Release


@rule(Check.EVIDENCE, a_release)
def images_can_be_read(evaluation: Evaluation, release: Release) -> Results:
    unreadable = evaluation.images.unreadable
    figure = Figure("unreadable images", len(unreadable), 0)
    if not unreadable:
        counts = plural(_models(evaluation), "model"), plural(evaluation.images.count, "image")
        return [passes(f"{' and '.join(counts)} were found.", figure=figure)]
    message = (
        f"{len(unreadable)} of {plural(len(release.images), 'image')} could not be read: "
        f"{', '.join(unreadable[:10])}{' ...' if len(unreadable) > 10 else '.'}"
    )
    judge = warns if evaluation.images.count else inconclusive
    return [judge(message, "Replace or remove them.", figure=figure)]


@rule(Check.EVIDENCE, a_release)
def no_command_is_ignored(_: Evaluation, release: Release) -> Results:
    for config in release.config.ignored_commands:
        message = f"The [runtimes] in {config.name} were ignored: a release may not run commands."
        yield warns(message, "If you trust the file, name it with --config.")
    if not release.config.ignored_commands:
        yield passes("No config names a command that was not asked for.")


@rule(Check.EVIDENCE, a_release, otherwise="there are no annotations")
def annotated_images_exist(_: Evaluation, release: Release) -> Results:
    if truth := release.truth:
        listed = plural(truth.listed, "annotated image")
        figure = Figure("annotated images found", len(truth.images), truth.listed)
        if len(truth.images) < truth.listed:
            message = f"Found only {len(truth.images)} of {listed}."
            yield warns(message, "Give --images the folder that holds them all.", figure=figure)
        else:
            yield passes(f"Found {truth.listed} of {listed}.", figure=figure)


@rule(Check.EVIDENCE, a_release)
def no_side_file_is_empty(_: Evaluation, release: Release) -> Results:
    for name in release.empty_side_files:
        yield warns(f"{name} is empty.", "Copy it again from the training run.")
    if not release.empty_side_files:
        yield passes("No side file is empty.")


@rule(Check.EVIDENCE, a_release)
def every_file_can_be_read(_: Evaluation, release: Release) -> Results:
    return [*unread_files(release)] or [passes("No file was skipped.")]


@rule(Check.EVIDENCE, a_release, otherwise="there is no baseline")
def baseline_is_replaced_whole(evaluation: Evaluation, release: Release) -> Results:
    replaced = {case.previous.export for case in evaluation.cases if case.previous}
    if gone := [export.name for export in evaluation.earlier if export not in replaced]:
        message = f"No export was found to replace the baseline's {', '.join(gone)}."
        judge = warns if replaced else inconclusive
        yield judge(message, "Keep each export's path from release to release.")
    elif release.baseline:
        yield passes("Each export of the baseline has one that replaces it.")


@rule(Check.EVIDENCE, a_release, otherwise="the config requires no format")
def required_formats_are_there(_: Evaluation, release: Release) -> Results:
    formats = {export.model.format for export in release.all_exports}
    for required in release.config.settings.required_formats:
        if required in formats:
            yield passes(f"There is a {required} export, as the config requires.")
        else:
            message = f"There is no {required} export, which the config requires."
            yield fails(message, "Export it.", Cause.MISSING_FORMAT)


@rule(Check.EVIDENCE, a_release, otherwise="there is one model")
def models_are_one_network(evaluation: Evaluation, release: Release) -> Results:
    if unrelated := [*dict.fromkeys(s.name for s in evaluation.cases if s.export.family)]:
        yield inconclusive(
            f"These are unrelated models: {evaluation.same_network[0].name} is another network "
            f"than {', '.join(unrelated)}, with other layers or classes. They were not compared.",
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
    elif _models(evaluation) > 1:
        yield passes("No model shows the layers or classes of another network.")


@rule(Check.EVIDENCE, a_release, otherwise="blocked: no model runs")
def there_is_something_to_judge_by(evaluation: Evaluation, release: Release) -> Results:
    if has_other_evidence(evaluation.release):
        yield passes("There is a second model, or goldens, annotations or a baseline.")
    elif training_config(evaluation.release):
        yield passes("There is a checkpoint of this network, and its pipeline.config.")
    elif release.request.has_application:
        yield passes("There is an application to compare with the model.")
    elif reference := evaluation.reference:
        among = " of its kind" if release.others else ""
        copies = ", apart from copies of it" if _models(evaluation) > 1 else ""
        unshown = "its weights, anchors and settings are"
        settle = "its checkpoint and pipeline.config"
        if release.checkpoints:
            unshown, settle = "its anchors and settings are", "its pipeline.config"
        elif release.pipelines:
            unshown, settle = "its weights are", "its checkpoint"
        fix = f"Check it together with {settle}, or with the frozen graph or SavedModel."
        if reference.export.training.from_pytorch:
            fix = _evidence_without_a_graph(reference)
        elif reference.export.detector.blocked_convs():  # no checkpoint can be matched with them
            fix = "Check it together with the model that it was optimized from."
        yield inconclusive(
            f"{reference.name} is the only model{among}{copies}.{_shown_alone(reference)} Nothing "
            f"shows that {unshown} the trained model's.",
            fix,
        )


def _evidence_without_a_graph(case: Case) -> str:
    """Return advice on what else could show that a model from PyTorch is right."""
    detector = case.export.detector
    second = "a float32 ONNX export of the model"
    if detector.precision is Precision.FLOAT32:
        second = "a second export of the same checkpoint, such as one in another format"
    # Outputs in an unknown layout give no detections that annotations could score.
    annotations = "" if detector.head.unknown_outputs else ", or give --annotations"
    return f"Check it together with {second}{annotations}."


def _shown_alone(case: Case) -> str:
    if not case.valid or has_its_own_fault(case):
        return ""
    shown, verdict = ["it runs", "its outputs are valid"], judge_quantization(case)
    if (response_of(case) or 0) >= LEAST_RESPONSE and not more_responsive_preprocessing(case):
        shown.append("they change with the image")
    if verdict and verdict.pair.comparison.agrees:
        shown.append("it agrees with its dequantized weights")
    return f" It shows that {', '.join(shown[:-1])} and {shown[-1]}."


@rule(Check.EVIDENCE, a_release, otherwise="blocked: see the checks of the reference")
def reference_works(evaluation: Evaluation, release: Release) -> Results:
    meant = evaluation.reference or evaluation.same_network[0]
    if meant.valid and not has_its_own_fault(meant):
        yield passes(f"The reference, {meant.name}, works.")
    elif any(release.config.waivers_of(meant.export.model.path)):
        yield inconclusive(
            f"No export was compared with the reference, {meant.name}: it does not work, and a "
            "waiver does not change that.",
            "Fix it, or name another with --reference.",
        )


@rule(Check.EVIDENCE, a_release, otherwise="blocked: see the checks of the reference")
def reference_agrees_with_itself(evaluation: Evaluation, _: Release) -> Results:
    if not (evaluation.images.count and (reference := evaluation.reference) and reference.valid):
        return
    if agrees_with_itself(reference):
        yield passes(f"The reference, {reference.name}, agrees with itself.")
    else:
        yield inconclusive(
            f"As ssdgate reads it, {reference.name} does not even agree with itself: its boxes are "
            "empty or outside the frame. So nothing was compared with it.",
            f"In {CONFIG_NAME}, declare its box_order; or for raw outputs, their anchors and "
            "box_scales. Or name another reference with --reference.",
        )


@rule(Check.EVIDENCE, a_release, otherwise="it needs your images, and a reference that works")
def reference_finds_something(evaluation: Evaluation, _: Release) -> Results:
    reference = evaluation.reference
    has_photos = evaluation.images.count and not evaluation.images.generated
    if not (has_photos and reference and reference.valid):
        return
    if reference.export.detector.head.unknown_outputs or ignores_its_input(reference):
        return
    if reference.measured.confident:
        yield passes(f"The reference, {reference.name}, finds something in the images.")
    else:
        yield warns(
            f"The reference, {reference.name}, scores nothing at 0.5 or more on any image.",
            f"{BRING_IMAGES} If these are such images, the checkpoint itself is at fault.",
        )


def _models(evaluation: Evaluation) -> int:
    """Count the files, leaving out those in a format that ssdgate only names."""
    return len({model.path for model in evaluation.release.runnable_models})
