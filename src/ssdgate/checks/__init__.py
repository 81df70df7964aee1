"""The public checks. Each is a group of the rules that the suites test one by one.

Each takes the `ssd_target` or `ssd_survey` fixture. Give its result to `ssd_expect`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hypothesis.strategies import SearchStrategy

from ssdgate.base.findings import Figure, fails, inconclusive, passes, warns
from ssdgate.checks import (
    accuracy,
    alone,
    application,
    baseline,
    budget,
    contract,
    evidence,
    fuzz,
    golden,
    heads,
    latency,
    parts,
    settings,
    side_files,
    source,
    tensors,
    validity,
)
from ssdgate.checks.answers import Answer, NotRun, all_of
from ssdgate.checks.custom import rule
from ssdgate.checks.latency import WORKER_CLOCK
from ssdgate.checks.search import Search
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.costs import Setting
from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.evaluation.fuzz_cache import Drawn
from ssdgate.images import strategies
from ssdgate.subjects.application import Detect
from ssdgate.subjects.subject import Capability

__all__ = [
    "WORKER_CLOCK",
    "Capability",
    "Figure",
    "accuracy_holds",
    "application_agrees",
    "declarations_hold",
    "detections_agree",
    "fails",
    "fits_its_source",
    "fits_its_targets",
    "fits_the_baseline",
    "follows_own_settings",
    "has_evidence",
    "heads_agree",
    "holds_alone",
    "holds_on_any_scene",
    "inconclusive",
    "loads",
    "matches_goldens",
    "mo_configs_fit",
    "passes",
    "rule",
    "scores_are_valid",
    "settings_agree",
    "shapes_are_valid",
    "side_files_agree",
    "warns",
    "within_budget",
]


def _group(*rules: Callable[[Case], Answer]) -> Callable[[Case], Answer]:
    return lambda subject: all_of(*(one(subject) for one in rules))


def _release_group(*rules: Callable[[Evaluation], Answer]) -> Callable[[Evaluation], Answer]:
    return lambda survey: all_of(*(one(survey) for one in rules))


loads = _group(validity.it_loads)
shapes_are_valid = _group(
    validity.outputs_are_a_detectors,
    validity.calibrated_range_is_trainings,
    validity.calibrated_range_is_usual,
    validity.metadata_has_the_calibrated_range,
    validity.head_ranges_were_measured,
    validity.scores_have_fine_steps,
)
scores_are_valid = _group(
    validity.tensors_are_finite,
    validity.head_scores_lie_in_0_1,
    validity.head_boxes_are_finite,
    validity.count_fits_the_slots,
    validity.scores_lie_in_0_1,
    validity.corners_are_ordered,
    validity.classes_are_whole_and_in_range,
    validity.rows_past_the_count_are_empty,
)
declarations_hold = _group(
    contract.input_is_as_declared,
    contract.pixels_are_scaled_once,
    contract.resizing_is_as_in_training,
    contract.outputs_are_read_in_order,
    contract.outputs_bear_their_own_names,
    contract.metadata_lists_outputs_in_order,
    contract.metadata_finds_the_corners,
    contract.corners_are_read_in_order,
    contract.boxes_are_read_in_their_units,
    contract.classes_are_counted_alike,
    contract.unwritten_rows_are_not_read,
)
heads_agree = _group(
    heads.heads_match,
    heads.reference_is_not_outvoted,
    tensors.tensors_match,
    parts.filters_are_the_references,
    parts.decoding_is_the_references,
    parts.each_class_agrees,
    parts.each_feature_map_agrees,
)
follows_own_settings = _group(
    settings.no_score_is_under_its_threshold, settings.detections_are_nms_of_its_candidates
)
detections_agree = _group(heads.detections_match)
holds_alone = _group(
    alone.quantization_loses_little,
    alone.outputs_follow_the_image,
    alone.scores_are_probabilities,
    alone.own_limits_cost_few_detections,
)
fits_its_source = _group(
    source.weights_are_the_checkpoints,
    source.checkpoint_is_the_newest,
    source.size_is_the_configs,
    source.network_gets_trainings_pixels,
    source.score_converter_is_the_configs,
    source.box_scales_are_the_configs,
    source.anchors_are_the_configs,
    source.offsets_are_decoded_in_order,
)
fits_the_baseline = _group(
    baseline.baseline_runs,
    baseline.input_is_unchanged,
    baseline.outputs_are_unchanged,
    baseline.classes_keep_their_ids,
    baseline.needs_no_newer_runtime,
)
accuracy_holds = _group(
    accuracy.map_can_be_measured,
    accuracy.map_reaches_the_floor,
    accuracy.map_is_near_the_references,
    accuracy.map_is_near_the_baselines,
    budget.map_drop_is_within_the_budget,
)
has_evidence = _release_group(
    evidence.images_can_be_read,
    evidence.no_command_is_ignored,
    evidence.annotated_images_exist,
    accuracy.every_category_has_a_class,
    accuracy.category_ids_are_the_label_maps,
    evidence.no_side_file_is_empty,
    evidence.every_file_can_be_read,
    evidence.baseline_is_replaced_whole,
    evidence.required_formats_are_there,
    evidence.models_are_one_network,
    evidence.there_is_something_to_judge_by,
    evidence.reference_works,
    evidence.reference_agrees_with_itself,
    evidence.reference_finds_something,
)
side_files_agree = _release_group(
    side_files.config_has_its_classes,
    side_files.config_has_its_input_size,
    side_files.config_has_its_score_converter,
    side_files.config_has_its_box_scales,
    side_files.config_has_its_anchors,
    side_files.label_maps_name_its_classes,
    side_files.stored_names_are_in_one_order,
)
fits_its_targets = _release_group(contract.targets_have_all_it_needs)
mo_configs_fit = _release_group(side_files.mo_configs_fit_the_graph)


def settings_agree(subject: Case) -> Answer:
    return all_of(*(settings.costs_few_detections(subject, setting) for setting in Setting))


def matches_goldens(subject: Case) -> Answer:
    if isinstance(own := golden.detections_are_the_goldens(subject), NotRun):
        return own
    return all_of(own, golden.goldens_are_of_these_weights(subject.release))


def holds_on_any_scene(subject: Case, scenes: SearchStrategy[Drawn] | None = None) -> Answer:
    """Fuzz a model, by default on scenes, degenerate frames and edits of the user's photos."""
    first = strategies.scenes() if scenes is None else scenes

    def explore(search: Search) -> None:
        kinds: list[SearchStrategy[Drawn]] = [first]
        if scenes is None:
            search.try_flat((255, 255, 255), (128, 128, 128), (255, 0, 0))
            kinds += [strategies.degenerate_frames()]
            kinds += [strategies.photo_edits(search.photos)] if search.photos else []
        search.share_among(*map(search.test_of, kinds))

    subject = replace(subject, cache={})  # so that no earlier search blocks this one
    return all_of(
        fuzz.same_image_gives_the_same_result(subject),
        fuzz.outputs_stay_valid(subject, explore),
        fuzz.image_before_changes_nothing(subject, explore),
        fuzz.raw_outputs_match_the_reference(subject, explore),
        fuzz.batch_equals_its_images(subject, lambda s: s.share_among(s.test_of(first))),
    )


def within_budget(subject: Case, benchmark: Any) -> Answer:
    """Check latency. `benchmark` is pytest-benchmark's fixture, with `timer=WORKER_CLOCK`."""
    timer = partial(benchmark.pedantic, rounds=latency.ROUNDS, warmup_rounds=latency.WARMUP_ROUNDS)
    return all_of(
        latency.within_its_milliseconds(subject, timer),
        latency.within_its_ratio_to_the_reference(subject),
        latency.within_its_ratio_to_the_baseline(subject),
    )


def application_agrees(
    survey: Evaluation,
    detect: Detect | None = None,
    *,
    model: str | Path | None = None,
    class_base: int = 0,
) -> Answer:
    """Check that `detect` gives an export's boxes, classes and scores for an HxWx3 RGB array.

    Without `detect`, check the application of --ssdgate-app or --ssdgate-detections.
    """
    if detect is None:
        return application.rows_match_an_export(survey)
    return application.matches_an_export(survey, detect, model, class_base)
